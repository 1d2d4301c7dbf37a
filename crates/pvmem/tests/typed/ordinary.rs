//! Types as programs write them: with padding, options, tuples and variants that have fields.

#![forbid(unsafe_code)]

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use pvmem::collections::{BTreeMap, String, Vec};
use pvmem::{ErrorKind, Fixed, Persist, Ref, Result, Store, Table, field};

use crate::support::{INTERLEAVED, Scratch, kind, objects};

#[derive(Clone, Copy, Debug, PartialEq, Persist)]
pub struct Job {
    urgent: bool,
    id: u64,
    state: State,
    retries: (u8, Option<u16>),
    timeout: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Persist)]
enum State {
    Running {
        worker: u8,
        progress: f32,
    },
    #[default]
    Queued,
    Failed(char),
}

#[derive(Clone, Copy, Debug, PartialEq, Persist)]
#[repr(C)]
pub struct Padded(u8, u32, State);

const JOB: Job = Job {
    urgent: true,
    id: 7,
    state: State::Running { worker: 2, progress: 1.0 },
    retries: (3, Some(0x104)),
    timeout: Duration::new(5, 6),
};

/// `value` is stored as `expected`, and is the same when read back.
#[track_caller]
fn assert_form<T: Persist + PartialEq + Debug>(store: &Store, value: T, expected: &[&[u8]]) {
    let object = store.write(|tx| tx.create(value)).unwrap();
    let read = |tx: &pvmem::ReadTx| Ok((tx.load(object.raw(), ..)?.to_vec(), *tx.read(object)?));
    assert_eq!(store.read(read).unwrap(), (expected.concat(), value));
}

#[test]
fn the_stored_form_is_the_one_that_the_manual_defines() -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, Persist)]
    #[repr(i16)]
    enum Numbered<T> {
        Low(T) = -2,
        Next(),
    }
    #[derive(Clone, Copy, Debug, PartialEq, Persist)]
    enum Unnumbered {
        First = 1000,
        Second,
    }

    let store = Store::in_memory()?;
    let head: &[u8] = &[1, 0, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0];
    let (state, retries) = ([0, 2, 0, 0, 0, 0, 0x80, 0x3F], [3, 0, 1, 0, 4, 1, 0, 0]);
    let timeout = [5, 0, 0, 0, 0, 0, 0, 0, 6, 0, 0, 0, 0, 0, 0, 0];
    assert_form(&store, JOB, &[head, &state, &retries, &timeout]);
    assert_form(&store, Padded(1, 2, State::Queued), &[&[1, 0, 0, 0, 2, 0, 0, 0, 1], &[0; 7]]);
    assert_form(&store, [None, Some(None), Some(Some(true))], &[&[0, 0, 0, 1, 0, 0, 1, 1, 1]]);
    assert_form(
        &store,
        [Numbered::Low(9u8), Numbered::Next()],
        &[&[254, 255, 9, 0, 255, 255, 0, 0]],
    );
    assert_form(&store, [Unnumbered::Second, Unnumbered::First], &[&[1, 0]]);
    let before = SystemTime::UNIX_EPOCH - Duration::new(0, 999_999_999);
    assert_form(&store, before, &[&[255; 8], &[1], &[0; 7]]);
    Ok(())
}

#[test]
fn a_type_with_a_fixed_layout_is_still_borrowed_in_place() -> Result<()> {
    #[derive(Clone, Copy, Persist)]
    #[repr(C)]
    struct Point(u32, u32);

    fn is_in_place<T: Fixed>(store: &Store, value: T) -> Result<bool> {
        let object = store.write(|tx| tx.create(value))?;
        store.read(|tx| Ok(std::ptr::addr_eq(tx.read(object)?, tx.load(object.raw(), ..)?)))
    }
    assert!(is_in_place(&Store::in_memory()?, [Point(1, 2); 3])?);
    Ok(())
}

#[test]
fn a_guard_or_a_field_changes_what_it_names_and_leaves_no_stale_byte() -> Result<()> {
    let store = Scratch::new();
    for &logging in INTERLEAVED {
        store.set_logging(logging);
        let (jobs, mut expected) = (store.write(|tx| tx.create([JOB; 2]))?, JOB);
        (expected.id, expected.state, expected.retries) = (8, State::Queued, (4, None));
        store.write(|tx| {
            let job = jobs.at(1)?;
            tx.write(job)?.state = State::Queued;
            *tx.write(field!(job, Job.id))? += 1;
            *tx.write(field!(job, Job.retries.0))? += 1;
            assert_eq!(tx.write(field!(job, Job.retries.1))?.take(), Some(0x104));
            assert_eq!(*tx.read(field!(job, Job.timeout))?, JOB.timeout);
            Ok(())
        })?;
        store.write(|tx| {
            let fresh = tx.create([JOB, expected])?;
            assert_eq!(tx.load(jobs.raw(), ..)?, tx.load(fresh.raw(), ..)?);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_new_root_starts_empty_at_every_depth() -> Result<()> {
    #[derive(Clone, Copy, Persist)]
    enum Body {
        Text(u8, String),
    }
    Scratch::new().write(|tx| {
        let root = tx.root::<(u8, [Job; 2], Option<String>, Body)>("root")?;
        let (_, [_, job], text, Body::Text(_, body)) = *tx.read(root)?;
        assert_eq!(
            (job.state, job.retries, job.timeout),
            (State::Queued, (0, None), Duration::ZERO)
        );
        assert!(text.is_none() && body.is_empty(tx)?);
        Ok(())
    })
}

#[test]
fn collections_and_tables_hold_ordinary_values() -> Result<()> {
    const JOBS: Table<u8, (Job, Option<(u8, u32)>)> = Table::new("jobs");
    let job = |id| Job { id, ..JOB };
    let store = Scratch::new();
    let (vec, map) = store.write(|tx| {
        let vec = Vec::from_slice(tx, &[job(3), job(1), job(9)])?;
        vec.insert(tx, 1, job(2))?;
        vec.as_mut_slice(tx)?.sort_by_key(|job| job.id);
        vec.iter_mut(tx)?.for_each(|mut job| job.id *= 10);
        vec.get_mut(tx, 0)?.unwrap().id += 1;
        vec.retain(tx, |job| job.id != 20)?;
        assert_eq!(vec.swap_remove(tx, 1)?, job(30));
        vec.resize(tx, 3, JOB)?;

        let map = BTreeMap::<(u8, Duration), Job>::new(tx)?;
        map.entry(tx, (2, Duration::ZERO))?.or_insert(JOB)?.id += 1;
        map.insert(tx, (1, Duration::MAX), JOB)?;
        map.for_each_mut(tx, |key, job| job.id *= u64::from(key.0))?;
        JOBS.insert(tx, 1, (JOB, Some((1, 2))))?;
        Ok((vec, map))
    })?;
    store.reopen().read(|tx| {
        assert_eq!(vec.as_slice(tx)?, [job(11), job(90), JOB]);
        assert!(vec.iter(tx)?.rev().map(|job| job.id).eq([7, 90, 11]));
        assert!(map.values(tx)?.map(|job| job.unwrap().id).eq([7, 16]));
        assert_eq!(*map.last_key_value(tx)?.unwrap().0, (2, Duration::ZERO));
        assert_eq!(JOBS.get(tx, 1)?, Some((JOB, Some((1, 2)))));
        Ok(())
    })
}

#[test]
fn an_object_owns_the_collections_of_the_variant_that_it_is() -> Result<()> {
    #[derive(Clone, Copy, Persist)]
    enum Value {
        Number(u64),
        Text(Option<String>),
        List(u8, Vec<Value>),
    }
    let store = Scratch::new();
    let (value, other) = store.write(|tx| {
        let (text, other) = (String::from_str(tx, "text")?, tx.create(1u8)?);
        let all =
            [Value::Number(other.raw().to_bits()), Value::Text(None), Value::Text(Some(text))];
        let list = Vec::from_slice(tx, &all)?;
        Ok((tx.create(Value::List(1, list))?, other))
    })?;
    store.write(|tx| tx.destroy(value))?;
    assert_eq!((objects(&store), store.read(|tx| tx.read(other).copied())?), (1, 1));
    Ok(())
}

/// Whatever is read has the form that was there, so no byte that matters was taken for another value.
#[test]
fn any_bytes_are_a_value_or_are_refused() -> Result<()> {
    let matters = |at| !matches!(at, 1..8 | 18 | 19 | 25 | 27 | 30 | 31 | 44..);
    Store::in_memory()?.write(|tx| {
        let (original, mut refused) = (tx.create(JOB)?, 0);
        for (at, byte) in (0..48).flat_map(|at| [2, 0x7F, 0xD8].map(|byte| (at, byte))) {
            let mut bytes = tx.load(original.raw(), ..)?.to_vec();
            bytes[at] = byte;
            let job = Ref::<Job>::from_raw(tx.alloc_from(&bytes)?);
            let Ok(value) = tx.read(job) else {
                assert_eq!(kind(tx.write(job)), ErrorKind::Damaged);
                refused += 1;
                continue;
            };
            let again = tx.create(*value)?;
            assert_eq!(
                tx.load(again.raw(), at..=at)?[0],
                if matters(at) { byte } else { 0 },
                "{at}"
            );
        }
        // The flag, the two tags, and the top of the nanoseconds. Tag 2 makes a `char` that is none.
        assert_eq!(refused, 3 + 3 + 3 + 2);
        Ok(())
    })
}
