//! Whether the swapped pages have somewhere to go.
//!
//! `swapoff` does not ask. It reads pages in until the kernel kills it or, at a cgroup's limit,
//! kills the pages' owner.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::State;
use crate::system::{cgroup, field};
use crate::text::size;

/// Fails if the device's pages fit neither in memory nor in other swap.
pub fn check(state: &State) -> Result<()> {
    let read = |file| fs::read_to_string(file).with_context(|| format!("cannot read {file}"));
    let (meminfo, name) = (read("/proc/meminfo")?, state.node.display());
    let Some((held, other_room)) = usage(&read("/proc/swaps")?, &state.node) else { return Ok(()) };
    let help = format!("help: stop a program or add other swap; `swapoff {name}` tries regardless");

    let needed = held.saturating_sub(field(&meminfo, "SwapCached:") << 10);
    let room = (field(&meminfo, "MemAvailable:") << 10) + state.status.cache_used + other_room;
    ensure!(
        needed <= room,
        "the pages in {name} do not fit in memory: they need {}, and {} is available\n{help}",
        size(needed),
        size(room)
    );
    for dir in cgroup::tree(&cgroup::directory("/".as_ref())) {
        let excess = excess(&dir, held).unwrap_or(0);
        ensure!(
            excess <= other_room,
            "the pages in {name} do not fit under the memory.max of {}, by {}\n{help}",
            cgroup::name(&dir),
            size(excess - other_room)
        );
    }
    Ok(())
}

/// What to tell of a device that the kernel has stopped swapping to, as after `swapoff -a`.
pub fn disuse(state: &State) -> Option<String> {
    let (swaps, name) = (fs::read_to_string("/proc/swaps").ok()?, state.node.display());
    usage(&swaps, &state.node).is_none().then(|| {
        format!(
            "the kernel is not swapping to {name}\n\
             help: `pvmemctl swap off` removes the device, and `pvmemctl swap on` then starts afresh"
        )
    })
}

/// The bytes in use on `device`, if it is swapped to, and those free on all the others.
fn usage(swaps: &str, device: &Path) -> Option<(u64, u64)> {
    let (mut held, mut other_room) = (None, 0);
    for line in swaps.lines().skip(1) {
        let [name, _, size, used, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            continue;
        };
        let (size, used) = (size.parse::<u64>().ok()? << 10, used.parse::<u64>().ok()? << 10);
        if device == name {
            held = Some(used);
        } else {
            other_room += size.saturating_sub(used);
        }
    }
    Some((held?, other_room))
}

/// How far over its limit a cgroup would be with its pages back, of which the device holds at most
/// `held` bytes. None if it has no limit or no such pages.
fn excess(dir: &Path, held: u64) -> Option<u64> {
    let read = |file| fs::read_to_string(dir.join(file)).ok();
    let number = |file| read(file)?.trim().parse::<u64>().ok();
    let (limit, stat) = (number("memory.max")?, read("memory.stat")?);
    let away = number("memory.swap.current")?.saturating_sub(field(&stat, "swapcached")).min(held);
    let reclaimable = ["active_file", "inactive_file", "slab_reclaimable"].map(|k| field(&stat, k));
    let kept = number("memory.current")?.saturating_sub(reclaimable.iter().sum());
    (away > 0).then(|| (kept + away).saturating_sub(limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_devices_have_room_for_the_pages() {
        let swaps = "Filename Type Size Used Priority\n/dev/pvswap0 partition 90 7 100\n\
                     /swap\\040file file 10 4 -2\n/dev/pvswap01 partition 3 0 1\n";
        assert_eq!(usage(swaps, "/dev/pvswap0".as_ref()), Some((7 << 10, 9 << 10)));
        assert_eq!(usage(swaps, "/dev/pvswap1".as_ref()), None);
    }
}
