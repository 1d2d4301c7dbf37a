//! A working set that starts in slow memory and then shifts, in ever smaller ranges.

use anyhow::Result;

use super::lab::{HEAP_MIB, Lab, Run, Side, fast_mib};
use crate::harness::{Curves, Report, Target, Unit};

const RATIO: u64 = 2;
const LIMIT: f64 = 10.0;
const GOAL: f64 = 0.9;
/// The sizes of range that have a target, in KiB.
const TARGETS: [(u64, f64); 2] = [(256, GOAL), (16, 0.8)];
/// The size of a range, the side, whether the workload flushes the TLB, and each phase's seconds. The
/// longer phase of 256 KiB lets the daemon slow down before the last shift.
const RUNS: [(u64, Side, bool, &[f64]); 7] = [
    (1024, Side::Ours, true, &[LIMIT; 2]),
    (256, Side::Ours, true, &[LIMIT, 2.0 * LIMIT, LIMIT]),
    (64, Side::Ours, true, &[LIMIT; 2]),
    (16, Side::Ours, true, &[LIMIT; 2]),
    (16, Side::OursFinest, true, &[3.0 * LIMIT; 2]),
    (4, Side::Ours, true, &[LIMIT; 2]),
    (256, Side::Ours, false, &[LIMIT; 2]),
];

pub fn run(lab: &mut Lab, report: &mut Report) -> Result<()> {
    let (table, mut lines) = (report.table("A working set that shifts (emulated)"), Vec::new());
    let (ratio, fast) = (RATIO, fast_mib(RATIO));
    table.note = format!(
        "{} MiB of a heap of {HEAP_MIB} MiB are hot, and fast memory holds {fast} MiB.",
        fast / 2
    );
    for (range_kib, side, flushes_tlb, phases) in RUNS {
        let ticks =
            lab.run(&Run { side, ratio, range_kib, starts_slow: true, flushes_tlb, phases })?;
        let name = match (side, flushes_tlb) {
            (Side::OursFinest, _) => format!("{range_kib} KiB, most cells"),
            (_, false) => format!("{range_kib} KiB, TLB left alone"),
            _ => format!("{range_kib} KiB"),
        };
        let target = TARGETS.iter().find(|it| flushes_tlb && it.0 == range_kib);
        let target = target.map(|it| Target::AtLeast(it.1));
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
            let last = ticks[phase].last().filter(|_| phases[phase] > 2.0 * LIMIT);
            table.add(row, "Within 30 s", last.map(|tick| Unit::Share.of(tick.hot_in_fast)));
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
