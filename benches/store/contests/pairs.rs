//! Keys and values on a file, beside LMDB, redb and fjall, with every commit durable.

use anyhow::{Result, ensure};

use super::{Contest, on_file};
use crate::store::race::Race;
use crate::store::row::Row;
use crate::store::worker::{Shape, Worker};

const NAMES: &str = "Named objects (file)";
const WRITES: &str = "File: writes to an ordered map";
const READS: &str = "File: reads of an ordered map";
const COLD: &str = "File: reads of it with a cold cache";

pub fn all() -> Vec<Contest> {
    vec![
        on_file("ordered-1m", "An ordered map of 1 million pairs (file)", |it| ordered(it, 1, 3)),
        on_file("names-put", NAMES, put),
        on_file("names-get", NAMES, get),
        on_file("names-ycsb", NAMES, ycsb),
        on_file("names-cold", NAMES, |race| {
            load_names(race, 500_000, 128)?;
            cold(race, "500,000 names, cold: ", None)
        }),
        on_file("sixteen-threads", super::scale::THREADS, |race| {
            race.enter(names(0, 128), &[("pvmem", "names"), ("pvmem-1-thread", "names")])?;
            let row = Row::new("put", "16 threads put names (file)").target(6.0);
            super::scale::beside_one_thread(race, Row { threads: 16, ..row })
        }),
    ]
}

pub fn enter(race: &mut Race<'_>, ours: &str, shape: Shape) -> Result<()> {
    race.enter(shape, &[("pvmem", ours), ("lmdb", "lmdb"), ("redb", "redb"), ("fjall", "fjall")])
}

pub fn ordered(race: &mut Race<'_>, millions: u64, rounds: u64) -> Result<()> {
    let count = race.bench.size(1_000_000, 400) * millions;
    // The README has the smaller map's rows.
    let row = |verb, title: &str, least, line| Row {
        headline: (millions == 1).then_some(line),
        ..Row::new(verb, title).target(least)
    };
    for _ in 0..if race.wants("load") { race.bench.rounds(rounds) } else { 1 } {
        race.clear()?;
        enter(race, "ordered", Shape { count, size: 150, batch: count, style: "random" })?;
        race.workers.iter_mut().for_each(|worker| worker.peak = Some(0.0));
        let load = row("load", "load, in one transaction", 1.5, WRITES);
        race.time(Row { items: count, fills: true, ..load.once() })?;
        let peak = Row::new("load", "its peak memory").target(1.0);
        race.bytes(peak, |worker| Ok(worker.peak.unwrap_or(f64::NAN)))?;
        race.workers.iter_mut().for_each(|worker| worker.peak = None);
        race.bytes(Row::new("load", "on disk after it").target(1.11), Worker::bytes_on_disk)?;
    }
    // This also fills the peers' caches.
    race.run("digest", 1)?;
    race.time(row("get", "get", 1.3, READS))?;
    race.time(Row { threads: 2, ..row("get", "get, on two threads", 1.3, READS) })?;
    race.time(row("scan-10", "scan of 10", 1.2, READS))?;

    // So many are put in a round that the map grows by a tenth at most.
    let size = |full| race.bench.size(Some(full), Some(2));
    let (puts, batches) = (size(1500), size(15));
    race.time(Row { ops: puts, ..row("put", "one durable put", 2.0, WRITES) })?;
    let batch = row("batch", "puts in batches of 1,000", 3.0, WRITES);
    race.time(Row { ops: batches, items: 1000, ..batch })?;
    let beside =
        row("put", "put, beside a thread that scans it all", 1.0, "File: a put beside a scan");
    race.time(Row { beside: "scan", ops: Some(race.bench.size(40 / millions, 2)), ..beside })?;
    if millions == 1 {
        cold(race, "cold: ", Some(COLD))?;
    }
    let remove = row("remove", "remove half, in one transaction", 1.0, WRITES);
    race.time(Row { items: count / 2, ..remove.once() })?;
    race.bytes(Row::new("remove", "on disk after that"), Worker::bytes_on_disk)
}

/// Each side is a new process, and none of its store is in the page cache.
fn cold(race: &mut Race<'_>, prefix: &str, headline: Option<&'static str>) -> Result<()> {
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
    let shape = names(race.bench.size(count, 300), size);
    enter(race, "names", shape)?;
    race.run("load", shape.count.div_ceil(shape.batch))?;
    race.run("digest", 1)
}

const NAMED: &str = "File: gets and puts by name";

fn put(race: &mut Race<'_>) -> Result<()> {
    enter(race, "names", names(0, 128))?;
    race.enter(names(0, 128), &[("floor", "sync")])?;
    let row = Row::new("put", "one durable put of 128 B").headline(NAMED);
    let ops = Some(race.bench.size(3000, 20));
    race.time(Row { ops, syncs: true, targets: [Some(2.0), Some(1.1)], ..row })
}

fn get(race: &mut Race<'_>) -> Result<()> {
    load_names(race, 1_000_000, 128)?;
    let row = |verb, title| Row::new(verb, title).target(1.0).headline(NAMED);
    race.time(row("get", "get among 1 million"))?;
    // LMDB's manual advises against beginning a transaction afresh for each read.
    race.time(Row { items: 200, ..row("get-200", "get, 200 in a transaction") })?;
    let ops = Some(race.bench.size(15, 1));
    race.time(Row { ops, items: 1000, ..row("batch", "puts in batches of 1,000") })
}

fn ycsb(race: &mut Race<'_>) -> Result<()> {
    load_names(race, 100_000, 1000)?;
    for (verb, title) in [
        ("ycsb-c", "YCSB C: no updates"),
        ("ycsb-b", "YCSB B: 5% durable updates"),
        ("ycsb-a", "YCSB A: 50% durable updates"),
    ] {
        race.time(Row { targets: [Some(1.0); 2], ..Row::new(verb, title).headline(NAMED) })?;
    }
    Ok(())
}
