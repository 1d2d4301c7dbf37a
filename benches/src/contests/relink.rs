//! Transactions that allocate 128 bytes, link them at a random place, and free what was there.

use anyhow::Result;

use crate::job::Job;
use crate::race::Race;
use crate::row::{Row, Target};
use crate::sides::links::{Links, Ours, Pmemobj, Pool};
use crate::workload::{each, pick};

pub fn run(job: &Job) -> Result<Vec<Row>> {
    let links = job.size(1 << 16, 1 << 6);
    let mut race = Race::<dyn Links>::new(job);
    race.enter("pvmem", |name| Ok(Box::new(Ours::new(job.store(name)?, links)?)))?;
    race.enter("libpmemobj", |name| {
        Ok(Box::new(Pmemobj::new(Pool::with_room(&job.path(name), links * 256)?, links)?))
    })?;
    race.set_up(|side| (0..links).try_for_each(|index| side.relink(index, index)))?;
    let figures = race.steady(&job.contest, |side, ops| {
        each(ops, |op| side.relink(pick(op, links), op).map(|()| 0))
    })?;
    let title = "allocate 128 bytes, link it, free the old one";
    let row = Row::new(&job.contest, title, Target::Times(4.0));
    Ok(vec![row.with(&figures, "pvmem", &["libpmemobj"])])
}
