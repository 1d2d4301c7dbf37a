//! Running out of memory or of addresses is an error, and the store stays usable.

use pvmem::{ErrorKind, Logging, MAX_TRANSACTION_SIZE, Options, Result, Store, Tx, TxOptions};
use rustix::process::{Resource, getrlimit};

use crate::child;
use crate::process::limit;
use crate::support::Place;

/// A line of /proc/self/status, in bytes.
pub fn status(key: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
}

/// One step, given how many came before it.
type Work<'a> = &'a dyn Fn(&mut Tx<'_>, usize) -> Result<()>;

fn repeat(tx: &mut Tx<'_>, step: Work<'_>) -> ErrorKind {
    (0..).find_map(|count| step(tx, count).err()).unwrap().kind()
}

fn assert_usable(store: &Store) {
    store.write(|tx| tx.put("after", [1; 100_000])).unwrap();
    assert_eq!(store.check().unwrap().problems, []);
}

/// Each kind of work goes on until it is refused, and then tries to commit what it has.
fn exhaust_memory(direct: bool, logging: Logging) {
    const LARGE: usize = 24 << 20;
    child::alone(|| {
        let place = Place::new(direct).with(|options| options.logging(logging));
        let store = place.open();
        let large = store.write(|tx| tx.alloc(LARGE)).unwrap();
        limit(Resource::Data, status("VmData:") + LARGE as u64 * 2);
        let works: [Work<'_>; 4] = [
            &|tx, _| tx.edit(large, ..).map(drop).and_then(|()| tx.alloc(8000).map(drop)),
            &|tx, _| tx.begin_savepoint().and_then(|()| tx.edit(large, ..1 << 20).map(drop)),
            &|tx, count| tx.overwrite(large, count * 2 % LARGE, &[1]),
            &|tx, _| tx.alloc(16).map(drop),
        ];
        for work in works {
            let mut tx = store.begin(TxOptions::new()).unwrap();
            assert_eq!(repeat(&mut tx, work), ErrorKind::Full);
            assert!(tx.commit().err().is_none_or(|error| error.kind() == ErrorKind::Full));
            assert_usable(&store);
        }
        store.close().unwrap();
        limit(Resource::Data, u64::MAX);
        assert_usable(&place.open());
    });
}

#[test]
fn memory_runs_out_on_a_file() {
    exhaust_memory(false, Logging::Wal);
}

#[test]
fn memory_runs_out_on_a_direct_medium() {
    exhaust_memory(true, Logging::Wal);
}

#[test]
fn memory_runs_out_under_undo() {
    exhaust_memory(true, Logging::Undo);
}

#[test]
fn a_store_far_larger_than_the_limit_on_data_opens_and_changes_and_loads_a_table() {
    const PAIRS: pvmem::Table<u64, [u8]> = pvmem::Table::new("pairs");
    const LARGE: usize = 200 << 20;
    child::alone(|| {
        let place = Place::new(false).with(|it| it.durability(pvmem::Durability::Buffered));
        let large = place.open().write(|tx| tx.alloc(LARGE)).unwrap();
        limit(Resource::Data, status("VmData:") + (40 << 20));
        let store = place.open();
        let pages = (0..LARGE).step_by(LARGE / 20_000 / 4096 * 4096);
        for (at, logging) in pages.clone().zip([Logging::Wal, Logging::Undo].into_iter().cycle()) {
            let snapshot = (at % 7 == 0).then(|| store.snapshot().unwrap());
            store
                .write_with(TxOptions::new().logging(logging), |tx| tx.overwrite(large, at, &[7]))
                .unwrap();
            assert!(snapshot.is_none_or(|it| it.load(large, at..=at).unwrap() == [0]));
        }
        let keys = (0..120_000u64).map(|n| n.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        store
            .write(|tx| keys.clone().try_for_each(|key| PAIRS.insert(tx, key, &[1; 900])))
            .unwrap();
        store.write(|tx| tx.overwrite(large, 1, &[8])).unwrap();
        let reader = place.open_reader().unwrap().snapshot().unwrap();
        assert!(pages.into_iter().all(|at| reader.load(large, at..=at).unwrap() == [7]));
        assert_eq!(
            (reader.load(large, ..2).unwrap(), PAIRS.len(&reader).unwrap()),
            (&[7, 8][..], 120_000)
        );
    });
}

#[test]
fn a_transaction_is_refused_before_its_memory_is_much_past_the_limit() {
    child::alone(|| {
        let place = Place::new(false);
        let store = place.open();
        let mut tx = store.begin(TxOptions::new()).unwrap();
        // Small objects cost the most memory for each byte that is logged.
        assert_eq!(repeat(&mut tx, &|tx, _| tx.alloc(16).map(drop)), ErrorKind::TooLarge);
        let peak = status("VmHWM:");
        assert!((MAX_TRANSACTION_SIZE..MAX_TRANSACTION_SIZE / 3 * 4).contains(&peak), "{peak}");
        drop(tx);
        assert!(status("VmRSS:") < 100 << 20);
        assert_usable(&store);
    });
}

#[test]
fn a_thousand_stores_open_and_grow_and_running_out_of_addresses_is_an_error() {
    child::alone(|| {
        limit(Resource::Nofile, getrlimit(Resource::Nofile).maximum.unwrap_or(1 << 20));
        // All the addresses that there are, those of 39 bits, and too few.
        for (addresses, expected) in
            [(u64::MAX, 1000..1001), (1 << 39, 1000..1001), (1 << 30, 5..1000)]
        {
            limit(Resource::As, addresses);
            let dir = tempfile::tempdir_in("/dev/shm").unwrap();
            let open = |number| Options::new().open(dir.path().join(format!("{number}")));
            let full = |error: &pvmem::Error| assert_eq!(error.kind(), ErrorKind::Full, "{error}");
            let stores: Vec<Store> =
                (0..1000).map_while(|n| open(n).inspect_err(full).ok()).collect();
            assert!(expected.contains(&stores.len()), "{} of {addresses}", stores.len());
            if stores.len() == 1000 {
                for store in stores.iter().skip(99).step_by(100) {
                    store.write(|tx| tx.alloc(16 << 20).and_then(|large| tx.free(large))).unwrap();
                }
            }
        }
    });
}
