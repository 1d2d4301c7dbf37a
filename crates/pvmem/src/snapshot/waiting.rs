//! The newest version of each span whose home is out of date.

use crate::format::{Offset, Span};
use crate::view::{Moment, Overlay, Piece};

#[derive(Default)]
pub(crate) struct Waiting {
    overlay: Overlay,
    size: Size,
}

/// How much a set of versions holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pieces: u64,
    bytes: u64,
}

impl Size {
    /// What they would take in the log.
    pub(crate) fn logged(self) -> u64 {
        self.bytes + 8 * self.pieces
    }

    pub(crate) fn memory(self) -> u64 {
        self.bytes + Piece::OVERHEAD as u64 * self.pieces
    }

    fn remove(&mut self, piece: &Piece) {
        (self.pieces, self.bytes) = (self.pieces - 1, self.bytes - piece.span.len);
    }
}

/// The parts of `piece` that `overlay` lacks.
pub(super) fn lacking(overlay: &Overlay, piece: &Piece) -> Vec<Piece> {
    let mut parts = Vec::new();
    overlay.walk(piece.span, |part, over| parts.extend(over.is_none().then(|| piece.clip(part))));
    parts
}

impl Waiting {
    pub(crate) fn overlay(&self) -> &Overlay {
        &self.overlay
    }

    pub(crate) fn size(&self) -> Size {
        self.size
    }

    /// Makes `whole` part of one version of `moment`, with `bytes` at `at`. Where there is no such version
    /// yet, `fill` is given the present ones and writes the rest.
    pub(super) fn write(
        &mut self,
        (whole, moment): (Span, Moment),
        (at, bytes): (Offset, &[u8]),
        fill: impl FnOnce(&Overlay, &mut [u8]),
    ) {
        let part = at.span(bytes.len() as u64);
        let is_covered = match self.overlay.last_in_mut(whole) {
            Some(piece)
                if piece.span == whole
                    || (piece.moment == moment && whole.is_within(piece.span)) =>
            {
                piece.moment = moment;
                return piece.part_mut(part).copy_from_slice(bytes);
            }
            other => other.is_some(),
        };
        let piece = Piece::new(whole, moment, |to| {
            if part != whole {
                fill(&self.overlay, to);
            }
            to[(at - whole.at) as usize..][..bytes.len()].copy_from_slice(bytes);
        });
        if is_covered { self.cover(piece) } else { self.insert(piece) }
    }

    /// Adds `piece` over whatever was there.
    pub(crate) fn cover(&mut self, piece: Piece) {
        self.cancel(piece.span);
        self.insert(piece);
    }

    /// Adds all of `newer` as versions of `moment`. Only the smaller of the two sets is searched for.
    pub(super) fn absorb(&mut self, mut newer: Self, moment: Moment) {
        newer.overlay.set_moment(moment);
        if newer.size.pieces < self.size.pieces {
            return newer.overlay.pieces().for_each(|piece| self.cover(piece.clone()));
        }
        let older = std::mem::replace(self, newer);
        for piece in older.overlay.pieces() {
            lacking(&self.overlay, piece).into_iter().for_each(|part| self.insert(part));
        }
    }

    /// Leaves no version in `span`.
    pub(crate) fn cancel(&mut self, span: Span) {
        while let Some(at) = self.overlay.last_in(span).map(|piece| piece.span.at) {
            let old = self.overlay.remove(at);
            self.size.remove(&old);
            let before = old.span.at.to(span.at.max(old.span.at));
            let after = span.end().min(old.span.end()).to(old.span.end());
            for rest in [before, after].into_iter().filter(|rest| rest.len > 0) {
                self.insert(old.clip(rest));
            }
        }
    }

    /// As [`Overlay::take_through`].
    pub(super) fn take_through(
        &mut self,
        horizon: Moment,
        mut take: impl FnMut(&Piece) -> bool,
    ) -> bool {
        let size = &mut self.size;
        self.overlay
            .take_through(horizon, |piece| take(piece).then(|| size.remove(piece)).is_some())
    }

    fn insert(&mut self, piece: Piece) {
        self.size = Size { pieces: self.size.pieces + 1, bytes: self.size.bytes + piece.span.len };
        self.overlay.insert(piece);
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
            let choice = rng.u8(..40);
            let mut newer = Waiting::default();
            for _ in 0..if choice == 5 { rng.usize(..150) } else { 1 } {
                let longest = if rng.u8(..20) == 0 { 100 } else { 5 };
                let span = Offset(rng.u64(..LEN - 100)).span(rng.u64(1..longest));
                let places = span.at.0 as usize..span.end().0 as usize;
                if choice == 0 {
                    let horizon = Moment(now.0.saturating_sub(rng.u64(..200)));
                    while !waiting.take_through(horizon, |_| rng.u8(..4) > 0) {}
                    model.iter_mut().for_each(|it| _ = it.take_if(|(at, _)| *at <= horizon));
                } else if choice < 5 {
                    waiting.cancel(span);
                    model[places].fill(None);
                } else {
                    let bytes = Vec::from_iter(places.clone().map(|_| rng.u8(..)));
                    let to = if choice == 5 { &mut newer } else { &mut waiting };
                    to.write((span, now), (span.at, &bytes), |_, _| unreachable!());
                    let start = to.overlay.last_in(span).unwrap().part(span).as_ptr().addr();
                    assert_eq!(start % 16, span.at.0 as usize % 16);
                    places.zip(bytes).for_each(|(at, byte)| model[at] = Some((now, byte)));
                }
            }
            waiting.absorb(newer, now);
            let expected: Vec<_> = model.iter().map(|it| it.map(|(_, byte)| byte)).collect();
            assert_eq!(waiting.size.bytes, expected.iter().flatten().count() as u64);
            clones.extend((now.0 % 7 == 0).then(|| (waiting.overlay.clone(), expected)));
        }
        assert!(clones.iter().all(|(clone, expected)| bytes_of(clone) == *expected));
    }
}
