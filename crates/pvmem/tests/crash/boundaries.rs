//! Transactions just under, at and just over each size at which the log behaves differently.

use std::sync::{Arc, Mutex};

use pvmem::{Durability, Logging, Medium};
use pvmem_media::{Op, Probe, Site};

use crate::explore::Explorer;
use crate::model::{Action, Data};
use crate::plan::Step;
use crate::rig::{MEDIA, Scratch, miniature};
use crate::run::transact;

/// Records are padded to this.
const LINE: u64 = 64;
const OBJECT: usize = 70_000;

/// The lengths of the records that were written.
#[derive(Default)]
struct Records(Mutex<Vec<u64>>);

impl Probe for Records {
    fn after(&self, op: &Op) {
        if let Op::Write(Site("RECORD_WRITE"), range) = op {
            self.0.lock().unwrap().push(range.end - range.start);
        }
    }
}

fn commit(action: Action, logging: Logging) -> Step {
    Step::Commit(vec![action], logging, Durability::Durable)
}

fn edit(len: usize, logging: Logging) -> Step {
    commit(Action::Edit(0, 0, Data { len, seed: len as u64 }), logging)
}

fn allocate() -> Step {
    commit(Action::Alloc(0, OBJECT), Logging::Wal)
}

/// The longest edit whose records each take no more than `room`. One takes exactly that.
fn edit_that_fills(medium: Medium, logging: Logging, room: u64) -> usize {
    let (scratch, records) = (Scratch::new(), Arc::new(Records::default()));
    let store = miniature(medium).probe(records.clone()).open(&scratch.path).unwrap();
    transact(&store, &allocate()).unwrap();
    let largest_record = |len| {
        records.0.lock().unwrap().clear();
        transact(&store, &edit(len, logging)).unwrap();
        records.0.lock().unwrap().iter().copied().max().unwrap()
    };
    let len = Vec::from_iter(1..=OBJECT).partition_point(|&len| largest_record(len) <= room);
    assert_eq!(largest_record(len), room, "{logging:?} on the {medium} medium");
    len
}

fn crash_and_run_again(medium: Medium, setup: &[Step], step: Step) {
    let mut explorer = Explorer::new(medium, 0);
    explorer.images_per_cut = 3;
    explorer.again = Some(vec![step.clone()]);
    let outcome = explorer.workload(setup, [step.clone()]);
    outcome.unwrap_or_else(|broken| panic!("{step:?} on the {medium} medium:\n{broken}"));
    assert!(explorer.images >= 6);
}

#[test]
fn a_record_at_each_boundary_of_the_log_survives_each_crash_and_runs_again() {
    for medium in MEDIA {
        for logging in [Logging::Wal, Logging::Undo] {
            let fills = |room| edit_that_fills(medium, logging, room);
            let empty = [allocate(), Step::Checkpoint];
            let quarter = edit(edit_that_fills(medium, Logging::Wal, 4 << 10), Logging::Wal);
            let partly_used = [allocate(), Step::Checkpoint, quarter];
            // A lane's block, the rest of the log, all of it, and the most that a checkpoint keeps.
            for (setup, room) in [
                (&empty[..], 1 << 10),
                (&partly_used, 12 << 10),
                (&empty, 16 << 10),
                (&empty, 64 << 10),
            ] {
                for len in [fills(room - LINE), fills(room), fills(room) + 1] {
                    crash_and_run_again(medium, setup, edit(len, logging));
                }
            }
            // The most that one operation of a record holds.
            for len in [(32 << 10) - 1, 32 << 10, (32 << 10) + 1] {
                crash_and_run_again(medium, &empty, edit(len, logging));
            }
        }
    }
}

#[test]
fn an_object_at_each_boundary_of_the_heap_survives_each_crash_and_runs_again() {
    for medium in MEDIA {
        // The largest in a slab, the largest that is logged, and all that a chunk hands out.
        for boundary in [8 << 10, 12 << 10, 252 << 10] {
            for len in [boundary - 1, boundary, boundary + 1] {
                let put = Action::Put("name".into(), Data { len, seed: 0 });
                crash_and_run_again(medium, &[], commit(put, Logging::Wal));
            }
        }
    }
}
