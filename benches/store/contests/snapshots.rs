//! What a snapshot costs its reader, the writers beside it, and the store.

use anyhow::Result;

use super::names::{load, names, sides};
use super::{Contest, on_direct, on_file};
use crate::harness::{Target, Unit};
use crate::store::race::Race;
use crate::store::row::{Clock, Row};
use crate::store::worker::Shape;

const BESIDE: &str = "A reader and a writer of an ordered map of 1 million pairs";
const GET: &str = "A read transaction with one get, among 1,000 pairs (file)";
const HELD: &str = "Growth while a snapshot is held through 10 million commits to 1,000 objects";

pub fn all() -> Vec<Contest> {
    vec![
        on_file("snapshot-beside-file", BESIDE, |race| beside(race, "file", 0.8)),
        on_direct("snapshot-beside-direct", BESIDE, |race| beside(race, "direct", 0.5)),
        on_file("snapshot-get-names", GET, |race| get(race, "by name", "names", names(1000, 128))),
        on_file("snapshot-get-ordered", GET, |race| {
            get(race, "in an ordered map", "ordered", pairs(1000))
        }),
        on_file("snapshot-held-file", HELD, |race| held(race, "file, buffered commits")),
        on_direct("snapshot-held-direct", HELD, |race| held(race, "direct")),
    ]
}

fn pairs(count: u64) -> Shape {
    Shape { style: "random", ..names(count, 150) }
}

/// The puts replace values, so the map keeps its size however many there are.
fn beside(race: &mut Race<'_>, medium: &str, least: f64) -> Result<()> {
    race.leave_out_other_commit();
    let shape = pairs(race.bench.size(1_000_000, 400));
    load(race, shape, &[("pvmem", "ordered"), ("pvmem-alone", "ordered")])?;
    let row = |verb, work, beside, seconds| Row {
        beside,
        seconds: Some(seconds),
        ..Row::new(verb, format!("{work} ({medium})"))
    };
    race.time(row("update", "put, beside a thread that scans it all", "scan", 0.5).target(least))?;
    race.compare()?;
    // From here on only one side has a writer.
    race.workers.iter_mut().for_each(|worker| worker.data = None);
    let get = row("get", "get, beside a thread that puts", "update", 0.2);
    race.time(Row { clock: Clock::Operations, ..get }.target(0.8))
}

/// The pairs stay in the processor's cache, so the transaction's own cost shows.
fn get(race: &mut Race<'_>, title: &str, ours: &str, shape: Shape) -> Result<()> {
    load(race, shape, &sides(ours)[..2])?;
    race.time(Row::new("get", title).cached().target(1.0))
}

fn held(race: &mut Race<'_>, medium: &str) -> Result<()> {
    race.leave_out_other_commit();
    let shape = Shape { count: 1000, size: 64, batch: 1, style: "objects" };
    race.enter(shape, &[("pvmem", "objects")])?;
    let commits = race.bench.size(10_000_000, 2_000);
    for worker in &mut race.workers {
        worker.peak = Some(0.0);
        worker.hook("settle")?;
        let (memory, disk) = (worker.peak.unwrap_or_default(), worker.bytes_on_disk()?);
        let disk = worker.call("hold", commits..commits + 1)? as f64 - disk;
        let memory = worker.peak.unwrap_or_default() - memory;
        for (column, growth) in [("Memory", memory), ("Disk", disk)] {
            let growth = Unit::Bytes.of(growth).aiming(Target::Below(f64::from(64 << 20)));
            race.report.table(HELD).add(medium, column, growth);
        }
    }
    Ok(())
}
