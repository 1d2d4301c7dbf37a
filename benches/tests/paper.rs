//! The `paper` suite at a tiny size, on what an old kernel offers.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;
use xshell::{Shell, cmd};

const SUITE: &str = env!("CARGO_BIN_EXE_pvmem-bench");
const TREE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates");
const TINY: [&str; 5] = ["--mib=1", "--operations=3000", "--rounds=1", "--tree", TREE];

static WORKER: LazyLock<PathBuf> = LazyLock::new(|| {
    let sh = Shell::new().unwrap();
    cmd!(sh, "{SUITE} paper --build").read().unwrap().into()
});

static OLD_KERNEL: LazyLock<PathBuf> = LazyLock::new(|| {
    let (sh, program) =
        (Shell::new().unwrap(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("old_kernel"));
    cmd!(sh, "cc -D_GNU_SOURCE -Wall -Wextra -Werror tests/old_kernel.c -o {program}")
        .run()
        .unwrap();
    program
});

fn on_an_old_kernel(dir: &Path, only: &str) -> Value {
    let (sh, old, worker) = (Shell::new().unwrap(), &*OLD_KERNEL, &*WORKER);
    let json = cmd!(sh, "{old} {worker} --dir {dir} --only {only}").args(TINY).read().unwrap();
    assert_eq!(dir.read_dir().unwrap().count(), 0, "it leaves nothing behind");
    serde_json::from_str(&json).unwrap()
}

fn merge(reports: &[&Value]) -> Result<String, String> {
    let (sh, dir) = (Shell::new().unwrap(), tempfile::tempdir().unwrap());
    sh.change_dir(dir.path());
    let names: Vec<_> = (0..reports.len()).map(|index| format!("{index}.json")).collect();
    names
        .iter()
        .zip(reports)
        .for_each(|(name, json)| sh.write_file(name, json.to_string()).unwrap());
    let output =
        cmd!(sh, "{SUITE} paper --out out --merge {names...}").ignore_status().output().unwrap();
    sh.read_file("out/results.md").map_err(|_| String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_static_program_runs_on_an_old_kernel_and_its_reports_merge() {
    let (sh, worker) = (Shell::new().unwrap(), &*WORKER);
    assert!(!cmd!(sh, "readelf --program-headers {worker}").read().unwrap().contains("INTERP"));
    let direct = on_an_old_kernel(tempfile::tempdir_in("/dev/shm").unwrap().path(), "");
    let disk = on_an_old_kernel(tempfile::tempdir().unwrap().path(), "leveldb");
    assert_eq!((&direct["file_system"], &direct["direct"]), (&"tmpfs".into(), &true.into()));
    let both = merge(&[&direct, &disk]).unwrap();
    assert!(both.contains("### On tmpfs, as emulated NVM") && !both.contains("On PMFS"), "{both}");
    assert_eq!(both.matches(": objects in a file |").count(), 7 + 4, "{both}");

    // As if its objects had been on the module, in another boot.
    let mut module = direct.clone();
    (module["file_system"], module["kernel"]) = (Value::Null, "Linux 6.12".into());
    for workload in module["workloads"].as_array_mut().unwrap() {
        workload["ways"] = vec![workload["ways"][2].clone()].into();
        workload["ways"][0]["way"] = "module".into();
    }
    let four = merge(&[&module, &direct]).unwrap();
    assert_eq!(four.matches(": objects on the module |").count(), 7, "{four}");
    assert!(four.contains("the module on Linux 6.12") && four.matches("### On").count() == 1);
    module["workloads"][5]["digest"] = "other".into();
    assert!(merge(&[&module, &direct]).unwrap_err().contains("snappy-small did other work"));
    assert!(merge(&[&Value::Null]).unwrap_err().contains("0.json is not a report"));
}

#[test]
fn appends_on_a_direct_medium_make_no_system_call() {
    let calls = |operations: &str| {
        let (sh, worker) = (Shell::new().unwrap(), &*WORKER);
        let run = cmd!(sh, "{worker} --dir /dev/shm --only leveldb-sync --rounds 1");
        let report: Value = serde_json::from_str(&run.arg(operations).read().unwrap()).unwrap();
        [0, 2].map(|way| report["workloads"][0]["ways"][way]["system_calls"].as_i64().unwrap())
    };
    let ([stock, ours], [more_stock, more_ours]) =
        (calls("--operations=2000"), calls("--operations=6000"));
    assert!(more_stock - stock >= 2 * 4000, "a write and a sync each: {stock}, {more_stock}");
    assert!(more_ours - ours < 4000 / 100, "only the heap and the store grow: {ours}, {more_ours}");
}

#[test]
fn on_an_old_kernel_a_store_still_has_one_user_at_a_time() {
    let (sh, old, dir) = (Shell::new().unwrap(), &*OLD_KERNEL, tempfile::tempdir().unwrap());
    let built = WORKER.ancestors().nth(2).unwrap();
    let (program, library) = (dir.path().join("locks"), built.join("libpvmem.a"));
    let flags = ["-Wall", "-Wextra", "-Werror", "-I../bindings/c/include"];
    cmd!(sh, "cc {flags...} tests/locks.c {library} -lm -o {program}").run().unwrap();
    cmd!(sh, "{old} {program}")
        .arg(dir.path().join("s.pvm"))
        .env_remove("PVMEM_FORCE_PMEM")
        .run()
        .unwrap();
}
