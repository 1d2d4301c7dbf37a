//! Tells pages that spilled onto the node, for want of DRAM, from those that were put there.
//!
//! The first kind goes back when DRAM has room. The second stays, and needs room to grow.

use std::fs;
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use pvmem_capacity::Nodes;

use crate::daemon::tier::report::Report;
use crate::system::cgroup::{self, Memory};

/// A count walks every process's page tables, so it gets one part in this many of a processor.
const SHARE: u32 = 50;

pub struct Census {
    node: usize,
    /// This little is not worth keeping the node for.
    stray: u64,
    pause: Duration,
    /// A count that is under way, and the node's use when it began.
    counting: Option<(JoinHandle<u64>, u64, Instant)>,
    next: Instant,
    /// The last count found only spilled pages, and holds while the node's use stays below this.
    ceiling: Option<u64>,
}

impl Census {
    pub fn new(node: usize, stray: u64, pause: Duration) -> Self {
        Self { node, stray, pause, counting: None, next: Instant::now(), ceiling: None }
    }

    /// Whether the `used` bytes of the node are known to have spilled. If the answer `matters`,
    /// another thread keeps it up to date.
    pub fn has_only_spilled(&mut self, used: u64, matters: bool) -> bool {
        if let Some((count, then, start)) = self.counting.take_if(|it| it.0.is_finished()) {
            let spilled = count.join().is_ok_and(|placed| placed <= self.stray);
            self.ceiling = spilled.then_some(then + self.stray);
            self.next = Instant::now() + self.pause.max(SHARE * start.elapsed());
        }
        if matters && self.counting.is_none() && Instant::now() >= self.next {
            let node = self.node;
            let count = Builder::new().name("census".into()).spawn(move || placed(node));
            self.counting = count.ok().map(|count| (count, used, Instant::now()));
        }
        self.ceiling = self.ceiling.filter(|&it| used <= it).map(|it| it.min(used + self.stray));
        self.ceiling.is_some()
    }
}

/// The bytes that are on `node` because a memory policy names it, or `[tier]` keeps them from DRAM.
pub fn placed(node: usize) -> u64 {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter(|it| it.file_name().to_string_lossy().parse::<u32>().is_ok());
    let maps = processes.filter_map(|process| fs::read(process.path().join("numa_maps")).ok());
    let of_process = |maps: Vec<u8>| -> u64 {
        String::from_utf8_lossy(&maps).lines().filter_map(|line| by_policy(line, node)).sum()
    };
    let report = Report::read().ok().flatten().filter(|report| report.is_limited);
    let tiered = report.into_iter().flat_map(|report| report.groups).map(|group| {
        let memory = Memory::of(&cgroup::directory(group.cgroup.as_ref()));
        memory.on("anon", [node]) + memory.on("file", [node])
    });
    maps.map(of_process).chain(tiered).sum()
}

/// What a line of `numa_maps` has on `node`, if its policy names that node.
fn by_policy(line: &str, node: usize) -> Option<u64> {
    let words = || line.split(' ').skip(1);
    // Some policies' names have two words. The nodes follow a colon.
    let mut policy = words().take(2).filter(|word| !word.starts_with("file="));
    let nodes: Nodes = policy.find_map(|word| word.split_once(':'))?.1.parse().ok()?;
    let number = |key: &str| words().find_map(|word| word.strip_prefix(key)?.parse::<u64>().ok());
    let bytes = number(&format!("N{node}="))? * number("kernelpagesize_kB=")? * 1024;
    nodes.contains(node).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pages_whose_policy_names_the_node_were_put_there() {
        for (policy, placed) in [
            ("default", false),
            ("default file=/a:1", false),
            ("local", false),
            ("prefer:0", false),
            ("bind=static:1", true),
            ("prefer (many):1,3 file=/a:0", true),
            ("weighted interleave:0-2", true),
        ] {
            let line = format!("7f00 {policy} anon=9 N0=2 N1=3 N10=4 kernelpagesize_kB=4");
            assert_eq!(by_policy(&line, 1), placed.then_some(3 << 12), "{line}");
        }
    }
}
