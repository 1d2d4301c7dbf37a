//! The states of the store that a snapshot may have, or may yet be given.

use std::collections::VecDeque;
use std::ops::Range;

use pvmem_media::Ticket;
use rustc_hash::{FxHashMap, FxHashSet};

use super::gates::Collected;
use super::waiting::{Waiting, lacking};
use crate::format::{Offset, Span};
use crate::sync::Step;
use crate::view::{Moment, Overlay, Piece};

/// The moment of the old bytes under an edit in place, which never go home.
const HELD: Moment = Moment(u64::MAX);

/// How far a commit is from being durable.
#[derive(Clone, Copy)]
pub(crate) enum Pending {
    /// It is as durable as it asked to be.
    No,
    /// Snapshots see it, and it goes home, once this write to a file is durable.
    Sync(Ticket),
    /// It has no record yet, and must not go home before [`History::close_epoch`].
    Epoch,
}

#[derive(Default)]
pub(super) struct History {
    /// The moment of the last commit.
    pub now: Moment,
    /// Over home, these are the state after that commit, which is what writers see.
    pub waiting: Waiting,
    /// The last moment before the open epoch, if there is one, and the versions' memory at the time.
    epoch: Option<(Moment, u64)>,
    /// The durable commits to a file whose sync is still running, oldest first.
    unsynced: VecDeque<Unsynced>,
    /// The spans of `waiting` that hold old bytes, for each thread that is editing in place.
    held: FxHashMap<usize, Vec<Span>>,
    /// When the extents, slabs and tables were made that some snapshot is too old to reach.
    made: FxHashMap<Offset, Moment>,
    /// When those existed that were freed beside a snapshot.
    freed: FxHashMap<Offset, Range<Moment>>,
}

struct Unsynced {
    needs: Ticket,
    /// The state before the commit.
    moment: Moment,
    overlay: Overlay,
}

impl History {
    /// Whether home alone is the latest state, and a snapshot may have that.
    pub(super) fn is_at_home(&self) -> bool {
        self.waiting.overlay().is_empty() && self.unsynced.is_empty() && self.epoch.is_none()
    }

    /// Whether [`History::visible`] may hold bytes that a change in place has replaced at home.
    pub(super) fn may_hide(&self) -> bool {
        !self.unsynced.is_empty() || !self.held.is_empty()
    }

    pub(super) fn forget_synced(&mut self, synced: Ticket) {
        while self.unsynced.pop_front_if(|commit| commit.needs <= synced).is_some() {}
    }

    /// The state for a snapshot that begins now.
    pub(super) fn visible(&self) -> (Moment, &Overlay) {
        let oldest = self.unsynced.front();
        oldest.map_or((self.now, self.waiting.overlay()), |it| (it.moment, &it.overlay))
    }

    /// The last moment whose versions may go home, once the snapshots allow it.
    pub(super) fn last_durable(&self) -> Moment {
        let before_epoch = self.epoch.filter(|_| Step::WaitForEpoch.is_taken());
        self.visible().0.min(before_epoch.map_or(self.now, |(moment, _)| moment))
    }

    pub(super) fn grown_in_epoch(&self) -> u64 {
        self.epoch.map_or(0, |(_, before)| self.waiting.size().memory().saturating_sub(before))
    }

    /// Starts the moment of a commit, or of an abort, of the thread `editor`.
    pub(super) fn advance(&mut self, editor: Option<usize>, pending: Pending) {
        match pending {
            Pending::Sync(needs) if Step::HideUntilSynced.is_taken() => {
                let (moment, overlay) = (self.now, self.waiting.overlay().clone());
                self.unsynced.push_back(Unsynced { needs, moment, overlay });
            }
            Pending::Epoch => {
                _ = self.epoch.get_or_insert((self.now, self.waiting.size().memory()))
            }
            _ => {}
        }
        self.now.0 += 1;
        let held = editor.filter(|_| !self.held.is_empty()).and_then(|it| self.held.remove(&it));
        held.into_iter().flatten().for_each(|span| self.waiting.cancel(span));
    }

    /// Starts the moment of commits that other handles have made. None of this one's is unfinished.
    pub(super) fn advance_past_others(&mut self) {
        self.unsynced.clear();
        self.advance(None, Pending::No);
    }

    pub(super) fn close_epoch(&mut self) {
        self.epoch = None;
    }

    /// An extent, a slab or a table starts at `at` from this moment on.
    pub(super) fn make(&mut self, at: Offset) {
        self.made.insert(at, self.now);
    }

    /// No later state has `span`, so its versions need never go home. Earlier ones keep theirs.
    pub(super) fn free(&mut self, span: Span) {
        self.waiting.cancel(span);
        self.freed.insert(span.at, self.made.remove(&span.at).unwrap_or_default()..self.now);
    }

    /// Hides changes that were made in place from the states that precede them.
    pub(super) fn hide(&mut self, collected: Collected) {
        for commit in collected.unsynced {
            self.advance(None, Pending::Sync(commit.needs));
            commit.pieces.iter().for_each(|piece| self.hide_from_unsynced(piece));
            commit.freed.into_iter().for_each(|span| self.free(span));
        }
        self.advance(None, Pending::No);
        for (editor, mut piece) in collected.uncommitted {
            self.hide_from_unsynced(&piece);
            self.held.entry(editor).or_default().push(piece.span);
            piece.moment = HELD;
            self.waiting.cover(piece);
        }
    }

    fn hide_from_unsynced(&mut self, piece: &Piece) {
        for Unsynced { overlay, .. } in &mut self.unsynced {
            lacking(overlay, piece).into_iter().for_each(|part| overlay.insert(part));
        }
    }

    /// The freed spans that a snapshot of one of the moments `open`, or a later one, can reach. It
    /// forgets the others.
    pub(super) fn reachable(&mut self, mut open: Vec<Moment>) -> FxHashSet<Offset> {
        open.extend(self.unsynced.iter().map(|commit| commit.moment));
        open.sort_unstable();
        self.made.retain(|_, made| open.first().is_some_and(|oldest| oldest < made));
        self.freed.retain(|_, life| {
            let next = open.get(open.partition_point(|&moment| moment < life.start));
            Step::WaitForReachable.is_taken() && next.is_some_and(|moment| life.contains(moment))
        });
        self.made.shrink_to(2 * self.made.len());
        self.freed.shrink_to(2 * self.freed.len());
        self.freed.keys().copied().collect()
    }
}
