//! `pvmemctl swap bound`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueHint;
use pvmem_media::pool::uapi::SWAP_MAX_GROUPS;
use rustix::io::Errno;

use crate::swap::{Bound, Record, State, Zone};
use crate::system::cgroup;
use crate::text::time;

/// Bound the latency of a cgroup's page-ins, change its bound, or remove it
///
/// The bound covers the cgroup's descendants, but for those with their own, and ends with the cgroup.
/// It is refused if the disk and the NVM cannot serve it beside the other bounds. Needs root.
///
/// A group that waits out its bound for each page makes 1/bound page-ins a second. A bound is
/// refused if it is below the time to copy a page to NVM, or if it takes the sum of all groups'
/// rates above what the disk and the NVM serve together. A bound below the disk's latency is also
/// refused if the rates of all such groups exceed what the NVM serves. Loosening a bound is never
/// refused.
///
/// `swap on` measures those rates, by reading the disk at random for 0.3 seconds with 1, 8 and 32
/// readers. An SSD reads blocks that were never written faster than others, so a new one is
/// overrated. The daemon's control goes by the latencies that it sees, and not by that measurement
/// alone.
///
/// Up to 63 cgroups can have a bound. A removed one counts while it still has pages in swap.
#[derive(clap::Args)]
pub struct Args {
    /// A directory in /sys/fs/cgroup, with or without that prefix
    #[arg(value_hint = ValueHint::DirPath)]
    cgroup: PathBuf,
    /// A time of up to 10s, such as 200us or 2ms, or `none`
    #[arg(value_parser = parse_latency)]
    latency: Latency,
    /// The share of page-ins that must be this fast, from 50 to 100
    #[arg(long, value_name = "P", default_value = "99", value_parser = parse_percentile)]
    percentile: f64,
    /// Keep its pages in the compressed cache first. Repeat this whenever you change the bound
    #[arg(long)]
    critical: bool,
    /// Set the bound even if there is no capacity for it
    #[arg(long)]
    force: bool,
}

#[derive(Clone)]
struct Latency(Option<Duration>);

fn parse_latency(text: &str) -> Result<Latency> {
    if text == "none" {
        return Ok(Latency(None));
    }
    let range = Duration::from_nanos(1)..=Duration::from_secs(10);
    let latency = humantime::parse_duration(text).ok().filter(|latency| range.contains(latency));
    Ok(Latency(Some(latency.context("expected a time of up to 10s, such as 200us, or `none`")?)))
}

/// Below the median, 0.99 is far likelier to mean 99 than itself.
fn parse_percentile(text: &str) -> Result<f64> {
    let number = text.trim_start_matches('p').trim_end_matches('%').parse().ok();
    number.filter(|p| (50.0..=100.0).contains(p)).context("expected 50 to 100, such as 99.9")
}

fn find(cgroup: &Path) -> Result<u64> {
    let dir = cgroup::directory(cgroup);
    let fault = if dir.exists() { "is not a cgroup of version 2" } else { "does not exist" };
    ensure!(
        dir.join("cgroup.controllers").exists(),
        "{} {fault}\nhelp: /proc/PID/cgroup names a process's cgroup",
        dir.display()
    );
    Ok(dir.metadata()?.ino())
}

pub fn run(args: &Args, zone: &Zone, state: &State) -> Result<()> {
    let (id, name) = (find(&args.cgroup)?, args.cgroup.display());
    let orphans: Vec<_> = state.orphans().collect();
    orphans.iter().try_for_each(|&orphan| zone.forget(orphan))?;
    let Latency(Some(latency)) = args.latency else { return zone.forget(id) };

    // Loosening a bound only frees capacity, even if it was forced.
    let loosens = state.bounded().any(|(group, old)| group.id == id && old.latency <= latency);
    if !args.force && !loosens {
        let record = Record::read(&zone.device)?.context(
            "the disk has not been measured, since `pvmemctl swap on` did not make this swap \
             device\nhelp: `--force` sets the bound all the same",
        )?;
        let others =
            state.bounded().filter(|(group, _)| group.id != id && !orphans.contains(&group.id));
        let others: Vec<_> = others.map(|(_, bound)| bound.latency).collect();
        record.capacity.admit(&others, latency).map_err(|cause| {
            anyhow!(
                "{name} cannot have a bound of {}: {cause}\n\
                 help: loosen a bound; `--force` sets this one all the same",
                time(latency)
            )
        })?;
    }
    let bound = Bound { latency, percentile: args.percentile };
    zone.set_bound(id, bound, args.critical).map_err(|error| match Errno::from_io_error(&error) {
        Some(Errno::OPNOTSUPP) => anyhow!(
            "{name} does not have the memory controller\n\
             help: write +memory to its parent's cgroup.subtree_control"
        ),
        Some(Errno::NOSPC) => anyhow!(
            "there are {} groups already, with removed ones whose pages are still swapped out",
            SWAP_MAX_GROUPS - 1
        ),
        _ => anyhow!(error).context(format!("cannot give {name} a bound")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_needs_a_unit_and_a_percentile_is_not_a_fraction() {
        let micros = |text| parse_latency(text).ok().map(|it| it.0.map(|time| time.as_micros()));
        assert_eq!(["200us", "200µs", "0.2ms", "200 us"].map(micros), [Some(Some(200)); 4]);
        assert_eq!(["200", "0ms", "5m", "-1ms", ""].map(micros), [None; 5]);
        assert_eq!(micros("none"), Some(None));
        let percentile = |text| parse_percentile(text).ok();
        assert_eq!(["99.9", "p99.9", "99.9%"].map(percentile), [Some(99.9); 3]);
        assert_eq!(["0.99", "101", "nan", "99,9"].map(percentile), [None; 4]);
    }
}
