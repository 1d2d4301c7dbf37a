//! Several handles of one store, under the seeded workloads and the power-cut simulator.

use std::sync::Arc;

use pvmem::{Durability, ErrorKind, Medium, TxOptions};
use pvmem_sim::{Chain, Fault, Faults, Recorder};

use crate::explore::Explorer;
use crate::model::State;
use crate::plan::{Plan, Step};
use crate::rig::{MEDIA, Scratch, miniature, number_from_env, sound};
use crate::snapshots::among_snapshots;

/// A workload that starts with a reader open. If `shared`, two writers take turns at it.
fn steps(seed: u64, count: usize, shared: bool) -> Vec<Step> {
    let (mut rng, plan) = (fastrand::Rng::with_seed(seed), Plan::new(seed, State::default()));
    let pace = rng.u8(1..6);
    let hand_over =
        |step| (shared && rng.u8(..pace) == 0).then_some(Step::HandOver).into_iter().chain([step]);
    let steps = among_snapshots(seed, plan.take(count)).flat_map(hand_over);
    let mut steps = Vec::from_iter(steps);
    steps.insert(seed as usize % 8, Step::ToggleReader);
    steps
}

fn explorer(medium: Medium, seed: u64, shared: bool) -> Explorer {
    let mut explorer = Explorer::new(medium, seed);
    explorer.options = explorer.options.shared(shared);
    explorer
}

#[test]
fn promise_12_every_handle_has_each_commit_and_its_snapshots_never_change() {
    for seed in 0..number_from_env("PVMEM_SHARING_SEEDS").unwrap_or(12) {
        for (medium, shared) in MEDIA.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let steps =
                steps(seed, 100, shared).into_iter().chain([Step::ToggleReader, Step::Reopen]);
            if let Err(broken) = explorer(medium, seed, shared).record(&[], steps) {
                panic!("seed {seed}, on the {medium} medium, shared: {shared}:\n{broken}");
            }
        }
    }
}

#[test]
fn promise_1_holds_across_handovers() {
    for seed in 0..number_from_env("PVMEM_SHARING_SEEDS").unwrap_or(4) {
        for medium in MEDIA {
            let mut explorer = explorer(medium, seed, true);
            (explorer.crashes_again, explorer.images_per_cut) = (seed % 4 == 3, 2);
            explorer.reads_first = seed % 2 == 0;
            if let Err(broken) = explorer.workload(&[], steps(seed, 20, true)) {
                panic!("seed {seed}, on the {medium} medium:\n{broken}");
            }
        }
    }
}

#[test]
fn the_next_writer_makes_durable_what_one_whose_call_failed_has_left() {
    let mut has_adopted = false;
    for (nth, opens_late) in (0..).flat_map(|nth| [(nth, false), (nth, true)]) {
        let (scratch, recorder) = (Scratch::new(), Arc::new(Recorder::new()));
        let options = miniature(Medium::File).shared(true);
        let open = || options.clone().probe(recorder.clone()).open(&scratch.path).unwrap();
        let (early, reader) =
            (open(), options.clone().read_only(true).open(&scratch.path).unwrap());
        let faults = Arc::new(Faults::new(nth, Fault::Io));
        let probes = Arc::new(Chain(vec![faults.clone(), recorder.clone()]));
        let Ok(failing) = options.clone().probe(probes).open(&scratch.path) else { continue };
        let outcome =
            failing.write(|tx| tx.put("first", [1; 20_000])).and_then(|()| failing.checkpoint());
        if faults.failed().is_none() {
            break;
        }
        assert!(matches!(outcome.unwrap_err().kind(), ErrorKind::Io | ErrorKind::Failed));
        let is_hidden = reader.read(|tx| Ok(tx.get("first")?.is_none())).unwrap();
        let next = if opens_late { open() } else { early };
        let buffered = TxOptions::new().durability(Durability::Buffered);
        next.write_with(buffered, |tx| tx.put("second", "b")).unwrap();
        let state = State::of(&next).unwrap();
        assert!(State::of(&reader).unwrap() == state, "call {nth}");
        next.sync().unwrap();
        has_adopted |= is_hidden && state.named.len() == 2;
        assert_eq!(failing.read(|_| Ok(())).unwrap_err().kind(), ErrorKind::Failed, "call {nth}");
        for image in recorder.take_cuts().last().unwrap().images(nth).take(8) {
            let copy = Scratch::new();
            image.write_to(&copy.path).unwrap();
            let recovered = options.open(&copy.path).unwrap();
            assert!(State::of(&recovered).unwrap() == state, "call {nth}, {image}");
            sound(&recovered).unwrap();
        }
    }
    assert!(has_adopted, "no record was left between its write and its sync");
}
