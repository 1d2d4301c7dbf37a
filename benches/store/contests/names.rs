//! Named objects on a file, beside LMDB, redb and fjall, with every commit durable.

use anyhow::{Result, ensure};

use super::{Contest, THREADS, on_file};
use crate::store::race::Race;
use crate::store::row::Row;
use crate::store::worker::{Shape, Worker};

const NAMES: &str = "Named objects (file)";
const NAMED: &str = "File: gets and puts by name";

pub fn all() -> Vec<Contest> {
    vec![
        on_file("names-put", NAMES, put),
        on_file("names-get", NAMES, get),
        on_file("names-ycsb", NAMES, ycsb),
        on_file("names-cold", NAMES, |race| {
            load_names(race, 500_000, 128)?;
            cold(race, "500,000 names, cold: ", None)
        }),
        on_file("sixteen-threads", THREADS, |race| {
            race.enter(names(0, 128), &[("pvmem", "names"), ("pvmem-1-thread", "names")])?;
            let row = Row::new("put", "16 threads put names (file)").target(6.0);
            race.time(Row { threads: 16, ..row })
        }),
    ]
}

/// Our program, and the peers. The first two are pVM and LMDB.
pub fn sides(ours: &str) -> [(&str, &str); 4] {
    [("pvmem", ours), ("lmdb", "lmdb"), ("redb", "redb"), ("fjall", "fjall")]
}

/// Starts sides, and fills their stores and their caches off the clock.
pub fn load(race: &mut Race<'_>, shape: Shape, sides: &[(&str, &str)]) -> Result<()> {
    race.enter(shape, sides)?;
    race.run("load", shape.count.div_ceil(shape.batch))?;
    race.run("digest", 1)
}

/// Each side is a new process, and none of its store is in the page cache.
pub fn cold(race: &mut Race<'_>, prefix: &str, headline: Option<&'static str>) -> Result<()> {
    let is_tiny = race.bench.tiny;
    let read = |worker: &mut Worker| {
        let read = worker.io("read_bytes")?;
        ensure!(
            read > 0.0 || is_tiny,
            "{} read nothing from the disk, so it was not cold",
            worker.name
        );
        Ok(read)
    };
    for (verb, work) in [("get-200", "open and get 200"), ("scan", "open and scan it all")] {
        let row =
            Row { restart: Some(Worker::restart_cold), headline, ..Row::new(verb, "").once() };
        for _ in 0..race.bench.rounds(3) {
            race.time(Row { title: format!("{prefix}{work}"), ..row.clone() }.target(1.0))?;
            race.bytes(Row::new(verb, format!("{prefix}{work}: bytes read")), read)?;
        }
    }
    Ok(())
}

pub fn names(count: u64, size: u64) -> Shape {
    Shape { count, size, batch: 100_000, style: "scattered" }
}

fn load_names(race: &mut Race<'_>, count: u64, size: u64) -> Result<()> {
    load(race, names(race.bench.size(count, 300), size), &sides("names"))
}

fn put(race: &mut Race<'_>) -> Result<()> {
    race.enter(names(0, 128), &sides("names"))?;
    race.enter(names(0, 128), &[("floor", "sync")])?;
    let row = Row::new("put", "one durable put of 128 B").headline(NAMED);
    let ops = Some(race.bench.size(3000, 20));
    race.time(Row { ops, syncs: true, targets: [Some(2.0), Some(1.1)], ..row })
}

fn get(race: &mut Race<'_>) -> Result<()> {
    load_names(race, 1_000_000, 128)?;
    let row = |verb, title| Row::new(verb, title).target(1.0).headline(NAMED);
    race.time(row("get", "get among 1 million").cached())?;
    // LMDB's manual advises against beginning a transaction afresh for each read.
    race.time(Row { items: 200, ..row("get-200", "get, 200 in a transaction").cached() })?;
    let ops = Some(race.bench.size(15, 1));
    race.time(Row { ops, items: 1000, ..row("batch", "puts in batches of 1,000") })
}

fn ycsb(race: &mut Race<'_>) -> Result<()> {
    load_names(race, 100_000, 1000)?;
    let row =
        |verb, title| Row { targets: [Some(1.0); 2], ..Row::new(verb, title).headline(NAMED) };
    race.time(row("ycsb-c", "YCSB C: no updates").cached())?;
    race.time(row("ycsb-b", "YCSB B: 5% durable updates"))?;
    race.time(row("ycsb-a", "YCSB A: 50% durable updates"))
}
