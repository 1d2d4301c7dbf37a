//! A vector's bytes: a header, and one object that holds the elements end to end.

use std::ops::{Bound, Range, RangeBounds};

use crate::collections::damaged;
use crate::{Error, ErrorKind, MAX_OBJECT_SIZE, Persist, RawRef, ReadTx, Ref, Result, Tx, field};

#[derive(Clone, Copy, Default, Persist)]
#[repr(C)]
pub struct Header {
    /// In elements.
    len: u64,
    /// Null while the capacity is zero. Its size is the capacity.
    data: RawRef,
}

const _: () = assert!(size_of::<Header>() == 16);

/// A header that has been checked against its data. It counts in elements, and moves bytes.
#[derive(Clone, Copy)]
pub struct Buffer {
    header: Ref<Header>,
    pub data: RawRef,
    pub len: usize,
    pub capacity: usize,
    pub element: usize,
}

impl Buffer {
    #[inline]
    pub fn open(tx: &ReadTx<'_>, header: Ref<Header>, element: usize) -> Result<Self> {
        let Header { len, data } = *tx.read(header)?;
        let capacity = if data.is_null() { 0 } else { tx.size_of(data)? / element };
        if len > capacity as u64 {
            return Err(damaged("a vector is longer than its capacity"));
        }
        Ok(Self { header, data, len: len as usize, capacity, element })
    }

    /// `OutOfRange` unless `range` lies within the length.
    #[inline]
    pub fn resolve(self, range: impl RangeBounds<usize>) -> Result<Range<usize>> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            let message = format!("{start}..{end} is out of range for a length of {}", self.len);
            return Err(Error::new(ErrorKind::OutOfRange, message));
        }
        Ok(start..end)
    }

    #[inline]
    pub fn load<'t>(self, tx: &'t ReadTx<'_>, range: Range<usize>) -> Result<&'t [u8]> {
        if range.is_empty() { Ok(&[]) } else { tx.load(self.data, self.bytes(range)) }
    }

    #[inline]
    pub fn edit<'t>(self, tx: &'t mut Tx<'_>, range: Range<usize>) -> Result<&'t mut [u8]> {
        if range.is_empty() { Ok(&mut []) } else { tx.edit(self.data, self.bytes(range)) }
    }

    /// Replaces the elements in `range` with `new`. Only those that change or move are logged.
    pub fn splice(self, tx: &mut Tx<'_>, range: Range<usize>, new: &[u8]) -> Result<()> {
        let (added, removed) = (new.len() / self.element, range.len());
        tx.operation(|tx| {
            let buffer = self.reserve(tx, added.saturating_sub(removed))?;
            let len = self.len - removed + added;
            if added == removed || range.end == self.len {
                buffer.edit(tx, range.start..range.start + added)?.copy_from_slice(new);
            } else {
                let bytes = buffer.edit(tx, range.start..len.max(self.len))?;
                bytes.copy_within(self.bytes(removed..self.len - range.start), new.len());
                bytes[..new.len()].copy_from_slice(new);
            }
            buffer.set_len(tx, len)
        })
    }

    pub fn set_len(self, tx: &mut Tx<'_>, len: usize) -> Result<()> {
        if len != self.len {
            *tx.write(field!(self.header, Header.len))? = len as u64;
        }
        Ok(())
    }

    pub fn set_data(self, tx: &mut Tx<'_>, data: RawRef) -> Result<()> {
        tx.set(field!(self.header, Header.data), data)
    }

    /// Gives spare capacity back.
    pub fn shrink(self, tx: &mut Tx<'_>) -> Result<Self> {
        if self.len == self.capacity { Ok(self) } else { self.reallocate(tx, self.len) }
    }

    /// Makes room for `additional` more elements, at least doubling if it must grow.
    #[inline]
    pub fn reserve(self, tx: &mut Tx<'_>, additional: usize) -> Result<Self> {
        if additional <= self.capacity - self.len {
            return Ok(self);
        }
        let doubled = (self.capacity * 2).min(MAX_OBJECT_SIZE as usize / self.element);
        self.reallocate(tx, self.len.saturating_add(additional).max(doubled).max(16 / self.element))
    }

    /// Moves the elements to an object of `capacity`, which is at least the length.
    fn reallocate(self, tx: &mut Tx<'_>, capacity: usize) -> Result<Self> {
        const PIECE: usize = 64 << 10;
        tx.operation(|tx| {
            let size = capacity.saturating_mul(self.element);
            let data = if size == 0 { RawRef::NULL } else { tx.alloc(size)? };
            let used = self.len * self.element;
            for start in (0..used).step_by(PIECE) {
                let range = start..used.min(start + PIECE);
                let piece = tx.load(self.data, range.clone())?.to_vec();
                tx.edit(data, range)?.copy_from_slice(&piece);
            }
            self.set_data(tx, data)?;
            if !self.data.is_null() {
                tx.free(self.data)?;
            }
            Ok(Self { data, capacity, ..self })
        })
    }

    #[inline]
    fn bytes(self, range: Range<usize>) -> Range<usize> {
        range.start * self.element..range.end * self.element
    }
}
