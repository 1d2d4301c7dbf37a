//! Seeded workloads. Each seed also draws its own tastes, because a workload that does a little of
//! everything seldom does any one thing twice in a row.

use fastrand::Rng;
use pvmem::{Durability, Logging, MAX_NAME_LEN};

use crate::model::{Action, Data, Pairs, SLOTS, State};

#[derive(Clone, Debug)]
pub enum Step {
    Commit(Vec<Action>, Logging, Durability),
    Abort(Vec<Action>, Logging),
    Sync,
    Checkpoint,
    Reopen,
    /// Opens a read-only handle with a snapshot, or closes the one that is open.
    ToggleReader,
    /// Goes on with the other of two shared handles.
    HandOver,
    /// Turns the steps that save energy and keep every guarantee on or off.
    WriteLess(bool),
    /// Opens a snapshot, or checks and closes the one of this number.
    ToggleSnapshot(usize),
    /// Does so halfway through the next transaction.
    ToggleSnapshotMidway(usize),
}

/// Past this many bytes a plan only removes, which keeps images cheap.
const CROWDED: usize = 150_000;

/// An endless workload. The fields after `state` are chances, in percent.
pub struct Plan {
    rng: Rng,
    names: usize,
    state: State,
    undo: u8,
    buffered: u8,
    relaxed: u8,
    write_less: u8,
    named: u8,
    tables: u8,
    large: u8,
    long_names: u8,
    maintenance: u8,
}

impl Plan {
    pub fn new(seed: u64, state: State) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut pick = |choices: &[u8]| choices[rng.usize(..choices.len())];
        Self {
            names: pick(&[3, 8, 200]).into(),
            undo: pick(&[0, 50, 50, 100]),
            buffered: pick(&[0, 0, 50, 90]),
            relaxed: pick(&[0, 0, 70, 95]),
            write_less: pick(&[0, 0, 15]),
            named: pick(&[0, 50, 50, 100]),
            large: pick(&[0, 5, 15, 40]),
            long_names: pick(&[0, 0, 10, 70]),
            maintenance: pick(&[0, 8, 25]),
            tables: pick(&[0, 0, 30, 100]),
            rng,
            state,
        }
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn data(&mut self, most: usize) -> Data {
        let len = match (self.chance(self.large), self.rng.u8(..24)) {
            // More than a miniature chunk.
            (true, 0) => self.rng.usize(260_000..300_000),
            (true, _) => self.rng.usize(8_000..40_000),
            (false, 0) => 0,
            (false, 1..=3) => self.rng.usize(..9_000),
            (false, 4..=12) => 64,
            (false, _) => self.rng.usize(..300),
        };
        Data { len: len.min(most), seed: self.rng.u64(..) }
    }

    fn some_data(&mut self, most: usize) -> Data {
        let data = self.data(most);
        Data { len: data.len.max(1), ..data }
    }

    fn name(&mut self) -> String {
        let number = self.rng.usize(..self.names);
        let width =
            if self.chance(self.long_names) { [300, 900, MAX_NAME_LEN][number % 3] } else { 0 };
        if number.is_multiple_of(2) {
            format!("{number:-<width$}")
        } else {
            format!("{number:->width$}")
        }
    }

    fn named_action(&mut self, state: &State) -> Action {
        let (name, data) = (self.name(), self.data(usize::MAX));
        let Some((old, bytes)) = self.rng.choice(&state.named) else {
            return Action::Put(name, data);
        };
        let old = old.clone();
        match self.rng.u8(..12) {
            0 => Action::Stream { name, data, hinted: self.rng.bool() },
            1 => Action::Append(name, data),
            2 => Action::Append(old, data),
            3 | 4 => {
                let at = self.rng.usize(..bytes.len() * 5 / 4 + 9);
                Action::WriteAt(old, at, self.some_data(usize::MAX))
            }
            5 if name != old => Action::Rename(old, name),
            6 if !state.named.contains_key(&name) => Action::RenameNew(old, name),
            7 => Action::Delete(old),
            _ => Action::Put(name, data),
        }
    }

    fn unnamed_action(&mut self, state: &State) -> Action {
        let slot = self.rng.usize(..SLOTS);
        match (self.rng.u8(..10), self.rng.choice(&state.unnamed)) {
            (0..=4, Some((&slot, bytes))) => {
                let data = self.some_data(bytes.len());
                let at = self.rng.usize(..=bytes.len() - data.len);
                [Action::Edit, Action::Overwrite][data.seed as usize % 2](slot, at, data)
            }
            (5 | 6, Some((&slot, _))) => Action::Free(slot),
            (7, _) => Action::Alloc(slot, self.some_data(usize::MAX).len),
            _ => Action::AllocFrom(slot, self.some_data(usize::MAX)),
        }
    }

    fn table_action(&mut self, state: &State) -> Action {
        let table = ["a", "a", "b"][self.rng.usize(..3)];
        let size: usize = state.pairs.iter().map(|(key, value)| key.len() + value.len()).sum();
        let (value, first) = (self.data(20_000), self.rng.u16(..));
        let key_len =
            if self.chance(self.long_names) { self.rng.choice([900, 4096]).unwrap() } else { 0 };
        // Enough of them fill new slabs in place.
        let most = (self.rng.choice([0, 0, 6_000, CROWDED / 2]).unwrap()
            / (key_len + value.len + 200)) as u16;
        match self.rng.u8(..12) {
            0 => Action::DropTable(table),
            choice if choice < 4 || size > CROWDED / 2 => {
                Action::RemoveRange(table, [first / 2, first.saturating_add(self.rng.u16(..))])
            }
            _ => {
                let step = self.rng.choice([1, u16::MAX, 40_503]).unwrap();
                Action::Insert(table, Pairs { first, step, count: most.max(1), key_len, value })
            }
        }
    }

    fn action(&mut self, state: &State) -> Action {
        if self.chance(self.tables) {
            return self.table_action(state);
        }
        if state.size() > CROWDED && self.chance(70) {
            let names = state.named.iter().map(|(k, v)| (v.len(), Action::Delete(k.clone())));
            let slots = state.unnamed.iter().map(|(k, v)| (v.len(), Action::Free(*k)));
            return names.chain(slots).max_by_key(|(len, _)| *len).unwrap().1;
        }
        if self.chance(self.named) { self.named_action(state) } else { self.unnamed_action(state) }
    }
}

impl Iterator for Plan {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        if self.chance(self.maintenance) {
            use Step::{Checkpoint, Reopen, Sync, ToggleReader};
            return self.rng.choice([Sync, Checkpoint, Checkpoint, Reopen, ToggleReader]);
        }
        if self.chance(self.write_less) {
            return Some(Step::WriteLess(self.chance(80)));
        }
        let mut state = self.state.clone();
        let mut actions = Vec::new();
        for _ in 0..[1, 1, 1, 2, 2, 3, 5, 12][self.rng.usize(..8)] {
            actions.push(self.action(&state));
            state.apply(actions.last().unwrap());
        }
        let logging = if self.chance(self.undo) { Logging::Undo } else { Logging::Wal };
        if self.chance(12) {
            return Some(Step::Abort(actions, logging));
        }
        self.state = state;
        let durability = match (self.chance(self.relaxed), self.chance(self.buffered)) {
            (true, _) => Durability::Relaxed,
            (false, true) => Durability::Buffered,
            (false, false) => Durability::Durable,
        };
        Some(Step::Commit(actions, logging, durability))
    }
}
