//! How much of a file a handle reads from the disk.

use std::fs::{self, File};
use std::path::Path;

use pvmem::{Options, Store, Table};
use rustix::fs::{Advice, fadvise};

const PAIRS: Table<u64, [u8]> = Table::new("pairs");
const COUNT: u64 = 40_000;

fn bytes_read() -> u64 {
    let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
    counts.lines().find_map(|line| line.strip_prefix("read_bytes: ")).unwrap().parse().unwrap()
}

/// Drops the file from memory, as the kernel does when that is short.
fn evict(path: &Path) {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    for line in maps.lines().filter(|line| line.ends_with(path.to_str().unwrap())) {
        let mut ends = line.split(['-', ' ']).map(|end| usize::from_str_radix(end, 16).unwrap());
        let (start, end) = (ends.next().unwrap(), ends.next().unwrap());
        // SAFETY: the handle has written nothing, so the pages come back as they were.
        assert_eq!(unsafe { libc::madvise(start as _, end - start, libc::MADV_DONTNEED) }, 0);
    }
    fadvise(File::open(path).unwrap(), 0, None, Advice::DontNeed).unwrap();
}

/// The bytes that each of `count` random gets reads.
fn cost_of_gets(store: &Store, rng: &mut fastrand::Rng, count: u64) -> u64 {
    let before = bytes_read();
    for _ in 0..count {
        assert!(store.read(|tx| Ok(PAIRS.get(tx, rng.u64(..COUNT))?.is_some())).unwrap());
    }
    (bytes_read() - before) / count
}

#[test]
fn gets_read_single_pages_at_first_and_whenever_the_store_does_not_fit_in_memory() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = dir.path().canonicalize().unwrap().join("store");
    let open = || Options::new().force_pmem(false).open(&path).unwrap();
    open().write(|tx| (0..COUNT).try_for_each(|key| PAIRS.insert(tx, key, &[7; 500]))).unwrap();
    evict(&path);

    let (store, rng) = (open(), &mut fastrand::Rng::with_seed(1));
    let first = cost_of_gets(&store, rng, 100);
    // These go on to read ahead, and then to find that it was in vain.
    cost_of_gets(&store, rng, 300);
    evict(&path);
    cost_of_gets(&store, rng, 100);
    evict(&path);
    cost_of_gets(&store, rng, 200);
    let later = cost_of_gets(&store, rng, 500);
    assert!(first < 16 << 10 && (first / 4..8 << 10).contains(&later), "{first}, {later}");
}
