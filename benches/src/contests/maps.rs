//! Fills a map with random keys, looks them up, and removes them in another order.

use anyhow::Result;

use crate::job::Job;
use crate::race::Race;
use crate::row::{Row, Target};
use crate::sides::maps::{Keyed, Kind};
use crate::workload::{each, mix, pick};

/// A prime that divides no count of keys, so its multiples reach each key once.
const STRIDE: u64 = 611_953;

pub fn run(job: &Job, kind: Kind, noun: &str) -> Result<Vec<Row>> {
    let (keys, rounds) = job.size((1_000_000, 10), (2_000, 1));
    let mut race = Race::new(job);
    race.enter("pvmem", |name| Ok(Box::new(Keyed::ours(job.store(name)?, kind, keys)?)))?;
    race.enter("libpmemobj", |name| Ok(Box::new(Keyed::pmemobj(&job.path(name), kind, keys)?)))?;

    let insert = race.fixed(keys, rounds, |side, ops| {
        each(ops, |op| side.map.insert(mix(op), op).map(|()| 0))
    })?;
    let lookup = race.steady(&format!("{}-lookup", job.contest), |side, ops| {
        each(ops, |op| side.map.lookup(mix(pick(op, keys))))
    })?;
    let remove = race.fixed(keys, rounds, |side, ops| {
        each(ops, |op| side.map.remove(mix(op * STRIDE % keys)).map(|()| 0))
    })?;

    let rows = [("insert", insert, 3.0), ("remove", remove, 3.0), ("lookup", lookup, 1.0)];
    let rows = rows.map(|(verb, figures, times)| {
        let (id, title) =
            (format!("{}/{verb}", job.contest), format!("{noun} {verb}, {keys} keys"));
        Row::new(id, title, Target::Times(times)).with(&figures, "pvmem", &["libpmemobj"])
    });
    Ok(rows.into())
}
