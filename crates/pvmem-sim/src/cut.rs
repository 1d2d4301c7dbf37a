//! One moment of a recording, and the images that a power cut could leave then.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use fastrand::Rng;

use super::Recorder;
use super::image::{Image, Mix};
use super::model::Model;
use pvmem_media::Site;

/// All that was durable, and all that was in doubt, at one moment.
#[derive(Clone)]
pub struct Cut {
    pub(super) model: Model,
    pub(super) site: Option<Site>,
    pub(super) acknowledged: u64,
}

impl Cut {
    /// The barrier that was about to take effect, unless the cut was asked for.
    pub fn site(&self) -> Option<Site> {
        self.site
    }

    /// How often [`Recorder::acknowledge`] had been called.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    /// Distinct images: nothing pending landed, then everything did, then seeded mixes. It ends
    /// when new ones get hard to find, which may be never, so `take` what is wanted.
    pub fn images(&self, seed: u64) -> impl Iterator<Item = Image> {
        const PATIENCE: usize = 24;
        let mut rng = Rng::with_seed(seed);
        let mut first = [Mix::Nothing, Mix::Everything].into_iter();
        let mut seen = HashSet::new();
        std::iter::from_fn(move || {
            (0..PATIENCE).find_map(|_| {
                let mix = first.next().unwrap_or_else(|| Mix::random(&self.model, &mut rng));
                let image = Image::new(&self.model, mix, &mut rng);
                seen.insert(image.fingerprint()).then_some(image)
            })
        })
    }

    /// One image, drawn from the same mixes.
    pub fn image(&self, seed: u64) -> Image {
        let mut rng = Rng::with_seed(seed);
        Image::new(&self.model, Mix::random(&self.model, &mut rng), &mut rng)
    }

    /// Writes to `path` what `kill -9` or a failed sync leaves, and returns the recorder to open it
    /// with. Everything can be read, yet nothing pending becomes durable unless it is written or
    /// flushed again; only the length and holes are still owed to the next sync.
    pub fn resume(&self, path: &Path) -> io::Result<Recorder> {
        Image::new(&self.model, Mix::Everything, &mut Rng::with_seed(0)).write_to(path)?;
        let mut model = self.model.clone();
        model.forget_writes();
        Ok(Recorder::resuming(model))
    }
}
