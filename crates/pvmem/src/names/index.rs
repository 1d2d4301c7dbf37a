//! The three indexes, each a tree that links names to their entries.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Bound::Included;

use crate::btree::{self, BTree, Cells, prefix_end};
use crate::format::geometry::anchor_word_at;
use crate::format::node::{Cell, Value};
use crate::format::{Offset, Tree};
use crate::{ReadTx, Result, Tx};

/// The way to where a name is or would be.
pub(super) struct Path {
    tree: Tree,
    pub btree: BTree,
    pub steps: btree::Path,
    /// What the name leads to, if it is there.
    pub found: Option<Offset>,
}

impl Path {
    /// Runs `change` on the index, which has not changed since the path was sought.
    #[inline]
    pub(super) fn change<'s, T>(
        &self,
        tx: &mut Tx<'s>,
        change: impl FnOnce(&mut Tx<'s>, &mut BTree) -> Result<T>,
    ) -> Result<T> {
        self.btree.change_anchored(tx, anchor_word_at(self.tree), change)
    }
}

#[inline]
pub(crate) fn open(tx: &ReadTx<'_>, tree: Tree) -> Result<BTree> {
    BTree::anchored(tx, anchor_word_at(tree), 0)
}

/// The leaves of an index hold only links.
#[inline]
fn link(value: Value<'_>) -> Offset {
    if let Value::Link(entry) = value { entry } else { Offset(0) }
}

#[inline]
pub(super) fn lookup(tx: &ReadTx<'_>, tree: Tree, key: &[u8]) -> Result<Option<Offset>> {
    Ok(open(tx, tree)?.get(tx, key)?.map(link))
}

pub(super) fn seek(tx: &ReadTx<'_>, tree: Tree, key: &[u8]) -> Result<Path> {
    let btree = open(tx, tree)?;
    let (steps, found) = btree.seek(tx, key)?;
    Ok(Path { tree, btree, steps, found: found.map(link) })
}

/// Makes `key`, for which `path` was sought, lead to `entry`.
pub(super) fn set(tx: &mut Tx<'_>, path: &Path, key: &[u8], entry: Offset) -> Result<()> {
    path.change(tx, |tx, tree| btree::put(tx, tree, &path.steps, Cell::link(key, entry)))
}

/// Removes the key that `path` found.
pub(super) fn remove(tx: &mut Tx<'_>, path: &Path) -> Result<()> {
    path.change(tx, |tx, tree| btree::remove(tx, tree, &path.steps, 1))
}

/// Seeks `key`, which is there, and removes it.
pub(super) fn remove_key(tx: &mut Tx<'_>, tree: Tree, key: &[u8]) -> Result<()> {
    remove(tx, &seek(tx, tree, key)?)
}

/// Keys and their entries, in order. It ends after an error, unless it goes [past damage](Names::past_damage).
pub(crate) struct Links<'t>(Option<Result<Cells<'t>>>);

/// The keys of `tree` that start with `prefix` and are no less than `first`.
pub(crate) fn cells<'t>(tx: &'t ReadTx<'_>, tree: Tree, prefix: &[u8], first: &[u8]) -> Links<'t> {
    let range = (Included(first.max(prefix).to_vec()), prefix_end(prefix));
    Links(Some(open(tx, tree).map(|tree| Cells::new(tx, tree, range))))
}

impl<'t> Links<'t> {
    pub(crate) fn names(self) -> Names<'t> {
        Names { links: self, listed: 0 }
    }
}

impl<'t> Iterator for Links<'t> {
    type Item = Result<(&'t [u8], Offset)>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.0.as_mut()? {
            Ok(cells) => Some(cells.next()?.map(|cell| (cell.key, link(cell.value)))),
            Err(_) => self.0.take()?.err().map(Err),
        }
    }
}

/// Names in ascending order of their bytes. It ends after an error.
pub struct Names<'t> {
    links: Links<'t>,
    /// How many it has given, which wraps around.
    listed: u8,
}

impl Names<'_> {
    /// Has it go on after a damaged node of the index. The error then says which names that hides.
    #[must_use]
    pub fn past_damage(mut self) -> Self {
        self.links.0.iter_mut().flatten().for_each(Cells::go_past_damage);
        self
    }
}

impl<'t> Iterator for Names<'t> {
    type Item = Result<&'t [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        // Most callers go on to each name's entry, and those lie anywhere in the store.
        const AHEAD: usize = 4;
        let Self { links, listed } = self;
        if let Some(Ok(cells)) = &links.0 {
            let (tx, soon) = (cells.tx(), cells.peek(AHEAD));
            soon.into_iter().for_each(|cell| tx.prefetch_at(link(cell.value), 0..256));
            *listed = listed.wrapping_add(1);
            if *listed == 0 {
                tx.engine().home.expect_scan();
            }
        }
        Some(links.next()?.map(|(name, _)| name))
    }
}

impl FusedIterator for Names<'_> {}

impl fmt::Debug for Names<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Names").finish_non_exhaustive()
    }
}
