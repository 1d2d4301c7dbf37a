//! Putting, renaming and deleting named objects.

use std::borrow::Cow;

use super::entry::{
    content_of, count_name, fits_inline, free_body, free_entry, locate, new_entry, rewrite_header,
};
use super::history::{existing, prune, rename_versions, supersede};
use super::index::{self, Path, lookup};
use super::tails::finish_tail;
use super::{Entry, blocks};
use crate::error::quoted;
use crate::format::check_name;
use crate::format::checksum::crc;
use crate::format::entry::Header;
use crate::format::sums::Summer;
use crate::format::{Offset, Tree};
use crate::tx::Fill;
use crate::{Error, ErrorKind, Result, Tx};

/// Where the new bytes of a name are.
pub(super) enum Content<'a> {
    Inline(Cow<'a, [u8]>),
    /// A `Body` object that no entry owns.
    Body(Offset),
}

impl Content<'_> {
    pub(super) fn into_owned(self) -> Content<'static> {
        match self {
            Self::Inline(data) => Content::Inline(data.into_owned().into()),
            Self::Body(body) => Content::Body(body),
        }
    }

    /// The `body` of a header, and the inline bytes.
    fn parts(&self) -> (Offset, &[u8]) {
        match self {
            Self::Inline(data) => (Offset(0), data),
            Self::Body(body) => (*body, &[]),
        }
    }
}

pub(super) fn put_in(tx: &mut Tx<'_>, tree: Tree, name: &[u8], data: &[u8]) -> Result<()> {
    check_name(name)?;
    tx.session()?.check_usable()?;
    tx.operation(|tx| {
        let len = data.len() as u64;
        let (content, crc) = match fits_inline(name, len) {
            true => (Content::Inline(data.into()), crc(data)),
            false => {
                let Summer { sums, crc, .. } = Summer::of(data)?;
                (
                    Content::Body(blocks::create(
                        tx,
                        (len, &[Fill::Bytes(data)]),
                        crc,
                        Some(&sums),
                    )?),
                    crc,
                )
            }
        };
        bind(tx, tree, name, content, |header| header.changed(len, crc))
    })
}

/// Puts an object from another store, with its `header`, unless the name is taken. Says
/// whether it did.
pub(crate) fn put_copy(
    tx: &mut Tx<'_>,
    tree: Tree,
    name: &[u8],
    header: Header,
    content: &[Fill<'_>],
) -> Result<bool> {
    if lookup(tx, tree, name)?.is_some() {
        return Ok(false);
    }
    tx.operation(|tx| {
        let content = match *content {
            [Fill::Bytes(data)] => place_content(tx, name, data, header.crc)?,
            _ => Content::Body(blocks::create(tx, (header.size, content), header.crc, None)?),
        };
        bind(tx, tree, name, content, |_| header).map(|()| true)
    })
}

/// Gives `data`, whose CRC should be `crc`, a body if it does not fit in the entry of `name`.
pub(super) fn place_content<'a>(
    tx: &Tx<'_>,
    name: &[u8],
    data: &'a [u8],
    crc: u32,
) -> Result<Content<'a>> {
    if fits_inline(name, data.len() as u64) {
        return Ok(Content::Inline(data.into()));
    }
    blocks::create(tx, (data.len() as u64, &[Fill::Bytes(data)]), crc, None).map(Content::Body)
}

/// Makes `name` hold `content`, under the header that `describe` makes of its present one.
pub(super) fn bind(
    tx: &mut Tx<'_>,
    tree: Tree,
    name: &[u8],
    content: Content<'_>,
    describe: impl FnOnce(Header) -> Header,
) -> Result<()> {
    let (path, mut old) = locate(tx, tree, name)?;
    if let Some(entry) = &mut old {
        entry.check_unprotected(name)?;
        *entry = supersede(tx, name, *entry)?;
    }
    let (body, inline) = content.parts();
    let header = Header { body, ..describe(old.map_or(Header::new(tree), |old| old.header)) };
    match old {
        // An entry of about the right size stays, and the index with it.
        Some(old) if (inline.len()..=2 * inline.len() + 64).contains(&old.inline_room()) => {
            rewrite_header(tx, &old, header, inline.len())?.copy_from_slice(inline);
            free_body(tx, &old)?;
        }
        _ => {
            let entry = new_entry(tx, name, header, &[Fill::Bytes(inline)], inline.len() as u64)?;
            install(tx, &path, name, entry, old)?;
        }
    }
    count_name(tx, tree, old.map(|old| old.header.size), Some(header.size));
    Ok(())
}

/// Lists `entry` for `name`, in the place of `old`.
pub(super) fn install(
    tx: &mut Tx<'_>,
    path: &Path,
    name: &[u8],
    entry: Offset,
    old: Option<Entry>,
) -> Result<()> {
    index::set(tx, path, name, entry)?;
    old.map_or(Ok(()), |old| free_entry(tx, &old))
}

pub(super) fn delete_in(tx: &mut Tx<'_>, tree: Tree, name: &[u8]) -> Result<bool> {
    check_name(name)?;
    tx.session()?.check_usable()?;
    let (path, Some(old)) = locate(tx, tree, name)? else { return Ok(false) };
    old.check_unprotected(name)?;
    tx.operation(|tx| {
        index::remove(tx, &path)?;
        free_entry(tx, &old)?;
        if old.header.history > 0 {
            prune(tx, name, u64::MAX)?;
        }
        count_name(tx, tree, Some(old.header.size), None);
        Ok(true)
    })
}

pub(super) fn rename_in(tx: &mut Tx<'_>, from: &[u8], to: &[u8], replace: bool) -> Result<()> {
    check_name(to)?;
    check_name(from)?;
    tx.session()?.check_usable()?;
    finish_tail(tx, from)?;
    let moving = existing(tx, from)?;
    let (path, old) = locate(tx, Tree::Names, to)?;
    if old.is_some() && !replace {
        let predicate = format!("already has an object named {}", quoted(to));
        return Err(Error::of_store(ErrorKind::Exists, predicate));
    }
    if from == to {
        return Ok(());
    }
    moving.check_unprotected(from)?;
    old.map_or(Ok(()), |old| old.check_unprotected(to))?;
    tx.operation(|tx| {
        copy_entry(tx, &moving, (&path, to, old), moving.header)?;
        index::remove_key(tx, Tree::Names, from)?;
        tx.free_target(moving.target())?;
        if moving.header.history > 0 || old.is_some_and(|old| old.header.history > 0) {
            prune(tx, to, u64::MAX)?;
            rename_versions(tx, from, to)?;
        }
        count_name(tx, Tree::Names, old.map(|old| old.header.size), None);
        Ok(())
    })
}

/// Lists the bytes of `entry` under the name `to` with `header`. The new entry takes the body over, if
/// there is one.
pub(super) fn copy_entry(
    tx: &mut Tx<'_>,
    entry: &Entry,
    (path, to, old): (&Path, &[u8], Option<Entry>),
    header: Header,
) -> Result<()> {
    let content = match entry.body() {
        Some(body) => Content::Body(body.at),
        None => place_content(tx, to, content_of(tx, entry)?, entry.header.crc)?,
    };
    let (body, inline) = content.parts();
    let copy =
        new_entry(tx, to, Header { body, ..header }, &[Fill::Bytes(inline)], inline.len() as u64)?;
    install(tx, path, to, copy, old)
}
