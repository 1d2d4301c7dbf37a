//! The swap zone's metrics. `packaging/daemon.toml` lists them.

use super::control::Control;
use crate::daemon::Metrics;
use crate::swap::{Group, Route, TIERS, Wear};

pub fn report(control: &Control, out: &mut Metrics) {
    let Control { state, record, .. } = control;
    let (status, settings) = (&state.status, &state.status.settings);
    for (part, size, used) in [
        ("cache", settings.cache_size, status.cache_used),
        ("buffer", settings.buffer_size, status.buffer_used),
        ("nv_zone", control.shares.nv_zone, state.demoted()),
        ("disk", status.size, status.disk_used),
    ] {
        out.gauge("swap_size_bytes", "What each part may hold.", &[("part", part)], size);
        out.gauge("swap_used_bytes", "What each part holds.", &[("part", part)], used);
    }
    out.gauge("swap_queue_depth", "The most requests at the disk.", &[], settings.queue_depth);
    let help = "What the daemon may page out in this window.";
    out.gauge("swap_reclaim_budget_pages", help, &[], control.reclaim_budget);
    if let Some(demoter) = &control.demoter {
        let help = "What the daemon has moved to the NV-zone.";
        out.counter("swap_demoted_bytes_total", help, &[], demoter.bytes_moved());
    }
    for (medium, direction, bytes) in state.traffic() {
        let labels = [("medium", medium), ("direction", direction)];
        out.counter("swap_traffic_bytes_total", "Bytes read and written.", &labels, bytes);
    }
    for (event, count) in state.events() {
        out.counter("swap_events_total", "The device's counters.", &[("event", event)], count);
    }

    let wear = Wear::of(status, record);
    let help = "The media's energy, modelled from the traffic.";
    out.counter("swap_modelled_energy_joules_total", help, &[], wear.energy_joules);
    for (medium, years) in [("disk", wear.disk_lifetime_years), ("nvm", wear.nvm_lifetime_years)] {
        if let Some(years) = years {
            let help = "A new medium's lifetime at the mean rate of writing, modelled.";
            out.gauge("swap_modelled_lifetime_years", help, &[("medium", medium)], years);
        }
    }
    for group in &state.groups {
        report_group(group, control.misses.get(&group.id).copied().unwrap_or(0), out);
    }
}

fn report_group(group: &Group, misses: u64, out: &mut Metrics) {
    let name = group.name();
    let of = ("cgroup", name.as_str());
    for (index, tier) in TIERS.into_iter().enumerate() {
        let labels = [of, ("tier", tier)];
        out.gauge("swap_pages", "Pages that are swapped out.", &labels, group.pages[index]);
        out.counter("swap_page_ins_total", "Pages read.", &labels, group.page_ins[index]);
        out.counter("swap_page_outs_total", "Pages written.", &labels, group.page_outs[index]);
    }
    // Every other power of two, from 1 µs to 4 s, is an edge of the module's buckets too.
    let within = |edge| group.latencies.buckets().filter(move |&(upper, _)| upper <= edge);
    let edges = (10..=32).step_by(2).map(|power| 1u64 << power);
    let buckets = edges.map(|edge| (edge as f64 / 1e9, within(edge).map(|(_, count)| count).sum()));
    let all = (group.latencies.count(), group.waited.as_secs_f64());
    out.histogram("swap_page_in_seconds", "Time in the swap device.", &[of], buckets, all);

    if let Some(bound) = group.bound {
        let labels = [of, ("percentile", &bound.percentile.to_string())];
        out.gauge("swap_bound_seconds", "The latency bound.", &labels, bound.latency.as_secs_f64());
        let help = "Windows in which the bound was missed.";
        out.counter("swap_missed_windows_total", help, &[of], misses);
        let (help, in_nvm) = ("1 while its pages stay in NVM.", group.route == Route::Nvm);
        out.gauge("swap_routed_to_nvm", help, &[of], u8::from(in_nvm));
    }
}
