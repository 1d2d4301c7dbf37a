//! Finishing the appends that a crash left in [tails](crate::format::tail).
//!
//! A writer moves each tail's bytes to its object as it opens. A reader cannot, nor can a writer with
//! no room, so these keep the bytes in memory and show each object as it would be.

use std::sync::{Arc, OnceLock};

use super::Entry;
use crate::format::checksum::crc_append;
use crate::format::entry::Header;
use crate::format::{Offset, Tree, tail};
use crate::tx::Shared;
use crate::{Durability, ErrorKind, RawRef, ReadTx, Result, Store, Tx, TxOptions, memory};

/// Bytes that belong at the end of the object `name`.
pub(crate) struct Tail {
    name: Vec<u8>,
    /// The object's header when the tail was found. Once its bytes change, the tail is void.
    continues: Header,
    bytes: Vec<u8>,
    /// An entry that holds the object's bytes and then these.
    joined: OnceLock<Vec<u8>>,
}

/// A tail's root and object, and what it holds if that is of any use.
struct Found {
    root: Vec<u8>,
    object: RawRef,
    tail: Option<Tail>,
    is_torn: bool,
}

/// Damage is for `check`, or for whoever reads the object, to report. It must not fail the open.
fn unless_damaged<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    use ErrorKind::{BadRef, Damaged, InvalidInput, TooLarge};
    match outcome {
        Err(error) if matches!(error.kind(), Damaged | BadRef | InvalidInput | TooLarge) => {
            Ok(None)
        }
        outcome => outcome,
    }
}

impl Store {
    /// The last step of opening.
    pub(crate) fn recover_tails(&mut self) -> Result<()> {
        let found = self.read(|tx| {
            let roots = tx.list_roots(tail::ROOTS).map_while(Result::ok);
            memory::collect(roots.filter_map(|root| unless_damaged(tx.read_tail(root)).transpose()))
        })?;
        let torn = found.iter().filter(|found| found.is_torn).count() as u32;
        if torn > 0 {
            self.dropped_at_open += torn;
            self.engine.note_dropped(self.dropped_at_open)?;
        }
        let mut unfinished = Vec::new();
        for Found { root, object, tail, .. } in found {
            let durable = TxOptions::new().durability(Durability::Durable);
            let moved = self.write_with(durable, |tx| {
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
        self.shared = Arc::new(Shared { engine: self.engine.clone(), tails: unfinished });
        Ok(())
    }

    /// What the tails add to the size of a read-only store's objects.
    pub(crate) fn bytes_in_tails(&self) -> u64 {
        let tails = self.shared.tails.iter().filter(|_| self.engine.read_only);
        tails.map(|tail| tail.bytes.len() as u64).sum()
    }
}

impl<'s> ReadTx<'s> {
    fn read_tail(&self, root: &[u8]) -> Result<Option<Found>> {
        let Some((object, kind @ (tail::TERMINATED | tail::UNTERMINATED))) =
            self.get_raw_root(root)?
        else {
            return Ok(None);
        };
        let mut found = Found { root: root.into(), object, tail: None, is_torn: true };
        let Some((label, name, mut frames)) = tail::parse(self.load(object, ..)?) else {
            return Ok(Some(found));
        };
        let is_continued =
            |it: &Entry| (it.header.size, it.header.crc.into()) == (label.size, label.crc);
        if !name.is_empty()
            && let Some(entry) = self.locate(Tree::Names, name)?.1.filter(is_continued)
        {
            let bytes = memory::concat(&memory::collect(frames.by_ref().map(Ok))?)?;
            found.is_torn = frames.has_remains() && (kind == tail::TERMINATED || label.epoch == 1);
            let (name, continues, joined) = (name.into(), entry.header, OnceLock::new());
            found.tail = Some(Tail { name, continues, bytes, joined });
        } else {
            // Whole frames that continue no object are lost, to damage or to a replacement.
            found.is_torn = frames.next().is_some();
        }
        Ok(Some(found))
    }

    fn tail_of(&self, name: &[u8], entry: &Entry) -> Option<&'s Tail> {
        let state = |header: &Header| (header.version, header.modified, header.crc);
        let mut tails = self.shared.tails.iter().filter(|tail| !tail.bytes.is_empty());
        tails.find(|tail| tail.name == name && state(&tail.continues) == state(&entry.header))
    }

    /// The entry of `name` with its tail, if it has one, for reading only.
    #[cold]
    pub(super) fn with_tail(&self, name: &[u8], entry: &Entry) -> Result<Option<(Entry, &[u8])>> {
        let Some(Tail { bytes, joined, .. }) = self.tail_of(name, entry) else { return Ok(None) };
        if joined.get().is_none() {
            let head = vec![0; entry.inline_at()];
            _ = joined.set(memory::concat(&[&head, self.content(name, entry)?, bytes])?);
        }
        // As in any append, damage to the earlier bytes still fails the new checksum.
        let Header { size, crc, version, .. } = entry.header;
        let (size, crc) = (size + bytes.len() as u64, crc_append(crc, bytes));
        let (version, body) = (version.wrapping_add(1), Offset(0));
        let mut entry = *entry;
        entry.header = Header { size, crc, version, body, ..entry.header };
        Ok(joined.get().map(|joined| (entry, &joined[..])))
    }
}

impl Tx<'_> {
    /// Moves the tail of `name` to its object, before a change that keeps the object's bytes.
    #[inline]
    pub(super) fn finish_tail(&mut self, name: &[u8]) -> Result<()> {
        if self.shared.tails.is_empty() {
            return Ok(());
        }
        let entry = self.locate(Tree::Names, name)?.1;
        let tail = entry.and_then(|entry| self.tail_of(name, &entry));
        tail.map_or(Ok(()), |tail| self.write_stored(name, None, &tail.bytes, None))
    }
}
