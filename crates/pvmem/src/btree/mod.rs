//! The B+ tree under names, roots, earlier versions and tables. It compares only bytes.
//!
//! Its nodes are ordinary objects, so transactions lock them and snapshots see their versions. Whoever
//! owns a tree keeps its root, and stores that again after a call that has changed it.

mod cells;
mod edit;
mod patch;
pub(crate) mod tidy;

pub(crate) use cells::{Cells, prefix_end};
pub(crate) use edit::{free_root, prepare_leaf, put, remove};

use crate::error::quoted;
use crate::format::geometry::ANCHOR;
use crate::format::node::{Cell, Node, Value};
use crate::format::word::TableWord;
use crate::format::{Kind, Offset};
use crate::tx::Target;
use crate::{Error, ReadTx, Result, Tx};

/// No tree is deeper: a node that splits leaves at least two children on each side.
const MAX_DEPTH: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BTree {
    pub root: Option<Offset>,
    /// What its leaves say that they belong to. Zero for an index, whose values are links.
    pub id: u64,
}

/// A node on the way to a key, and the position taken in it: a child, or in the leaf a cell.
#[derive(Clone, Copy, Default)]
pub(crate) struct Step(u64);

impl Step {
    #[inline]
    fn new(node: Offset, position: usize) -> Self {
        Self(node.0 << 16 | position as u64)
    }

    #[inline]
    pub(crate) fn node(self) -> Offset {
        Offset(self.0 >> 16)
    }

    #[inline]
    pub(crate) fn position(self) -> usize {
        usize::from(self.0 as u16)
    }
}

/// The way from the root to where a key is or would be. It is empty in an empty tree.
pub(crate) struct Path {
    steps: [Step; MAX_DEPTH],
    depth: usize,
    pub is_found: bool,
}

impl Path {
    #[inline]
    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps[..self.depth]
    }
}

/// Which leaf to go down to.
#[derive(Clone, Copy)]
enum Goal<'k> {
    /// The one in which this key belongs.
    Key(&'k [u8]),
    /// The one for the keys just below this.
    Below(&'k [u8]),
    Last,
}

#[inline]
fn target(at: Offset) -> Target {
    Target::new(Kind::Node, at)
}

#[cold]
pub(crate) fn bad_node(at: Offset) -> Error {
    Error::damaged(format_args!("the page of keys at {at} fails its checks"))
}

/// Says that `damage` to a node hides the `keys` from `low` on, and below `high` if there is one.
pub(crate) fn hidden(damage: &Error, keys: &str, (low, high): (&[u8], Option<&[u8]>)) -> String {
    let from = if low.is_empty() { "the first".to_owned() } else { quoted(low) };
    let to = high.map_or("the last".to_owned(), quoted);
    format!("{}, so the {keys} from {from} to {to} cannot be found", damage.damage())
}

/// The node at `at`, which is checked in full the first time that this handle meets it.
#[inline(always)]
pub(crate) fn node<'t>(tx: &'t ReadTx<'_>, at: Offset) -> Result<Node<'t>> {
    let bytes = checked_bytes(tx, at)?;
    Node::parse(bytes).ok_or_else(|| bad_node(at))
}

#[inline(never)]
fn checked_bytes<'t>(tx: &'t ReadTx<'_>, at: Offset) -> Result<&'t [u8]> {
    let bytes = tx.load_node(at)?;
    if tx.is_verified(at, bytes) { Ok(bytes) } else { verify(tx, at).map(|node| node.bytes) }
}

/// As [`node`], checked again.
#[inline(never)]
pub(crate) fn verify<'t>(tx: &'t ReadTx<'_>, at: Offset) -> Result<Node<'t>> {
    let bytes = tx.load_target(target(at), ..)?;
    let node = Node::parse(bytes).filter(|node| node.is_sound(at));
    tx.note_verdict(at, bytes, node.is_some());
    node.ok_or_else(|| bad_node(at))
}

/// Precedes giving the cells of a node a new sum, which would hide any damage since it was checked.
fn check_sum(tx: &Tx<'_>, (at, node): (Offset, Node<'_>)) -> Result<()> {
    let is_sound = tx.is_in_bulk(at)? || node.has_its_sum(at);
    if is_sound || tx.note_verdict(at, node.bytes, false) { Ok(()) } else { Err(bad_node(at)) }
}

fn anchor_range(word: Offset) -> std::ops::Range<usize> {
    (word - ANCHOR.at) as usize..(word - ANCHOR.at) as usize + 8
}

impl BTree {
    /// The tree whose root is in the anchor's `word`.
    #[inline]
    pub(crate) fn anchored(tx: &ReadTx<'_>, word: Offset, id: u64) -> Result<Self> {
        let bytes = tx.load_target(target(ANCHOR.at), anchor_range(word))?;
        match TableWord::decode(bytemuck::pod_read_unaligned(bytes), word) {
            Some(TableWord::Empty) => Ok(Self { root: None, id }),
            Some(TableWord::Number(root)) => Ok(Self { root: Some(Offset(root)), id }),
            _ => Err(Error::damaged("the word that finds the root of an index is not valid")),
        }
    }

    /// Runs `change` on such a tree, and stores its new root if it has one.
    #[inline]
    pub(crate) fn change_anchored<'s, T>(
        self,
        tx: &mut Tx<'s>,
        word: Offset,
        change: impl FnOnce(&mut Tx<'s>, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut tree = self;
        let result = change(tx, &mut tree)?;
        if tree != self {
            let root = tree.root.map_or(TableWord::Empty, |root| TableWord::Number(root.0));
            tx.edit_target(target(ANCHOR.at), anchor_range(word))?
                .copy_from_slice(&root.encode(word));
        }
        Ok(result)
    }

    /// About what the header and the slots of a leaf take.
    #[inline(always)]
    fn start_len(self) -> usize {
        if self.id == 0 { 1024 } else { 256 }
    }

    /// Goes down to a leaf, telling `visit` of each node above it and the child taken.
    #[inline]
    fn descend<'t>(
        self,
        tx: &'t ReadTx<'_>,
        goal: Goal<'_>,
        mut visit: impl FnMut(Step, Node<'t>),
    ) -> Result<Option<(Offset, Node<'t>)>> {
        let Some(mut at) = self.root else { return Ok(None) };
        let mut above = MAX_DEPTH;
        loop {
            let node = node(tx, at)?;
            let level = usize::from(node.header.level);
            if level >= above || (level == 0 && node.header.first != self.id) {
                return Err(bad_node(at));
            }
            if level <= 1 && above < MAX_DEPTH {
                node.prefetch_slots(self.start_len());
            }
            if level == 0 {
                return Ok(Some((at, node)));
            }
            let position = match goal {
                Goal::Key(key) => node.search(key).map_or_else(|below| below, |equal| equal + 1),
                Goal::Below(key) => node.search(key).unwrap_or_else(|below| below),
                Goal::Last => node.count(),
            };
            visit(Step::new(at, position), node);
            (at, above) = (node.child(position), level);
            if level <= 2 {
                // These nodes are seldom cached, and a search would miss on their slots in turn.
                tx.prefetch_at(at, 0..self.start_len());
            }
        }
    }

    #[inline]
    pub(crate) fn get<'t>(self, tx: &'t ReadTx<'_>, key: &[u8]) -> Result<Option<Value<'t>>> {
        Ok(self.get_cell(tx, key)?.map(|cell| cell.value))
    }

    #[inline]
    pub(crate) fn get_cell<'t>(self, tx: &'t ReadTx<'_>, key: &[u8]) -> Result<Option<Cell<'t>>> {
        let leaf = self.descend(tx, Goal::Key(key), |_, _| {})?;
        Ok(leaf.and_then(|(_, leaf)| Some(leaf.cell(leaf.search(key).ok()?))))
    }

    /// The way to `key`, and its value if it has one.
    #[inline]
    pub(crate) fn seek<'t>(
        self,
        tx: &'t ReadTx<'_>,
        key: &[u8],
    ) -> Result<(Path, Option<Value<'t>>)> {
        let mut path = Path { steps: [Step::default(); MAX_DEPTH], depth: 0, is_found: false };
        let leaf = self.descend(tx, Goal::Key(key), |step, _| {
            path.steps[path.depth] = step;
            path.depth += 1;
        })?;
        let Some((at, leaf)) = leaf else { return Ok((path, None)) };
        let place = leaf.search(key);
        path.steps[path.depth] = Step::new(at, place.unwrap_or_else(|free| free));
        (path.depth, path.is_found) = (path.depth + 1, place.is_ok());
        Ok((path, place.ok().map(|position| leaf.value(position))))
    }
}
