//! A copy of part of an object, between two guards.

use std::io::Write;
use std::ops::Range;

use pvmem::__shared::{Uncancellable, concat, reserve};
use pvmem::RawRef;

use crate::error::{Code, Result, quoted};

/// Fills the guards. It is no ASCII character, and no byte of a small number of either sign.
const FILL: u8 = 0xDB;
/// A guard covers this much of the rest of the object, and then a margin beyond it.
const REACH: usize = 4096;
const MARGIN: usize = 256;
const ALIGN: usize = 16;

pub enum Object {
    Named(Vec<u8>),
    Unnamed(RawRef),
    /// A key or a value of this table.
    InTable(Vec<u8>),
}

/// What a pointer that has died leads to.
const DEAD: u8 = 0xDD;

/// What the program may do with the bytes between the guards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Edit,
    ReadOnly,
    /// Nothing, since this happened.
    Dead(&'static str),
}

pub struct Guarded {
    object: Object,
    range: Range<usize>,
    rule: Rule,
    buffer: Vec<u8>,
    /// Where the copy starts in `buffer`.
    start: usize,
    /// What `buffer` should hold, outside a live edit.
    expected: Vec<u8>,
}

impl Guarded {
    /// Copies `bytes`, which lie at `offset` in an object of `size` bytes.
    pub fn new(
        object: Object,
        size: usize,
        offset: usize,
        bytes: &[u8],
        rule: Rule,
    ) -> Result<Self> {
        let range = offset..offset + bytes.len();
        let (before, after) = (offset.min(REACH) + MARGIN, (size - range.end).min(REACH) + MARGIN);
        let (mut buffer, len) = (Vec::new(), before + ALIGN + bytes.len() + after);
        reserve(&mut buffer, len)?;
        buffer.resize(len, FILL);
        // The copy is aligned as the original is.
        let start = before + offset.wrapping_sub(buffer.as_ptr().addr() + before) % ALIGN;
        buffer[start..][..bytes.len()].copy_from_slice(bytes);
        Ok(Self { object, range, rule, expected: concat(&[&buffer])?, buffer, start })
    }

    /// Copies a whole named object, for reading.
    pub fn named(name: &[u8], bytes: &[u8]) -> Result<Self> {
        Self::new(Object::Named(name.into()), bytes.len(), 0, bytes, Rule::ReadOnly)
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.inner()]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let inner = self.inner();
        &mut self.buffer[inner]
    }

    pub fn footprint(&self) -> usize {
        2 * self.buffer.len()
    }

    /// Forbids any further store, and spoils what a load would give.
    pub fn expire(&mut self, event: &'static str) {
        self.accept_edit();
        let inner = self.inner();
        // A stray store that has not been reported yet stays to be found.
        for (is, was) in self.buffer[inner.clone()].iter_mut().zip(&mut self.expected[inner]) {
            (*is, *was) = (DEAD ^ *is ^ *was, DEAD);
        }
        self.rule = Rule::Dead(event);
    }

    fn inner(&self) -> Range<usize> {
        self.start..self.start + self.range.len()
    }

    fn accept_edit(&mut self) {
        if self.rule == Rule::Edit {
            let inner = self.inner();
            self.expected[inner.clone()].copy_from_slice(&self.buffer[inner]);
        }
    }

    /// Describes the first stray store since the last call.
    fn take_stray(&mut self) -> Option<String> {
        self.accept_edit();
        if self.buffer == self.expected {
            return None;
        }
        let at = self.buffer.iter().zip(&self.expected).position(|(is, was)| is != was)?;
        self.expected.copy_from_slice(&self.buffer);

        let offset = (self.range.start + at) as i64 - self.start as i64;
        let object = match &self.object {
            Object::Named(name) => format!("object {}", quoted(name)),
            Object::Unnamed(object) => format!("object {:#x}", object.to_bits()),
            Object::InTable(name) => format!("a key or value in the table {}", quoted(name)),
        };
        let range = &self.range;
        let fault = match self.rule {
            Rule::Edit => format!("outside the edited range {range:?}"),
            Rule::ReadOnly => format!("through a read-only pointer to {range:?}"),
            Rule::Dead(event) => format!("through a pointer to {range:?}, after {event}"),
        };
        Some(format!("stray store at offset {offset} of {object}: {fault}"))
    }
}

/// Prints every new stray store, since the program may ignore the error, and returns the first.
pub fn check<'a>(copies: impl IntoIterator<Item = &'a mut Guarded>) -> Result<()> {
    let mut result = Ok(());
    for stray in copies.into_iter().filter_map(Guarded::take_stray) {
        let _uncancellable = Uncancellable::begin();
        let _ = writeln!(std::io::stderr(), "pvmem: {stray}");
        result = result.and(Err(Code::Stray.because(stray)));
    }
    result
}
