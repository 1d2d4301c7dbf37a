//! The module's own tests, which are in C, in `pvm-kernel/tests/guest/`.

use anyhow::{Result, bail, ensure};
use pvmem_guest::{Event, Kernel, Machine};

use crate::host;

const BUILD: &str = "make -s -C pvm-kernel/tests OUT=$TARGET/pvm-kernel guest";
const PROGRAM: &str = "$TARGET/pvm-kernel/guest";
const MOCK: &str = "${PVMEM_KO%/*}/tests/mock_nvdimm/mock_nvdimm.ko";

/// How many pages of the NVDIMM start with the mark that `raw.c` writes.
fn secrets(machine: &Machine) -> Result<usize> {
    let image = std::fs::read(&machine.nvdimm)?;
    Ok(image.chunks(4096).filter(|page| page.starts_with(b"a secret of 16 B")).count())
}

fn small_machine(kernel: &Kernel) -> Result<Machine> {
    host::build(BUILD)?;
    let mut machine = Machine::new(kernel)?;
    // Three blocks: the metadata's, and two to lend. Each more would slow every binding.
    (machine.nvdimm_mib, machine.disk_mib) = (384, 16);
    // The module chooses where a mapping goes, which must work from any starting point.
    machine.kernel_args.push("sysctl.kernel.randomize_va_space=2".into());
    Ok(machine)
}

/// One boot runs them all, and is killed with the pool full. The next looks at what is left.
pub fn passes_its_tests_and_survives_a_kill(kernel: &Kernel) -> Result<()> {
    let machine = small_machine(kernel)?;
    let mut guest = machine.boot()?;
    guest.run("nvdimm module")?;
    for file in "regions mappings access users space binding wiping lending compaction".split(' ') {
        guest.run(&format!("{PROGRAM} {file}.c"))?;
    }
    guest.start(&format!(
        "{PROGRAM} before_a_crash_nopersist_lent_and_swapped_pages_hold_data 2>&1"
    ))?;
    let mut said = Vec::new();
    while !said.ends_with(b"ready to be killed\n") {
        match guest.next_event()? {
            Event::Out(line) => said.extend(line),
            _ => bail!("it ended before the kill:\n{}", String::from_utf8_lossy(&said)),
        }
    }
    guest.kill()?;
    ensure!(secrets(&machine)? > 0, "the kill left nothing to wipe");

    let mut guest = machine.boot()?;
    guest.run(&format!(
        "nvdimm --keep none
         cd /sys/bus/nd/devices/region0
         range=\"start=$(<resource) size=$(<size)\"
         echo ACPI0012:00 >/sys/bus/nd/devices/ndbus0/../driver/unbind
         insmod {MOCK} $range shutdowns=1"
    ))?;
    // As at boot: the block driver has the namespace first, and udev's helper hands it on.
    guest.run(
        "nvdimm --keep module
         modprobe nd_pmem
         pvm-kernel/packaging/pvmem-attach pmem0
         test -c /dev/pvmem0",
    )?;
    guest.run(&format!("{PROGRAM} after_a_crash_the_stores_are_suspect_and_the_rest_is_wiped"))?;
    ensure!(secrets(&machine)? == 0, "the binding left programs' memory on the NVDIMM");
    guest.run(&format!("{PROGRAM} after_a_crash_they_are_free_and_zero"))?;
    guest.run(&format!("MOCK_NVDIMM_KO={MOCK} {PROGRAM} bad_media.c"))?;
    guest.run(&format!("{PROGRAM} unbinding_gives_up_on_pinned_pages_and_keeps_drivers_off"))?;
    guest.power_off()
}

pub fn power_off(kernel: &Kernel) -> Result<()> {
    stop(kernel, "power_goes_off_with_memory_in_use", "reboot: Power down")
}

pub fn restart(kernel: &Kernel) -> Result<()> {
    stop(kernel, "the_machine_restarts_with_memory_in_use", "reboot: Restarting system")
}

/// `test` stops the machine, whose kernel then logs `last_words`. It has stored three secrets.
fn stop(kernel: &Kernel, test: &str, last_words: &str) -> Result<()> {
    let machine = small_machine(kernel)?;
    let Err(ended) = machine.boot()?.run(&format!("nvdimm module; {PROGRAM} {test}")) else {
        bail!("the machine did not stop");
    };
    let said = format!("{ended:#}");
    ensure!(said.contains("QEMU exited") && said.contains(last_words), ended);
    let left = secrets(&machine)?;
    ensure!(left == 3, "{left} pages hold a secret, and 3 were stored");
    Ok(())
}

/// The swap device, in a guest with little DRAM. Its second NVDIMM also serves `two_pools.c`.
pub fn swap(kernel: &Kernel) -> Result<()> {
    run_swap(kernel, "")
}

/// With more in use, under a cgroup's limit too, and on both CPUs throughout.
pub fn swap_at_full_size(kernel: &Kernel) -> Result<()> {
    run_swap(kernel, "FULL_SIZE=1")
}

fn run_swap(kernel: &Kernel, settings: &str) -> Result<()> {
    host::build(BUILD)?;
    let mut machine = Machine::new(kernel)?;
    (machine.memory_mib, machine.nvdimm_mib, machine.disk_mib) = (128, 256, 512);
    if kernel.version() == Kernel::NEWEST {
        // Its image is that much larger.
        machine.memory_mib += 12;
    }
    machine.time_limit *= 3;
    // The two are alike, since either may become namespace0.0.
    let second = "-object memory-backend-ram,id=nv2,size=256M -device nvdimm,memdev=nv2,node=1";
    machine.qemu_args.extend(second.split(' ').map(String::from));
    // Bounce buffers would take half of the DRAM, and the emulator is slow to clear pages.
    machine.kernel_args.push("swiotlb=noforce init_on_alloc=0".into());
    let mut guest = machine.boot()?;
    guest.run(
        "nvdimm module
         modprobe -a dm-delay dm-flakey
         modprobe null_blk memory_backed=1 poll_queues=1 gb=4",
    )?;
    for file in ["swap_pressure", "swap_control", "swap_tiers", "two_pools", "swap_unbind"] {
        guest.run(&format!("{settings} {PROGRAM} {file}.c"))?;
    }
    guest.power_off()
}
