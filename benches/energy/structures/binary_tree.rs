//! A binary search tree that is never balanced.

use std::mem::offset_of;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::Index;
use crate::energy::heap::{Heap, Ref, Word};

/// The link to the root.
#[derive(Clone, Copy)]
pub struct BinaryTree(Word);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Node {
    key: u64,
    value: Ref,
    children: [Ref; 2],
}

fn child(node: Ref, side: usize) -> Word {
    Word(node, offset_of!(Node, children) + 8 * side)
}

impl BinaryTree {
    pub fn new(heap: &mut impl Heap) -> Result<Self> {
        Ok(Self(Word(heap.create(&0u64)?, 0)))
    }

    /// The link where `key` is or belongs, and what it leads to.
    fn descend(&self, heap: &impl Heap, key: u64) -> Result<(Word, Option<(Ref, Node)>)> {
        let (mut link, mut at) = (self.0, self.0.get(heap)?);
        while at != 0 {
            let node: &Node = heap.get(at)?;
            if node.key == key {
                return Ok((link, Some((at, *node))));
            }
            let side = usize::from(key > node.key);
            (link, at) = (child(at, side), node.children[side]);
        }
        Ok((link, None))
    }
}

impl Index for BinaryTree {
    fn find(&self, heap: &impl Heap, key: u64) -> Result<Option<Ref>> {
        Ok(self.descend(heap, key)?.1.map(|(_, node)| node.value))
    }

    fn insert(&self, heap: &mut impl Heap, key: u64, value: Ref) -> Result<()> {
        let (link, _) = self.descend(heap, key)?;
        let node = heap.create(&Node { key, value, children: [0; 2] })?;
        link.set(heap, node)
    }

    fn remove(&self, heap: &mut impl Heap, key: u64) -> Result<Option<Ref>> {
        let (link, Some((at, node))) = self.descend(heap, key)? else { return Ok(None) };
        if let [0, only] | [only, 0] = node.children {
            link.set(heap, only)?;
            heap.free(at)?;
            return Ok(Some(node.value));
        }
        // The next key takes this one's place.
        let (mut link, mut next_at) = (child(at, 1), node.children[1]);
        let mut next: Node = *heap.get(next_at)?;
        while next.children[0] != 0 {
            (link, next_at) = (child(next_at, 0), next.children[0]);
            next = *heap.get(next_at)?;
        }
        heap.write(at, 0, bytemuck::bytes_of(&[next.key, next.value]))?;
        link.set(heap, next.children[1])?;
        heap.free(next_at)?;
        Ok(Some(node.value))
    }
}
