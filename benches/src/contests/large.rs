//! A store of ten million objects against a smaller one.
//!
//! The two hold different data, so each is checked against what was put in it, not by digest.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use pvmem::{Options, Store};
use rustix::process::{Signal, getpid, kill_process};

use super::names::{VALUE, load};
use crate::job::{self, Job};
use crate::race::{Race, Side};
use crate::report::bytes;
use crate::row::{Figure, Row, Target, Unit};
use crate::sides::kv::{self, Kv};
use crate::sides::slots::{self, Shape, Slots};
use crate::workload::{Digest, Key, Plan, each, key, noise, pick, sum};

const SMALL: &str = "pvmem-small";
const COMMITS_BEFORE_CRASH: u64 = 200;

/// In order, so that ten million load quickly, with room for a new name after each.
fn name(id: u64) -> Key {
    key(2 * id)
}

struct Named {
    ours: kv::Ours,
    count: u64,
}

impl Named {
    fn load(store: Store, count: u64) -> Result<Self> {
        let ours = kv::Ours(store);
        load::<VALUE>(&ours, 0..count, 10_000, name)?;
        Ok(Self { ours, count })
    }

    fn get(&self, op: u64) -> Result<u64> {
        let id = pick(op, self.count);
        ensure!(self.ours.get(&[name(id)])? == sum(&noise::<VALUE>(id)), "object {id} is wrong");
        Ok(0)
    }

    fn overwrite(&self, op: u64) -> Result<u64> {
        let id = pick(!op, self.count);
        self.ours.put(&[(name(id), &noise::<VALUE>(id))]).map(|()| 0)
    }

    fn put_and_delete(&self, op: u64) -> Result<u64> {
        let new = key(2 * pick(op, self.count) + 1);
        self.ours.put(&[(new, &noise::<VALUE>(op))])?;
        ensure!(self.ours.0.write(|tx| tx.delete(new))?, "a new object is missing");
        Ok(0)
    }
}

impl Side for Named {
    fn settle(&self) -> Result<()> {
        self.ours.settle()
    }

    fn digest(&self) -> Result<Option<Digest>> {
        let held = self.ours.0.stat()?.named_objects;
        ensure!(held == self.count, "it holds {held} objects, not {}", self.count);
        Ok(None)
    }
}

struct Unnamed(slots::Ours);

impl Side for Unnamed {
    fn settle(&self) -> Result<()> {
        self.0.settle()
    }

    fn digest(&self) -> Result<Option<Digest>> {
        Ok(None)
    }
}

fn sizes(job: &Job) -> [(&'static str, u64); 2] {
    let large = job.size(10_000_000, 2_000);
    [("pvmem", large), (SMALL, large / 10)]
}

fn tenfold(job: &Job, id: &str, what: &str, figures: &[Figure]) -> Row {
    let [(_, large), (_, small)] = sizes(job);
    let title = format!("{what}, {large} objects against {small}");
    Row::new(id, title, Target::Within(1.5)).with(figures, "pvmem", &[SMALL])
}

pub fn named(job: &Job) -> Result<Vec<Row>> {
    let mut race = Race::new(job);
    for (name, count) in sizes(job) {
        race.enter(name, |_| Ok(Box::new(Named::load(job.store(name)?, count)?)))?;
    }
    let mut row = |id, what, run: fn(&Named, u64) -> Result<u64>| {
        let figures = race.steady(id, |side, ops| each(ops, |op| run(side, op)))?;
        anyhow::Ok(tenfold(job, id, what, &figures))
    };
    Ok(vec![
        row("tenfold-named/get", "get", Named::get)?,
        row("tenfold-named/overwrite", "overwrite", Named::overwrite)?,
        row("tenfold-named/put-and-delete", "put and delete", Named::put_and_delete)?,
    ])
}

pub fn unnamed(job: &Job) -> Result<Vec<Row>> {
    let mut race = Race::new(job);
    for (name, count) in sizes(job) {
        let ours = || slots::Ours::new(job.store(name)?, Shape::Objects, count);
        race.enter(name, |_| Ok(Box::new(Unnamed(ours()?))))?;
    }
    let figures = race.steady(&job.contest, |Unnamed(side), ops| {
        side.update(&Plan::new(ops, 1, side.count())).map(|()| 0)
    })?;
    Ok(vec![tenfold(job, &job.contest, "update 1 object", &figures)])
}

pub fn open_and_memory(job: &Job) -> Result<Vec<Row>> {
    if !job.runs("pvmem") {
        return Ok(Vec::new());
    }
    let large = job.size(10_000_000, 2_000);
    let (used, peak) = peak_memory(|| {
        let named = Named::load(job.store("pvmem")?, large)?;
        each(0..large / 10, |op| named.get(op))?;
        each(0..large / 500, |op| named.overwrite(op))?;
        named.digest()?;
        Ok(named.ours.0.stat()?.used_bytes as f64)
    })?;
    let title = format!("peak anonymous memory, store of {}", bytes(used));
    let memory = Row::new("memory", title, Target::Under(f64::from(64 << 20) + used / 100.0));
    let memory = memory.unit(Unit::Bytes).with(&[Figure::new("pvmem", peak)], "pvmem", &[]);

    Named::load(job.store(SMALL)?, large / 100)?;
    let mut figures = ["pvmem", SMALL].map(|side| Figure::new(side, 0.0));
    for round in 0..job.size(10, 1) {
        for index in [round % 2, 1 - round % 2] {
            let figure = &mut figures[index];
            figure.rounds.push(open_after_crash(job, &figure.side)?.as_nanos() as f64);
            figure.value = figure.rounds.iter().sum::<f64>() / figure.rounds.len() as f64;
        }
    }
    let title = format!("open after a crash, {large} objects against {}", large / 100);
    Ok(vec![Row::new("open", title, Target::Within(2.0)).with(&figures, "pvmem", &[SMALL]), memory])
}

/// Samples this process's anonymous memory while `work` runs.
fn peak_memory<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let (running, watch) = mpsc::channel::<()>();
    let sampler = thread::spawn(move || {
        let mut peak = 0;
        loop {
            peak = peak.max(job::proc_bytes("/proc/self/status", "RssAnon")?);
            let waited = watch.recv_timeout(Duration::from_millis(2));
            if waited == Err(mpsc::RecvTimeoutError::Disconnected) {
                return anyhow::Ok(peak as f64);
            }
        }
    });
    let result = work()?;
    drop(running);
    Ok((result, sampler.join().expect("the sampler panicked")?))
}

/// The time to open, read the last commit and make another, so that no lazy work is left out.
fn open_after_crash(job: &Job, side: &str) -> Result<Duration> {
    let path = job.path(side);
    let status = Command::new(std::env::current_exe()?).arg("--crash").arg(&path).status()?;
    ensure!(status.signal() == Some(Signal::KILL.as_raw()), "the writer ended with {status}");
    let start = Instant::now();
    let store = Options::new().create(false).open(path)?;
    let last = store.read(|tx| Ok(tx.get("last")?.map(sum)))?;
    store.write(|tx| tx.put("last", noise::<VALUE>(0)))?;
    let elapsed = start.elapsed();
    ensure!(last == Some(COMMITS_BEFORE_CRASH), "{side} lost a commit");
    Ok(elapsed)
}

/// Overwrites objects all over a store, then dies as by `kill -9`.
pub fn commit_and_die(path: &Path) -> Result<()> {
    let store = Options::new().create(false).open(path)?;
    let count = store.stat()?.named_objects - 1;
    for commit in 1..=COMMITS_BEFORE_CRASH {
        let id = pick(commit, count);
        store.write(|tx| {
            tx.put(name(id), noise::<VALUE>(id))?;
            tx.put("last", commit.to_le_bytes())
        })?;
    }
    kill_process(getpid(), Signal::KILL)?;
    bail!("the writer outlived SIGKILL")
}
