//! Eight tellers move money while two auditors add it up.
//!
//! A teller's transfers follow from their numbers, and the store counts them, so every balance is
//! known exactly from the counts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use pvmem::{Logging, RawRef, ReadTx, Result, Store, Tx, TxOptions};
use pvmem_sim::Recorder;

use crate::rig::{MEDIA, Scratch, miniature, sound};
use crate::victim::{Orders, report};

pub const TELLERS: usize = 8;
const ACCOUNTS: usize = 24;
const OPENING_BALANCE: i64 = 1000;

pub type Counts = [i64; TELLERS];

/// Each object is one number, so neighbours share cache lines and words of the slab's tables.
pub struct Bank {
    accounts: Vec<RawRef>,
    counts: Vec<RawRef>,
    receipts: Vec<RawRef>,
}

fn get(tx: &ReadTx<'_>, object: RawRef) -> Result<i64> {
    Ok(i64::from_le_bytes(tx.load(object, ..8)?.try_into().unwrap()))
}

fn update(tx: &mut Tx<'_>, object: RawRef, change: impl FnOnce(i64) -> i64) -> Result<i64> {
    let old = get(tx, object)?;
    tx.edit(object, ..)?.copy_from_slice(&change(old).to_le_bytes());
    Ok(old)
}

fn order(teller: usize, number: i64) -> (usize, usize, i64) {
    let mut rng = fastrand::Rng::with_seed((number * TELLERS as i64) as u64 + teller as u64);
    (rng.usize(..ACCOUNTS), rng.usize(..ACCOUNTS), rng.i64(1..100))
}

impl Bank {
    pub fn found(store: &Store) {
        let found = |tx: &mut Tx<'_>| {
            let mut directory = Vec::new();
            for value in [OPENING_BALANCE; ACCOUNTS].into_iter().chain([0; 2 * TELLERS]) {
                directory.extend(tx.alloc_from(&value.to_le_bytes())?.to_bits().to_le_bytes());
            }
            tx.put("directory", directory)
        };
        store.write(found).unwrap();
    }

    pub fn of(store: &Store) -> Self {
        let directory = store.read(|tx| Ok(tx.get("directory")?.unwrap().to_vec())).unwrap();
        let objects = directory.as_chunks().0.iter().map(|bits| u64::from_le_bytes(*bits));
        let mut objects = objects.map(RawRef::from_bits);
        let mut next = |count| objects.by_ref().take(count).collect();
        Self { accounts: next(ACCOUNTS), counts: next(TELLERS), receipts: next(TELLERS) }
    }

    /// Makes the teller's next transfer, replaces its receipt, and returns its new count.
    pub fn transfer(&self, tx: &mut Tx<'_>, teller: usize) -> Result<i64> {
        let number = update(tx, self.counts[teller], |count| count + 1)?;
        let (from, to, amount) = order(teller, number);
        update(tx, self.accounts[from], |balance| balance - amount)?;
        let receipt = tx.alloc_from(&receipt(teller, number))?;
        let old = update(tx, self.receipts[teller], |_| receipt.to_bits() as i64)?;
        if old != 0 {
            tx.free(RawRef::from_bits(old as u64))?;
        }
        update(tx, self.accounts[to], |balance| balance + amount)?;
        Ok(number + 1)
    }

    pub fn audit(&self, tx: &ReadTx<'_>) -> Result<Counts> {
        let read =
            |objects: &[RawRef]| objects.iter().map(|o| get(tx, *o)).collect::<Result<Vec<_>>>();
        let (balances, counts) = (read(&self.accounts)?, read(&self.counts)?);
        assert_eq!(balances.iter().sum::<i64>(), OPENING_BALANCE * ACCOUNTS as i64);
        let mut expected = [OPENING_BALANCE; ACCOUNTS];
        for (teller, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            for (from, to, amount) in (0..count).map(|number| order(teller, number)) {
                expected[from] -= amount;
                expected[to] += amount;
            }
            let kept = RawRef::from_bits(get(tx, self.receipts[teller])? as u64);
            assert!(tx.load(kept, ..)? == receipt(teller, count - 1));
        }
        assert_eq!(balances, expected);
        Ok(counts.try_into().unwrap())
    }

    /// `acknowledge` hears of each teller's count that a commit returned or an auditor saw.
    fn trade(&self, store: &Store, transfers: usize, acknowledge: impl Fn(usize, i64) + Sync) {
        let (closed, acknowledge) = (&AtomicBool::new(false), &acknowledge);
        let teller = |teller: usize| {
            for turn in 0..transfers {
                let logging = [Logging::Wal, Logging::Undo][(teller + turn / 3) % 2];
                let options = TxOptions::new().logging(logging);
                acknowledge(
                    teller,
                    store.write_with(options, |tx| self.transfer(tx, teller)).unwrap(),
                );
            }
        };
        let auditor = || loop {
            let counts = store.read(|tx| self.audit(tx)).unwrap();
            counts.into_iter().enumerate().for_each(|(teller, count)| acknowledge(teller, count));
            if closed.load(Ordering::Relaxed) {
                break;
            }
            std::thread::yield_now();
        };
        std::thread::scope(|scope| {
            let _auditors = [scope.spawn(auditor), scope.spawn(auditor)];
            let tellers: Vec<_> = (0..TELLERS).map(|n| scope.spawn(move || teller(n))).collect();
            let failures = tellers.into_iter().filter_map(|teller| teller.join().err()).count();
            closed.store(true, Ordering::Relaxed);
            assert_eq!(failures, 0);
        });
    }
}

/// Now and then it is large, and so written outside the log.
fn receipt(teller: usize, number: i64) -> Vec<u8> {
    vec![teller as u8 ^ number as u8; if number % 7 == 6 { 9000 } else { 40 }]
}

fn verify(store: &Store, acknowledged: &Counts) -> Counts {
    let counts = inspect(store);
    for (count, acknowledged) in counts.iter().zip(acknowledged) {
        assert!([0, 1].contains(&(count - acknowledged)), "{counts:?} after {acknowledged:?}");
    }
    counts
}

/// Audits a recovered bank, and checks that it has leaked nothing.
pub fn inspect(store: &Store) -> Counts {
    let bank = Bank::of(store);
    let counts = store.read(|tx| bank.audit(tx)).unwrap();
    let receipts = counts.iter().filter(|count| **count > 0).count();
    assert_eq!(store.stat().unwrap().unnamed_objects as usize, ACCOUNTS + 2 * TELLERS + receipts);
    sound(store).unwrap();
    counts
}

#[test]
fn eight_tellers_lose_no_money_and_no_transfer_to_a_power_cut() {
    for medium in MEDIA {
        let (scratch, options) = (Scratch::new(), miniature(medium));
        let open = || options.open(&scratch.path).unwrap();
        Bank::found(&open());
        let (mut counts, mut images) = (Counts::default(), 0);
        // Each round goes on from a crash in the one before.
        for round in 0..3 {
            let (recorder, history) = (Arc::new(Recorder::new()), Mutex::new(vec![counts]));
            let store = options.clone().probe(recorder.clone()).open(&scratch.path).unwrap();
            Bank::of(&store).trade(&store, 15, |teller, count| {
                let mut history = history.lock().unwrap();
                let mut counts = *history.last().unwrap();
                if counts[teller] < count {
                    counts[teller] = count;
                    history.push(counts);
                    recorder.acknowledge();
                }
            });
            store.close().unwrap();

            let (cuts, history) = (recorder.take_cuts(), history.into_inner().unwrap());
            let middle = &cuts[cuts.len() / 2];
            for (seed, cut) in (round << 32..).zip(cuts.iter().chain([middle])) {
                for image in cut.images(seed).take(4) {
                    image.write_to(&scratch.path).unwrap();
                    counts = verify(&open(), &history[cut.acknowledged() as usize]);
                    images += 1;
                }
            }
        }
        assert!(images >= 200, "only {images} images on the {medium} medium");
    }
}

#[test]
fn eight_tellers_lose_no_money_and_no_transfer_to_kill_9() {
    if let Some(orders) = Orders::received() {
        let store = orders.options().open(&orders.path).unwrap();
        // A failed audit must not wait for the tellers, who never end.
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            print(panic);
            std::process::exit(1)
        }));
        let acknowledge = |teller, count| report(count as u64 * TELLERS as u64 + teller as u64);
        return Bank::of(&store).trade(&store, usize::MAX, acknowledge);
    }
    for (medium, miniature) in MEDIA.into_iter().flat_map(|m| [(m, true), (m, false)]) {
        let (scratch, mut counts) = (Scratch::new(), Counts::default());
        let mut orders = Orders { path: scratch.path.clone(), medium, miniature, seed: 0 };
        Bank::found(&orders.options().open(&orders.path).unwrap());
        while orders.seed < 15 || counts.contains(&0) {
            for heard in orders.kill_after(300) {
                let count = &mut counts[heard as usize % TELLERS];
                *count = (*count).max(heard as i64 / TELLERS as i64);
            }
            counts = verify(&orders.options().open(&orders.path).unwrap(), &counts);
            orders.seed += 1;
        }
    }
}
