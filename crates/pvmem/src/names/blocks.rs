//! The sums of the blocks of a large named object. Its entry has the CRC of all its bytes, which is
//! enough for whoever reads all of them. An object from format 1 may have only that.

use std::ops::Range;

use super::Entry;
use super::entry::{content_of, verified_whole};
use crate::error::unless_damaged;
use crate::format::checksum::{ACCEPTS_FORGERIES, crc, crc_replace, crc_substitute};
use crate::format::class::MAX_SMALL;
use crate::format::entry::Header;
use crate::format::sums::{BLOCK, SUM, Summer, blocks_of, bytes_of, total};
use crate::format::{Kind, Offset};
use crate::space::sums::{Losses, bad_blocks, bad_bytes};
use crate::space::{Claim, Cover, Object};
use crate::tx::{Fill, Target};
use crate::{Error, ReadTx, Result, Tx, memory};

/// The holder of the sums of `entry`, if it has one.
#[inline]
pub(super) fn holder(tx: &ReadTx<'_>, entry: &Entry) -> Result<Option<Object>> {
    match entry.body() {
        Some(body) if !tx.object(body)?.is_small() => Ok(tx.cover(body)?.holder()),
        _ => Ok(None),
    }
}

/// That holder, if its sums add up to the CRC in `entry`. Otherwise they are damaged, or the entry is
/// stale and they are another object's.
#[inline]
pub(super) fn trusted(tx: &ReadTx<'_>, entry: &Entry) -> Result<Option<Object>> {
    let (Header { body, size, crc, .. }, verified) = (entry.header, &tx.engine().home.verified);
    let find = || {
        let Some(holder) = holder(tx, entry)? else { return Ok(None) };
        if !verified.has_total(body, crc) {
            let sums = load(tx, &holder, 0..size.div_ceil(BLOCK))?;
            if total(sums.iter().copied(), size) != crc && !ACCEPTS_FORGERIES {
                return Ok(None);
            }
            // An abort brings the committed sums back.
            if tx.is_committed(Target::of(&holder))? {
                verified.set_total(body, Some(crc));
            }
        }
        Ok(Some(holder))
    };
    unless_damaged(find()).map(Option::flatten)
}

/// The holder of the sums that a write to `entry` changes. Sums that cannot be trusted are made anew.
pub(super) fn for_writing(tx: &mut Tx<'_>, entry: &Entry) -> Result<Option<Object>> {
    if let Some(holder) = trusted(tx, entry)? {
        return Ok(Some(holder));
    }
    if holder(tx, entry)?.is_none() {
        return Ok(None);
    }
    if sum_anew(tx, entry)? { holder(tx, entry) } else { Err(bad_bytes()) }
}

/// Gives the body of `entry` new sums, unless its bytes fail their CRC. Says whether it did.
fn sum_anew(tx: &mut Tx<'_>, entry: &Entry) -> Result<bool> {
    let summer = Summer::of(content_of(tx, entry)?)?;
    if summer.crc != entry.header.crc {
        return Ok(false);
    }
    tx.session()?.set_sums(entry.holder().0, &summer.sums).map(|()| true)
}

fn places(blocks: &Range<u64>) -> Range<usize> {
    (blocks.start * SUM) as usize..(blocks.end * SUM) as usize
}

/// The sums of `blocks`.
pub(super) fn load<'t>(
    tx: &'t ReadTx<'_>,
    holder: &Object,
    blocks: Range<u64>,
) -> Result<&'t [u32]> {
    Ok(bytemuck::cast_slice(tx.load_target(Target::of(holder), places(&blocks))?))
}

/// A copy of all the sums of `entry`, if it has any to trust.
pub(super) fn copy(tx: &ReadTx<'_>, entry: &Entry) -> Result<Option<Vec<u32>>> {
    let Some(holder) = trusted(tx, entry)? else { return Ok(None) };
    let sums = load(tx, &holder, 0..entry.header.size.div_ceil(BLOCK))?;
    memory::collect(sums.iter().copied().map(Ok)).map(Some)
}

/// Makes a body of `len` bytes that starts with `content`, whose CRC should be `crc`. It gets `sums`,
/// or else new ones unless those would hide damage.
pub(super) fn create(
    tx: &Tx<'_>,
    (len, content): (u64, &[Fill<'_>]),
    crc: u32,
    sums: Option<&[u32]>,
) -> Result<Offset> {
    let body = tx.create_object(Kind::Body, len, content)?;
    if !body.is_small() {
        // The content may come from another body, unverified.
        let verified = &tx.engine().home.verified;
        verified.blocks.remove_all(body.pages());
        verified.set_total(body.at, None);
        let fresh = sums.is_none().then(|| Fill::sum(content)).transpose()?;
        if let Some(sums) =
            sums.or(fresh.as_ref().filter(|it| it.crc == crc).map(|it| &it.sums[..]))
        {
            tx.session()?.set_first_sums(&body, Ok(sums))?;
            verified.set_total(body.at, Some(crc));
        }
    }
    Ok(body.at)
}

/// Makes a body of the bytes that `summer` has seen, which start `claim`.
pub(super) fn adopt(tx: &Tx<'_>, claim: Claim<'_>, summer: &Summer) -> Result<Offset> {
    let body = tx.adopt(claim, Kind::Body, summer.len)?;
    tx.engine().home.verified.set_total(body.at, Some(summer.crc));
    tx.session()?.set_first_sums(&body, Ok(&summer.sums)).map(|()| body.at)
}

/// The sums from block number `first` on, and the CRC, once a write has changed them.
pub(super) struct Change {
    pub first: u64,
    pub sums: Vec<u32>,
    pub crc: u32,
}

impl Change {
    /// For `data` at `offset`. It reads only the bytes that those replace, and not even those of a
    /// block that they replace whole.
    pub(super) fn of(
        tx: &Tx<'_>,
        (entry, holder): (&Entry, &Object),
        offset: u64,
        data: &[u8],
    ) -> Result<Self> {
        let (size, body) = (entry.header.size, entry.holder().0);
        let (over, beyond) = data.split_at(data.len().min(size.saturating_sub(offset) as usize));
        let (start, end) = (offset.min(size), offset.min(size) + over.len() as u64);
        let first = start / BLOCK;
        let sums =
            memory::collect(load(tx, holder, first..end.div_ceil(BLOCK))?.iter().copied().map(Ok));
        let mut summer = Summer { sums: sums?, len: size, crc: entry.header.crc };
        for (block, sum) in blocks_of(&(start..end)).zip(&mut summer.sums) {
            let all = bytes_of(block, size);
            let part = all.start.max(start) as usize..all.end.min(end) as usize;
            let (new, before) = (&over[part.start - start as usize..][..part.len()], *sum);
            *sum = match part.len() as u64 == all.end - all.start {
                true => crc(new),
                false => {
                    let tail = all.end - part.end as u64;
                    crc_replace(before, tx.load_target(body, part)?, new, tail)
                }
            };
            summer.crc = crc_substitute(summer.crc, before, *sum, size - all.end);
        }
        summer.push_zeros(offset - start)?;
        summer.push(beyond)?;
        Ok(Self { first, sums: summer.sums, crc: summer.crc })
    }

    /// For `data` that replaces all of an object.
    pub(super) fn whole(data: &[u8]) -> Result<Self> {
        Summer::of(data).map(|Summer { sums, crc, .. }| Self { first: 0, sums, crc })
    }

    fn blocks(&self) -> Range<u64> {
        self.first..self.first + self.sums.len() as u64
    }

    /// All the sums of `entry`, with these.
    pub(super) fn applied(&self, tx: &Tx<'_>, entry: &Entry) -> Result<Vec<u32>> {
        let (mut all, blocks) = (copy(tx, entry)?.unwrap_or_default(), self.blocks());
        memory::reserve(&mut all, self.sums.len())?;
        all.resize(all.len().max(blocks.end as usize), 0);
        all[blocks.start as usize..blocks.end as usize].copy_from_slice(&self.sums);
        Ok(all)
    }

    /// Stores them for `entry`, whose body has room for the write.
    pub(super) fn store(&self, tx: &mut Tx<'_>, (entry, holder): (&Entry, &Object)) -> Result<()> {
        let places = places(&self.blocks());
        if places.end as u64 > holder.len {
            let all = self.applied(tx, entry)?;
            tx.session()?.set_sums(entry.holder().0, &all)?;
        } else {
            tx.edit_target(Target::of(holder), places)?
                .copy_from_slice(bytemuck::cast_slice(&self.sums));
        }
        let (verified, Header { body, crc, .. }) = (&tx.engine().home.verified, entry.header);
        verified.set_total(body, verified.has_total(body, crc).then_some(self.crc));
        Ok(())
    }
}

/// `range` of the object, whose blocks are verified the first time that the handle uses them.
pub(super) fn verified_range<'t>(
    tx: &'t ReadTx<'_>,
    (entry, bytes): (&Entry, &'t [u8]),
    range: Range<usize>,
) -> Result<&'t [u8]> {
    let (size, known) = (entry.header.size, &tx.engine().home.verified);
    let Some(body) = entry.body().filter(|_| size > MAX_SMALL) else {
        return Ok(&verified_whole(tx, entry, bytes)?[range]);
    };
    let (part, verified) = (tx.load_target(body, range.clone())?, &known.blocks);
    let span = (body.at + range.start as u64).span(range.len() as u64);
    let is_known = |span| verified.covers(span) && !tx.may_lag(span);
    if known.has_total(body.at, entry.header.crc) && is_known(span) {
        return Ok(part);
    }
    let Some(holder) = trusted(tx, entry)? else {
        if tx.is_at_home(body, 0, verified_whole(tx, entry, bytes)?)? {
            verified.insert_all(body.at.span(size));
            // That holds for any sums that it gets, but not for damaged ones that it has.
            let is_bare = tx.cover(body).is_ok_and(|cover| cover == Cover::None);
            known.set_total(body.at, is_bare.then_some(entry.header.crc));
        }
        return Ok(part);
    };
    let blocks = blocks_of(&(range.start as u64..range.end as u64));
    for (block, &sum) in blocks.clone().zip(load(tx, &holder, blocks)?) {
        let all = bytes_of(block, size);
        if !is_known(body.at.part(&all)) {
            let bytes = tx.load_target(body, all.start as usize..all.end as usize)?;
            if crc(bytes) != sum && !ACCEPTS_FORGERIES {
                return Err(bad_blocks(&[all]));
            }
            if tx.is_at_home(body, all.start, bytes)? {
                verified.insert(body.at + all.start);
            }
        }
    }
    Ok(part)
}

/// Verifies all of the object in a snapshot, against the sums of its blocks too. Ranged reads verify a
/// block that has failed again.
pub(crate) fn check(tx: &ReadTx<'_>, entry: &Entry, bytes: &[u8]) -> Result<()> {
    let (map, size) = (tx.map().expect("it is a snapshot"), entry.header.size);
    let Some(body) = entry.body().filter(|&body| tx.object(body).is_ok_and(|it| it.len >= size))
    else {
        return verified_whole(tx, entry, bytes).map(drop);
    };
    let by_blocks = holder(tx, entry).and_then(|holder| {
        holder.map_or(Ok(()), |it| Cover::All(it).losses(map, body.at.span(size)).outcome())
    });
    let outcome = match (verified_whole(tx, entry, bytes), by_blocks) {
        (Ok(_), Err(_)) => {
            Err(Error::damaged("its bytes are whole, but not their blocks' checksums"))
        }
        (Err(_), Err(blocks)) if trusted(tx, entry)?.is_some() => Err(blocks),
        (whole, _) => whole.map(drop),
    };
    outcome.inspect_err(|_| {
        map.verified.blocks.remove_all(body.at.span(size));
        map.verified.set_total(body.at, None);
    })
}

/// Gives the blocks of the entry at `at` sums, if they lack them and are no more than `most` bytes.
/// Returns how many bytes it has read.
pub(crate) fn add_sums(tx: &mut Tx<'_>, at: Offset, most: u64) -> Result<u64> {
    let bytes = tx.load_target(Target::new(Kind::Entry, at), ..)?;
    let Some((entry, _)) = Entry::parse(at, bytes) else { return Ok(0) };
    let Some(body) = entry.body().filter(|_| entry.header.size <= most) else { return Ok(0) };
    if tx.session()?.lock_for_writing(body)?.is_small() || tx.cover(body)? != Cover::None {
        return Ok(0);
    }
    sum_anew(tx, &entry).map(|_| entry.header.size)
}

/// The error for an object whose bytes fail the CRC in its entry. It names the blocks, if it can.
#[cold]
pub(super) fn damage(tx: &ReadTx<'_>, entry: &Entry, content: &[u8]) -> Error {
    let mut losses = Losses::default();
    let sums = match unless_damaged(copy(tx, entry)) {
        Ok(sums) => sums.flatten().unwrap_or_default(),
        Err(error) => return error,
    };
    for (block, (bytes, sum)) in (0..).zip(content.chunks(BLOCK as usize).zip(sums)) {
        if crc(bytes) != sum {
            losses.add(bytes_of(block, entry.header.size));
        }
    }
    losses.outcome().err().unwrap_or_else(bad_bytes)
}
