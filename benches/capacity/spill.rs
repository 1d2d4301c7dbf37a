//! A program with twice the guest's DRAM, under pVM and under swap.

use anyhow::{Context, Result};

use super::{DRAM_MIB, HELPERS, boot};
use crate::harness::programs::fields;
use crate::harness::{Bench, Report, Target, Unit, turns};

/// What `fill` prints, and its heading.
const PHASES: [(&str, &str); 4] =
    [("fill", "Fill"), ("in_order", "In order"), ("at_random", "At random"), ("check", "Check")];

struct Side {
    name: &'static str,
    set_up: &'static str,
    /// What comes before the program on its command line.
    runner: &'static str,
    tear_down: &'static str,
}

const REVERT: &str = "pvmemctl run --policy nvmrevert --";

/// The first is compared with the last two.
const SIDES: [Side; 5] = [
    Side {
        name: "pVM: the daemon lends",
        set_up: "nvdimm pvmem; start_daemon >/dev/null; eventually 'lent > 0'",
        runner: REVERT,
        tear_down: "stop_daemon; eventually 'lent == 0'",
    },
    Side { name: "pVM: nvmmap", set_up: "nvdimm pvmem", runner: REVERT, tear_down: "" },
    Side {
        name: "pVM: files on ext4 with DAX",
        set_up: "nvdimm ext4; export PVMEM_NVM=/mnt/nvdimm",
        runner: REVERT,
        tear_down: "",
    },
    Side {
        name: "ext4 on the NVDIMM, swap on the disk",
        set_up: "nvdimm ext4; mkswap -q /dev/vda; swapon /dev/vda",
        runner: "",
        tear_down: "swapoff /dev/vda",
    },
    Side {
        name: "swap on the NVDIMM",
        set_up: "nvdimm block; mkswap -q /dev/pmem0; swapon /dev/pmem0",
        runner: "",
        tear_down: "swapoff /dev/pmem0",
    },
];

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let command = format!("fill {} {}", bench.size("-p 1 -t 8192", "-p 0 -t 10"), 2 * DRAM_MIB);
    let (mut guest, _machine) = boot(bench, report)?;
    let table = report.table("A program with twice the DRAM (emulated)");
    table.note = format!("The program is `{command}`.");
    for Side { name, set_up, runner, tear_down } in turns(0..bench.rounds(3), &SIDES) {
        let script = format!(
            "{HELPERS}; {set_up}
             swapped() {{ echo $(($(grep -E '^pswp(in|out)' /proc/vmstat | cut -d ' ' -f 2 | paste -sd +))); }}
             before=$(swapped)
             {runner} fill 1 >/dev/null
             start=$EPOCHREALTIME
             {runner} {command}
             echo start=$start end=$EPOCHREALTIME swapped=$(($(swapped) - before))
             {tear_down}"
        );
        let said = guest.run(&script).context(*name)?;
        let said = fields(&said);
        for (key, phase) in PHASES {
            table.add(name, phase, Unit::Nanoseconds.of(1e9 * said[key]));
        }
        table.add(name, "Total", Unit::Nanoseconds.of(1e9 * (said["end"] - said["start"])));
        table.add(name, "Pages swapped", Unit::Count.of(said["swapped"]));
    }
    for (peer, target) in
        [(SIDES[3].name, Target::AtLeast(2.5)), (SIDES[4].name, Target::Above(1.0))]
    {
        let ratio = table.ratio((peer, "Total"), (SIDES[0].name, "Total"));
        table.add(peer, "Ratio to lending", ratio.map(|it| it.aiming(target)));
    }
    let totals = table.only(&["Total"]);
    report.bars("spill", &totals)
}
