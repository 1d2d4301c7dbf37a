//! `pvmemctl swap on`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueHint;
use pvmem_capacity::Meminfo;
use pvmem_media::pool::uapi::SWAP_BUFFER_UNIT;

use crate::daemon::Size;
use crate::namespace;
use crate::signals::Signals;
use crate::swap::{self, Disk, LABEL_SIZE, PAGE, Plan, Record, State, Zone, uptime};
use crate::text::{self, parse_size, size, time};

/// The module destages this much at a time.
const CLUSTER: u64 = 64 * PAGE;
const LEAST: u64 = 1 << 20;
const MOST: u64 = 8 << 40;
/// The module's tables take 0.6% of the swap space in DRAM, so a large disk is not used whole.
const USUAL_TIMES_DRAM: u64 = 8;
const MOST_TIMES_DRAM: u64 = 16;
/// From `linux/swap.h`, which is not installed.
const SWAP_FLAG_PREFER: i32 = 0x8000;

/// Start swapping to DISK, through a compressed cache in DRAM and a paging buffer in NVM
///
/// Refuses a disk that holds a file system or other data, unless forced, and one that is in use even
/// then. Reads the disk for a moment, to learn which bounds it can meet. Lasts until `swap off` or
/// a reboot. Needs root.
///
/// Makes the device /dev/pvswapN, and swaps to it. If any step fails, nothing is left on. The
/// disk's first MiB gets a label, so the same disk needs no --force the next time. Swap files and
/// other swap devices can stay on beside it.
#[derive(clap::Args)]
pub struct Args {
    /// A block device, for the pages that leave the buffer
    #[arg(value_hint = ValueHint::FilePath)]
    disk: PathBuf,
    /// The NVM for the buffer and the NV-zone together, as a size or a share of the pool
    /// [default: a quarter of what is free, and at most half of the swap space]
    ///
    /// It is rounded down to a multiple of 2 MiB. The NV-zone is the part in which the daemon keeps
    /// unused pages mapped.
    #[arg(long, value_name = "SIZE")]
    buffer: Option<Size>,
    /// The most DRAM for the cache of critical groups, as a size or a share; 0 for no cache
    #[arg(long, value_name = "SIZE", default_value = "10%")]
    cache: Size,
    /// The swap space [default: all that the disk can hold, up to 8 times DRAM]
    ///
    /// Every page has a place on the disk. The tables take 0.6% of this size in DRAM, so it can be
    /// at most 16 times DRAM.
    #[arg(long, value_parser = parse_size)]
    size: Option<u64>,
    /// Swap devices with a higher priority are filled first
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = 0..=32767)]
    priority: i64,
    /// The disk's I/O scheduler until `swap off`, or `keep` [default: kyber, if the kernel has it]
    ///
    /// It is set for the whole disk that a partition is on, or for each disk beneath a
    /// device-mapper or md device. Kyber holds writes back when reads get slow.
    #[arg(long, value_parser = ["kyber", "none", "mq-deadline", "bfq", "keep"])]
    scheduler: Option<String>,
    /// Wait for the disk's interrupts, even if it can be polled
    ///
    /// Polling spends processor time to save an interrupt's delay. An NVMe disk can be polled if
    /// the kernel has the parameter nvme.poll_queues=N.
    #[arg(long)]
    no_poll: bool,
    /// How often the whole disk can be written, for its modelled lifetime
    ///
    /// This is its rated bytes written, divided by its size. The default is typical of TLC flash.
    #[arg(long, value_name = "N", default_value_t = 3000, value_parser = 1..)]
    endurance: i64,
    /// Destroy what the disk holds
    #[arg(long)]
    force: bool,
}

pub fn run(args: &Args, zone: &Zone) -> Result<()> {
    let device = zone.device.display();
    if let Some(state) = zone.state()? {
        let node = state.node.display();
        match swap::room::disuse(&state) {
            Some(disuse) => bail!("{device} already has a swap device, though {disuse}"),
            None => bail!(
                "{device} already has the swap device {node}\nhelp: `pvmemctl swap off` ends it"
            ),
        }
    }
    let disk = Disk::vacant(&args.disk, args.force)?;
    let plan = plan(args, &disk, zone)?;
    let capacity = swap::measure(&disk, &zone.device)?;

    // From here on an interruption would leave half of it.
    Signals::block([libc::SIGINT, libc::SIGTERM, libc::SIGHUP]);
    // The module may have been unloaded under an earlier swap zone.
    Record::undo(&zone.device);
    let scheduler = args.scheduler.as_deref().unwrap_or("kyber");
    let files = if scheduler == "keep" { BTreeSet::new() } else { swap::schedulers(&disk.path) };
    let old = |file: PathBuf| Ok((file.clone(), swap::scheduler(&file)?));
    let record = Record {
        disk: disk.path.clone(),
        disk_size: disk.size,
        disk_endurance: args.endurance as u64,
        nvm: plan.buffer,
        capacity,
        schedulers: files.into_iter().map(old).collect::<io::Result<BTreeMap<_, _>>>()?,
        started: uptime(),
    };
    record.write(&zone.device)?;
    let started =
        choose_scheduler(args, scheduler, &record).and_then(|()| start(args, &disk, &plan, zone));
    let node = started.inspect_err(|_| {
        _ = zone.destroy();
        Record::undo(&zone.device);
    })?;
    text::print(format!(
        "{} is {} of swap on {}, with {} of NVM and a cache of {}\n\
         the disk reads a page in {}, and {} a second\n",
        node.display(),
        size(plan.size),
        disk.path.display(),
        size(plan.buffer),
        size(plan.cache),
        time(capacity.disk_latency()),
        capacity.disk_iops,
    ))
}

fn plan(args: &Args, disk: &Disk, zone: &Zone) -> Result<Plan> {
    let pages = |bytes: u64| bytes / PAGE * PAGE;
    let (pool, dram) = (zone.pool_status()?, Meminfo::of_machine()?.total);
    let dram = dram.saturating_sub(pool.lent);
    let most = ((disk.size - LABEL_SIZE) / CLUSTER * CLUSTER).min(MOST);
    let space = pages(args.size.unwrap_or(most.min(USUAL_TIMES_DRAM * dram)));
    ensure!(
        (LEAST..=most).contains(&space),
        "{} can hold from {} to {} of swap, and not {}",
        disk.path.display(),
        size(LEAST),
        size(most),
        size(space)
    );
    ensure!(
        space <= MOST_TIMES_DRAM * dram,
        "the tables for {} of swap would crowd {} of DRAM\nhelp: the most is {MOST_TIMES_DRAM} times DRAM",
        size(space),
        size(dram)
    );
    let usual = (pool.free / 4).min(space / 2).max(SWAP_BUFFER_UNIT);
    let buffer = args.buffer.map_or(usual, |buffer| buffer.of(pool.size));
    let buffer = buffer / SWAP_BUFFER_UNIT * SWAP_BUFFER_UNIT;
    ensure!(buffer > 0, "the buffer needs at least {}", size(SWAP_BUFFER_UNIT));
    let cache = pages(args.cache.of(dram));
    ensure!(cache <= dram, "a cache of {} does not fit in {} of DRAM", size(cache), size(dram));
    Ok(Plan { size: space, buffer, cache })
}

fn choose_scheduler(args: &Args, scheduler: &str, record: &Record) -> Result<()> {
    let asked = args.scheduler.is_some();
    ensure!(
        !asked || scheduler == "keep" || !record.schedulers.is_empty(),
        "{} takes no scheduler",
        record.disk.display()
    );
    for file in record.schedulers.keys() {
        let cannot = || format!("cannot set {} to {scheduler}", file.display());
        match fs::write(file, scheduler).with_context(cannot) {
            Err(error) if !asked => eprintln!("warning: {error:#}"),
            outcome => outcome?,
        }
    }
    Ok(())
}

/// The disk is first written once the module has accepted everything.
fn start(args: &Args, disk: &Disk, plan: &Plan, zone: &Zone) -> Result<PathBuf> {
    let State { node, status, .. } = zone.create(disk, plan)?;
    if status.can_poll != 0 && !args.no_poll {
        zone.poll()?;
    }
    namespace::run("mkswap", &["--label", "pvmem", &node.to_string_lossy()])?;
    if args.force {
        disk.wipe()?;
    }
    disk.label().with_context(|| format!("cannot write to {}", disk.path.display()))?;
    swap_on(&node, args.priority as i32)
        .with_context(|| format!("cannot swap to {}", node.display()))?;
    Ok(node)
}

fn swap_on(node: &Path, priority: i32) -> io::Result<()> {
    let node = CString::new(node.as_os_str().as_bytes())?;
    // SAFETY: the path ends with a NUL.
    match unsafe { libc::swapon(node.as_ptr(), SWAP_FLAG_PREFER | priority) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
