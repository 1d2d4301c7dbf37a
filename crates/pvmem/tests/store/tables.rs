//! Tables: against a model, and what a model cannot show.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use fastrand::Rng;
use pvmem::table::Key;
use pvmem::{
    Durability, ErrorKind, MAX_KEY_LEN, Persist, RawTable, ReadTx, Result, Store, Table, Tx,
    TxOptions,
};

use crate::support::{Place, assert_sound, media};

const PAIRS: Table<[u8], [u8]> = Table::new("pairs");

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

/// Each seed has its own shapes of keys and values.
struct Shapes {
    rng: Rng,
    key_lens: [usize; 2],
    value_lens: [usize; 2],
    alphabet: u8,
    next: u32,
}

impl Shapes {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let key_lens =
            [[3, 3], [8, 24], [24, 60], [4, MAX_KEY_LEN], [2000, 3000]][seed as usize % 5];
        let value_lens =
            rng.choice([[0, 8], [150, 150], [20, 1100], [30, 20_000], [4096, 4096]]).unwrap();
        Self { alphabet: rng.choice([2, 16, 255]).unwrap(), rng, key_lens, value_lens, next: 0 }
    }

    fn len(&mut self, [usual, most]: [usize; 2]) -> usize {
        if self.rng.u8(..8) == 0 {
            self.rng.usize(..=most)
        } else {
            [usual, usual, most][self.rng.usize(..3)]
        }
    }

    /// A new key, one that is there, or the next of a series.
    fn key(&mut self, model: &Model) -> Vec<u8> {
        let len = self.len(self.key_lens);
        let letters = (0..len.min(12)).map(|_| self.rng.u8(..self.alphabet).wrapping_sub(1));
        let mut key = Vec::from_iter(letters);
        match self.rng.u8(..4) {
            0 => return model.range(key.clone()..).next().map_or(key, |(key, _)| key.clone()),
            1 => (key, self.next) = (self.next.to_be_bytes().to_vec(), self.next + 1),
            _ => {}
        }
        key.splice(..0, vec![7; len.saturating_sub(key.len())]);
        key
    }

    fn range(&mut self, model: &Model) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        let mut keys = [self.key(model), self.key(model)];
        keys[..1 + self.rng.usize(..8).min(1)].sort();
        keys.map(|key| {
            [Unbounded, Included(key.clone()), Excluded(key)][self.rng.usize(..9).div_ceil(4)]
                .clone()
        })
        .into()
    }

    fn change(&mut self, tx: &mut Tx<'_>, model: &mut Model, grows: bool) -> Result<()> {
        let (key, choice) = (self.key(model), self.rng.usize(..400));
        match choice {
            0 if !grows => {
                let (range, before) = (self.range(model), model.len());
                model.retain(|key, _| !range.contains(key));
                assert_eq!(PAIRS.remove_range(tx, range)?, (before - model.len()) as u64);
            }
            1 if !grows => {
                let keep = |key: &[u8], value: &[u8]| {
                    (key.len() + value.len() + usize::from(*key.last().unwrap_or(&0))) % 4 != 1
                };
                model.retain(|key, value| keep(key, value));
                PAIRS.retain(tx, keep)?;
            }
            2..20 => self.read(tx, model)?,
            _ if (choice % 8 > 0) == grows => {
                let value = vec![self.rng.u8(..); self.len(self.value_lens)];
                PAIRS.insert(tx, &key, &value)?;
                model.insert(key, value);
            }
            _ => assert_eq!(PAIRS.remove(tx, &key)?, model.remove(&key).is_some()),
        }
        Ok(())
    }

    fn read(&mut self, tx: &ReadTx<'_>, model: &Model) -> Result<()> {
        let (key, range) = (self.key(model), self.range(model));
        assert_eq!(PAIRS.get(tx, &key)?, model.get(&key).map(Vec::as_slice));
        assert_eq!((PAIRS.len(tx)?, PAIRS.is_empty(tx)?), (model.len() as u64, model.is_empty()));
        let all = || model.iter().map(|(key, value)| (&key[..], &value[..]));
        let mut expected = all().filter(|(key, _)| range.contains(&key.to_vec()));
        let (mut found, forwards) = (PAIRS.range(tx, range.clone())?, self.rng.u8(..=4));
        for _ in 0..200 {
            match self.rng.u8(..4) < forwards {
                true => assert_eq!(found.next().transpose()?, expected.next()),
                false => assert_eq!(found.next_back().transpose()?, expected.next_back()),
            }
        }
        let prefix = &key[..key.len().min(2)];
        assert!(
            PAIRS
                .prefix(tx, prefix)?
                .rev()
                .map(Result::unwrap)
                .eq(all().rev().filter(|it| it.0.starts_with(prefix)))
        );
        assert_eq!((PAIRS.first(tx)?, PAIRS.last(tx)?), (all().next(), all().next_back()));
        Ok(())
    }
}

fn contents(tx: &ReadTx<'_>) -> Model {
    PAIRS
        .iter(tx)
        .unwrap()
        .map(|pair| pair.map(|(key, value)| (key.into(), value.into())).unwrap())
        .collect()
}

#[test]
fn a_table_follows_a_model_through_aborts_snapshots_compaction_and_copies() {
    for (seed, direct) in (0..15).zip(media().collect::<Vec<_>>().into_iter().cycle()) {
        let place = Place::miniature(direct, seed).with(|it| it.durability(Durability::Buffered));
        let (mut shapes, mut model, mut store) = (Shapes::new(seed), Model::new(), place.open());
        for round in 0..24 {
            let before = shapes.rng.bool().then(|| (store.snapshot().unwrap(), model.clone()));
            let (mut tx, mut changed) = (store.begin(TxOptions::new()).unwrap(), model.clone());
            for _ in 0..shapes.rng.choice([1, 30, 400]).unwrap() {
                shapes.change(&mut tx, &mut changed, round < 14).unwrap();
            }
            if shapes.rng.u8(..6) > 0 {
                model = tx.commit().map(|()| changed).unwrap();
            } else {
                drop(tx);
            }
            assert!(before.is_none_or(|(snapshot, was)| contents(&snapshot) == was), "seed {seed}");
            match round % 12 {
                5 => store.compact().unwrap(),
                11 => store = store.close().map(|()| place.open()).unwrap(),
                _ => {}
            }
            assert!(contents(&store.snapshot().unwrap()) == model, "seed {seed}, round {round}");
            assert_sound(&store);
        }
        let copy = Place::new(false);
        store.backup(&copy.path).unwrap();
        assert!(contents(&copy.open().snapshot().unwrap()) == model, "seed {seed}");
        assert!(store.write(|tx| PAIRS.delete(tx)).unwrap());
        assert_eq!(
            store.check().map(|report| (report.problems, report.tables)).unwrap(),
            (vec![], 0)
        );
    }
}

fn assert_in_order<'k, K: Key + ?Sized>(
    store: &Store,
    keys: &[K::Ref<'k>],
    same: impl Fn(K::Ref<'_>, K::Ref<'k>) -> bool,
) {
    let table = Table::<K, ()>::named(std::any::type_name::<K>());
    store.write(|tx| keys.iter().rev().try_for_each(|&key| table.insert(tx, key, ()))).unwrap();
    let snapshot = store.snapshot().unwrap();
    let found = Vec::from_iter(table.iter(&snapshot).unwrap().map(|pair| pair.unwrap().0));
    assert!(
        found.len() == keys.len() && found.into_iter().zip(keys).all(|(a, &b)| same(a, b)),
        "{table:?}"
    );
}

#[test]
fn keys_of_every_type_come_back_in_their_natural_order() {
    let place = Place::any();
    let store = &place.open();
    assert_in_order::<i64>(store, &[i64::MIN, -256, -1, 0, 1, 256, i64::MAX], |a, b| a == b);
    assert_in_order::<u128>(store, &[0, 255, 256, u128::MAX], |a, b| a == b);
    assert_in_order::<str>(store, &["", "\0", "a", "ab", "é"], |a, b| a == b);
    assert_in_order::<[i8; 2]>(store, &[[-1, 5], [0, -5], [0, 5]], |a, b| a == b);
    let strings: [&[u8]; 8] = [b"", b"\0", b"\0\0", b"\0\x01", b"\0\xFF", b"a", b"a\0", b"\xFF"];
    let triples = strings
        .iter()
        .flat_map(|&a| [-1, 1].into_iter().flat_map(move |b| strings.map(|c| (a, b, c))));
    assert_in_order::<(&[u8], i16, [u8])>(store, &Vec::from_iter(triples), |a, b| a == b);
    assert_in_order::<[&str; 2]>(
        store,
        &[["", "z"], ["a", ""], ["a", "\0"], ["a\0", ""]],
        |a, b| a == b,
    );

    const OWNED: Table<(&str, u32), (u8, &str, str)> = Table::new("owned");
    let check = store.write(|tx| {
        [("ann", 2), ("ann", 1), ("anna", 0)]
            .into_iter()
            .try_for_each(|key| OWNED.insert(tx, key, (1, "x", key.0)))?;
        let hers: Vec<_> = OWNED.prefix(tx, "ann")?.collect::<Result<_>>()?;
        assert_eq!(hers, [(("ann", 1), (1, "x", "ann")), (("ann", 2), (1, "x", "ann"))]);
        OWNED.remove_range(tx, ("ann", 2)..)
    });
    assert_eq!(check.unwrap(), 2);
}

#[derive(Clone, Copy, Debug, PartialEq, Persist)]
#[repr(C)]
struct Point {
    x: i32,
    y: i32,
}

#[test]
fn other_types_are_refused_by_both_names_and_bytes_reach_any_table() {
    const POINTS: Table<u8, Point> = Table::new("points");
    let place = Place::any();
    let store = place.open();
    let mut tx = store.begin(TxOptions::new()).unwrap();
    POINTS.insert(&mut tx, 1, Point { x: 2, y: -3 }).unwrap();
    let error = Table::<str, u64>::new("points").insert(&mut tx, "1", 2).unwrap_err();
    let message = error.to_string();
    assert!(
        error.kind() == ErrorKind::WrongType
            && message.contains("<u8, {")
            && message.contains("Point}#")
            && message.contains("<str, u64>"),
        "{message}"
    );

    let raw = RawTable::new(b"points");
    assert_eq!(raw.get(&tx, &[1]).unwrap().unwrap(), [2, 0, 0, 0, 253, 255, 255, 255]);
    raw.insert(&mut tx, &[2], b"short").unwrap();
    assert_eq!(POINTS.get(&tx, 2).unwrap_err().kind(), ErrorKind::WrongType);
    assert_eq!(
        raw.insert(&mut tx, &[0; MAX_KEY_LEN + 1], &[]).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(
        RawTable::new(b"").insert(&mut tx, &[], &[]).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );

    assert!(PAIRS.create(&mut tx).unwrap() && !PAIRS.create(&mut tx).unwrap());
    assert_eq!(POINTS.rename(&mut tx, "pairs").unwrap_err().kind(), ErrorKind::Exists);
    POINTS.rename(&mut tx, "moved").unwrap();
    assert_eq!(POINTS.rename(&mut tx, "again").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(Table::<u8, Point>::new("moved").get(&tx, 1).unwrap(), Some(Point { x: 2, y: -3 }));
    let listed = Vec::from_iter(
        RawTable::list(&tx).map(|it| it.map(|it| (it.name, it.key_type, it.len)).unwrap()),
    );
    assert_eq!(listed, [(&b"moved"[..], "u8", 2), (b"pairs", "bytes", 0)]);
}

#[test]
fn a_cursor_replaces_and_removes_as_it_goes() {
    const SQUARES: Table<u32, u32> = Table::new("squares");
    let place = Place::any();
    let outcome = place.open().write(|tx| {
        (0..2000).try_for_each(|n| SQUARES.insert(tx, n, 0))?;
        let mut cursor = SQUARES.cursor(tx);
        assert_eq!(cursor.remove().unwrap_err().kind(), ErrorKind::InvalidInput);
        while let Some((n, _)) = cursor.next()? {
            if n % 3 == 0 { cursor.set(n * n)? } else { assert!(cursor.remove()?) }
        }
        assert_eq!(
            [cursor.prev()?, cursor.seek(4)?, cursor.prev()?],
            [Some((1998, 1998 * 1998)), Some((6, 36)), Some((3, 9))]
        );
        assert_eq!(
            [cursor.first()?, cursor.prev()?, cursor.next()?],
            [Some((0, 0)), None, Some((3, 9))]
        );
        SQUARES.len(tx)
    });
    assert_eq!(outcome.unwrap(), 667);
}

#[test]
fn writers_of_different_leaves_are_open_at_once_and_their_counts_add_up() {
    const NUMBERS: Table<u32, [u8]> = Table::new("numbers");
    let place = Place::any();
    let store = &place.open();
    store.write(|tx| (0..3000).try_for_each(|n| NUMBERS.insert(tx, n, &[0; 100]))).unwrap();
    let all_are_open = &std::sync::Barrier::new(3);
    std::thread::scope(|scope| {
        for first in [100, 1500, 2900] {
            scope.spawn(move || {
                let mut tx = store.begin(TxOptions::new()).unwrap();
                let changed = NUMBERS
                    .remove_range(&mut tx, first..first + 2)
                    .and(NUMBERS.insert(&mut tx, first, b"new"));
                all_are_open.wait();
                changed.and_then(|()| tx.commit()).unwrap();
            });
        }
    });
    assert_eq!(store.read(|tx| NUMBERS.len(tx)).unwrap(), 2997);
}

fn random_key(n: u64) -> [u8; 24] {
    bytemuck::cast([n.wrapping_mul(0x9E37_79B9_7F4A_7C15).swap_bytes(); 3])
}

#[test]
fn leaves_stay_full_and_compaction_gives_back_what_removals_left() {
    const COUNT: u64 = 200_000;
    let place = Place::new(false);
    let store = place.open();
    let used = || {
        store
            .stat()
            .map(|stat| (stat.used_bytes - stat.log_bytes) as f64 / (stat.table_pairs * 174) as f64)
            .unwrap()
    };
    store
        .write(|tx| (0..COUNT).try_for_each(|n| PAIRS.insert(tx, &random_key(n), &[1; 150])))
        .unwrap();
    assert!(used() < 1.33, "{}", used());
    let mut rng = Rng::with_seed(1);
    store
        .write(|tx| PAIRS.retain(tx, |_, _| rng.u8(..10) == 0))
        .and_then(|()| store.compact())
        .unwrap();
    assert!(used() < 1.2, "{}", used());
    let ascending = |n: u64| bytemuck::cast::<_, [u8; 24]>([0, 0, n.to_be()]);
    store
        .write(|tx| {
            PAIRS
                .delete(tx)
                .and((0..COUNT).try_for_each(|n| PAIRS.insert(tx, &ascending(n), &[1; 150])))
        })
        .unwrap();
    store.checkpoint().unwrap();
    assert!(used() < 1.1, "{}", used());
    assert_sound(&store);
}

#[test]
fn a_full_store_refuses_an_insert_whole_and_still_removes() {
    for (direct, len) in media().flat_map(|direct| [(direct, 150), (direct, 3000)]) {
        let place = Place::miniature(direct, 1).with(|options| options.max_size(3 << 20));
        let store = place.open();
        let mut tx = store.begin(TxOptions::new()).unwrap();
        let refused = (0..)
            .map(|n| (n, PAIRS.insert(&mut tx, &random_key(n), &vec![1; len])))
            .find(|it| it.1.is_err());
        let (count, error) = refused.unwrap();
        assert!(
            error.unwrap_err().kind() == ErrorKind::Full && count as usize * len > 1 << 20,
            "{count}"
        );
        assert_eq!(PAIRS.len(&tx).unwrap(), count);
        tx.commit().unwrap();
        assert_sound(&store);
        store
            .write(|tx| {
                (0..count).step_by(2).try_for_each(|n| PAIRS.remove(tx, &random_key(n)).map(drop))
            })
            .unwrap();
        assert!(store.write(|tx| PAIRS.delete(tx)).unwrap());
        store.write(|tx| tx.put("room", vec![1; 1 << 20])).unwrap();
        assert_sound(&store);
    }
}

#[test]
fn a_queue_that_empties_holds_up_no_writer_of_another_table() {
    const QUEUE: Table<u8, u8> = Table::new("queue");
    let place = Place::any();
    let store = place.open();
    store.write(|tx| QUEUE.insert(tx, 1, 1).and(PAIRS.insert(tx, b"one", b""))).unwrap();
    let mut open = store.begin(TxOptions::new()).unwrap();
    PAIRS.insert(&mut open, b"one", b"more").unwrap();
    let empty_and_fill = || {
        let mut tx = store.begin(TxOptions::new())?;
        assert!(QUEUE.remove(&mut tx, 1)? && QUEUE.is_empty(&tx)? && PAIRS.exists(&tx)?);
        QUEUE.insert(&mut tx, 2, 2).and_then(|()| tx.commit())
    };
    std::thread::scope(|scope| scope.spawn(empty_and_fill).join().unwrap()).unwrap();
    open.commit().unwrap();
    assert_sound(&store);
}

#[test]
fn a_migration_runs_once_and_is_whole_or_absent() -> Result<()> {
    const OLD: Table<u32, str> = Table::new("lines");
    const NEW: Table<((bool, &str), u32), u8> = Table::new("lines");
    let migrate = |tx: &mut Tx<'_>, fails_at| {
        NEW.migrate::<u32, str>(tx, |tx, number, line| match number == fails_at {
            true => Err(pvmem::Error::new(ErrorKind::InvalidInput, "no")),
            false => NEW.insert(tx, ((number % 2 == 0, line), number), 1),
        })
    };
    for direct in media() {
        let place = Place::miniature(direct, 1);
        let store = place.open();
        assert!(!store.write(|tx| migrate(tx, 0))?, "there is no table");
        store.write(|tx| {
            (1..=3000).try_for_each(|n| OLD.insert(tx, n, &format!("line {}", n % 3)))
        })?;
        store.write(|tx| Ok(migrate(tx, 2999).unwrap_err()))?;
        assert_eq!(store.read(|tx| Ok((OLD.len(tx)?, RawTable::list(tx).count())))?, (3000, 1));
        assert_eq!(
            [store.write(|tx| migrate(tx, 0))?, store.write(|tx| migrate(tx, 0))?],
            [true, false]
        );
        let tx = store.snapshot()?;
        assert_eq!((NEW.len(&tx)?, RawTable::list(&tx).count()), (3000, 1));
        let sixes = NEW.prefix(&tx, (true, "line 0"))?.map(|pair| pair.unwrap().0.1);
        assert!(sixes.eq((6..=3000).step_by(6)));
        assert_sound(&store);

        let same = store.write(|tx| OLD.migrate::<u32, str>(tx, |_, _, _| Ok(())));
        assert_eq!(same.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    Ok(())
}

#[test]
fn the_longest_keys_that_differ_late_take_no_memory_to_look_up() {
    let key = |number: u16| [&[7; MAX_KEY_LEN - 2][..], &number.to_be_bytes()].concat();
    let place = Place::new(false);
    let work = |tx: &mut Tx<'_>| {
        (0..64).try_for_each(|number| PAIRS.insert(tx, &key(number), b""))?;
        // A copy of each node on the way would pass the limit on a transaction's memory.
        (0..40_000).try_for_each(|number| PAIRS.get(tx, &key(number % 64)).map(drop))
    };
    place.open().write(work).unwrap();
}

#[test]
fn large_transactions_that_move_leaves_do_not_swell_the_store() {
    let place = Place::miniature(false, 1);
    let store = place.open();
    let put = |numbers: &mut dyn Iterator<Item = u64>| {
        let keys = Vec::from_iter(numbers.map(random_key));
        store.write(|tx| keys.iter().try_for_each(|key| PAIRS.insert(tx, key, &[1; 150]))).unwrap();
        store.checkpoint().and_then(|()| store.stat()).unwrap().used_bytes
    };
    let (loaded, mut rng) = (put(&mut (0..10_000)), Rng::with_seed(1));
    let most = (0..60).map(|_| put(&mut (0..100).map(|_| rng.u64(..10_000)))).max().unwrap();
    assert!(most < loaded * 3 / 2, "{most} after {loaded}");
}
