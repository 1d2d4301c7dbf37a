//! Walking an index in order.

use std::fmt;
use std::iter::FusedIterator;

use super::index::bad_node;
use crate::format::Tree;
use crate::format::node::{Cell, Node};
use crate::{ReadTx, Result};

/// Names in ascending order of their bytes. It ends after an error.
pub struct Names<'t>(Cells<'t>);

impl<'t> Iterator for Names<'t> {
    type Item = Result<&'t [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map(|(name, _)| name))
    }
}

impl FusedIterator for Names<'_> {}

impl fmt::Debug for Names<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Names").finish_non_exhaustive()
    }
}

/// Goes down from the root for each leaf. The key sought only ever grows, so this ends whatever
/// shape a damaged index has.
pub(crate) struct Cells<'t> {
    tx: &'t ReadTx<'t>,
    tree: Tree,
    prefix: Vec<u8>,
    /// The leaf being read, and the position of its next cell.
    leaf: Option<(Node<'t>, usize)>,
    /// The least key of the leaves after it, if there are any.
    beyond: Option<Vec<u8>>,
}

impl<'t> Cells<'t> {
    pub(crate) fn names(self) -> Names<'t> {
        Names(self)
    }

    fn enter(&mut self, key: &[u8]) -> Result<()> {
        let mut beyond = None;
        let leaf = self.tx.descend(self.tree, key, |step, node| {
            if step.position < node.slots.len() {
                beyond = Some((step.node, node.key(step.position)));
            }
        })?;
        self.leaf = leaf.map(|(_, leaf)| (leaf, leaf.search(key).unwrap_or_else(|next| next)));
        self.beyond = match beyond {
            Some((node, bound)) if bound <= key => return Err(bad_node(node)),
            Some((_, bound)) if bound.starts_with(&self.prefix) => Some(bound.to_vec()),
            _ => None,
        };
        Ok(())
    }
}

impl<'t> Iterator for Cells<'t> {
    type Item = Result<Cell<'t>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((leaf, position)) =
                self.leaf.take().filter(|(leaf, at)| *at < leaf.slots.len())
            {
                if !leaf.key(position).starts_with(&self.prefix) {
                    self.beyond = None;
                    return None;
                }
                self.leaf = Some((leaf, position + 1));
                return Some(Ok((leaf.key(position), leaf.value(position))));
            }
            let key = self.beyond.take()?;
            if let Err(error) = self.enter(&key) {
                self.leaf = None;
                return Some(Err(error));
            }
        }
    }
}

impl ReadTx<'_> {
    /// The cells of `tree` whose keys start with `prefix` and are no less than `first`.
    pub(crate) fn cells(&self, tree: Tree, prefix: &[u8], first: &[u8]) -> Cells<'_> {
        let beyond = Some(first.max(prefix).to_vec());
        Cells { tx: self, tree, prefix: prefix.to_vec(), leaf: None, beyond }
    }
}
