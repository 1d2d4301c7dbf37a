//! Growable text.

use std::fmt;
use std::ops::RangeBounds;
use std::str::Chars;

use super::Vec;
use crate::typed::cast::{self, text};
use crate::typed::derive::{Describer, Kind};
use crate::{Error, ErrorKind, Persist, RawRef, ReadTx, Result, Tx};

/// A persistent UTF-8 string. For a map's keys use `str`, as in `HashMap<str, V>`.
///
/// Indexes count bytes. One past the end is an `OutOfRange` error, and one inside a character
/// `InvalidInput`.
#[derive(Clone, Copy)]
#[must_use = "a collection that is neither stored nor freed stays allocated"]
#[repr(transparent)]
pub struct String(Vec<u8>);

impl Persist for String {
    persist_handle!(0);

    fn describe(_: &mut Describer) -> Kind {
        Kind::String
    }
}

impl String {
    /// Creates an empty string.
    pub fn new(tx: &mut Tx<'_>) -> Result<Self> {
        Vec::new(tx).map(Self)
    }

    /// Creates an empty string with room for `capacity` bytes.
    pub fn with_capacity(tx: &mut Tx<'_>, capacity: usize) -> Result<Self> {
        Vec::with_capacity(tx, capacity).map(Self)
    }

    /// Creates a string that holds `text`.
    pub fn from_str(tx: &mut Tx<'_>, text: &str) -> Result<Self> {
        Vec::from_slice(tx, text.as_bytes()).map(Self)
    }

    /// The length in bytes.
    pub fn len(self, tx: &ReadTx<'_>) -> Result<usize> {
        self.0.len(tx)
    }

    /// Whether the length is zero.
    pub fn is_empty(self, tx: &ReadTx<'_>) -> Result<bool> {
        self.0.is_empty(tx)
    }

    /// The number of bytes that fit without moving.
    pub fn capacity(self, tx: &ReadTx<'_>) -> Result<usize> {
        self.0.capacity(tx)
    }

    /// Makes room for at least `additional` more bytes.
    pub fn reserve(self, tx: &mut Tx<'_>, additional: usize) -> Result<()> {
        self.0.reserve(tx, additional)
    }

    /// Gives spare capacity back.
    pub fn shrink_to_fit(self, tx: &mut Tx<'_>) -> Result<()> {
        self.0.shrink_to_fit(tx)
    }

    /// Borrows the text, having checked that it is UTF-8.
    pub fn as_str<'t>(self, tx: &'t ReadTx<'_>) -> Result<&'t str> {
        text(self.as_bytes(tx)?)
    }

    /// Borrows the bytes, unchecked.
    pub fn as_bytes<'t>(self, tx: &'t ReadTx<'_>) -> Result<&'t [u8]> {
        self.0.as_slice(tx)
    }

    /// The characters, in order.
    pub fn chars<'t>(self, tx: &'t ReadTx<'_>) -> Result<Chars<'t>> {
        Ok(self.as_str(tx)?.chars())
    }

    /// Appends `character`.
    pub fn push(self, tx: &mut Tx<'_>, character: char) -> Result<()> {
        self.push_str(tx, character.encode_utf8(&mut [0; 4]))
    }

    /// Appends `text`.
    pub fn push_str(self, tx: &mut Tx<'_>, text: &str) -> Result<()> {
        self.0.extend_from_slice(tx, text.as_bytes())
    }

    /// Inserts `character` at `index`.
    pub fn insert(self, tx: &mut Tx<'_>, index: usize, character: char) -> Result<()> {
        self.insert_str(tx, index, character.encode_utf8(&mut [0; 4]))
    }

    /// Inserts `text` at `index`.
    pub fn insert_str(self, tx: &mut Tx<'_>, index: usize, text: &str) -> Result<()> {
        self.replace_range(tx, index..index, text)
    }

    /// Replaces `range` with `text`. With `..`, this sets the string.
    pub fn replace_range(
        self,
        tx: &mut Tx<'_>,
        range: impl RangeBounds<usize>,
        text: &str,
    ) -> Result<()> {
        let buffer = self.0.buffer(tx)?;
        let range = buffer.resolve(range)?;
        self.check_boundary(tx, range.start)?;
        self.check_boundary(tx, range.end)?;
        buffer.splice(tx, range, text.as_bytes())
    }

    /// Removes the last character, and returns it.
    pub fn pop(self, tx: &mut Tx<'_>) -> Result<Option<char>> {
        let start = self.len(tx)?.saturating_sub(4);
        let last = self.0.slice(tx, start..)?.iter().rposition(|&byte| starts_character(byte));
        last.map(|last| self.remove(tx, start + last)).transpose()
    }

    /// Removes the character at `index`, and returns it.
    pub fn remove(self, tx: &mut Tx<'_>, index: usize) -> Result<char> {
        self.check_boundary(tx, index)?;
        let width = self.0.slice(tx, index..=index)?[0].leading_ones().max(1) as usize;
        let character = text(self.0.slice(tx, index..index + width)?)?.chars().next();
        let character = character.ok_or_else(|| cast::invalid("str"))?;
        self.replace_range(tx, index..index + width, "").map(|()| character)
    }

    /// Shortens the string to `len` bytes, if it is longer. The capacity stays.
    pub fn truncate(self, tx: &mut Tx<'_>, len: usize) -> Result<()> {
        self.check_boundary(tx, len)?;
        self.0.truncate(tx, len)
    }

    /// Empties the string. The capacity stays.
    pub fn clear(self, tx: &mut Tx<'_>) -> Result<()> {
        self.0.clear(tx)
    }

    /// Frees the string.
    pub fn free(self, tx: &mut Tx<'_>) -> Result<()> {
        self.0.free(tx)
    }

    fn check_boundary(self, tx: &ReadTx<'_>, index: usize) -> Result<()> {
        if self.0.get(tx, index)?.is_none_or(|&byte| starts_character(byte)) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::InvalidInput, format!("byte {index} is inside a character")))
    }
}

impl fmt::Debug for String {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "String({:#x})", self.0.header.raw().to_bits())
    }
}

fn starts_character(byte: u8) -> bool {
    byte.leading_ones() != 1
}
