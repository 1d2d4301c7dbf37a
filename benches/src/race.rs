//! Times sides in alternating rounds, and checks that they did the same work.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use criterion::{Criterion, SamplingMode};
use hdrhistogram::Histogram;

use crate::job::{self, Job};
use crate::row::Figure;
use crate::workload::Digest;

const ROUNDS: usize = 10;
const TINY_OPS: u64 = 64;
const QUANTILES: [f64; 7] = [0.5, 0.9, 0.99, 0.999, 0.9999, 0.99999, 1.0];

/// One entrant: pVM, a peer or the floor.
pub trait Side {
    /// Gets ready for a round, off the clock.
    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// Does the work that commits have put off, on the clock.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// All that it holds, if that is meant to equal what the others hold.
    fn digest(&self) -> Result<Option<Digest>>;
}

/// Runs some operations on a side, and sums what they read.
pub trait Work<S: ?Sized>: FnMut(&S, Range<u64>) -> Result<u64> {}
impl<S: ?Sized, F: FnMut(&S, Range<u64>) -> Result<u64>> Work<S> for F {}

struct Round {
    ops: u64,
    /// The nanoseconds that each side took, and the bytes that it sent to a block device.
    costs: Vec<(f64, u64)>,
}

pub struct Race<'a, S: ?Sized> {
    job: &'a Job,
    sides: Vec<(&'static str, Box<S>)>,
    rounds_run: usize,
}

impl<'a, S: Side + ?Sized> Race<'a, S> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, sides: Vec::new(), rounds_run: 0 }
    }

    /// Adds a side, unless the command line leaves it out. Criterion follows the first.
    pub fn enter(
        &mut self,
        name: &'static str,
        make: impl FnOnce(&'static str) -> Result<Box<S>>,
    ) -> Result<()> {
        if self.job.runs(name) {
            self.sides.push((name, make(name).context(name)?));
        }
        Ok(())
    }

    /// Does the same to each side, off the clock.
    pub fn set_up(&self, work: impl Fn(&S) -> Result<()>) -> Result<()> {
        self.sides.iter().try_for_each(|(name, side)| work(side).context(*name))
    }

    /// Measures a workload that can go on for ever. Criterion warms it up and sizes the rounds.
    pub fn steady(&mut self, id: &str, mut work: impl Work<S>) -> Result<Vec<Figure>> {
        if self.job.tiny || self.sides.is_empty() {
            return self.fixed(TINY_OPS, 1, work);
        }
        self.set_up(S::settle)?;
        let mut criterion = Criterion::default()
            .without_plots()
            .nresamples(10_000)
            .sample_size(ROUNDS)
            .warm_up_time(Duration::from_millis(500))
            .measurement_time(Duration::from_secs(self.job.seconds));
        let (mut rounds, mut done) = (Vec::new(), 0);
        let mut group = criterion.benchmark_group(id);
        group.sampling_mode(SamplingMode::Flat).bench_function(self.sides[0].0, |bencher| {
            bencher.iter_custom(|ops| {
                // Criterion has no way to pass an error up.
                let round = self.round(done..done + ops, &mut work).expect("a round failed");
                let first = Duration::from_nanos(round.costs[0].0 as u64);
                done += ops;
                rounds.push(round);
                first
            });
        });
        group.finish();
        self.finish(&rounds[rounds.len() - ROUNDS..], done)
    }

    /// Measures operations `0..ops`.
    pub fn fixed(&mut self, ops: u64, rounds: u64, mut work: impl Work<S>) -> Result<Vec<Figure>> {
        self.set_up(S::settle)?;
        let rounds = (0..rounds).map(|i| ops * i / rounds..ops * (i + 1) / rounds);
        let rounds = rounds.map(|ops| self.round(ops, &mut work)).collect::<Result<Vec<_>>>()?;
        self.finish(&rounds, ops)
    }

    /// Times each of operations `0..ops`. A figure's value is the 99.9th percentile.
    pub fn tails(&mut self, ops: u64, mut work: impl Work<S>) -> Result<Vec<Figure>> {
        let empty = Histogram::<u64>::new_with_max(60_000_000_000, 3)?;
        let mut histograms = vec![empty; self.sides.len()];
        for round in 0..ROUNDS as u64 {
            for index in self.next_order() {
                let (name, side) = &self.sides[index];
                for op in ops * round / ROUNDS as u64..ops * (round + 1) / ROUNDS as u64 {
                    let start = Instant::now();
                    work(side, op..op + 1).context(*name)?;
                    histograms[index].record(start.elapsed().as_nanos() as u64)?;
                }
            }
        }
        self.compare_digests()?;
        let figures = self.sides.iter().zip(histograms).map(|((name, _), histogram)| Figure {
            quantiles: QUANTILES.map(|q| (q, histogram.value_at_quantile(q))).into(),
            ..Figure::new(name, histogram.value_at_quantile(0.999) as f64)
        });
        Ok(figures.collect())
    }

    /// Each side goes first in turn, so that none always inherits the same one's caches.
    fn next_order(&mut self) -> impl Iterator<Item = usize> + use<S> {
        let (count, first) = (self.sides.len(), self.rounds_run);
        self.rounds_run += 1;
        (0..count).map(move |i| (first + i) % count)
    }

    fn round(&mut self, ops: Range<u64>, work: &mut impl Work<S>) -> Result<Round> {
        let mut costs = vec![(0.0, 0); self.sides.len()];
        let mut answers = Vec::new();
        for index in self.next_order() {
            let (name, side) = &self.sides[index];
            side.prepare().context(*name)?;
            let (answer, cost) = metered(|| work(side, ops.clone())).context(*name)?;
            costs[index] = cost;
            answers.push((*name, answer));
        }
        agree("read", &answers)?;
        Ok(Round { ops: ops.end - ops.start, costs })
    }

    /// Takes means, since a median of rounds would hide the ones with a checkpoint. What a side has
    /// put off is shared among `all_ops`, which includes the warm-up.
    fn finish(&self, rounds: &[Round], all_ops: u64) -> Result<Vec<Figure>> {
        let ops = rounds.iter().map(|round| round.ops).sum::<u64>() as f64;
        let mut figures = Vec::new();
        for (index, (name, side)) in self.sides.iter().enumerate() {
            let ((), (put_off, _)) = metered(|| side.settle()).context(*name)?;
            let nanos: f64 = rounds.iter().map(|round| round.costs[index].0).sum();
            let written: u64 = rounds.iter().map(|round| round.costs[index].1).sum();
            figures.push(Figure {
                rounds: rounds.iter().map(|r| r.costs[index].0 / r.ops as f64).collect(),
                written: Some(written as f64 / ops),
                ..Figure::new(name, nanos / ops + put_off / all_ops as f64)
            });
        }
        self.compare_digests()?;
        Ok(figures)
    }

    fn compare_digests(&self) -> Result<()> {
        let mut digests = Vec::new();
        for (name, side) in &self.sides {
            digests.extend(side.digest().context(*name)?.map(|digest| (*name, digest)));
        }
        agree("hold", &digests)
    }
}

fn metered<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, (f64, u64))> {
    let written = || job::proc_bytes("/proc/self/io", "write_bytes");
    let (before, start) = (written()?, Instant::now());
    let result = work()?;
    let nanos = start.elapsed().as_nanos() as f64;
    Ok((result, (nanos, written()? - before)))
}

fn agree<T: PartialEq>(verb: &str, values: &[(&str, T)]) -> Result<()> {
    for pair in values.windows(2) {
        ensure!(pair[0].1 == pair[1].1, "{} and {} {verb} different data", pair[0].0, pair[1].0);
    }
    Ok(())
}

/// Checks that each side synced each of its small commits. One that did sent the device at least a
/// sector a commit; one that did not kept writing to pages that were already dirty.
pub fn check_synced(figures: &[Figure]) -> Result<()> {
    // The floor shows whether this file system's writes are counted at all.
    let floor = figures.iter().find(|figure| figure.side == "floor");
    let least = floor.and_then(|floor| floor.written).unwrap_or(0.0).min(512.0);
    for Figure { side, written, .. } in figures {
        let written = written.unwrap_or(0.0);
        ensure!(written >= least, "{side} wrote {written:.0} bytes a commit, so it is not syncing");
    }
    Ok(())
}

#[cfg(test)]
mod tests;
