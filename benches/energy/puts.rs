//! Puts on an ordinary file, one a transaction: durable, relaxed, and LMDB's with `MDB_NOSYNC`.

use anyhow::{Result, ensure};

use super::Setting;
use super::script::Keys;
use crate::harness::programs::Programs;
use crate::harness::{Report, Target, Unit, turns};
use crate::store::worker::{Shape, Worker};

const LMDB: &str = "LMDB, `MDB_NOSYNC`";
const SIDES: [(&str, &str); 3] =
    [("relaxed", "names-relaxed"), ("durable", "names"), (LMDB, "lmdb-nosync")];

/// Every side starts with every key. Our rounds end durable, and LMDB's sync is off its clock.
pub fn run(setting @ Setting { bench, places }: &Setting<'_>, report: &mut Report) -> Result<()> {
    let (count, programs) = (Keys::count(setting), Programs::of_working_tree()?);
    let shape = Shape { count, size: 128, batch: count, style: "scattered" };
    let table = report.table("Relaxed puts on a file");
    for (row, verb) in [("Zipfian", "update-popular"), ("Uniform", "update")] {
        let (dir, mut sides) = (places.file.scratch()?, Vec::new());
        for (name, program) in SIDES.into_iter().filter(|it| it.0 != LMDB || !bench.no_crates) {
            let path = dir.path().join(program);
            let mut side =
                Worker::start(name.into(), &programs, program, &places.file, &path, shape)?;
            side.greet()?;
            // The first put draws the keys.
            ["load", verb, "sync", "settle"]
                .iter()
                .try_for_each(|verb| side.hook(verb).map(drop))?;
            sides.push(side);
        }
        for round in 0..bench.rounds(3) {
            for index in turns([round], 0..sides.len()) {
                let side = &mut sides[index];
                // Each durable put waits for the disk, so a few show their speed.
                let len = bench.size(200_000, 1_000) / if side.name == "durable" { 50 } else { 1 };
                let time = side.ask_all(verb, round * len..(round + 1) * len, "1 all -")?.1[0];
                let time = time + side.hook("sync")? * f64::from(side.name != LMDB);
                table.add(row, &side.name, Unit::Nanoseconds.of(time / len as f64));
            }
        }
        if let [relaxed, _, lmdb] = &mut sides[..] {
            ensure!(
                relaxed.call("digest", 0..1)? == lmdb.call("digest", 0..1)?,
                "pVM and LMDB differ"
            );
        }
        for (peer, column, least) in
            [("durable", "Ratio to durable", 20.0), (LMDB, "Ratio to LMDB", 1.0)]
        {
            let ratio = table.ratio((row, peer), (row, "relaxed"));
            let target = (row == "Zipfian").then_some(Target::AtLeast(least));
            table.add(row, column, ratio.map(|it| it.aiming(target)));
        }
    }
    Ok(())
}
