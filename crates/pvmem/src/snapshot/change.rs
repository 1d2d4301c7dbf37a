//! A commit's record, turned into versions before the commit point, so that nothing later can fail.

use crate::format::record::{Op, Record};
use crate::format::{Offset, SLAB, Span};
use crate::home::Home;
use crate::view::{Piece, View};
use crate::{Result, memory};

/// What a transaction knows about its record that the operations do not say.
#[derive(Default)]
pub(crate) struct Outline {
    /// Small objects that it changes. Each gets one version, which can be borrowed whole.
    pub small: Vec<Span>,
    /// The extents, slabs and tables that it makes. No snapshot from before can reach them, so their
    /// bytes need no version.
    pub new: Vec<Span>,
    /// Unlogged objects, which the program uses at their home.
    pub unlogged: Vec<Span>,
}

/// The position of the one in `sorted` that holds `span`.
fn holder<T>(sorted: &[T], span_of: impl Fn(&T) -> Span, span: Span) -> Option<usize> {
    let place = sorted.partition_point(|one| span_of(one).at <= span.at).checked_sub(1)?;
    span.is_within(span_of(&sorted[place])).then_some(place)
}

impl Outline {
    /// Adds what `record` formats, and gets ready for lookups.
    pub(crate) fn complete(mut self, home: &Home, record: &Record) -> Result<Self> {
        for op in record.pending() {
            let span = match op {
                Op::FormatSlab(at, ..) => at.span(SLAB),
                Op::FormatChunk(at) => home.geometry.table(home.geometry.chunk_of(at)),
                _ => continue,
            };
            memory::push(&mut self.new, span)?;
        }
        for spans in [&mut self.small, &mut self.new, &mut self.unlogged] {
            spans.sort_unstable_by_key(|span| span.at);
        }
        Ok(self)
    }

    /// Whether the commit stores `span` to its home at once, whatever snapshots are open.
    pub(crate) fn goes_home(&self, span: Span) -> bool {
        [&self.new, &self.unlogged].iter().any(|spans| holder(spans, |&one| one, span).is_some())
    }
}

pub(crate) struct Change {
    /// Where two overlap, the later counts.
    pub(super) pieces: Vec<Piece>,
    pub(super) made: Vec<Offset>,
    pub(super) freed: Vec<Span>,
}

impl Change {
    /// # Safety
    /// The caller holds the write lock of everything that `record` changes, and `latest` is from
    /// after it took those.
    pub(super) unsafe fn new(latest: View<'_>, record: &Record, outline: &Outline) -> Result<Self> {
        let (mut pieces, mut freed, mut meter) = (Vec::new(), Vec::new(), memory::Meter::default());
        let mut add = |pieces: &mut Vec<Piece>, piece: Piece| {
            meter.add(piece.span.len as usize + super::PIECE_OVERHEAD)?;
            memory::push(pieces, piece)
        };
        for &span in &outline.small {
            // SAFETY: the caller's promise.
            add(&mut pieces, Piece::new(span, |bytes| unsafe { latest.copy(span.at, bytes) }))?;
        }
        let objects = pieces.len();
        for op in record.pending() {
            let piece = match op {
                Op::Write(at, bytes) => {
                    let span = at.span(bytes.len() as u64);
                    if let Some(object) = holder(&pieces[..objects], |piece| piece.span, span) {
                        pieces[object].part_mut(span).copy_from_slice(bytes);
                        continue;
                    }
                    (!outline.goes_home(span)).then(|| Piece::copy_of(at, bytes))
                }
                Op::Retire(span) => memory::push(&mut freed, span).map(|()| None)?,
                op => latest.listing(op, Piece::copy_of),
            };
            piece.map_or(Ok(()), |piece| add(&mut pieces, piece))?;
        }
        pieces.retain(|piece| piece.span.len > 0);
        let made = memory::collect(outline.new.iter().map(|span| Ok(span.at)))?;
        Ok(Self { pieces, made, freed })
    }
}
