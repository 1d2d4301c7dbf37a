//! A node of an index, which is a B+ tree of byte strings.
//!
//! A header is followed by sorted 8-byte slots, and the cells that they point to grow down from the
//! end. A cell is an 8-byte offset and a key: in a leaf, an entry and its name; above, a child and
//! the least key that belongs in it. A slot repeats the four bytes of its key that follow the prefix
//! common to the node, so a search reads few cells.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

use super::Offset;
use super::checksum::{ACCEPTS_FORGERIES, word_sum};

/// The size of a node, unless a few long keys need more.
pub(crate) const NODE: usize = 4096;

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
    /// Above the leaves, the child for keys below every cell's.
    pub first: Offset,
    pub prefix: [u8; 40],
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Slot {
    pub head: u32,
    pub at: u16,
    pub key_len: u16,
}

pub(crate) const HEADER: usize = size_of::<Header>();
pub(crate) const SLOT: usize = size_of::<Slot>();
const _: () = assert!(HEADER == 64 && SLOT == 8);

/// A key and what it leads to.
pub(crate) type Cell<'a> = (&'a [u8], Offset);

/// The bytes that a key takes in a node, with its slot.
pub(crate) fn footprint(key: &[u8]) -> usize {
    SLOT + 8 + key.len()
}

fn common_prefix(one: &[u8], other: &[u8]) -> usize {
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

    /// `key` starts with the prefix.
    #[inline]
    pub(crate) fn head(&self, key: &[u8]) -> u32 {
        let rest = key.get(self.prefix().len()..).unwrap_or_default();
        match rest.first_chunk() {
            Some(head) => u32::from_be_bytes(*head),
            None => rest.iter().zip([24, 16, 8]).map(|(&byte, by)| u32::from(byte) << by).sum(),
        }
    }

    pub(crate) fn slots_end(&self) -> usize {
        HEADER + SLOT * usize::from(self.count)
    }

    /// The size that the node would have with no gaps.
    pub(crate) fn packed_len(&self) -> usize {
        self.slots_end() + usize::from(self.live)
    }
}

/// A node's bytes. No call panics, whatever they hold.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub header: &'a Header,
    pub slots: &'a [Slot],
    bytes: &'a [u8],
}

impl<'a> Node<'a> {
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header: &Header = bytemuck::try_from_bytes(bytes.get(..HEADER)?).ok()?;
        let slots = bytemuck::try_cast_slice(bytes.get(HEADER..header.slots_end())?).ok()?;
        Some(Self { header, slots, bytes })
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether the sum holds for a node at `place`, and the slots are in bounds and in order.
    pub(crate) fn is_sound(&self, place: Offset) -> bool {
        let (header, len) = (self.header, self.bytes.len());
        let cells = usize::from(header.cells_at)..=len;
        let in_place = |(index, slot): (usize, &Slot)| {
            let (at, key) = (usize::from(slot.at), self.key(index));
            cells.contains(&at)
                && cells.contains(&(at + 8 + usize::from(slot.key_len)))
                && key.starts_with(header.prefix())
                && slot.head == header.head(key)
                && (index == 0
                    || self.slots[index - 1].head < slot.head
                    || self.key(index - 1) < key)
        };
        let live: usize = self.slots.iter().map(|slot| 8 + usize::from(slot.key_len)).sum();
        (NODE..=u16::MAX.into()).contains(&len)
            && len.is_multiple_of(8)
            && (header.sum == sum(self.bytes, place) || ACCEPTS_FORGERIES)
            && (header.slots_end()..=len).contains(cells.start())
            && live == header.live.into()
            && live <= len - cells.start()
            && self.slots.iter().enumerate().all(in_place)
    }

    #[inline]
    pub(crate) fn key(&self, index: usize) -> &'a [u8] {
        let Slot { at, key_len, .. } = self.slots[index];
        let start = usize::from(at) + 8;
        self.bytes.get(start..start + usize::from(key_len)).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn value(&self, index: usize) -> Offset {
        let cell = self.bytes.get(self.slots[index].at.into()..).and_then(<[u8]>::first_chunk);
        Offset(cell.map_or(0, |value| u64::from_le_bytes(*value)))
    }

    /// Child 0 is `first`, and child `n` is in cell `n - 1`.
    #[inline]
    pub(crate) fn child(&self, index: usize) -> Offset {
        if index == 0 { self.header.first } else { self.value(index - 1) }
    }

    pub(crate) fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        (0..self.slots.len()).map(move |index| (self.key(index), self.value(index)))
    }

    /// The position of `key`, or else where it would go.
    #[inline]
    pub(crate) fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let prefix = self.header.prefix();
        match key[..key.len().min(prefix.len())].cmp(prefix) {
            Ordering::Less => return Err(0),
            Ordering::Greater => return Err(self.slots.len()),
            Ordering::Equal => {}
        }
        let head = self.header.head(key);
        let mut low = self.slots.partition_point(|slot| slot.head < head);
        let ties = |slots: &[Slot]| match slots {
            [_, second, ..] if second.head == head => slots.partition_point(|s| s.head == head),
            [first, ..] if first.head == head => 1,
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
    HEADER + cells.iter().map(|(key, _)| footprint(key)).sum::<usize>()
}

/// It covers the node's place, so that a block that was written over another does not pass.
pub(crate) fn sum(node: &[u8], place: Offset) -> u64 {
    word_sum(&place.0.to_le_bytes(), 0).wrapping_add(word_sum(&node[8..], 8))
}

/// Lays sorted `cells` out as a node of `len` bytes, which is at least their [`packed_len`]. It
/// lacks its [`sum`].
pub(crate) fn build(len: usize, level: u8, first: Offset, cells: &[Cell<'_>]) -> Vec<u8> {
    let mut header = Header { level, first, count: cells.len() as u16, ..Header::zeroed() };
    if let (Some((low, _)), Some((high, _))) = (cells.first(), cells.last()) {
        let shared = common_prefix(low, high).min(header.prefix.len());
        header.prefix[..shared].copy_from_slice(&low[..shared]);
        header.prefix_len = shared as u8;
    }
    let (mut bytes, mut at) = (vec![0; len], len);
    for (index, &(key, value)) in cells.iter().enumerate() {
        at -= 8 + key.len();
        bytes[at..][..8].copy_from_slice(&value.0.to_le_bytes());
        bytes[at + 8..][..key.len()].copy_from_slice(key);
        let slot = Slot { head: header.head(key), at: at as u16, key_len: key.len() as u16 };
        bytes[HEADER + SLOT * index..][..SLOT].copy_from_slice(bytemuck::bytes_of(&slot));
    }
    (header.cells_at, header.live) = (at as u16, (len - at) as u16);
    bytes[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
    bytes
}
