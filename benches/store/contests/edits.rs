//! Transactions that change some random objects.

use anyhow::Result;

use super::{Contest, THREADS, on_direct, on_file};
use crate::harness::{Figure, Report, Target};
use crate::store::race::Race;
use crate::store::row::{Clock, OURS, Row};
use crate::store::worker::Shape;

const PLAIN: &str = "Edits through the plain calls (direct)";
const PREFETCH: &str = "Edits with `prefetch` (direct)";
const OVERWRITE: &str = "Writes with `prefetch` and `overwrite`, which read nothing (direct)";
const LINES: &str = "Whole cache lines, among 64 MiB of them (direct)";
const TAIL: &str = "Latency of editing one object of 64 B (direct)";
const CONTENTION: &str = "CPU for each transaction, when 64 threads edit one object (direct)";

/// The bytes of an object, and the objects in a transaction.
const SHAPES: [(u64, u64); 10] = [
    (16, 1),
    (24, 16),
    (40, 4),
    (104, 8),
    (128, 1),
    (200, 2),
    (328, 16),
    (1000, 4),
    (2504, 1),
    (4096, 2),
];

const SIDES: [(&str, &str); 4] = [
    ("pvmem", "objects"),
    ("pvmem-c", "pvmem/objects.c"),
    ("libpmemobj", "pmemobj/objects.c"),
    ("floor", "floor.c"),
];

pub fn all() -> Vec<Contest> {
    let mut all = Vec::new();
    for (set, bytes) in [("cached", 256 << 10), ("far", 256 << 20)] {
        all.extend(SHAPES.map(|(size, batch)| {
            let shape = Shape { count: (bytes / size).min(4 << 20), size, batch, style: "objects" };
            on_direct(format!("edit-{set}-{size}x{batch}"), PLAIN, move |it| edit(it, set, shape))
        }));
    }
    for style in ["objects", "ranges"] {
        all.extend([1, 4, 16].map(|batch| {
            on_direct(format!("lines-{style}-{batch}"), LINES, move |it| lines(it, style, batch))
        }));
    }
    all.push(on_direct("tail", TAIL, tail));
    all.push(on_direct("two-threads", THREADS, two_threads));
    all.push(on_direct("contention", CONTENTION, contention));
    all.push(on_file("one-range", "An edit on a file", one_range));
    all
}

fn edit(race: &mut Race<'_>, set: &str, shape: Shape) -> Result<()> {
    race.enter(Shape { count: race.bench.size(shape.count, 64), ..shape }, &SIDES)?;
    // This also touches every page, as the peer's prefaulting does.
    race.run("digest", 1)?;
    let (set, line) = match set {
        "cached" => ("in cache", "NVM: edits of objects in the cache"),
        _ => ("out of cache", "NVM: edits of objects far outside it"),
    };
    let row = |verb| Row::new(verb, format!("{} × {} B, {set}", shape.batch, shape.size));
    race.time(Row { rounds: 7, ..row("edit") }.target(3.0).headline(line))?;
    race.time(Row { table: Some(PREFETCH), rounds: 3, ..row("prefetch") })?;
    race.time(Row { table: Some(OVERWRITE), rounds: 3, ..row("overwrite") })
}

fn line_shape(race: &Race<'_>, style: &'static str, batch: u64) -> Shape {
    Shape { count: race.bench.size(1 << 20, 64), size: 64, batch, style }
}

fn lines(race: &mut Race<'_>, style: &'static str, batch: u64) -> Result<()> {
    race.enter(line_shape(race, style, batch), &SIDES)?;
    race.run("digest", 1)?;
    let noun = if batch == 1 { style.trim_end_matches('s') } else { style };
    let row = |verb, how| Row { rounds: 3, ..Row::new(verb, format!("{batch} {noun}, {how}")) };
    race.time(row("edit", "plain").target(3.0))?;
    race.time(row("overwrite", "`prefetch` and `overwrite`"))?;
    race.time(row("undo", "plain, under UNDO").target(1.5))
}

fn tail(race: &mut Race<'_>) -> Result<()> {
    race.enter(line_shape(race, "objects", 1), &SIDES)?;
    race.run("digest", 1)?;
    let all = Row { ops: Some(race.bench.size(400_000, 100)), ..Row::new("edit", "") };
    race.tail(&all, &[0.5, 0.9, 0.99, 0.999, 0.9999, 0.99999, 1.0], |share| {
        let row = Row::new("edit", format!("percentile {}", (100.0 * share) as f32));
        if share == 0.999 { row.target(1.0) } else { row }
    })
}

fn two_threads(race: &mut Race<'_>) -> Result<()> {
    race.enter(line_shape(race, "objects", 1), &[SIDES[0], ("pvmem-1-thread", "objects")])?;
    race.run("digest", 1)?;
    let row = Row::new("edit-halves", "two threads edit disjoint objects (direct)").target(1.9);
    race.time(Row { threads: 2, rounds: 15, ..row })
}

/// The sides' digests agree only if no update was lost.
fn contention(race: &mut Race<'_>) -> Result<()> {
    race.leave_out_other_commit();
    let shape = Shape { count: 1, ..line_shape(race, "objects", 1) };
    race.enter(shape, &[SIDES[0], ("pvmem-2-threads", "objects")])?;
    for (verb, title) in [("contend", "ordinary"), ("exclusive", "exclusive")] {
        // A thread's share must outlast its time slice, or the threads just run one by one.
        let row = Row { seconds: Some(0.5), rounds: 3, ..Row::new(verb, title).target(0.334) };
        race.time(Row { threads: 64, clock: Clock::Cpu, ..row })?;
    }
    Ok(())
}

fn one_range(race: &mut Race<'_>) -> Result<()> {
    race.enter(line_shape(race, "ranges", 1), &[SIDES[0], SIDES[2], ("floor", "sync")])?;
    race.time(Row { syncs: true, ..Row::new("edit", "1 range of 64 B") }.target(5.0))
}

/// Adds the geometric mean to each table of edits that is whole, and draws the plain ones.
pub fn sum_up(report: &mut Report) -> Result<()> {
    for title in [PLAIN, PREFETCH, OVERWRITE] {
        let table = report.table(title);
        let rows = table.clone();
        for column in rows.columns.iter().filter(|_| rows.rows.len() == 2 * SHAPES.len()) {
            let mean =
                Figure::geometric_mean(rows.rows.iter().filter_map(|it| rows.get(it, column)));
            let is_judged = title == PLAIN && OURS.iter().any(|ours| ours.1 == column);
            let target = is_judged.then_some(Target::AtLeast(4.0));
            table.add("geometric mean", column, mean.map(|mean| mean.aiming(target)));
        }
    }
    let ratios = report.table(PLAIN).only(&OURS.map(|ours| ours.1));
    if ratios.rows.is_empty() { Ok(()) } else { report.bars("edits", &ratios) }
}
