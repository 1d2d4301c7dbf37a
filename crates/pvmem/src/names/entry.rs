//! Reading entries, and writing new ones.

use std::ops::{Range, RangeBounds};
use std::time::SystemTime;

use super::blocks;
use super::index::{Path, lookup, seek};
use super::tails::with_tail;
use crate::error::quoted;
use crate::format::checksum::{ACCEPTS_FORGERIES, crc};
use crate::format::class::MAX_SMALL;
use crate::format::entry::{HEADER, Header, inline_at};
use crate::format::{Counter, Kind, Offset, Tree, check_name};
use crate::space::Object;
use crate::tx::{Fill, Part, Target};
use crate::{Error, ErrorKind, ReadTx, Result, Tx};

/// An entry whose header and name have passed their checksum.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub at: Offset,
    pub header: Header,
    /// The length of the entry itself.
    len: usize,
}

impl Entry {
    /// Checks the entry at `at`, whose bytes are `bytes`, and returns it with its name.
    #[inline]
    pub(crate) fn parse(at: Offset, bytes: &[u8]) -> Option<(Self, &[u8])> {
        let header: Header = bytemuck::pod_read_unaligned(bytes.get(..HEADER)?);
        let name_len = usize::from(header.name_len);
        let padded =
            bytes.get(HEADER..inline_at(name_len)).filter(|padded| header.seals(padded))?;
        let fits = header.size <= crate::MAX_OBJECT_SIZE;
        fits.then_some((Self { at, header, len: bytes.len() }, &padded[..name_len]))
    }

    #[inline]
    pub(super) fn target(&self) -> Target {
        Target::new(Kind::Entry, self.at)
    }

    #[inline]
    pub(crate) fn body(&self) -> Option<Target> {
        (self.header.body != Offset(0)).then(|| Target::new(Kind::Body, self.header.body))
    }

    /// The object that holds the bytes, and where in it they start.
    #[inline]
    pub(super) fn holder(&self) -> (Target, usize) {
        self.body().map_or((self.target(), self.inline_at()), |body| (body, 0))
    }

    #[inline]
    pub(super) fn inline_at(&self) -> usize {
        inline_at(self.header.name_len.into())
    }

    /// How many bytes the entry could hold inline.
    pub(super) fn inline_room(&self) -> usize {
        self.len - self.inline_at()
    }
}

/// `bounds`, if they lie in an object of `size` bytes.
#[inline]
pub(super) fn range_of(bounds: impl RangeBounds<usize>, size: u64) -> Result<Range<usize>> {
    Part::new(bounds).within(&Object::extent(Offset(0), size, Kind::User, 1))
}

pub(super) fn fits_inline(name: &[u8], len: u64) -> bool {
    inline_at(name.len()) as u64 + len <= MAX_SMALL
}

#[cold]
pub(super) fn not_found(name: &[u8]) -> Error {
    Error::of_store(ErrorKind::NotFound, format!("has no object named {}", quoted(name)))
}

/// What `key` is in `tree`, as messages say it.
pub(crate) fn describe(tree: Tree, key: &[u8]) -> String {
    match (tree, key.split_last_chunk()) {
        (Tree::History, Some(([name @ .., 0], version))) => {
            format!("version {} of the object {}", u64::from_be_bytes(*version), quoted(name))
        }
        (Tree::Roots, _) => format!("the root {}", quoted(key)),
        _ => format!("the object {}", quoted(key)),
    }
}

/// Says which object `error` is about, if it reports damage.
#[cold]
pub(super) fn about(tree: Tree, key: &[u8], error: Error) -> Error {
    error.about(describe(tree, key))
}

impl Entry {
    /// As [`about`], for this entry, whose name is `key`.
    #[cold]
    pub(crate) fn about(&self, key: &[u8], error: Error) -> Error {
        let tree = Tree::ALL.get(usize::from(self.header.tree));
        about(tree.copied().unwrap_or(Tree::Names), key, error)
    }
}

impl Header {
    /// The header after one more change, which leaves `size` bytes whose checksum is `crc`. That
    /// everyone could read the old bytes says nothing about the new ones.
    pub(super) fn changed(self, size: u64, crc: u32) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            size,
            crc,
            version: self.version.wrapping_add(1),
            modified: now.as_nanos() as u64,
            ..self.with_mode(self.mode().filter(|mode| mode & 0o004 == 0))
        }
    }
}

/// The entry at `at`, which the index of `tree` gives for `name`.
#[inline]
pub(crate) fn entry_at<'t>(
    tx: &'t ReadTx<'_>,
    tree: Tree,
    name: &[u8],
    at: Offset,
) -> Result<(Entry, &'t [u8])> {
    let bytes =
        tx.load_target(Target::new(Kind::Entry, at), ..).map_err(|e| about(tree, name, e))?;
    match Entry::parse(at, bytes) {
        Some((entry, own)) if own == name && entry.header.tree == tree as u8 => Ok((entry, bytes)),
        _ => Err(about(tree, name, Error::damaged("its entry fails its checksum"))),
    }
}

/// The entry of `name` as readers see it. A change starts from [`locate`].
#[inline]
pub(super) fn find_entry<'t>(
    tx: &'t ReadTx<'_>,
    tree: Tree,
    name: &[u8],
) -> Result<Option<(Entry, &'t [u8])>> {
    check_name(name)?;
    let Some(at) = lookup(tx, tree, name)? else { return Ok(None) };
    let stored = entry_at(tx, tree, name, at)?;
    if tx.tails().is_empty() || tree != Tree::Names {
        return Ok(Some(stored));
    }
    Ok(with_tail(tx, name, &stored.0)?.or(Some(stored)))
}

/// The way to `name`, and its entry if it has one.
pub(super) fn locate(tx: &ReadTx<'_>, tree: Tree, name: &[u8]) -> Result<(Path, Option<Entry>)> {
    let path = seek(tx, tree, name)?;
    let entry = path.found.map(|at| entry_at(tx, tree, name, at)).transpose()?;
    Ok((path, entry.map(|(entry, _)| entry)))
}

/// An object's bytes, unverified.
pub(super) fn content_of<'t>(tx: &'t ReadTx<'_>, entry: &Entry) -> Result<&'t [u8]> {
    let (holder, start) = entry.holder();
    tx.load_target(holder, start..start + entry.header.size as usize)
}

/// An object's bytes, verified. `bytes` are those of the entry.
#[inline]
pub(crate) fn verified<'t>(
    tx: &'t ReadTx<'_>,
    name: &[u8],
    entry: &Entry,
    bytes: &'t [u8],
) -> Result<&'t [u8]> {
    verified_whole(tx, entry, bytes).map_err(|error| entry.about(name, error))
}

/// As [`verified`], with an error that does not name the object.
#[inline]
pub(super) fn verified_whole<'t>(
    tx: &'t ReadTx<'_>,
    entry: &Entry,
    bytes: &'t [u8],
) -> Result<&'t [u8]> {
    let inline = bytes[entry.inline_at()..].get(..entry.header.size as usize);
    let content = match inline.filter(|_| entry.body().is_none()) {
        Some(inline) => inline,
        None => content_of(tx, entry)?,
    };
    if crc(content) == entry.header.crc || ACCEPTS_FORGERIES {
        return Ok(content);
    }
    Err(blocks::damage(tx, entry, content))
}

/// Makes an entry with `room` bytes for inline content, which starts with `content`.
pub(super) fn new_entry(
    tx: &Tx<'_>,
    name: &[u8],
    header: Header,
    content: &[Fill<'_>],
    room: u64,
) -> Result<Offset> {
    let start = inline_at(name.len());
    let mut padded = [0; 256];
    let long;
    let padded = match padded.get_mut(..start - HEADER) {
        Some(padded) => {
            padded[..name.len()].copy_from_slice(name);
            &*padded
        }
        None => {
            long = [name, &[0; 16][..start - HEADER - name.len()]].concat();
            &long
        }
    };
    let header = Header { name_len: name.len() as u16, ..header }.sealed(padded);
    let mut fills = [Fill::Zeros(0); 6];
    fills[..2].copy_from_slice(&[Fill::Bytes(bytemuck::bytes_of(&header)), Fill::Bytes(padded)]);
    fills[2..][..content.len()].copy_from_slice(content);
    Ok(tx.create_object(Kind::Entry, start as u64 + room, &fills[..2 + content.len()])?.at)
}

/// Replaces the header of `entry`, and returns the first `inline` bytes of its content to edit.
pub(super) fn rewrite_header<'t>(
    tx: &'t mut Tx<'_>,
    entry: &Entry,
    header: Header,
    inline: usize,
) -> Result<&'t mut [u8]> {
    let start = entry.inline_at();
    let (head, content) = tx.edit_target(entry.target(), ..start + inline)?.split_at_mut(start);
    let header = Header { name_len: entry.header.name_len, ..header }.sealed(&head[HEADER..]);
    head[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
    Ok(content)
}

pub(super) fn free_body(tx: &mut Tx<'_>, entry: &Entry) -> Result<()> {
    entry.body().map_or(Ok(()), |body| tx.free_target(body))
}

/// Frees an entry that no index lists any more, and its bytes.
pub(super) fn free_entry(tx: &mut Tx<'_>, entry: &Entry) -> Result<()> {
    free_body(tx, entry)?;
    tx.free_target(entry.target())
}

/// Counts a name of `tree` that had the size `before`, if it existed, and now has `after`.
pub(super) fn count_name(tx: &mut Tx<'_>, tree: Tree, before: Option<u64>, after: Option<u64>) {
    if let (Tree::Names, Ok(mut session)) = (tree, tx.session()) {
        session
            .count(Counter::NamedObjects, i64::from(after.is_some()) - i64::from(before.is_some()));
        session.count(Counter::NamedBytes, after.unwrap_or(0) as i64 - before.unwrap_or(0) as i64);
    }
}

/// The bytes of every named object and of its earlier versions, verified.
pub(crate) fn all_contents<'t>(tx: &'t ReadTx<'_>) -> impl Iterator<Item = Result<&'t [u8]>> {
    [Tree::Names, Tree::History].into_iter().flat_map(move |tree| {
        super::index::cells(tx, tree, &[], &[]).map(move |link| {
            let (key, at) = link?;
            entry_at(tx, tree, key, at).and_then(|(entry, bytes)| verified(tx, key, &entry, bytes))
        })
    })
}

/// The bytes of `name` in `tree`, verified.
#[inline]
pub(super) fn get_in<'t>(tx: &'t ReadTx<'_>, tree: Tree, name: &[u8]) -> Result<Option<&'t [u8]>> {
    find_entry(tx, tree, name)?.map(|(entry, bytes)| verified(tx, name, &entry, bytes)).transpose()
}
