//! Gets in a store four times the memory that it may use. Limiting memory takes root, so they run in a guest.

use anyhow::{Context, Result, ensure};
use pvmem_guest::quote;

use super::names::load;
use super::{Contest, on_file};
use crate::harness::programs::fields;
use crate::harness::{Unit, turns};
use crate::store::race::Race;
use crate::store::row::Row;
use crate::store::worker::Shape;

const TABLE: &str = "Gets in a store four times its memory (file, in an emulated guest)";

pub fn all() -> Vec<Contest> {
    vec![on_file("outsized", TABLE, outsized)]
}

fn outsized(race: &mut Race<'_>) -> Result<()> {
    if race.bench.no_crates {
        return Ok(());
    }
    let (count, gets) = race.bench.size((500_000, 8_000), (100_000, 100));
    let shape = Shape { count, size: 150, batch: count, style: "random" };
    load(race, shape, &[("pvmem", "ordered"), ("lmdb", "lmdb-no-read-ahead")])?;
    let memory = race.workers.first_mut().context("no side runs")?.bytes_on_disk()? as u64 / 4;

    let mut machine = race.bench.machine(race.report, 512, 128)?;
    machine.disk_mib = 1024;
    let mut guest = machine.boot()?;
    let dir = quote(race.dir());
    race.workers.iter_mut().try_for_each(|worker| worker.close())?;
    // The stores' copies hide them, so each side's command line stays as it is.
    guest.run(&format!(
        "mkfs.ext4 -q /dev/vda; mkdir /tmp/disk; mount /dev/vda /tmp/disk
         cp -r {dir}/. /tmp/disk; sync; mount --bind /tmp/disk {dir}
         cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control
         mkdir side; echo {memory} >side/memory.max"
    ))?;

    let sides = Vec::from_iter(race.workers.iter().map(|it| (it.name.clone(), it.command_line())));
    for round in 0..race.bench.rounds(3) {
        let (mut times, mut reads, mut sums) = (Vec::new(), Vec::new(), Vec::new());
        let [first, warm, end] = [0, 1, 2].map(|part| (2 * round + part) * gets);
        for (name, command) in turns([round], &sides) {
            let said = guest.run(&format!(
                "echo 3 >/proc/sys/vm/drop_caches; cat {program} >/dev/null
                 coproc side {{ echo 0 >/sys/fs/cgroup/side/cgroup.procs; exec {command}; }}
                 ask() {{ echo \"get $1 $2 1 all -\" >&${{side[1]}}; read -r sum time <&${{side[0]}}; }}
                 sectors() {{ read -r _ _ count _ </sys/block/vda/stat; echo $count; }}
                 read -r <&${{side[0]}}; ask {first} {warm}; before=$(sectors); ask {warm} {end}
                 echo sum=$((sum % 1000000007)) time=$time sectors=$(($(sectors) - before))
                 exec {{side[1]}}>&-; wait",
                program = command[0],
                command = command.join(" "),
            ))?;
            let said = fields(&said);
            times.push((name.clone(), Unit::Nanoseconds.of(said["time"] / gets as f64)));
            reads.push((name.clone(), Unit::Bytes.of(512.0 * said["sectors"] / gets as f64)));
            sums.push(said["sum"]);
        }
        ensure!(sums.iter().all(|&sum| sum == sums[0]), "the sides disagree on get");
        Row::new("get", "get").target(1.0).enter(race.report.table(TABLE), &times);
        Row::new("get", "get: bytes read").target(1.0).enter(race.report.table(TABLE), &reads);
    }
    guest.power_off()?;
    race.clear()
}
