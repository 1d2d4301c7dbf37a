//! The write protection, the mode and the earlier versions of a named object.
//!
//! An earlier version is an entry in the history index, under the name, a NUL and the version in
//! big-endian order. It takes over the body that the name had, so a put copies no large bytes.

use super::entry::{check_name, not_found};
use super::{Entry, Metadata};
use crate::error::quoted;
use crate::format::entry::{Header, PROTECTED};
use crate::format::{Offset, Tree};
use crate::{Error, ErrorKind, ReadTx, Result, Tx, memory};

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

impl ReadTx<'_> {
    /// The versions of the object `name` that can be read, oldest first. The last is the present one.
    pub fn versions(&self, name: impl AsRef<[u8]>) -> Result<Vec<Metadata>> {
        let name = name.as_ref();
        let (present, _) = self.entry(Tree::Names, name)?.ok_or_else(|| not_found(name))?;
        let entries = self.earlier(name).chain([Ok(present)]);
        memory::collect(entries.map(|entry| Ok(Metadata::of(&entry?.header))))
    }

    /// The bytes of one of the [`versions`](ReadTx::versions) of `name`, verified.
    pub fn get_version(&self, name: impl AsRef<[u8]>, version: u64) -> Result<Option<&[u8]>> {
        let name = name.as_ref();
        let found = self.version(name, version)?;
        found.map(|(entry, bytes)| self.verified(name, &entry, bytes)).transpose()
    }

    /// The first of the [`versions`](ReadTx::versions) of `name` that is later than `after`. It
    /// serves the C library, which lists one a call.
    #[doc(hidden)]
    pub fn version_after(&self, name: &[u8], after: u64) -> Result<Option<Metadata>> {
        let (present, _) = self.entry(Tree::Names, name)?.ok_or_else(|| not_found(name))?;
        if present.header.version <= after {
            return Ok(None);
        }
        let mut later = self.cells(Tree::History, &[name, &[0]].concat(), &key(name, after + 1));
        let entry = match later.next().transpose()? {
            Some((key, at)) => self.entry_at(Tree::History, key, at)?.0,
            None => present,
        };
        Ok(Some(Metadata::of(&entry.header)))
    }

    fn version(&self, name: &[u8], version: u64) -> Result<Option<(Entry, &[u8])>> {
        match self.entry(Tree::Names, name)? {
            Some((entry, _)) if entry.header.version != version => {
                let key = key(name, version);
                let found = self.lookup(Tree::History, &key)?;
                found.map(|at| self.entry_at(Tree::History, &key, at)).transpose()
            }
            present => Ok(present),
        }
    }

    /// The earlier versions of `name`, oldest first.
    fn earlier(&self, name: &[u8]) -> impl Iterator<Item = Result<Entry>> {
        self.cells(Tree::History, &[name, &[0]].concat(), &[]).map(|cell| {
            let (key, at) = cell?;
            Ok(self.entry_at(Tree::History, key, at)?.0)
        })
    }

    /// The oldest of those, with its key.
    fn oldest(&self, name: &[u8]) -> Result<Option<(Vec<u8>, Entry)>> {
        let oldest = self.cells(Tree::History, &[name, &[0]].concat(), &[]).next().transpose()?;
        oldest
            .map(|(key, at)| Ok((key.to_vec(), self.entry_at(Tree::History, key, at)?.0)))
            .transpose()
    }
}

impl Tx<'_> {
    /// Sets whether the object `name` is write-protected. While it is, changing, replacing,
    /// renaming or deleting it fails with [`Protected`](ErrorKind::Protected).
    pub fn set_protected(&mut self, name: impl AsRef<[u8]>, protected: bool) -> Result<()> {
        let entry = self.existing(name.as_ref())?;
        let flags = entry.header.flags & !PROTECTED | if protected { PROTECTED } else { 0 };
        self.rewrite_header(&entry, Header { flags, ..entry.header }, 0).map(drop)
    }

    /// Records who may read and write a file that is made of the object `name`, as `pvmem export`
    /// makes one. Only the bits of `0o666` are kept, and they bind nobody who can open the store.
    /// When its bytes change, a mode that lets everyone read is forgotten, and any other stays.
    pub fn set_mode(&mut self, name: impl AsRef<[u8]>, mode: Option<u32>) -> Result<()> {
        let entry = self.existing(name.as_ref())?;
        let header = entry.header.with_mode(mode);
        if header.flags != entry.header.flags {
            self.rewrite_header(&entry, header, 0)?;
        }
        Ok(())
    }

    /// Keeps the last `count` earlier versions of the object `name` from now on, and deletes any
    /// beyond them. They follow a rename and end with a delete.
    ///
    /// Each version is a whole copy, so an append or a partial write then copies the object. If a
    /// change to such an object finds the store full, the transaction may only be able to abort.
    pub fn keep_versions(&mut self, name: impl AsRef<[u8]>, count: u32) -> Result<()> {
        let name = name.as_ref();
        let entry = self.existing(name)?;
        if count < entry.header.history {
            entry.check_unprotected(name)?;
        }
        self.atomic(|tx| {
            tx.rewrite_header(&entry, Header { history: count, ..entry.header }, 0)?;
            tx.prune(name, entry.header.version.saturating_sub(count.into()))
        })
    }

    /// Puts the bytes of one of the [`versions`](ReadTx::versions) of `name`, as a new version.
    pub fn restore(&mut self, name: impl AsRef<[u8]>, version: u64) -> Result<()> {
        let name = name.as_ref();
        self.existing(name)?.check_unprotected(name)?;
        self.atomic(|tx| {
            let Some((entry, bytes)) = tx.version(name, version)? else {
                let message = format!("the object {} has no version {version}", quoted(name));
                return Err(Error::new(ErrorKind::NotFound, message));
            };
            let content = tx.place(name, tx.verified(name, &entry, bytes)?)?.into_owned();
            let Header { size, crc, .. } = entry.header;
            let mode = entry.header.mode();
            tx.bind(Tree::Names, name, content, |header| header.changed(size, crc).with_mode(mode))
        })
    }

    /// If `name` has earlier versions and no present one, as after a salvage, makes the newest
    /// the present one and returns its number. Nothing else could reach them.
    pub(crate) fn revive(&mut self, name: &[u8]) -> Result<Option<u64>> {
        if self.lookup(Tree::Names, name)?.is_some() {
            return Ok(None);
        }
        let Some((_, oldest)) = self.oldest(name)? else { return Ok(None) };
        let newest = &self.earlier(name).last().unwrap_or(Ok(oldest))?;
        let key = &key(name, newest.header.version);
        let span = newest.header.version.saturating_sub(oldest.header.version);
        let history = u32::try_from(span).map_or(u32::MAX, |span| span.saturating_add(1));
        let header = Header { tree: Tree::Names as u8, history, ..newest.header };
        let content = self.place(name, self.content(key, newest)?)?.into_owned();
        self.bind(Tree::Names, name, content, |_| header)?;
        self.index_remove(&self.seek(Tree::History, key)?)?;
        self.free_entry(newest).map(|()| Some(header.version))
    }

    /// The entry of `name`, to be changed.
    pub(super) fn existing(&self, name: &[u8]) -> Result<Entry> {
        check_name(name)?;
        self.session()?.check_usable()?;
        self.locate(Tree::Names, name)?.1.ok_or_else(|| not_found(name))
    }

    /// Files `old`, which is about to be replaced, as an earlier version if its name keeps any.
    /// Returns it without the body that the history has taken.
    #[inline]
    pub(super) fn supersede(&mut self, name: &[u8], old: Entry) -> Result<Entry> {
        if old.header.history == 0 {
            return Ok(old);
        }
        self.file_version(name, &old, name)?;
        self.prune(name, old.header.version.saturating_sub(u64::from(old.header.history) - 1))?;
        let mut disowned = old;
        disowned.header.body = Offset(0);
        Ok(disowned)
    }

    /// Lists the bytes of `entry`, whose name is `from`, as a version of the object `name`.
    fn file_version(&mut self, from: &[u8], entry: &Entry, name: &[u8]) -> Result<()> {
        let key = key(name, entry.header.version);
        let flags = entry.header.flags & !PROTECTED;
        let header = Header { tree: Tree::History as u8, flags, history: 0, ..entry.header };
        let (path, old) = self.locate(Tree::History, &key)?;
        self.copy_entry(from, entry, (&path, &key, old), header)
    }

    /// Deletes the earlier versions of `name` whose numbers are less than `first`. Versions count up
    /// by one, so the numbers tell which to keep, and the others need not be read.
    pub(super) fn prune(&mut self, name: &[u8], first: u64) -> Result<()> {
        while let Some((key, entry)) = self.oldest(name)?.filter(|it| it.1.header.version < first) {
            self.index_remove(&self.seek(Tree::History, &key)?)?;
            self.free_entry(&entry)?;
        }
        Ok(())
    }

    /// Gives the earlier versions of `from` to the name `to`, which has none.
    pub(super) fn rename_versions(&mut self, from: &[u8], to: &[u8]) -> Result<()> {
        while let Some((key, entry)) = self.oldest(from)? {
            self.file_version(&key, &entry, to)?;
            self.index_remove(&self.seek(Tree::History, &key)?)?;
            self.session()?.free(entry.target())?;
        }
        Ok(())
    }
}
