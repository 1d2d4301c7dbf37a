//! Promises 1 and 2, over seeded workloads. Every other one runs beside snapshots.

use pvmem::Medium;

use crate::explore::Explorer;
use crate::model::State;
use crate::plan::Plan;
use crate::rig::{MEDIA, number_from_env};
use crate::snapshots::among_snapshots;
use crate::traps::close_after_a_delete;

fn survives(medium: Medium) {
    let wanted = number_from_env("PVMEM_CRASH_IMAGES").unwrap_or(1_000);
    let first = number_from_env("PVMEM_CRASH_SEED").unwrap_or(0);
    let (mut seed, mut images) = (first, 0);
    while images < wanted {
        let mut explorer = Explorer::new(medium, seed);
        let plan = Plan::new(seed, State::default()).take(24);
        let steps = if seed % 2 == 0 {
            Vec::from_iter(plan)
        } else {
            among_snapshots(seed, plan).collect()
        };
        if let Err(broken) = explorer.workload(&[], steps) {
            panic!("PVMEM_CRASH_SEED={seed}, on the {medium} medium:\n{broken}");
        }
        assert!(explorer.images >= 100, "seed {seed} gave only {} images", explorer.images);
        images += explorer.images;
        seed += 1;
    }
    println!("{medium}: {images} images from {} workloads", seed - first);
}

#[test]
fn promises_1_and_2_no_commit_is_lost_or_torn_and_nothing_leaks_on_a_file() {
    survives(Medium::File);
}

#[test]
fn promises_1_and_2_no_commit_is_lost_or_torn_and_nothing_leaks_on_a_direct_medium() {
    survives(Medium::Direct);
}

#[test]
fn promise_2_a_crash_leaves_no_blocks_in_free_space() {
    let seeded = (0..6).map(|seed| Vec::from_iter(Plan::new(seed, State::default()).take(16)));
    for (number, steps) in [close_after_a_delete()].into_iter().chain(seeded).enumerate() {
        for medium in MEDIA {
            let mut explorer = Explorer::new(medium, 0);
            (explorer.weighs, explorer.crashes_again, explorer.images_per_cut) = (true, false, 2);
            if let Err(broken) = explorer.workload(&[], steps.clone()) {
                panic!("workload {number}, on the {medium} medium:\n{broken}");
            }
        }
    }
}
