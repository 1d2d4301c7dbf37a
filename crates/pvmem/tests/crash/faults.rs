//! Promises 4 and 5: an error in place of each system call in turn.

use std::collections::BTreeSet;
use std::sync::Arc;

use pvmem::{ErrorKind, Medium};
use pvmem_sim::{Fault, Faults, Recorder};

use crate::explore::Explorer;
use crate::model::State;
use crate::plan::{Plan, Step};
use crate::rig::{MEDIA, Outcome, Scratch, miniature};
use crate::run::{Allowed, Run};

/// Returns the name of the call that failed, or nothing if the workload has too few.
fn fail_one_call(medium: Medium, seed: u64, nth: u64, fault: Fault) -> Outcome<Option<String>> {
    let (scratch, faults) = (Scratch::new(), Arc::new(Faults::new(nth, fault)));
    let (options, allowed) = (miniature(medium), Allowed::before_create());
    let mut run = Run::new(options, &scratch.path, allowed, Recorder::new(), vec![faults.clone()]);
    let mut steps = Plan::new(seed, State::default()).take(12).chain([Step::Reopen]);
    let mut last = Step::Reopen;
    let outcome = run.open().and_then(|()| {
        steps.try_for_each(|step| {
            last = step;
            run.step(&last)
        })
    });
    let Some(op) = faults.failed() else { return Ok(outcome.map(|()| None)?) };
    let call: String = format!("{op:?}").chars().take_while(char::is_ascii_alphabetic).collect();

    match outcome {
        // The store can settle for less room, or find it on a second try.
        Ok(()) if fault == Fault::Full && op.site().is_none() => {}
        Ok(()) => return Err(format!("the failure of {op:?} was never reported").into()),
        Err(_) if matches!(last, Step::Reopen) => {}
        Err(error) if error.kind() == ErrorKind::Full => {
            assert_eq!(fault, Fault::Full);
            if matches!(last, Step::Commit(..)) {
                run.refused();
            }
            run.allowed().verify(run.store())?;
            run.step(&last).map_err(|e| format!("{op:?} was full, and then: {e}"))?;
        }
        Err(error) => {
            assert!(matches!(error.kind(), ErrorKind::Io | ErrorKind::Failed), "{op:?}: {error}");
            let refused = run.store().write(|tx| tx.put("too late", "x"));
            assert_eq!(refused.map_err(|e| e.kind()), Err(ErrorKind::Failed), "after {op:?}");
            assert!(
                run.store().sync().is_err() && run.store().checkpoint().is_err(),
                "after {op:?}"
            );
        }
    }

    let mut explorer = Explorer::new(medium, nth);
    explorer.images_per_cut = 2;
    let cuts = run.crash();
    explorer.explore(&cuts[cuts.len() - 1..]).map_err(|e| format!("after {op:?}: {e}"))?;
    Ok(Some(call))
}

fn fail_each_call(fault: Fault) {
    for medium in MEDIA {
        let mut calls = BTreeSet::new();
        for seed in 0..2 {
            calls.extend((0..).map_while(|nth| {
                fail_one_call(medium, seed, nth, fault)
                    .unwrap_or_else(|e| panic!("{medium} medium, seed {seed}, call {nth}: {e}"))
            }));
        }
        let mut expected = vec!["Allocate", "Punch", "SetLen", "Sync", "SyncName"];
        expected.extend((medium == Medium::File).then_some("Write"));
        assert_eq!(Vec::from_iter(calls), expected, "on the {medium} medium");
    }
}

#[test]
fn promise_5_after_an_io_error_at_any_call_commits_are_refused_and_reopening_recovers() {
    fail_each_call(Fault::Io);
}

#[test]
fn promises_4_and_5_a_full_disk_at_any_call_is_an_error_that_loses_no_commit() {
    fail_each_call(Fault::Full);
}
