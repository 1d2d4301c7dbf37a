//! Writing a store that other handles [follow](super::follow).
//!
//! No home changes under their snapshots, and no page is reused that those can reach. The writer asks
//! the kernel where they are, and treats them as one more snapshot of its own, at a *horizon*.
//!
//! - On a direct medium a commit changes homes, so each asks, between its record and its stores. While
//!   there is no follower that costs only a look at the clock.
//! - On a file only a checkpoint changes what followers see, so only a checkpoint asks. If it finds an
//!   old snapshot, it *withholds* the bytes in its view, and later commits become versions.

use std::ops::Range;

use pvmem_media::tick;

use super::{Engine, epoch};
use crate::format::record::Op;
use crate::format::{Span, Stamp};
use crate::log::{Frozen, Lives, bytes};
use crate::peers::{Audience, Serving};
use crate::snapshot::{Versions, Waiting};
use crate::view::{Moment, Overlay, Piece};
use crate::{Result, memory};

/// Beside a snapshot of another handle, one commit in this many asks whether that has moved on.
const ASK_EVERY: u32 = 16;

/// A horizon that keeps every version from going home.
const NOTHING: Option<Moment> = Some(Moment(0));

/// A shared writer of a file leaves no stores in its view, which would hide what the others write there.
pub(super) fn start(engine: &Engine) {
    if engine.peers.lease.is_some() && !engine.log.has_epochs() {
        engine.versions.set_read_elsewhere(true);
        after_drain(engine);
    }
}

/// Whether no follower of a direct medium can lack the records so far, as none is there yet. If one
/// may, no version goes home until the writer has asked.
#[inline(always)]
pub(crate) fn is_alone(engine: &Engine) -> bool {
    engine.peers.audience.is_known_empty() || look(engine)
}

#[inline(never)]
fn look(Engine { home, versions, peers, .. }: &Engine) -> bool {
    let (mut serving, tick) = (peers.audience.lock(), tick());
    if serving.looked.0 != tick {
        (serving.looked, serving.unasked) = ((tick, home.medium.has_followers()), 0);
    }
    let is_alone = !serving.looked.1;
    if is_alone {
        release(versions, &peers.audience, &mut serving);
    } else if !versions.has_horizon() {
        versions.set_horizon(NOTHING);
    }
    peers.audience.set_empty(is_alone.then_some(tick));
    is_alone
}

fn release(versions: &Versions, audience: &Audience, serving: &mut Serving) {
    versions.set_horizon(None);
    versions.set_read_elsewhere(false);
    audience.set_has_pins(false);
    serving.forget_marks();
    (serving.withheld, serving.kept) = Default::default();
}

/// Whether the record that was just appended may be applied to the view.
#[inline(always)]
pub(super) fn may_apply(engine: &Engine) -> bool {
    !engine.log.has_epochs()
        || is_alone(engine)
        || (engine.log.is_followed() && !engine.home.medium.is_read())
}

/// Follows the versions of the record with `stamp`, under its lane, if there is a horizon.
#[inline(never)]
pub(super) fn note_published(engine: &Engine, stamp: Stamp) {
    let Engine { log, versions, peers, .. } = engine;
    let serving = &mut *peers.audience.lock();
    if !(versions.has_horizon() && log.is_followed()) {
        return;
    }
    serving.mark(stamp, versions.now());
    if log.has_epochs() {
        let is_due = serving.unasked == 0 || !versions.is_read_elsewhere();
        serving.unasked = if is_due { ASK_EVERY } else { serving.unasked } - 1;
        // If it cannot ask, the horizon stays where it is.
        let _ = is_due.then(|| ask(engine, serving));
    }
}

/// Moves the horizon, and returns where the followers' snapshots are. They can see every record.
fn ask(engine: &Engine, serving: &mut Serving) -> Result<Vec<Range<u64>>> {
    let (medium, versions) = (&engine.home.medium, &engine.versions);
    let is_read = medium.is_read();
    let positions = if is_read { medium.announced()? } else { Vec::new() };
    // A snapshot may pin an extent just before it ends, so the pins are looked at second.
    engine.peers.audience.set_has_pins(is_read && medium.is_pinned(0..engine.home.limit().0));
    versions.set_horizon(Some(serving.horizon(&positions)));
    versions.set_read_elsewhere(is_read || !engine.log.has_epochs());
    Ok(positions)
}

/// Whether a version of `span` must wait for a pin that its commit did not know of.
#[inline]
pub(super) fn is_pinned(engine: &Engine, span: Span) -> bool {
    let Engine { home, space, peers, .. } = engine;
    let (has_others, is_shared) = (peers.audience.has_pins(), peers.lease.is_some());
    (has_others || is_shared)
        && home.slabs.get(span.at).is_none()
        && ((is_shared && space.pins.touch(span))
            || (has_others && home.medium.is_pinned(span.range())))
}

/// Lets the followers see the commits so far, before the last of them returns. The caller has no lane.
#[inline]
pub(crate) fn show(engine: &Engine) -> Result<()> {
    let log = &engine.log;
    match log.has_epochs() {
        true if engine.versions.has_horizon() && !log.is_followed() => {
            let mut frozen = log.freeze();
            if log.is_followed() { Ok(()) } else { start_following(engine, &mut frozen) }
        }
        false if log.is_unshown(|| engine.home.medium.has_followers()) => {
            let mut lane = log.lane(0);
            if log.is_unshown(|| true) { log.show(&mut lane) } else { Ok(()) }
        }
        _ => Ok(()),
    }
}

/// Goes on in one lane of a direct medium. The followers read all that precedes it again.
#[cold]
pub(crate) fn start_following(engine: &Engine, frozen: &mut Frozen<'_>) -> Result<()> {
    epoch::close(engine, frozen.first())?;
    let free = frozen.start_following();
    engine.peers.audience.lock().forget_marks();
    engine.header.publish(|next| {
        next.clock = frozen.clock();
        next.set_followed(free);
    })
}

/// What a checkpoint must leave to other handles.
#[derive(Default)]
pub(super) struct Owed {
    pub has_followers: bool,
    /// Bytes of the view that go to the next generation, and not to their homes.
    pub withheld: Overlay,
    withheld_len: u64,
    /// The freed pages that are not to be reused.
    pub lives: Lives,
}

impl Owed {
    /// What the next generation starts with, before the waiting versions.
    pub(super) fn ops(&self) -> impl Iterator<Item = Op<'_>> {
        self.withheld.ops().chain(self.lives.ops())
    }

    /// What those take in the log.
    pub(super) fn logged(&self) -> u64 {
        self.withheld_len + self.lives.logged()
    }
}

/// Asks the followers for a checkpoint, once every record is durable, and sets the horizon for it.
pub(super) fn before_checkpoint(engine: &Engine, frozen: &mut Frozen<'_>) -> Result<Owed> {
    let (Engine { log, versions, peers, .. }, medium) = (engine, &engine.home.medium);
    let has_followers = if log.has_epochs() { !is_alone(engine) } else { medium.has_followers() };
    if has_followers && !log.is_followed() {
        start_following(engine, frozen)?;
    } else if !log.has_epochs() && log.is_unshown(|| has_followers) {
        log.show(frozen.first())?;
    }
    let (serving, clock) = (&mut *peers.audience.lock(), frozen.clock());
    peers.follower.iter().for_each(|own| own.settle(clock));
    if !has_followers {
        release(versions, &peers.audience, serving);
        versions.set_read_elsewhere(peers.lease.is_some() && !log.has_epochs());
        return Ok(Owed { lives: needed(engine, Vec::new(), clock), ..Owed::default() });
    }
    let is_old =
        |positions: &[Range<u64>], stamp: Stamp| positions.iter().any(|it| it.start < stamp.0);
    if !versions.has_horizon() {
        let positions = medium.announced()?;
        if !is_old(&positions, clock) && !medium.is_pinned(0..engine.home.limit().0) {
            return Ok(Owed {
                has_followers,
                lives: needed(engine, positions, clock),
                ..Owed::default()
            });
        }
        withhold(engine, frozen, serving)?;
    }
    serving.mark(clock, versions.now());
    let positions = ask(engine, serving).inspect_err(|_| versions.set_horizon(NOTHING))?;
    let (withheld, until) = &mut serving.withheld;
    let pins_any = || withheld.overlay().pieces().any(|piece| is_pinned(engine, piece.span));
    if !is_old(&positions, *until) && !pins_any() {
        *withheld = Waiting::default();
    }
    let lives = needed(engine, positions, clock);
    if !withheld.overlay().is_empty() {
        versions.set_horizon(NOTHING);
        let reused = Vec::from_iter(log.lives().freed().filter(|span| !lives.has_freed(span.at)));
        reused.into_iter().for_each(|span| withheld.cancel(span));
    }
    let (withheld_len, withheld) = (withheld.size().logged(), withheld.overlay().clone());
    Ok(Owed { has_followers, withheld, withheld_len, lives })
}

/// Notes what commits have stored to a file's view, and has later ones make versions.
fn withhold(engine: &Engine, frozen: &mut Frozen<'_>, serving: &mut Serving) -> Result<()> {
    let (mut withheld, mut meter) = (Waiting::default(), memory::Meter::default());
    bytes::differences(&engine.home.medium, frozen, |at, bytes| {
        meter.add(bytes.len() + Piece::OVERHEAD)?;
        withheld.cover(Piece::copy_of(at, Moment::default(), bytes));
        Ok(())
    })?;
    serving.withheld = (withheld, frozen.clock());
    engine.versions.set_horizon(NOTHING);
    engine.versions.set_read_elsewhere(true);
    Ok(())
}

/// The lives that other handles' snapshots at `positions` need to be known, and their pins. Those of
/// a shared handle's own count too, since the next turn may be another's.
fn needed(engine: &Engine, mut positions: Vec<Range<u64>>, clock: Stamp) -> Lives {
    let Engine { home, log, space, peers, .. } = engine;
    positions.extend(peers.follower.iter().flat_map(|own| own.positions(&engine.versions)));
    let (retired, mut lives) = (Vec::from_iter(space.pages.ledger().retired()), log.lives());
    // A log that was not followed has not noted them.
    retired.into_iter().for_each(|span| lives.note(Op::Retire(span), clock));
    // One of its own may be open, and not yet listed among the announcements.
    let reachable = peers.lease.as_ref().map(|_| engine.versions.reachable());
    lives.needed(&positions, |span| {
        reachable.as_ref().is_some_and(|own| own.contains(&span.at) || space.pins.touch(span))
            || (peers.audience.has_pins() && home.medium.is_pinned(span.range()))
    })
}

/// Ends a checkpoint's drain. Between checkpoints no version goes to the view of a file that others read.
pub(super) fn after_drain(Engine { log, versions, .. }: &Engine) {
    if !log.has_epochs() && versions.is_read_elsewhere() {
        versions.set_horizon(NOTHING);
    }
}

/// Whether another handle's snapshot keeps freed pages from being reused.
pub(super) fn holds_pages(engine: &Engine) -> bool {
    let positions = engine.home.medium.announced().unwrap_or_default();
    engine.log.lives().needed(&positions, |_| false).freed().next().is_some()
}
