//! A table's length. One counter would make every writer wait for every other, so each thread counts
//! in an object of its own.

use crate::format::table::{COUNT_MODULUS, COUNTERS, Header};
use crate::format::word::TableWord;
use crate::format::{Kind, Offset};
use crate::tx::{Fill, Target};
use crate::{Error, ReadTx, Result, Tx};

fn target(at: Offset) -> Target {
    Target::new(Kind::Body, at)
}

#[inline]
fn decode(word: &[u8], at: Offset) -> Result<u64> {
    match bytemuck::try_pod_read_unaligned(word).ok().and_then(|word| TableWord::decode(word, at)) {
        Some(TableWord::Number(count)) => Ok(count),
        _ => Err(Error::damaged(format_args!("the counter at {at} is not valid"))),
    }
}

pub(super) fn create(tx: &mut Tx<'_>, count: u64) -> Result<Offset> {
    let at = tx.create_object(Kind::Body, 8, &[Fill::Zeros(8)])?.at;
    tx.edit_target(target(at), ..)?.copy_from_slice(&TableWord::Number(count).encode(at));
    Ok(at)
}

pub(super) fn read(tx: &ReadTx<'_>, at: Offset) -> Result<u64> {
    decode(tx.load_target(target(at), ..)?, at)
}

pub(super) fn free(tx: &mut Tx<'_>, at: Offset) -> Result<()> {
    tx.free_target(target(at))
}

/// The counter that the transaction's thread uses.
#[inline]
pub(super) fn own(tx: &Tx<'_>, table: &Header) -> Result<Offset> {
    Ok(table.counters[tx.session()?.thread() % COUNTERS])
}

#[inline]
pub(super) fn add(tx: &mut Tx<'_>, at: Offset, change: i64) -> Result<()> {
    let word = tx.edit_target(target(at), ..)?;
    let count = decode(word, at)?.wrapping_add_signed(change) % COUNT_MODULUS;
    word.copy_from_slice(&TableWord::Number(count).encode(at));
    Ok(())
}

pub(crate) fn total(tx: &ReadTx<'_>, table: &Header) -> Result<u64> {
    { table.counters }.into_iter().try_fold(0, |sum, at| Ok((sum + read(tx, at)?) % COUNT_MODULUS))
}
