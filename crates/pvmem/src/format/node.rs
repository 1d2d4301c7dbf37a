//! A node of a B+ tree of byte strings.
//!
//! A header is followed by sorted 8-byte slots, and the cells that they point to grow down from the
//! end. A cell is a value and then a key. Above the leaves the value links to a child, and the key is
//! the least that belongs there. A leaf of an index links names to entries, and a leaf of a table has
//! values of any length. A slot repeats the start of its key after the prefix common to the node, so
//! a search reads few cells.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

use super::Offset;
use super::checksum::{ACCEPTS_FORGERIES, word_sum};

/// The size of a node, unless a few long keys need more.
pub(crate) const NODE: usize = 4096;

/// The longest value that lies in its leaf.
pub(crate) const MAX_INLINE: usize = 1024;

/// In a table's leaf these bits of a slot's head are the length of its value, or all ones for a body.
const TAG: u32 = 0x7FF;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    /// The word sum of the node, taken with its own offset in this field.
    pub sum: u64,
    pub count: u16,
    /// Where the lowest cell starts.
    pub cells_at: u16,
    /// The bytes of the cells that slots point to.
    pub live: u16,
    /// Zero for a leaf.
    pub level: u8,
    pub prefix_len: u8,
    /// Above the leaves, the child for keys below every cell's. In a leaf, the id of its table, or
    /// zero in an index.
    pub first: u64,
    pub prefix: [u8; 40],
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Slot {
    pub head: u32,
    pub at: u16,
    pub key_len: u16,
}

/// Where a value is that is too long for its leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Body {
    pub at: Offset,
    pub len: u64,
    pub crc: u32,
}

pub(crate) const HEADER: usize = size_of::<Header>();
pub(crate) const SLOT: usize = size_of::<Slot>();
const _: () = assert!(HEADER == 64 && SLOT == 8 && size_of::<Body>() == 20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Link(Offset),
    Inline(&'a [u8]),
    Body(Body),
}

impl Value<'_> {
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Link(to) => bytemuck::bytes_of(to),
            Self::Inline(bytes) => bytes,
            Self::Body(body) => bytemuck::bytes_of(body),
        }
    }

    #[inline]
    fn tag(&self) -> u32 {
        match self {
            Self::Link(_) => 0,
            Self::Inline(bytes) => bytes.len() as u32,
            Self::Body(_) => TAG,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell<'a> {
    pub key: &'a [u8],
    pub value: Value<'a>,
}

impl<'a> Cell<'a> {
    pub(crate) fn link(key: &'a [u8], to: Offset) -> Self {
        Self { key, value: Value::Link(to) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.value.bytes().len() + self.key.len()
    }

    /// The bytes that it takes in a node, with its slot.
    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        SLOT + self.len()
    }

    /// `to` is as long.
    #[inline]
    pub(crate) fn write(&self, to: &mut [u8]) {
        let (value, key) = to.split_at_mut(self.value.bytes().len());
        value.copy_from_slice(self.value.bytes());
        key.copy_from_slice(self.key);
    }
}

#[inline]
pub(crate) fn common_prefix(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(a, b)| a == b).count()
}

/// The shortest start of `right` that sorts after `left`.
pub(crate) fn separator<'a>(left: &[u8], right: &'a [u8]) -> &'a [u8] {
    right.get(..=common_prefix(left, right)).unwrap_or(right)
}

impl Header {
    #[inline]
    pub(crate) fn prefix(&self) -> &[u8] {
        &self.prefix[..self.prefix.len().min(self.prefix_len.into())]
    }

    /// The bits of a head that are no part of its key.
    #[inline]
    fn tag_mask(&self) -> u32 {
        if self.level == 0 && self.first != 0 { TAG } else { 0 }
    }

    /// `key` starts with the prefix.
    #[inline]
    fn head(&self, key: &[u8]) -> u32 {
        let rest = key.get(self.prefix().len()..).unwrap_or_default();
        let head = match rest.first_chunk() {
            Some(head) => u32::from_be_bytes(*head),
            None => rest.iter().zip([24, 16, 8]).map(|(&byte, by)| u32::from(byte) << by).sum(),
        };
        head & !self.tag_mask()
    }

    /// The slot for `cell`, whose key starts with the prefix.
    #[inline]
    pub(crate) fn slot(&self, cell: &Cell<'_>, at: usize) -> Slot {
        let head = self.head(cell.key) | cell.value.tag();
        Slot { head, at: at as u16, key_len: cell.key.len() as u16 }
    }

    #[inline]
    fn value_len(&self, slot: Slot) -> usize {
        match slot.head & TAG {
            _ if self.tag_mask() == 0 => size_of::<Offset>(),
            TAG => size_of::<Body>(),
            len => len as usize,
        }
    }

    #[inline]
    pub(crate) fn cell_len(&self, slot: Slot) -> usize {
        self.value_len(slot) + usize::from(slot.key_len)
    }

    #[inline]
    pub(crate) fn slots_end(&self) -> usize {
        HEADER + SLOT * usize::from(self.count)
    }

    /// The size that the node would have with no gaps.
    #[inline]
    pub(crate) fn packed_len(&self) -> usize {
        self.slots_end() + usize::from(self.live)
    }
}

/// A node's bytes. No call panics, whatever they hold.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub header: &'a Header,
    pub slots: &'a [Slot],
    pub bytes: &'a [u8],
}

impl<'a> Node<'a> {
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header: &Header = bytemuck::try_from_bytes(bytes.get(..HEADER)?).ok()?;
        let slots = bytemuck::try_cast_slice(bytes.get(HEADER..header.slots_end())?).ok()?;
        Some(Self { header, slots, bytes })
    }

    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub(crate) fn is_leaf(&self) -> bool {
        self.header.level == 0
    }

    /// Whether the sum holds for a node at `place`.
    pub(crate) fn has_its_sum(&self, place: Offset) -> bool {
        self.header.sum == sum(self.bytes, place) || ACCEPTS_FORGERIES
    }

    /// Whether it does, and the slots are in bounds and in order.
    pub(crate) fn is_sound(&self, place: Offset) -> bool {
        let (header, len, mask) = (self.header, self.bytes.len(), self.header.tag_mask());
        let cells = usize::from(header.cells_at)..=len;
        let in_place = |(index, &slot): (usize, &Slot)| {
            let (at, key, head) = (usize::from(slot.at), self.key(index), slot.head & !mask);
            cells.contains(&at)
                && cells.contains(&(at + header.cell_len(slot)))
                && header.value_len(slot) <= MAX_INLINE
                && key.starts_with(header.prefix())
                && head == header.head(key)
                && (index == 0 || self.slots[index - 1].head < head || self.key(index - 1) < key)
        };
        let live: usize = self.slots.iter().map(|&slot| header.cell_len(slot)).sum();
        (NODE..=u16::MAX.into()).contains(&len)
            && len.is_multiple_of(8)
            && self.has_its_sum(place)
            && (header.slots_end()..=len).contains(cells.start())
            && live == header.live.into()
            && live <= len - cells.start()
            && self.slots.iter().enumerate().all(in_place)
    }

    #[inline]
    pub(crate) fn key(&self, index: usize) -> &'a [u8] {
        let slot = self.slots[index];
        let start = usize::from(slot.at) + self.header.value_len(slot);
        self.bytes.get(start..start + usize::from(slot.key_len)).unwrap_or_default()
    }

    /// The value of a cell in an index, or above the leaves.
    #[inline]
    pub(crate) fn link(&self, index: usize) -> Offset {
        let cell = self.bytes.get(self.slots[index].at.into()..).and_then(<[u8]>::first_chunk);
        Offset(cell.map_or(0, |value| u64::from_le_bytes(*value)))
    }

    #[inline]
    pub(crate) fn value(&self, index: usize) -> Value<'a> {
        if self.header.tag_mask() == 0 {
            return Value::Link(self.link(index));
        }
        let (slot, at) = (self.slots[index], usize::from(self.slots[index].at));
        let bytes = self.bytes.get(at..at + self.header.value_len(slot)).unwrap_or_default();
        match bytemuck::try_from_bytes(bytes) {
            Ok(&body) if slot.head & TAG == TAG => Value::Body(body),
            _ => Value::Inline(bytes),
        }
    }

    #[inline]
    pub(crate) fn cell(&self, index: usize) -> Cell<'a> {
        Cell { key: self.key(index), value: self.value(index) }
    }

    /// Starts loading the slots that lie beyond its first `start` bytes.
    #[inline(always)]
    pub(crate) fn prefetch_slots(&self, start: usize) {
        let mut at = start;
        while at < self.header.slots_end() {
            pvmem_media::prefetch(self.bytes.as_ptr().wrapping_add(at));
            at += 64;
        }
    }

    /// Starts loading the values of these cells, as far as there are any.
    #[inline]
    pub(crate) fn prefetch(&self, cells: std::ops::Range<usize>) {
        for slot in self.slots.iter().take(cells.end).skip(cells.start) {
            pvmem_media::prefetch(self.bytes.as_ptr().wrapping_add(slot.at.into()));
        }
    }

    pub(crate) fn cells(self) -> impl ExactSizeIterator<Item = Cell<'a>> {
        (0..self.count()).map(move |index| self.cell(index))
    }

    /// Child 0 is `first`, and child `n` is in cell `n - 1`.
    #[inline]
    pub(crate) fn child(&self, index: usize) -> Offset {
        if index == 0 { Offset(self.header.first) } else { self.link(index - 1) }
    }

    /// The position of `key`, or else where it would go.
    #[inline(always)]
    pub(crate) fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let prefix = self.header.prefix();
        let shared = common_prefix(key, prefix);
        if let Some(&next) = prefix.get(shared) {
            return Err(if key.get(shared).is_some_and(|&own| own > next) {
                self.count()
            } else {
                0
            });
        }
        let head = self.header.head(key);
        let last = head | self.header.tag_mask();
        let mut low = self.slots.partition_point(|slot| slot.head < head);
        let ties = |slots: &[Slot]| match slots {
            [_, second, ..] if second.head <= last => slots.partition_point(|it| it.head <= last),
            [first, ..] if first.head <= last => 1,
            _ => 0,
        };
        let mut high = low + ties(&self.slots[low..]);
        while low < high {
            let middle = low.midpoint(high);
            match self.key(middle).cmp(key) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Ok(middle),
            }
        }
        Err(low)
    }
}

/// The size that a node of these cells needs at least.
pub(crate) fn packed_len(cells: &[Cell<'_>]) -> usize {
    HEADER + cells.iter().map(Cell::footprint).sum::<usize>()
}

/// It covers the node's place, so that a block that was written over another does not pass.
pub(crate) fn sum(node: &[u8], place: Offset) -> u64 {
    word_sum(&place.0.to_le_bytes(), 0).wrapping_add(word_sum(&node[8..], 8))
}

/// The sum of a node that had `sum` at the place `from`, once it is copied to `to`.
pub(crate) fn moved_sum(sum: u64, from: Offset, to: Offset) -> u64 {
    let [from, to] = [from, to].map(|place| word_sum(&place.0.to_le_bytes(), 0));
    sum.wrapping_sub(from).wrapping_add(to)
}

/// Lays sorted `cells` out as a node of `len` bytes, which is at least their [`packed_len`]. Its sum
/// is that for offset zero.
pub(crate) fn build(len: usize, level: u8, first: u64, cells: &[Cell<'_>]) -> Vec<u8> {
    let mut header = Header { level, first, count: cells.len() as u16, ..Header::zeroed() };
    if let (Some(low), Some(high)) = (cells.first(), cells.last()) {
        let shared = common_prefix(low.key, high.key).min(header.prefix.len());
        header.prefix[..shared].copy_from_slice(&low.key[..shared]);
        header.prefix_len = shared as u8;
    }
    let (mut bytes, mut at) = (vec![0; len], len);
    for (index, cell) in cells.iter().enumerate() {
        at -= cell.len();
        cell.write(&mut bytes[at..][..cell.len()]);
        let slot = header.slot(cell, at);
        bytes[HEADER + SLOT * index..][..SLOT].copy_from_slice(bytemuck::bytes_of(&slot));
    }
    (header.cells_at, header.live) = (at as u16, (len - at) as u16);
    bytes[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
    let sum = sum(&bytes, Offset(0));
    bytes[..8].copy_from_slice(&sum.to_le_bytes());
    bytes
}
