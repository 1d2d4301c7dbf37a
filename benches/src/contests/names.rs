//! Puts and gets of 128-byte values under 16-byte names that come in random order.

use std::ops::Range;

use anyhow::Result;

use crate::job::Job;
use crate::race::{self, Race, Side};
use crate::row::{Row, Target};
use crate::sides::SyncFloor;
use crate::sides::kv::{self, Kv};
use crate::workload::{Digest, Key, each, key, mix, noise, on_threads, pick};

pub const VALUE: usize = 128;

/// The name of record `id`.
pub fn scattered(id: u64) -> Key {
    key(mix(id))
}

/// Puts records in transactions of `batch`. Record `id` holds `noise(id)`.
pub fn load<const LEN: usize>(
    side: &dyn Kv,
    ids: Range<u64>,
    batch: u64,
    name: fn(u64) -> Key,
) -> Result<()> {
    for first in ids.clone().step_by(batch as usize) {
        let ids = first..ids.end.min(first + batch);
        let values: Vec<[u8; LEN]> = ids.clone().map(noise).collect();
        let entries: Vec<_> = ids.zip(&values).map(|(id, value)| (name(id), &value[..])).collect();
        side.put(&entries)?;
    }
    Ok(())
}

fn put_one(side: &dyn Kv, id: u64) -> Result<()> {
    side.put(&[(scattered(id), &noise::<VALUE>(id))])
}

pub fn put(job: &Job) -> Result<Vec<Row>> {
    let mut race = kv::race(job, kv::PEERS)?;
    race.enter("floor", |name| Ok(Box::new(SyncFloor::create(&job.path(name))?)))?;
    let figures =
        race.steady(&job.contest, |side, ops| each(ops, |op| put_one(side, op).map(|()| 0)))?;
    race::check_synced(&figures)?;
    let rows = [("lmdb", 2.0), ("redb", 2.0), ("fjall", 1.0)].map(|(peer, times)| {
        let title = format!("one durable 128-byte put, beside {peer}");
        let row = Row::new(format!("put/{peer}"), title, Target::Times(times));
        row.with(&figures, "pvmem", &[peer])
    });
    Ok(rows.into())
}

struct Putters {
    ours: kv::Ours,
    threads: u64,
}

impl Putters {
    fn put(&self, ops: Range<u64>) -> Result<u64> {
        on_threads(self.threads, |index| {
            let mut share = (ops.start + index..ops.end).step_by(self.threads as usize);
            share.try_for_each(|op| put_one(&self.ours, op))
        })?;
        Ok(0)
    }
}

impl Side for Putters {
    fn settle(&self) -> Result<()> {
        self.ours.settle()
    }

    fn digest(&self) -> Result<Option<Digest>> {
        self.ours.digest()
    }
}

pub fn threads(job: &Job) -> Result<Vec<Row>> {
    let mut race = Race::new(job);
    for (name, threads) in [("pvmem", 16), ("pvmem-1-thread", 1)] {
        race.enter(name, |_| Ok(Box::new(Putters { ours: kv::Ours(job.store(name)?), threads })))?;
    }
    let figures = race.steady(&job.contest, Putters::put)?;
    let row = Row::new(&job.contest, "16 threads of durable puts", Target::Times(6.0));
    Ok(vec![row.with(&figures, "pvmem", &["pvmem-1-thread"])])
}

pub fn get(job: &Job) -> Result<Vec<Row>> {
    const SHARED: u64 = 100;
    let records = job.size(1_000_000, 500);
    let name = |op| scattered(pick(op, records));
    let mut race = kv::race(job, &["lmdb"])?;
    race.set_up(|side| load::<VALUE>(side, 0..records, 100_000, scattered))?;
    let alone = race.steady("get-alone", |side, ops| each(ops, |op| side.get(&[name(op)])))?;
    // LMDB's manual advises against beginning a transaction afresh for each read.
    let shared = race.steady("get-shared", |side, ops| {
        each(ops.clone().step_by(SHARED as usize), |first| {
            side.get(&(first..ops.end.min(first + SHARED)).map(name).collect::<Vec<_>>())
        })
    })?;
    let row = |id, how, figures| {
        let title = format!("get among {records}, {how}");
        Row::new(id, title, Target::Times(1.0)).with(figures, "pvmem", &["lmdb"])
    };
    Ok(vec![
        row("get/alone", "a transaction each", &alone),
        row("get/shared", "100 a transaction", &shared),
    ])
}

pub fn batches(job: &Job) -> Result<Vec<Row>> {
    let (records, peers) = (job.size(1_000_000, 2_000), &["lmdb", "redb"]);
    let figures = kv::race(job, peers)?.fixed(records, job.size(10, 1), |side, ids| {
        load::<VALUE>(side, ids, 1_000, scattered).map(|()| 0)
    })?;
    let title = format!("each of {records} puts in batches of 1000");
    Ok(vec![Row::new(&job.contest, title, Target::Times(1.0)).with(&figures, "pvmem", peers)])
}
