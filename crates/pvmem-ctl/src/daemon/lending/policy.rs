//! When to lend, and when to take back.

use std::time::Duration;

use pvmem_capacity::Meminfo;

/// Lending takes time, so it covers the demand that is expected this far ahead.
const LOOK_AHEAD: Duration = Duration::from_millis(500);
/// A burst of demand is remembered, halving in this time, so that a pause in it takes nothing back.
const HALF_LIFE: Duration = Duration::from_secs(1);

/// Sizes are in bytes.
pub struct Rules {
    pub block: u64,
    pub watermark: u64,
    pub spare: u64,
    pub keep: u64,
    pub idle: Duration,
}

impl Rules {
    /// This much strays onto any node, or into any block. More means that a program wants it.
    pub fn stray(&self) -> u64 {
        self.block / 8
    }
}

#[derive(Clone, Copy, Default)]
pub struct Observation {
    /// Since the daemon started.
    pub time: Duration,
    pub dram: Meminfo,
    /// The node that lent blocks join.
    pub node: Meminfo,
    /// What programs hold there. The free pages of a block that is being taken back count as used in
    /// `node`, and would look like a flood of demand.
    pub held: u64,
    pub lent: u64,
    /// In the pool.
    pub free: u64,
    /// The node's pages are there for want of DRAM, and not because anyone asked for it.
    pub spilled: bool,
}

/// What one decision hands to the next.
#[derive(Clone, Copy, Default)]
pub struct History {
    last: Option<Observation>,
    /// The growth in demand over [`LOOK_AHEAD`].
    expected: u64,
    /// Since when a block has been needless, and how much of the node was in use then.
    idle_since: Option<(Duration, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Rest,
    /// This many blocks. The module refuses what would break the storage floor.
    Lend(u64),
    /// One block, with at most this much in use.
    TakeBack(u64),
}

fn used(memory: Meminfo) -> u64 {
    memory.total.saturating_sub(memory.available)
}

fn expected_growth(history: &History, seen: &Observation) -> u64 {
    let Some(last) = history.last else { return 0 };
    let passed = seen.time - last.time;
    let growth = (used(seen.dram) + seen.held).saturating_sub(used(last.dram) + last.held);
    // Over a very short time a small step would look like a flood.
    let now = growth as f64 * LOOK_AHEAD.div_duration_f64(passed.max(LOOK_AHEAD / 10));
    now.max(history.expected as f64 * (-passed.div_duration_f64(HALF_LIFE)).exp2()) as u64
}

/// Whether blocks would come back if the node's pages proved to have spilled.
pub fn could_go_home(rules: &Rules, seen: &Observation) -> bool {
    seen.lent >= rules.keep.saturating_add(rules.block)
        && seen.held > rules.stray()
        && seen.dram.available >= rules.watermark
}

pub fn decide(rules: &Rules, history: History, seen: &Observation) -> (Decision, History) {
    let Rules { block, .. } = *rules;
    let expected = expected_growth(&history, seen);
    let dram_room = seen.dram.available.checked_sub(rules.watermark.saturating_add(expected));
    let needed = dram_room.is_none() || seen.held > rules.stray() && !seen.spilled;
    let (room, wanted) = match needed {
        true => (seen.node.available, rules.spare.saturating_add(expected).max(rules.stray())),
        false => (seen.node.total, 0),
    };

    // Storage is left a free block unless memory needs it, so that a store seldom waits for one.
    let free_blocks = seen.free / block;
    let for_demand = wanted.saturating_sub(room).div_ceil(block).min(free_blocks);
    let to_keep = rules.keep.saturating_sub(seen.lent).div_ceil(block);
    let lend = for_demand.max(to_keep.min(free_blocks.saturating_sub(1)));
    let can_spare = lend == 0 && seen.lent >= block && room >= wanted.saturating_add(block);
    let needless = can_spare && seen.lent - block >= rules.keep;
    // Taking a block back can take seconds, in which none is lent, so it waits for growth to end.
    let growing = history.last.is_some_and(|last| seen.held > last.held);
    let unbroken = history.idle_since.filter(|&(_, then)| seen.held <= then + block / 64);
    let idle_since = needless.then(|| unbroken.unwrap_or((seen.time, seen.held)));
    let idle = idle_since.is_some_and(|(since, _)| seen.time - since >= rules.idle);

    let decision = if lend > 0 {
        Decision::Lend(lend)
    } else if idle || can_spare && free_blocks == 0 && !growing {
        // DRAM keeps some room beyond the block's pages, or they would soon be lent another.
        let homeward = dram_room.filter(|_| seen.spilled).unwrap_or(0);
        Decision::TakeBack(homeward.saturating_sub(rules.stray()).max(rules.stray()))
    } else {
        Decision::Rest
    };
    (decision, History { last: Some(*seen), expected, idle_since })
}

#[cfg(test)]
mod tests;
