//! The daemon moves the boundary between storage and memory, and QEMU is killed while it does.

use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use pvmem_guest::{Event, Guest, Kernel};

use crate::host;

fn script(call: &str) -> String {
    format!(". tests/guest/lib.sh; . tests/guest/capacity/lending.bash; {call}")
}

const GROWTH: &str = "a_program_outgrows_dram_and_a_store_grows_beside_it";
const LIMITS: [&str; 4] = [
    "the_daemon_leaves_a_busy_block_lent",
    "a_pinned_page_holds_up_only_its_own_block",
    "a_binding_outlasts_its_node",
    "the_floor_is_never_lent",
];
const MOVES: [&str; 2] = ["lent block", "took back block"];

pub fn growth(kernel: &Kernel) -> Result<()> {
    run(kernel, &[GROWTH], &[])
}

pub fn everything(kernel: &Kernel) -> Result<()> {
    run(kernel, &[&[GROWTH][..], &LIMITS].concat(), &MOVES.repeat(5))
}

/// Runs `cases` from `lending.bash`. Then kills QEMU once for each of `moves`, just after the daemon
/// has logged it and as it makes the next.
fn run(kernel: &Kernel, cases: &[&str], moves: &[&str]) -> Result<()> {
    host::build_commands()?;
    host::build("tests/guest/capacity/build")?;
    let mut machine = crate::machine(kernel)?;
    (machine.memory_mib, machine.nvdimm_mib) = (256, 768);
    let mut guest = machine.boot()?;
    guest.run("nvdimm pvmem")?;
    cases.iter().try_for_each(|case| guest.run(&script(case)).map(drop))?;

    let (mut random, mut stored) = (fastrand::Rng::with_seed(9), Vec::new());
    for (round, logged) in moves.iter().enumerate() {
        guest.start(&script(&format!("churn {round}")))?;
        let mut said = String::new();
        // By then lent pages have held data, and the store has something to lose.
        for sign in ["stored", "filled lent pages", logged] {
            read_until(&mut guest, &mut said, sign)?;
        }
        thread::sleep(Duration::from_millis(random.u64(..120)));
        said += &guest.kill()?;
        let whole_lines = said.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        stored
            .extend(whole_lines.filter_map(|line| Some(line.strip_prefix("stored ")?.to_owned())));
        guest = machine.boot()?;
        guest.run(&script(&format!("nothing_was_lost {}", stored.join(" "))))?;
    }
    guest.kill().map(drop)
}

fn read_until(guest: &mut Guest, said: &mut String, sign: &str) -> Result<()> {
    let start = said.len();
    while !said[start..].contains(sign) {
        match guest.next_event()? {
            Event::Out(bytes) | Event::Err(bytes) => *said += &String::from_utf8_lossy(&bytes),
            Event::Exit(status) => bail!("the churn ended with {status}:\n{said}"),
        }
    }
    Ok(())
}
