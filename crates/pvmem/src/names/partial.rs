//! Appending to a named object, and writing a part of it. The checksum is updated from the bytes
//! that change, so neither reads the rest, and neither hides damage that was there before.

use std::ops::Range;

use super::blocks::{self, Change};
use super::entry::{
    content_of, count_name, fits_inline, free_body, locate, new_entry, not_found, rewrite_header,
};
use super::history::supersede;
use super::index::Path;
use super::tails::finish_tail;
use super::write::install;
use super::{Entry, Pinned};
use crate::format::check_name;
use crate::format::checksum::{crc, crc_append, crc_append_zeros, crc_replace};
use crate::format::class::MAX_SMALL;
use crate::format::entry::{Header, inline_at};
use crate::format::{Offset, PAGE, Tree};
use crate::space::Object;
use crate::tx::{Fill, check_size};
use crate::{ErrorKind, Result, Tx};

pub(super) fn write_part(
    tx: &mut Tx<'_>,
    name: &[u8],
    offset: Option<u64>,
    data: &[u8],
    waived: Option<&Pinned>,
) -> Result<()> {
    check_name(name)?;
    tx.session()?.check_usable()?;
    finish_tail(tx, name)?;
    write_stored(tx, name, offset, data, waived)
}

pub(super) fn write_stored(
    tx: &mut Tx<'_>,
    name: &[u8],
    offset: Option<u64>,
    data: &[u8],
    waived: Option<&Pinned>,
) -> Result<()> {
    let (path, entry) = match (locate(tx, Tree::Names, name)?, offset) {
        ((path, Some(entry)), _) => (path, entry),
        (_, None) => return tx.put(name, data),
        (_, Some(_)) => return Err(not_found(name)),
    };
    entry.check_unprotected(name)?;
    let (size, offset) = (entry.header.size, offset.unwrap_or(entry.header.size));
    let end = offset.saturating_add(data.len() as u64);
    check_size(end)?;
    if data.is_empty() && end <= size {
        return Ok(());
    }
    let write = |tx: &mut Tx<'_>| {
        // The lock keeps others from pinning the body, and makes each later use of it short.
        let room = entry.body().map(|body| tx.session()?.lock_for_writing(body)).transpose()?;
        let (holder, sums) = if offset == 0 && end >= size {
            let holder = blocks::holder(tx, &entry)?;
            (holder, holder.map(|_| Change::whole(data)).transpose()?)
        } else {
            let holder = blocks::for_writing(tx, &entry)?;
            (holder, holder.map(|it| Change::of(tx, (&entry, &it), offset, data)).transpose()?)
        };
        let crc =
            sums.as_ref().map_or_else(|| crc_after(tx, &entry, offset, data), |it| Ok(it.crc))?;
        let header = entry.header.changed(size.max(end), crc);
        if entry.header.history == 0 && make_room_in_place(tx, (&entry, room), offset..end, waived)?
        {
            if let Some((sums, holder)) = sums.zip(holder) {
                sums.store(tx, (&entry, &holder))?;
            }
            let ((holder, start), first) = (entry.holder(), offset.min(size) as usize);
            let bytes = tx.edit_target(holder, start + first..start + end as usize)?;
            let (gap, written) = bytes.split_at_mut(offset as usize - first);
            gap.fill(0);
            written.copy_from_slice(data);
            rewrite_header(tx, &entry, header, 0)?;
        } else {
            let sums = sums.map(|sums| sums.applied(tx, &entry)).transpose()?;
            relocate(tx, (&path, name, &entry), (header, sums.as_deref()), offset as usize, data)?;
        }
        count_name(tx, Tree::Names, Some(size), Some(header.size));
        Ok(())
    };
    tx.operation(write).map_err(|error| entry.about(name, error))
}

/// For an object whose blocks have no sums.
fn crc_after(tx: &Tx<'_>, entry: &Entry, offset: u64, data: &[u8]) -> Result<u32> {
    let (size, (holder, start)) = (entry.header.size, entry.holder());
    if offset == 0 && data.len() as u64 >= size {
        return Ok(crc(data));
    }
    if offset >= size {
        return Ok(crc_append(crc_append_zeros(entry.header.crc, offset - size), data));
    }
    let (over, beyond) = data.split_at(data.len().min((size - offset) as usize));
    let first = start + offset as usize;
    let old = tx.load_target(holder, first..first + over.len())?;
    Ok(crc_append(
        crc_replace(entry.header.crc, old, over, size - offset - over.len() as u64),
        beyond,
    ))
}

/// Whether `offset..end` can be written where the object is, once it has grown there if need be.
fn make_room_in_place(
    tx: &mut Tx<'_>,
    (entry, room): (&Entry, Option<Object>),
    Range { start: offset, end }: Range<u64>,
    waived: Option<&Pinned>,
) -> Result<bool> {
    let Some((body, Object { len: room, .. })) = entry.body().zip(room) else {
        return Ok(end <= entry.inline_room() as u64);
    };
    let (size, engine) = (entry.header.size, tx.engine());
    let written = end - offset.min(size);
    let is_mostly_new = written > engine.tuning.logged_extents && written > size / 2;
    let replaced = (body.at + offset.min(size)).to(body.at + end.min(size));
    let is_pinned = (offset < size && engine.space.pins.touch(replaced))
        && !waived.is_some_and(|pin| pin.is_alone_on(engine, body.at))
        || (engine.peers.audience.has_pins() && engine.home.medium.is_pinned(replaced.range()));
    if is_mostly_new || is_pinned {
        return Ok(false);
    }
    if end <= room {
        return Ok(true);
    }
    // Each step takes system calls, which many short appends to a small object should share.
    let spare = (end / 2).min(1 << 20).max(end / 8);
    for len in [end + spare, end].map(|len| len.next_multiple_of(PAGE)) {
        match tx.try_grow(body, len) {
            Err(error) if error.kind() == ErrorKind::Full => {}
            Ok(false) => {}
            outcome => return outcome,
        }
    }
    Ok(false)
}

/// Copies the object to a new place with `data` at `offset`, leaving room if it is growing.
fn relocate(
    tx: &mut Tx<'_>,
    (path, name, entry): (&Path, &[u8], &Entry),
    (header, sums): (Header, Option<&[u32]>),
    offset: usize,
    data: &[u8],
) -> Result<()> {
    let old = content_of(tx, entry)?;
    let content = [
        Fill::Bytes(&old[..offset.min(old.len())]),
        Fill::Zeros(offset.saturating_sub(old.len())),
        Fill::Bytes(data),
        Fill::Bytes(old.get(offset + data.len()..).unwrap_or_default()),
    ];
    let size = header.size;
    // A write that doubles the object has paid for this copy, and is often its last.
    let is_growing = size > entry.header.size
        && header.history == 0
        && size - entry.header.size <= entry.header.size.max(MAX_SMALL);
    let roomy = if is_growing { size + size / 2 } else { size };
    let new = if fits_inline(name, size) {
        let room = roomy.min(MAX_SMALL - inline_at(name.len()) as u64);
        new_entry(tx, name, Header { body: Offset(0), ..header }, &content, room)?
    } else {
        let create = |len| blocks::create(tx, (len, &content), header.crc, sums);
        let body = match create(roomy.next_multiple_of(PAGE)) {
            Err(error) if matches!(error.kind(), ErrorKind::Full | ErrorKind::TooLarge) => {
                create(size)?
            }
            outcome => outcome?,
        };
        let header = Header { body, ..header };
        if entry.body().is_some() {
            let old = supersede(tx, name, *entry)?;
            rewrite_header(tx, &old, header, 0)?;
            return free_body(tx, &old);
        }
        new_entry(tx, name, header, &[], 0)?
    };
    let old = supersede(tx, name, *entry)?;
    install(tx, path, name, new, Some(old))
}
