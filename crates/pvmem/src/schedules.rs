//! The locks, snapshots and the order of commits, under many interleavings that shuttle chooses.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use shuttle::rand::Rng;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread;

use crate::format::Offset;
use crate::lock::Locks;
use crate::sync::{OMITTED, Step};
use crate::{
    Durability, Error, ErrorKind, Logging, Options, RawRef, ReadTx, Result, Store, TxOptions,
};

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
        let locks = Arc::new(Locks::new(8, 1 + random(2) as u64).unwrap());
        let users: Arc<[AtomicI32; 3]> = Arc::default();
        in_threads(2 + random(3), move || {
            (0..random(60)).for_each(|_| thread::yield_now());
            let mut held = locks.new_held();
            for _transaction in 0..3 {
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

/// Two writers and three readers on one store. Each of its two cells holds a count, and a reference to
/// an object that repeats it.
struct History {
    store: Store,
    options: Options,
    cells: [RawRef; 2],
    relaxes: bool,
    /// The sum of the counts, after the commits that have returned.
    returned: AtomicI32,
    roles: AtomicI32,
}

#[derive(Clone, Copy, Debug)]
enum Setting {
    File,
    Direct,
    /// On the direct medium, with most commits relaxed.
    Epochs,
}

std::thread_local! {
    /// The first broken promise of this test. All of shuttle's threads are one real thread.
    static BROKEN: RefCell<Option<Error>> = const { RefCell::new(None) };
}

fn ensure(holds: bool, promise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::Damaged, format!("not true: {promise}"))) }
}

fn note(outcome: Result<()>) {
    BROKEN.with_borrow_mut(|first| *first = first.take().or(outcome.err()));
}

impl History {
    /// Runs many, and returns the first promise that one of them breaks.
    fn explore(setting: Setting, schedules: usize) -> Option<Error> {
        explore(schedules, move || {
            if BROKEN.with_borrow(Option::is_some) {
                // A scheduler refuses a run that has no choice in it.
                return in_threads(2, thread::yield_now);
            }
            let dir = tempfile::tempdir_in("/dev/shm").unwrap();
            let options = Options::new().miniature(random(1000) as u64).epoch(Duration::MAX);
            let options = options.force_pmem(!matches!(setting, Setting::File));
            let store = options.open(dir.path().join("live")).unwrap();
            let cells = store.write(|tx| Ok([tx.alloc(16)?, tx.alloc(16)?])).unwrap();
            let (relaxes, (returned, roles)) =
                (matches!(setting, Setting::Epochs), Default::default());
            let history = Arc::new(Self { store, options, cells, relaxes, returned, roles });
            if relaxes && random(16) == 0 {
                return note(history.follow_a_long_epoch());
            }
            let shared = history.clone();
            in_threads(5, move || {
                let act =
                    if shared.roles.fetch_add(1, Relaxed) < 2 { Self::write } else { Self::read };
                note((0..2).try_for_each(|_| act(&shared)));
            });
            note(history.finish());
        });
        BROKEN.take()
    }

    /// An epoch's record has a far greater stamp than the lock of the first cell. A commit in another
    /// lane then changes that cell.
    fn follow_a_long_epoch(self: Arc<Self>) -> Result<()> {
        let relaxed = TxOptions::new().durability(Durability::Relaxed);
        for cell in [0, 1, 1, 1, 1].map(|pick| self.cells[pick]) {
            self.store.write_with(relaxed, |tx| tx.overwrite(cell, 8, &[1; 8]))?;
        }
        self.store.sync()?;
        let (shared, cell) = (self.clone(), self.cells[0]);
        in_threads(2, move || note(shared.store.write(|tx| tx.overwrite(cell, 8, &[2; 8]))));
        let is_later = self.crashed()?.read(|tx| Ok(tx.load(cell, 8..)? == [2; 8]))?;
        ensure(is_later, "replay puts a commit after the epoch that it followed")
    }

    fn counts(&self, tx: &ReadTx<'_>) -> Result<[u64; 2]> {
        let count = |cell| {
            let [count, echo]: [u64; 2] = bytemuck::pod_read_unaligned(tx.load(cell, ..)?);
            let is_echoed =
                count == 0 || tx.load(RawRef::from_bits(echo), ..8)? == count.to_le_bytes();
            ensure(is_echoed, "an object stays while it can be reached").map(|()| count)
        };
        let counts = [count(self.cells[0])?, count(self.cells[1])?];
        ensure((counts[0] + counts[1]) % 2 == 0, "a commit is whole or absent").map(|()| counts)
    }

    /// What would be left if the process died now.
    fn crashed(&self) -> Result<Store> {
        let path = self.store.path().with_extension(format!("{:?}", thread::current().id()));
        std::fs::copy(self.store.path(), &path)?;
        let recovered = self.options.clone().read_only(true).open(path)?;
        let problems = recovered.check()?.problems;
        ensure(
            problems.is_empty(),
            &format!("a crash leaves a sound store, without {problems:?}"),
        )?;
        Ok(recovered)
    }

    fn recover(&self) -> Result<[u64; 2]> {
        self.crashed()?.read(|tx| self.counts(tx))
    }

    fn write(&self) -> Result<()> {
        let durability =
            if self.relaxes && random(3) > 0 { Durability::Relaxed } else { Durability::Durable };
        let options = TxOptions::new()
            .logging([Logging::Wal, Logging::Undo][random(2)])
            .durability(durability);
        let (picks, len) = ([random(2), random(2)], [8, 2000, 9000][random(3)]);
        self.store.write_with(options, |tx| {
            picks.map(|pick| self.cells[pick]).into_iter().try_for_each(|cell| {
                let [count, old]: [u64; 2] = bytemuck::pod_read_unaligned(tx.load(cell, ..)?);
                let echo = tx.alloc_from(&(count + 1).to_le_bytes().repeat(len / 8))?;
                tx.edit(cell, ..)?
                    .copy_from_slice(bytemuck::bytes_of(&[count + 1, echo.to_bits()]));
                if count > 0 { tx.free(RawRef::from_bits(old)) } else { Ok(()) }
            })
        })?;
        self.returned.fetch_add(2, Relaxed);
        if random(4) == 0 { self.store.checkpoint() } else { Ok(()) }
    }

    fn read(&self) -> Result<()> {
        (0..random(120)).for_each(|_| thread::yield_now());
        let (least, tx) = (self.returned.load(Relaxed) as u64, self.store.snapshot()?);
        let (lent, seen) = (tx.load(self.cells[0], ..)?, self.counts(&tx)?);
        let (copy, sum) = (lent.to_vec(), seen[0] + seen[1]);
        ensure(sum >= least, "a snapshot has every commit that had returned")?;
        if random(8) == 0 {
            let left = self.recover()?;
            ensure(
                self.relaxes || left[0] + left[1] >= sum,
                "it has none that a crash could lose",
            )?;
        }
        (0..random(120)).for_each(|_| thread::yield_now());
        let newest = self
            .store
            .read(|now| self.counts(now).and(now.load(self.cells[0], ..).map(<[u8]>::to_vec)))?;
        let echo = RawRef::from_bits(bytemuck::pod_read_unaligned(&newest[8..]));
        ensure(newest == copy || tx.load(echo, ..).is_err(), "it has no later object")?;
        ensure((lent, self.counts(&tx)?) == (&copy[..], seen), "a snapshot never changes")
    }

    /// Replay starts from homes that may hold the newest bytes, so a wrong order brings old ones back.
    fn finish(&self) -> Result<()> {
        self.store.sync()?;
        let live = self.store.read(|tx| self.counts(tx))?;
        ensure(live[0] + live[1] == 8, "no update is lost")?;
        ensure(self.recover()? == live, "replay orders the records as the commits were ordered")
    }
}

#[test]
fn snapshots_are_whole_current_and_unchanging_and_replay_keeps_the_order() {
    for setting in [Setting::File, Setting::Direct, Setting::Epochs] {
        let broken = History::explore(setting, 200);
        assert!(broken.is_none(), "{setting:?}: {broken:?}");
    }
}

#[test]
fn leaving_out_each_wait_in_turn_breaks_a_promise() {
    use Setting::{Direct, Epochs, File};
    let steps = [
        (Step::LookAtGates, Direct),
        (Step::WaitForGates, Direct),
        (Step::CollectOldBytes, Direct),
        (Step::RereadClock, Direct),
        (Step::LookForNewSlabs, Direct),
        (Step::LookForSnapshots, Direct),
        (Step::LookForVersions, Direct),
        (Step::WaitForOlderSnapshots, Direct),
        (Step::WaitForEpoch, Epochs),
        (Step::HideUntilSynced, File),
        (Step::WaitForReachable, Direct),
        (Step::CloseEpochFirst, Epochs),
        (Step::FollowEpochStamp, Epochs),
    ];
    let is_needless = |&(step, setting): &(Step, Setting)| {
        // A broken promise may trip one of the engine's own assertions first.
        let outcome = std::thread::spawn(move || {
            OMITTED.set(Some(step));
            History::explore(setting, 2000)
        });
        matches!(outcome.join(), Ok(None))
    };
    let needless = Vec::from_iter(steps.into_iter().filter(is_needless));
    assert!(needless.is_empty(), "nothing goes wrong without {needless:?}");
}
