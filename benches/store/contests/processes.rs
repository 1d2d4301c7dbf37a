//! Several processes on one store.

use anyhow::Result;

use super::names::{load, names, sides};
use super::{Contest, on_direct, on_file};
use crate::store::race::Race;
use crate::store::row::{Clock, Row};
use crate::store::worker::Shape;

const SEVERAL: &str = "Several processes on an ordered map of 1 million pairs (file)";
const ALONE: &str = "A shared handle that is alone, beside one that is not shared";

pub fn all() -> Vec<Contest> {
    vec![
        on_file("processes-get", SEVERAL, get),
        on_file("processes-put", SEVERAL, put),
        on_file("processes-alone-file", ALONE, |race| alone(race, "file")),
        on_direct("processes-alone-direct", ALONE, |race| alone(race, "direct")),
    ]
}

fn fill(race: &mut Race<'_>, sides: &[(&str, &str)]) -> Result<Shape> {
    race.leave_out_other_commit();
    let shape = Shape { style: "random", ..names(race.bench.size(1_000_000, 400), 150) };
    load(race, shape, sides).map(|()| shape)
}

fn get(race: &mut Race<'_>) -> Result<()> {
    let shape = fill(race, &sides("ordered")[..2])?;
    race.accompany(shape, &sides("ordered-reader"))?;
    for worker in &mut race.workers {
        worker.companions[0].call("digest", 0..1)?;
        worker.step_aside("update")?;
    }
    let row = Row::new("get", "get, in a process beside one that puts").target(1.0);
    race.time(Row { clock: Clock::Operations, seconds: Some(0.2), ..row })
}

fn put(race: &mut Race<'_>) -> Result<()> {
    let sides = &sides("ordered-shared")[..2];
    let shape = fill(race, sides)?;
    (1..4).try_for_each(|_| race.accompany(shape, sides))?;
    race.time(Row::new("put", "one durable put, from four processes").target(1.5))
}

fn alone(race: &mut Race<'_>, medium: &str) -> Result<()> {
    fill(race, &[("pvmem", "ordered-shared"), ("pvmem-alone", "ordered")])?;
    race.time(Row::new("update", format!("put ({medium})")).target(0.98))?;
    race.time(Row::new("get", format!("get ({medium})")).cached().target(0.98))
}
