//! An ordered map on a file, beside LMDB, redb and fjall, with every commit durable.

use anyhow::Result;

use super::names::{cold, sides};
use super::{Contest, on_file};
use crate::store::race::Race;
use crate::store::row::Row;
use crate::store::worker::{Shape, Worker};

const WRITES: &str = "File: writes to an ordered map";
const READS: &str = "File: reads of an ordered map";
const COLD: &str = "File: reads of it with a cold cache";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It has every row, and the README sums them up.
    Main,
    /// The same data and targets, at a larger size.
    Large,
    /// Other data, beside LMDB only. The target is to lose no row.
    Other,
}

pub fn all() -> Vec<Contest> {
    let contest = |name: &str, table, kind, count, size, style| {
        let shape = Shape { count, size, batch: count, style };
        on_file(format!("ordered-{name}"), table, move |race| ordered(race, kind, shape))
    };
    let main = |name, table, kind, count| contest(name, table, kind, count, 150, "random");
    let other =
        |name, table, count, size, style| contest(name, table, Kind::Other, count, size, style);
    vec![
        main("1m", "An ordered map of 1 million pairs (file)", Kind::Main, 1_000_000),
        main("5m", "An ordered map of 5 million pairs (file)", Kind::Large, 5_000_000),
        other("ascending", "250,000 pairs with ascending keys (file)", 250_000, 150, "sorted"),
        other("8b", "250,000 pairs of 8-byte keys and values (file)", 250_000, 8, "short"),
        other("4kib", "50,000 pairs with 4 KiB values (file)", 50_000, 4096, "random"),
    ]
}

fn ordered(race: &mut Race<'_>, kind: Kind, shape: Shape) -> Result<()> {
    let (count, is_main) = (race.bench.size(shape.count, 400), kind == Kind::Main);
    let sides = &sides("ordered")[..if kind == Kind::Other { 2 } else { 4 }];
    let aimed = |verb, title: &str, least| {
        Row::new(verb, title).target(if kind == Kind::Other { 1.0 } else { least })
    };
    let row = |verb, title, least, line| Row {
        headline: is_main.then_some(line),
        ..aimed(verb, title, least)
    };

    let loads = if kind == Kind::Large { 1 } else { 3 };
    for _ in 0..if race.wants("load") { race.bench.rounds(loads) } else { 1 } {
        race.clear()?;
        race.enter(Shape { count, ..shape }, sides)?;
        race.workers.iter_mut().for_each(|worker| worker.peak = Some(0.0));
        let load = row("load", "load, in one transaction", 1.5, WRITES);
        race.time(Row { items: count, fills: true, ..load.once() })?;
        race.bytes(aimed("load", "its peak memory", 1.0), |it| Ok(it.peak.unwrap_or_default()))?;
        race.workers.iter_mut().for_each(|worker| worker.peak = None);
        race.bytes(aimed("load", "on disk after it", 1.11), Worker::bytes_on_disk)?;
    }
    // This also fills the peers' caches.
    race.run("digest", 1)?;
    race.time(row("get", "get", 1.3, READS).cached())?;
    race.time(Row { threads: 2, ..row("get", "get, on two threads", 1.3, READS).cached() })?;
    race.time(row("scan-10", "scan of 10", 1.2, READS).cached())?;

    // So many are put in a round that the map grows by about a tenth at most.
    let (puts, batches) = ((count / 200).min(1500), (count / 65_000).clamp(1, 15));
    let rounds = race.bench.rounds(if is_main { 5 } else { 3 });
    race.time(Row { ops: Some(puts), rounds, ..row("put", "one durable put", 2.0, WRITES) })?;
    let batch = row("batch", "puts in batches of 1,000", 3.0, WRITES);
    race.time(Row { ops: Some(batches), rounds, items: 1000, ..batch })?;
    if is_main {
        let put =
            row("put", "put, beside a thread that scans it all", 1.0, "File: a put beside a scan");
        race.time(Row { beside: "scan", rounds: 3, ..put })?;
        cold(race, "cold: ", Some(COLD))?;
    }
    let remove = row("remove", "remove half, in one transaction", 1.0, WRITES);
    race.time(Row { items: count / 2, ..remove.once() })?;
    race.bytes(Row::new("remove", "on disk after that"), Worker::bytes_on_disk)
}
