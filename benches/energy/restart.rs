//! The paper's figure 12 and equation 2: recovering the B-tree, and redoing what the crash lost.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pvmem::energy::{Level, Meter};
use pvmem::{Options, RawRef};
use pvmem_workload::data::stamp;

use super::script::{Keys, Op, Script};
use super::side::{Side, Stored};
use super::{Setting, new_file};
use crate::harness::{Report, Table, Unit};

/// The transactions before the crash, and the paper's ratio of instructions at 400 ms.
const HISTORIES: [(usize, &str); 3] = [(100_000, "1.19"), (250_000, ""), (500_000, "1.08")];
/// Each with as many transactions in the open epoch as the paper has there.
const CASES: [(&str, Level, usize); 3] = [
    ("ACID", Level::Acid, 0),
    ("ACI-RD, 400 ms", Level::AciRd, 5_000),
    ("ACI-RD, 700 ms", Level::AciRd, 12_000),
];

const TOTAL: &str = "Both";

pub fn run(setting: &Setting<'_>, report: &mut Report) -> Result<()> {
    let (scale, mut chart) = (setting.bench.size(1, 250), Table::new("Time to recover and redo"));
    let table = report.table("Restart");
    for (transactions, paper) in HISTORIES {
        let script = Script::new(Keys::Zipfian, Keys::count(setting), transactions / scale);
        let history = format!("{} transactions", script.ops.len());
        for (case, level, open) in CASES {
            let row = &format!("{history}, {case}");
            crash(setting, &script, level, open / scale, table, row)?;
            chart.add(&history, case, table.get(row, TOTAL).cloned());
            table.add(row, "Ratio to ACID", chart.ratio((&history, case), (&history, CASES[0].0)));
            table.text(row, "The paper's", if case == CASES[1].0 { paper } else { "" });
        }
    }
    report.bars("restart", &chart)
}

/// Crashes with the last `open` operations in the open epoch. The image is a copy of the store's
/// memory between two transactions, which is what a killed process leaves.
fn crash(
    setting: &Setting<'_>,
    script: &Script,
    level: Level,
    open: usize,
    table: &mut Table,
    row: &str,
) -> Result<()> {
    // No timer may close the epoch while the store is copied.
    let side = Stored::loaded(setting, &script.load, Meter::None, Duration::from_secs(3600))?;
    let progress = side.store.write(|tx| tx.alloc(8))?;
    side.store.set_energy_level(Some(level))?;
    let closed = script.ops.len() - open;
    advance(&side, progress, &script.ops[..closed], 0)?;
    side.store.sync()?;
    advance(&side, progress, &script.ops, closed)?;

    for _ in 0..setting.bench.rounds(5) {
        let file = new_file(&setting.places.direct)?;
        std::fs::copy(&side.file, &file)?;
        let start = Instant::now();
        let store = Options::new().force_pmem(setting.places.direct.emulated).open(&file)?;
        let done: usize =
            store.read(|tx| Ok(bytemuck::pod_read_unaligned(tx.load(progress, ..)?)))?;
        let recovery = start.elapsed().as_nanos() as f64;
        ensure!(done >= closed, "the crash lost a closed epoch");

        let (mut again, start) = (Stored { store, map: side.map, file }, Instant::now());
        again.run(&script.ops[done..])?;
        let redo = start.elapsed().as_nanos() as f64;
        for (column, time) in [("Recovery", recovery), ("Redo", redo), (TOTAL, recovery + redo)] {
            table.add(row, column, Unit::Nanoseconds.of(time));
        }
        table.add(row, "Lost", Unit::Count.of((script.ops.len() - done) as f64));
    }
    Ok(())
}

/// Runs `ops` from `first` on. Each records that it is done, so that a restart knows where to resume.
fn advance(side: &Stored, progress: RawRef, ops: &[Op], first: usize) -> Result<()> {
    ops.iter().enumerate().skip(first).try_for_each(|(index, op)| {
        side.store.write_with(Default::default(), |tx| {
            side.map.apply_in(tx, *op, bytemuck::bytes_of(&stamp(op.number)))?;
            Ok(tx.overwrite(progress, 0, &(index + 1).to_ne_bytes())?)
        })
    })
}
