//! Transactions that overwrite random 64-byte slots in 64 MiB.

use std::ops::Range;

use anyhow::Result;
use pvmem::{Logging, Options};

use super::Suite;
use crate::job::Job;
use crate::race::{self, Race, Side};
use crate::row::{Figure, Row, Target};
use crate::sides::SyncFloor;
use crate::sides::slots::{Floor, FromC, Ours, Pmemobj, Shape, Slots};
use crate::workload::{Digest, Plan, on_threads};

pub const RANGES: [u64; 3] = [1, 4, 16];
const PEER: &[&str] = &["libpmemobj"];
/// Each side that has a row: the end of the row's id, the end of its title, and its target.
const VARIANTS: [(&str, &str, &str, f64); 4] = [
    ("pvmem", "rust", "from Rust", 3.0),
    ("pvmem-c", "c", "from C", 3.0),
    ("pvmem-edit", "edit", "plain `edit`", 3.0),
    ("pvmem-undo", "undo", "UNDO", 1.5),
];

pub fn name(shape: Shape, ranges: u64) -> String {
    format!("update-{}s-{ranges:02}", noun(shape))
}

fn noun(shape: Shape) -> &'static str {
    match shape {
        Shape::Objects => "object",
        Shape::Ranges => "range",
    }
}

fn slots(job: &Job) -> u64 {
    job.size(1 << 20, 1 << 10)
}

/// Enters pVM, libpmemobj and the medium's floor.
fn race(job: &Job, shape: Shape) -> Result<Race<'_, dyn Slots>> {
    let (mut race, count) = (Race::<dyn Slots>::new(job), slots(job));
    race.enter("pvmem", |name| Ok(Box::new(Ours::new(job.store(name)?, shape, count)?)))?;
    race.enter(PEER[0], |name| Ok(Box::new(Pmemobj::create(&job.path(name), shape, count)?)))?;
    race.enter("floor", |name| match job.place.direct {
        true => Ok(Box::new(Floor::create(&job.path(name), count)?)),
        false => Ok(Box::new(SyncFloor::create(&job.path(name))?)),
    })?;
    Ok(race)
}

fn updates(job: &Job, ranges: u64) -> impl race::Work<dyn Slots> {
    let count = slots(job);
    move |side: &(dyn Slots + 'static), ops| side.update(&Plan::new(ops, ranges, count)).map(|()| 0)
}

pub fn direct(job: &Job, shape: Shape, ranges: u64) -> Result<Vec<Row>> {
    let mut race = race(job, shape)?;
    race.enter("pvmem-c", |name| Ok(Box::new(FromC::create(&job.path(name), shape, slots(job))?)))?;
    race.enter("pvmem-edit", |name| {
        Ok(Box::new(Ours::new(job.store(name)?, shape, slots(job))?.plain()))
    })?;
    race.enter("pvmem-undo", |name| {
        let store = job.place.open(name, Options::new().logging(Logging::Undo))?;
        Ok(Box::new(Ours::new(store, shape, slots(job))?))
    })?;
    let figures = race.steady(&job.contest, updates(job, ranges))?;
    let rows = VARIANTS.map(|(side, id, how, times)| {
        let plural = if ranges == 1 { "" } else { "s" };
        let title = format!("update {ranges} {}{plural}, {how}", noun(shape));
        let row = Row::new(format!("{}/{id}", job.contest), title, Target::Times(times));
        row.with(&figures, side, PEER)
    });
    Ok(rows.into())
}

/// Adds the geometric mean of each set of WAL updates that was run whole, after its last row.
pub fn add_means(rows: &mut Vec<(Suite, Row)>) {
    for shape in [Shape::Objects, Shape::Ranges] {
        for (side, id, how, _) in VARIANTS[..2].iter().rev() {
            let ids = RANGES.map(|ranges| format!("{}/{id}", name(shape, ranges)));
            let set: Vec<_> = rows.iter().map(|r| &r.1).filter(|r| ids.contains(&r.id)).collect();
            let figures = [side, PEER[0], "floor"].into_iter().filter_map(|side| {
                let all = set.iter().flat_map(|row| row.figures());
                let logs: Vec<_> = all.filter(|f| f.side == side).map(|f| f.value.ln()).collect();
                let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
                (logs.len() == RANGES.len()).then(|| Figure::new(side, mean))
            });
            let (start, noun) = (format!("update-{}s-", noun(shape)), noun(shape));
            let title = format!("geometric mean of {noun} updates, {how}");
            let mean = Row::new(format!("{start}mean/{id}"), title, Target::Times(4.0));
            let mean = mean.with(&figures.collect::<Vec<_>>(), side, PEER);
            let last = rows.iter().rposition(|r| r.1.id.starts_with(&format!("{start}16")));
            if let (Some(last), Some(_)) = (last, &mean.ours) {
                rows.insert(last + 1, (Suite::Direct, mean));
            }
        }
    }
}

pub fn file(job: &Job) -> Result<Vec<Row>> {
    let figures = race(job, Shape::Ranges)?.steady(&job.contest, updates(job, 1))?;
    race::check_synced(&figures)?;
    let row = Row::new(&job.contest, "update 1 range", Target::Times(5.0));
    Ok(vec![row.with(&figures, "pvmem", PEER)])
}

pub fn tail(job: &Job) -> Result<Vec<Row>> {
    let figures = race(job, Shape::Objects)?.tails(job.size(3_000_000, 100), updates(job, 1))?;
    let row = Row::new(&job.contest, "99.9th percentile of updating 1 object", Target::Times(1.0));
    Ok(vec![row.with(&figures, "pvmem", PEER)])
}

/// Even transactions keep to one half of the objects, and odd ones to the other.
struct Halves {
    ours: Ours,
    threads: u64,
}

impl Halves {
    fn update(&self, ops: Range<u64>) -> Result<u64> {
        let all = Plan { step: self.threads, parts: 2, ..Plan::new(ops, 1, self.ours.count() / 2) };
        on_threads(self.threads, |i| self.ours.update(&Plan { first: all.first + i, ..all }))?;
        Ok(0)
    }
}

impl Side for Halves {
    fn settle(&self) -> Result<()> {
        self.ours.settle()
    }

    fn digest(&self) -> Result<Option<Digest>> {
        self.ours.digest()
    }
}

pub fn two_threads(job: &Job) -> Result<Vec<Row>> {
    let mut race = Race::new(job);
    for (name, threads) in [("pvmem", 2), ("pvmem-1-thread", 1)] {
        let ours = || Ours::new(job.store(name)?, Shape::Objects, slots(job));
        race.enter(name, |_| Ok(Box::new(Halves { ours: ours()?, threads })))?;
    }
    let figures = race.steady(&job.contest, Halves::update)?;
    let row = Row::new(&job.contest, "two threads on disjoint objects", Target::Times(1.7));
    Ok(vec![row.with(&figures, "pvmem", &["pvmem-1-thread"])])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_geometric_and_needs_all_three_sizes() {
        let rows = RANGES.into_iter().zip([2.0, 4.0, 8.0]).map(|(ranges, times)| {
            let figures = [Figure::new("pvmem", 100.0), Figure::new(PEER[0], 100.0 * times)];
            let row = Row::new(format!("{}/rust", name(Shape::Ranges, ranges)), "", Target::Ahead);
            (Suite::Direct, row.with(&figures, "pvmem", PEER))
        });
        let mut rows: Vec<_> = rows.collect();
        let mut partial = rows[1..].to_vec();
        add_means(&mut rows);
        add_means(&mut partial);
        assert_eq!((rows.len(), partial.len()), (4, 2));
        assert!((rows[3].1.ratio().unwrap() - 4.0).abs() < 1e-9);
    }
}
