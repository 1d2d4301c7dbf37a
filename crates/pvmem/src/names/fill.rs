//! Putting bytes that the caller produces in the place where they will stay.

use std::cell::Cell;

use super::entry::check_name;
use super::write::Content;
use crate::engine::Claim;
use crate::format::checksum::crc;
use crate::format::class::MAX_SMALL;
use crate::format::{Kind, PAGE, Tree};
use crate::tx::{check_size, write_unlogged};
use crate::{Error, ErrorKind, Result, Tx, memory, sites};

thread_local! {
    /// The last small buffer, so that the next is neither allocated nor zeroed.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

fn buffer(capacity: usize) -> Result<Vec<u8>> {
    let spare = SPARE.try_with(Cell::take).ok().filter(|spare| spare.len() >= capacity);
    spare.map_or_else(|| memory::zeros(capacity), Ok)
}

impl<'s> Tx<'s> {
    /// Calls `fill` with a buffer of `capacity` bytes, of no particular value. It returns how many
    /// it has written from the start, and those become the object `name`.
    ///
    /// On a direct medium a buffer of over 128 KiB is the object's own place, so nothing is copied,
    /// and the store needs room for all of it until `fill` returns.
    pub fn put_with(
        &mut self,
        name: impl AsRef<[u8]>,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        let (name, engine) = (name.as_ref(), self.engine());
        check_name(name)?;
        check_size(capacity as u64)?;
        self.session()?.check_usable()?;
        let filled = |room: &mut [u8]| match fill(room)? {
            len if len <= capacity => Ok(len),
            len => {
                let message = format!("{len} bytes cannot be in a buffer of {capacity}");
                Err(Error::new(ErrorKind::OutOfRange, message))
            }
        };
        // A copy from the cache costs less than pages that may go unused. A file's view is private.
        let is_small = capacity as u64 <= 2 * engine.tuning.logged_extents;
        if is_small || !engine.home.is_direct() {
            let mut room = buffer(capacity)?;
            let len = filled(&mut room[..capacity])?;
            self.put_once(name, &room[..len])?;
            if is_small {
                _ = SPARE.try_with(|spare| spare.set(room));
            }
            return Ok(len);
        }

        let claim = engine.reserve((capacity as u64).next_multiple_of(PAGE), PAGE)?;
        let (home, at) = (&engine.home, claim.span().at);
        home.medium.prepare(claim.span().range());
        // SAFETY: claimed pages are mapped, and belong to this call alone.
        let room = unsafe { std::slice::from_raw_parts_mut(home.address(at), capacity) };
        let len = filled(room)?;
        if len as u64 <= MAX_SMALL {
            return self.put(name, &room[..len]).map(|()| len);
        }
        let sum = crc(&room[..len]);
        home.medium.flush(sites::IN_PLACE_FLUSH, at.span(len as u64).range());
        self.bind_claim(name, claim, len as u64, sum).map(|()| len)
    }

    /// On a direct medium a second fence costs less than logging pages.
    fn put_once(&mut self, name: &[u8], data: &[u8]) -> Result<()> {
        let (engine, len) = (self.engine(), data.len() as u64);
        if len <= MAX_SMALL || !engine.home.is_direct() {
            return self.put(name, data);
        }
        let claim = engine.reserve(len.next_multiple_of(PAGE), PAGE)?;
        write_unlogged(&engine.home, claim.span().at, data)?;
        self.bind_claim(name, claim, len, crc(data))
    }

    /// Makes the first `len` bytes of `claim`, which are written and sum to `crc`, the object `name`.
    pub(super) fn bind_claim(
        &mut self,
        name: &[u8],
        claim: Claim<'s>,
        len: u64,
        crc: u32,
    ) -> Result<()> {
        self.atomic(|tx| {
            let body = Content::Body(tx.session()?.adopt(claim, Kind::Body, len)?.at);
            tx.bind(Tree::Names, name, body, |header| header.changed(len, crc))
        })
    }
}
