//! The paper's own comparison: three ways on PMFS, under the user's kernel, and ours on the module.
//! `docs/results/pmfs.md` gives the method.

use std::path::Path;

use anyhow::{Result, ensure};
use pvmem_guest::{Kernel, Machine, quote};

use super::run::Run;
use super::{Args, ON_MODULE, ON_MOUNT, Worker, present};
use crate::harness::{Bench, Report, Table, Target, Unit};
use crate::pages::touch::{self, Side};

const PAGE: usize = 4096;
const TIME: &str = "Time";
const INSTRUCTIONS: &str = "Instructions";

/// The peer's way to map a page and ours, with how many times cheaper the paper found ours.
const MAPPINGS: [([(Side, &str); 2], f64); 2] = [
    ([(Side::Pmfs, "PMFS, shared"), (Side::Persist, "PERSIST")], 1.2),
    ([(Side::PmfsPrivate, "PMFS, private"), (Side::NoPersist, "NOPERSIST")], 2.5),
];

pub fn compare(
    bench: &Bench,
    args: &Args,
    (module, kernel): (&Path, &Path),
    report: &mut Report,
) -> Result<()> {
    ensure!(module.is_file(), "{} is not a file", module.display());
    let (module, kernel) = (quote(module.canonicalize()?), Kernel::supplied(kernel)?);
    let worker = Worker::build(bench, args)?;
    let (staging, image) = (worker.stage()?, tempfile::NamedTempFile::new_in("/dev/shm")?);
    let ours = bench.machine(report, 1024, worker.nvdimm_mib())?;
    let mut theirs = Machine::new(&kernel)?;
    (theirs.nvdimm_mib, theirs.debug) = (ours.nvdimm_mib, ours.debug);
    theirs.time_limit = ours.time_limit;
    let mount = format!(
        "nvdimm block; modprobe -a $(modinfo -F depends {module} | tr , ' ') dax; insmod {module}
         mkdir -p /mnt/nvdimm; mount -t pmfs -o init /dev/pmem0 /mnt/nvdimm"
    );

    let (mut runs, mut pages) = (Vec::new(), Table::new("First touch of a page of 4 KiB"));
    let sides = [(theirs, &*mount, ON_MOUNT), (ours, "nvdimm pvmem", ON_MODULE)];
    for (side, (mut machine, set_up, place)) in sides.into_iter().enumerate() {
        (machine.cpus, machine.parallel, machine.nvdimm) = (1, false, image.path().into());
        let mut measure = |machine: &Machine, (column, unit), rounds, more| -> Result<String> {
            let mut guest = worker.boot(machine, &staging)?;
            guest.run(set_up)?;
            for &count in bench.size(&[256, 4096][..], &[256]) {
                for (mapping, name) in MAPPINGS.map(|it| it.0[side]) {
                    let times = touch::in_guest(&mut guest, &vec![(mapping, PAGE, count); rounds])?;
                    pages.add(&format!("{count} pages: {name}"), column, Unit::each(unit, times));
                }
            }
            let json = worker.inside(&mut guest, &format!("{place} {more}"))?;
            guest.power_off().map(|()| json)
        };
        let rounds = bench.rounds(5) as usize;
        let timed =
            worker.keep(&measure(&machine, (TIME, Unit::Nanoseconds), rounds, "--no-count")?)?;
        // The guest's clock then advances by a nanosecond for each instruction.
        machine.qemu_args.extend(["-icount", "shift=0,sleep=off"].map(String::from));
        let counted =
            Run::parse(&measure(&machine, (INSTRUCTIONS, Unit::Count), 1, "--rounds=1")?)?;
        runs.push(timed.counted_by(&counted));
    }
    report.page = Some("pmfs");
    present::present(&runs, report)?;
    present_pages(&pages, report.table(&pages.title));
    Ok(())
}

/// Puts each of our rows after its peer's.
fn present_pages(pages: &Table, table: &mut Table) {
    for ([(_, peer), (_, ours)], paper) in MAPPINGS {
        for start in pages.rows.iter().filter_map(|row| row.strip_suffix(peer)) {
            let [peer, ours] = [peer, ours].map(|name| format!("{start}{name}"));
            for row in [&peer, &ours] {
                table.add(row, TIME, pages.get(row, TIME).cloned());
                table.add(row, INSTRUCTIONS, pages.get(row, INSTRUCTIONS).cloned());
            }
            let ratio = |column| pages.ratio((&peer, column), (&ours, column));
            table.add(&ours, "Times cheaper", ratio(TIME));
            let counted = ratio(INSTRUCTIONS).map(|it| it.aiming(Target::AtLeast(paper)));
            table.add(&ours, "By instructions", counted);
            table.text(&ours, "Paper", paper);
        }
    }
}
