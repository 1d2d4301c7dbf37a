//! Workloads aimed at one trap each, which a seeded one would seldom meet.

use std::sync::Arc;

use pvmem::{Durability, Logging, Medium, Table};
use pvmem_sim::Recorder;

use crate::explore::Explorer;
use crate::model::{Action, Data};
use crate::plan::Step;
use crate::rig::{MEDIA, Scratch, miniature, sound};

fn data(len: usize) -> Data {
    Data { len, seed: len as u64 }
}

fn put(name: &str, len: usize) -> Step {
    commit([Action::Put(name.into(), data(len))], Logging::Wal)
}

fn commit<const N: usize>(actions: [Action; N], logging: Logging) -> Step {
    Step::Commit(actions.into(), logging, Durability::Durable)
}

fn survives(setup: &[Step], steps: &[Step]) {
    for medium in MEDIA {
        let mut explorer = Explorer::new(medium, 0);
        (explorer.skips_superblocks, explorer.images_per_cut) = (false, 8);
        let outcome = explorer.workload(setup, steps.iter().cloned());
        outcome.unwrap_or_else(|broken| panic!("on the {medium} medium:\n{broken}"));
    }
}

#[test]
fn an_aborted_undo_append_is_not_replayed_over_the_next_owner_of_its_pages() {
    let append = Step::Abort(vec![Action::Append("old".into(), data(6000))], Logging::Undo);
    survives(&[put("old", 70_000), Step::Checkpoint], &[append, put("new", 70_001)]);
}

#[test]
fn an_old_record_is_not_replayed_over_an_edit_in_place() {
    let edit = |at, len, logging| commit([Action::Edit(0, at, data(len))], logging);
    let abort = Step::Abort(vec![Action::Edit(0, 50, data(300))], Logging::Undo);
    for len in [1000, 20_000] {
        survives(
            &[commit([Action::Alloc(0, len)], Logging::Wal)],
            &[
                edit(0, 200, Logging::Wal),
                abort.clone(),
                edit(100, 201, Logging::Undo),
                edit(150, 20, Logging::Wal),
            ],
        );
    }
}

#[test]
fn an_old_record_is_not_replayed_over_an_unlogged_object_in_freed_pages() {
    let delete = commit([Action::Delete("logged".into())], Logging::Wal);
    survives(&[put("first", 1)], &[put("logged", 9000), delete, put("unlogged", 40_000)]);
}

#[test]
fn the_end_of_a_slab_is_replayed_after_the_frees_of_another_thread() {
    const PAGES: Table<u8, [u8]> = Table::new("pages");
    let (scratch, options) = (Scratch::new(), miniature(Medium::Direct));
    let recorder = Arc::new(Recorder::new());
    let store = options.clone().probe(recorder.clone()).open(&scratch.path).unwrap();
    (0..20).try_for_each(|key| store.write(|tx| PAGES.insert(tx, key, &[7; 4096]))).unwrap();
    store.checkpoint().unwrap();
    recorder.take_cuts();
    let remove = || (0..20).try_for_each(|key| store.write(|tx| PAGES.remove(tx, key)).map(drop));
    std::thread::scope(|scope| scope.spawn(remove).join().unwrap()).unwrap();
    store.close().unwrap();
    for image in recorder.take_cuts().iter().flat_map(|cut| cut.images(0).take(2)) {
        image.write_to(&scratch.path).unwrap();
        sound(&options.open(&scratch.path).unwrap()).unwrap();
    }
}

/// The last commit makes a chunk and then a log segment in it, and the file is long enough for both.
pub fn log_growth_in_a_new_chunk() -> Vec<Step> {
    let stream = Action::Stream { name: "aborted".into(), data: data(700_000), hinted: true };
    vec![
        put("fills the first chunk", 40_000),
        Step::Abort(vec![stream], Logging::Wal),
        Step::Checkpoint,
        commit([Action::Alloc(0, 16)], Logging::Wal),
    ]
}

#[test]
fn a_log_segment_never_outlives_the_record_that_made_its_chunk() {
    let steps = log_growth_in_a_new_chunk();
    survives(&steps[..3], &steps[3..]);
}

fn relaxed<const N: usize>(actions: [Action; N]) -> Step {
    Step::Commit(actions.into(), Logging::Wal, Durability::Relaxed)
}

#[test]
fn a_slot_freed_in_an_epoch_keeps_its_bytes_until_the_epoch_closes() {
    let alloc = |slot, seed| Action::AllocFrom(slot, Data { len: 64, seed });
    let replacements = (1..6).map(|seed| relaxed([alloc(0, seed)]));
    let steps = Vec::from_iter(replacements.chain([Step::Sync, relaxed([alloc(1, 9)])]));
    survives(&[commit([alloc(0, 0)], Logging::Wal)], &steps);
}

#[test]
fn bytes_that_an_epoch_changes_twice_are_the_latest_or_the_oldest() {
    let edit = |at, len| relaxed([Action::Edit(0, at, data(len))]);
    let steps = [edit(100, 50), edit(120, 51), edit(1000, 9000), edit(100, 52), Step::Sync];
    survives(&[commit([Action::Alloc(0, 20_000)], Logging::Wal)], &steps);
}

/// Closing punches a hole, and then says that no free space has blocks.
pub fn close_after_a_delete() -> Vec<Step> {
    let delete = commit([Action::Delete("large".into())], Logging::Wal);
    vec![put("large", 400_000), put("kept", 40_001), delete, Step::Reopen]
}
