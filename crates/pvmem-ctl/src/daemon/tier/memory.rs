//! Observes the nodes, and what the groups have on them.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pvmem_capacity::Nodes;

use super::Section;
use super::policy::Observation;
use crate::system::cgroup::Memory;
use crate::system::process::page_size;
use crate::system::zones;

/// Nodes and their watermarks change only when memory is plugged in or out.
const REFRESH: Duration = Duration::from_secs(5);

pub struct Tiers {
    pub fast: Vec<usize>,
    pub slow: Vec<usize>,
    /// Among the fast: those without processors that are in DRAM's tier.
    level: Nodes,
    /// The free fast memory below which the kernel starts to reclaim.
    floor: u64,
    read: Instant,
}

pub struct Seen {
    pub all: Observation,
    /// For each group.
    pub groups: Vec<Memory>,
    pub fast_total: u64,
    /// The fast node and the slow node that have the most room.
    pub targets: Option<(usize, usize)>,
}

#[derive(Clone, Copy)]
struct Node {
    number: usize,
    total: u64,
    free: u64,
    cache: u64,
}

impl Node {
    /// A node that has just lost its memory has none.
    fn read(number: usize) -> Self {
        let file = format!("/sys/devices/system/node/node{number}/meminfo");
        let text = fs::read_to_string(file).unwrap_or_default();
        let field = |name| {
            let kib = text.split_once(name)?.1.split_whitespace().next()?;
            Some(kib.parse::<u64>().ok()? << 10)
        };
        let [total, free, cache] =
            ["MemTotal:", "MemFree:", "Inactive(file):"].map(|name| field(name).unwrap_or(0));
        Self { number, total, free, cache }
    }
}

impl Tiers {
    pub fn read() -> Result<Self> {
        let level = Nodes::in_drams_tier()?;
        let slow: Vec<_> = Nodes::nvm()?.iter().filter(|&node| !level.contains(node)).collect();
        let fast: Vec<_> = Nodes::with_memory()?.iter().filter(|&n| !slow.contains(&n)).collect();
        let zones = zones::read()?.into_iter().filter(|zone| fast.contains(&zone.node));
        let floor = zones.map(|zone| zone.floor()).sum::<u64>() * page_size();
        Ok(Self { fast, slow, level, floor, read: Instant::now() })
    }

    /// Fails if pages have nowhere to go. A daemon that `lends` makes a slow node when it is needed.
    pub fn check(&self, lends: bool) -> Result<()> {
        let level = self.level;
        ensure!(
            !self.slow.is_empty() || level == Nodes::default(),
            "[tier] has no slow node: node {level} is in DRAM's memory tier, so the kernel would \
             drop pages and not demote them\n\
             help: /sys/devices/virtual/memory_tiering lists the tiers; memory that `dax_kmem` or \
             [lending] adds to an empty node is in a slower one"
        );
        ensure!(
            !self.slow.is_empty() || lends,
            "[tier] has no slow node\n\
             help: add [lending] to the daemon's file, or first bring CXL or `dax_kmem` memory online"
        );
        Ok(())
    }

    pub fn observe(&mut self, section: &Section, groups: &[PathBuf]) -> Result<Seen> {
        if self.read.elapsed() > if self.slow.is_empty() { REFRESH / 10 } else { REFRESH } {
            *self = Self::read()?;
        }
        let [fast, slow] = [&self.fast, &self.slow]
            .map(|nodes| nodes.iter().copied().map(Node::read).collect::<Vec<_>>());
        let sum = |field: fn(&Node) -> u64| fast.iter().map(field).sum::<u64>();
        let roomiest = |nodes: &[Node]| nodes.iter().copied().max_by_key(|n| n.free + n.cache);
        let groups: Vec<_> = groups.iter().map(|dir| Memory::of(dir)).collect();
        let held = |kind, nodes: &[usize]| -> u64 {
            groups.iter().map(|group| group.on(kind, nodes.iter().copied())).sum()
        };
        let fast_total = sum(|node| node.total);
        let [limit, reserve] =
            [section.fast, section.reserve].map(|size| size.of(fast_total).min(fast_total));
        let all = Observation {
            free: sum(|node| node.free) as i64 - (self.floor + reserve) as i64,
            cache: sum(|node| node.cache),
            allowance: limit as i64 - (held("anon", &self.fast) + held("file", &self.fast)) as i64,
            inactive_files: held("inactive_file", &self.fast),
            inactive_heap: held("inactive_anon", &self.fast),
            slow_heap: held("anon", &self.slow),
            // The rest is for the node's own watermarks.
            slow_room: roomiest(&slow)
                .map_or(0, |n| (n.free + n.cache).saturating_sub(n.total / 32)),
        };
        let targets = roomiest(&fast).zip(roomiest(&slow)).map(|(a, b)| (a.number, b.number));
        Ok(Seen { all, groups, fast_total, targets })
    }
}
