//! A store in a pool that has been harmed is checked before it is trusted.

use std::path::Path;

use pvmem_media::Medium;

use crate::engine::create::is_blank;
use crate::engine::open::{Config, open};
use crate::tx::Transactions;
use crate::{Error, Result, check};

/// Opens the medium unless it has lost pages, and says whether it is suspect. For a writer it checks
/// a suspect one through a read-only handle, so that a refusal writes nothing, and then trusts it.
pub(super) fn screen(path: &Path, config: &Config) -> Result<(Medium, bool)> {
    let mut medium = config.open_medium(path)?;
    if let lost @ 1.. = medium.lost_pages()?.len() {
        return Err(Error::damaged(format_args!("it has lost {lost} pages to bad media")));
    }
    let is_suspect = medium.is_suspect()?;
    if !is_suspect || config.read_only {
        return Ok((medium, is_suspect));
    }
    let is_empty = is_blank(&mut medium);
    drop(medium);
    if !is_empty {
        let reading =
            Config { read_only: true, create_new: false, shared: false, ..config.clone() };
        let (engine, _) = open(reading.open_medium(path)?, &reading)?;
        refuse_if_harmed(&Transactions::new(engine, Default::default(), Default::default()))?;
    }
    let medium = config.open_medium(path)?;
    medium.trust().map(|()| (medium, true)).map_err(Error::from)
}

pub(super) fn refuse_if_harmed(store: &Transactions) -> Result<()> {
    check::check(store, &mut |_| {})?.problems.first().map_or(Ok(()), |problem| {
        Err(Error::damaged(format_args!("after an unsafe shutdown of its NVDIMM, {problem}")))
    })
}
