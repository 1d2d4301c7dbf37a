//! Promise 12: writers and readers are killed at random, and the others go on.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use fastrand::Rng;
use pvmem::{Durability, Options, ReadTx, Result, Store, Table, TxOptions};
use pvmem_media::{Op, Probe};

use crate::child::{self, Child};
use crate::place::{Place, this_program};

const ACCOUNTS: Table<u64, u64> = Table::new("accounts");
/// The key under which the commits are counted. The others hold amounts whose sum is zero.
const COMMITS: u64 = 1000;
const WRITERS: usize = 3;

/// What the object "last" holds after this many commits.
fn receipt(commits: u64) -> Vec<u8> {
    commits.to_le_bytes().repeat(1 + (commits * 7919 % 2500) as usize)
}

/// Commits a transfer, and returns how many commits there have been.
fn transfer(store: &Store, rng: &mut Rng) -> Result<u64> {
    let durability = if rng.bool() { Durability::Durable } else { Durability::Buffered };
    let (from, to, amount) = (rng.u64(..300), rng.u64(..300), rng.u64(..100));
    store.write_with(TxOptions::new().durability(durability), |tx| {
        let mut add = |key, amount: u64| -> Result<u64> {
            let sum = ACCOUNTS.get(tx, key)?.unwrap_or(0).wrapping_add(amount);
            ACCOUNTS.insert(tx, key, sum).map(|()| sum)
        };
        let commits = add(from, amount.wrapping_neg()).and(add(to, amount)).and(add(COMMITS, 1))?;
        tx.put("last", receipt(commits)).map(|()| commits)
    })
}

/// Checks the invariant, and returns how many commits `tx` has.
fn audit(tx: &ReadTx<'_>) -> u64 {
    let amounts = ACCOUNTS.range(tx, ..COMMITS).unwrap().map(|pair| pair.unwrap().1);
    assert_eq!(amounts.fold(0, u64::wrapping_add), 0);
    let commits = ACCOUNTS.get(tx, COMMITS).unwrap().unwrap();
    assert!(tx.get("last").unwrap().unwrap() == receipt(commits));
    commits
}

/// A file in which each writer notes the number of its last commit that has returned.
struct Returned(File);

impl Returned {
    fn open(path: &Path) -> Self {
        Self(File::options().read(true).append(true).create(true).open(path).unwrap())
    }

    fn note(&self, commits: u64) {
        std::io::Write::write_all(&mut &self.0, &commits.to_le_bytes()).unwrap();
    }

    fn latest(&self) -> u64 {
        let mut last = [0; 8];
        self.0.read_exact_at(&mut last, self.0.metadata().unwrap().len() - 8).unwrap();
        u64::from_le_bytes(last)
    }
}

/// Ends the process just before or after one of its writes, flushes and syncs. Most of those are in
/// commits, checkpoints and handovers, where a signal from outside would seldom land.
struct Fuse(AtomicU64);

impl Fuse {
    fn burn(&self) {
        if self.0.fetch_sub(1, Relaxed) == 0 {
            // SAFETY: it takes no pointer. The first process of a namespace cannot kill itself.
            unsafe { libc::_exit(0) };
        }
    }
}

impl Probe for Fuse {
    fn before(&self, _: &Op) -> std::io::Result<()> {
        self.burn();
        Ok(())
    }

    fn after(&self, _: &Op) {
        self.burn();
    }
}

fn options(is_direct: bool) -> Options {
    Options::new().force_pmem(is_direct).miniature(1).shared(true)
}

/// A child's argument is the file of what has returned. Its environment has the rest.
fn act(returned: &Path) {
    let variable = |name| std::env::var(name).unwrap();
    let (seed, path): (u64, _) = (variable("SEED").parse().unwrap(), variable("STORE"));
    let (mut rng, options) = (Rng::with_seed(seed), options(variable("DIRECT") == "true"));
    let (failures, returned) = (returned.with_extension("failures"), Returned::open(returned));
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("seed {seed}: {panic}");
        drop(File::create(&failures));
    }));
    let fuse = Arc::new(Fuse(if rng.bool() { rng.u64(..300) } else { u64::MAX }.into()));
    let is_writer = variable("WRITES") == "true";
    let store =
        if is_writer { options.probe(fuse) } else { options.read_only(true) }.open(path).unwrap();
    let started = Barrier::new(2);
    let work = |mut rng: Rng| {
        started.wait();
        let (mut held, mut pinned) = (None, None);
        loop {
            if is_writer {
                returned.note(transfer(&store, &mut rng).unwrap());
            }
            let (least, snapshot) = (returned.latest(), store.snapshot().unwrap());
            let commits = audit(&snapshot);
            assert!(commits >= least, "a snapshot has {commits} commits, and {least} had returned");
            match rng.u8(..24) {
                0 | 1 => held
                    .replace((snapshot, commits))
                    .iter()
                    .for_each(|(old, had)| assert_eq!(audit(old), *had)),
                2 => {
                    let old = pinned.replace((snapshot.pin("last").unwrap().unwrap(), commits));
                    assert!(old.is_none_or(|(bytes, commits)| *bytes == receipt(commits)));
                }
                3 => assert_eq!(store.check().unwrap().problems, []),
                4 => store.checkpoint().unwrap(),
                _ if !is_writer => std::thread::sleep(Duration::from_micros(rng.u64(..300))),
                _ => {}
            }
        }
    };
    std::thread::scope(|scope| {
        let (one, other) = (rng.fork(), rng.fork());
        scope.spawn(|| work(one));
        scope.spawn(|| work(other));
    });
}

/// Each child runs under `launcher`, if there is one.
fn survive(is_direct: bool, kills: u64, launcher: &[&str]) {
    if let Some(returned) = child::argument() {
        return act(&returned);
    }
    let (place, dir, mut rng) =
        (Place::new(is_direct), tempfile::tempdir().unwrap(), Rng::with_seed(1));
    let open = || options(is_direct).open(&place.path).unwrap();
    let (notes, failures) = (dir.path().join("returned"), dir.path().join("returned.failures"));
    let returned = Returned::open(&notes);
    returned.note(transfer(&open(), &mut rng).unwrap());
    let start = |number: usize, seed: u64| {
        let mut program = this_program();
        if let [first, rest @ ..] = launcher {
            let inner = std::mem::replace(&mut program, Command::new(first));
            program.args(rest).arg(inner.get_program()).args(inner.get_args());
        }
        program.env("STORE", &place.path).env("SEED", seed.to_string());
        program.env("DIRECT", is_direct.to_string()).env("WRITES", (number < WRITERS).to_string());
        Child::start_as(program, &notes)
    };
    let mut children = Vec::from_iter((0..WRITERS + 2).map(|number| start(number, number as u64)));
    for seed in 0..kills {
        // The others go on.
        let before = returned.latest();
        while returned.latest() < before + 3 && !children.iter_mut().any(Child::has_ended) {
            assert!(!failures.exists(), "a child has panicked");
            std::thread::sleep(Duration::from_micros(rng.u64(..1000)));
        }
        let ended = children.iter_mut().position(Child::has_ended);
        let number = ended.unwrap_or_else(|| rng.usize(..children.len()));
        children[number] = start(number, 100 + seed);
    }
    drop(children);
    let store = open();
    assert!(!failures.exists(), "a child has panicked");
    assert!(store.read(|tx| Ok(audit(tx))).unwrap() >= returned.latest().max(kills));
    assert_eq!(store.check().unwrap().problems, []);
}

/// An emulated guest asks for fewer.
fn kills() -> u64 {
    std::env::var("PVMEM_KILLS").map_or(500, |kills| kills.parse().unwrap())
}

#[test]
fn promise_12_kills_harm_no_other_process_on_a_file() {
    survive(false, kills(), &[]);
}

#[test]
fn promise_12_kills_harm_no_other_process_on_direct() {
    survive(true, kills(), &[]);
}

#[test]
#[ignore = "it needs `unshare` and user namespaces"]
fn namespaces_each_process_can_be_the_first_of_its_own() {
    for is_direct in crate::place::media() {
        survive(is_direct, 60, &["unshare", "--user", "--map-root-user", "--pid", "--kill-child"]);
    }
}
