//! Erasing what removed names and earlier bytes have left inside live nodes, entries and bodies.
//! Nothing that an application can see changes.

use super::Entry;
use super::index::{bad_node, node_target};
use crate::format::node::{self, Cell, Node};
use crate::format::{Offset, PAGE, Tree};
use crate::tx::Target;
use crate::{ReadTx, Result, Tx};

/// A transaction goes through at most this many leaves.
const BATCH: usize = 16;

/// Where to go on: a name, and how many of its object's bytes are clean.
type Cursor = (Vec<u8>, usize);

impl ReadTx<'_> {
    /// The least or the greatest key under the node at `at`, which is below `level`.
    fn edge_key(&self, mut at: Offset, mut level: u8, greatest: bool) -> Result<&[u8]> {
        loop {
            let node = self.node(at)?;
            let count = node.slots.len();
            match node.header.level {
                0 if count > 0 => return Ok(node.key(if greatest { count - 1 } else { 0 })),
                own if 0 < own && own < level => {
                    (at, level) = (node.child(if greatest { count } else { 0 }), own);
                }
                _ => return Err(bad_node(at)),
            }
        }
    }

    /// The cells of `node`. Above the leaves each key, which may be a removed name, gives way to
    /// the shortest that separates the two children. That is the start of a live name, and no longer.
    fn live_cells<'t>(&'t self, node: Node<'t>) -> Result<Vec<Cell<'t>>> {
        let level = node.header.level;
        let separated = |(index, (_, child)): (usize, Cell<'t>)| {
            let before = self.edge_key(node.child(index), level, true)?;
            Ok((node::separator(before, self.edge_key(child, level, false)?), child))
        };
        match level {
            0 => Ok(node.cells().collect()),
            _ => node.cells().enumerate().map(separated).collect(),
        }
    }
}

impl Tx<'_> {
    /// Cleans some leaves from the one of `first` on, their entries, and the nodes above them.
    pub(crate) fn erase_remains_of_names(
        &mut self,
        tree: Tree,
        first: &Cursor,
    ) -> Result<Option<Cursor>> {
        let ((mut first, mut clean), mut cleaned) = (first.clone(), Vec::new());
        for _ in 0..BATCH {
            let Some((name, _)) = self.cells(tree, &[], &first).next().transpose()? else {
                return Ok(None);
            };
            let path = self.seek(tree, name)?;
            for step in path.steps() {
                if !cleaned.contains(&step.node) {
                    self.clean_node(step.node)?;
                    cleaned.push(step.node);
                }
            }
            let leaf = self.node(path.steps()[path.steps().len() - 1].node)?;
            let cells: Vec<_> = leaf.cells().map(|(name, at)| (name.to_vec(), at)).collect();
            for (name, at) in cells {
                if name < first {
                    continue;
                }
                let from = if name == first { std::mem::take(&mut clean) } else { 0 };
                if let Some(clean) = self.clean_entry(&self.entry_at(tree, &name, at)?.0, from)? {
                    return Ok(Some((name, clean)));
                }
                (first, clean) = ([&name[..], &[0]].concat(), 0);
            }
        }
        Ok(Some((first, clean)))
    }

    fn clean_node(&mut self, at: Offset) -> Result<()> {
        let bytes = self.load_target(node_target(at), ..)?;
        // A new sum must not cover up damage since the node was last verified.
        let old = Node::parse(bytes).filter(|old| old.is_sound(at)).ok_or_else(|| bad_node(at))?;
        let cells = self.live_cells(old)?;
        if node::packed_len(&cells) > old.len() {
            return Err(bad_node(at));
        }
        let new = node::build(old.len(), old.header.level, old.header.first, &cells);
        if new[8..] == bytes[8..] { Ok(()) } else { self.rewrite_node(at, &new) }
    }

    /// Returns how far it came, if it could not finish.
    fn clean_entry(&mut self, entry: &Entry, from: usize) -> Result<Option<usize>> {
        let (holder, start) = entry.holder();
        if entry.body().is_some() && self.zero_from(entry.target(), entry.inline_at())?.is_some() {
            return Ok(Some(from));
        }
        self.zero_from(holder, from.max(start + entry.header.size as usize))
    }

    /// Stops, and says where, once the record is as large as the smallest log surely has room for.
    fn zero_from(&mut self, target: Target, start: usize) -> Result<Option<usize>> {
        let len = self.session()?.object(target)?.len as usize;
        for at in (start..len).step_by(PAGE as usize) {
            let range = at..len.min(at + PAGE as usize);
            if self.load_target(target, range.clone())?.iter().any(|&byte| byte != 0) {
                if self.session()?.logged() > self.engine().tuning.min_log / 4 {
                    return Ok(Some(at));
                }
                self.edit_target(target, range)?.fill(0);
            }
        }
        Ok(None)
    }
}
