//! The LevelDB port: our tests of it, and LevelDB's own with our `Env` as the default.
//!
//! They fetch the source of the installed Debian package, and link its `db_test`, `recovery_test`,
//! `env_test` and `db_bench` unchanged. `cargo test -p pvmem-c --test driver leveldb` runs 44 of
//! `db_test`'s 57 cases, and `-- --include-ignored` all.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{BUILD, Medium, PREFIX, command, run, shell, stdout, text, workspace};

fn here(file: &str) -> PathBuf {
    workspace().join("bindings/leveldb/tests").join(file)
}

fn build(name: &str, flags: &str) -> PathBuf {
    let flags =
        format!("-Wall -Wextra -Werror {flags} $(pkg-config --cflags --libs pvmem-leveldb)");
    let program = BUILD.join(format!("leveldb-{name}"));
    run(shell(&format!(r#"c++ "$1" -o "$2" {flags}"#))
        .arg(here(&format!("{name}.cc")))
        .arg(&program));
    program
}

#[test]
fn the_env_behaves_as_a_file_system() {
    let program = build("env", "-std=c++17 -O1");
    for medium in Medium::BOTH {
        run(medium.command(&program).arg(medium.directory().path()));
    }
}

#[test]
fn a_log_or_manifest_that_ends_inside_a_record_is_not_reused() {
    let program = build("reuse", "-std=c++17");
    for medium in Medium::BOTH {
        run(medium.command(&program).arg(medium.directory().path()));
    }
}

#[test]
fn the_databases_of_several_processes_share_a_store() {
    let program = build("shared", "-std=c++17");
    for medium in Medium::BOTH {
        run(medium.command(&program).arg(medium.directory().path()));
    }
}

#[test]
fn a_hundred_kills_of_a_writer_lose_no_write() {
    let program = build("kills", "-std=c++17 -O1");
    for medium in Medium::BOTH {
        let dir = medium.directory();
        let said = stdout(medium.command(&program).arg(dir.path().join("db.pvm")).arg("100"));
        assert!(said.starts_with("100 kills"), "{said}");
        print!("{said}");
    }
}

#[test]
fn import_and_export_move_a_database_in_and_out() {
    let (program, dir) = (build("hello", "-std=c++11"), tempfile::tempdir().unwrap());
    let script = r#"mkdir in; "$1" in/db; pvmem import s.pvm in >&2
                    "$1" db s.pvm; pvmem export s.pvm out >&2; "$1" out/db"#;
    assert_eq!(stdout(shell(script).arg(program).current_dir(&dir)), ["+", "++", "+++"].concat());
}

#[test]
fn every_reader_of_a_crashed_store_finds_every_synced_put() {
    let program = build("crash", "-std=c++17");
    let samples = workspace().join("tests/samples");
    let unpack =
        |version| format!(r#"gunzip <"$2/format-{version}/crashed-leveldb.pvm.gz" >s.pvm"#);
    for crash in [r#""$1" write s.pvm"#.into(), unpack(1), unpack(2)] {
        let dir = Medium::Direct.directory();
        let script = format!(
            r#"export PVMEM_FORCE_PMEM=1; {crash}
            pvmem export s.pvm out; pvmem backup s.pvm b.pvm; pvmem salvage s.pvm c.pvm >/dev/null
            pvmem get s.pvm db/000003.log | cmp - out/db/000003.log
            "$1" count out/db
            for store in s b c; do "$1" count db $store.pvm; done"#
        );
        let output = run(shell(&script).arg(&program).arg(&samples).current_dir(&dir));
        assert_eq!([text(&output.stdout), text(&output.stderr)], ["1000\n".repeat(4), "".into()]);
    }
}

#[test]
fn the_library_needs_no_rtti_from_leveldb() {
    let symbols = stdout(Command::new("nm").arg("-Cu").arg(PREFIX.join("lib/libpvmem-leveldb.a")));
    assert!(
        symbols.contains("leveldb::Env::Default()") && !symbols.contains("typeinfo for leveldb")
    );
}

/// One of LevelDB's own programs, unchanged, in which `Env::Default()` is our `Env`.
fn upstream(source: &str) -> PathBuf {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("leveldb");
        run(command(here("fetch-source.sh")).arg(&dir));
        dir
    });
    let make = r#"make --silent -f "$1" -C "$2" HERE="$3" "$4" \
                  PORT="$(pkg-config --cflags pvmem-leveldb)" LIBS="$(pkg-config --libs pvmem)""#;
    static ONE_MAKE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = ONE_MAKE.lock();
    run(shell(make).args([&here("upstream.mk"), &*DIR, &here("")]).arg(source));
    DIR.join(source)
}

fn in_a_store(program: &Path, medium: Medium, dir: &Path) -> Command {
    let mut command = medium.command(program);
    command.env("PVMEM_TEST_STORE", dir.join("test.pvm")).current_dir(dir);
    // db_test runs a benchmark before its tests, whatever its arguments.
    command.env("TEST_TMPDIR", dir.join("")).env("BENCHMARK_FILTER", "BM_LogAndApply/1$");
    command
}

/// Runs it in a store of its own, and returns what it printed. Nothing may reach the file system.
fn run_upstream(program: &Path, medium: Medium, arguments: &[&str]) -> String {
    let dir = medium.directory();
    let output = run(in_a_store(program, medium, dir.path()).args(arguments));
    let files: Vec<_> =
        dir.path().read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
    assert_eq!(files, ["test.pvm"]);
    text(&output.stdout)
}

fn passes(source: &str, filter: &str, count: usize) {
    let program = upstream(source);
    for medium in Medium::BOTH {
        let said = run_upstream(&program, medium, &[&format!("--gtest_filter={filter}")]);
        assert!(said.contains(&format!("[  PASSED  ] {count} tests.")), "{said}");
    }
}

/// These sleep for seconds under each of four configurations, or write hundreds of megabytes.
const SLOW: &str = "*.MultiThreaded:*.Randomized:*.GetEncountersEmptyLevel:*.SparseMerge:\
                    *.ApproximateSizes*:*.CompactionsGenerateMultipleFiles:*.L0_CompactionBug*:\
                    *.RepeatedWritesToSameKey:*.NonWritableFileSystem:\
                    *.BloomFilter";

/// It asserts that a file is still in level 0 while a background compaction takes it away. On fast
/// storage it often loses that race, with the stock `Env` too.
const RACY: &str = "*.HiddenValuesAreRemoved";

#[test]
#[ignore = "depends on timing"]
fn full_size_the_racy_case_of_db_test_passes_when_it_wins_its_race() {
    let program = upstream("db/db_test");
    for medium in Medium::BOTH {
        let dir = medium.directory();
        let mut command = in_a_store(&program, medium, dir.path());
        let output =
            command.arg(format!("--gtest_filter={RACY}")).arg("--gtest_repeat=200").output();
        assert!(text(&output.unwrap().stdout).contains("[       OK ]"));
    }
}

#[test]
fn the_quick_cases_of_db_test_pass() {
    passes("db/db_test", &format!("-{SLOW}:{RACY}"), 44);
}

#[test]
#[ignore = "takes minutes"]
fn full_size_the_slow_cases_of_db_test_pass() {
    passes("db/db_test", SLOW, 12);
}

#[test]
fn recovery_test_passes() {
    passes("db/recovery_test", "*", 7);
}

#[test]
fn env_test_passes() {
    passes("util/env_test", "*", 7);
}

fn db_bench(records: usize) {
    let program = upstream("benchmarks/db_bench");
    for medium in Medium::BOTH {
        let said = run_upstream(&program, medium, &[&format!("--num={records}")]);
        // Its last workloads do no I/O, and it stops at the first error.
        assert!(said.contains("fill100K") && said.contains("snappyuncomp"), "{said}");
        let only = ["--benchmarks=fillseq,readrandom", &format!("--num={records}")];
        let said = run_upstream(&program, medium, &only);
        assert!(said.contains(&format!("({records} of {records} found)")), "{said}");
    }
}

#[test]
fn db_bench_runs() {
    db_bench(20_000);
}

#[test]
#[ignore = "takes a minute"]
fn full_size_db_bench_runs() {
    db_bench(1_000_000);
}
