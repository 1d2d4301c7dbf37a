//! NVM as capacity. `docs/results/capacity.md` gives the method.

mod allocator;
mod boundary;
mod spill;

use anyhow::Result;
use pvmem_guest::{Guest, Machine};

use crate::harness::programs::Programs;
use crate::harness::{Bench, NoArgs, Report};

const DRAM_MIB: u64 = 256;
const NVDIMM_MIB: u64 = 1024;
const LIBRARIES: [&str; 2] = ["pvmem-capacity-c", "pvmem-preload"];
/// The start of each script: the functions that the guest tests use.
const HELPERS: &str =
    ". tests/guest/lib.sh; . tests/guest/capacity/common.bash; PATH=$PROGRAMS:$PATH";

pub fn run(bench: &Bench, _: &NoArgs, report: &mut Report) -> Result<()> {
    type Part = fn(&Bench, &mut Report) -> Result<()>;
    let parts: [(_, Part); 3] =
        [("spill", spill::run), ("boundary", boundary::run), ("allocator", allocator::run)];
    parts.iter().filter(|part| bench.wants(part.0)).try_for_each(|part| part.1(bench, report))
}

/// A small guest with a disk. The machine holds its images.
fn boot(bench: &Bench, report: &mut Report) -> Result<(Guest, Machine)> {
    let programs = Programs::of_working_tree()?;
    programs.cargo(&LIBRARIES)?;
    programs.cargo(&["pvmem-cli", "pvmem-ctl"])?;
    programs.cc("fill", "-O2 -fno-builtin tests/guest/capacity/fill.c")?;
    let mut machine = bench.machine(report, DRAM_MIB, NVDIMM_MIB)?;
    machine.disk_mib = NVDIMM_MIB;
    Ok((machine.boot()?, machine))
}
