//! The guest, and one run of `tests/guest/tier/shifting.c` in it.

use anyhow::{Result, ensure};
use pvmem_guest::{Guest, Machine};

use crate::harness::programs::{Programs, fields, shell};
use crate::harness::{Bench, Report};

pub const HEAP_MIB: u64 = 256;
const DRAM_MIB: u64 = 320;
/// DRAM beyond the heap's share, for page tables and the daemon.
const OVERHEAD_MIB: u64 = 4;
const HELPERS: &str = ". benches/tier/guest.bash";

/// The settings of the kernel's tiering.
#[derive(Clone, Copy)]
pub struct Knobs {
    pub hot_ms: u64,
    pub scan_mib: u64,
    /// The longest time between scans, and the shortest too if that is longer.
    pub period_ms: u64,
    pub watermark_scale: u64,
    pub mglru: bool,
}

#[derive(Clone, Copy)]
pub enum Side {
    NoMigration,
    Kernel(Knobs),
    Ours,
    /// With as many cells as the daemon allows.
    OursFinest,
}

pub struct Run<'a> {
    pub side: Side,
    /// Slow memory holds this many times as much of the heap as fast memory can.
    pub ratio: u64,
    pub range_kib: u64,
    pub starts_slow: bool,
    pub flushes_tlb: bool,
    /// Each phase's seconds.
    pub phases: &'a [f64],
}

/// A line from the workload. The last four are running totals.
#[derive(Clone, Copy)]
pub struct Tick {
    /// Seconds into the phase.
    pub time: f64,
    pub hot_in_fast: f64,
    pub probes: f64,
    pub fast_probes: f64,
    pub moved: f64,
    /// Processor seconds that the guest spent on anything else.
    pub others: f64,
}

pub struct Lab {
    guest: Option<Guest>,
    tiny: bool,
    machine: Machine,
}

pub fn fast_mib(ratio: u64) -> u64 {
    HEAP_MIB / (1 + ratio)
}

impl Lab {
    pub fn build(bench: &Bench, report: &mut Report) -> Result<Self> {
        Programs::of_working_tree()?.cargo(&["pvmem-ctl"])?;
        shell()?.cmd("tests/guest/tier/build").env("TARGET", pvmem_guest::target_dir()?).run()?;
        Ok(Self { guest: None, tiny: bench.tiny, machine: bench.machine(report, DRAM_MIB, 512)? })
    }

    fn guest(&mut self) -> Result<&mut Guest> {
        let guest = match self.guest.take() {
            Some(guest) => guest,
            None => {
                let mut guest = self.machine.boot()?;
                guest.run(&format!("{HELPERS}; kmem_on; make_group"))?;
                guest
            }
        };
        Ok(self.guest.insert(guest))
    }

    /// Returns each phase's ticks. It fails unless the data is intact.
    pub fn run(&mut self, run: &Run) -> Result<Vec<Vec<Tick>>> {
        let (on, off, extra) = match run.side {
            Side::NoMigration => (String::new(), "", 0),
            Side::Kernel(Knobs { hot_ms, scan_mib, period_ms, watermark_scale, mglru }) => {
                // The kernel remembers its threshold, and after earlier runs may hardly move a page.
                self.guest = None;
                let lists = if mglru { 7 } else { 0 };
                let knobs = format!("{hot_ms} {scan_mib} {period_ms} {watermark_scale} {lists}");
                // What three higher watermarks keep free is not taken from the heap's share.
                let extra = 3 * DRAM_MIB * (watermark_scale - 10) / 10_000;
                (format!("kernel_tiering_on {knobs}"), "kernel_tiering_off", extra)
            }
            Side::Ours | Side::OursFinest => {
                let settings = if matches!(run.side, Side::Ours) { "" } else { "'cells = 12000'" };
                (format!("start_tier {settings}; logs 'with DAMON'"), "stop_daemon", 0)
            }
        };
        let (fast, range) = (fast_mib(run.ratio), run.range_kib);
        let (dram, hot) = (fast + OVERHEAD_MIB + extra, fast / 2);
        let first = if run.starts_slow { 0 } else { fast };
        let tlb = if run.flushes_tlb { "" } else { "-t" };
        let length = |&seconds: &f64| (if self.tiny { 0.5 } else { seconds }).to_string();
        let phases = run.phases.iter().map(length).collect::<Vec<_>>().join(" ");
        let said = self.guest()?.run(&format!(
            "{HELPERS}; leave_fast {dram}
             fill_heap -f {first} {tlb} {HEAP_MIB} {hot} {range} {phases}
             {on}
             run_phases
             {off}
             cat /run/counts"
        ))?;
        ensure!(said.ends_with("intact\n"), "the workload did not check its data");

        let mut phases = vec![Vec::new(); run.phases.len()];
        for said in said.lines().filter(|line| line.starts_with("phase=")).map(fields) {
            let [time, hot_in_fast, probes, fast_probes, moved, others] =
                ["time", "hot_in_fast", "probes", "fast_probes", "moved", "others"]
                    .map(|it| said[it]);
            let tick = Tick { time, hot_in_fast, probes, fast_probes, moved, others };
            phases[said["phase"] as usize].push(tick);
        }
        Ok(phases)
    }
}
