//! A table whose keys and values are bytes, whatever types they stand for.

use std::fmt;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use super::catalog::{self, about};
use super::types::Types;
use super::{Cursor, KeyRange, Pairs, body, counter};
use crate::btree::{self, BTree, Cells, prefix_end};
use crate::error::quoted;
use crate::format::node::{Body, Cell};
use crate::format::table::{
    self as layout, CATALOG_ID, COUNTERS, Descriptor, Header, MAX_TYPE_LEN,
};
use crate::format::{MAX_KEY_LEN, Offset, check_name};
use crate::{Error, ErrorKind, ReadTx, Result, Tx};

type Range = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// Any table, as the bytes of its keys and values. It is for tools, and for tables whose names are
/// only known at run time. Its calls are those of a [`Table`](super::Table).
///
/// Keys are in the order of their bytes, which for every key type is the natural one.
#[derive(Clone, Copy)]
pub struct RawTable<'a> {
    pub(super) name: &'a [u8],
    pub(super) types: Types<'a>,
}

/// What [`RawTable::list`] says of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableInfo<'t> {
    /// Its name.
    pub name: &'t [u8],
    /// The type of its keys, such as `bytes`, `str` or `(u32, str)`.
    pub key_type: &'t str,
    /// The type of its values.
    pub value_type: &'t str,
    /// How many pairs it has.
    pub len: u64,
}

impl<'a> RawTable<'a> {
    /// The table `name`, of whatever types. If this handle creates it, they are `bytes`. A name has 1
    /// to [`MAX_NAME_LEN`](crate::MAX_NAME_LEN) bytes, none of them NUL.
    pub const fn new(name: &'a [u8]) -> Self {
        Self { name, types: Types::Any }
    }

    /// The table `name`, which has or will have the types that a [`TableInfo`] names so.
    pub fn with_types(name: &'a [u8], key_type: &'a str, value_type: &'a str) -> Self {
        Self {
            name,
            types: Types::Named([key_type, value_type], layout::hash([key_type, value_type])),
        }
    }

    /// The table `name`, with the types that this handle expects. It serves the C library.
    #[doc(hidden)]
    pub const fn with_name(self, name: &'a [u8]) -> Self {
        Self { name, ..self }
    }

    /// The bound above all keys that start with `prefix`. It serves the C library.
    #[doc(hidden)]
    pub fn prefix_end(prefix: &[u8]) -> Bound<Vec<u8>> {
        prefix_end(prefix)
    }

    /// Its name.
    pub const fn name(&self) -> &'a [u8] {
        self.name
    }

    /// Every table of the store, in the order of their names.
    pub fn list<'t>(tx: &'t ReadTx<'_>) -> impl Iterator<Item = Result<TableInfo<'t>>> {
        Self::list_from(tx, &[])
    }

    /// As [`list`](RawTable::list), from the name `first` on, or from where it would be.
    pub fn list_from<'t, 's>(
        tx: &'t ReadTx<'s>,
        first: &[u8],
    ) -> impl Iterator<Item = Result<TableInfo<'t>>> + use<'t, 's> {
        let (catalog, error) =
            catalog::open(tx).map_or_else(|error| (None, Some(error)), |it| (Some(it), None));
        let cells = catalog.map(|it| Cells::new(tx, it, (Included(first.to_vec()), Unbounded)));
        let info = |cell: Cell<'t>| {
            catalog::parse(cell.value)
                .and_then(|it| info(tx, cell.key, it))
                .map_err(|it| about(cell.key, it))
        };
        error
            .map(Err)
            .into_iter()
            .chain(cells.into_iter().flatten().map(move |cell| cell.and_then(info)))
    }

    /// Its types and its length, if it exists.
    pub fn info<'t>(&self, tx: &'t ReadTx<'_>) -> Result<Option<TableInfo<'t>>> {
        self.reading(|| self.find_named(tx)?.map(|(name, table)| info(tx, name, table)).transpose())
    }

    /// How many pairs it has.
    pub fn len(&self, tx: &ReadTx<'_>) -> Result<u64> {
        self.reading(|| self.find(tx)?.map_or(Ok(0), |table| counter::total(tx, table.header)))
    }

    /// Whether it has none.
    pub fn is_empty(&self, tx: &ReadTx<'_>) -> Result<bool> {
        let first = || Cells::new(tx, self.tree(tx)?, (Unbounded, Unbounded)).next().transpose();
        Ok(self.reading(first)?.is_none())
    }

    /// Whether it has been made.
    pub fn exists(&self, tx: &ReadTx<'_>) -> Result<bool> {
        self.reading(|| Ok(self.find(tx)?.is_some()))
    }

    /// The value of `key`, where it lies.
    #[inline]
    pub fn get<'t>(&self, tx: &'t ReadTx<'_>, key: &[u8]) -> Result<Option<&'t [u8]>> {
        self.reading(|| {
            self.tree(tx)?.get(tx, key)?.map(|value| body::read(tx, value, false)).transpose()
        })
    }

    /// Whether `key` has a value.
    pub fn contains(&self, tx: &ReadTx<'_>, key: &[u8]) -> Result<bool> {
        self.reading(|| Ok(self.tree(tx)?.get(tx, key)?.is_some()))
    }

    /// The pairs whose keys are in `range`.
    #[inline]
    pub fn range<'t>(&self, tx: &'t ReadTx<'_>, range: impl KeyRange<[u8]>) -> Result<Pairs<'t>> {
        self.pairs(tx, range.encode())
    }

    /// The pairs whose keys start with `prefix`.
    pub fn prefix<'t>(&self, tx: &'t ReadTx<'_>, prefix: &[u8]) -> Result<Pairs<'t>> {
        self.pairs(tx, (Included(prefix.to_vec()), prefix_end(prefix)))
    }

    /// A cursor that is at no pair yet.
    pub fn cursor<'c, 's>(&self, tx: &'c mut Tx<'s>) -> Cursor<'c, 's>
    where
        'a: 'c,
    {
        Cursor::new(self.name, self.types, tx)
    }

    /// Makes it, with no pair, unless it exists. Says whether it did.
    pub fn create(&self, tx: &mut Tx<'_>) -> Result<bool> {
        self.writing(tx, |tx| {
            self.find(tx)?.is_none().then(|| self.create_with(tx, None)).transpose()
        })
        .map(|it| it.is_some())
    }

    /// Gives `key` the value `value`, in place of any that it had.
    #[inline]
    pub fn insert(&self, tx: &mut Tx<'_>, key: &[u8], value: &[u8]) -> Result<()> {
        if key.len() > MAX_KEY_LEN {
            let message =
                format!("a key of {} bytes is over the limit of {MAX_KEY_LEN}", key.len());
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        self.writing(tx, |tx| {
            let Some(table) = self.find(tx)? else {
                return self.create_with(tx, Some((key, value)));
            };
            let (mut tree, counter) =
                (catalog::tree_of(table.header), counter::own(tx, table.header)?);
            let (mut path, old) = tree.seek(tx, key)?;
            let old = old.and_then(body::of);
            btree::prepare_leaf(tx, &mut path)?;
            tx.operation(|tx| {
                let cell = Cell { key, value: body::place(tx, value)? };
                catalog::change_tree(tx, (self.name, &mut tree), |tx, tree| {
                    btree::put(tx, tree, &path, cell)
                })?;
                match old {
                    _ if !path.is_found => counter::add(tx, counter, 1),
                    old => old.map_or(Ok(()), |old| tx.free_target(body::target(old))),
                }
            })
        })
    }

    /// Removes `key`, and says whether it was there. It works in a full store.
    #[inline]
    pub fn remove(&self, tx: &mut Tx<'_>, key: &[u8]) -> Result<bool> {
        self.writing(tx, |tx| {
            let Some(table) = self.find(tx)? else { return Ok(false) };
            let (mut tree, counter) =
                (catalog::tree_of(table.header), counter::own(tx, table.header)?);
            let (mut path, Some(old)) = tree.seek(tx, key)? else { return Ok(false) };
            let old = body::of(old);
            btree::prepare_leaf(tx, &mut path)?;
            tx.operation(|tx| {
                self.remove_cells(tx, (&mut tree, counter), (&path, 1), old.as_slice())
            })
            .map(|()| true)
        })
    }

    /// Removes the pairs whose keys are in `range`, and returns how many those were.
    pub fn remove_range(&self, tx: &mut Tx<'_>, range: impl KeyRange<[u8]>) -> Result<u64> {
        self.remove_in(tx, range.encode())
    }

    /// Removes the pairs for which `keep` says no, in the order of their keys.
    pub fn retain(
        &self,
        tx: &mut Tx<'_>,
        mut keep: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()> {
        self.try_retain(tx, |key, value| Ok(keep(key, value)))
    }

    /// Gives it the name `to`, which no table has.
    pub fn rename(&self, tx: &mut Tx<'_>, to: impl AsRef<[u8]>) -> Result<()> {
        let to = to.as_ref();
        check_name(to)?;
        self.writing(tx, |tx| {
            let table = self.find(tx)?.ok_or_else(|| catalog::not_found(self.name))?;
            let descriptor = table.with(*table.header);
            match catalog::get(tx, to)? {
                Some(_) if to == self.name => Ok(()),
                Some(_) => Err(Error::of_store(
                    ErrorKind::Exists,
                    format!("already has a table named {}", quoted(to)),
                )),
                None => tx.operation(|tx| {
                    catalog::put(tx, to, &descriptor).and_then(|()| catalog::remove(tx, self.name))
                }),
            }
        })
    }

    /// Drops it with all its pairs, and says whether it existed. It works in a full store.
    pub fn delete(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let counters =
            self.writing(tx, |tx| Ok(self.find(tx)?.map(|table| table.header.counters)))?;
        let Some(counters) = counters else { return Ok(false) };
        tx.operation(|tx| {
            self.remove_in(tx, (Unbounded, Unbounded))?;
            btree::free_root(tx, self.tree(tx)?)?;
            counters.into_iter().try_for_each(|at| counter::free(tx, at))?;
            catalog::remove(tx, self.name).map(|()| true)
        })
    }

    #[inline]
    pub(super) fn pairs<'t, K: ?Sized, V: ?Sized>(
        &self,
        tx: &'t ReadTx<'_>,
        range: Range,
    ) -> Result<Pairs<'t, K, V>> {
        self.reading(|| {
            let (name, table) = self.find_named(tx)?.unzip();
            let tree =
                table.map_or(BTree { root: None, id: 0 }, |table| catalog::tree_of(table.header));
            Ok(Pairs::new(name.unwrap_or_default(), Cells::new(tx, tree, range)))
        })
    }

    /// It takes the pairs of one leaf at a time.
    pub(super) fn remove_in(&self, tx: &mut Tx<'_>, range: Range) -> Result<u64> {
        self.writing(tx, |tx| {
            let Some(table) = self.find(tx)? else { return Ok(0) };
            let (mut tree, counter) =
                (catalog::tree_of(table.header), counter::own(tx, table.header)?);
            tx.operation(|tx| {
                let mut removed = 0;
                loop {
                    let mut cells = Cells::new(tx, tree, range.clone());
                    let Some(first) = cells.next().transpose()? else { return Ok(removed) };
                    let (mut path, _) = tree.seek(tx, first.key)?;
                    let step = path.steps()[path.steps().len() - 1];
                    let in_leaf = btree::node(tx, step.node())?.count();
                    let rest = cells.take((in_leaf - step.position()).saturating_sub(1));
                    let cells: Vec<_> =
                        [Ok(first)].into_iter().chain(rest).collect::<Result<_>>()?;
                    let (count, bodies) = (
                        cells.len(),
                        Vec::from_iter(cells.iter().filter_map(|it| body::of(it.value))),
                    );
                    if !path.is_found {
                        return Err(btree::bad_node(step.node()));
                    }
                    if count < in_leaf {
                        btree::prepare_leaf(tx, &mut path)?;
                    }
                    self.remove_cells(tx, (&mut tree, counter), (&path, count), &bodies)?;
                    removed += count as u64;
                }
            })
        })
    }

    pub(super) fn try_retain(
        &self,
        tx: &mut Tx<'_>,
        mut keep: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        tx.session()?.check_usable()?;
        tx.operation(|tx| {
            let mut low = Unbounded;
            loop {
                let mut unwanted = None;
                for pair in self.pairs::<[u8], [u8]>(tx, (low, Unbounded))? {
                    let (key, value) = pair?;
                    if !keep(key, value)? {
                        unwanted = Some(key.to_vec());
                        break;
                    }
                }
                let Some(key) = unwanted else { return Ok(()) };
                self.remove(tx, &key)?;
                low = Excluded(key);
            }
        })
    }

    #[inline]
    fn remove_cells(
        &self,
        tx: &mut Tx<'_>,
        (tree, counter): (&mut BTree, Offset),
        (path, count): (&btree::Path, usize),
        bodies: &[Body],
    ) -> Result<()> {
        catalog::change_tree(tx, (self.name, tree), |tx, tree| {
            btree::remove(tx, tree, path, count)
        })?;
        bodies.iter().try_for_each(|&body| tx.free_target(body::target(body)))?;
        counter::add(tx, counter, -(count as i64))
    }

    /// The catalog changes last, so that running out of space changes nothing.
    #[cold]
    fn create_with(&self, tx: &mut Tx<'_>, pair: Option<(&[u8], &[u8])>) -> Result<()> {
        let names = self.types.names();
        if let Some(long) = names.iter().find(|name| name.len() > MAX_TYPE_LEN) {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("the type {long} is longer than {MAX_TYPE_LEN} bytes"),
            ));
        }
        tx.operation(|tx| {
            let mut tree =
                BTree { root: None, id: tx.engine().header.random().max(CATALOG_ID + 1) };
            if let Some((key, value)) = pair {
                let (cell, (path, _)) =
                    (Cell { key, value: body::place(tx, value)? }, tree.seek(tx, key)?);
                btree::put(tx, &mut tree, &path, cell)?;
            }
            let mut counters = [Offset(0); COUNTERS];
            for (number, at) in counters.iter_mut().enumerate() {
                *at = counter::create(tx, (number == 0 && pair.is_some()).into())?;
            }
            let header = Header {
                root: tree.root.unwrap_or_default(),
                id: tree.id,
                counters,
                types: 0,
                key_type_len: 0,
            };
            catalog::put(tx, self.name, &header.describe([&names[0], &names[1]]))
        })
    }

    /// Its descriptor, if it exists, and its name where that lies.
    #[inline]
    fn find_named<'t>(&self, tx: &'t ReadTx<'_>) -> Result<Option<(&'t [u8], Descriptor<'t>)>> {
        let Some(cell) = catalog::open(tx)?.get_cell(tx, self.name)? else {
            return check_name(self.name).map(|()| None);
        };
        let table = catalog::parse(cell.value)?;
        match self.types.hash().is_none_or(|hash| hash == table.header.types) {
            true => Ok(Some((cell.key, table))),
            false => Err(self.types.mismatch(self.name, table)),
        }
    }

    #[inline]
    fn find<'t>(&self, tx: &'t ReadTx<'_>) -> Result<Option<Descriptor<'t>>> {
        Ok(self.find_named(tx)?.map(|(_, table)| table))
    }

    /// One that does not exist is empty.
    #[inline]
    fn tree(&self, tx: &ReadTx<'_>) -> Result<BTree> {
        Ok(self
            .find(tx)?
            .map_or(BTree { root: None, id: 0 }, |table| catalog::tree_of(table.header)))
    }

    #[inline(always)]
    fn reading<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        read().map_err(|error| about(self.name, error))
    }

    #[inline(always)]
    fn writing<'s, T>(
        &self,
        tx: &mut Tx<'s>,
        write: impl FnOnce(&mut Tx<'s>) -> Result<T>,
    ) -> Result<T> {
        tx.session()?.check_usable()?;
        write(tx).map_err(|error| about(self.name, error))
    }
}

fn info<'t>(tx: &'t ReadTx<'_>, name: &'t [u8], table: Descriptor<'t>) -> Result<TableInfo<'t>> {
    let [key_type, value_type] = catalog::types(table)?;
    Ok(TableInfo { name, key_type, value_type, len: counter::total(tx, table.header)? })
}

impl fmt::Debug for RawTable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RawTable({})", quoted(self.name))
    }
}
