//! Unnamed objects that the program stores to itself, outside any transaction. They serve the C
//! library, and have no safe form in Rust, where borrowed bytes must never change.

use super::alloc::{adopt, check_size};
use super::session::Session;
use crate::engine::{Engine, allocate, commit};
use crate::format::class::MAX_SMALL;
use crate::format::{Kind, Offset, PAGE};
use crate::space::{Cover, Object};
use crate::{Durability, Error, ErrorKind, Result, sites};

fn check_direct(engine: &Engine) -> Result<()> {
    let predicate = "is on the file medium, where a store to memory does not reach the file";
    let refusal =
        || Error::of_store(ErrorKind::Unsupported, predicate).in_store(engine.home.medium.path());
    if engine.home.medium.is_view_shared() { Ok(()) } else { Err(refusal()) }
}

/// Makes one of at least `len` zeros. No record covers its bytes, so no replay overwrites what is
/// stored there.
pub(super) fn create(s: &mut Session<'_>, len: u64) -> Result<Object> {
    s.check_usable()?;
    check_size(len)?;
    check_direct(s.engine)?;
    if s.engine.peers.lease.is_some() {
        return Err(Error::not_shared("unlogged objects").in_store(s.engine.home.medium.path()));
    }
    s.engine.space.unlogged.expect();
    // A slot is reused at once, while records of its last object may still be in the log.
    let len = len.max(MAX_SMALL + 1).next_multiple_of(PAGE);
    let mut claim = allocate::reserve(s.engine, len, PAGE)?;
    claim.write_zeros(sites::UNLOGGED_WRITE, 0, len)?;
    let object = adopt(s, claim, Kind::User, len)?;
    s.set_cover(object.at, Cover::Unlogged);
    let cx = &mut *s.cx;
    // An epoch that a crash lost would take the object, and all that is stored in it.
    (cx.mode.durability, cx.mode.may_relax) = (Durability::Durable, false);
    cx.heap.unlogged.push(cx.writes.objects.len() - 1);
    Ok(object)
}

/// Makes `len` bytes at `data`, inside such an object, durable, and every commit before them.
#[inline]
pub(crate) fn persist(engine: &Engine, data: *const u8, len: usize) -> Result<()> {
    check_direct(engine)?;
    let medium = &engine.home.medium;
    let span = Offset(data.addr().wrapping_sub(medium.base().addr()) as u64).span(len as u64);
    engine.space.unlogged.check(span)?;
    commit::nothing(engine, Durability::Durable)?;
    medium.flush(sites::IN_PLACE_FLUSH, span.range());
    Ok(medium.barrier(sites::HOME_BARRIER)?)
}
