//! Changing an index.
//!
//! A node with room is patched, and only the changed bytes are logged. One without is replaced by
//! new nodes, so that everything that can run out of space happens before anything old changes.
//! Removing a key never allocates.

use std::ops::Range;

use super::index::{Path, Step, anchor_range, node_target};
use crate::format::checksum::word_sum;
use crate::format::geometry::{ANCHOR, anchor_word_at};
use crate::format::node::{self, Cell, HEADER, Header, NODE, SLOT, Slot};
use crate::format::word::TableWord;
use crate::format::{Kind, Offset, PAGE, Tree};
use crate::tx::{Fill, Part};
use crate::{Result, Tx};

/// A change to one node: a new cell at a position, and a new child just before it.
struct Change {
    cell: Option<(Vec<u8>, Offset)>,
    child: Option<Offset>,
}

/// The edits of one node, which keep its sum right.
struct Patch<'a, 's> {
    tx: &'a mut Tx<'s>,
    at: Offset,
    header: Header,
}

impl<'a, 's> Patch<'a, 's> {
    /// `header` is the node's own.
    fn new(tx: &'a mut Tx<'s>, at: Offset, mut header: Header) -> Self {
        header.sum = header.sum.wrapping_sub(word_sum(&bytemuck::bytes_of(&header)[8..], 8));
        Self { tx, at, header }
    }

    fn edit(&mut self, range: Range<usize>, change: impl FnOnce(&mut [u8])) -> Result<()> {
        let start = range.start / 8 * 8;
        let words =
            self.tx.edit_target(node_target(self.at), start..range.end.next_multiple_of(8))?;
        let before = word_sum(words, start);
        change(&mut words[range.start - start..range.end - start]);
        self.header.sum = self.header.sum.wrapping_sub(before).wrapping_add(word_sum(words, start));
        Ok(())
    }

    /// There is room, and `key` starts with the node's prefix.
    fn insert(&mut self, position: usize, key: &[u8], value: Offset) -> Result<()> {
        let end = usize::from(self.header.cells_at);
        let at = end - 8 - key.len();
        self.edit(at..end, |cell| {
            cell[..8].copy_from_slice(&value.0.to_le_bytes());
            cell[8..].copy_from_slice(key);
        })?;
        let slot = Slot { head: self.header.head(key), at: at as u16, key_len: key.len() as u16 };
        self.edit(HEADER + SLOT * position..self.header.slots_end() + SLOT, |slots| {
            slots.copy_within(..slots.len() - SLOT, SLOT);
            slots[..SLOT].copy_from_slice(bytemuck::bytes_of(&slot));
        })?;
        self.header.count += 1;
        self.header.cells_at = at as u16;
        self.header.live += (end - at) as u16;
        Ok(())
    }

    fn remove(&mut self, position: usize, slot: Slot) -> Result<()> {
        self.edit(HEADER + SLOT * position..self.header.slots_end(), |slots| {
            slots.copy_within(SLOT.., 0);
        })?;
        self.header.count -= 1;
        self.header.live = self.header.live.saturating_sub(slot.key_len.saturating_add(8));
        Ok(())
    }

    /// Sets the offset in the cell of `slot`, or without one the first child.
    fn point(&mut self, slot: Option<Slot>, to: Offset) -> Result<()> {
        match slot.map(|slot| usize::from(slot.at)) {
            Some(at) => {
                self.edit(at..at + 8, |value| value.copy_from_slice(&to.0.to_le_bytes()))?
            }
            None => self.header.first = to,
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        let Self { tx, at, mut header } = self;
        header.sum = header.sum.wrapping_add(word_sum(&bytemuck::bytes_of(&header)[8..], 8));
        tx.edit_target(node_target(at), ..HEADER)?.copy_from_slice(bytemuck::bytes_of(&header));
        Ok(())
    }
}

impl Tx<'_> {
    /// Makes `key`, for which `path` was sought, lead to `value`.
    pub(super) fn index_set(&mut self, path: &Path, key: &[u8], value: Offset) -> Result<()> {
        let Some((&leaf, above)) = path.steps().split_last() else {
            let root = self.new_node(0, Offset(0), &[(key, value)])?;
            return self.set_index_root(path.tree, Some(root));
        };
        if path.found.is_some() {
            let node = self.node(leaf.node)?;
            let (header, slot) = (*node.header, node.slots[leaf.position]);
            let mut patch = Patch::new(self, leaf.node, header);
            patch.point(Some(slot), value)?;
            return patch.finish();
        }

        let mut replaced = Vec::new();
        let mut rising = self.change(leaf, Some((key, value)), None, &mut replaced)?;
        for &step in above.iter().rev() {
            let Some(Change { cell, child }) = rising else { break };
            let cell = cell.as_ref().map(|(key, right)| (&key[..], *right));
            rising = self.change(step, cell, child, &mut replaced)?;
        }
        if let Some(Change { cell, child }) = rising {
            let mut root = child.unwrap_or(path.steps()[0].node);
            if let Some((key, right)) = cell {
                root = self.new_node(self.node(root)?.header.level + 1, root, &[(&key, right)])?;
            }
            self.set_index_root(path.tree, Some(root))?;
        }
        replaced.into_iter().try_for_each(|node| self.free_node(node))
    }

    /// Changes the node of `step` where it is, or else makes new nodes and returns the change that
    /// its parent needs.
    fn change(
        &mut self,
        step: Step,
        cell: Option<Cell<'_>>,
        child: Option<Offset>,
        replaced: &mut Vec<Offset>,
    ) -> Result<Option<Change>> {
        let (node, position) = (self.node(step.node)?, step.position);
        let header = *node.header;
        let free = usize::from(header.cells_at).saturating_sub(header.slots_end());
        // Keys that arrive in order leave a leaf with some room, or the next one among them would
        // split it.
        let is_append = header.level == 0 && position == node.slots.len() && position > 0;
        let is_filled = is_append
            && node.slots[position - 1].at == header.cells_at
            && header.packed_len() > node.len() * 7 / 8;
        let fits = |(key, _): Cell<'_>| {
            node::footprint(key) <= free && key.starts_with(header.prefix()) && !is_filled
        };
        if cell.is_none_or(fits) {
            let child_slot = position.checked_sub(1).map(|before| node.slots[before]);
            let mut patch = Patch::new(self, step.node, header);
            child.map_or(Ok(()), |child| patch.point(child_slot, child))?;
            cell.map_or(Ok(()), |(key, value)| patch.insert(position, key, value))?;
            return patch.finish().map(|()| None);
        }

        let (mut cells, mut first): (Vec<Cell<'_>>, _) = (node.cells().collect(), header.first);
        if let Some(child) = child {
            *position.checked_sub(1).map_or(&mut first, |before| &mut cells[before].1) = child;
        }
        cells.splice(position..position, cell);
        let (level, packed) = (header.level, node::packed_len(&cells));
        let had_room = cell.is_some_and(|(key, _)| node::footprint(key) <= free);
        if !is_filled && (packed <= node.len() * 7 / 8 || had_room) {
            let bytes = node::build(node.len(), level, first, &cells);
            return self.rewrite_node(step.node, &bytes).map(|()| None);
        }

        // The whole gap goes to the new leaf, or keys that arrive in descending order would get a
        // leaf each.
        if is_append {
            let separator = [cells[position - 1].0, &[0]].concat();
            let right = self.new_node(0, Offset(0), &cells[position..])?;
            return Ok(Some(Change { cell: Some((separator, right)), child: None }));
        }
        replaced.push(step.node);
        if cells.len() < 4 {
            return Ok(Some(Change {
                cell: None,
                child: Some(self.new_node(level, first, &cells)?),
            }));
        }
        let mut left_len = HEADER;
        let half = cells.iter().position(|(key, _)| {
            left_len += node::footprint(key);
            left_len > packed / 2
        });
        let (left, right) = cells.split_at(half.unwrap_or(0).clamp(1, cells.len() - 2));
        let (separator, right) = match level {
            0 => (
                node::separator(left[left.len() - 1].0, right[0].0),
                self.new_node(0, Offset(0), right)?,
            ),
            _ => (right[0].0, self.new_node(level, right[0].1, &right[1..])?),
        };
        let left = self.new_node(level, first, left)?;
        Ok(Some(Change { cell: Some((separator.to_vec(), right)), child: Some(left) }))
    }

    /// Removes the key that `path` found.
    pub(super) fn index_remove(&mut self, path: &Path) -> Result<()> {
        let Some((&leaf, above)) = path.steps().split_last() else { return Ok(()) };
        let node = self.node(leaf.node)?;
        let (header, slot) = (*node.header, node.slots[leaf.position]);
        if header.count == 1 {
            self.free_node(leaf.node)?;
            return self.drop_child(path.tree, above);
        }
        let mut patch = Patch::new(self, leaf.node, header);
        patch.remove(leaf.position, slot)?;
        let is_sparse = patch.header.packed_len() < NODE / 4;
        patch.finish()?;
        if is_sparse { self.merge_leaf(path.tree, above) } else { Ok(()) }
    }

    /// Joins the leaf at the end of `above` with a neighbour, if one node has room to spare for both.
    fn merge_leaf(&mut self, tree: Tree, above: &[Step]) -> Result<()> {
        let Some((&step, higher)) = above.split_last() else { return Ok(()) };
        let (parent, position) = (self.node(step.node)?, step.position.max(1));
        if parent.slots.is_empty() {
            return Ok(());
        }
        let (left_at, right_at) = (parent.child(position - 1), parent.child(position));
        let (left, right) = (self.node(left_at)?, self.node(right_at)?);
        if left.header.packed_len() + right.header.packed_len() > NODE * 3 / 4 {
            return Ok(());
        }
        let cells: Vec<Cell<'_>> = left.cells().chain(right.cells()).collect();
        let bytes = node::build(left.len(), 0, Offset(0), &cells);
        self.rewrite_node(left_at, &bytes)?;
        self.free_node(right_at)?;
        self.drop_child(tree, &[higher, &[Step { position, ..step }]].concat())
    }

    /// Removes the child at the end of `steps`, and every node that this leaves without one.
    fn drop_child(&mut self, tree: Tree, steps: &[Step]) -> Result<()> {
        for (depth, step) in steps.iter().enumerate().rev() {
            let node = self.node(step.node)?;
            let (header, position) = (*node.header, step.position.saturating_sub(1));
            let Some(&slot) = node.slots.get(position) else {
                self.free_node(step.node)?;
                continue;
            };
            let first = if step.position == 0 { node.value(0) } else { header.first };
            if depth == 0 && header.count == 1 {
                self.free_node(step.node)?;
                return self.set_index_root(tree, Some(first));
            }
            let mut patch = Patch::new(self, step.node, header);
            patch.point(None, first)?;
            patch.remove(position, slot)?;
            return patch.finish();
        }
        self.set_index_root(tree, None)
    }

    fn new_node(&self, level: u8, first: Offset, cells: &[Cell<'_>]) -> Result<Offset> {
        let len = node::packed_len(cells).next_multiple_of(NODE);
        self.place_node(&node::build(len, level, first, cells))
    }

    /// Makes a node of `bytes`, with the sum for its new place.
    pub(super) fn place_node(&self, bytes: &[u8]) -> Result<Offset> {
        let at = self.create_object(Kind::Node, bytes.len() as u64, &[Fill::Bytes(bytes)])?.at;
        let sum = self.edit_part(node_target(at), Part::new(..8))?;
        // SAFETY: the object is new, so nothing borrows from it.
        unsafe { &mut *sum }.copy_from_slice(&node::sum(bytes, at).to_le_bytes());
        self.engine().sound_nodes.insert(at.0 / PAGE);
        Ok(at)
    }

    pub(super) fn rewrite_node(&mut self, at: Offset, bytes: &[u8]) -> Result<()> {
        let node = self.edit_target(node_target(at), ..bytes.len())?;
        node.copy_from_slice(bytes);
        node[..8].copy_from_slice(&node::sum(bytes, at).to_le_bytes());
        Ok(())
    }

    fn free_node(&mut self, node: Offset) -> Result<()> {
        self.session()?.free(node_target(node))
    }

    /// Makes `child` the one that `step` takes.
    pub(super) fn set_child(&mut self, step: Step, child: Offset) -> Result<()> {
        self.change(step, None, Some(child), &mut Vec::new()).map(drop)
    }

    pub(super) fn set_index_root(&mut self, tree: Tree, root: Option<Offset>) -> Result<()> {
        let word = root.map_or(TableWord::Empty, |root| TableWord::Number(root.0));
        let word = word.encode(anchor_word_at(tree));
        self.edit_target(node_target(ANCHOR.at), anchor_range(tree))?.copy_from_slice(&word);
        Ok(())
    }
}
