//! Relaxed commits: what a crash keeps, and what closes an epoch.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pvmem::{Durability, Logging, Medium, Store, TxOptions};
use pvmem_sim::{Cut, Recorder};

use crate::bank::{Bank, Counts, TELLERS, inspect};
use crate::rig::{MEDIA, Scratch, full_size, miniature, sound};

/// What the tellers know of the order of their transfers.
#[derive(Default)]
struct Witness {
    recorder: Arc<Recorder>,
    returned: [AtomicI64; TELLERS],
    /// For each transfer of each teller, the transfers that had returned when it began.
    before: Mutex<[Vec<Counts>; TELLERS]>,
    /// For each acknowledgement, the transfers that were durable by then.
    durable: Mutex<Vec<Counts>>,
}

fn covers(more: &Counts, less: &Counts) -> bool {
    more.iter().zip(less).all(|(more, less)| more >= less)
}

impl Witness {
    fn returned(&self) -> Counts {
        self.returned.each_ref().map(|count| count.load(SeqCst))
    }

    fn acknowledge(&self, counts: Counts) {
        let mut durable = self.durable.lock().unwrap();
        let known = durable.last().copied().unwrap_or_default();
        durable.push(std::array::from_fn(|teller| known[teller].max(counts[teller])));
        self.recorder.acknowledge();
    }

    fn teller(&self, store: &Store, teller: usize, seed: u64) {
        let (bank, mut rng) = (Bank::of(store), fastrand::Rng::with_seed(seed));
        for _ in 0..20 {
            let mut before = self.returned();
            self.before.lock().unwrap()[teller].push(before);
            let logging = if rng.u8(..8) == 0 { Logging::Undo } else { Logging::Wal };
            let (options, choice) = (TxOptions::new().logging(logging), rng.u8(..24));
            let options = match choice {
                0 => options.durability(Durability::Durable),
                1..=6 => options.durability(Durability::Relaxed),
                _ => options,
            };
            if choice == 7 {
                let mut aborted = store.begin(options).unwrap();
                let _conflict = bank.transfer(&mut aborted, teller);
            }
            before[teller] = store.write_with(options, |tx| bank.transfer(tx, teller)).unwrap();
            self.returned[teller].store(before[teller], SeqCst);
            match choice {
                0 => self.acknowledge(before),
                8 => store.sync().map(|()| self.acknowledge(before)).unwrap(),
                9..=12 => {
                    let relax_over = [None, Some(1024), Some(0), Some(0)][rng.usize(..4)];
                    store.set_savings(rng.bool(), relax_over);
                }
                _ => {}
            }
            std::thread::yield_now();
        }
    }

    fn verify(&self, cut: &Cut, counts: &Counts) {
        if let Some(last) = (cut.acknowledged() as usize).checked_sub(1) {
            let durable = self.durable.lock().unwrap()[last];
            assert!(covers(counts, &durable), "{counts:?} lacks some of {durable:?}");
        }
        for (before, &count) in self.before.lock().unwrap().iter().zip(counts) {
            let earlier = before[..count as usize].last().copied().unwrap_or_default();
            assert!(covers(counts, &earlier), "{counts:?} is no prefix: it lacks {earlier:?}");
        }
    }
}

#[test]
fn with_threads_and_random_levels_a_crash_keeps_a_prefix_and_every_closed_epoch() {
    for medium in MEDIA {
        let mut images = 0;
        for round in 0..6 {
            let (scratch, options) = (Scratch::new(), miniature(medium));
            let open = || options.open(&scratch.path).unwrap();
            Bank::found(&open());
            let witness = Witness::default();
            let epoch = if round % 2 == 0 { Duration::MAX } else { Duration::from_millis(3) };
            let recorded = options.clone().epoch(epoch).probe(witness.recorder.clone());
            let store = recorded.open(&scratch.path).unwrap();
            std::thread::scope(|scope| {
                for teller in 0..TELLERS {
                    let (store, witness) = (&store, &witness);
                    scope.spawn(move || witness.teller(store, teller, round << 8 | teller as u64));
                }
            });
            store.close().unwrap();
            witness.acknowledge(witness.returned());

            for (seed, cut) in (round << 32..).zip(witness.recorder.take_cuts()) {
                for image in cut.images(seed).take(3) {
                    image.write_to(&scratch.path).unwrap();
                    witness.verify(&cut, &inspect(&open()));
                    images += 1;
                }
            }
        }
        assert!(images >= 500, "only {images} images on the {medium} medium");
    }
}

/// Makes a relaxed put, does `then`, and says whether every power cut afterwards keeps the put.
fn is_kept(medium: Medium, epoch: Duration, then: impl FnOnce(&Store, &Recorder)) -> bool {
    let (scratch, crashed, recorder) = (Scratch::new(), Scratch::new(), Arc::new(Recorder::new()));
    let options = miniature(medium).durability(Durability::Relaxed);
    let store = options.clone().epoch(epoch).probe(recorder.clone()).open(&scratch.path).unwrap();
    store.write(|tx| tx.put("name", "old")).and_then(|()| store.sync()).unwrap();
    store.write(|tx| tx.put("name", "new")).unwrap();
    then(&store, &recorder);
    let cut = recorder.take_cuts().pop().unwrap();
    cut.images(0).take(8).all(|image| {
        image.write_to(&crashed.path).unwrap();
        let store = options.open(&crashed.path).unwrap();
        sound(&store).unwrap();
        store.read(|tx| Ok(tx.get("name")? == Some(b"new"))).unwrap()
    })
}

#[test]
fn sync_and_any_durable_commit_close_an_epoch_and_an_abort_does_not() {
    let durable = TxOptions::new().durability(Durability::Durable);
    for medium in MEDIA {
        let after = |then: &dyn Fn(&Store) -> pvmem::Result<()>| {
            is_kept(medium, Duration::MAX, |store, _| then(store).unwrap())
        };
        assert!(!after(&|_| Ok(())));
        assert!(!after(&|store| store.begin(durable)?.put("name", "bad")));
        assert!(after(&Store::sync));
        assert!(after(&|store| store.write_with(durable, |tx| tx.alloc(8).map(drop))));
        assert!(after(&|store| store.begin(durable)?.commit()));
    }
}

#[test]
fn an_unlogged_object_and_what_is_persisted_in_it_never_wait_for_an_epoch() {
    let after = |then: &dyn Fn(&Store)| is_kept(Medium::Direct, Duration::MAX, |s, _| then(s));
    let alloc = |store: &Store| store.write(|tx| tx.alloc_unlogged(1)).unwrap().1;
    assert!(after(&|store| _ = alloc(store)));
    assert!(after(&|store| {
        store.write(|tx| tx.put("name", "bad")).unwrap();
        let data = alloc(store);
        store.write(|tx| tx.put("name", "new")).and_then(|()| store.persist(data, 1)).unwrap();
    }));
}

#[test]
fn a_timer_closes_an_idle_epoch() {
    for medium in MEDIA {
        let is_closed = |tries: u32| {
            let idle = Duration::from_millis(1 << tries);
            is_kept(medium, Duration::from_millis(1), |_, _| std::thread::sleep(idle))
        };
        assert!((2..14).any(is_closed), "on the {medium} medium");
    }
}

#[test]
fn a_relaxed_commit_beside_an_open_undo_transaction_neither_waits_nor_loses_anything() {
    let (scratch, options) = (Scratch::new(), full_size(Medium::Direct));
    let store = options.open(&scratch.path).unwrap();
    store.set_savings(false, Some(0));
    let [one, other] = [(); 2].map(|()| store.write(|tx| tx.alloc(8)).unwrap());
    store.sync().unwrap();
    let in_place = TxOptions::new().logging(Logging::Undo).durability(Durability::Durable);
    let mut open = store.begin(in_place).unwrap();
    open.overwrite(one, 0, &[1; 8]).unwrap();
    std::thread::scope(|scope| {
        scope
            .spawn(|| store.write(|tx| tx.overwrite(other, 0, &[2; 8])).and(store.sync()).unwrap());
    });
    drop(open);
    let found = store.read(|tx| Ok([tx.load(one, ..)?[0], tx.load(other, ..)?[0]]));
    assert_eq!(found.unwrap(), [0, 2]);
}
