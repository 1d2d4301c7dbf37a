//! The simulator can fail: it notices the loss of any one flush or barrier.

use std::collections::BTreeSet;

use pvmem::__shared::SITES;
use pvmem::Medium;
use pvmem_media::Site;

use crate::explore::Explorer;
use crate::model::State;
use crate::plan::{Plan, Step};
use crate::rig::{MEDIA, Outcome};
use crate::traps::{close_after_a_delete, log_growth_in_a_new_chunk};

#[derive(Debug)]
struct Workload {
    medium: Medium,
    seed: u64,
}

impl Workload {
    fn steps(&self) -> Vec<Step> {
        match self.seed {
            0 => log_growth_in_a_new_chunk(),
            1 => close_after_a_delete(),
            seed => Plan::new(seed, State::default()).take(16).collect(),
        }
    }

    fn sites(&self) -> BTreeSet<Site> {
        let mut explorer = Explorer::new(self.medium, self.seed);
        explorer.record(&[], self.steps()).unwrap();
        explorer.counters.take().sites
    }

    /// Explores the cuts that `site` is likeliest to matter to, with it or without it.
    fn search(&self, site: Site, omit: bool) -> Outcome {
        let mut explorer = Explorer::new(self.medium, self.seed);
        explorer.omitted = omit.then_some(site);
        explorer.weighs = site == Site("CLOSE_HOLES");
        (explorer.skips_superblocks, explorer.images_per_cut) = (false, 8);
        // Recovery's own barriers matter only to a later crash.
        explorer.crashes_again = site.0.starts_with("RECOVERY");
        let cuts = explorer.record(&[], self.steps())?;
        let near =
            |n: usize, site| cuts[n.saturating_sub(2)..n].iter().any(|c| c.0.site() == Some(site));
        let likely = |&n: &usize| match site.0 {
            name if name.starts_with("CREATE") => n < 8 || n == cuts.len() - 1,
            name if name.starts_with("RECOVERY") => {
                cuts[n].0.site() == Some(Site("COMMIT_BARRIER"))
            }
            "CLOSE_HOLES" => cuts[n].0.site() == Some(Site("RECOVERY_BARRIER")),
            _ => near(n, site) || (cuts.len() - 1 - n).is_multiple_of(12),
        };
        explorer.explore(&Vec::from_iter((0..cuts.len()).filter(likely).map(|n| cuts[n].clone())))
    }
}

#[test]
fn leaving_out_each_flush_and_barrier_in_turn_breaks_a_promise() {
    let workloads = (0..24).flat_map(|seed| MEDIA.map(|medium| Workload { medium, seed }));
    let workloads = Vec::from_iter(workloads.map(|workload| (workload.sites(), workload)));

    let mut reached = BTreeSet::from_iter(workloads.iter().flat_map(|(sites, _)| sites.clone()));
    // These zeros only make later syncs cheaper.
    assert!(reached.remove(&Site("LOG_ZEROS")));
    assert_eq!(reached, SITES.iter().copied().collect());

    let needless = reached.iter().filter(|&&site| {
        let mut relevant = workloads.iter().filter(|(sites, _)| sites.contains(&site));
        let found =
            relevant.find_map(|(_, workload)| Some((workload, workload.search(site, true).err()?)));
        found.is_none_or(|(workload, broken)| {
            println!("without {}, in {workload:?}: {:.300}", site.0, broken.to_string());
            workload.search(site, false).expect("the same search passes with nothing left out");
            false
        })
    });
    assert_eq!(Vec::from_iter(needless), [] as [&Site; 0], "nothing goes wrong without these");
}
