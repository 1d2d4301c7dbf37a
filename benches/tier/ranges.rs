//! A working set that starts in slow memory and then shifts, in ever smaller ranges.

use anyhow::Result;

use super::lab::{HEAP_MIB, Lab, Run, Side, fast_mib};
use crate::harness::{Curves, Report, Target, Unit};

const RATIO: u64 = 2;
const LIMIT: f64 = 10.0;
const GOAL: f64 = 0.9;
/// The size to which the target applies.
const TARGET_KIB: u64 = 256;
/// The size of a range, whether the workload flushes the TLB, and each phase's seconds. The
/// target's second phase is long enough for the daemon to have slowed down before the last shift.
const RUNS: [(u64, bool, &[f64]); 6] = [
    (1024, true, &[LIMIT; 2]),
    (TARGET_KIB, true, &[LIMIT, 2.0 * LIMIT, LIMIT]),
    (64, true, &[LIMIT; 2]),
    (16, true, &[LIMIT; 2]),
    (4, true, &[LIMIT; 2]),
    (TARGET_KIB, false, &[LIMIT; 2]),
];

pub fn run(lab: &mut Lab, report: &mut Report) -> Result<()> {
    let (table, mut lines) = (report.table("A working set that shifts (emulated)"), Vec::new());
    let (side, ratio, fast) = (Side::Ours, RATIO, fast_mib(RATIO));
    table.note = format!(
        "{} MiB of a heap of {HEAP_MIB} MiB are hot, and fast memory holds {fast} MiB.",
        fast / 2
    );
    for (range_kib, flushes_tlb, phases) in RUNS {
        let ticks =
            lab.run(&Run { side, ratio, range_kib, starts_slow: true, flushes_tlb, phases })?;
        let name = format!("{range_kib} KiB{}", if flushes_tlb { "" } else { ", TLB left alone" });
        let target = (flushes_tlb && range_kib == TARGET_KIB).then_some(Target::AtLeast(GOAL));
        let in_time = |phase: usize| ticks[phase].iter().filter(|tick| tick.time <= LIMIT);
        for (phase, when) in
            ["from slow memory", "after a shift", "after another"][..ticks.len()].iter().enumerate()
        {
            let row = &format!("ranges of {name}, {when}");
            let share = in_time(phase).next_back().map_or(0.0, |tick| tick.hot_in_fast);
            let reached = ticks[phase].iter().find(|tick| tick.hot_in_fast >= GOAL);
            table.add(
                row,
                "Hot pages in fast memory within 10 s",
                Unit::Share.of(share).aiming(target),
            );
            table.add(
                row,
                "Time to 90%",
                reached.map(|tick| Unit::Nanoseconds.of(1e9 * tick.time)),
            );
        }
        let course = in_time(1).map(|tick| (tick.time, tick.hot_in_fast));
        lines.extend(flushes_tlb.then(|| (name, course.collect())));
    }
    let (x, y) = (("seconds", Unit::Count), ("hot pages", Unit::Share));
    report.curves("shift", &Curves { title: "Hot pages in fast memory after a shift", x, y, lines })
}
