//! A transaction's calls on named objects and on roots.
//!
//! Roots are the names under which a program finds its unnamed objects again. They are a namespace of
//! their own, so listing, exporting and deleting named objects leaves them alone.

use std::io::Read;
use std::ops::RangeBounds;

use super::entry::{self, not_found};
use super::{LazyPin, Metadata, Names, Pinned};
use super::{blocks, fill, history, index, lazy_pin, partial, pin, roots, stream, write};
use crate::format::Tree;
use crate::format::entry::{Header, PROTECTED};
use crate::{RawRef, ReadTx, Result, Tx, memory};

impl ReadTx<'_> {
    /// The versions of the object `name` that can be read, oldest first. The last is the present one.
    pub fn versions(&self, name: impl AsRef<[u8]>) -> Result<Vec<Metadata>> {
        let name = name.as_ref();
        let (present, _) =
            entry::find_entry(self, Tree::Names, name)?.ok_or_else(|| not_found(name))?;
        let entries = history::earlier(self, name).chain([Ok(present)]);
        memory::collect(entries.map(|entry| Ok(Metadata::of(&entry?.header))))
    }

    /// The bytes of one of the [`versions`](ReadTx::versions) of `name`, verified.
    pub fn get_version(&self, name: impl AsRef<[u8]>, version: u64) -> Result<Option<&[u8]>> {
        let name = name.as_ref();
        let found = history::find_version(self, name, version)?;
        found.map(|(entry, bytes)| entry::verified(self, name, &entry, bytes)).transpose()
    }

    /// The first of the [`versions`](ReadTx::versions) of `name` that is later than `after`. It
    /// serves the C library, which lists one a call.
    #[doc(hidden)]
    pub fn version_after(&self, name: &[u8], after: u64) -> Result<Option<Metadata>> {
        history::version_after(self, name, after)
    }

    /// The bytes of the object `name`, verified, in a handle that outlives the transaction.
    pub fn pin(&self, name: impl AsRef<[u8]>) -> Result<Option<Pinned>> {
        pin::pin(self, name)
    }

    /// As [`pin`](ReadTx::pin), but the bytes are verified as they are read.
    pub fn pin_lazily(&self, name: impl AsRef<[u8]>) -> Result<Option<LazyPin>> {
        lazy_pin::pin_lazily(self, name.as_ref())
    }

    /// The bytes of the object `name`, in place and checked against their checksum.
    #[inline]
    pub fn get(&self, name: impl AsRef<[u8]>) -> Result<Option<&[u8]>> {
        entry::get_in(self, Tree::Names, name.as_ref())
    }

    /// The bytes of `range` in the object `name`. Of an object of over 8 KiB, it verifies only the
    /// blocks of 4 KiB that the range touches, and each only the first time that the handle uses it.
    pub fn get_range(
        &self,
        name: impl AsRef<[u8]>,
        range: impl RangeBounds<usize>,
    ) -> Result<Option<&[u8]>> {
        let name = name.as_ref();
        let Some((entry, bytes)) = entry::find_entry(self, Tree::Names, name)? else {
            return Ok(None);
        };
        let range = entry::range_of(range, entry.header.size)?;
        let part = blocks::verified_range(self, (&entry, bytes), range);
        part.map(Some).map_err(|error| entry.about(name, error))
    }

    /// What is recorded about the object `name`, without reading its bytes.
    pub fn metadata(&self, name: impl AsRef<[u8]>) -> Result<Option<Metadata>> {
        Ok(entry::find_entry(self, Tree::Names, name.as_ref())?
            .map(|(entry, _)| Metadata::of(&entry.header)))
    }

    /// The names that start with `prefix`, in order.
    pub fn list(&self, prefix: impl AsRef<[u8]>) -> Names<'_> {
        self.list_from(prefix, [])
    }

    /// As [`list`](ReadTx::list), from the name `first` on, or from where it would be.
    pub fn list_from(&self, prefix: impl AsRef<[u8]>, first: impl AsRef<[u8]>) -> Names<'_> {
        index::cells(self, Tree::Names, prefix.as_ref(), first.as_ref()).names()
    }

    /// The reference and the type's fingerprint that were stored as the root `name`.
    pub fn get_raw_root(&self, name: impl AsRef<[u8]>) -> Result<Option<(RawRef, u64)>> {
        Ok(roots::get(self, name.as_ref())?.map(|root| (root.object, root.fingerprint)))
    }

    /// As [`list`](ReadTx::list), for the names of the roots.
    pub fn list_roots(&self, prefix: impl AsRef<[u8]>) -> Names<'_> {
        self.list_roots_from(prefix, [])
    }

    /// As [`list_from`](ReadTx::list_from), for the names of the roots.
    pub fn list_roots_from(&self, prefix: impl AsRef<[u8]>, first: impl AsRef<[u8]>) -> Names<'_> {
        index::cells(self, Tree::Roots, prefix.as_ref(), first.as_ref()).names()
    }
}

impl Tx<'_> {
    /// Calls `fill` with a buffer of `capacity` bytes, of no particular value. It returns how many
    /// it has written from the start, and those become the object `name`.
    ///
    /// On a direct medium a buffer of over 128 KiB is the object's own place, so nothing is copied,
    /// and the store needs room for all of it until `fill` returns.
    pub fn put_with(
        &mut self,
        name: impl AsRef<[u8]>,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        fill::put_with(self, name, capacity, fill)
    }

    /// Sets whether the object `name` is write-protected. While it is, changing, replacing,
    /// renaming or deleting it fails with [`Protected`](crate::ErrorKind::Protected).
    pub fn set_protected(&mut self, name: impl AsRef<[u8]>, protected: bool) -> Result<()> {
        let entry = history::existing(self, name.as_ref())?;
        let flags = entry.header.flags & !PROTECTED | if protected { PROTECTED } else { 0 };
        entry::rewrite_header(self, &entry, Header { flags, ..entry.header }, 0).map(drop)
    }

    /// Records who may read and write a file that is made of the object `name`, as `pvmem export`
    /// makes one. Only the bits of `0o666` are kept, and they bind nobody who can open the store.
    /// When its bytes change, a mode that lets everyone read is forgotten, and any other stays.
    pub fn set_mode(&mut self, name: impl AsRef<[u8]>, mode: Option<u32>) -> Result<()> {
        history::set_mode(self, name, mode)
    }

    /// Keeps the last `count` earlier versions of the object `name` from now on, and deletes any
    /// beyond them. They follow a rename and end with a delete.
    ///
    /// Each version is a whole copy, so an append or a partial write then copies the object. If a
    /// change to such an object finds the store full, the transaction may only be able to abort.
    pub fn keep_versions(&mut self, name: impl AsRef<[u8]>, count: u32) -> Result<()> {
        history::keep_versions(self, name, count)
    }

    /// Puts the bytes of one of the [`versions`](ReadTx::versions) of `name`, as a new version.
    pub fn restore(&mut self, name: impl AsRef<[u8]>, version: u64) -> Result<()> {
        history::restore(self, name, version)
    }

    /// Adds `data` to the end of the object `name`, creating it if it is absent.
    pub fn append(&mut self, name: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<()> {
        partial::write_part(self, name.as_ref(), None, data.as_ref(), None)
    }

    /// Writes `data` into the object `name` at `offset`. The object grows if the write passes its
    /// end, and a gap before the write reads as zeros.
    pub fn write_at(
        &mut self,
        name: impl AsRef<[u8]>,
        offset: u64,
        data: impl AsRef<[u8]>,
    ) -> Result<()> {
        partial::write_part(self, name.as_ref(), Some(offset), data.as_ref(), None)
    }

    /// Makes the live `object` the root `name`. Whatever was the root is not freed.
    pub fn set_raw_root(
        &mut self,
        name: impl AsRef<[u8]>,
        object: RawRef,
        fingerprint: u64,
    ) -> Result<()> {
        self.size_of(object)?;
        roots::put(self, name.as_ref(), roots::Root { object, fingerprint, description: &[] })
    }

    /// Forgets the root `name`, and says whether it existed. Its object is not freed.
    pub fn delete_root(&mut self, name: impl AsRef<[u8]>) -> Result<bool> {
        write::delete_in(self, Tree::Roots, name.as_ref())
    }

    /// Makes all that `reader` gives the bytes of the object `name`, and returns their number.
    /// They are written once, straight to their place, which `size_hint` lets the store choose well.
    ///
    /// A stream cannot be read twice, so the transaction first becomes [exclusive](crate::Store::exclusive).
    /// If another one is, this is a conflict with nothing read, and the next run waits for its turn.
    /// So `reader` must not wait for another transaction that writes to the store.
    pub fn put_stream(
        &mut self,
        name: impl AsRef<[u8]>,
        mut reader: impl Read,
        size_hint: Option<u64>,
    ) -> Result<u64> {
        stream::stream_in(self, name.as_ref(), &mut reader, size_hint)
    }

    /// Makes `data` the bytes of the object `name`, which may exist. A name has 1 to
    /// [`MAX_NAME_LEN`](crate::MAX_NAME_LEN) bytes, none of them NUL.
    #[inline]
    pub fn put(&mut self, name: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<()> {
        write::put_in(self, Tree::Names, name.as_ref(), data.as_ref())
    }

    /// Deletes the object `name`, and says whether it existed. It works in a full store.
    pub fn delete(&mut self, name: impl AsRef<[u8]>) -> Result<bool> {
        write::delete_in(self, Tree::Names, name.as_ref())
    }

    /// Gives the object `from` the name `to`, and deletes any object that had it. The object keeps
    /// its version and its time, and large bytes are not copied.
    pub fn rename(&mut self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
        write::rename_in(self, from.as_ref(), to.as_ref(), true)
    }

    /// As [`rename`](Tx::rename), but fails with [`Exists`](crate::ErrorKind::Exists) if `to` is taken.
    pub fn rename_new(&mut self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
        write::rename_in(self, from.as_ref(), to.as_ref(), false)
    }
}
