//! A large store beside a smaller one, and how much space a store needs.

use anyhow::{Result, ensure};

use super::names::{names, sides};
use super::{Contest, on_direct, on_file};
use crate::harness::{Target, Unit};
use crate::store::race::Race;
use crate::store::row::Row;
use crate::store::worker::{Shape, Worker};

const LARGE: &str = "10 million objects, beside a smaller store";
const SPACE: &str = "Space";

pub fn all() -> Vec<Contest> {
    vec![
        on_direct("tenfold-named", LARGE, named),
        on_direct("tenfold-unnamed", LARGE, unnamed),
        on_file("open-and-memory", LARGE, open_and_memory),
        on_direct("churn", SPACE, churn),
        on_file("empty", SPACE, empty),
    ]
}

/// Enters a large store, and one that is `times` smaller.
fn enter(race: &mut Race<'_>, program: &str, shape: Shape, times: u64) -> Result<u64> {
    let count = race.bench.size(10_000_000, 2_000);
    race.enter(Shape { count, ..shape }, &[("pvmem", program)])?;
    race.enter(Shape { count: count / times, ..shape }, &[("pvmem-small", program)])?;
    Ok(count)
}

/// The names are in order, so that ten million load quickly.
fn load(race: &mut Race<'_>, times: u64, peak: Option<f64>) -> Result<u64> {
    let shape = Shape { batch: 10_000, style: "ascending", ..names(0, 128) };
    let count = enter(race, "names", shape, times)?;
    race.workers.iter_mut().for_each(|worker| worker.peak = peak);
    race.run("load", count.div_ceil(shape.batch)).map(|()| count)
}

fn tenfold(verb: &'static str, work: &str) -> Row {
    Row::new(verb, format!("{work}, beside 1 million (direct)")).target(0.67)
}

fn named(race: &mut Race<'_>) -> Result<()> {
    load(race, 10, None)?;
    race.time(tenfold("verify", "get"))?;
    race.time(tenfold("replace", "overwrite"))?;
    race.time(tenfold("put-and-delete", "put and delete"))
}

fn unnamed(race: &mut Race<'_>) -> Result<()> {
    enter(race, "objects", Shape { count: 0, size: 64, batch: 1, style: "objects" }, 10)?;
    race.run("digest", 1)?;
    race.time(tenfold("edit", "edit an unnamed object"))
}

fn open_and_memory(race: &mut Race<'_>) -> Result<()> {
    let count = load(race, 100, Some(0.0))?;
    race.run("verify", count / 10)?;
    race.run("replace", count / 500)?;
    race.each("peak memory, beside 100,000 (file)", |worker| {
        let limit = f64::from(64 << 20) + worker.bytes_on_disk()? / 100.0;
        Ok(Unit::Bytes.of(worker.peak.take().unwrap_or_default()).aiming(Target::Below(limit)))
    })?;
    let crash = |worker: &mut Worker| {
        worker.call("mark", 1..201)?;
        worker.kill_and_restart()
    };
    let row = Row::new("resume", "open after a crash, beside 100,000 (file)").once().target(0.5);
    race.time(Row { restart: Some(crash), rounds: race.bench.rounds(9), ..row })
}

const LINKS: u64 = 4096;

fn churn(race: &mut Race<'_>) -> Result<()> {
    let (size, largest, pace) = race.bench.size((256 << 20, 8e6, 25), (16 << 20, 5e5, 2));
    let shape = Shape { count: LINKS, size, batch: 0, style: "blobs" };
    race.enter(shape, &[("pvmem", "links"), ("libpmemobj", "pmemobj/links.c")])?;
    let title =
        format!("live at the first \"full\", in {} (direct)", Unit::Bytes.show(size as f64));
    race.each(&title, |worker| {
        let live = live_when_full(worker, size, largest, pace)?;
        Ok(Unit::Share.of(live / size as f64).aiming(Target::AtLeast(0.9)))
    })?;
    // They filled at different points, so they hold different blobs.
    race.clear()
}

/// Replaces random blobs, of log-uniform sizes, under a ceiling on the live bytes. The ceiling
/// starts at a fifth of the maximum, and rises by a byte for every `pace` that are written.
fn live_when_full(worker: &mut Worker, most: u64, largest: f64, pace: u64) -> Result<f64> {
    let mut call =
        |verb, link: u64, len: u64| worker.call(verb, link << 32 | len..(link << 32 | len) + 1);
    let (mut random, mut free) = (fastrand::Rng::with_seed(0), Vec::from_iter(0..LINKS));
    let (mut blobs, mut live, mut written) = (Vec::new(), 0, 0);
    loop {
        let len = (1e3 * (largest / 1e3).powf(random.f64())) as u64;
        while live + len > most / 5 + written / pace || free.is_empty() {
            let (link, len) = blobs.swap_remove(random.usize(..blobs.len()));
            call("unlink", link, len)?;
            free.push(link);
            live -= len;
        }
        let link = free.swap_remove(0);
        if call("link", link, len)? == 0 {
            break;
        }
        blobs.push((link, len));
        (live, written) = (live + len, written + len);
        ensure!(live <= most, "it holds more than its maximum");
    }
    for (link, len) in blobs {
        ensure!(call("holds", link, len)? == 1, "blob {link} is wrong");
    }
    Ok(live as f64)
}

fn empty(race: &mut Race<'_>) -> Result<()> {
    race.enter(names(0, 0), &sides("names"))?;
    race.each("an empty store on disk (file)", |worker| {
        Ok(Unit::Bytes.of(worker.bytes_on_disk()?).aiming(Target::Below(f64::from(1 << 20))))
    })
}
