use std::cell::{Cell, RefCell};

use super::*;
use crate::job::Place;

struct Counter {
    step: u64,
    total: Cell<u64>,
}

impl Side for Counter {
    fn digest(&self) -> Result<Option<Digest>> {
        let mut digest = Digest::default();
        digest.add((), self.total.get());
        Ok(Some(digest))
    }
}

fn race(work: impl Work<Counter>) -> Result<Vec<Figure>> {
    let job = Job {
        contest: String::new(),
        place: Place { dir: "".into(), direct: false, emulated: false },
        sides: Vec::new(),
        ours: false,
        seconds: 1,
        tiny: true,
        tree: None,
    };
    let mut race = Race::new(&job);
    for (name, step) in [("one", 1), ("two", 2)] {
        race.enter(name, |_| Ok(Box::new(Counter { step, total: Cell::new(0) })))?;
    }
    race.fixed(10, 2, work)
}

#[test]
fn sides_take_turns_to_go_first_on_the_same_operations() {
    let calls = RefCell::new(Vec::new());
    race(|side, ops| {
        calls.borrow_mut().push((side.step, ops));
        Ok(0)
    })
    .unwrap();
    assert_eq!(calls.into_inner(), [(1, 0..5), (2, 0..5), (2, 5..10), (1, 5..10)]);
}

#[test]
fn sides_that_read_different_data_fail() {
    let error = race(|side, _| Ok(side.step)).unwrap_err();
    assert_eq!(error.to_string(), "one and two read different data");
}

#[test]
fn sides_that_end_in_different_states_fail() {
    let error = race(|side, _| {
        side.total.set(side.step);
        Ok(0)
    });
    assert_eq!(error.unwrap_err().to_string(), "one and two hold different data");
}

#[test]
fn a_side_that_skips_its_syncs_fails() {
    let wrote = |side, bytes| Figure { written: Some(bytes), ..Figure::new(side, 1.0) };
    check_synced(&[wrote("floor", 4096.0), wrote("direct", 512.0)]).unwrap();
    check_synced(&[wrote("floor", 4096.0), wrote("lazy", 180.0)]).unwrap_err();
}
