//! How far a handle has followed the log, and what it has told the writers of its snapshots.
//!
//! Announcing a snapshot takes a few system calls. So while snapshots follow each other closely, the
//! last announcement *lingers* and serves the next ones too, until a commit or a timer ends it.
//!
//! Lock order: [`Following`], the lanes of the log, the announcements.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use pvmem_media::{Medium, Since};

use crate::format::geometry::SUPERBLOCKS;
use crate::format::superblock::Superblock;
use crate::format::{Offset, Stamp};
use crate::home::Home;
use crate::log::Cursor;
use crate::snapshot::{Frame, Versions};
use crate::sync::{Mutex, MutexGuard};
use crate::timer::Timer;
use crate::view::Moment;

/// This many announcements in one tick make the last linger.
const MANY: u32 = 8;

pub(crate) struct Follower {
    following: Mutex<Following>,
    /// No snapshot from now on lacks the record with this stamp.
    settled: AtomicU64,
    /// Odd while an announcement lingers and `watch` is right. It changes whenever either does.
    state: AtomicU64,
    watch: Watch,
    lingers: AtomicBool,
    announcements: Mutex<Announcements>,
    pub timer: Arc<Timer>,
}

#[derive(Default)]
pub(crate) struct Following {
    /// Absent if it must start again from home.
    pub cursor: Option<Cursor>,
    /// Those of the superblock's copies, when the cursor last looked.
    pub sequences: [u64; 2],
    /// The generation that it found as it opened the store.
    pub first_generation: Option<u64>,
    /// No writer has the store open, and the last left a torn record.
    pub is_deserted: bool,
    /// The stamp of the last record that it has made versions of.
    pub shown: Stamp,
    /// The handle has had a turn since then, so its own log knows better than the cursor.
    pub has_written: bool,
    /// Others have written since that turn.
    pub has_news: bool,
}

/// What changes before any commit returns, whichever handle makes it.
#[derive(Default)]
struct Watch {
    moment: AtomicU64,
    own_last: AtomicU64,
    sequences: [AtomicU64; 2],
    /// The handle's own turn was unbroken, so it watches that and not the log.
    is_of_turn: AtomicBool,
    /// Where the next record's tag will be, or zero.
    tag_at: AtomicU64,
    tag: AtomicU32,
}

#[derive(Default)]
struct Announcements {
    list: Vec<Announcement>,
    /// A tick, and how many were made in it.
    recent: (u64, u32),
    told: Option<Since>,
}

struct Announcement {
    /// That of its snapshots.
    moment: Moment,
    positions: Range<u64>,
    since: Since,
}

/// The sequence numbers of the superblock's copies, of which one may be unreadable.
#[inline]
pub(crate) fn sequences(home: &Home) -> [u64; 2] {
    let read = |at: Offset| home.probe(at.span(1)).map(|()| home.load_u64(at));
    SUPERBLOCKS.map(|copy| read(copy + Superblock::SEQUENCE).unwrap_or(0))
}

impl Follower {
    pub(crate) fn new(timer: Arc<Timer>) -> Self {
        let (following, settled, state, watch, lingers, announcements) = Default::default();
        Self { following, settled, state, watch, lingers, announcements, timer }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Following> {
        self.following.lock()
    }

    pub(crate) fn settled(&self) -> Stamp {
        Stamp(self.settled.load(Acquire))
    }

    #[inline]
    pub(crate) fn settle(&self, stamp: Stamp) {
        self.settled.store(stamp.0, Release);
    }

    /// What to give [`Follower::covers`], if an announcement lingers.
    #[inline]
    pub(crate) fn lingering(&self) -> Option<u64> {
        Some(self.state.load(SeqCst)).filter(|state| state % 2 == 1)
    }

    /// Whether that announcement covers `frame`, which began since, and no commit has followed it.
    /// `own_last` is the stamp of the handle's own last record.
    #[inline]
    pub(crate) fn covers(
        &self,
        state: u64,
        (frame, own_last): (&Frame, Stamp),
        home: &Home,
        is_turn_unbroken: impl FnOnce() -> bool,
    ) -> bool {
        let watch = &self.watch;
        let (tag_at, tag) = (Offset(watch.tag_at.load(Acquire)), watch.tag.load(Acquire));
        let is_same_log =
            || sequences(home) == watch.sequences.each_ref().map(|it| it.load(Acquire));
        // An earlier generation's place may have no blocks now, and a later one may write over the tag.
        let has_no_news =
            || is_same_log() && (tag_at.0 == 0 || home.load_u32(tag_at) != tag) && is_same_log();
        frame.moment().0 == watch.moment.load(Acquire)
            && own_last.0 == watch.own_last.load(Acquire)
            && if watch.is_of_turn.load(Acquire) { is_turn_unbroken() } else { has_no_news() }
            && self.state.load(SeqCst) == state
    }

    /// Has every snapshot take the long way, until the next announcement.
    pub(crate) fn interrupt(&self) {
        let _ =
            self.state.fetch_update(SeqCst, SeqCst, |state| (state % 2 == 1).then_some(state + 1));
    }

    /// Keeps `positions` announced for `frame`, out of all from `from` on. The caller has the lock of
    /// `following`, and gives that if it has read the log.
    pub(crate) fn keep(
        &self,
        (medium, versions): (&Medium, &Versions),
        (frame, positions, from): (&Frame, Range<u64>, u64),
        (own_last, following): (Stamp, Option<&Following>),
    ) {
        let (mut announcements, tick) = (self.announcements.lock(), pvmem_media::tick());
        let (moment, recent) = (frame.moment(), &mut announcements.recent);
        *recent = (tick, if recent.0 == tick { recent.1.saturating_add(1) } else { 1 });
        let lingers = self.lingers.load(Relaxed) || (recent.1 >= MANY && self.timer.start());
        announcements.list.push(Announcement { moment, positions, since: Since::now() });
        self.lingers.store(lingers, SeqCst);
        announcements.trim(medium, versions, (lingers, from));
        if lingers {
            let watch = &self.watch;
            watch.moment.store(moment.0, Release);
            watch.own_last.store(own_last.0, Release);
            watch.is_of_turn.store(following.is_none(), Release);
            if let Some(Following { cursor, sequences, is_deserted, .. }) = following {
                let next = cursor.as_ref().filter(|_| !is_deserted).and_then(Cursor::next_tag);
                let (at, tag) = next.unwrap_or_default();
                watch.tag_at.store(at.0, Release);
                watch.tag.store(tag, Release);
                watch.sequences.iter().zip(sequences).for_each(|(to, &it)| to.store(it, Release));
            }
            self.state.fetch_or(1, SeqCst);
            self.timer.arm();
        }
    }

    /// Whether the end of a snapshot can leave its announcement to the timer.
    #[inline]
    pub(crate) fn lingers(&self) -> bool {
        self.lingers.load(SeqCst)
    }

    /// Withdraws what no open snapshot needs, and all from `from` on that no announcement has. The
    /// caller has `following`, so no snapshot is between announcing and [`Follower::keep`].
    pub(crate) fn withdraw(&self, (medium, versions): (&Medium, &Versions), from: u64) {
        let mut announcements = self.announcements.lock();
        self.interrupt();
        let lingered = self.lingers.swap(false, SeqCst);
        announcements.trim(medium, versions, (false, from));
        // A snapshot that is just ending may still have left it to the timer.
        if lingered && !announcements.list.is_empty() {
            self.timer.arm();
        }
    }

    /// Where the handle's own snapshots are.
    pub(crate) fn positions(&self, versions: &Versions) -> Vec<Range<u64>> {
        let (announcements, open) = (self.announcements.lock(), versions.open_moments());
        let used = announcements.list.iter().filter(|it| open.contains(&it.moment));
        used.map(|it| it.positions.clone()).collect()
    }
}

impl Announcements {
    fn trim(&mut self, medium: &Medium, versions: &Versions, (keeps_last, mut from): (bool, u64)) {
        let (mut open, last) = (versions.open_moments(), self.list.last().map(|it| it.moment));
        open.extend(last.filter(|_| keeps_last));
        open.sort_unstable();
        for ended in self.list.extract_if(.., |it| open.binary_search(&it.moment).is_err()) {
            from = from.min(ended.positions.start);
        }
        self.list.sort_by_key(|it| it.positions.start);
        for Announcement { positions, .. } in &self.list {
            if from < positions.end {
                medium.withdraw(from..positions.start.max(from));
                from = positions.end;
            }
        }
        medium.withdraw(from..u64::MAX);
        let oldest = self.list.iter().map(|it| it.since).min();
        if oldest != self.told {
            medium.tell_oldest(std::mem::replace(&mut self.told, oldest), oldest);
        }
    }
}
