//! What a row of the store's tables measures, and how its sides' figures become ratios.

use anyhow::Result;

use super::worker::Worker;
use crate::harness::{Figure, Table, Target};

/// Our sides, each with its column of ratios.
pub const OURS: [(&str, &str); 2] = [("pvmem", "Ratio"), ("pvmem-c", "Ratio in C")];
/// It keeps no tree in order, and has targets of its own, so it has a column of its own.
pub const FJALL: (&str, &str) = ("fjall", "Ratio to fjall");
pub const FLOOR: &str = "floor";
/// Sides that are pVM doing a row's work on this many threads, with nothing beside them.
pub const BASELINES: [(&str, u64); 3] =
    [("pvmem-alone", 1), ("pvmem-1-thread", 1), ("pvmem-2-threads", 2)];

/// What a turn is charged with.
#[derive(Clone, Copy)]
pub enum Clock {
    /// The time of its operations, of any opening before them, and of the checkpoint after them.
    Whole,
    /// That of its operations only, since the checkpoint is of what another thread wrote.
    Operations,
    /// The CPU time of all its threads, until the end of the checkpoint.
    Cpu,
}

/// Fill in what differs from [`Row::new`].
#[derive(Clone)]
pub struct Row {
    /// Its name in a filter, and the verb that the sides run.
    pub verb: &'static str,
    pub title: String,
    /// In place of the contest's table.
    pub table: Option<&'static str>,
    /// The operations in each round. Without it they fill the round's time.
    pub ops: Option<u64>,
    /// The round's time. Without it that is 0.1 on the direct medium, and 0.5 on a file.
    pub seconds: Option<f64>,
    pub rounds: u64,
    pub clock: Clock,
    /// The items that one operation handles. The time is for one item.
    pub items: u64,
    pub threads: u64,
    /// A verb that another thread repeats meanwhile.
    pub beside: &'static str,
    /// Starts a side again before each of its turns, whose time then includes the opening.
    pub restart: Option<fn(&mut Worker) -> Result<()>>,
    /// Later rows need what it stores, so no filter leaves it out.
    pub fills: bool,
    /// Each operation is one small durable commit on a file, which is checked.
    pub syncs: bool,
    /// The least ratio to the best peer, and to fjall.
    pub targets: [Option<f64>; 2],
    /// The line of the headline table whose mean it is a part of.
    pub headline: Option<&'static str>,
}

impl Row {
    pub fn new(verb: &'static str, title: impl Into<String>) -> Self {
        Self {
            verb,
            title: title.into(),
            table: None,
            ops: None,
            seconds: None,
            rounds: 5,
            clock: Clock::Whole,
            items: 1,
            threads: 1,
            beside: "-",
            restart: None,
            fills: false,
            syncs: false,
            targets: [None; 2],
            headline: None,
        }
    }

    pub fn target(self, least: f64) -> Self {
        Self { targets: [Some(least), self.targets[1]], ..self }
    }

    pub fn headline(self, line: &'static str) -> Self {
        Self { headline: Some(line), ..self }
    }

    /// It waits for no disk, so its rounds can be as short as those on the direct medium.
    pub fn cached(self) -> Self {
        Self { seconds: Some(0.1), ..self }
    }

    /// One round of one operation.
    pub fn once(self) -> Self {
        Self { ops: Some(1), rounds: 1, ..self }
    }

    /// Adds each side's cost to `table`, and how many times ours the others' are.
    pub fn enter(&self, table: &mut Table, costs: &[(String, Figure)]) {
        for (side, cost) in costs {
            table.add(&self.title, side, cost.clone());
        }
        let is_peer = |side: &str| {
            ![OURS[0].0, OURS[1].0, FJALL.0, FLOOR].contains(&side) && !side.contains('@')
        };
        let peers = costs.iter().filter(|(side, _)| is_peer(side)).map(|(_, cost)| cost);
        let best = peers.min_by(|a, b| a.median().total_cmp(&b.median()));
        let of = |name| costs.iter().find(|(side, _)| side == name).map(|(_, cost)| cost);
        let mut compare = |column: &str, other: Option<&Figure>, ours, least: Option<f64>| {
            let ratio = other.zip(of(ours)).map(|(other, ours)| other.over(ours));
            table.add(&self.title, column, ratio.map(|it| it.aiming(least.map(Target::AtLeast))));
        };
        for (ours, column) in OURS {
            compare(column, best, ours, self.targets[0]);
        }
        compare(FJALL.1, of(FJALL.0), OURS[0].0, self.targets[1]);
        for (side, cost) in costs {
            if let Some((ours, _)) = side.split_once('@') {
                compare(&format!("Ratio to {side}"), Some(cost), ours, None);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Unit;

    #[test]
    fn a_ratio_is_to_the_best_peer_and_never_to_the_floor_or_another_commit() {
        let costs = [("pvmem", 10), ("redb", 90), ("lmdb", 30), ("floor", 5), ("pvmem@old", 20)];
        let costs = costs.map(|(side, cost)| (side.into(), Unit::Bytes.of(cost.into())));
        let mut table = Table::default();
        Row::new("", "row").target(4.0).enter(&mut table, &costs);
        let cell = |column| table.get("row", column).unwrap().to_string();
        assert_eq!(["Ratio", "Ratio to pvmem@old"].map(cell), ["3.00 (≥ 4: **missed**)", "2.00"]);
    }
}
