//! Changing a node where it is. Only the changed bytes are logged, and its sum follows them, so a
//! patch never hides damage that was there before.

use std::borrow::Cow;
use std::ops::Range;

use super::target;
use crate::format::Offset;
use crate::format::checksum::word_sum;
use crate::format::class::MAX_SMALL;
use crate::format::node::{self, Cell, HEADER, Header, Node, SLOT, Slot, Value};
use crate::{Result, Tx};

/// A change to one node: `remove` cells from `at` on give way to `insert`.
#[derive(Default)]
pub(super) struct Splice<'a> {
    pub at: usize,
    pub remove: usize,
    pub insert: Option<(Cow<'a, [u8]>, Value<'a>)>,
    /// Above the leaves, a new place for the child just before those cells.
    pub child: Option<Offset>,
}

impl Splice<'_> {
    #[inline]
    pub(super) fn cell(&self) -> Option<Cell<'_>> {
        self.insert.as_ref().map(|(key, value)| Cell { key, value: *value })
    }

    #[inline]
    fn removed_len(&self, node: Node<'_>) -> usize {
        node.slots[self.at..][..self.remove].iter().map(|&slot| node.header.cell_len(slot)).sum()
    }

    /// The size that `node` would have afterwards, with no gaps.
    #[inline]
    pub(super) fn packed_len(&self, node: Node<'_>) -> usize {
        let removed = self.removed_len(node) + SLOT * self.remove;
        (node.header.packed_len() + self.cell().map_or(0, |cell| cell.footprint()))
            .saturating_sub(removed)
    }

    /// The cells of `node` afterwards, and its header's `first`.
    pub(super) fn cells<'t>(&'t self, node: Node<'t>) -> (u64, Vec<Cell<'t>>) {
        let (mut first, mut cells) = (node.header.first, Vec::with_capacity(2 * node.count() + 2));
        cells.extend(node.cells());
        match (self.child, self.at.checked_sub(1)) {
            (Some(child), Some(before)) => cells[before].value = Value::Link(child),
            (Some(child), None) => first = child.0,
            (None, _) => {}
        }
        cells.splice(self.at..self.at + self.remove, self.cell());
        (first, cells)
    }
}

/// What a splice needs to know of a node that has room for it.
pub(super) struct Patch {
    header: Header,
    /// The node is an extent, which each later load would have to join from its edited parts.
    is_large: bool,
    removed_len: usize,
    /// The cell whose place the new one takes, and whether it has the same key.
    replaced: Option<(Slot, bool)>,
    /// The cell that links to the splice's child, unless that is the first.
    child_at: Option<usize>,
    /// All the slots, if the new key makes the node's prefix shorter, and that prefix's length.
    reheaded: Option<(Vec<Slot>, u8)>,
}

impl Patch {
    /// It says no if the new cell fits neither the gap nor the place of the old one.
    #[inline]
    pub(super) fn plan(node: Node<'_>, splice: &Splice<'_>) -> Option<Self> {
        let (header, removed_len) = (*node.header, splice.removed_len(node));
        let child_at = splice.at.checked_sub(1).map(|before| node.slots[before].at.into());
        let is_large = node.bytes.len() as u64 > MAX_SMALL;
        let mut patch =
            Self { header, is_large, removed_len, replaced: None, child_at, reheaded: None };
        let Some(cell) = splice.cell() else { return Some(patch) };
        let gap = usize::from(header.cells_at).saturating_sub(header.slots_end());
        if splice.remove == 1 && removed_len == cell.len() {
            patch.replaced = Some((node.slots[splice.at], node.key(splice.at) == cell.key));
        } else if cell.footprint() > gap + SLOT * splice.remove {
            return None;
        }
        let shared = node::common_prefix(header.prefix(), cell.key);
        if shared < header.prefix().len() {
            let shorter = Header { prefix_len: shared as u8, ..header };
            let slots =
                node.cells().zip(node.slots).map(|(cell, old)| shorter.slot(&cell, old.at.into()));
            patch.reheaded = Some((slots.collect(), shorter.prefix_len));
        }
        Some(patch)
    }

    #[inline]
    pub(super) fn apply(self, tx: &mut Tx<'_>, at: Offset, splice: &Splice<'_>) -> Result<()> {
        if self.is_large {
            tx.edit_target(target(at), ..)?;
        }
        let mut header = self.header;
        let mut sum = header.sum.wrapping_sub(header_sum(&header));
        let mut edit = |range: Range<usize>, change: &mut dyn FnMut(&mut [u8])| {
            let start = range.start / 8 * 8;
            let words = tx.edit_target(target(at), start..range.end.next_multiple_of(8))?;
            sum = sum.wrapping_sub(word_sum(words, start));
            change(&mut words[range.start - start..range.end - start]);
            sum = sum.wrapping_add(word_sum(words, start));
            Result::<_>::Ok(())
        };
        let slot_at = |position| HEADER + SLOT * position;
        match (splice.child, self.child_at) {
            (Some(child), Some(cell)) => {
                edit(cell..cell + 8, &mut |to| to.copy_from_slice(&child.0.to_le_bytes()))?
            }
            (Some(child), None) => header.first = child.0,
            (None, _) => {}
        }
        if let Some((slots, prefix_len)) = &self.reheaded {
            edit(HEADER..header.slots_end(), &mut |to| {
                to.copy_from_slice(bytemuck::cast_slice(slots))
            })?;
            header.prefix_len = *prefix_len;
        }
        let mut slot = None;
        if let Some(cell) = splice.cell() {
            let start = self.replaced.map_or_else(
                || usize::from(header.cells_at) - cell.len(),
                |(old, _)| old.at.into(),
            );
            let keeps_key = self.replaced.is_some_and(|(_, is_same)| is_same);
            let written = if keeps_key { Cell { key: &[], ..cell } } else { cell };
            // A cell that ends the gap may cover slots that are being removed, so those go first.
            slot = Some((header.slot(&cell, start), written, start));
            header.cells_at = header.cells_at.min(start as u16);
            header.live += cell.len() as u16;
        }
        let count = usize::from(header.count) - splice.remove + usize::from(slot.is_some());
        let new_slot = slot.as_ref().map_or(&[][..], |(slot, ..)| bytemuck::bytes_of(slot));
        let is_unchanged =
            self.replaced.is_some_and(|(old, _)| bytemuck::bytes_of(&old) == new_slot)
                && self.reheaded.is_none();
        if !is_unchanged && (splice.remove > 0 || slot.is_some()) {
            let end = if count == header.count.into() {
                splice.at + 1
            } else {
                count.max(header.count.into())
            };
            let rest = SLOT * splice.remove..SLOT * (end.min(header.count.into()) - splice.at);
            edit(slot_at(splice.at)..slot_at(end), &mut |slots| {
                slots.copy_within(rest.clone(), new_slot.len());
                slots[..new_slot.len()].copy_from_slice(new_slot);
            })?;
        }
        if let Some((_, cell, start)) = slot {
            edit(start..start + cell.len(), &mut |to| cell.write(to))?;
        }
        (header.count, header.live) =
            (count as u16, header.live.saturating_sub(self.removed_len as u16));
        header.sum = sum.wrapping_add(header_sum(&header));
        tx.edit_target(target(at), ..CHANGING)?
            .copy_from_slice(&bytemuck::bytes_of(&header)[..CHANGING]);
        Ok(())
    }
}

/// The bytes of a header that a patch can change: all but those of the prefix.
const CHANGING: usize = std::mem::offset_of!(Header, prefix);

#[inline]
fn header_sum(header: &Header) -> u64 {
    word_sum(&bytemuck::bytes_of(header)[8..CHANGING], 8)
}
