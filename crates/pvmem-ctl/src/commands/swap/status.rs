//! `pvmemctl swap status`.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use pvmem_media::pool::uapi::{TIER_CACHE, TIER_DISK};
use serde_json::{Value, json};

use crate::swap::{self, Group, PAGE, Record, State, TIERS, Wear, Zone};
use crate::system::cgroup;
use crate::text::{self, size, time};

const PERCENTILES: [(&str, f64); 4] = [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p999", 99.9)];

/// Show the swap zone, and each group's page-in latency
///
/// Counts and percentiles are since `swap on`, or since a group first got a bound. Fails if swap is
/// off.
///
/// A percentile is the upper edge of a bucket that is up to an eighth wide. The group `others`
/// holds every cgroup that has no bound. A group's route is `nvm` while its pages stay in the
/// buffer, and `disk` while they only pass through it.
///
/// Energy and lifetime are modelled from the counted traffic, and leave out the processor, DRAM,
/// idle power and the NV-zone. Energy is 2.47 pJ for each bit read and 16.82 pJ for each bit
/// written. Those figures are for phase-change memory, so they fit Optane and not flash. Lifetime
/// is 0.53 * size * endurance / the mean rate of writing, where the factor allows for imperfect
/// wear levelling. The NVM's endurance is taken as 1,000,000, over the size of --buffer.
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object, with sizes in bytes and times in nanoseconds
    ///
    /// `device`, `swap_device` and `disk` name the pool, the swap device and its disk, and `size`
    /// is the swap space. `pages` counts the swapped pages, of `page_size` each, by tier: `filled`
    /// (one repeated word, which takes no room), `cache`, `buffer` and `disk`.
    ///
    /// `cache`, `buffer` and `nv_zone` each have `size` and `used`, and `cache` also has `pages`.
    /// The kernel's own demotion can take the NV-zone beyond its size. `queue_depth`, `scheduler`
    /// and `polling` say how the disk is driven.
    ///
    /// `measured` has what `swap on` found: `disk_iops`, `disk_latency_ns`, `buffer_iops` and
    /// `buffer_latency_ns`. `traffic` has `disk_read`, `disk_written`, `nvm_read` and
    /// `nvm_written`. `modelled` has `energy_joules`, `disk_lifetime_years` and
    /// `nvm_lifetime_years`. `counters` are those of `linux/pvmem_swap.h`.
    ///
    /// `groups` has the tightest bound first. The last is `others`, whose `cgroup` is null and
    /// whose `id` is 0. A group has `bound_ns`, `percentile`, `critical` and `route`; its `pages`
    /// by tier; `demoted`, its bytes in the NV-zone; and the counts `page_ins` and `page_outs`,
    /// which `page_ins_from` and `page_outs_to` give by tier.
    ///
    /// A group's `latency_ns` has `p50`, `p90`, `p99`, `p999` and `at_percentile`. These and
    /// `meets_bound` are null before its first page-in. Its `histogram` has pairs of a bucket's
    /// upper edge and its count. To see one period, subtract two histograms.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, zone: &Zone, state: &State) -> Result<()> {
    let record = Record::read(&zone.device)?;
    text::print(match args.json {
        true => format!("{:#}\n", json(&zone.device, state, record.as_ref())),
        false => summary(state, record.as_ref()) + "\n" + &table(state),
    })
}

fn scheduler(record: Option<&Record>) -> Option<String> {
    swap::scheduler(swap::schedulers(&record?.disk).first()?).ok()
}

fn nv_zone(state: &State, record: Option<&Record>) -> u64 {
    record.map_or(0, |record| record.nvm.saturating_sub(state.status.settings.buffer_size))
}

fn by_tier(counts: [u64; TIERS.len()]) -> Value {
    TIERS.into_iter().zip(counts).collect()
}

fn json(device: &Path, state: &State, record: Option<&Record>) -> Value {
    let (status, settings) = (&state.status, &state.status.settings);
    json!({
        "device": device.to_string_lossy(),
        "swap_device": state.node,
        "disk": record.map(|record| &record.disk),
        "size": status.size,
        "page_size": PAGE,
        "pages": by_tier(status.pages),
        "queue_depth": settings.queue_depth,
        "buffer": { "size": settings.buffer_size, "used": status.buffer_used },
        "nv_zone": { "size": nv_zone(state, record), "used": state.demoted() },
        "cache": {
            "size": settings.cache_size,
            "used": status.cache_used,
            "pages": status.pages[TIER_CACHE],
        },
        "measured": record.map(|record| record.capacity),
        "scheduler": scheduler(record),
        "polling": settings.poll != 0,
        "traffic": Value::from_iter(state.traffic().map(|(medium, way, bytes)| (format!("{medium}_{way}"), bytes))),
        "modelled": record.map(|record| Wear::of(status, record)),
        "counters": Value::from_iter(state.events()),
        "groups": Value::from_iter(state.groups.iter().map(group_json)),
    })
}

fn group_json(group: &Group) -> Value {
    let nanos = |time: Duration| time.as_nanos() as u64;
    let at = |percentile| group.latencies.percentile(percentile).map(nanos);
    let mut latency =
        Value::from_iter(PERCENTILES.map(|(name, percentile)| (name, at(percentile))));
    latency["at_percentile"] = group.bound.and_then(|bound| at(bound.percentile)).into();
    json!({
        "cgroup": group.cgroup.as_deref().map(cgroup::name),
        "id": group.id,
        "bound_ns": group.bound.map(|bound| nanos(bound.latency)),
        "percentile": group.bound.map(|bound| bound.percentile),
        "critical": group.critical,
        "route": group.route.name(),
        "pages": by_tier(group.pages),
        "demoted": group.demoted,
        "page_ins": group.page_ins.iter().sum::<u64>(),
        "page_outs": group.page_outs.iter().sum::<u64>(),
        "page_ins_from": by_tier(group.page_ins),
        "page_outs_to": by_tier(group.page_outs),
        "latency_ns": latency,
        "meets_bound": group.bound.and_then(|bound| group.latencies.meet(bound)),
        "histogram": Vec::from_iter(group.latencies.buckets()),
    })
}

fn summary(state: &State, record: Option<&Record>) -> String {
    let (status, settings) = (&state.status, &state.status.settings);
    let of = |used, all| format!("{} of {}", size(used), size(all));
    let traffic = |read, written| format!("{} read, {} written", size(read), size(written));
    let completion = if settings.poll != 0 { "polled" } else { "interrupts" };
    let queue = [
        Some(format!("queue {}", settings.queue_depth)),
        scheduler(record),
        Some(completion.into()),
    ];
    let queue = queue.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let mut text = format!(
        "{}{}: {} in use\n",
        state.node.display(),
        record.map(|record| format!(" on {}", record.disk.display())).unwrap_or_default(),
        of(status.pages.iter().sum::<u64>() * PAGE, status.size),
    );
    let (demoted, room) = (state.demoted(), nv_zone(state, record));
    let beyond = if demoted > room { "the kernel has demoted the rest by itself" } else { "" };
    let held = format!("holding {}", size(status.pages[TIER_CACHE] * PAGE));
    text += &text::columns(&[
        [" cache".into(), of(status.cache_used, settings.cache_size), held],
        [
            " buffer".into(),
            of(status.buffer_used, settings.buffer_size),
            traffic(status.nvm_read, status.nvm_written),
        ],
        [" NV-zone".into(), of(demoted, room), beyond.into()],
        [
            " disk".into(),
            size(status.disk_used),
            format!("{}; {queue}", traffic(status.disk_read, status.disk_written)),
        ],
    ]);
    let (writes, reads) = (status.write_errors, status.read_errors + status.checksum_errors);
    if writes + reads > 0 {
        text += &format!("errors: the disk has failed {writes} writes and {reads} reads\n");
    }
    if let Some(wear) = record.map(|record| Wear::of(status, record)) {
        let life = |years: Option<f64>| match years {
            Some(years) if years < 1.0 => format!("{:.1} days", years * 365.25),
            Some(years) if years < 1000.0 => format!("{years:.1} years"),
            _ => "over 1000 years".into(),
        };
        text += &format!(
            "modelled: {:.3} J; at this rate the disk lasts {}, and the NVM {}\n",
            wear.energy_joules,
            life(wear.disk_lifetime_years),
            life(wear.nvm_lifetime_years),
        );
    }
    text
}

fn table(state: &State) -> String {
    let head = [
        "GROUP",
        "BOUND",
        "MET",
        "ROUTE",
        "SWAPPED",
        "PAGE-INS",
        "FROM DISK",
        "P50",
        "P99",
        "P99.9",
    ];
    let row = |group: &Group| {
        let dash = || "-".to_owned();
        let at = |percentile| group.latencies.percentile(percentile).map_or_else(dash, time);
        let met = group.bound.and_then(|bound| group.latencies.meet(bound));
        [
            group.name().replace(char::is_control, "?"),
            group.bound.map_or_else(dash, |it| format!("p{} {}", it.percentile, time(it.latency))),
            met.map_or_else(dash, |met| if met { "yes" } else { "no" }.into()),
            format!("{}{}", if group.critical { "cache, " } else { "" }, group.route.name()),
            size(group.pages.iter().sum::<u64>() * PAGE),
            group.page_ins.iter().sum::<u64>().to_string(),
            group.page_ins[TIER_DISK].to_string(),
            at(50.0),
            at(99.0),
            at(99.9),
        ]
    };
    text::columns(&Vec::from_iter(
        [head.map(String::from)].into_iter().chain(state.groups.iter().map(row)),
    ))
}
