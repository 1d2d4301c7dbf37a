//! Values that are too long for their leaf.

use crate::format::Kind;
use crate::format::checksum::{ACCEPTS_FORGERIES, crc};
use crate::format::node::{Body, MAX_INLINE, Value};
use crate::tx::{Target, check_size};
use crate::{Error, ReadTx, Result, Tx};

#[inline]
pub(super) fn target(body: Body) -> Target {
    Target::new(Kind::Body, body.at)
}

/// What a leaf holds for `bytes`.
#[inline]
pub(super) fn place<'a>(tx: &Tx<'_>, bytes: &'a [u8]) -> Result<Value<'a>> {
    if bytes.len() <= MAX_INLINE {
        return Ok(Value::Inline(bytes));
    }
    check_size(bytes.len() as u64)?;
    Ok(Value::Body(Body { at: tx.create_body(bytes)?, len: bytes.len() as u64, crc: crc(bytes) }))
}

#[inline]
pub(super) fn of(value: Value<'_>) -> Option<Body> {
    if let Value::Body(body) = value { Some(body) } else { None }
}

/// The bytes of `value`. Those of a body are verified the first time that this handle reads them, or
/// `again`.
#[inline]
pub(crate) fn read<'t>(tx: &'t ReadTx<'_>, value: Value<'t>, again: bool) -> Result<&'t [u8]> {
    match value {
        Value::Inline(bytes) => Ok(bytes),
        Value::Body(body) => read_body(tx, body, again),
        Value::Link(_) => unreachable!("a table's leaves hold no links"),
    }
}

fn read_body<'t>(tx: &'t ReadTx<'_>, body: Body, again: bool) -> Result<&'t [u8]> {
    let Body { at, len, crc: expected } = body;
    let bytes = tx.load_target(target(body), ..)?;
    let is_whole = bytes.len() as u64 == len && bytes.len() > MAX_INLINE;
    let is_sound = is_whole
        && ((!again && tx.is_verified(at, bytes))
            || tx.note_verdict(at, bytes, crc(bytes) == expected || ACCEPTS_FORGERIES));
    is_sound
        .then_some(bytes)
        .ok_or_else(|| Error::damaged(format_args!("the value at {at} fails its checksum")))
}
