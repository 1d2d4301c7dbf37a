//! The pVM paper's page-access benchmark, in a guest. `docs/results/pages.md` gives the method.

pub mod touch;

use anyhow::Result;

use self::touch::Side;
use crate::harness::programs::Programs;
use crate::harness::{Bench, NoArgs, Report, Table, Target, Unit, turns};

const SMALL: usize = 4096;
const HUGE: usize = 2 << 20;

/// Each state of the NVDIMM, with its durable side and its volatile one.
const STATES: [(&str, [(Side, &str); 2]); 2] = [
    ("pvmem", [(Side::Persist, "PERSIST"), (Side::NoPersist, "NOPERSIST")]),
    ("ext4", [(Side::Ext4Sync, "ext4, MAP_SYNC"), (Side::Ext4, "ext4, no sync")]),
];
/// How many times cheaper the paper found each of ours.
const TARGETS: [f64; 2] = [1.2, 2.5];

/// The sides take turns on one NVDIMM, which is formatted afresh for each turn.
pub fn run(bench: &Bench, _: &NoArgs, report: &mut Report) -> Result<()> {
    if !bench.wants("touch") {
        return Ok(());
    }
    Programs::of_working_tree()?.cargo(&["pvmem-ctl"])?;
    // The image is in memory and written once, so that no side pays for the host's page faults.
    let image = tempfile::NamedTempFile::new_in("/dev/shm")?;
    let mut machine = bench.machine(report, 1024, 512)?;
    machine.nvdimm = image.path().into();
    let mut guest = machine.boot()?;
    guest.run("nvdimm block; blkdiscard --zeroout --force /dev/pmem0")?;

    let sizes: &[_] = bench.size(
        &[(SMALL, 256), (SMALL, 1024), (SMALL, 4096), (HUGE, 32), (HUGE, 128)],
        &[(SMALL, 256), (HUGE, 8)],
    );
    let mut charts =
        ["4 KiB", "2 MiB"].map(|it| Table::new(&format!("First touch of a {it} page (emulated)")));
    let table = report.table("First touch of a page (emulated)");
    for (state, sides) in turns(0..bench.rounds(3), STATES) {
        let runs = || sizes.iter().flat_map(|&(size, pages)| sides.map(|side| (side, size, pages)));
        guest.run(&format!("nvdimm {state}"))?;
        let times =
            touch::in_guest(&mut guest, &Vec::from_iter(runs().map(|it| (it.0.0, it.1, it.2))))?;
        for (((_, side), size, pages), time) in runs().zip(times) {
            let row = &format!("{pages} pages of {}", Unit::Bytes.show(size as f64));
            table.add(row, side, Unit::Nanoseconds.of(time));
            charts[usize::from(size == HUGE)].add(row, side, Unit::Nanoseconds.of(time));
        }
    }
    for (row, index) in table.rows.clone().iter().flat_map(|row| [(row, 0), (row, 1)]) {
        let [ours, peer] = STATES.map(|state| state.1[index].1);
        let ratio = table.ratio((row, peer), (row, ours));
        table.add(
            row,
            &format!("Times cheaper, {ours}"),
            ratio.map(|it| it.aiming(Target::AtLeast(TARGETS[index]))),
        );
    }
    report.bars("4kib", &charts[0])?;
    report.bars("2mib", &charts[1])?;
    guest.power_off()
}
