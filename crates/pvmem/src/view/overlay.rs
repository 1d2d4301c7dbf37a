//! Bytes that stand in for those at their home, as an ordered map whose copies share their nodes.
//!
//! Cloning an overlay takes constant time, and a change copies only the path to its leaf, and that
//! only while a clone shares it. Nodes are never merged, since an overlay soon empties again.

use std::sync::Arc;

use crate::format::{Offset, Span};

/// Objects are aligned to this, and so are their copies.
pub(crate) const ALIGN: usize = align_of::<Block>();

/// The unit in which such copies are allocated.
pub(super) type Block = u128;
const _: () = assert!(ALIGN == 16);

/// The most pieces or children of a node.
const FANOUT: usize = if cfg!(test) { 4 } else { 16 };

/// Counts the commits that snapshots can tell apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub u64);

/// One version of the bytes of a span. They are aligned as they are at home.
#[derive(Clone)]
pub(crate) struct Piece {
    pub span: Span,
    /// When they were committed.
    pub moment: Moment,
    blocks: Arc<[Block]>,
}

impl Piece {
    /// `fill` writes all of its bytes.
    pub(crate) fn new(span: Span, fill: impl FnOnce(&mut [u8])) -> Self {
        let count = (span.at.0 as usize % ALIGN + span.len as usize).div_ceil(ALIGN);
        let blocks = std::iter::repeat_n(0, count).collect();
        let mut piece = Self { span, moment: Moment::default(), blocks };
        fill(piece.part_mut(span));
        piece
    }

    pub(crate) fn copy_of(at: Offset, bytes: &[u8]) -> Self {
        Self::new(at.span(bytes.len() as u64), |to| to.copy_from_slice(bytes))
    }

    #[inline]
    fn start_of(&self, part: Span) -> usize {
        (part.at - self.span.at.round_down(ALIGN as u64)) as usize
    }

    /// The bytes of `part`, which lies inside.
    #[inline]
    pub(crate) fn part(&self, part: Span) -> &[u8] {
        &bytemuck::cast_slice(&self.blocks)[self.start_of(part)..][..part.len as usize]
    }

    /// As [`Piece::part`], of a piece that has never been cloned.
    pub(crate) fn part_mut(&mut self, part: Span) -> &mut [u8] {
        let start = self.start_of(part);
        let blocks = Arc::get_mut(&mut self.blocks).expect("a shared piece never changes");
        &mut bytemuck::cast_slice_mut(blocks)[start..][..part.len as usize]
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.part(self.span)
    }
}

/// Pieces that do not overlap.
#[derive(Clone, Default)]
pub(crate) struct Overlay(Option<Arc<Node>>);

/// No node is empty.
#[derive(Clone)]
enum Node {
    Leaf(Vec<Piece>),
    /// Each child, with the start of its first piece.
    Branch(Vec<(Offset, Arc<Node>)>),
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

    /// The pieces that overlap `span`, from its end.
    pub(crate) fn pieces_in(&self, span: Span) -> impl Iterator<Item = &Piece> {
        std::iter::successors(self.last_in(span), move |next| {
            self.last_in(span.at.to(next.span.at.max(span.at)))
        })
    }

    /// Visits `span` from its end, in parts that are each in one piece or in none.
    pub(crate) fn walk<'a>(&'a self, span: Span, mut visit: impl FnMut(Span, Option<&'a Piece>)) {
        let mut end = span.end();
        for piece in self.pieces_in(span) {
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

    /// Adds `piece`, in place of one with the same start, which it returns. It overlaps no other.
    pub(crate) fn insert(&mut self, piece: Piece) -> Option<Piece> {
        let root = self.0.get_or_insert_with(|| Arc::new(Node::Leaf(Vec::with_capacity(4))));
        let replaced = Arc::make_mut(root).insert(piece);
        if let Some(upper) = Node::split(root) {
            *root = Arc::new(Node::Branch(vec![(root.start(), root.clone()), upper]));
        }
        replaced
    }

    /// Takes out the piece that starts at `at`, which there is.
    pub(crate) fn remove(&mut self, at: Offset) -> Piece {
        let root = Arc::make_mut(self.0.as_mut().expect("the piece is there"));
        let piece = root.remove(at);
        match root {
            Node::Branch(children) if children.len() == 1 => {
                self.0 = children.pop().map(|(_, only)| only)
            }
            root if root.len() == 0 => self.0 = None,
            _ => {}
        }
        piece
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
            Self::Branch(children) => children[0].0,
        }
    }

    fn last_before(mut self: &Self, end: Offset) -> Option<&Piece> {
        loop {
            match self {
                Self::Leaf(pieces) => {
                    return pieces[..pieces.partition_point(|piece| piece.span.at < end)].last();
                }
                Self::Branch(children) => {
                    self = &children[..children.partition_point(|child| child.0 < end)].last()?.1
                }
            }
        }
    }

    fn child_for(children: &[(Offset, Arc<Self>)], at: Offset) -> usize {
        children.partition_point(|child| child.0 <= at).saturating_sub(1)
    }

    fn insert(&mut self, piece: Piece) -> Option<Piece> {
        let at = piece.span.at;
        match self {
            Self::Leaf(pieces) => match pieces.binary_search_by_key(&at, |piece| piece.span.at) {
                Ok(place) => Some(std::mem::replace(&mut pieces[place], piece)),
                Err(place) => {
                    pieces.insert(place, piece);
                    None
                }
            },
            Self::Branch(children) => {
                let place = Self::child_for(children, at);
                let (start, child) = &mut children[place];
                *start = at.min(*start);
                let replaced = Arc::make_mut(child).insert(piece);
                if let Some(upper) = Self::split(child) {
                    children.insert(place + 1, upper);
                }
                replaced
            }
        }
    }

    /// Takes the upper half out of a node that is too full.
    fn split(node: &mut Arc<Self>) -> Option<(Offset, Arc<Self>)> {
        (node.len() > FANOUT).then(|| {
            let upper = match Arc::make_mut(node) {
                Self::Leaf(pieces) => Self::Leaf(pieces.split_off(FANOUT / 2)),
                Self::Branch(children) => Self::Branch(children.split_off(FANOUT / 2)),
            };
            (upper.start(), Arc::new(upper))
        })
    }

    fn remove(&mut self, at: Offset) -> Piece {
        match self {
            Self::Leaf(pieces) => {
                let place = pieces.binary_search_by_key(&at, |piece| piece.span.at);
                pieces.remove(place.expect("the piece is there"))
            }
            Self::Branch(children) => {
                let place = Self::child_for(children, at);
                let (start, child) = &mut children[place];
                let piece = Arc::make_mut(child).remove(at);
                match child.len() {
                    0 => drop(children.remove(place)),
                    _ => *start = child.start(),
                }
                piece
            }
        }
    }
}
