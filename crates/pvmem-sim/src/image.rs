//! One outcome of a power cut.

use std::fmt;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::model::Model;
use super::page::{Bytes, Stamp, ZEROS};
use pvmem_media::Kind;

/// Which of the pending versions landed. Uniform noise would almost never complete a checksummed
/// record, so most mixes are close to all or to nothing, or keep each write whole.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mix {
    Nothing,
    Everything,
    /// The unit at this offset keeps its durable bytes.
    AllButUnit(u64),
    /// As `AllButUnit`, for one word of a line.
    AllButWord(u64),
    /// The page at this offset alone lands.
    OnlyPage(u64),
    /// Everything from this moment on lands, and nothing older.
    Since(Stamp),
    /// Each page lands whole or not at all, with this chance in 256.
    Pages(u8),
    /// Each version of each unit lands with this chance in 256.
    Units(u8),
    /// As `Units`, torn as finely as the medium allows.
    Torn(u8),
}

impl Mix {
    pub(super) fn random(model: &Model, rng: &mut Rng) -> Self {
        // The page is drawn first, so that a large write does not crowd out a small one.
        let pages: Vec<_> = model.pages.iter().filter(|(_, p)| !p.pending.is_empty()).collect();
        let Some((&at, page)) = rng.choice(pages) else { return Self::Units(128) };
        let version = &page.pending[rng.usize(..page.pending.len())];
        let unit = at + version.unit.start as u64;
        let chance = [16, 128, 128, 240, 253][rng.usize(..5)];
        match rng.u8(..12) {
            0 => Self::Nothing,
            1 => Self::Everything,
            2 if model.kind == Kind::Direct => Self::AllButWord(unit + 8 * rng.u64(..8)),
            2..=4 => Self::AllButUnit(unit),
            5 => Self::OnlyPage(at),
            6 => Self::Since(version.stamp),
            7 | 8 => Self::Pages(chance),
            9 => Self::Units(chance),
            _ => Self::Torn(chance),
        }
    }
}

/// A file as a power cut could leave it. It displays as how it was chosen.
pub struct Image {
    mix: Mix,
    /// None if the file vanished.
    len: Option<u64>,
    /// In order: the offset, the bytes, and whether any of them were in doubt.
    pages: Vec<(u64, Bytes, bool)>,
}

impl Image {
    pub(super) fn new(model: &Model, mix: Mix, rng: &mut Rng) -> Self {
        let len = match mix {
            Mix::Nothing => model.named.then_some(model.lengths[0].1),
            Mix::Everything => Some(model.len()),
            _ if !model.named && rng.u8(..8) == 0 => None,
            _ if rng.bool() => Some(model.len()),
            _ => rng.choice(&model.lengths).map(|&(_, len)| len),
        };
        let pages = model.pages.range(..len.unwrap_or(0)).map(|(&at, page)| {
            let mut bytes = page.durable.clone();
            let page_roll = rng.u8(..);
            for version in &page.pending {
                let step = match (mix, model.kind) {
                    (Mix::Torn(_) | Mix::AllButWord(_), Kind::Direct) => 8,
                    _ => version.unit.len(),
                };
                for start in version.unit.clone().step_by(step) {
                    let landed = match mix {
                        Mix::Nothing => false,
                        Mix::Everything => true,
                        Mix::AllButUnit(lost) | Mix::AllButWord(lost) => lost != at + start as u64,
                        Mix::OnlyPage(only) => only == at,
                        Mix::Since(stamp) => version.stamp >= stamp,
                        Mix::Pages(chance) => page_roll < chance,
                        Mix::Units(chance) | Mix::Torn(chance) => rng.u8(..) < chance,
                    };
                    if landed {
                        let part = start..start + step;
                        Arc::make_mut(&mut bytes)[part.clone()]
                            .copy_from_slice(&version.bytes[part]);
                    }
                }
            }
            (at, bytes, !page.pending.is_empty())
        });
        Self { mix, len, pages: pages.collect() }
    }

    /// Tells apart the images of one cut.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.len.hash(&mut hasher);
        self.pages.iter().filter(|page| page.2).for_each(|page| hasher.write(&*page.1));
        hasher.finish()
    }

    /// Whether the file is there at all.
    pub fn exists(&self) -> bool {
        self.len.is_some()
    }

    /// Replaces `path` with this image, sparsely, or removes it if the file vanished.
    pub fn write_to(&self, path: &Path) -> io::Result<()> {
        match std::fs::remove_file(path) {
            Err(e) if e.kind() != io::ErrorKind::NotFound => return Err(e),
            _ => {}
        }
        let Some(len) = self.len else { return Ok(()) };
        let mut file = File::create_new(path)?;
        let data: Vec<_> = self.pages.iter().filter(|page| page.1[..] != ZEROS[..]).collect();
        for run in data.chunk_by(|a, b| a.0 + a.1.len() as u64 == b.0) {
            file.seek(SeekFrom::Start(run[0].0))?;
            let mut slices: Vec<_> = run.iter().map(|page| IoSlice::new(&*page.1)).collect();
            let mut rest = &mut slices[..];
            while !rest.is_empty() {
                let written = file.write_vectored(rest)?;
                IoSlice::advance_slices(&mut rest, written);
            }
        }
        file.set_len(len)
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(len) = self.len else { return f.write_str("the new file vanished") };
        match self.mix {
            Mix::Nothing => write!(f, "nothing pending landed"),
            Mix::Everything => write!(f, "everything landed"),
            Mix::AllButUnit(at) => write!(f, "all but the line or sector at {at:#x} landed"),
            Mix::AllButWord(at) => write!(f, "all but the word at {at:#x} landed"),
            Mix::OnlyPage(at) => write!(f, "only the page at {at:#x} landed"),
            Mix::Since(_) => write!(f, "only the later writes landed"),
            Mix::Pages(chance) => write!(f, "about {chance} in 256 pages landed"),
            Mix::Units(chance) => write!(f, "about {chance} in 256 lines or sectors landed"),
            Mix::Torn(chance) => write!(f, "about {chance} in 256 words or sectors landed"),
        }?;
        write!(f, ", in a file of {len} bytes")
    }
}
