//! Structures of linked objects, with one transaction for each operation.

use anyhow::Result;

use super::{Contest, on_direct};
use crate::store::race::Race;
use crate::store::row::Row;
use crate::store::worker::Shape;

const LIBRARY: &str = "Allocation, and pVM's maps (direct)";
const OWN: &str = "A program's own structures, in C (direct)";

/// The lines of the headline table for writes and for reads, each with its target.
type Aims = [(&'static str, f64); 2];
const OUR_MAPS: Aims = [("NVM: writes to pVM's maps", 3.0), ("NVM: lookups in pVM's maps", 1.2)];
const OWN_STRUCTURES: Aims =
    [("NVM: writes to a tree and a list in C", 2.5), ("NVM: reads of them", 0.9)];

pub fn all() -> Vec<Contest> {
    vec![
        on_direct("relink", LIBRARY, relink),
        on_direct("hash-map", LIBRARY, |race| {
            map(race, "hash map", [("pvmem", "hash"), ("libpmemobj", "pmemobj/hash.c")], OUR_MAPS)
        }),
        on_direct("btree-map", LIBRARY, |race| {
            map(race, "B-tree", [("pvmem", "btree"), ("libpmemobj", "pmemobj/btree.c")], OUR_MAPS)
        }),
        on_direct("rbtree", OWN, |race| {
            let sides = [("pvmem-c", "pvmem/rbtree.c"), ("libpmemobj", "pmemobj/rbtree.c")];
            map(race, "red-black tree", sides, OWN_STRUCTURES)
        }),
        on_direct("list", OWN, list),
    ]
}

fn relink(race: &mut Race<'_>) -> Result<()> {
    let count = race.bench.size(1 << 16, 64);
    let shape = Shape { count, size: 64 << 20, ..Shape::default() };
    race.enter(shape, &[("pvmem", "links"), ("libpmemobj", "pmemobj/links.c")])?;
    race.run("relink", count)?;
    let row = Row::new("relink", "allocate 128 B, link it, free the old one");
    race.time(Row { rounds: 9, ..row }.target(4.5).headline("NVM: allocate, link and free"))
}

/// Starts sides that will hold a million items, and gives a row that goes through all of them.
fn start(race: &mut Race<'_>, sides: &[(&str, &str)]) -> Result<(u64, Row)> {
    let (count, rounds) = race.bench.size((1_000_000, 5), (2_000, 1));
    race.enter(Shape { count, ..Shape::default() }, sides)?;
    Ok((count, Row { ops: Some(count / rounds), rounds, ..Row::new("", "") }))
}

fn aimed(row: &Row, verb: &'static str, noun: &str, (line, least): (&'static str, f64)) -> Row {
    Row { verb, title: format!("{noun}: {verb}"), ..row.clone() }.target(least).headline(line)
}

fn map(
    race: &mut Race<'_>,
    noun: &str,
    sides: [(&str, &str); 2],
    [write, read]: Aims,
) -> Result<()> {
    let (_, whole) = start(race, &sides)?;
    race.time(Row { fills: true, ..aimed(&whole, "insert", noun, write) })?;
    race.run("audit", 1)?;
    race.time(Row { ops: None, ..aimed(&whole, "lookup", noun, read) })?;
    // What is left half way shows whether the right keys went.
    let half = Row { ops: whole.ops.map(|ops| ops / 2), ..aimed(&whole, "remove", noun, write) };
    race.time(half.clone())?;
    race.run("audit", 1)?;
    race.compare()?;
    race.time(half)
}

fn list(race: &mut Race<'_>) -> Result<()> {
    let [write, read] = OWN_STRUCTURES;
    let (count, whole) =
        start(race, &[("pvmem-c", "pvmem/list.c"), ("libpmemobj", "pmemobj/list.c")])?;
    race.time(Row { fills: true, ..aimed(&whole, "push", "list", write) })?;
    race.time(Row { ops: Some(2), items: count, ..aimed(&whole, "walk", "list", read) })?;
    race.time(aimed(&whole, "pop", "list", write))
}
