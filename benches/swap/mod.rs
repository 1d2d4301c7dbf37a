//! Redis beside a memory hog, on pVM's swap device and on its peers. `docs/results/swap.md` gives the method.

pub mod inside;
mod plan;

use anyhow::{Context, Result};
use pvmem_guest::quote;

use self::plan::Plan;
use crate::harness::programs::{Programs, fields};
use crate::harness::{Bench, Report, Table, Target, Unit, turns};

/// Each side's name in a filter and in a table, and its call of a function in `set-up.bash`.
const SIDES: [(&str, &str, &str); 7] = [
    ("pvm", "pVM", "side_pvm"),
    ("pvm-unsampled", "pVM, priorities alone", "side_pvm sample=false"),
    ("pvm-plain", "pVM, the kernel's eviction", "side_pvm enabled=false"),
    ("disk", "swap on the disk", "side_disk"),
    ("zswap", "zswap", "side_zswap"),
    ("zswap-reserved", "zswap, kept for the service", "side_zswap_reserved"),
    ("priority", "NVM, then the disk, by priority", "side_priority"),
];
const PERCENTILES: [f64; 4] = [50.0, 90.0, 99.0, 99.9];
const TIMES: &str = "The service's latency (emulated)";
const RATES: &str = "Rates and sizes (emulated)";
const P99: &str = "Page-in, 99%";
/// A slow side serves fewer requests, so page-ins are compared for each thousand.
const PAGE_INS: &str = "Page-ins per 1,000";
const IN_SWAP: &str = "In swap, at least";

pub fn run(bench: &Bench, plan: &Plan, report: &mut Report) -> Result<()> {
    let plan = &bench.size(plan.clone(), Plan { warm_up: 0, seconds: 5, ..plan.clone() });
    let sides: Vec<_> = SIDES.into_iter().filter(|side| bench.wants(side.0)).collect();
    if sides.is_empty() {
        return Ok(());
    }
    if sides.iter().any(|side| side.0.starts_with("pvm")) {
        Programs::of_working_tree()?.cargo(&["pvmem-ctl"])?;
    }
    for (_, name, set_up) in turns(0..bench.rounds(3), sides) {
        eprintln!("{name}");
        measure(bench, plan, name, set_up, report).context(name)?;
    }
    let (times, rates) = (report.table(TIMES).clone(), report.table(RATES).clone());
    judge(plan, &times, &rates, report.table("Comparisons (emulated)"));
    report.bars("tail", &times.only(&[P99, "Request, 99%"]))
}

/// Each side has a fresh guest.
fn measure(
    bench: &Bench,
    plan: &Plan,
    name: &str,
    set_up: &str,
    report: &mut Report,
) -> Result<()> {
    // The rest of the NVDIMM is for the pool's own metadata, or the block device's.
    let mut machine = bench.machine(report, plan.dram, plan.nvm.next_multiple_of(128) + 128)?;
    // The kernel changes its ways once swap is half full.
    machine.disk_mib = 3 * (plan.hog + plan.records / 800);
    machine.time_limit += std::time::Duration::from_secs(plan.warm_up + plan.seconds);
    let (this, json) = (quote(std::env::current_exe()?), quote(serde_json::to_string(plan)?));
    let Plan { delay, nvm, bound, .. } = plan;
    let said = machine.boot()?.run(&format!(
        "DELAY_MS={delay} NVM_MIB={nvm} BOUND_US={bound}; . benches/swap/set-up.bash
         {set_up}; {this} --swap-client {json}"
    ))?;
    let said = fields(&said);
    for (kind, at) in
        ["Page-in", "Request"].iter().flat_map(|kind| PERCENTILES.map(|at| (kind, at)))
    {
        let time = Unit::Nanoseconds.of(said[&*format!("{kind}{at}")]);
        report.table(TIMES).add(name, &format!("{kind}, {at}%"), time);
    }
    for (column, figure) in [
        ("Requests/s", Unit::Ratio.of(said["Requests"] / said["seconds"])),
        (PAGE_INS, Unit::Ratio.of(1000.0 * said["Page-ins"] / said["Requests"])),
        ("Hog's pages/s", Unit::Ratio.of(said["swept"] / said["seconds"])),
        (IN_SWAP, Unit::Bytes.of(said["least"])),
        ("The service's part", Unit::Bytes.of(said["service"])),
    ] {
        report.table(RATES).add(name, column, figure);
    }
    Ok(())
}

/// Adds the targets that the sides which ran can decide.
fn judge(plan: &Plan, times: &Table, rates: &Table, targets: &mut Table) {
    let mut add = |row: &str, figure: Option<crate::harness::Figure>, target: Target| {
        targets.add(row, "Measured", figure.map(|it| it.aiming(target)));
    };
    let least = rates.only(&[IN_SWAP]).figures().map(|it| it.2.median()).reduce(f64::min);
    let least = least.map(|least| Unit::Ratio.of(least / (plan.nvm << 20) as f64));
    add("The least that any side had in swap, over the NVM", least, Target::AtLeast(2.0));
    let (ours, bound) = (SIDES[0].1, Target::AtMost(plan.bound as f64 * 1e3));
    add("pVM's 99th-percentile page-in", times.get(ours, P99).cloned(), bound);
    for (key, peer, _) in &SIDES[3..] {
        let least = Target::AtLeast(if *key == "disk" { 10.0 } else { 1.0 });
        add(&format!("That of {peer}, over pVM's"), times.ratio((peer, P99), (ours, P99)), least);
    }
    let left = rates.ratio((ours, PAGE_INS), (SIDES[2].1, PAGE_INS));
    let saved = left.map(|left| Unit::Share.each(left.rounds.iter().map(|left| 1.0 - left)));
    add("The service's page-ins that reuse-aware eviction saves", saved, Target::AtLeast(0.1));
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    /// The rows of the targets that are missed, given pVM's figures and the least in swap.
    fn missed(p99: f64, page_ins: f64, in_swap: u32) -> Vec<usize> {
        let plan = Plan::augment_args(Command::new("swap").arg(clap::arg!(--publish)));
        let plan = Plan::from_arg_matches(&plan.get_matches_from(["swap"])).unwrap();
        let [mut times, mut rates, mut targets] = <[Table; 3]>::default();
        for (side, p99, page_ins) in
            [(0, p99, page_ins), (2, 1e3, 1e3), (3, 1e7, 1e3), (4, 1e6, 1e3)]
        {
            times.add(SIDES[side].1, P99, Unit::Nanoseconds.of(p99));
            rates.add(SIDES[side].1, PAGE_INS, Unit::Ratio.of(page_ins));
            rates.add(SIDES[side].1, IN_SWAP, Unit::Bytes.of(f64::from(in_swap) + side as f64));
        }
        judge(&plan, &times, &rates, &mut targets);
        let missed = targets.figures().enumerate().filter(|it| it.1.2.met() != Some(true));
        missed.map(|it| it.0).collect()
    }

    #[test]
    fn each_target_is_missed_just_past_its_limit() {
        assert_eq!(missed(1e6, 899.0, 256 << 20), [0; 0]);
        assert_eq!(missed(1e6, 899.0, (256 << 20) - 1), [0]);
        assert_eq!(missed(1e6 + 1.0, 899.0, 256 << 20), [1, 2, 3]);
        assert_eq!(missed(1e6, 901.0, 256 << 20), [4]);
    }
}
