//! Writes a working copy to its object.

use std::ops::Range;

use pvmem::__shared::concat;
use pvmem::{MAX_TRANSACTION_SIZE, RawRef};

use crate::error::{Code, Error, Result, quoted};
use crate::transaction::Transaction;
use crate::working_copy::{Base, Changes, Memory, WorkingCopy};

fn same_length(name: &[u8], stored: Option<u64>, memory: &Memory) -> Result<()> {
    let (stored, len) = (stored.ok_or_else(|| Error::no_object(name))?, memory.len());
    if stored == len as u64 {
        return Ok(());
    }
    Err(Code::Range.because(format!(
        "{} now has {stored} bytes, and its working copy has {len}; release it and read it again",
        quoted(name)
    )))
}

/// The bytes of the object that `memory` is a copy of.
pub fn stored<'a>(tx: &'a Transaction, name: &[u8], memory: &Memory) -> Result<&'a [u8]> {
    let stored = tx.engine.get(name)?;
    same_length(name, stored.map(|bytes| bytes.len() as u64), memory)?;
    Ok(stored.unwrap_or_default())
}

/// Creates the object, with zeros outside `range`.
pub fn commit_new(
    tx: &mut Transaction,
    name: &[u8],
    copy: &WorkingCopy,
    range: Range<usize>,
) -> Result<()> {
    if tx.engine.metadata(name)?.is_some() {
        return Err(Code::Exists.because(format!(
            "an object named {} was created after nvmalloc; rename or release the working copy",
            quoted(name)
        )));
    }
    replace(tx, name, copy, range)
}

/// Makes the object `range` of its copy, with zeros around that.
fn replace(
    tx: &mut Transaction,
    name: &[u8],
    copy: &WorkingCopy,
    range: Range<usize>,
) -> Result<()> {
    let bytes = Memory::zeroed(copy.memory.len())?;
    bytes.assign(range.start, copy.memory.bytes(range));
    tx.engine.put(name, bytes.bytes(0..bytes.len()))?;
    tx.undo().set(WorkingCopy { base: Base::new(bytes), stored: true, ..copy.clone() });
    Ok(())
}

pub fn commit_named(
    tx: &mut Transaction,
    name: &[u8],
    copy: &WorkingCopy,
    range: Range<usize>,
) -> Result<()> {
    let (memory, metadata) = (&copy.memory, tx.engine.metadata(name)?);
    same_length(name, metadata.as_ref().map(|found| found.size), memory)?;
    let keeps_versions = metadata.is_some_and(|found| found.keep_versions > 0);
    let is_whole = range.len() == memory.len();
    let current = tx.engine.get_range(name, range.clone())?.unwrap_or_default();
    let Changes { runs, has_others } = copy.base.changes(memory, range.start, current)?;
    let changed: usize = runs.iter().map(Range::len).sum();
    // Logged bytes are written twice, and a log record has a limit; a new object has neither cost.
    if is_whole
        && !has_others
        && changed > (memory.len() / 2).min(MAX_TRANSACTION_SIZE as usize / 4)
    {
        return replace(tx, name, copy, range);
    }

    let update = copy.base.update(memory, &runs)?;
    if keeps_versions && runs.len() > 1 {
        // Each write would be kept as a version, half done, and would push a real one out.
        let mut merged = concat(&[current])?;
        for run in runs {
            merged[run.start - range.start..][..run.len()].copy_from_slice(memory.bytes(run));
        }
        tx.engine.write_at(name, range.start as u64, merged)?;
    } else {
        tx.engine.atomic(|tx| {
            runs.into_iter().try_for_each(|run| {
                let (offset, bytes) = (run.start as u64, memory.bytes(run));
                match memory.pinned() {
                    None => tx.write_at(name, offset, bytes),
                    // SAFETY: nothing reads through the pin now. Its mappings cannot tell either,
                    // since a page of them is a private copy already or has these same bytes.
                    Some(pinned) => unsafe { tx.write_at_despite(pinned, name, offset, bytes) },
                }
            })
        })?;
    }
    tx.undo().add(update);
    Ok(())
}

pub fn commit_unnamed(
    tx: &mut Transaction,
    link: RawRef,
    copy: &WorkingCopy,
    range: Range<usize>,
) -> Result<()> {
    let runs = copy.base.changes(&copy.memory, range.start, tx.load(link, range)?)?.runs;
    let update = copy.base.update(&copy.memory, &runs)?;
    // Declaring every run before changing any means that a failure changes nothing.
    runs.iter().try_for_each(|run| tx.edit(link, run.clone()).map(drop))?;
    for run in runs {
        tx.edit(link, run.clone())?.copy_from_slice(copy.memory.bytes(run));
    }
    tx.undo().add(update);
    Ok(())
}
