//! Making versions of another handle's records.
//!
//! That handle may have stored any of them to their homes by now, or be doing so. It does not matter:
//! each byte that it has touched is in one of the records, and they are added in order.

use super::waiting::Waiting;
use crate::format::geometry::ANCHOR;
use crate::format::record::Op;
use crate::format::word::{ChunkWord, TableWord};
use crate::format::{Offset, Span};
use crate::home::Home;
use crate::view::{Moment, Piece, View};
use crate::{Result, memory};

pub(crate) struct Replica<'a> {
    pub(super) home: &'a Home,
    pub(super) waiting: &'a mut Waiting,
    pub(super) moment: Moment,
    pub(super) meter: memory::Meter,
}

/// The cell of the small object that `span` lies in, if it lies in one.
fn cell_around(view: View<'_>, span: Span) -> Option<Span> {
    let geometry = &view.geometry;
    if span.at < geometry.base() {
        return Some(ANCHOR).filter(|&anchor| span.is_within(anchor));
    }
    let chunk = geometry.chunk_of(span.at);
    let (state, word) = (geometry.directory_word_at(chunk), geometry.slab_word_at(span.at));
    let is_readable = |span: Span| span.end() <= view.length() && view.probe(span).is_ok();
    let is_tabled = is_readable(state.span(2)) && view.chunk_word(state)? == ChunkWord::Tabled;
    let word = (is_tabled && is_readable(word.span(8))).then(|| view.table_word(word))?;
    let TableWord::Slab(_, class) = word? else { return None };
    let cell = class.cell(span.at, class.cell_around(span.at)?);
    (span.is_within(cell) && is_readable(cell)).then_some(cell)
}

impl Replica<'_> {
    /// Its targets lie inside the store.
    pub(crate) fn add(&mut self, op: Op<'_>) -> Result<()> {
        let home = self.home;
        match op {
            Op::Write(_, []) | Op::Restore(_, []) => {}
            // A small object is copied whole. It can then be borrowed whole, and an UNDO transaction
            // that has logged some of its old bytes can go on to edit the rest in place.
            Op::Write(at, bytes) | Op::Restore(at, bytes) => {
                let span = at.span(bytes.len() as u64);
                let whole = cell_around(View { home, overlay: self.waiting.overlay() }, span);
                self.write(whole.unwrap_or(span), at, bytes)?;
            }
            Op::FormatSlab(..) | Op::FormatChunk(_) => {
                let mut outcome = Ok(());
                let mut write = |at: Offset, word: &[u8]| {
                    let span = at.span(word.len() as u64);
                    outcome = outcome.clone().and_then(|()| self.write(span, at, word));
                };
                home.empty_words(op, &mut write);
                home.listing(op, write);
                outcome?;
            }
            Op::Keep(span) | Op::Retire(span) => self.waiting.cancel(span),
            Op::Made(..) | Op::Count(..) | Op::Confirm(_) => {}
        }
        Ok(())
    }

    fn write(&mut self, whole: Span, at: Offset, bytes: &[u8]) -> Result<()> {
        let home = self.home;
        self.meter.add(whole.len as usize + Piece::OVERHEAD)?;
        self.waiting.write((whole, self.moment), (at, bytes), |overlay, all| {
            View { home, overlay }.copy(whole.at, all);
        });
        Ok(())
    }
}
