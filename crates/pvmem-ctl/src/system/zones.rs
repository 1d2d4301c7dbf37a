//! The zones into which the kernel divides each node's memory.

use std::fs;

use anyhow::{Context, Result};

/// In pages.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Zone {
    pub node: usize,
    pub movable: bool,
    pub managed: u64,
    pub free: u64,
    /// Where kswapd stops.
    pub high: u64,
    /// What is kept from programs, for those who can use no higher zone.
    pub protection: u64,
    pub heap: u64,
    pub page_cache: u64,
}

impl Zone {
    /// The pages that the kernel keeps free.
    pub fn floor(&self) -> u64 {
        (self.high + self.protection).min(self.managed)
    }
}

/// The zones that have memory.
pub fn read() -> Result<Vec<Zone>> {
    let text = fs::read_to_string("/proc/zoneinfo").context("cannot read /proc/zoneinfo")?;
    Ok(text.split("Node ").filter_map(parse).collect())
}

/// The bytes that reclaim has moved to a slower node since the boot, without kswapd's. What it
/// dropped or swapped out is not among them.
pub fn demoted() -> u64 {
    let counters = fs::read_to_string("/proc/vmstat").unwrap_or_default();
    let pages = |line: &str| match line.split_once(' ')? {
        ("pgdemote_direct" | "pgdemote_proactive", pages) => pages.parse::<u64>().ok(),
        _ => None,
    };
    counters.lines().filter_map(pages).sum::<u64>() * pvmem_media::page_size()
}

fn parse(text: &str) -> Option<Zone> {
    let (node, text) = text.split_once(", zone")?;
    let mut zone = Zone { node: node.parse().ok()?, ..Zone::default() };
    zone.movable = text.trim_start().starts_with("Movable");
    for line in text.lines() {
        let mut words = line.trim_start().trim_start_matches("pages ").split_ascii_whitespace();
        let field = match words.next().unwrap_or_default() {
            "managed" => &mut zone.managed,
            "free" => &mut zone.free,
            "high" => &mut zone.high,
            "protection:" => &mut zone.protection,
            "nr_zone_active_anon" | "nr_zone_inactive_anon" => &mut zone.heap,
            "nr_zone_active_file" | "nr_zone_inactive_file" => &mut zone.page_cache,
            _ => continue,
        };
        // Protection is a list, with a number for each kind of request.
        let numbers = words.filter_map(|word| word.trim_matches(['(', ',', ')']).parse().ok());
        *field += numbers.max().unwrap_or(0u64);
    }
    (zone.managed > 0).then_some(zone)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zones_own_counts_are_told_from_its_nodes_and_its_processors() {
        let text = "3, zone  Movable\n  per-node stats\n      nr_active_file 999\n  \
            pages free     70\n        high     30\n        managed  500\n        \
            protection: (0, 1, 12, 9)\n      nr_free_pages 70\n      nr_zone_inactive_anon 1\n      \
            nr_zone_active_anon 2\n      nr_zone_inactive_file 4\n      nr_zone_active_file 5\n  \
            pagesets\n    cpu: 0\n              high:  252\n";
        let zone = parse(text).unwrap();
        let Zone { node, movable, managed, free, heap, page_cache, .. } = zone;
        assert_eq!((node, movable, managed, free, heap, page_cache), (3, true, 500, 70, 3, 9));
        assert_eq!([zone.floor(), Zone { managed: 40, ..zone }.floor()], [42, 40]);
        assert_eq!(parse(&text.replace("500", "0")), None);
    }
}
