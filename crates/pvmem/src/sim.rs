//! Crash-test your own structures against simulated power cuts.
//!
//! A [`CrashTest`] runs a workload on a new store, once on each medium. At every barrier it works
//! out files that a power cut could have left, recovers each, checks it for damage, and
//! hands it to your own verification.
//!
//! ```
//! use pvmem::sim::CrashTest;
//!
//! let summary = CrashTest::new().run(
//!     |store, progress| {
//!         for day in 0..5 {
//!             store.write(|tx| {
//!                 tx.put(format!("photo/{day}"), [day; 1000])?;
//!                 tx.append("index", [day])
//!             })?;
//!             progress.acknowledge();
//!         }
//!         Ok(())
//!     },
//!     |store, acknowledged| {
//!         store.read(|tx| {
//!             let indexed = tx.get("index")?.unwrap_or_default().len();
//!             assert_eq!(tx.list("photo/").count(), indexed);
//!             // The commit that was under way may have survived too.
//!             assert!(indexed == acknowledged || indexed == acknowledged + 1);
//!             Ok(())
//!         })
//!     },
//! )?;
//! assert!(summary.images > summary.cuts);
//! # Ok::<(), pvmem::Error>(())
//! ```
//!
//! The files live under `/dev/shm`. The direct medium is compared whole at each barrier and every
//! image is a copy of the store, so keep the store to a few megabytes.
//!
//! The store is a miniature one with a 16 KiB log, so a short workload reaches checkpoints and
//! growth.
//!
//! # The model
//!
//! The simulator watches the production code of both media run on a real file. Just before each
//! barrier takes effect it records a *cut*: what is durable, and every version of every line or
//! sector that is not. An *image* is one file that a power cut could leave at that moment.
//!
//! | | direct | file |
//! |---|---|---|
//! | A change is found by | comparing the file at each barrier, flush and write | reading back each write |
//! | It may land, in any order, torn to | 8 bytes, flushed or not | 512 bytes |
//! | It has landed after | a flush, then a fence on the same thread, as it was when flushed | a sync that began after the write returned |
//! | The length and holes have landed after | a sync | a sync |
//! | A new file can vanish until | its directory is synced | its directory is synced |
//!
//! The images of a cut are distinct. The first two are "nothing pending landed" and "everything
//! landed". The rest are seeded: all but one word, line or sector; one page alone; only the later
//! writes; and random mixes of pages, lines, sectors or words.
//!
//! The simulator samples the outcomes, and does not try them all. It misses a plain store that is
//! overwritten before the next barrier, flush or write of its line. It trusts the medium to honour
//! a barrier, and does not model damage to bytes that were durable.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use pvmem_sim::Recorder;

use crate::{Error, ErrorKind, Medium, Options, Result, Store};

/// How to crash a workload.
#[derive(Clone)]
#[must_use]
pub struct CrashTest {
    options: Options,
    media: Vec<Medium>,
    images_per_cut: usize,
    seed: u64,
}

/// Through this a workload says how much it has promised its own users. Threads can share it.
pub struct Progress(Arc<Recorder>);

impl Progress {
    /// Counts one more step as safe: call it when a durable commit, or a [`Store::sync`], returns.
    pub fn acknowledge(&self) {
        self.0.acknowledge();
    }
}

/// What a test that passed has covered, over all its media.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The moments at which power was cut.
    pub cuts: u64,
    /// The files that were recovered and verified.
    pub images: u64,
}

impl Default for CrashTest {
    fn default() -> Self {
        Self::new()
    }
}

impl CrashTest {
    /// A test on both media, with up to 8 images of each cut.
    pub fn new() -> Self {
        let media = vec![Medium::File, Medium::Direct];
        Self { options: Options::new(), media, images_per_cut: 8, seed: 0 }
    }

    /// Opens the store with `options`, to choose its logging, durability or maximum size.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Tests only `medium`. The kernel medium commits as the direct one does, and is simulated as that.
    pub fn medium(self, medium: Medium) -> Self {
        Self { media: vec![medium], ..self }
    }

    /// Tries up to `count` images of each cut. The two in which nothing pending, and everything,
    /// reached the medium are always tried.
    pub fn images_per_cut(self, count: usize) -> Self {
        Self { images_per_cut: count.max(2), ..self }
    }

    /// Picks other images, and another hash seed for the store. The default is 0. With one thread,
    /// the same seed gives the same failure.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs `workload` on an empty store and closes it, then runs `verify` on every image, once
    /// recovered. `verify` learns how often [`Progress::acknowledge`] had been called before the
    /// cut. It may write to the store; no other image sees that.
    ///
    /// # Errors
    /// The workload's error; or, naming the cut and the image, the first recovery or check that
    /// fails, or the first error or panic of `verify`.
    pub fn run(
        &self,
        mut workload: impl FnMut(&Store, &Progress) -> Result<()>,
        mut verify: impl FnMut(&Store, usize) -> Result<()>,
    ) -> Result<Summary> {
        let dir = tempfile::Builder::new().prefix("pvmem-sim-").tempdir_in("/dev/shm")?;
        let mut summary = Summary::default();
        for &medium in &self.media {
            let path = dir.path().join(format!("{medium}.pvm"));
            let options = self.options.clone().force_pmem(medium != Medium::File);
            let options = options.miniature(self.seed);
            options.clone().create(true).open(&path)?.close()?;

            let options = options.create_new(false).create(false);
            let progress = Progress(Arc::new(Recorder::new()));
            let store = options.clone().probe(progress.0.clone()).open(&path)?;
            workload(&store, &progress)?;
            store.close()?;

            for (number, cut) in (0..).zip(progress.0.take_cuts()) {
                summary.cuts += 1;
                let acknowledged = cut.acknowledged() as usize;
                for image in cut.images(self.seed ^ (number << 32)).take(self.images_per_cut) {
                    summary.images += 1;
                    image.write_to(&path)?;
                    let examine = || verify(&sound(options.open(&path)?)?, acknowledged);
                    let outcome = catch_unwind(AssertUnwindSafe(examine));
                    outcome.unwrap_or_else(|panic| Err(panicked(&*panic))).map_err(|error| {
                        let message = format!(
                            "after power cut {number} on the {medium} medium \
                             ({acknowledged} acknowledged; {image}): {error}"
                        );
                        Error::new(error.kind(), message)
                    })?;
                }
            }
        }
        Ok(summary)
    }
}

fn sound(store: Store) -> Result<Store> {
    match store.check()?.problems.first() {
        Some(problem) => Err(Error::new(ErrorKind::Damaged, problem.to_string())),
        None => Ok(store),
    }
}

fn panicked(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied());
    Error::new(ErrorKind::Damaged, format!("the verification panicked: {}", text.unwrap_or("?")))
}
