//! Damage in the middle of a log is not taken for its torn end.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use pvmem::{ErrorKind, Logging, RawRef, Store, TxOptions};
use pvmem_media::{Op, Probe};
use pvmem_sim::Chain;

use crate::support::{FullDisk, Place, media, open_reader};

/// Where each record was written.
#[derive(Default)]
struct Records(Mutex<Vec<Range<u64>>>);

impl Probe for Records {
    fn after(&self, op: &Op) {
        match op {
            Op::Write(site, range) if site.0 == "RECORD_WRITE" => {
                self.0.lock().unwrap().push(range.clone())
            }
            _ => {}
        }
    }
}

/// A checkpointed store of two counters, whose records are noted from here on.
struct Counters {
    direct: bool,
    place: Place,
    records: Arc<Records>,
    disk: Arc<FullDisk>,
    objects: [RawRef; 2],
}

impl Counters {
    fn new(direct: bool) -> (Self, Store) {
        let (records, disk) = (Arc::new(Records::default()), Arc::new(FullDisk::default()));
        let probes = Arc::new(Chain(vec![disk.clone(), records.clone()]));
        let place = Place::new(direct).with(|options| options.probe(probes));
        let store = place.open();
        let objects = store.write(|tx| Ok([tx.alloc(1)?, tx.alloc(1)?])).unwrap();
        store.checkpoint().unwrap();
        records.0.lock().unwrap().clear();
        (Self { direct, place, records, disk, objects }, store)
    }

    fn count(&self, store: &Store, which: usize, times: usize) {
        for _ in 0..times {
            store.write(|tx| tx.edit(self.objects[which], ..).map(|it| it[0] += 1)).unwrap();
        }
    }

    /// A copy of the open store, with `damage` done to record number `n`.
    fn crash(&self, n: usize, damage: impl Fn(&mut [u8])) -> Place {
        let (mut bytes, record) = (self.place.bytes(), self.records.0.lock().unwrap()[n].clone());
        damage(&mut bytes[record.start as usize..record.end as usize]);
        let copy = Place::new(self.direct);
        copy.set_bytes(&bytes);
        copy
    }

    fn assert_refused(&self, records: Range<usize>) {
        for (n, damage) in records.flat_map(|n| DAMAGE.map(|damage| (n, damage))) {
            let copy = self.crash(n, damage);
            let before = copy.bytes();
            for outcome in [copy.open_reader(), copy.try_open()] {
                let error = outcome.expect_err(&format!("the loss of record {n} went unseen"));
                assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
            }
            assert!(copy.bytes() == before);
        }
    }
}

const DAMAGE: [fn(&mut [u8]); 3] = [
    |record| record.fill(0),
    |record| record[8] ^= 1,
    |record| record[usize::from(record[8]) - 1] ^= 1,
];

#[test]
fn only_the_last_record_can_be_taken_for_torn() {
    for direct in media() {
        let (counters, store) = Counters::new(direct);
        counters.count(&store, 0, 20);
        counters.assert_refused(0..19);
        for damage in DAMAGE {
            let store = counters.crash(19, damage).open();
            assert_eq!(store.read(|tx| Ok(tx.load(counters.objects[0], ..)?[0])).unwrap(), 19);
        }
    }
}

#[test]
fn a_last_record_that_is_damaged_in_any_byte_is_reported_as_dropped() {
    /// Its header, and a write of one byte.
    const LEN: usize = 32 + 8 + 1;
    for direct in media() {
        let (counters, store) = Counters::new(direct);
        counters.count(&store, 0, 3);
        let dropped = |store: Store| {
            let (stat, report) = (store.stat().unwrap(), store.check().unwrap());
            assert!(report.is_sound() && report.dropped_records == stat.dropped_records);
            (store.dropped_at_open(), stat.dropped_records)
        };
        assert_eq!(dropped(counters.crash(2, |_| {}).open()), (0, 0));
        for byte in 0..LEN {
            let copy = counters.crash(2, |record| record[byte] ^= 0x90);
            assert_eq!(dropped(copy.open_reader().unwrap()), (1, 1), "byte {byte}");
            assert_eq!(dropped(copy.open()), (1, 1), "byte {byte}");
            assert_eq!(dropped(copy.open_reader().unwrap()), (0, 1), "byte {byte}");
        }
    }
}

#[test]
fn a_record_that_a_live_writer_has_not_finished_is_not_reported() {
    let (counters, store) = Counters::new(false);
    counters.count(&store, 0, 1);
    let file = std::fs::File::options().write(true).open(&counters.place.path).unwrap();
    file.write_all_at(&[0xFF], counters.records.0.lock().unwrap()[0].start).unwrap();
    assert_eq!(counters.place.open_reader().unwrap().dropped_at_open(), 0);
}

#[test]
fn the_last_record_of_an_idle_thread_is_in_the_middle_of_the_log() {
    for direct in media() {
        let (counters, store) = Counters::new(direct);
        counters.count(&store, 0, 5);
        std::thread::scope(|scope| drop(scope.spawn(|| counters.count(&store, 1, 5))));
        counters.assert_refused(0..9);
    }
}

#[test]
fn the_last_record_of_an_earlier_writer_is_in_the_middle_of_the_log() {
    let (counters, store) = Counters::new(false);
    let _holds_checkpoints_off = open_reader(&counters.place.path).unwrap().snapshot().unwrap();
    counters.disk.is_on.store(true, Relaxed);
    counters.count(&store, 0, 5);
    store.close().unwrap();
    let store = counters.place.open();
    counters.count(&store, 1, 5);
    let records = counters.records.0.lock().unwrap().clone();
    assert!(records.is_sorted_by(|one, next| one.end <= next.start), "the log was emptied");
    counters.assert_refused(0..records.len() - 1);
}

#[test]
fn an_undo_abort_does_not_put_later_commits_before_earlier_ones() {
    let (counters, store) = Counters::new(true);
    let [idle, busy] = counters.objects;
    counters.count(&store, 1, 50);
    let in_another_lane = || {
        let mut tx = store.begin(TxOptions::new().logging(Logging::Undo)).unwrap();
        tx.edit(idle, ..).unwrap();
        // This takes the lock after the transaction's last record.
        tx.free(busy).unwrap();
        drop(tx);
        counters.count(&store, 1, 1);
    };
    std::thread::scope(|scope| drop(scope.spawn(in_another_lane)));
    let recovered = counters.crash(0, |_| {}).open();
    assert_eq!(recovered.read(|tx| Ok(tx.load(busy, ..)?[0])).unwrap(), 51);
}
