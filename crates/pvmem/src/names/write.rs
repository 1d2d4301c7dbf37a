//! Putting, renaming and deleting named objects.

use std::borrow::Cow;

use super::Entry;
use super::entry::{check_name, fits_inline};
use super::index::Path;
use crate::error::quoted;
use crate::format::checksum::crc;
use crate::format::entry::Header;
use crate::format::{Kind, Offset, Tree};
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

impl Tx<'_> {
    /// Makes `data` the bytes of the object `name`, which may exist. A name has 1 to
    /// [`MAX_NAME_LEN`](crate::MAX_NAME_LEN) bytes, none of them NUL.
    #[inline]
    pub fn put(&mut self, name: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<()> {
        self.put_in(Tree::Names, name.as_ref(), data.as_ref())
    }

    pub(super) fn put_in(&mut self, tree: Tree, name: &[u8], data: &[u8]) -> Result<()> {
        check_name(name)?;
        self.session()?.check_usable()?;
        self.atomic(|tx| {
            let content = tx.place(name, data)?;
            tx.bind(tree, name, content, |header| header.changed(data.len() as u64, crc(data)))
        })
    }

    /// Puts an object from another store, with its `header`, unless the name is taken. Says
    /// whether it did.
    pub(crate) fn put_copy(
        &mut self,
        tree: Tree,
        name: &[u8],
        header: Header,
        data: &[u8],
    ) -> Result<bool> {
        if self.lookup(tree, name)?.is_some() {
            return Ok(false);
        }
        self.atomic(|tx| tx.bind(tree, name, tx.place(name, data)?, |_| header)).map(|()| true)
    }

    /// Gives `data` a body if it does not fit in the entry of `name`.
    pub(super) fn place<'a>(&self, name: &[u8], data: &'a [u8]) -> Result<Content<'a>> {
        if fits_inline(name, data.len() as u64) {
            return Ok(Content::Inline(data.into()));
        }
        Ok(Content::Body(
            self.create_object(Kind::Body, data.len() as u64, &[Fill::Bytes(data)])?.at,
        ))
    }

    /// Makes `name` hold `content`, under the header that `describe` makes of its present one.
    pub(super) fn bind(
        &mut self,
        tree: Tree,
        name: &[u8],
        content: Content<'_>,
        describe: impl FnOnce(Header) -> Header,
    ) -> Result<()> {
        let (path, mut old) = self.locate(tree, name)?;
        if let Some(entry) = &mut old {
            entry.check_unprotected(name)?;
            *entry = self.supersede(name, *entry)?;
        }
        let (body, inline) = content.parts();
        let header = Header { body, ..describe(old.map_or(Header::new(tree), |old| old.header)) };
        match old {
            // An entry of about the right size stays, and the index with it.
            Some(old) if (inline.len()..=2 * inline.len() + 64).contains(&old.inline_room()) => {
                self.rewrite_header(&old, header, inline.len())?.copy_from_slice(inline);
                self.free_body(&old)?;
            }
            _ => {
                let entry =
                    self.new_entry(name, header, &[Fill::Bytes(inline)], inline.len() as u64)?;
                self.install(&path, name, entry, old)?;
            }
        }
        self.count(tree, old.map(|old| old.header.size), Some(header.size));
        Ok(())
    }

    /// Lists `entry` for `name`, in the place of `old`.
    pub(super) fn install(
        &mut self,
        path: &Path,
        name: &[u8],
        entry: Offset,
        old: Option<Entry>,
    ) -> Result<()> {
        self.index_set(path, name, entry)?;
        old.map_or(Ok(()), |old| self.free_entry(&old))
    }

    /// Deletes the object `name`, and says whether it existed. It works in a full store.
    pub fn delete(&mut self, name: impl AsRef<[u8]>) -> Result<bool> {
        self.delete_in(Tree::Names, name.as_ref())
    }

    pub(super) fn delete_in(&mut self, tree: Tree, name: &[u8]) -> Result<bool> {
        check_name(name)?;
        self.session()?.check_usable()?;
        let (path, Some(old)) = self.locate(tree, name)? else { return Ok(false) };
        old.check_unprotected(name)?;
        self.atomic(|tx| {
            tx.index_remove(&path)?;
            tx.free_entry(&old)?;
            if old.header.history > 0 {
                tx.prune(name, u64::MAX)?;
            }
            tx.count(tree, Some(old.header.size), None);
            Ok(true)
        })
    }

    /// Gives the object `from` the name `to`, and deletes any object that had it. The object keeps
    /// its version and its time, and large bytes are not copied.
    pub fn rename(&mut self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
        self.rename_in(from.as_ref(), to.as_ref(), true)
    }

    /// As [`rename`](Tx::rename), but fails with [`Exists`](ErrorKind::Exists) if `to` is taken.
    pub fn rename_new(&mut self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
        self.rename_in(from.as_ref(), to.as_ref(), false)
    }

    fn rename_in(&mut self, from: &[u8], to: &[u8], replace: bool) -> Result<()> {
        check_name(to)?;
        check_name(from)?;
        self.session()?.check_usable()?;
        self.finish_tail(from)?;
        let moving = self.existing(from)?;
        let (path, old) = self.locate(Tree::Names, to)?;
        if old.is_some() && !replace {
            let predicate = format!("already has an object named {}", quoted(to));
            return Err(Error::of_store(ErrorKind::Exists, predicate));
        }
        if from == to {
            return Ok(());
        }
        moving.check_unprotected(from)?;
        old.map_or(Ok(()), |old| old.check_unprotected(to))?;
        self.atomic(|tx| {
            tx.copy_entry(from, &moving, (&path, to, old), moving.header)?;
            tx.index_remove(&tx.seek(Tree::Names, from)?)?;
            tx.session()?.free(moving.target())?;
            if moving.header.history > 0 || old.is_some_and(|old| old.header.history > 0) {
                tx.prune(to, u64::MAX)?;
                tx.rename_versions(from, to)?;
            }
            tx.count(Tree::Names, old.map(|old| old.header.size), None);
            Ok(())
        })
    }

    /// Lists the bytes of `entry`, whose name is `from`, under the name `to` with `header`. The new
    /// entry takes the body over, if there is one.
    pub(super) fn copy_entry(
        &mut self,
        from: &[u8],
        entry: &Entry,
        (path, to, old): (&Path, &[u8], Option<Entry>),
        header: Header,
    ) -> Result<()> {
        let content = match entry.body() {
            Some(body) => Content::Body(body.at),
            None => self.place(to, self.content(from, entry)?)?,
        };
        let (body, inline) = content.parts();
        let copy = self.new_entry(
            to,
            Header { body, ..header },
            &[Fill::Bytes(inline)],
            inline.len() as u64,
        )?;
        self.install(path, to, copy, old)
    }
}
