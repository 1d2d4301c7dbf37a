//! Which bytes of an object a call is about.

use std::ops::{Bound, Range, RangeBounds};

use crate::format::Kind;
use crate::space::Object;
use crate::{Error, ErrorKind, Result};

/// No object is this long.
const ANY: usize = usize::MAX;

/// A range whose end may be that of its object.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(super) start: usize,
    end: usize,
    /// The length that the object must have.
    whole: usize,
}

impl Part {
    #[inline(always)]
    pub(crate) fn new(bounds: impl RangeBounds<usize>) -> Self {
        let start = match bounds.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match bounds.end_bound() {
            Bound::Included(&last) => last.min(ANY - 2) + 1,
            Bound::Excluded(&end) => end.min(ANY - 1),
            Bound::Unbounded => ANY,
        };
        Self { start, end, whole: ANY }
    }

    /// The same part, but only of an object of `whole` bytes. Any other is the `WrongType`.
    #[inline(always)]
    pub(crate) fn of(self, whole: usize) -> Self {
        Self { whole, ..self }
    }

    /// Starts loading its first bytes in the object at `home`, which has at most `most`.
    #[inline(always)]
    pub(super) fn prefetch(self, home: *const u8, most: u64) {
        let len = self.end.min(most as usize).saturating_sub(self.start);
        prefetch_lines(home.wrapping_add(self.start), len.min(256));
    }

    #[inline(always)]
    fn range(self, len: usize) -> Range<usize> {
        self.start..if self.end == ANY { len } else { self.end }
    }

    /// Its bytes in an object of `len`, if that has them.
    #[inline(always)]
    pub(super) fn inside(self, len: u64) -> Option<Range<usize>> {
        let (range, len) = (self.range(len as usize), len as usize);
        let fits = range.start <= range.end && range.end <= len;
        (fits && (self.whole == ANY || self.whole == len)).then_some(range)
    }

    #[inline(always)]
    pub(crate) fn within(self, object: &Object) -> Result<Range<usize>> {
        self.inside(object.len).ok_or_else(|| self.misfit(*object))
    }

    #[cold]
    fn misfit(self, Object { at, len, kind, .. }: Object) -> Error {
        let range = self.range(len as usize);
        match kind {
            _ if self.whole != ANY => {
                let message = format!("the object has {len} bytes and not {}", self.whole);
                Error::new(ErrorKind::WrongType, message)
            }
            Kind::User => Error::new(
                ErrorKind::OutOfRange,
                format!("the range {range:?} is outside the object, which has {len} bytes"),
            ),
            _ => Error::damaged(format_args!("the {len} bytes at {at} should include {range:?}")),
        }
    }
}

/// Starts loading `len` bytes, and at least one, so that their misses overlap with the lookup's.
#[inline(always)]
pub(super) fn prefetch_lines(start: *const u8, len: usize) {
    let (mut line, end) = (start.map_addr(|address| address & !63), start.wrapping_add(len));
    loop {
        pvmem_media::prefetch(line);
        line = line.wrapping_add(64);
        if line >= end {
            return;
        }
    }
}
