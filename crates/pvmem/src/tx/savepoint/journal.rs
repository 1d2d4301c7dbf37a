//! What a rollback has to undo, oldest first.

use std::collections::HashMap;
use std::ops::Range;

use crate::format::Offset;
use crate::space::{Cover, Object};
use crate::tx::bytes;
use crate::tx::pieces::Piece;
use crate::tx::write_set::Edits;
use crate::{Error, Result, memory};

pub(super) enum Entry {
    /// A change to the object at this place in the write set.
    Object(usize, Change),
    /// The cover that the transaction had given to what starts there.
    Cover(Offset, Option<Cover>),
    /// An object in a bulk slab was made, or else it was live and was freed.
    BulkSlot(Object, bool),
    /// A bulk slab was made. Its objects need no entries.
    BulkSlab(Offset),
    BulkBytes(*mut [u8]),
}

pub(super) enum Change {
    /// What was there is at the end of the journal's bytes.
    Bytes(*mut [u8]),
    /// What a small object had.
    Small {
        edits: Edits,
        is_replaced: bool,
    },
    /// A private piece was added over this range,
    Covered(Range<usize>),
    /// and cut this one short.
    Cut(Piece),
    /// This block came to owe nothing to its old bytes.
    Replaced(u64),
    Grown {
        from: u64,
    },
    Freed,
}

/// What needs only one entry under each savepoint.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Bytes(*mut [u8]),
    Small(usize),
    BulkSlab(Offset),
}

impl Entry {
    fn subject(&self) -> Option<Subject> {
        match *self {
            Self::Object(_, Change::Bytes(to)) | Self::BulkBytes(to) => Some(Subject::Bytes(to)),
            Self::Object(index, Change::Small { .. }) => Some(Subject::Small(index)),
            Self::BulkSlab(at) => Some(Subject::BulkSlab(at)),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Journal {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    /// The place of the last entry about each subject.
    places: HashMap<Subject, usize>,
    /// There was no memory for an entry, so the transaction can only abort.
    pub failure: Option<Error>,
}

impl Journal {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The entry about `subject`, if there is one from the place `first` on.
    pub fn find(&self, subject: Subject, first: usize) -> Option<&Entry> {
        self.places
            .get(&subject)
            .filter(|&&place| place >= first)
            .map(|&place| &self.entries[place])
    }

    /// Makes room for the entries of one call and for `len` bytes, so that a lack of memory refuses
    /// that call and spares the savepoint.
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        const ENTRIES: usize = 4;
        self.places.try_reserve(ENTRIES).map_err(|_| memory::exhausted(64 * self.places.len()))?;
        memory::reserve(&mut self.entries, ENTRIES)?;
        memory::reserve(&mut self.bytes, len)
    }

    pub fn add(&mut self, entry: Entry) {
        match self.reserve(0) {
            Ok(()) => {
                self.places.extend(entry.subject().zip(Some(self.entries.len())));
                self.entries.push(entry);
            }
            Err(error) => self.failure = Some(error),
        }
    }

    /// Keeps what is at `from`, unless it has since the place `first`. There is room for it.
    pub fn add_bytes(&mut self, owner: Option<usize>, from: *mut [u8], first: usize) {
        if !from.is_empty() && self.find(Subject::Bytes(from), first).is_none() {
            bytes::keep(&mut self.bytes, from);
            self.add(
                owner.map_or(Entry::BulkBytes(from), |it| Entry::Object(it, Change::Bytes(from))),
            );
        }
    }

    /// Takes the last entry, if there are more than `len`. One with bytes must then be restored or
    /// discarded.
    pub fn pop_after(&mut self, len: usize) -> Option<Entry> {
        let entry = (self.entries.len() > len).then(|| self.entries.pop())??;
        entry.subject().and_then(|subject| self.places.remove(&subject));
        Some(entry)
    }

    /// Puts back the bytes of the entry that was just taken.
    pub fn restore(&mut self, to: *mut [u8]) {
        bytes::put_back(&mut self.bytes, to);
    }

    pub fn discard(&mut self, change: Change) {
        if let Change::Bytes(to) = change {
            self.bytes.truncate(self.bytes.len() - to.len());
        }
    }

    /// The places of the objects that were freed.
    pub fn freed(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().filter_map(|entry| match *entry {
            Entry::Object(index, Change::Freed) => Some(index),
            _ => None,
        })
    }
}
