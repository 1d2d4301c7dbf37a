//! The write protection, the mode and the earlier versions of a named object.
//!
//! An earlier version is an entry in the history index, under the name, a NUL and the version in
//! big-endian order. It takes over the body that the name had, so a put copies no large bytes.

use super::entry::{
    content_of, entry_at, find_entry, free_entry, locate, not_found, rewrite_header, verified,
};
use super::index::{self, cells, lookup};
use super::write::{bind, copy_entry, place_content};
use super::{Entry, Metadata};
use crate::error::quoted;
use crate::format::check_name;
use crate::format::entry::{Header, PROTECTED};
use crate::format::{Offset, Tree};
use crate::{Error, ErrorKind, ReadTx, Result, Tx};

fn key(name: &[u8], version: u64) -> Vec<u8> {
    [name, &[0], &version.to_be_bytes()].concat()
}

impl Entry {
    /// Fails if the object, whose name is `name`, is write-protected.
    pub(super) fn check_unprotected(&self, name: &[u8]) -> Result<()> {
        if self.header.flags & PROTECTED == 0 {
            return Ok(());
        }
        let message = format!("the object {} is write-protected", quoted(name));
        Err(Error::new(ErrorKind::Protected, message).with_help("remove its protection first"))
    }
}

pub(super) fn version_after(tx: &ReadTx<'_>, name: &[u8], after: u64) -> Result<Option<Metadata>> {
    let (present, _) = find_entry(tx, Tree::Names, name)?.ok_or_else(|| not_found(name))?;
    if present.header.version <= after {
        return Ok(None);
    }
    let mut later = cells(tx, Tree::History, &[name, &[0]].concat(), &key(name, after + 1));
    let entry = match later.next().transpose()? {
        Some((key, at)) => entry_at(tx, Tree::History, key, at)?.0,
        None => present,
    };
    Ok(Some(Metadata::of(&entry.header)))
}

pub(super) fn find_version<'t>(
    tx: &'t ReadTx<'_>,
    name: &[u8],
    version: u64,
) -> Result<Option<(Entry, &'t [u8])>> {
    match find_entry(tx, Tree::Names, name)? {
        Some((entry, _)) if entry.header.version != version => {
            let key = key(name, version);
            let found = lookup(tx, Tree::History, &key)?;
            found.map(|at| entry_at(tx, Tree::History, &key, at)).transpose()
        }
        present => Ok(present),
    }
}

/// The earlier versions of `name`, oldest first.
pub(super) fn earlier(tx: &ReadTx<'_>, name: &[u8]) -> impl Iterator<Item = Result<Entry>> {
    cells(tx, Tree::History, &[name, &[0]].concat(), &[]).map(|cell| {
        let (key, at) = cell?;
        Ok(entry_at(tx, Tree::History, key, at)?.0)
    })
}

/// The oldest of those, with its key.
fn oldest(tx: &ReadTx<'_>, name: &[u8]) -> Result<Option<(Vec<u8>, Entry)>> {
    let oldest = cells(tx, Tree::History, &[name, &[0]].concat(), &[]).next().transpose()?;
    oldest.map(|(key, at)| Ok((key.to_vec(), entry_at(tx, Tree::History, key, at)?.0))).transpose()
}

pub(super) fn set_mode(tx: &mut Tx<'_>, name: impl AsRef<[u8]>, mode: Option<u32>) -> Result<()> {
    let entry = existing(tx, name.as_ref())?;
    let header = entry.header.with_mode(mode);
    if header.flags != entry.header.flags {
        rewrite_header(tx, &entry, header, 0)?;
    }
    Ok(())
}

pub(super) fn keep_versions(tx: &mut Tx<'_>, name: impl AsRef<[u8]>, count: u32) -> Result<()> {
    let name = name.as_ref();
    let entry = existing(tx, name)?;
    if count < entry.header.history {
        entry.check_unprotected(name)?;
    }
    tx.operation(|tx| {
        rewrite_header(tx, &entry, Header { history: count, ..entry.header }, 0)?;
        prune(tx, name, entry.header.version.saturating_sub(count.into()))
    })
}

pub(super) fn restore(tx: &mut Tx<'_>, name: impl AsRef<[u8]>, version: u64) -> Result<()> {
    let name = name.as_ref();
    existing(tx, name)?.check_unprotected(name)?;
    tx.operation(|tx| {
        let Some((entry, bytes)) = find_version(tx, name, version)? else {
            let message = format!("the object {} has no version {version}", quoted(name));
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        let Header { size, crc, .. } = entry.header;
        let content =
            place_content(tx, name, verified(tx, name, &entry, bytes)?, crc)?.into_owned();
        let mode = entry.header.mode();
        bind(tx, Tree::Names, name, content, |header| header.changed(size, crc).with_mode(mode))
    })
}

/// If `name` has earlier versions and no present one, as after a salvage, makes the newest
/// the present one and returns its number. Nothing else could reach them.
pub(crate) fn revive(tx: &mut Tx<'_>, name: &[u8]) -> Result<Option<u64>> {
    if lookup(tx, Tree::Names, name)?.is_some() {
        return Ok(None);
    }
    let Some((_, oldest)) = oldest(tx, name)? else { return Ok(None) };
    let newest = &earlier(tx, name).last().unwrap_or(Ok(oldest))?;
    let key = &key(name, newest.header.version);
    let span = newest.header.version.saturating_sub(oldest.header.version);
    let history = u32::try_from(span).map_or(u32::MAX, |span| span.saturating_add(1));
    let header = Header { tree: Tree::Names as u8, history, ..newest.header };
    let content = place_content(tx, name, content_of(tx, newest)?, header.crc)?.into_owned();
    bind(tx, Tree::Names, name, content, |_| header)?;
    index::remove_key(tx, Tree::History, key)?;
    free_entry(tx, newest).map(|()| Some(header.version))
}

/// The entry of `name`, to be changed.
pub(super) fn existing(tx: &Tx<'_>, name: &[u8]) -> Result<Entry> {
    check_name(name)?;
    tx.session()?.check_usable()?;
    locate(tx, Tree::Names, name)?.1.ok_or_else(|| not_found(name))
}

/// Files `old`, which is about to be replaced, as an earlier version if its name keeps any.
/// Returns it without the body that the history has taken.
#[inline]
pub(super) fn supersede(tx: &mut Tx<'_>, name: &[u8], old: Entry) -> Result<Entry> {
    if old.header.history == 0 {
        return Ok(old);
    }
    file_version(tx, &old, name)?;
    prune(tx, name, old.header.version.saturating_sub(u64::from(old.header.history) - 1))?;
    let mut disowned = old;
    disowned.header.body = Offset(0);
    Ok(disowned)
}

/// Lists the bytes of `entry` as a version of the object `name`.
fn file_version(tx: &mut Tx<'_>, entry: &Entry, name: &[u8]) -> Result<()> {
    let key = key(name, entry.header.version);
    let flags = entry.header.flags & !PROTECTED;
    let header = Header { tree: Tree::History as u8, flags, history: 0, ..entry.header };
    let (path, old) = locate(tx, Tree::History, &key)?;
    copy_entry(tx, entry, (&path, &key, old), header)
}

/// Deletes the earlier versions of `name` whose numbers are less than `first`. Versions count up
/// by one, so the numbers tell which to keep, and the others need not be read.
pub(super) fn prune(tx: &mut Tx<'_>, name: &[u8], first: u64) -> Result<()> {
    while let Some((key, entry)) = oldest(tx, name)?.filter(|it| it.1.header.version < first) {
        index::remove_key(tx, Tree::History, &key)?;
        free_entry(tx, &entry)?;
    }
    Ok(())
}

/// Gives the earlier versions of `from` to the name `to`, which has none.
pub(super) fn rename_versions(tx: &mut Tx<'_>, from: &[u8], to: &[u8]) -> Result<()> {
    while let Some((key, entry)) = oldest(tx, from)? {
        file_version(tx, &entry, to)?;
        index::remove_key(tx, Tree::History, &key)?;
        tx.free_target(entry.target())?;
    }
    Ok(())
}
