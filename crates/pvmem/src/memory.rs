//! Allocations whose size the user's data sets. Rust aborts when an allocation fails, so these ask
//! first. They also leave headroom, for all the small allocations that do not ask.

use std::collections::HashSet;
use std::hash::Hash;

use pvmem_media::HEADROOM;

use crate::error::size;
use crate::{Error, ErrorKind, Result};

/// This much can be taken without looking at the headroom.
pub(crate) const SMALL: usize = HEADROOM / 8;

#[cold]
pub(crate) fn exhausted(len: usize) -> Error {
    let len = size(len as u64);
    Error::new(ErrorKind::Full, format!("the process is out of memory, and needs {len} more"))
        .with_help("use smaller transactions, or raise its limits, such as `ulimit -d`")
}

/// Fails unless the allocator could still give [`HEADROOM`].
#[cold]
pub(crate) fn check_headroom() -> Result<()> {
    check_room(0)
}

/// Fails unless it could give `len` bytes as well.
#[cold]
pub(crate) fn check_room(len: usize) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    let outcome = probe.try_reserve_exact(len + HEADROOM);
    // An allocation that nothing uses may be optimized away.
    drop(std::hint::black_box(probe));
    outcome.map_err(|_| exhausted(len + HEADROOM))
}

/// Makes room in `list` for `more` items.
#[inline]
pub fn reserve<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    if list.capacity() - list.len() < more { grow(list, more) } else { Ok(()) }
}

/// A large list grows by a quarter, since the part that stays unused counts against limits too.
#[cold]
fn grow<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    let (len, before) = (list.len(), list.capacity());
    let more = more.max(if size_of_val(&list[..]) < SMALL { len.max(8) } else { len / 4 });
    list.try_reserve_exact(more).map_err(|_| exhausted(more.saturating_mul(size_of::<T>())))?;
    if list.capacity() * size_of::<T>() > SMALL {
        check_headroom().inspect_err(|_| list.shrink_to(before))?;
    }
    Ok(())
}

/// As [`Vec::push`].
#[inline]
pub fn push<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    reserve(list, 1).map(|()| list.push(item))
}

/// As [`Iterator::collect`].
pub fn collect<T>(items: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut list = Vec::new();
    items.into_iter().try_for_each(|item| push(&mut list, item?))?;
    Ok(list)
}

/// As `concat` on slices.
pub fn concat(parts: &[&[u8]]) -> Result<Vec<u8>> {
    let mut whole = Vec::new();
    reserve(&mut whole, parts.iter().map(|part| part.len()).sum())?;
    parts.iter().for_each(|part| whole.extend_from_slice(part));
    Ok(whole)
}

/// `count` zeros.
pub(crate) fn zeros<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>> {
    let len = count.saturating_mul(size_of::<T>());
    let zeros = bytemuck::allocation::try_zeroed_vec(count).map_err(|()| exhausted(len))?;
    if len > SMALL {
        check_headroom()?;
    }
    Ok(zeros)
}

/// As [`HashSet::insert`].
pub(crate) fn insert<T: Eq + Hash>(set: &mut HashSet<T>, item: T) -> Result<bool> {
    if set.len() == set.capacity() {
        let len = 2 * set.len() * size_of::<T>();
        set.try_reserve(1).map_err(|_| exhausted(len))?;
        if len > SMALL {
            check_headroom()?;
        }
    }
    Ok(set.insert(item))
}

/// Watches the headroom for many small allocations that each cannot ask, such as a tree's nodes.
#[derive(Default)]
pub(crate) struct Meter(usize);

impl Meter {
    /// Counts `len` more bytes.
    #[inline]
    pub(crate) fn add(&mut self, len: usize) -> Result<()> {
        self.0 = self.0.saturating_add(len);
        if self.0 > SMALL {
            check_headroom()?;
            self.0 = 0;
        }
        Ok(())
    }
}
