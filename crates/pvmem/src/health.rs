//! A store in a pool that has been harmed is checked before it is trusted.

use std::path::Path;

use pvmem_media::Medium;

use crate::engine::{is_blank, open_medium};
use crate::error::SALVAGE;
use crate::{Error, Options, Result, Store};

/// Refuses a medium that has lost pages, and says whether it is suspect. For a writer it checks a
/// suspect one through a read-only handle, so that a refusal writes nothing, and then trusts it.
pub(crate) fn screen(medium: Medium, path: &Path, options: &Options) -> Result<(Medium, bool)> {
    if let lost @ 1.. = medium.lost_pages()?.len() {
        return Err(Error::damaged(format_args!("it has lost {lost} pages to bad media")));
    }
    let is_suspect = medium.is_suspect()?;
    if !is_suspect || options.read_only {
        return Ok((medium, is_suspect));
    }
    let is_empty = is_blank(&medium);
    drop(medium);
    if !is_empty {
        let mut reading = options.clone().read_only(true);
        reading.create_new = false;
        reading.open(path)?;
    }
    let medium = open_medium(path, options)?;
    medium.trust().map(|()| (medium, true)).map_err(Error::from)
}

impl Store {
    /// Whether the NVDIMM under this store had reported an unsafe shutdown, which can lose commits
    /// that had returned. The open has then [checked](Store::check) the store, and found it sound.
    /// That says nothing of the bytes of unnamed objects. Only a region of a pool can tell.
    pub fn was_suspect(&self) -> bool {
        self.was_suspect
    }

    pub(crate) fn refuse_if_harmed(&self) -> Result<()> {
        self.check()?.problems.first().map_or(Ok(()), |problem| {
            let what = format_args!("after an unsafe shutdown of its NVDIMM, {problem}");
            Err(self.named(Error::damaged(what).with_help(SALVAGE)))
        })
    }
}
