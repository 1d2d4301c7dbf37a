//! A B-tree with sorted nodes of four cache lines, and its values in the leaves. On the way down an
//! insert splits each full node, and a remove refills each sparse one.

use std::mem::offset_of;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::Index;
use crate::energy::heap::{Heap, Ref, Word};

const MOST: usize = 15;
const LEAST: usize = MOST / 2;

/// The link to the root.
#[derive(Clone, Copy)]
pub struct BTree(Word);

/// A key and its value, or a child and the least key that may be under it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Item {
    key: u64,
    target: Ref,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Node {
    count: usize,
    height: usize,
    items: [Item; MOST],
}

impl Node {
    fn of(height: usize, items: &[Item]) -> Self {
        let mut node = Self { count: items.len(), height, ..Self::zeroed() };
        node.items[..items.len()].copy_from_slice(items);
        node
    }

    fn items(&self) -> &[Item] {
        &self.items[..self.count]
    }

    /// How many items have a key of at most `key`. In an inner node the first always has.
    fn rank(&self, key: u64) -> usize {
        self.items().partition_point(|item| item.key <= key)
    }

    fn position(&self, key: u64) -> Option<usize> {
        self.rank(key).checked_sub(1).filter(|&index| self.items[index].key == key)
    }
}

fn key_of(node: Ref, index: usize) -> Word {
    Word(node, offset_of!(Node, items) + index * size_of::<Item>())
}

/// Replaces `removed` items of a node, from `index` on, with `added`.
fn splice(
    heap: &mut impl Heap,
    at: Ref,
    index: usize,
    removed: usize,
    added: &[Item],
) -> Result<()> {
    let mut node: Node = *heap.get(at)?;
    let count = node.count + added.len() - removed;
    node.items.copy_within(index + removed..node.count, index + added.len());
    node.items[index..][..added.len()].copy_from_slice(added);
    if index < count {
        heap.write(at, key_of(at, index).1, bytemuck::cast_slice(&node.items[index..count]))?;
    }
    Word(at, 0).set(heap, count as u64)
}

/// Moves the upper half of a full node to a new one, and returns the item for that.
fn split(heap: &mut impl Heap, at: Ref) -> Result<Item> {
    let node: Node = *heap.get(at)?;
    let upper = &node.items[LEAST..];
    splice(heap, at, LEAST, upper.len(), &[])?;
    Ok(Item { key: upper[0].key, target: heap.create(&Node::of(node.height, upper))? })
}

/// Gives child `index` of `parent` more items: one of a neighbour's, or all of them.
fn refill(heap: &mut impl Heap, parent: Ref, index: usize) -> Result<()> {
    let second = index.max(1);
    let items = &heap.get::<Node>(parent)?.items;
    let (left_at, right_at) = (items[second - 1].target, items[second].target);
    let (left, right): (Node, Node) = (*heap.get(left_at)?, *heap.get(right_at)?);
    if left.count + right.count <= MOST {
        splice(heap, left_at, left.count, 0, right.items())?;
        splice(heap, parent, second, 1, &[])?;
        heap.free(right_at)
    } else if index == second {
        let moved = left.items[left.count - 1];
        splice(heap, left_at, left.count - 1, 1, &[])?;
        splice(heap, right_at, 0, 0, &[moved])?;
        key_of(parent, second).set(heap, moved.key)
    } else {
        splice(heap, left_at, left.count, 0, &right.items[..1])?;
        splice(heap, right_at, 0, 1, &[])?;
        key_of(parent, second).set(heap, right.items[1].key)
    }
}

impl BTree {
    pub fn new(heap: &mut impl Heap) -> Result<Self> {
        let root = heap.create(&Node::of(0, &[]))?;
        Ok(Self(Word(heap.create(&root)?, 0)))
    }
}

impl Index for BTree {
    fn find(&self, heap: &impl Heap, key: u64) -> Result<Option<Ref>> {
        let mut node: &Node = heap.get(self.0.get(heap)?)?;
        while node.height > 0 {
            node = heap.get(node.items[node.rank(key) - 1].target)?;
        }
        Ok(node.position(key).map(|index| node.items[index].target))
    }

    fn insert(&self, heap: &mut impl Heap, key: u64, value: Ref) -> Result<()> {
        let mut at = self.0.get(heap)?;
        let mut node: &Node = heap.get(at)?;
        if node.count == MOST {
            let root = Node::of(node.height + 1, &[Item { key: 0, target: at }]);
            at = heap.create(&root)?;
            self.0.set(heap, at)?;
            node = heap.get(at)?;
        }
        while node.height > 0 {
            let rank = node.rank(key);
            let child = node.items[rank - 1].target;
            node = heap.get(child)?;
            if node.count < MOST {
                at = child;
            } else {
                let upper = split(heap, child)?;
                splice(heap, at, rank, 0, &[upper])?;
                node = heap.get(at)?;
            }
        }
        splice(heap, at, node.rank(key), 0, &[Item { key, target: value }])
    }

    fn remove(&self, heap: &mut impl Heap, key: u64) -> Result<Option<Ref>> {
        let mut at = self.0.get(heap)?;
        let mut node: &Node = heap.get(at)?;
        while node.height > 0 {
            let (index, is_only) = (node.rank(key) - 1, node.count == 1);
            let child = node.items[index].target;
            node = heap.get(child)?;
            if is_only {
                // Only the root gets down to one child.
                self.0.set(heap, child)?;
                heap.free(std::mem::replace(&mut at, child))?;
            } else if node.count <= LEAST {
                refill(heap, at, index)?;
            } else {
                at = child;
                continue;
            }
            node = heap.get(at)?;
        }
        let Some(index) = node.position(key) else { return Ok(None) };
        let value = node.items[index].target;
        splice(heap, at, index, 1, &[]).map(|()| Some(value))
    }
}
