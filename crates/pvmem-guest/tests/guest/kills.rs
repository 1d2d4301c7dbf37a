//! Stores in a pool, across kills of QEMU.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use pvmem_guest::{Event, Guest, Kernel};

use crate::{host, inside};

const PHOTOS: &str = "crates/pvmem-media/src";

pub fn three_kills(kernel: &Kernel) -> Result<()> {
    run(kernel, 3)
}

pub fn ten_kills(kernel: &Kernel) -> Result<()> {
    run(kernel, 10)
}

/// Imports a tree, then kills the guest `kills` times while it commits.
fn run(kernel: &Kernel, kills: u32) -> Result<()> {
    host::build_commands()?;
    let mut machine = crate::machine(kernel)?;
    (machine.memory_mib, machine.nvdimm_mib) = (256, 256);
    let (write, verify) = (inside::command("write-ledger")?, inside::command("verify-ledger")?);
    let export = format!(
        "pvmem export /dev/pvmem0:photos /run/photos; diff -r -x large {PHOTOS} /run/photos
         pvmem get /dev/pvmem0:photos large | cmp - /bin/bash"
    );

    let mut guest = machine.boot()?;
    let empty = guest.run("nvdimm pvmem; cat /sys/class/misc/pvmem0/pool/free")?;
    guest.run(&format!(
        "pvmem import /dev/pvmem0:photos {PHOTOS}; pvmem put /dev/pvmem0:photos large /bin/bash"
    ))?;
    let (mut rng, mut found) = (Rng::with_seed(7), 0);
    for round in 0..kills {
        let acknowledged = kill_while(guest, &write, Duration::from_millis(rng.u64(..400)))?;
        ensure!(acknowledged > found, "round {round} committed nothing");

        guest = machine.boot()?;
        let said = guest.run(&format!("nvdimm --keep pvmem; {verify}; pvmemctl check"))?;
        found = said.lines().next().unwrap_or_default().parse()?;
        ensure!(found >= acknowledged, "round {round}: {found} of {acknowledged} commits are left");
        ensure!(said.contains("every page is accounted for"), "round {round}: {said}");
        if round == 0 || round == kills - 1 {
            guest.run(&export)?;
        }
    }

    let free = guest.run(
        "for app in photos ledger scratch; do pvmemctl delete /dev/pvmem0:$app; done
         cat /sys/class/misc/pvmem0/pool/free",
    )?;
    ensure!(free == empty, "the emptied pool has {free} bytes free, and had {empty}");
    guest.power_off()
}

/// Kills the guest `delay` after `writer`'s first commit, and returns the last that it reported.
fn kill_while(mut guest: Guest, writer: &str, delay: Duration) -> Result<u64> {
    guest.start(writer)?;
    let first = match guest.next_event()? {
        Event::Out(line) => String::from_utf8(line)?,
        Event::Err(line) => bail!("{}{:?}", String::from_utf8_lossy(&line), guest.finish()),
        Event::Exit(status) => bail!("the writer ended with status {status}"),
    };
    std::thread::sleep(delay);
    let heard = first + &guest.kill()?;
    // A line that the kill cut short would read as a smaller number.
    Ok(heard
        .lines()
        .map(str::parse)
        .collect::<Result<Vec<u64>, _>>()?
        .into_iter()
        .fold(0, u64::max))
}
