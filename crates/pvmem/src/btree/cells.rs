//! Walking a range of a tree, from either end.

use std::borrow::Cow;
use std::iter::FusedIterator;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use super::{BTree, Goal, bad_node, hidden};
use crate::format::node::{Cell, Node};
use crate::{Error, ErrorKind, ReadTx, Result};

/// How many cells a walk is expected to want.
const AHEAD: usize = 12;

/// It goes down from the root for each leaf. The key sought only ever moves inward, so this ends
/// whatever shape a damaged tree has. It also ends after an error.
pub(crate) struct Cells<'t> {
    tx: &'t ReadTx<'t>,
    tree: BTree,
    /// What is left of the range.
    low: Bound<Cow<'t, [u8]>>,
    high: Bound<Cow<'t, [u8]>>,
    front: Option<End<'t>>,
    back: Option<End<'t>>,
    /// The front goes on after a damaged node.
    is_lenient: bool,
    /// How many times an end has moved on.
    moves: u8,
}

/// Where one end of the walk is.
#[derive(Clone, Copy)]
struct End<'t> {
    leaf: Node<'t>,
    /// How many of the leaf's cells lie before it.
    position: usize,
    /// The key that separates the leaf from the next one inward, if there is one.
    fence: Option<&'t [u8]>,
}

/// The bound above all keys that start with `prefix`.
pub(crate) fn prefix_end(prefix: &[u8]) -> Bound<Vec<u8>> {
    let Some(last) = prefix.iter().rposition(|&byte| byte < u8::MAX) else { return Unbounded };
    Excluded([&prefix[..last], &[prefix[last] + 1]].concat())
}

#[inline]
fn is_below(key: &[u8], high: &Bound<Cow<'_, [u8]>>) -> bool {
    match high {
        Unbounded => true,
        Included(high) => key <= high,
        Excluded(high) => key < high,
    }
}

#[inline]
fn is_above(key: &[u8], low: &Bound<Cow<'_, [u8]>>) -> bool {
    match low {
        Unbounded => true,
        Included(low) => key >= low,
        Excluded(low) => key > low,
    }
}

impl<'t> Cells<'t> {
    #[inline]
    pub(crate) fn new(
        tx: &'t ReadTx<'t>,
        tree: BTree,
        (low, high): (Bound<Vec<u8>>, Bound<Vec<u8>>),
    ) -> Self {
        Self {
            tx,
            tree,
            low: low.map(Cow::Owned),
            high: high.map(Cow::Owned),
            front: None,
            back: None,
            is_lenient: false,
            moves: 0,
        }
    }

    pub(crate) fn go_past_damage(&mut self) {
        self.is_lenient = true;
    }

    /// Moves the front past the node whose `damage` has stopped it, and says what that hides.
    #[cold]
    fn skip(&mut self, damage: Error) -> Error {
        let from = match (self.front.and_then(|end| end.fence), &self.low) {
            (Some(fence), _) => fence.to_vec(),
            (None, Included(key) | Excluded(key)) => key.to_vec(),
            (None, Unbounded) => Vec::new(),
        };
        let mut fence = None;
        let _ = self.tree.descend(self.tx, Goal::Key(&from), |step, node| {
            fence = (step.position() < node.count()).then(|| node.key(step.position())).or(fence);
        });
        match fence.filter(|&fence| *fence > *from && is_below(fence, &self.high)) {
            Some(fence) => (self.front, self.low) = (None, Included(Cow::Borrowed(fence))),
            None => self.end(),
        }
        Error::damaged(hidden(&damage, "names", (&from, fence)))
    }

    #[inline]
    pub(crate) fn tx(&self) -> &'t ReadTx<'t> {
        self.tx
    }

    /// The cell that the front will reach after `skipped` others, if that is in the same leaf.
    #[inline]
    pub(crate) fn peek(&self, skipped: usize) -> Option<Cell<'t>> {
        let End { leaf, position, .. } = self.front?;
        (position + skipped < leaf.count()).then(|| leaf.cell(position + skipped))
    }

    /// Nothing more is returned from either end.
    pub(crate) fn end(&mut self) {
        (self.tree.root, self.front, self.back) = (None, None, None);
    }

    /// The front at `key`, or just after it if it is `excluded`.
    fn enter_front(&self, key: &[u8], excluded: bool) -> Result<Option<End<'t>>> {
        let (mut fence, mut next_leaf) = (None, None);
        let leaf = self.tree.descend(self.tx, Goal::Key(key), |step, node| {
            next_leaf = (step.position() < node.count()).then(|| node.child(step.position() + 1));
            fence = next_leaf.map(|_| node.key(step.position())).or(fence);
        })?;
        let Some((at, leaf)) = leaf else { return Ok(None) };
        if fence.is_some_and(|fence| fence <= key) {
            return Err(bad_node(at));
        }
        let position =
            leaf.search(key).map_or_else(|next| next, |equal| equal + usize::from(excluded));
        leaf.prefetch(position..position + AHEAD);
        if let Some(next) = next_leaf.filter(|_| position + AHEAD > leaf.count() || position == 0) {
            self.tx.prefetch_at(next, 0..256);
        }
        Ok(Some(End { leaf, position, fence }))
    }

    fn enter_back(&self, high: Bound<&[u8]>) -> Result<Option<End<'t>>> {
        let goal = match high {
            Included(key) => Goal::Key(key),
            Excluded(key) => Goal::Below(key),
            Unbounded => Goal::Last,
        };
        let mut fence = None;
        let leaf = self.tree.descend(self.tx, goal, |step, node| {
            fence = step.position().checked_sub(1).map(|before| node.key(before)).or(fence);
        })?;
        let Some((at, leaf)) = leaf else { return Ok(None) };
        let position = match high {
            Excluded(key) if fence.is_some_and(|fence| fence >= key) => return Err(bad_node(at)),
            Excluded(key) => leaf.search(key).unwrap_or_else(|next| next),
            Included(key) => leaf.search(key).map_or_else(|next| next, |equal| equal + 1),
            Unbounded => leaf.count(),
        };
        leaf.prefetch(position.saturating_sub(AHEAD)..position);
        Ok(Some(End { leaf, position, fence }))
    }

    /// Moves the front to a leaf that has a cell for it, and says whether there is one.
    #[inline(never)]
    fn advance_front(&mut self) -> Result<bool> {
        self.note_move();
        loop {
            self.front = match (self.front, &self.low) {
                (Some(end), _) if end.position < end.leaf.count() => return Ok(true),
                (Some(End { fence: Some(fence), .. }), _) if is_below(fence, &self.high) => {
                    self.enter_front(fence, false)?
                }
                (Some(_), _) => None,
                (None, Unbounded) => self.enter_front(&[], false)?,
                (None, Included(key)) => self.enter_front(key, false)?,
                (None, Excluded(key)) => self.enter_front(key, true)?,
            };
            if self.front.is_none() {
                return Ok(false);
            }
        }
    }

    #[inline(never)]
    fn advance_back(&mut self) -> Result<bool> {
        self.note_move();
        loop {
            self.back = match self.back {
                Some(end) if end.position > 0 => return Ok(true),
                Some(End { fence: Some(fence), .. }) if is_above(fence, &self.low) => {
                    self.enter_back(Excluded(fence))?
                }
                Some(_) => None,
                None => self.enter_back(self.high.as_ref().map(|key| &**key))?,
            };
            if self.back.is_none() {
                return Ok(false);
            }
        }
    }

    fn note_move(&mut self) {
        const SCAN: u8 = 16;
        self.moves = self.moves.wrapping_add(1);
        if self.moves == SCAN {
            self.tx.engine().home.expect_scan();
        }
    }

    #[cold]
    fn stop(&mut self, outcome: Result<bool>) -> Option<Result<Cell<'t>>> {
        self.end();
        outcome.err().map(Err)
    }
}

impl<'t> Iterator for Cells<'t> {
    type Item = Result<Cell<'t>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.front.as_ref().is_none_or(|end| end.position == end.leaf.count())
            && let outcome @ (Ok(false) | Err(_)) = self.advance_front()
        {
            return match outcome {
                Err(error) if self.is_lenient && error.kind() == ErrorKind::Damaged => {
                    Some(Err(self.skip(error)))
                }
                outcome => self.stop(outcome),
            };
        }
        let end = self.front.as_mut()?;
        let cell = end.leaf.cell(end.position);
        end.leaf.prefetch(end.position + AHEAD..end.position + AHEAD + 1);
        end.position += 1;
        if !is_below(cell.key, &self.high) {
            return self.stop(Ok(false));
        }
        self.low = Excluded(Cow::Borrowed(cell.key));
        Some(Ok(cell))
    }
}

impl DoubleEndedIterator for Cells<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.as_ref().is_none_or(|end| end.position == 0)
            && let outcome @ (Ok(false) | Err(_)) = self.advance_back()
        {
            return self.stop(outcome);
        }
        let end = self.back.as_mut()?;
        end.position -= 1;
        let cell = end.leaf.cell(end.position);
        if !is_above(cell.key, &self.low) {
            return self.stop(Ok(false));
        }
        self.high = Excluded(Cow::Borrowed(cell.key));
        Some(Ok(cell))
    }
}

impl FusedIterator for Cells<'_> {}
