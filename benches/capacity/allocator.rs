//! `npmalloc` beside plain jemalloc, and what `fork` costs, on this machine.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::harness::programs::{Programs, shell};
use crate::harness::{Bench, Places, Report, Table, Target, Unit, turns};

/// A title; then the steps, the live blocks, and the least and greatest size.
const WORKLOADS: [(&str, [u32; 4]); 3] = [
    ("1 block of 64 B", [10_000_000, 1, 64, 64]),
    ("10,000 blocks of 16 B to 1 KiB", [4_000_000, 10_000, 16, 1024]),
    ("1,000 blocks of 4 to 128 KiB", [200_000, 1000, 4 << 10, 128 << 10]),
];
const SIDES: [&str; 3] = ["jemalloc", "npmalloc, node", "npmalloc, directory"];

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (sh, programs) = (&shell()?, Programs::of_working_tree()?);
    programs.cargo(&super::LIBRARIES)?;
    programs.link("libpvmem_capacity_c.so", "libpvmem-capacity.so.0")?;
    let cc = |name, rest| programs.cc(name, &format!("-O2 -fno-builtin benches/capacity/c/{rest}"));
    let churns = [
        cc("churn-jemalloc", "churn.c -DALLOCATE=malloc -DFREE=free -ljemalloc")?,
        cc(
            "churn-npmalloc",
            "churn.c -DALLOCATE=npmalloc -DFREE=npfree -l:libpvmem-capacity.so.0",
        )?,
    ]
    .map(|program| (program, PathBuf::new()));
    let forks = cc("forks", "forks.c")?;

    let place = Places::choose(bench, report)?.direct;
    let sources = [Path::new(""), Path::new("node:0"), &place.dir];
    // The programs are jemalloc's and ours, each with a library to preload.
    let race =
        |table: &mut Table, row: &str, rounds, programs: &[(PathBuf, PathBuf)], args: &[u32]| {
            for side in turns(0..bench.rounds(rounds), 0..SIDES.len()) {
                let (program, library) = &programs[side.min(1)];
                let command = sh.cmd(program).args(args.iter().map(u32::to_string));
                let command = command.env("LD_PRELOAD", library).env("PVMEM_NVM", sources[side]);
                let command = command.env("PVMEM_POLICY", "nvmpreferred");
                let command =
                    command.env("PVMEM_FORCE_PMEM", if place.emulated { "1" } else { "" });
                table.add(row, SIDES[side], Unit::Nanoseconds.of(command.read()?.parse()?));
            }
            anyhow::Ok(())
        };

    let table = report.table("One free and one allocation (DRAM stands in for the node)");
    for (title, [steps, live, least, most]) in WORKLOADS {
        for threads in [1, 2] {
            let args = [threads, bench.size(steps, 1000), live, least, most];
            let row =
                &format!("{title}, on {}", ["one thread", "each of two"][threads as usize - 1]);
            race(table, row, 15, &churns, &args)?;
            let ratios =
                SIDES[1..].iter().filter_map(|ours| table.ratio((row, ours), (row, SIDES[0])));
            let worse = ratios.max_by(|a, b| a.median().total_cmp(&b.median()));
            table.add(row, "Worse ratio", worse.map(|it| it.aiming(Target::AtMost(1.1))));
        }
    }
    let mib = bench.size(256, 1);
    let libraries = ["libjemalloc.so.2".into(), programs.dir.join("libpvmem_preload.so")];
    let forks = libraries.map(|library| (forks.clone(), library));
    race(report.table("Until `fork` returns"), &format!("{mib} MiB of heap"), 5, &forks, &[mib])
}
