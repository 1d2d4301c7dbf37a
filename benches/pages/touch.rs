//! The measurement, in the guest. The sides differ only in the file and the flags that they map.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use pvmem_guest::{Guest, quote};
use pvmem_media::{RegionOptions, nvmunlink};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

const APP: &str = "/dev/pvmem0:pages";
const FILE: &str = "/mnt/nvdimm/pages";

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub enum Side {
    Persist,
    NoPersist,
    /// With `MAP_SYNC`: as with `Persist`, a page's record is durable when its fault returns.
    Ext4Sync,
    /// Without it, nothing need be durable, as with `NoPersist`.
    Ext4,
    /// It records each page in its fault, and knows no `MAP_SYNC`.
    Pmfs,
    /// The paper's peer for `NoPersist`. A page gets a block, and then a copy in DRAM.
    PmfsPrivate,
}

/// The side, the size of a page, and how many there are.
pub type Run = (Side, usize, usize);

/// The nanoseconds that a page takes in each run, by the clock of `guest`.
pub fn in_guest(guest: &mut Guest, runs: &[Run]) -> Result<Vec<f64>> {
    let (this, json) = (quote(std::env::current_exe()?), quote(serde_json::to_string(runs)?));
    let said = guest.run(&format!("{this} --touch-pages {json}"))?;
    Ok(said.lines().map(str::parse).collect::<Result<_, _>>()?)
}

/// The guest's part of that.
pub fn run(words: &[OsString]) -> Result<()> {
    let [runs] = words else { bail!("it takes one argument") };
    for run in serde_json::from_slice::<Vec<Run>>(runs.as_encoded_bytes())? {
        // The emulator translates code when it first runs.
        touch((run.0, run.1, 8))?;
        println!("{}", touch(run)?);
    }
    Ok(())
}

/// Maps an empty file and stores to each of its pages once, in a random order.
fn touch(run @ (side, page_size, pages): Run) -> Result<f64> {
    let len = page_size * pages;
    let file = match side {
        Side::Persist => RegionOptions::persist(1).create_new(true).open(APP, len)?,
        Side::NoPersist => RegionOptions::nopersist().open("/dev/pvmem0", len)?,
        _ => {
            let file = File::create_new(FILE)?;
            file.set_len(len as u64).and_then(|()| file.sync_all()).map(|()| file)?
        }
    };
    let flags = match side {
        Side::Persist | Side::Ext4Sync => MapFlags::SHARED_VALIDATE | MapFlags::SYNC,
        Side::NoPersist | Side::Ext4 | Side::Pmfs => MapFlags::SHARED,
        Side::PmfsPrivate => MapFlags::PRIVATE,
    };
    let advice =
        if page_size == super::HUGE { Advice::LinuxHugepage } else { Advice::LinuxNoHugepage };
    let mut order: Vec<usize> = (0..len).step_by(page_size).collect();
    fastrand::Rng::with_seed(9).shuffle(&mut order);

    // SAFETY: the kernel picks the address, and each offset is inside the mapping.
    let (elapsed, faults) = unsafe {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let map = mm::mmap(std::ptr::null_mut(), len, access, flags, &file, 0)?;
        mm::madvise(map, len, advice)?;
        let store = |at: usize| map.cast::<u8>().add(at).write_volatile(1);
        let (faults_before, start) = (faults(), Instant::now());
        order.iter().for_each(|&at| store(at));
        let elapsed = start.elapsed();
        // A page that is smaller than was asked for faults again at its far end.
        order.iter().for_each(|&at| store(at + page_size - 1));
        let faults = faults() - faults_before;
        mm::munmap(map, len)?;
        (elapsed, faults)
    };
    // The slack is for this program's own pages, and for the blocks of ext4's extent tree.
    let held = file.metadata()?.blocks() as usize * 512;
    // PMFS may map a page for reading first, and leave the store to a second fault.
    let most = if matches!(side, Side::Pmfs | Side::PmfsPrivate) { 2 * pages } else { pages };
    ensure!((pages..most + pages / 50 + 6).contains(&faults), "{run:?} took {faults} faults");
    ensure!((len..=len + len / 50 + 8192).contains(&held), "{run:?} holds {held} bytes");

    drop(file);
    match side {
        Side::Persist => nvmunlink(APP, 1)?,
        Side::NoPersist => {}
        // Its blocks are free, and its journal is idle, before the next run.
        _ => std::fs::remove_file(FILE).map(|()| rustix::fs::sync())?,
    }
    Ok(elapsed.as_nanos() as f64 / pages as f64)
}

fn faults() -> usize {
    // SAFETY: any bytes are a valid `rusage`, which the call fills in.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage
    };
    (usage.ru_minflt + usage.ru_majflt) as usize
}
