//! `pvmemctl tier`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use pvmem_capacity::Nodes;
use serde::Serialize;
use serde_json::json;

use crate::daemon::tier::Tiers;
use crate::daemon::tier::report::{Group, Report, Tracking};
use crate::system::cgroup::{self, Memory};
use crate::system::process::page_size;
use crate::text::{columns, print, size, time};

/// See how the daemon places cgroups' pages in fast and slow memory
///
/// No page goes to a node outside its process's cpuset. With several fast nodes, pages go to the
/// one with the most room, which may not be the nearest. The groups' processes are listed every 2
/// seconds, or less often if that is slow, so one that has just left may still have pages moved.
///
/// The daemon also counts cache misses where the processor can. That is untested, since only real
/// hardware has those counters.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each group's pages on each node, and the share of its accesses that fast memory serves
    ///
    /// FAST ACCESSES and HOT are estimated from DAMON's samples. Without those they are unknown,
    /// except that a heap that is all in fast memory shows 100%.
    ///
    /// The exit status is 1 if no daemon has the section `[tier]`, or if the slow node has gone.
    Status {
        /// Print one JSON object, with sizes in bytes
        ///
        /// `tracking.by` is `none`, `damon` or `kernel`. With `damon` come `cells`, `interval_ns`,
        /// `wait_ns` and whether `cache_misses` are counted, and with `kernel` comes a `reason`.
        ///
        /// `promoted`, `demoted_cold` and `demoted_inactive` count from the daemon's start. They
        /// leave out what the kernel moved unasked, and pages that were dropped or swapped out.
        ///
        /// Each of `groups` has `cgroup`, `hot`, `fast_access_ratio` from 0 to 1, and `nodes`. Each
        /// of those has `node`, `tier`, `heap` and `page_cache`. What is unknown is null.
        #[arg(long)]
        json: bool,
    },
}

#[derive(Serialize)]
struct OnNode {
    node: usize,
    tier: &'static str,
    heap: u64,
    page_cache: u64,
}

pub fn run(Args { command: Command::Status { json } }: &Args) -> Result<()> {
    let report = Report::read()?.context(
        "no daemon is moving pages between tiers\n\
         help: add [tier] to the file of `pvmemctl daemon`, and start it",
    )?;
    let (nodes, slow) = (Nodes::with_memory()?, Tiers::read()?.slow);
    let placement = |group: &Group| -> Vec<_> {
        let memory = Memory::of(&cgroup::directory(group.cgroup.as_ref()));
        let on = |node| OnNode {
            node,
            tier: if slow.contains(&node) { "slow" } else { "fast" },
            heap: memory.on("anon", [node]),
            page_cache: memory.on("file", [node]),
        };
        nodes.iter().map(on).collect()
    };
    let groups: Vec<_> = report.groups.iter().map(|group| (group, placement(group))).collect();
    print(if *json {
        format!("{:#}\n", as_json(&report, &groups))
    } else {
        text(&report, &groups)
    })?;
    report.fault.map_or(Ok(()), |fault| Err(anyhow!(fault)))
}

fn as_json(report: &Report, groups: &[(&Group, Vec<OnNode>)]) -> serde_json::Value {
    let group = |(group, nodes): &(&Group, Vec<OnNode>)| {
        let mut group = json!(group);
        group["nodes"] = json!(nodes);
        group
    };
    json!({
        "tracking": report.tracking,
        "promoted": report.promoted,
        "demoted_cold": report.demoted_cold,
        "demoted_inactive": report.demoted_inactive,
        "groups": groups.iter().map(group).collect::<Vec<_>>(),
    })
}

fn text(report: &Report, groups: &[(&Group, Vec<OnNode>)]) -> String {
    let tracking = match &report.tracking {
        Tracking::None => "not needed".into(),
        Tracking::Kernel { reason } => format!("by the kernel's NUMA balancing: {reason}"),
        Tracking::Damon { cells, interval_ns, .. } => {
            format!("by DAMON: {cells} cells, every {}", time(Duration::from_nanos(*interval_ns)))
        }
    };
    let [promoted, cold, inactive] =
        [report.promoted, report.demoted_cold, report.demoted_inactive].map(size);
    let summary = columns(&[
        ["tracking".into(), tracking],
        ["promoted".into(), promoted],
        ["demoted".into(), format!("{inactive} inactive, {cold} cold")],
    ]);
    let headings = ["CGROUP", "FAST ACCESSES", "HOT", "NODE", "HEAP PAGES", "FILE PAGES"];
    let mut rows = vec![headings.map(String::from)];
    for (group, nodes) in groups {
        let share =
            group.fast_access_ratio.map_or("-".into(), |share| format!("{:.0}%", share * 100.0));
        let mut first = [group.cgroup.clone(), share, group.hot.map_or("-".into(), size)];
        for OnNode { node, tier, heap, page_cache } in nodes {
            let [name, share, hot] = std::mem::take(&mut first);
            let [heap, file] = [heap, page_cache].map(|bytes| (bytes / page_size()).to_string());
            rows.push([name, share, hot, format!("{node} ({tier})"), heap, file]);
        }
    }
    format!("{summary}\n{}", columns(&rows))
}
