//! Snapshots beside the seeded workloads: they never change, and change nothing that a crash leaves.

use std::collections::BTreeMap;

use pvmem::{Error, ErrorKind, Pinned, Result, Snapshot, Store};

use crate::explore::Explorer;
use crate::model::{SLOTS, State, find};
use crate::plan::{Plan, Step};
use crate::rig::MEDIA;

/// `steps`, with snapshots that come and go. Each seed has its own number of them, and its own pace.
pub fn among_snapshots(seed: u64, steps: impl Iterator<Item = Step>) -> impl Iterator<Item = Step> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (count, pace) = (rng.usize(1..4), rng.u8(2..10));
    let toggle = move |step| {
        let toggle = [Step::ToggleSnapshot, Step::ToggleSnapshotMidway][rng.usize(..2)];
        (rng.u8(..pace) == 0).then(|| toggle(rng.usize(..count))).into_iter().chain([step])
    };
    steps.flat_map(toggle)
}

struct Open {
    snapshot: Snapshot,
    state: State,
    /// All that it has lent, with a copy of each.
    borrowed: Vec<(*const [u8], Vec<u8>)>,
}

#[derive(Default)]
pub struct Snapshots {
    open: BTreeMap<usize, Open>,
    /// Taken through the snapshot that closed last.
    pins: Vec<(Pinned, Vec<u8>)>,
    /// The one to toggle halfway through the next transaction.
    pub due: Option<usize>,
}

fn ensure(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::Damaged, what.to_owned())) }
}

impl Snapshots {
    /// `state` is what has been committed to `store`.
    pub fn toggle(&mut self, number: usize, store: &Store, state: &State) -> Result<()> {
        if let Some(open) = self.open.remove(&number) {
            return self.close(open);
        }
        let snapshot = store.snapshot()?;
        let mut lent = Vec::new();
        for name in state.named.keys() {
            lent.extend(snapshot.get(name)?);
        }
        for slot in (0..SLOTS).filter(|slot| state.unnamed.contains_key(slot)) {
            lent.push(snapshot.load(find(&snapshot, slot)?, ..)?);
        }
        let borrowed = lent.into_iter().map(|bytes| (&raw const *bytes, bytes.to_vec())).collect();
        self.open.insert(number, Open { snapshot, state: state.clone(), borrowed });
        ensure(store.check()?.is_sound(), "a check beside snapshots finds damage")
    }

    pub fn toggle_due(&mut self, store: &Store, state: &State) -> Result<()> {
        self.due.take().map_or(Ok(()), |number| self.toggle(number, store, state))
    }

    fn close(&mut self, Open { snapshot, state, borrowed }: Open) -> Result<()> {
        let seen = State::seen_by(&snapshot)?;
        ensure(seen == state, &format!("a snapshot has changed: {}", seen.difference(&state)))?;
        // SAFETY: the snapshot that lent them is still open.
        let is_kept = borrowed.iter().all(|(bytes, copy)| unsafe { &**bytes } == &copy[..]);
        ensure(is_kept, "borrowed bytes have changed")?;
        self.unpin()?;
        for (name, bytes) in state.named.iter().take(2) {
            self.pins.extend(snapshot.pin(name)?.map(|pinned| (pinned, bytes.to_vec())));
        }
        Ok(())
    }

    fn unpin(&mut self) -> Result<()> {
        let is_kept = self.pins.drain(..).all(|(pinned, bytes)| *pinned == bytes[..]);
        ensure(is_kept, "pinned bytes have changed")
    }

    pub fn close_all(&mut self) -> Result<()> {
        std::mem::take(&mut self.open).into_values().try_for_each(|open| self.close(open))?;
        self.unpin()
    }
}

#[test]
fn promise_8_a_snapshot_and_what_it_has_lent_never_change() {
    for (medium, seed) in MEDIA.into_iter().flat_map(|medium| (0..30).map(move |it| (medium, it))) {
        let steps = among_snapshots(seed, Plan::new(seed, State::default()).take(120));
        let recorded = Explorer::new(medium, seed).record(&[], steps.chain([Step::Reopen]));
        if let Err(broken) = recorded {
            panic!("seed {seed}, on the {medium} medium:\n{broken}");
        }
    }
}
