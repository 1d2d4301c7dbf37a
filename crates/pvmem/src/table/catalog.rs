//! The catalog: a tree from the names of tables to their descriptors.

use crate::btree::{self, BTree};
use crate::error::quoted;
use crate::format::Offset;
use crate::format::geometry::CATALOG_WORD;
use crate::format::node::{Cell, Value};
use crate::format::table::{CATALOG_ID, Descriptor, Header};
use crate::{Error, ErrorKind, ReadTx, Result, Tx};

#[inline]
pub(crate) fn open(tx: &ReadTx<'_>) -> Result<BTree> {
    BTree::anchored(tx, CATALOG_WORD, CATALOG_ID)
}

/// The descriptor that is the catalog's `value`.
#[inline]
pub(crate) fn parse(value: Value<'_>) -> Result<Descriptor<'_>> {
    let descriptor = if let Value::Inline(bytes) = value { Descriptor::parse(bytes) } else { None };
    let descriptor = descriptor.filter(|it| it.header.id > CATALOG_ID);
    descriptor.ok_or_else(|| Error::damaged("its descriptor is malformed"))
}

pub(crate) fn types(descriptor: Descriptor<'_>) -> Result<[&str; 2]> {
    descriptor.types().ok_or_else(|| Error::damaged("the names of its types are malformed"))
}

#[inline]
pub(crate) fn tree_of(table: &Header) -> BTree {
    BTree { root: Some(table.root).filter(|&root| root != Offset(0)), id: table.id }
}

#[inline]
pub(super) fn get<'t>(tx: &'t ReadTx<'_>, name: &[u8]) -> Result<Option<Descriptor<'t>>> {
    open(tx)?.get(tx, name)?.map(parse).transpose()
}

/// Adds or replaces a descriptor. Replacing one by another as long needs no space.
pub(super) fn put(tx: &mut Tx<'_>, name: &[u8], descriptor: &[u8]) -> Result<()> {
    open(tx)?.change_anchored(tx, CATALOG_WORD, |tx, catalog| {
        let (path, _) = catalog.seek(tx, name)?;
        btree::put(tx, catalog, &path, Cell { key: name, value: Value::Inline(descriptor) })
    })
}

/// Removes the descriptor of `name`, which has one.
pub(super) fn remove(tx: &mut Tx<'_>, name: &[u8]) -> Result<()> {
    open(tx)?.change_anchored(tx, CATALOG_WORD, |tx, catalog| {
        let (path, _) = catalog.seek(tx, name)?;
        btree::remove(tx, catalog, &path, 1)
    })
}

/// Changes the header of the table `name`, which exists.
#[cold]
pub(super) fn edit(tx: &mut Tx<'_>, name: &[u8], change: impl FnOnce(&mut Header)) -> Result<()> {
    let old = get(tx, name)?.ok_or_else(|| not_found(name))?;
    let mut header = *old.header;
    change(&mut header);
    put(tx, name, &old.with(header))
}

/// Runs `change` on `tree`, that of the table `name`, and stores its new root if it has one.
#[inline]
pub(super) fn change_tree<'s, T>(
    tx: &mut Tx<'s>,
    (name, tree): (&[u8], &mut BTree),
    change: impl FnOnce(&mut Tx<'s>, &mut BTree) -> Result<T>,
) -> Result<T> {
    let before = tree.root;
    let result = change(tx, tree)?;
    if tree.root != before {
        edit(tx, name, |header| header.root = tree.root.unwrap_or_default())?;
    }
    Ok(result)
}

#[cold]
pub(super) fn not_found(name: &[u8]) -> Error {
    Error::of_store(ErrorKind::NotFound, format!("has no table named {}", quoted(name)))
}

/// Says which table has the key or the value that `error` calls invalid.
#[cold]
pub(super) fn misread(name: &[u8], error: Error) -> Error {
    let named = Error::new(error.kind(), format!("in the table {}, {error}", quoted(name)));
    error.help().into_iter().fold(named, Error::with_help)
}

/// Says which table `error` is about, if it reports damage.
#[cold]
pub(crate) fn about(name: &[u8], error: Error) -> Error {
    error.about(format_args!("the table {}", quoted(name)))
}
