//! Promises 1 and 2, with a real process and a real SIGKILL.

use pvmem::{Durability, Medium};

use crate::model::State;
use crate::place::Place;
use crate::plan::{Plan, Step};
use crate::rig::sound;
use crate::run::transact;
use crate::victim::{Orders, report};

/// Reports before it opens, so that some kills land in recovery, and then after each commit.
fn write_forever(orders: &Orders) {
    // Each commit chooses its durability, but a direct medium has epochs only at a level that relaxes.
    let relax_over = Some(u64::MAX);
    let open = || {
        let store = orders.options().open(&orders.path).unwrap();
        store.set_savings(false, relax_over);
        store
    };
    report(0);
    let mut store = open();
    for step in Plan::new(orders.seed, State::of(&store).unwrap()) {
        match step {
            Step::Commit(..) => transact(&store, &step).map(|()| report(1)).unwrap(),
            Step::Abort(..) => transact(&store, &step).unwrap(),
            Step::Sync => store.sync().unwrap(),
            Step::Checkpoint => store.checkpoint().unwrap(),
            Step::ToggleReader | Step::ToggleSnapshot(_) | Step::ToggleSnapshotMidway(_) => {}
            Step::HandOver => unreachable!("no plan has one"),
            Step::WriteLess(on) => store.set_savings(on, relax_over),
            Step::Reopen => store = store.close().map(|()| open()).unwrap(),
        }
    }
}

fn survives_200_kills(medium: Medium) {
    if let Some(orders) = Orders::received() {
        return write_forever(&orders);
    }
    let mut commits = 0;
    for miniature in [true, false] {
        let (place, mut state) = (Place::new(medium == Medium::Direct), State::default());
        let mut orders = Orders { path: place.path.clone(), medium, miniature, seed: 0 };
        orders.options().open(&orders.path).unwrap().close().unwrap();
        for seed in 0..100 {
            orders.seed = seed;
            let acknowledged = orders.kill_after(1 + (seed % 5 * 10) as usize).len() - 1;
            commits += acknowledged;

            let plan = Plan::new(seed, state.clone()).filter_map(|step| match step {
                Step::Commit(actions, _, durability) => Some((actions, durability)),
                _ => None,
            });
            let mut allowed = vec![state.clone()];
            for (number, (actions, durability)) in plan.take(acknowledged + 1).enumerate() {
                actions.iter().for_each(|action| state.apply(action));
                if number < acknowledged && durability != Durability::Relaxed {
                    allowed.clear();
                }
                allowed.push(state.clone());
            }

            // A read-only open leaves the recovery to the next victim.
            let store = orders.options().read_only(seed % 2 == 0).open(&orders.path).unwrap();
            let found = State::of(&store).unwrap();
            assert!(allowed.contains(&found), "round {seed}: {}", found.difference(&allowed[0]));
            sound(&store).unwrap();
            state = found;
        }
    }
    assert!(commits >= 4000);
}

#[test]
fn promise_1_200_rounds_of_kill_9_lose_no_commit_on_a_file() {
    survives_200_kills(Medium::File);
}

#[test]
fn promise_1_200_rounds_of_kill_9_lose_no_commit_on_direct() {
    survives_200_kills(Medium::Direct);
}
