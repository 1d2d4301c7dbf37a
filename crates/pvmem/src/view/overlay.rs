//! Bytes that stand in for those at their home, as an ordered map whose copies share their nodes.
//!
//! Cloning an overlay takes constant time, and a change copies only the path to its leaf, and that
//! only while a clone shares it. Nodes are never merged, since an overlay soon empties again.

use std::sync::Arc;

use super::piece::{Moment, Piece};
use crate::format::record::Op;
use crate::format::{Offset, Span};

/// The most pieces or children of a node.
const FANOUT: usize = if cfg!(test) { 4 } else { 16 };

/// Pieces that do not overlap.
#[derive(Clone, Default)]
pub(crate) struct Overlay(Option<Arc<Node>>);

/// No node is empty.
#[derive(Clone)]
enum Node {
    Leaf(Vec<Piece>),
    Branch(Vec<Child>),
}

#[derive(Clone)]
struct Child {
    /// That of its first piece.
    start: Offset,
    /// No piece in it is older.
    oldest: Moment,
    node: Arc<Node>,
}

impl Child {
    fn of(node: Arc<Node>) -> Self {
        Self { start: node.start(), oldest: node.oldest(), node }
    }
}

impl Overlay {
    pub(crate) const fn new() -> Self {
        Self(None)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The last piece that overlaps `span`.
    #[inline]
    pub(crate) fn last_in(&self, span: Span) -> Option<&Piece> {
        let last = self.0.as_deref()?.last_before(span.end())?;
        (last.span.end() > span.at && span.len > 0).then_some(last)
    }

    /// As [`Overlay::last_in`], to change its bytes or to make it newer.
    pub(crate) fn last_in_mut(&mut self, span: Span) -> Option<&mut Piece> {
        let mut node = Arc::make_mut(self.0.as_mut()?);
        loop {
            match node {
                Node::Leaf(pieces) => {
                    let last = pieces.iter_mut().rfind(|piece| piece.span.at < span.end());
                    return last.filter(|last| last.span.end() > span.at);
                }
                Node::Branch(children) => {
                    let child = children.iter_mut().rfind(|child| child.start < span.end())?;
                    node = Arc::make_mut(&mut child.node);
                }
            }
        }
    }

    /// The pieces that overlap `span`, from its end.
    pub(crate) fn pieces_in(&self, span: Span) -> impl Iterator<Item = &Piece> {
        std::iter::successors(self.last_in(span), move |next| {
            self.last_in(span.at.to(next.span.at.max(span.at)))
        })
    }

    /// All of them, from the end.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.pieces_in(Offset(0).span(u64::MAX))
    }

    /// The writes that would store them.
    pub(crate) fn ops(&self) -> impl Iterator<Item = Op<'_>> {
        self.pieces().map(|piece| Op::Write(piece.span.at, piece.bytes()))
    }

    /// Visits `span` from its end, in parts that are each in one piece or in none.
    pub(crate) fn walk<'a>(&'a self, span: Span, mut visit: impl FnMut(Span, Option<&'a Piece>)) {
        let mut end = span.end();
        while let Some(piece) = (span.at < end).then(|| self.last_in(span.at.to(end))).flatten() {
            let part = piece.span.at.max(span.at).to(piece.span.end().min(end));
            if part.end() < end {
                visit(part.end().to(end), None);
            }
            visit(part, Some(piece));
            end = part.at;
        }
        if span.at < end {
            visit(span.at.to(end), None);
        }
    }

    /// Adds `piece`, which overlaps no other.
    pub(crate) fn insert(&mut self, piece: Piece) {
        let root = self.0.get_or_insert_with(|| Arc::new(Node::Leaf(Vec::with_capacity(4))));
        Arc::make_mut(root).insert(piece);
        if let Some(upper) = Node::split(root) {
            *root = Arc::new(Node::Branch(vec![Child::of(root.clone()), upper]));
        }
    }

    /// Takes out the piece that starts at `at`, which there is.
    pub(crate) fn remove(&mut self, at: Offset) -> Piece {
        let piece = Arc::make_mut(self.0.as_mut().expect("the piece is there")).remove(at);
        self.shrink_root();
        piece
    }

    /// Takes out each piece that is no later than `horizon`, until `take` refuses one. Says whether
    /// it took all of them.
    pub(crate) fn take_through(
        &mut self,
        horizon: Moment,
        mut take: impl FnMut(&Piece) -> bool,
    ) -> bool {
        let Some(root) = self.0.as_mut().filter(|root| root.oldest() <= horizon) else {
            return true;
        };
        let is_all = Arc::make_mut(root).take_through(horizon, &mut take);
        self.shrink_root();
        is_all
    }

    fn shrink_root(&mut self) {
        loop {
            self.0 = match self.0.as_deref() {
                Some(Node::Branch(children)) if children.len() == 1 => {
                    Some(children[0].node.clone())
                }
                Some(root) if root.len() == 0 => None,
                _ => return,
            }
        }
    }

    /// Gives every piece the same moment.
    pub(crate) fn set_moment(&mut self, moment: Moment) {
        self.0.iter_mut().for_each(|root| Arc::make_mut(root).set_moment(moment));
    }
}

impl Node {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(pieces) => pieces.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn start(&self) -> Offset {
        match self {
            Self::Leaf(pieces) => pieces[0].span.at,
            Self::Branch(children) => children[0].start,
        }
    }

    fn oldest(&self) -> Moment {
        let oldest = match self {
            Self::Leaf(pieces) => pieces.iter().map(|piece| piece.moment).min(),
            Self::Branch(children) => children.iter().map(|child| child.oldest).min(),
        };
        oldest.unwrap_or_default()
    }

    fn last_before(mut self: &Self, end: Offset) -> Option<&Piece> {
        loop {
            match self {
                Self::Leaf(pieces) => {
                    return pieces[..pieces.partition_point(|piece| piece.span.at < end)].last();
                }
                Self::Branch(children) => {
                    self = &children[..children.partition_point(|it| it.start < end)].last()?.node
                }
            }
        }
    }

    fn child_for(children: &[Child], at: Offset) -> usize {
        children.partition_point(|child| child.start <= at).saturating_sub(1)
    }

    fn insert(&mut self, piece: Piece) {
        let at = piece.span.at;
        match self {
            Self::Leaf(pieces) => {
                pieces.insert(pieces.partition_point(|it| it.span.at < at), piece)
            }
            Self::Branch(children) => {
                let place = Self::child_for(children, at);
                let child = &mut children[place];
                (child.start, child.oldest) = (child.start.min(at), child.oldest.min(piece.moment));
                Arc::make_mut(&mut child.node).insert(piece);
                if let Some(upper) = Self::split(&mut child.node) {
                    children.insert(place + 1, upper);
                }
            }
        }
    }

    /// Takes the upper half out of a node that is too full.
    fn split(node: &mut Arc<Self>) -> Option<Child> {
        (node.len() > FANOUT).then(|| {
            Child::of(Arc::new(match Arc::make_mut(node) {
                Self::Leaf(pieces) => Self::Leaf(pieces.split_off(FANOUT / 2)),
                Self::Branch(children) => Self::Branch(children.split_off(FANOUT / 2)),
            }))
        })
    }

    fn remove(&mut self, at: Offset) -> Piece {
        match self {
            Self::Leaf(pieces) => pieces.remove(pieces.partition_point(|it| it.span.at < at)),
            Self::Branch(children) => {
                let place = Self::child_for(children, at);
                let child = &mut children[place];
                let piece = Arc::make_mut(&mut child.node).remove(at);
                match child.node.len() {
                    0 => drop(children.remove(place)),
                    _ => child.start = child.node.start(),
                }
                piece
            }
        }
    }

    fn take_through(&mut self, horizon: Moment, take: &mut impl FnMut(&Piece) -> bool) -> bool {
        let mut goes_on = true;
        match self {
            Self::Leaf(pieces) => pieces.retain(|piece| {
                let is_due = goes_on && piece.moment <= horizon;
                goes_on &= !is_due || take(piece);
                !(is_due && goes_on)
            }),
            Self::Branch(children) => children.retain_mut(|child| {
                if !goes_on || child.oldest > horizon {
                    return true;
                }
                goes_on = Arc::make_mut(&mut child.node).take_through(horizon, take);
                if child.node.len() > 0 {
                    (child.start, child.oldest) = (child.node.start(), child.node.oldest());
                }
                child.node.len() > 0
            }),
        }
        goes_on
    }

    fn set_moment(&mut self, moment: Moment) {
        match self {
            Self::Leaf(pieces) => pieces.iter_mut().for_each(|piece| piece.moment = moment),
            Self::Branch(children) => children.iter_mut().for_each(|child| {
                child.oldest = moment;
                Arc::make_mut(&mut child.node).set_moment(moment);
            }),
        }
    }
}
