//! The states of the store that a snapshot may have, or may yet be given.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use pvmem_media::Ticket;

use super::Change;
use super::gates::Collected;
use super::waiting::Waiting;
use crate::format::{Offset, Span};
use crate::view::{Moment, Overlay, Piece};

/// The moment of the old bytes under an edit in place, which never go home.
const HELD: Moment = Moment(u64::MAX);

#[derive(Default)]
pub(super) struct History {
    /// The moment of the last commit.
    pub now: Moment,
    /// Over home, these are the state after that commit, which is what writers see.
    pub waiting: Waiting,
    /// The durable commits to a file whose sync is still running, oldest first.
    unsynced: VecDeque<Unsynced>,
    /// The spans of `waiting` that hold old bytes, for each thread that is editing in place.
    held: HashMap<usize, Vec<Span>>,
    /// When the extents, slabs and tables were made that some snapshot is too old to reach.
    made: HashMap<Offset, Moment>,
    /// When those existed that were freed beside a snapshot.
    freed: HashMap<Offset, Range<Moment>>,
}

struct Unsynced {
    needs: Ticket,
    /// The state before the commit.
    moment: Moment,
    overlay: Overlay,
}

/// Adds the parts of `piece` that `overlay` lacks.
fn underlay(overlay: &mut Overlay, piece: &Piece) {
    let mut lacking = Vec::new();
    overlay.walk(piece.span, |part, over| lacking.extend(over.is_none().then_some(part)));
    for part in lacking {
        let is_whole = part == piece.span;
        overlay.insert(if is_whole {
            piece.clone()
        } else {
            Piece::copy_of(part.at, piece.part(part))
        });
    }
}

impl History {
    /// Whether home alone is the latest state, and a snapshot may have that.
    pub(super) fn is_settled(&self) -> bool {
        self.waiting.overlay().is_empty() && self.unsynced.is_empty()
    }

    pub(super) fn forget_synced(&mut self, synced: Ticket) {
        while self.unsynced.pop_front_if(|commit| commit.needs <= synced).is_some() {}
    }

    /// The state for a snapshot that begins now.
    pub(super) fn visible(&self) -> (Moment, &Overlay) {
        let oldest = self.unsynced.front();
        oldest.map_or((self.now, self.waiting.overlay()), |it| (it.moment, &it.overlay))
    }

    /// Starts the next moment, which snapshots see once the write `needs` is durable.
    fn advance(&mut self, needs: Option<Ticket>) {
        let (moment, overlay) = (self.now, self.waiting.overlay());
        self.unsynced.extend(needs.map(|needs| Unsynced {
            needs,
            moment,
            overlay: overlay.clone(),
        }));
        self.now.0 += 1;
    }

    pub(super) fn commit(&mut self, owner: usize, change: Change, needs: Option<Ticket>) {
        self.advance(needs);
        self.drop_held(owner);
        for mut piece in change.pieces {
            piece.moment = self.now;
            self.waiting.cover(piece);
        }
        self.made.extend(change.made.into_iter().map(|at| (at, self.now)));
        change.freed.into_iter().for_each(|span| self.free(span));
    }

    /// No later state has `span`, so its versions need never go home. Earlier ones keep theirs.
    fn free(&mut self, span: Span) {
        self.waiting.cancel(span);
        self.freed.insert(span.at, self.made.remove(&span.at).unwrap_or_default()..self.now);
    }

    /// Forgets the old bytes under the edits of `owner`, which it has undone.
    pub(super) fn abort(&mut self, owner: usize) {
        self.advance(None);
        self.drop_held(owner);
    }

    fn drop_held(&mut self, owner: usize) {
        if !self.held.is_empty() {
            self.held.remove(&owner).into_iter().flatten().for_each(|it| self.waiting.cancel(it));
        }
    }

    /// Hides changes that were made in place from the states that precede them.
    pub(super) fn hide(&mut self, collected: Collected) {
        for commit in collected.unsynced {
            self.advance(Some(commit.needs));
            commit.pieces.iter().for_each(|piece| self.hide_from_unsynced(piece));
            commit.freed.into_iter().for_each(|span| self.free(span));
        }
        self.advance(None);
        for (owner, mut piece) in collected.uncommitted {
            self.hide_from_unsynced(&piece);
            self.held.entry(owner).or_default().push(piece.span);
            piece.moment = HELD;
            self.waiting.cover(piece);
        }
    }

    fn hide_from_unsynced(&mut self, piece: &Piece) {
        self.unsynced.iter_mut().for_each(|commit| underlay(&mut commit.overlay, piece));
    }

    /// The freed spans that a snapshot of one of the moments `open`, or a later one, can reach. It
    /// forgets the others.
    pub(super) fn reachable(&mut self, mut open: Vec<Moment>) -> HashSet<Offset> {
        open.extend(self.unsynced.iter().map(|commit| commit.moment));
        open.sort_unstable();
        self.made.retain(|_, made| open.first().is_some_and(|oldest| oldest < made));
        self.freed.retain(|_, life| {
            let next = open.get(open.partition_point(|&moment| moment < life.start));
            next.is_some_and(|moment| life.contains(moment))
        });
        self.made.shrink_to(2 * self.made.len());
        self.freed.shrink_to(2 * self.freed.len());
        self.freed.keys().copied().collect()
    }
}
