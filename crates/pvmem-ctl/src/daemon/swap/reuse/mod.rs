//! iSwap: while memory keeps swapping, page out what is not reused, best-effort work first.
//!
//! Nothing outside the kernel can reorder its lists. So this keeps a little DRAM free ahead of
//! kswapd, which then has no need to choose. If it falls behind, the kernel reclaims as ever.
//!
//! 1. It watches the 32 largest processes that have pages in swap. A page that comes back twice
//!    within two periods is left alone for the next 18.
//! 2. DAMON samples their memory 16 times a period, in up to 1,000 regions of 2 MiB or more. A
//!    region that was in use in more than one sample is kept, and so is memory too new to have been
//!    sampled.
//! 3. The rest is paged out, the least reused first, within the controller's budget. Best-effort
//!    work, which is all that has no bound, goes first. Groups with a bound follow, the loosest
//!    first, and lose only what has shown no use for 10 periods.
//!
//! Without DAMON it skips step 2, and pages out only best-effort work.

mod evictor;
mod policy;
mod presence;
mod pressure;
mod sampling;
mod section;
mod watched;

use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use anyhow::Result;

pub use self::section::Section;
use super::control::Control;
use crate::daemon::worker::Worker;

/// What the controller knows at the end of a window.
#[derive(Default)]
struct Orders {
    bounds: Vec<(PathBuf, Duration)>,
    /// Of all groups, since swap was turned on.
    page_ins: u64,
    /// The pages that may be paged out in the next window.
    budget: u64,
}

#[derive(Default)]
pub struct Reuse(Option<(Sender<Orders>, Worker)>);

impl Reuse {
    /// Call it after each window. It works only while swap is on and some group has a bound: among
    /// equals, the kernel's knowledge of each page is better than samples of regions.
    pub fn follow(&mut self, section: &Section, control: Option<&Control>) -> Result<()> {
        let needed = |control: &&Control| section.enabled && control.state.bounded().count() > 0;
        let Some(Control { state, reclaim_budget, .. }) = control.filter(needed) else {
            self.0 = None;
            return Ok(());
        };
        let (sender, worker) = match &self.0 {
            Some(running) => running,
            None => {
                let ((sender, orders), section) = (channel(), section.clone());
                let worker =
                    Worker::start("evict", move |stop| evictor::run(&section, &orders, stop));
                self.0.insert((sender, worker?))
            }
        };
        let bounds =
            state.bounded().filter_map(|(g, bound)| Some((g.cgroup.clone()?, bound.latency)));
        _ = sender.send(Orders {
            bounds: bounds.collect(),
            page_ins: state.groups.iter().flat_map(|group| group.page_ins).sum(),
            budget: *reclaim_budget,
        });
        worker.check()
    }
}
