//! The newest version of each span whose home is out of date.

use std::collections::BTreeSet;

use crate::format::{Offset, Span};
use crate::view::{Moment, Overlay, Piece};

#[derive(Default)]
pub(super) struct Waiting {
    overlay: Overlay,
    by_age: BTreeSet<(Moment, Offset)>,
    bytes: u64,
}

impl Waiting {
    pub(super) fn overlay(&self) -> &Overlay {
        &self.overlay
    }

    /// What they would take in the log.
    pub(super) fn logged_len(&self) -> u64 {
        self.bytes + 8 * self.by_age.len() as u64
    }

    /// Adds `piece` over whatever was there.
    pub(super) fn cover(&mut self, piece: Piece) {
        if self.overlay.last_in(piece.span).is_some_and(|old| old.span != piece.span) {
            self.cancel(piece.span);
        }
        self.insert(piece);
    }

    /// Leaves no version in `span`. What is left of a piece is copied, so that a few bytes never
    /// keep many alive.
    pub(super) fn cancel(&mut self, span: Span) {
        while let Some(at) = self.overlay.last_in(span).map(|piece| piece.span.at) {
            let old = self.remove(at);
            let before = old.span.at.to(span.at.max(old.span.at));
            let after = span.end().min(old.span.end()).to(old.span.end());
            for rest in [before, after].into_iter().filter(|rest| rest.len > 0) {
                let mut piece = Piece::copy_of(rest.at, old.part(rest));
                piece.moment = old.moment;
                self.insert(piece);
            }
        }
    }

    /// Takes out the oldest piece, if it is no later than `horizon`.
    pub(super) fn take_oldest(&mut self, horizon: Moment) -> Option<Piece> {
        let &(moment, at) = self.by_age.first()?;
        (moment <= horizon).then(|| self.remove(at))
    }

    fn insert(&mut self, piece: Piece) {
        let (key, len) = ((piece.moment, piece.span.at), piece.span.len);
        if let Some(old) = self.overlay.insert(piece) {
            self.unlist(&old);
        }
        self.by_age.insert(key);
        self.bytes += len;
    }

    fn remove(&mut self, at: Offset) -> Piece {
        let piece = self.overlay.remove(at);
        self.unlist(&piece);
        piece
    }

    fn unlist(&mut self, piece: &Piece) {
        self.by_age.remove(&(piece.moment, piece.span.at));
        self.bytes -= piece.span.len;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: u64 = 600;

    fn bytes_of(overlay: &Overlay) -> Vec<Option<u8>> {
        let mut bytes = vec![None; LEN as usize];
        overlay.walk(Offset(0).span(LEN), |part, piece| {
            for (at, &byte) in part.range().zip(piece.map_or(&[][..], |piece| piece.part(part))) {
                bytes[at as usize] = Some(byte);
            }
        });
        bytes
    }

    #[test]
    fn versions_follow_a_model_and_a_clone_never_changes() {
        let (mut rng, mut waiting) = (fastrand::Rng::with_seed(1), Waiting::default());
        let (mut model, mut clones) = (vec![None; LEN as usize], Vec::new());
        for now in (1..4000).map(Moment) {
            let longest = if rng.u8(..20) == 0 { 100 } else { 5 };
            let span = Offset(rng.u64(..LEN - 100)).span(rng.u64(1..longest));
            let places = span.at.0 as usize..span.end().0 as usize;
            match rng.u8(..40) {
                0 => {
                    let horizon = Moment(now.0.saturating_sub(rng.u64(..200)));
                    while waiting.take_oldest(horizon).is_some() {}
                    model.iter_mut().for_each(|it| _ = it.take_if(|(at, _)| *at <= horizon));
                }
                1..5 => {
                    waiting.cancel(span);
                    model[places].fill(None);
                }
                _ => {
                    let mut piece = Piece::new(span, |bytes| rng.fill(bytes));
                    piece.moment = now;
                    assert_eq!(piece.bytes().as_ptr().addr() % 16, span.at.0 as usize % 16);
                    places.zip(piece.bytes()).for_each(|(at, &byte)| model[at] = Some((now, byte)));
                    waiting.cover(piece);
                }
            }
            let expected: Vec<_> = model.iter().map(|it| it.map(|(_, byte)| byte)).collect();
            assert_eq!(waiting.bytes, expected.iter().flatten().count() as u64);
            clones.extend((now.0 % 7 == 0).then(|| (waiting.overlay.clone(), expected)));
        }
        assert!(clones.iter().all(|(clone, expected)| bytes_of(clone) == *expected));
    }
}
