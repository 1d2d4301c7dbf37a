//! No migration, the kernel's tiering and ours, on the same work.

use anyhow::Result;

use super::lab::{Knobs, Lab, Run, Side, Tick, fast_mib};
use crate::harness::{Report, Target, Unit};

const RATIOS: [u64; 3] = [2, 4, 8];
const RANGE_KIB: u64 = 512;
/// The seconds before the shift, and those after it that count.
const PHASE: f64 = 15.0;
/// The last seconds of each phase, in which placement should have settled.
const SETTLED: f64 = 3.0;
/// Ours goes on for these seconds, in which its cost is measured.
const STEADY: f64 = 10.0;
const MOST_CPU: f64 = 0.03;

const DEFAULTS: Knobs =
    Knobs { hot_ms: 1000, scan_mib: 256, period_ms: 60_000, watermark_scale: 10, mglru: true };
/// With its defaults the kernel hardly starts within a run, so the search begins here.
const EAGER: Knobs = Knobs { scan_mib: 16, period_ms: 1000, watermark_scale: 150, ..DEFAULTS };
/// Each is tried on the best settings so far.
const CHANGES: [fn(Knobs) -> Knobs; 7] = [
    |_| DEFAULTS,
    |_| EAGER,
    |best| Knobs { hot_ms: 250, ..best },
    |best| Knobs { period_ms: 250, ..best },
    |best| Knobs { hot_ms: 60, ..best },
    |best| Knobs { watermark_scale: 500, ..best },
    |best| Knobs { scan_mib: 64, ..best },
];
const TRIAL: [f64; 2] = [8.0; 2];

struct Outcome {
    fast_accesses: f64,
    settled: f64,
    moved: f64,
    /// Of a core, outside the workload, at the end.
    cpu: f64,
}

/// The ticks nearest to `seconds` before `end`, and to `end`.
fn span(phase: &[Tick], end: f64, seconds: f64) -> (Tick, Tick) {
    let last = phase.partition_point(|tick| tick.time < end).min(phase.len() - 1);
    let first = phase.partition_point(|tick| tick.time < phase[last].time - seconds);
    (phase[first.min(last.saturating_sub(1))], phase[last])
}

fn fast_share(spans: &[(Tick, Tick)]) -> f64 {
    let sum = |of: fn(&Tick) -> f64| spans.iter().map(|(a, b)| of(b) - of(a)).sum::<f64>();
    sum(|tick| tick.fast_probes) / sum(|tick| tick.probes)
}

fn measure(lab: &mut Lab, ratio: u64, side: Side, phases: [f64; 2]) -> Result<Outcome> {
    let (range_kib, starts_slow, flushes_tlb, phases) = (RANGE_KIB, false, true, &phases);
    let ticks = lab.run(&Run { side, ratio, range_kib, starts_slow, flushes_tlb, phases })?;
    let settled = [0, 1].map(|phase| span(&ticks[phase], PHASE, SETTLED));
    let (first, last) = (ticks[0][0], settled[1].1);
    let (from, to) = span(&ticks[1], f64::MAX, STEADY);
    Ok(Outcome {
        fast_accesses: fast_share(&[(first, last)]),
        settled: fast_share(&settled),
        moved: last.moved - first.moved,
        cpu: (to.others - from.others) / (to.time - from.time),
    })
}

/// Searches for the kernel's best settings.
fn tune(lab: &mut Lab, report: &mut Report) -> Result<Knobs> {
    let table = report.table("The kernel's settings (emulated)");
    table.note = format!(
        "The kernel had the best of these, each tried in a new guest at 1/{}, for {} s before and \
         after a shift. The first are its defaults, and from the third on each changes one of the \
         best so far. At each ratio it then ran with MGLRU on and off, and the better run counts.",
        RATIOS[1], TRIAL[0]
    );
    let mut best = (DEFAULTS, 0.0);
    for (index, change) in CHANGES.iter().enumerate() {
        let (knobs, row) = (change(best.0), &format!("trial {}", index + 1));
        let outcome = measure(lab, RATIOS[1], Side::Kernel(knobs), TRIAL)?;
        table.text(row, "`hot_threshold_ms`", knobs.hot_ms);
        table.text(row, "`scan_size_mb`", knobs.scan_mib);
        table.text(row, "`scan_period_max_ms`", knobs.period_ms);
        table.text(row, "`watermark_scale_factor`", knobs.watermark_scale);
        table.add(row, "Fast accesses", Unit::Share.of(outcome.fast_accesses));
        table.add(row, "Pages moved", Unit::Count.of(outcome.moved));
        if outcome.fast_accesses >= best.1 {
            best = (knobs, outcome.fast_accesses);
        }
    }
    Ok(best.0)
}

pub fn run(lab: &mut Lab, report: &mut Report) -> Result<()> {
    let knobs = tune(lab, report)?;
    let table = report.table("Beside the kernel's tiering (emulated)");
    for ratio in RATIOS {
        // Without MGLRU the kernel can do best in a trial, and stall in a longer run.
        let mut kernel =
            |mglru| measure(lab, ratio, Side::Kernel(Knobs { mglru, ..knobs }), [PHASE; 2]);
        let (on, off) = (kernel(true)?, kernel(false)?);
        let kernel = if on.fast_accesses > off.fast_accesses { on } else { off };
        // Nothing changes with time, so a short run gives the same share.
        let still = measure(lab, ratio, Side::NoMigration, [1.0; 2])?;
        let ours = measure(lab, ratio, Side::Ours, [PHASE, PHASE + STEADY])?;
        let finest = measure(lab, ratio, Side::OursFinest, [PHASE, PHASE + STEADY])?;
        for (side, it) in [
            ("no migration", &still),
            ("the kernel", &kernel),
            ("pVM", &ours),
            ("pVM, most cells", &finest),
        ] {
            let row = &format!("1/{ratio} ({} MiB), {side}", fast_mib(ratio));
            for (column, figure, target) in [
                (
                    "Fast accesses",
                    Unit::Share.of(it.fast_accesses),
                    Some(Target::Above(kernel.fast_accesses)),
                ),
                ("Once settled", Unit::Share.of(it.settled), Some(Target::AtLeast(kernel.settled))),
                ("Pages moved", Unit::Count.of(it.moved), Some(Target::Below(kernel.moved))),
                ("Of a core, at the end", Unit::Share.of(it.cpu), Some(Target::Below(MOST_CPU))),
            ] {
                table.add(row, column, figure.aiming(target.filter(|_| side == "pVM")));
            }
        }
    }
    Ok(())
}
