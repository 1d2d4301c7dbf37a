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
    let body = Body { at: tx.create_body(bytes)?, len: bytes.len() as u64, crc: crc(bytes) };
    tx.engine().home.verified.insert(body.at);
    Ok(Value::Body(body))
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
    let (bytes, verified) = (tx.load_target(target(body), ..)?, &tx.engine().home.verified);
    let is_whole = bytes.len() as u64 == body.len && bytes.len() > MAX_INLINE;
    if is_whole && !again && verified.contains(body.at) {
        return Ok(bytes);
    }
    if !(is_whole && (crc(bytes) == body.crc || ACCEPTS_FORGERIES)) {
        return Err(Error::damaged(format_args!("the value at {} fails its checksum", {
            body.at
        })));
    }
    verified.insert(body.at);
    Ok(bytes)
}
