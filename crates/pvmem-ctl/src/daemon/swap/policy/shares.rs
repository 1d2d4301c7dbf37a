//! How swap's NVM is split between the paging buffer and the NV-zone.
//!
//! The NV-zone's part is the page-ins' share of all paging, averaged over the last few seconds. The
//! buffer keeps at least a quarter, and room for the pages that it holds for groups on the route
//! `nvm`. The NV-zone shrinks only as its pages leave. With nothing lent, it is all buffer.

use std::time::Duration;

use pvmem_media::pool::uapi::SWAP_BUFFER_UNIT;

/// The rates are averages in which a window's weight halves in this time.
const HALF_LIFE: Duration = Duration::from_secs(4);
/// Below this many pages a second nothing is paging, and the ratio is noise.
const QUIET: f64 = 1.0;
/// The boundary moves in this many steps, since each move may destage pages.
const STEPS: u64 = 16;

/// Sizes are in bytes.
#[derive(Clone, Copy, Default)]
pub struct Observation {
    pub window: Duration,
    pub page_ins: u64,
    pub page_outs: u64,
    /// In the buffer, of groups whose bound the disk cannot meet.
    pub protected: u64,
    /// On the lent node, of groups that have a bound.
    pub demoted: u64,
    /// Whether the daemon has a reason to demote pages, and the means.
    pub demoting: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Shares {
    rate_in: f64,
    rate_out: f64,
    /// The buffer has the rest.
    pub nv_zone: u64,
}

impl Shares {
    pub fn with_nv_zone(nv_zone: u64) -> Self {
        Self { nv_zone, ..Self::default() }
    }

    /// The NV-zone gets the page-ins' share of all paging, as far as the bounds allow.
    pub fn after(self, total: u64, seen: &Observation) -> Self {
        let kept = (-seen.window.div_duration_f64(HALF_LIFE)).exp2();
        let average =
            |rate, pages| kept * rate + (1.0 - kept) * pages as f64 / seen.window.as_secs_f64();
        let rate_in = average(self.rate_in, seen.page_ins);
        let rate_out = average(self.rate_out, seen.page_outs);
        let step = (total / STEPS).next_multiple_of(SWAP_BUFFER_UNIT);

        let paging = rate_in + rate_out;
        let by_ratio =
            if paging < QUIET || !seen.demoting { 0.0 } else { total as f64 * rate_in / paging };
        let steady = (by_ratio - self.nv_zone as f64).abs() < step as f64;
        let wanted =
            if steady { self.nv_zone } else { (by_ratio / step as f64).round() as u64 * step };
        // Shrinking the buffer must not push to the disk what only NVM can serve in time.
        let buffer = (seen.protected + seen.protected / 4).max(total / 4).next_multiple_of(step);
        // The zone's pages are mapped, so it shrinks only as they leave.
        let occupied = seen.demoted.next_multiple_of(step).min(self.nv_zone);
        let nv_zone = wanted.min(total.saturating_sub(buffer) / step * step).max(occupied);
        Self { rate_in, rate_out, nv_zone }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn paging(page_ins: u64, page_outs: u64) -> Observation {
        let window = Duration::from_secs(1);
        Observation { window, page_ins, page_outs, demoting: true, ..Observation::default() }
    }

    fn settle(shares: Shares, seen: Observation) -> Shares {
        (0..100).fold(shares, |shares, _| shares.after(1024 * MIB, &seen))
    }

    fn nv_zone(shares: Shares, seen: Observation) -> u64 {
        settle(shares, seen).nv_zone / MIB
    }

    #[test]
    fn the_nv_zone_gets_the_share_of_the_page_ins() {
        for (ins, outs, mib) in [(0, 900, 0), (100, 300, 256), (500, 500, 512), (900, 0, 768)] {
            assert_eq!(nv_zone(Shares::default(), paging(ins, outs)), mib, "{ins} to {outs}");
        }
    }

    #[test]
    fn the_boundary_ignores_noise_and_follows_a_change() {
        let even = settle(Shares::default(), paging(500, 500));
        assert_eq!(nv_zone(even, paging(540, 460)), 512);
        assert!((256..=320).contains(&nv_zone(even, paging(250, 750))));
        assert_eq!(nv_zone(even, paging(0, 0)), 0);
    }

    #[test]
    fn the_buffer_keeps_the_pages_that_a_bound_depends_on() {
        let seen = Observation { protected: 600 * MIB, ..paging(500, 500) };
        assert_eq!(nv_zone(Shares::default(), seen), 256);
    }

    #[test]
    fn the_buffer_does_not_grow_into_pages_that_are_mapped() {
        let even = settle(Shares::default(), paging(500, 500));
        assert_eq!(nv_zone(even, Observation { demoted: 300 * MIB, ..paging(0, 900) }), 320);
        assert_eq!(nv_zone(even, Observation { demoted: 900 * MIB, ..paging(0, 900) }), 512);
    }

    #[test]
    fn the_buffer_is_always_a_size_that_the_module_takes() {
        for total in (1..70).map(|units| units * SWAP_BUFFER_UNIT) {
            let buffer = total - Shares::default().after(total, &paging(900, 0)).nv_zone;
            assert!(buffer >= total / 4 && buffer > 0 && buffer.is_multiple_of(SWAP_BUFFER_UNIT));
        }
    }

    #[test]
    fn with_no_demotion_it_is_all_buffer() {
        let even = settle(Shares::default(), paging(500, 500));
        assert_eq!(nv_zone(even, Observation { demoting: false, ..paging(500, 500) }), 0);
    }
}
