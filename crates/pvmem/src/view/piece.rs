//! One version of some bytes.

use std::sync::Arc;

use crate::format::{Offset, Span};

/// Objects are aligned to this, and so are their copies.
pub(crate) const ALIGN: usize = align_of::<Block>();

/// The unit in which such copies are allocated.
pub(super) type Block = u128;
const _: () = assert!(ALIGN == 16);

/// Counts the commits that snapshots can tell apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub u64);

/// The bytes of a span, aligned as they are at home. Clones share them until one is changed.
#[derive(Clone)]
pub(crate) struct Piece {
    pub span: Span,
    /// When they were committed.
    pub moment: Moment,
    blocks: Arc<[Block]>,
}

impl Piece {
    /// Roughly the memory that one takes beyond its bytes.
    pub(crate) const OVERHEAD: usize = 128;

    /// `fill` writes all of its bytes.
    pub(crate) fn new(span: Span, moment: Moment, fill: impl FnOnce(&mut [u8])) -> Self {
        let count = (span.at.0 as usize % ALIGN + span.len as usize).div_ceil(ALIGN);
        let mut piece = Self { span, moment, blocks: std::iter::repeat_n(0, count).collect() };
        fill(piece.part_mut(span));
        piece
    }

    pub(crate) fn copy_of(at: Offset, moment: Moment, bytes: &[u8]) -> Self {
        Self::new(at.span(bytes.len() as u64), moment, |to| to.copy_from_slice(bytes))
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

    pub(crate) fn part_mut(&mut self, part: Span) -> &mut [u8] {
        let start = self.start_of(part);
        &mut bytemuck::cast_slice_mut(Arc::make_mut(&mut self.blocks))[start..][..part.len as usize]
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.part(self.span)
    }

    /// A piece of `part` alone, so that a few bytes never keep many alive.
    pub(crate) fn clip(&self, part: Span) -> Self {
        if part == self.span {
            self.clone()
        } else {
            Self::copy_of(part.at, self.moment, self.part(part))
        }
    }
}
