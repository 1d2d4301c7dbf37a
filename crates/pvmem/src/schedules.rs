//! The locks, snapshots and the order of commits, under many interleavings that shuttle chooses.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use shuttle::rand::Rng;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread;

use crate::format::Offset;
use crate::lock::Locks;
use crate::{Logging, Options, RawRef, ReadTx, Result, Store, TxOptions};

/// Shuttle fails a schedule that deadlocks or does not end.
fn explore(schedules: usize, test: impl Fn() + Clone + Send + Sync + 'static) {
    let config = || {
        let mut config = shuttle::Config::new();
        (config.stack_size, config.silence_warnings) = (1 << 20, true);
        config.failure_persistence = shuttle::FailurePersistence::None;
        config
    };
    shuttle::Runner::new(RandomScheduler::new_from_seed(1, schedules), config()).run(test.clone());
    shuttle::Runner::new(PctScheduler::new_from_seed(2, 4, schedules), config()).run(test);
}

fn random(below: usize) -> usize {
    shuttle::rand::thread_rng().gen_range(0..below)
}

fn in_threads(count: usize, work: impl Fn() + Clone + Send + 'static) {
    let threads: Vec<_> = (0..count).map(|_| thread::spawn(work.clone())).collect();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn locks_exclude_and_no_transaction_deadlocks_or_starves() {
    const WRITING: i32 = 1000;
    explore(1500, || {
        let locks = Arc::new(Locks::new(8).unwrap());
        let users: Arc<[AtomicI32; 3]> = Arc::default();
        in_threads(4, move || {
            let mut held = locks.new_held();
            for _transaction in 0..2 {
                let steps: Vec<_> = (0..3).map(|_| (random(3), random(2) == 0)).collect();
                let exclusive = random(5) == 0;
                let mut attempt = || {
                    let mut mine = [0; 3];
                    locks.begin(&mut held, exclusive);
                    let won = steps.iter().all(|&(object, write)| {
                        let at = Offset(64 * object as u64);
                        let locked = match write {
                            true => locks.write(&mut held, at).is_ok(),
                            false => locks.read(&mut held, at).is_ok(),
                        };
                        if locked {
                            let now = mine[object].max(if write { WRITING } else { 1 });
                            let others =
                                users[object].fetch_add(now - mine[object], Relaxed) - mine[object];
                            assert!(others < if now == WRITING { 1 } else { WRITING });
                            mine[object] = now;
                        }
                        locked
                    });
                    thread::yield_now();
                    users
                        .iter()
                        .zip(mine)
                        .for_each(|(users, mine)| _ = users.fetch_sub(mine, Relaxed));
                    locks.release(&mut held, None);
                    won
                };
                // It can lose three times before it waits, and then once to each of the others.
                assert!((0..if exclusive { 1 } else { 3 + 6 + 1 }).any(|_| attempt()));
            }
        });
    });
}

/// Each cell holds a count, and a reference to an object that repeats it.
fn counts(tx: &ReadTx<'_>, cells: &[RawRef]) -> Result<Vec<u64>> {
    let count = |&cell| {
        let [count, echo]: [u64; 2] = bytemuck::pod_read_unaligned(tx.load(cell, ..)?);
        if count > 0 {
            assert_eq!(tx.load(RawRef::from_bits(echo), ..8)?, count.to_le_bytes());
        }
        Ok(count)
    };
    cells.iter().map(count).collect()
}

fn increment_two(store: &Store, cells: &[RawRef]) {
    let logging = [Logging::Wal, Logging::Undo][random(2)];
    let (picks, len) = ([random(cells.len()), random(cells.len())], [8, 2000, 9000][random(3)]);
    let outcome: Result<()> = store.write_with(TxOptions::new().logging(logging), |tx| {
        for cell in picks.map(|pick| cells[pick]) {
            let [count, old]: [u64; 2] = bytemuck::pod_read_unaligned(tx.load(cell, ..)?);
            let echo = tx.alloc_from(&(count + 1).to_le_bytes().repeat(len / 8))?;
            tx.edit(cell, ..)?.copy_from_slice(bytemuck::bytes_of(&[count + 1, echo.to_bits()]));
            if count > 0 {
                tx.free(RawRef::from_bits(old))?;
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

/// A reader sees whole commits, all that had returned, and bytes that stay as they were.
#[test]
fn snapshots_are_whole_current_and_unchanging() {
    for direct in [true, false] {
        explore(300, move || {
            let dir = tempfile::tempdir_in("/dev/shm").unwrap();
            let options = Options::new().miniature(random(1000) as u64).force_pmem(direct);
            let store = Arc::new(options.open(dir.path().join("store")).unwrap());
            let cells = store.write(|tx| Ok([tx.alloc(16)?, tx.alloc(16)?])).unwrap();
            let (returned, roles) = (Arc::new(AtomicI32::new(0)), Arc::new(AtomicI32::new(0)));
            in_threads(5, move || {
                let is_writer = roles.fetch_add(1, Relaxed) < 2;
                for _ in 0..2 {
                    if is_writer {
                        increment_two(&store, &cells);
                        returned.fetch_add(2, Relaxed);
                        (random(3) == 0).then(|| store.checkpoint().unwrap());
                        continue;
                    }
                    (0..random(60)).for_each(|_| thread::yield_now());
                    let least = returned.load(Relaxed) as u64;
                    let tx = store.snapshot().unwrap();
                    let (lent, seen) =
                        (tx.load(cells[0], ..).unwrap(), counts(&tx, &cells).unwrap());
                    let (copy, sum) = (lent.to_vec(), seen.iter().sum::<u64>());
                    assert!(sum % 2 == 0 && sum >= least);
                    (0..random(30)).for_each(|_| thread::yield_now());
                    assert_eq!((lent, counts(&tx, &cells).unwrap()), (&copy[..], seen));
                }
            });
        });
    }
}

/// Replay starts from homes that may hold the newest bytes, so a wrong order brings old ones back.
#[test]
fn replay_orders_the_lanes_as_the_commits_were_ordered() {
    const THREADS: usize = 3;
    const EACH: u64 = 3;
    for direct in [true, false] {
        explore(150, move || {
            let dir = tempfile::tempdir_in("/dev/shm").unwrap();
            let options = Options::new().miniature(random(1000) as u64).force_pmem(direct);
            let store = Arc::new(options.open(dir.path().join("live")).unwrap());
            let cells =
                store.write(|tx| Ok([tx.alloc(16)?, tx.alloc(16)?, tx.alloc(16)?])).unwrap();
            let shared = store.clone();
            in_threads(THREADS, move || {
                for _ in 0..EACH {
                    increment_two(&shared, &cells);
                    let seen = shared.read(|tx| counts(tx, &cells)).unwrap();
                    assert_eq!(seen.iter().sum::<u64>() % 2, 0);
                }
            });
            let live = store.read(|tx| counts(tx, &cells)).unwrap();
            assert_eq!(live.iter().sum::<u64>(), 2 * EACH * THREADS as u64);

            std::fs::copy(store.path(), dir.path().join("crashed")).unwrap();
            let recovered = options.open(dir.path().join("crashed")).unwrap();
            assert_eq!(recovered.read(|tx| counts(tx, &cells)).unwrap(), live);
            assert_eq!(recovered.check().unwrap().problems, []);
        });
    }
}
