//! What the samples hold from format 2 on, besides [`crate::content`].
//!
//! The committed samples were filled by this code, so what it expects must never change.

use std::fmt::Debug;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pvmem::collections::{BTreeMap, HashMap};
use pvmem::{Medium, Persist, RawTable, ReadTx, Result, Store, Table, Tx, TxOptions};

use crate::content::{bytes, word};

/// Every name and root here starts with this.
pub const PREFIX: &[u8] = b"2/";

#[derive(Clone, Copy, Debug, PartialEq, Persist)]
enum State {
    Idle,
    Waiting(Duration),
    Moved { to: (i8, f32) },
}

/// It has padding, and no `repr`.
#[derive(Clone, Copy, Debug, PartialEq, Persist)]
struct Job {
    is_urgent: bool,
    id: u64,
    state: State,
    since: Option<SystemTime>,
}

#[derive(Clone, Copy, Persist)]
struct Queue {
    next: Job,
    by_name: HashMap<str, Job>,
    by_pair: BTreeMap<(u8, i64), Option<char>>,
}

type TupleKey = (&'static str, [i16; 2], &'static [u8]);

const JOBS: Table<i64, Job> = Table::new("jobs");
const TUPLES: Table<TupleKey, (&str, u32, &[u8])> = Table::new("tuples");
const SIZED: Table<[u8], [u8]> = Table::new("sized");
const BULK: Table<u32, str> = Table::new("bulk");
const EMPTY: Table<u128, ()> = Table::new("empty");

const PAIRS: i64 = 500;
/// Empty, the last in a leaf, the first in a body, a page, and an extent.
const SIZES: [usize; 5] = [0, 1024, 1025, 4096, 70_000];
/// Enough that most of the table's pages are not logged.
const BULK_PAIRS: u32 = 3000;
const UNLOGGED: &[u8] = b"written outside any transaction";

fn job(n: i64) -> Job {
    let (length, moment) = (Duration::new(n.unsigned_abs(), 7), Duration::new(86_400, 250));
    let states = [State::Idle, State::Waiting(length), State::Moved { to: (n as i8, 0.5) }];
    let times = [None, Some(UNIX_EPOCH + moment), Some(UNIX_EPOCH - moment)];
    let kind = n.rem_euclid(3) as usize;
    Job { is_urgent: n % 2 == 0, id: n as u64, state: states[kind], since: times[kind] }
}

/// In their order, which zeros inside a part must not disturb.
const TUPLE_KEYS: [TupleKey; 4] =
    [("", [-1, 1], b""), ("a", [-300, 0], b"\0\xff"), ("a", [2, 0], b"z"), ("a\0b", [0, 0], b"\0")];

fn long_line(n: u32) -> String {
    format!("{:.<500}", word(n))
}

fn fill_home(tx: &mut Tx<'_>) -> Result<()> {
    (-PAIRS..PAIRS).step_by(2).try_for_each(|n| JOBS.insert(tx, n, job(n)))?;
    let renamed = Table::<[u8], [u8]>::new("renamed");
    SIZES.into_iter().try_for_each(|len| renamed.insert(tx, &bytes(1, len % 4097), b"replaced"))?;
    Table::<u8, u8>::new("deleted").insert(tx, 1, 2)?;
    tx.put("2/private", "mode")?;
    tx.set_mode("2/private", Some(0o640))
}

fn fill_tables(tx: &mut Tx<'_>) -> Result<()> {
    (1 - PAIRS..PAIRS + 100).step_by(2).try_for_each(|n| JOBS.insert(tx, n, job(n)))?;
    JOBS.remove_range(tx, PAIRS..)?;
    TUPLE_KEYS.into_iter().try_for_each(|key| TUPLES.insert(tx, key, (key.0, 9, key.2)))?;
    RawTable::new(b"renamed").rename(tx, SIZED.name())?;
    for len in SIZES {
        SIZED.insert(tx, &bytes(1, len % 4097), &bytes(len, len))?;
    }
    RawTable::new(b"deleted").delete(tx)?;
    EMPTY.create(tx).map(drop)
}

fn fill_root(tx: &mut Tx<'_>) -> Result<()> {
    let root = tx.root::<Queue>("2/queue")?;
    tx.write(root)?.next = job(2);
    let Queue { by_name, by_pair, .. } = *tx.read(root)?;
    by_name.insert(tx, "waiting", job(1))?;
    by_pair.insert(tx, (1, -5), Some('大'))?;
    by_pair.insert(tx, (0, 5), None).map(drop)
}

/// A file or a shared store cannot have such an object, and gets an ordinary one.
fn fill_unlogged(store: &Store) -> Result<()> {
    if store.stat()?.medium == Medium::File || store.is_shared() {
        return store.write(|tx| {
            tx.alloc_from(UNLOGGED).and_then(|object| tx.set_raw_root("2/unlogged", object, 0))
        });
    }
    let data = store.write(|tx| {
        let (object, data) = tx.alloc_unlogged(10_000)?;
        tx.set_raw_root("2/unlogged", object, 0).map(|()| data)
    })?;
    // SAFETY: the object is longer than that, it is live, and nothing else refers to its bytes.
    unsafe { data.copy_from(UNLOGGED.as_ptr(), UNLOGGED.len()) };
    store.persist(data, UNLOGGED.len())
}

/// What comes before a checkpoint, and so lies at home in a crashed sample.
pub fn fill_first(store: &Store) -> Result<()> {
    store.write(fill_home)?;
    fill_unlogged(store)
}

/// What stays in the log.
pub fn fill_rest(store: &Store) -> Result<()> {
    store.write(fill_tables)?;
    store.write(|tx| (0..BULK_PAIRS).try_for_each(|n| BULK.insert(tx, n, &long_line(n))))?;
    store.write(fill_root)?;
    (0..3).try_for_each(|n| store.append(TxOptions::new(), "2/log", format!("line {n}\n")))
}

#[track_caller]
fn same<T: PartialEq + Debug>(
    pairs: impl Iterator<Item = Result<T>>,
    expected: impl IntoIterator<Item = T>,
) -> Result<()> {
    assert_eq!(pairs.collect::<Result<Vec<_>>>()?, Vec::from_iter(expected));
    Ok(())
}

fn verify_tables(tx: &ReadTx<'_>) -> Result<()> {
    let tables = RawTable::list(tx).map(|table| table.map(|it| (it.name, it.len)));
    let lengths = [("bulk", 3000), ("empty", 0), ("jobs", 1000), ("sized", 5), ("tuples", 4)];
    same(tables, lengths.map(|(name, len)| (name.as_bytes(), len)))?;
    same(JOBS.iter(tx)?, (-PAIRS..PAIRS).map(|n| (n, job(n))))?;
    same(TUPLES.iter(tx)?, TUPLE_KEYS.map(|key| (key, (key.0, 9, key.2))))?;
    same(EMPTY.iter(tx)?, [])?;
    // A search takes the path through the inner nodes, and compares encoded keys.
    for key in TUPLE_KEYS {
        assert!(TUPLES.contains(tx, key)?, "{key:?}");
    }
    for len in SIZES {
        assert!(SIZED.get(tx, &bytes(1, len % 4097))? == Some(&bytes(len, len)), "{len} bytes");
    }
    for n in 0..BULK_PAIRS {
        assert_eq!(BULK.get(tx, n)?, Some(&*long_line(n)));
    }
    Ok(())
}

/// Reads everything.
pub fn verify(tx: &ReadTx<'_>) -> Result<()> {
    verify_tables(tx)?;
    same(tx.list(PREFIX), [&b"2/log"[..], b"2/private"])?;
    assert_eq!(tx.get("2/log")?, Some(&b"line 0\nline 1\nline 2\n"[..]));
    assert_eq!(tx.metadata("2/private")?.unwrap().mode, Some(0o640));

    same(tx.list_roots(PREFIX), [&b"2/queue"[..], b"2/unlogged"])?;
    let queue = *tx.read(tx.get_root::<Queue>("2/queue")?.expect("a root"))?;
    assert_eq!(queue.next, job(2));
    assert_eq!(queue.by_name.get(tx, "waiting")?.as_deref(), Some(&job(1)));
    let by_pair = queue.by_pair.iter(tx)?.map(|pair| pair.map(|(key, value)| (*key, *value)));
    same(by_pair, [((0, 5), None), ((1, -5), Some('大'))])?;

    let (unlogged, _) = tx.get_raw_root("2/unlogged")?.expect("a root");
    assert_eq!(tx.load(unlogged, ..UNLOGGED.len())?, UNLOGGED);
    Ok(())
}
