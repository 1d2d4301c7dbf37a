//! The C tests, on both media and under each checker.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pvmem::Table;

use crate::support::{BUILD, HEADER, Medium, PACKAGE, compile, run, stdout, text};

const SUITE: &[&str] = &[
    "harness", "store", "named", "unnamed", "misuse", "threads", "nv", "care", "energy", "tables",
    "cursors", "typed", "nested",
];
// Older runtimes cannot place their shadow beside a position-independent program on every kernel.
const ASAN: &[&str] = &["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-no-pie"];

static PLAIN: LazyLock<PathBuf> = LazyLock::new(|| build(SUITE, &[], "suite"));

fn build(files: &[&str], flags: &[&str], name: &str) -> PathBuf {
    static CODES: LazyLock<()> = LazyLock::new(|| {
        let codes = HEADER.lines().filter(|line| line.contains(" (-"));
        let codes = codes.map(|line| format!("NAMED({})\n", line.split(' ').nth(1).unwrap()));
        let codes: Vec<_> = codes.collect();
        assert!(codes.len() >= 27);
        std::fs::write(BUILD.join("codes.inc"), codes.concat()).unwrap();
    });
    LazyLock::force(&CODES);
    let source = |file| Path::new(PACKAGE).join(format!("tests/c/{file}.c"));
    let flags = [&["-std=c99", "-D_GNU_SOURCE", "-g", "-pthread"], flags].concat();
    compile("cc", &flags, &files.iter().map(source).collect::<Vec<_>>(), name)
}

fn passes_quietly(program: &Path, environment: &[(&str, &str)]) {
    for medium in Medium::BOTH {
        let dir = medium.directory();
        let output = run(medium.command(program).arg(dir.path()).envs(environment.iter().copied()));
        assert_eq!(text(&output.stderr), "");
    }
}

#[test]
fn the_c_tests_pass() {
    passes_quietly(&PLAIN, &[]);
}

#[test]
fn the_c_tests_are_clean_under_address_sanitizer() {
    passes_quietly(&build(SUITE, ASAN, "suite-asan"), &[]);
}

fn is_clean_under_valgrind(medium: Medium) {
    let dir = medium.directory();
    let mut valgrind = medium.command("valgrind");
    valgrind.args(["--quiet", "--error-exitcode=9", "--fair-sched=yes", "--leak-check=full"]);
    let output = run(valgrind.arg(&*PLAIN).arg(dir.path()));
    assert_eq!(text(&output.stderr), "");
}

#[test]
fn the_c_tests_are_clean_under_valgrind_on_a_file() {
    is_clean_under_valgrind(Medium::File);
}

#[test]
fn the_c_tests_are_clean_under_valgrind_on_the_direct_medium() {
    is_clean_under_valgrind(Medium::Direct);
}

#[test]
fn the_debug_mode_changes_nothing_for_a_correct_program() {
    passes_quietly(&PLAIN, &[("PVMEM_DEBUG", "1")]);
}

#[test]
fn the_debug_mode_prints_each_stray_store_once() {
    let program = build(&["harness", "debug"], ASAN, "debug");
    for medium in Medium::BOTH {
        let dir = medium.directory();
        let output = run(medium.command(&program).arg(dir.path()).env("PVMEM_DEBUG", "1"));
        let reports = text(&output.stderr);
        assert!(reports.lines().all(|line| line.starts_with("pvmem: stray store at")), "{reports}");
        // Each test runs twice, and together they make 17 stray stores. One more comes at exit.
        assert_eq!(reports.lines().count(), 2 * 17 + 1, "{reports}");
        let at_exit = reports.lines().last().unwrap();
        assert!(at_exit.contains("at offset 11 of object 0x"), "{at_exit}");
    }
}

#[test]
fn rust_and_c_read_each_others_tables() {
    const SCORES: Table<(u16, &str), u64> = Table::new("scores");
    const COPY: Table<[u8], [u8]> = Table::new("copy");
    let source = Path::new(PACKAGE).join("tests/c/with_rust.c");
    let program = compile("cc", &["-std=c99"], &[source], "with-rust");
    for medium in Medium::BOTH {
        let dir = medium.directory();
        let path = dir.path().join("scores.pvm");
        let options = || pvmem::Options::new().force_pmem(matches!(medium, Medium::Direct));
        let store = options().open(&path).unwrap();
        store.write(|tx| SCORES.insert(tx, (258, "ann"), 41)).unwrap();
        store.close().unwrap();
        run(medium.command(&program).arg(&path));
        let compare = |tx: &pvmem::ReadTx<'_>| {
            assert_eq!(SCORES.get(tx, (258, "ann"))?, Some(42));
            assert_eq!(COPY.get(tx, b"\x01\x02ann")?, Some(&41u64.to_le_bytes()[..]));
            Ok(())
        };
        options().open(&path).unwrap().read(compare).unwrap();
    }
}

#[test]
fn the_cpp_header_passes_its_tests_and_shares_tables_with_rust() {
    const OURS: Table<str, i64> = Table::new("from rust");
    const THEIRS: Table<i64, [u8]> = Table::new("from c++");
    let source = Path::new(PACKAGE).join("tests/c/wrapper.cpp");
    let program = compile("c++", &[&["-std=c++17", "-pthread"], ASAN].concat(), &[source], "cpp");
    for medium in Medium::BOTH {
        let dir = medium.directory();
        let path = dir.path().join("shared.pvm");
        let open =
            || pvmem::Options::new().force_pmem(matches!(medium, Medium::Direct)).open(&path);
        let pairs = [("apple", 1), ("pear", 300), ("plum", -2)];
        let fill =
            |tx: &mut pvmem::Tx<'_>| pairs.iter().try_for_each(|p| OURS.insert(tx, p.0, p.1));
        open().unwrap().write(fill).unwrap();
        run(medium.command(&program).arg(&path));
        let compare = |tx: &pvmem::ReadTx<'_>| {
            let found = THEIRS.iter(tx)?.collect::<Result<Vec<_>, _>>()?;
            assert_eq!(found, [(-2, &b"plum"[..]), (300, b"pear")]);
            Ok(())
        };
        open().unwrap().read(compare).unwrap();
    }
}

#[test]
fn a_cpp_program_can_use_the_store_from_a_static_destructor() {
    let source = Path::new(PACKAGE).join("tests/c/from_cpp.cpp");
    let program = compile("c++", &["-std=c++11"], &[source], "from-cpp");
    for medium in Medium::BOTH {
        let dir = medium.directory();
        let add_two = || stdout(medium.command(&program).arg(dir.path().join("log.pvm")));
        assert_eq!([add_two(), add_two()], ["1\n2\n", "3\n4\n"]);
    }
}
