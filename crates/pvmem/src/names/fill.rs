//! Putting bytes that the caller produces in the place where they will stay.

use std::cell::Cell;

use super::blocks;
use super::write::{Content, bind};
use crate::engine::allocate;
use crate::format::check_name;
use crate::format::class::MAX_SMALL;
use crate::format::sums::Summer;
use crate::format::{PAGE, Tree};
use crate::space::Claim;
use crate::tx::check_size;
use crate::{Error, ErrorKind, Result, Tx, memory, sites};

thread_local! {
    /// The last small buffer, so that the next is neither allocated nor zeroed.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

fn buffer(capacity: usize) -> Result<Vec<u8>> {
    let spare = SPARE.try_with(Cell::take).ok().filter(|spare| spare.len() >= capacity);
    spare.map_or_else(|| memory::zeros(capacity), Ok)
}

pub(super) fn put_with<'s>(
    tx: &mut Tx<'s>,
    name: impl AsRef<[u8]>,
    capacity: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<usize>,
) -> Result<usize> {
    let (name, engine) = (name.as_ref(), tx.engine());
    check_name(name)?;
    check_size(capacity as u64)?;
    tx.session()?.check_usable()?;
    let filled = |room: &mut [u8]| match fill(room)? {
        len if len <= capacity => Ok(len),
        len => {
            let message = format!("{len} bytes cannot be in a buffer of {capacity}");
            Err(Error::new(ErrorKind::OutOfRange, message))
        }
    };
    // A copy from the cache costs less than pages that may go unused.
    let is_small = capacity as u64 <= 2 * engine.tuning.logged_extents;
    if is_small || !engine.home.medium.is_view_shared() {
        let mut room = buffer(capacity)?;
        let len = filled(&mut room[..capacity])?;
        put_once(tx, name, &room[..len])?;
        if is_small {
            _ = SPARE.try_with(|spare| spare.set(room));
        }
        return Ok(len);
    }

    let mut claim = allocate::reserve(engine, capacity as u64, PAGE)?;
    let (home, at, room) = (&engine.home, claim.span().at, claim.bytes_mut(capacity));
    let len = filled(room)?;
    if len as u64 <= MAX_SMALL {
        return tx.put(name, &room[..len]).map(|()| len);
    }
    let summer = Summer::of(&room[..len])?;
    home.medium.flush(sites::IN_PLACE_FLUSH, at.span(len as u64).range());
    bind_claim(tx, name, claim, &summer).map(|()| len)
}

/// On a direct medium a second fence costs less than logging pages.
fn put_once<'s>(tx: &mut Tx<'s>, name: &[u8], data: &[u8]) -> Result<()> {
    let (engine, len) = (tx.engine(), data.len() as u64);
    if len <= MAX_SMALL || engine.tuning.syncs_are_dear {
        return tx.put(name, data);
    }
    let mut claim = allocate::reserve(engine, len, PAGE)?;
    claim.write(0, data)?;
    bind_claim(tx, name, claim, &Summer::of(data)?)
}

/// Makes the bytes that `summer` has seen, which start `claim`, the object `name`.
pub(super) fn bind_claim<'s>(
    tx: &mut Tx<'s>,
    name: &[u8],
    claim: Claim<'s>,
    summer: &Summer,
) -> Result<()> {
    tx.operation(|tx| {
        let body = Content::Body(blocks::adopt(tx, claim, summer)?);
        bind(tx, Tree::Names, name, body, |header| header.changed(summer.len, summer.crc))
    })
}
