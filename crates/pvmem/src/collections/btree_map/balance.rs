//! Splits and merges. Nodes merge but never borrow, because borrowing needs a new key in the
//! parent, and a remove must not allocate.

use super::Header;
use super::geometry::set_target;
use super::node::{Gap, Node};
use crate::collections::{Key, damaged};
use crate::{Persist, RawRef, ReadTx, Ref, Result, Tx, field};

/// A node on the way to a key, and the key's rank in it.
#[derive(Clone, Copy)]
struct Step {
    id: RawRef,
    count: usize,
    rank: usize,
}

/// From the root to the leaf.
fn path<K: Key + ?Sized, V: Persist>(tx: &ReadTx<'_>, root: RawRef, key: &K) -> Result<Vec<Step>> {
    let (mut node, mut path) = (Node::<K, V>::load(tx, root)?, Vec::new());
    loop {
        let rank = node.rank(tx, &Gap::After(key))?;
        path.push(Step { id: node.id, count: node.count(), rank });
        if node.is_leaf() {
            return Ok(path);
        }
        node = node.child(tx, rank)?;
    }
}

/// Takes one step towards room for `key`: adds the first leaf, or splits the lowest full node on
/// its way whose parent has room. It allocates before it edits.
#[cold]
pub fn grow<K: Key + ?Sized, V: Persist>(
    tx: &mut Tx<'_>,
    header: Ref<Header>,
    key: &K,
) -> Result<()> {
    let Header { root, count } = *tx.read(header)?;
    if root.is_null() {
        let leaf = tx.alloc_from(&Node::<K, V>::GEOMETRY.image(0, &[]))?;
        return set_root(tx, header, leaf);
    }
    let path = path::<K, V>(tx, root, key)?;
    let parent = path[..path.len() - 1].iter().rposition(|s| s.count < Node::<K, V>::CAPACITY);
    let full = path[parent.map_or(0, |parent| parent + 1)];
    // Keys that arrive in order would otherwise leave every node half empty.
    let appending = path.iter().all(|step| step.rank + 1 >= step.count);
    let kept = if appending { full.count - 1 } else { full.count / 2 };

    let node = Node::<K, V>::load(tx, full.id)?;
    let (level, mut moved) = (node.level(), node.slots(kept..full.count)?);
    let mut link = node.slot(kept)?.to_vec();
    if level == 0 {
        Node::<K, V>::detach_key(tx, &mut link)?;
    } else {
        Node::<K, V>::key_part(&mut moved).fill(0);
    }
    let sibling = tx.alloc_from(&Node::<K, V>::GEOMETRY.image(level, &moved))?;
    set_target(&mut link, sibling);

    if let Some(Step { id, count, rank }) = parent.map(|parent| path[parent]) {
        Node::<K, V>::insert(tx, id, count, rank + 1)?.copy_from_slice(&link);
    } else {
        let level = level.checked_add(1).ok_or_else(|| damaged("a tree is too tall"))?;
        let mut slots = vec![0; link.len()];
        set_target(&mut slots, root);
        slots.extend(link);
        let root = tx.alloc_from(&Node::<K, V>::GEOMETRY.image(level, &slots))?;
        count.spread(tx, header.raw())?;
        set_root(tx, header, root)?;
    }
    Node::<K, V>::truncate(tx, full.id, kept)
}

/// Whether to look for a merge. Only every fourth remove does, as the siblings may be full.
#[inline]
pub fn is_sparse(count: usize, capacity: usize) -> bool {
    count <= capacity / 4 && count.is_multiple_of(4)
}

/// Merges each sparse node on the way to `key` with a sibling, and drops roots with one child.
#[cold]
pub fn shrink<K: Key + ?Sized, V: Persist>(
    tx: &mut Tx<'_>,
    header: Ref<Header>,
    key: &K,
) -> Result<()> {
    let mut root = tx.read(header)?.root;
    for &Step { id, rank, .. } in path::<K, V>(tx, root, key)?.iter().rev().skip(1) {
        let parent = Node::<K, V>::load(tx, id)?;
        let child = parent.child(tx, rank)?;
        let capacity = Node::<K, V>::CAPACITY;
        if child.count() > capacity / 4 {
            break;
        }
        // Leave room, or the next inserts would split it again; but let no empty node stay.
        let is_empty = child.count() == usize::from(!child.is_leaf());
        let room = if is_empty { capacity } else { capacity * 3 / 4 } - child.count();
        let fits = |sibling| parent.child(tx, sibling).map(|sibling| sibling.count() <= room);
        if rank > 0 && fits(rank - 1)? {
            merge::<K, V>(tx, id, rank)?;
        } else if rank + 1 < parent.count() && fits(rank + 1)? {
            merge::<K, V>(tx, id, rank + 1)?;
        }
    }
    loop {
        let node = Node::<K, V>::load(tx, root)?;
        if node.is_leaf() || node.count() > 1 {
            return Ok(());
        }
        let child = node.child(tx, 0)?.id;
        tx.free(std::mem::replace(&mut root, child))?;
        set_root(tx, header, root)?;
    }
}

/// Moves the child at `position` into the one before it.
fn merge<K: Key + ?Sized, V: Persist>(tx: &mut Tx<'_>, id: RawRef, position: usize) -> Result<()> {
    let parent = Node::<K, V>::load(tx, id)?;
    let (left, right) = (parent.child(tx, position - 1)?, parent.child(tx, position)?);
    let (mut slots, mut moved) = (left.slots(0..left.count())?, right.slots(0..right.count())?);
    // The parent's key moves down into an inner node. A leaf has no use for it.
    let unused_key = if right.is_leaf() {
        parent.whole_key(position)?
    } else {
        let key = Node::<K, V>::key_part(&mut moved);
        key.copy_from_slice(&parent.slot(position)?[..key.len()]);
        None
    };
    slots.extend(moved);
    let image = Node::<K, V>::GEOMETRY.image(left.level(), &slots);
    let (left, right, count) = (left.id, right.id, parent.count());

    tx.edit(left, ..)?.copy_from_slice(&image);
    Node::<K, V>::remove(tx, id, count, position)?;
    unused_key.into_iter().chain([right]).try_for_each(|object| tx.free(object))
}

fn set_root(tx: &mut Tx<'_>, header: Ref<Header>, root: RawRef) -> Result<()> {
    *tx.write(field!(header, Header.root))? = root;
    Ok(())
}
