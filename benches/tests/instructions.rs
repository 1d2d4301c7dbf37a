//! The instructions and system calls of the benchmark's small transactions, through libpvmem, as Valgrind
//! counts them. The library is the tests' own build, which has its assertions and is half optimized, so
//! these are not the counts of a release. They still show a call that has left the short path, or has
//! grown. Lower a figure when the engine improves.

use std::path::Path;

use xshell::{Shell, cmd};

const SUITE: &str = env!("CARGO_BIN_EXE_pvmem-bench");
const OPERATIONS: u64 = 1000;

/// A side in `store/c/pvmem`, its medium and shape, and the verb that fills its store.
struct Side(&'static str, &'static str, &'static str);

impl Side {
    /// The totals of a process that runs `verb` so many times.
    fn totals(&self, verb: &str, count: u64) -> [u64; 2] {
        let (Self(name, shape, fill), sh) = (self, Shell::new().unwrap());
        let program = Path::new(SUITE).with_file_name(format!("side-pvmem-{name}"));
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        sh.change_dir(dir.path());
        let valgrind = ["--tool=cachegrind", "--cache-sim=no", "--trace-syscalls=yes"];
        let log = cmd!(sh, "valgrind {valgrind...} --cachegrind-out-file=counts {program} store")
            .args(shape.split(' '))
            .env_remove("LD_LIBRARY_PATH")
            .env("PVMEM_FORCE_PMEM", if shape.starts_with("direct") { "1" } else { "0" })
            .stdin(format!("{fill} 0 {} 1 all\n{verb} 0 {count} 1 all\n", 3 * OPERATIONS))
            .read_stderr()
            .unwrap();
        // Valgrind hides the vDSO, which otherwise reads the clock.
        let is_call = |line: &&str| line.contains(") sys_") && !line.contains("sys_clock_gettime");
        let counts = sh.read_file("counts").unwrap();
        let instructions = counts.lines().find_map(|line| line.strip_prefix("summary: ")).unwrap();
        [instructions.trim().parse().unwrap(), log.lines().filter(is_call).count() as u64]
    }

    /// The instructions and the system calls of one operation.
    fn cost(&self, verb: &str) -> [u64; 2] {
        let (fewer, more) = (self.totals(verb, OPERATIONS), self.totals(verb, 2 * OPERATIONS));
        [0, 1].map(|which| (more[which].saturating_sub(fewer[which]) + OPERATIONS / 2) / OPERATIONS)
    }
}

#[test]
fn a_small_transaction_takes_no_more_instructions_or_system_calls_than_it_did() {
    let (sh, out) = (Shell::new().unwrap(), tempfile::tempdir().unwrap());
    let (rows, out) = (["edit-cached-40x4/edit", "list/push", "rbtree/insert"], out.path());
    // This builds the sides.
    cmd!(sh, "{SUITE} {rows...} --tiny --side pvmem-c --out {out}").read().unwrap();

    let mut wrong = Vec::new();
    for (side, verb, usual, calls) in [
        (Side("objects", "direct 500 64 1 objects", "edit"), "edit", 3660, 0),
        (Side("objects", "direct 500 24 16 objects", "edit"), "edit", 28_800, 0),
        (Side("list", "direct 0 0 0 -", "push"), "pop", 6580, 0),
        (Side("rbtree", "direct 3000 8 1 -", "insert"), "lookup", 6870, 0),
        (Side("objects", "file 500 64 1 objects", "edit"), "edit", 7730, 4),
    ] {
        let cost = side.cost(verb);
        // Compilers differ by less than this.
        if !(usual * 7 / 10..usual * 115 / 100).contains(&cost[0]) || cost[1] != calls {
            wrong.push(format!("{} {} {verb}: {cost:?}, not [{usual}, {calls}]", side.0, side.1));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
