//! Bytes that stand in for those at their home, as an ordered map whose copies share their nodes.
//!
//! Cloning an overlay takes constant time, and a change copies only the path to its leaf, and that
//! only while a clone shares it. Nodes are never merged, since an overlay soon empties again.

use std::sync::Arc;

use super::entries::Entries;
use super::piece::{Moment, Piece};
use crate::format::record::Op;
use crate::format::{Offset, Span};

/// Pieces that do not overlap.
#[derive(Clone, Default)]
pub(crate) struct Overlay(Option<Arc<Node>>);

/// No node is empty.
#[derive(Clone)]
#[cfg_attr(not(test), expect(clippy::large_enum_variant, reason = "most nodes are leaves"))]
enum Node {
    Leaf(Entries<Piece>),
    /// A child's start is that of its first piece.
    Branch(Entries<Child>),
}

#[derive(Clone)]
struct Child {
    /// No piece in it is older.
    oldest: Moment,
    node: Arc<Node>,
}

impl Child {
    /// Adds `node` to the `children` of a branch, as [`Entries::insert`] does.
    fn add(children: &mut Entries<Self>, node: Arc<Node>) -> Option<Arc<Node>> {
        let upper = children.insert(node.start(), Self { oldest: node.oldest(), node });
        upper.map(|upper| Arc::new(Node::Branch(*upper)))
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
                    let last = pieces.last_before_mut(span.end());
                    return last.filter(|last| last.span.end() > span.at);
                }
                Node::Branch(children) => {
                    node = Arc::make_mut(&mut children.last_before_mut(span.end())?.node);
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
        let root = self.0.get_or_insert_with(|| Arc::new(Node::Leaf(Entries::new())));
        if let Some(upper) = Arc::make_mut(root).insert(piece) {
            let mut children = Entries::new();
            [root.clone(), upper].into_iter().for_each(|half| _ = Child::add(&mut children, half));
            *root = Arc::new(Node::Branch(children));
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
                    children.iter().next().map(|only| only.node.clone())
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
            Self::Leaf(pieces) => pieces.start(),
            Self::Branch(children) => children.start(),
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
                Self::Leaf(pieces) => return pieces.last_before(end),
                Self::Branch(children) => self = &children.last_before(end)?.node,
            }
        }
    }

    /// Returns its upper half, if it had to split.
    fn insert(&mut self, piece: Piece) -> Option<Arc<Self>> {
        let at = piece.span.at;
        match self {
            Self::Leaf(pieces) => {
                pieces.insert(at, piece).map(|upper| Arc::new(Self::Leaf(*upper)))
            }
            Self::Branch(children) => {
                let (start, child) = children.get_mut(children.count_before(at).saturating_sub(1));
                (*start, child.oldest) = (at.min(*start), child.oldest.min(piece.moment));
                let upper = Arc::make_mut(&mut child.node).insert(piece)?;
                Child::add(children, upper)
            }
        }
    }

    fn remove(&mut self, at: Offset) -> Piece {
        match self {
            Self::Leaf(pieces) => pieces.remove(pieces.count_before(at)),
            Self::Branch(children) => {
                let place = children.count_before(at + 1) - 1;
                let (start, child) = children.get_mut(place);
                let piece = Arc::make_mut(&mut child.node).remove(at);
                match child.node.len() {
                    0 => drop(children.remove(place)),
                    _ => *start = child.node.start(),
                }
                piece
            }
        }
    }

    fn take_through(&mut self, horizon: Moment, take: &mut impl FnMut(&Piece) -> bool) -> bool {
        let mut goes_on = true;
        match self {
            Self::Leaf(pieces) => pieces.retain(|start, piece| {
                let is_due = goes_on && piece.moment <= horizon;
                goes_on &= !is_due || take(piece);
                (!(is_due && goes_on)).then_some(start)
            }),
            Self::Branch(children) => children.retain(|start, child| {
                if !goes_on || child.oldest > horizon {
                    return Some(start);
                }
                goes_on = Arc::make_mut(&mut child.node).take_through(horizon, take);
                child.oldest = child.node.oldest();
                (child.node.len() > 0).then(|| child.node.start())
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
