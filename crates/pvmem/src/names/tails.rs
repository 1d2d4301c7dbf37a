//! Finishing the appends that a crash left in [tails](crate::format::tail).
//!
//! A writer moves each tail's bytes to its object as it opens. A reader cannot, nor can a writer with
//! no room, so these keep the bytes in memory and show each object as it would be.

use std::sync::OnceLock;

use super::Entry;
use super::entry::{content_of, locate};
use super::partial::write_stored;
use crate::format::checksum::crc_append;
use crate::format::entry::Header;
use crate::format::tail::{self, Unfinished};
use crate::format::{Offset, Tree};
use crate::tx::Transactions;
use crate::{Durability, ErrorKind, RawRef, ReadTx, Result, Tx, TxOptions, memory};

/// A tail's root and object, and what it holds if that is of any use.
struct Found {
    root: Vec<u8>,
    object: RawRef,
    tail: Option<Unfinished>,
    is_torn: bool,
}

/// Damage is for `check`, or for whoever reads the object, to report. It must not fail the open.
fn unless_unusable<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    use ErrorKind::{BadRef, Damaged, InvalidInput, TooLarge};
    match outcome {
        Err(error) if matches!(error.kind(), Damaged | BadRef | InvalidInput | TooLarge) => {
            Ok(None)
        }
        outcome => outcome,
    }
}

/// For a store whose log had `dropped` partial records. Returns that number with the torn tails added,
/// and the appends that could not be finished.
pub(crate) fn recover(store: &Transactions, dropped: u32) -> Result<(u32, Vec<Unfinished>)> {
    let found = store.read(|tx| {
        let roots = tx.list_roots(tail::ROOTS).map_while(Result::ok);
        memory::collect(roots.filter_map(|root| unless_unusable(read_tail(tx, root)).transpose()))
    })?;
    let (torn, engine) =
        (found.iter().filter(|found| found.is_torn).count() as u32, store.engine());
    if torn > 0 {
        engine.header.set_dropped(dropped + torn);
        if !engine.home.medium.is_read_only() {
            engine.header.publish(|_| {})?;
        }
    }
    let mut unfinished = Vec::new();
    for Found { root, object, tail, .. } in found {
        let moved = store.write(TxOptions::new().durability(Durability::Durable), |tx| {
            tail.iter().try_for_each(|tail| tx.append(&tail.name, &tail.bytes))?;
            tx.delete_root(&root).and_then(|_| tx.free(object))
        });
        match moved {
            Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::Failed) => {
                return Err(error);
            }
            Err(_) => unfinished.extend(tail),
            Ok(()) => {}
        }
    }
    Ok((dropped + torn, unfinished))
}

fn read_tail<'s>(tx: &ReadTx<'s>, root: &[u8]) -> Result<Option<Found>> {
    let Some((object, tail::TYPE)) = tx.get_raw_root(root)? else { return Ok(None) };
    let mut found = Found { root: root.into(), object, tail: None, is_torn: true };
    let Some((label, name, mut frames)) = tail::parse(tx.load(object, ..)?) else {
        return Ok(Some(found));
    };
    let is_continued =
        |it: &Entry| (it.header.size, it.header.crc.into()) == (label.size, label.crc);
    if !name.is_empty()
        && let Some(entry) = locate(tx, Tree::Names, name)?.1.filter(is_continued)
    {
        let bytes = memory::concat(&memory::collect(frames.by_ref().map(Ok))?)?;
        // Frames of earlier epochs may follow the last.
        found.is_torn = frames.has_remains() && label.epoch == 1;
        let (name, continues, joined) = (name.into(), entry.header, OnceLock::new());
        found.tail = Some(Unfinished { name, continues, bytes, joined });
    } else {
        // Whole frames that continue no object are lost, to damage or to a replacement.
        found.is_torn = frames.next().is_some();
    }
    Ok(Some(found))
}

fn tail_of<'s>(tx: &ReadTx<'s>, name: &[u8], entry: &Entry) -> Option<&'s Unfinished> {
    let state = |header: &Header| (header.version, header.modified, header.crc);
    let mut tails = tx.tails().iter().filter(|tail| !tail.bytes.is_empty());
    tails.find(|tail| tail.name == name && state(&tail.continues) == state(&entry.header))
}

/// The entry of `name` with its tail, if it has one, for reading only.
#[cold]
pub(super) fn with_tail<'t, 's>(
    tx: &'t ReadTx<'s>,
    name: &[u8],
    entry: &Entry,
) -> Result<Option<(Entry, &'t [u8])>> {
    let Some(Unfinished { bytes, joined, .. }) = tail_of(tx, name, entry) else { return Ok(None) };
    if joined.get().is_none() {
        let head = vec![0; entry.inline_at()];
        _ = joined.set(memory::concat(&[&head, content_of(tx, entry)?, bytes])?);
    }
    // As in any append, damage to the earlier bytes still fails the new checksum.
    let Header { size, crc, version, .. } = entry.header;
    let (size, crc) = (size + bytes.len() as u64, crc_append(crc, bytes));
    let (version, body) = (version.wrapping_add(1), Offset(0));
    let mut entry = *entry;
    entry.header = Header { size, crc, version, body, ..entry.header };
    Ok(joined.get().map(|joined| (entry, &joined[..])))
}

/// Moves the tail of `name` to its object, before a change that keeps the object's bytes.
#[inline]
pub(super) fn finish_tail(tx: &mut Tx<'_>, name: &[u8]) -> Result<()> {
    if tx.tails().is_empty() {
        return Ok(());
    }
    let entry = locate(tx, Tree::Names, name)?.1;
    let tail = entry.and_then(|entry| tail_of(tx, name, &entry));
    tail.map_or(Ok(()), |tail| write_stored(tx, name, None, &tail.bytes, None))
}
