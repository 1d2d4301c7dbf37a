//! Durable appends to Raft's log, on pVM and on redb. Both sides are in `crates/pvmem-raft/bench`.
//!
//! It is a suite of its own because that workspace builds the store a second time.

use anyhow::Result;

use super::race::Race;
use super::row::Row;
use super::worker::Shape;
use super::{Args, Headline};
use crate::harness::programs::Programs;
use crate::harness::{Bench, Places, Report};

const NAME: &str = "log";
const SHAPE: Shape = Shape { count: 0, size: 128, batch: 64, style: "" };

pub fn run(bench: &Bench, args: &Args, report: &mut Report) -> Result<()> {
    if !bench.wants(NAME) {
        return Ok(());
    }
    let place = &Places::choose(bench, report)?.file;
    let mut race = Race {
        bench,
        report,
        workers: Vec::new(),
        args,
        headline: &mut Headline::default(),
        trees: &[Programs::of_working_tree()?],
        name: NAME,
        table: "Durable appends (file)",
        place,
        scratch: place.scratch()?,
        done: <_>::default(),
        rounds: 0,
    };
    race.enter(SHAPE, &[("pvmem", "raft-pvmem"), ("redb", "raft-redb")])?;
    let Shape { size, batch, .. } = SHAPE;
    race.time(Row::new("append", format!("one entry of {size} B")).target(2.0))?;
    race.time(Row::new("batch", format!("{batch} such entries")).target(2.0))?;
    race.compare()
}
