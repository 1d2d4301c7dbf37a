//! YCSB's core workloads: 1,000-byte records of Zipfian popularity, one transaction an operation.

use anyhow::Result;

use super::names::{load, scattered};
use crate::job::Job;
use crate::row::{Row, Target};
use crate::sides::kv;
use crate::workload::{Zipf, each, noise, pick};

const RECORD: usize = 1000;

pub fn run(job: &Job, letter: &str, percent_updates: u64) -> Result<Vec<Row>> {
    let records = job.size(100_000, 100);
    // Drawn ahead, since a draw costs as much as a read.
    let zipf = Zipf::new(records);
    let draws: Vec<_> = (0..job.size(1 << 20, 1 << 6)).map(|draw| zipf.pick(draw)).collect();
    let mut race = kv::race(job, kv::PEERS)?;
    race.set_up(|side| load::<RECORD>(side, 0..records, 20_000, scattered))?;
    let figures = race.steady(&job.contest, |side, ops| {
        each(ops, |op| {
            let name = scattered(draws[op as usize & (draws.len() - 1)]);
            if pick(!op, 100) < percent_updates {
                side.put(&[(name, &noise::<RECORD>(records + op))]).map(|()| 0)
            } else {
                side.get(&[name])
            }
        })
    })?;
    let title = format!("YCSB {letter}: {percent_updates}% durable updates");
    Ok(vec![Row::new(&job.contest, title, Target::Ahead).with(&figures, "pvmem", kv::PEERS)])
}
