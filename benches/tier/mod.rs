//! The placement of hot pages, in a guest. `docs/results/tier.md` gives the method.

mod compare;
mod lab;
mod ranges;

use anyhow::Result;

use self::lab::Lab;
use crate::harness::{Bench, NoArgs, Report};

pub fn run(bench: &Bench, _: &NoArgs, report: &mut Report) -> Result<()> {
    if bench.wants("ranges") {
        ranges::run(&mut Lab::build(bench, report)?, report)?;
    }
    if bench.wants("compare") {
        compare::run(&mut Lab::build(bench, report)?, report)?;
    }
    Ok(())
}
