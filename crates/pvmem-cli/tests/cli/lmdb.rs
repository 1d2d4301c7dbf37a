//! Round trips through the real `mdb_load` and `mdb_dump`. `cargo xtask test lmdb` runs them.

use pvmem::{Medium, Options, Table};

use crate::dump::awkward_tables;
use crate::support::{Sandbox, noise, tables};
use crate::tables::fill_typed;

/// A sandbox whose LMDB environment `E` holds what `dump` says.
fn with_environment(dump: &str) -> Sandbox {
    let s = Sandbox::new(Medium::File);
    s.write("D", dump);
    s.ok("mdb_load -n -f D E");
    s
}

#[test]
#[ignore = "needs lmdb-utils"]
fn tables_come_back_from_lmdb_the_same() {
    let s = Sandbox::new(Medium::File);
    let mut all = awkward_tables();
    // More than LMDB's default map holds, in the sizes that waste most of its pages.
    let bulky = (0..3000).map(|n| (noise(n, 511), noise(n, [860, 1530][n as usize % 2])));
    all.insert(b"bulky".into(), bulky.collect());
    s.fill_tables(&all);
    for option in ["", "-p"] {
        s.warns(&format!("rm -f E; pvmem dump S {option} | mdb_load -n E"));
        s.ok("rm S; mdb_dump -n -a E | pvmem load S");
        assert!(s.tables() == all);
    }
}

#[test]
#[ignore = "needs lmdb-utils"]
fn the_guide_for_lmdb_moves_a_database_in_and_out() {
    let s = Sandbox::new(Medium::File);
    s.ok(r"mkdir old-env; printf 'pear\n80\n' | mdb_load -T -s prices old-env");
    crate::manual::follow(&s, include_str!("../../../../docs/store/lmdb.md"));
    assert_eq!(s.ok("pvmem get new.pvm -t prices pear"), "80");
    assert!(s.ok("mdb_dump -p -s prices new-env").contains(" pear\n 80\n"));
}

#[test]
#[ignore = "needs lmdb-utils"]
fn lmdb_passes_over_types() {
    let s = Sandbox::new(Medium::File);
    fill_typed(&s);
    let said = s.warns("pvmem dump S | mdb_load -n E");
    assert!(said.lines().all(|line| line.contains("keyword ignored: pvmem_")), "{said}");
    s.ok("mdb_dump -n -s stock E | pvmem load N");
    assert_eq!(s.ok("pvmem tables N"), "           1  bytes  bytes  stock\n");
    assert_eq!(s.ok("pvmem ls N -t stock -vX"), "pear\t50000000\n");
}

#[test]
#[ignore = "needs lmdb-utils"]
fn the_main_database_goes_both_ways() {
    let s = with_environment("format=print\nHEADER=END\n k\n a b\nDATA=END\n");
    s.ok("mdb_dump -n -p E | pvmem load S");
    assert_eq!(s.tables(), tables([("main", &[("k", "a b")])]));
    s.ok("pvmem dump S main --unnamed | mdb_load -n F");
    assert!(s.ok("mdb_dump -n -p F").ends_with("HEADER=END\n k\n a b\nDATA=END\n"));
    let said = s.warns("pvmem dump S | mdb_load -n G; mdb_dump -n G | pvmem load N");
    assert!(said.contains("`mdb_dump -a` dumps their pairs"), "{said}");
}

#[test]
#[ignore = "needs lmdb-utils"]
fn a_printable_dump_is_read_in_the_dialect_of_its_writer() {
    let s = with_environment("HEADER=END\n 6b\n 5c5c7a0a\nDATA=END\n");
    let how = if s.ok("mdb_dump -n -p E").contains(r"\\\\z") { "doubled" } else { "single" };
    s.fails("mdb_dump -n -p E | pvmem load S", "what this backslash means");
    s.warns(&format!("mdb_dump -n -p E | pvmem load S --backslash {how}"));
    assert_eq!(s.tables(), tables([("main", &[("k", "\\\\z\n")])]));
}

#[test]
#[ignore = "needs lmdb-utils"]
fn integer_keys_keep_their_order() {
    let s = with_environment(
        "database=t\nintegerkey=1\nHEADER=END\n 00010000\n 62\n 02000000\n 61\nDATA=END\n",
    );
    assert!(s.warns("mdb_dump -n -a E | pvmem load S").contains("so they are u32 here"));
    assert_eq!(s.ok("pvmem ls S -t t -v"), "2\ta\n256\tb\n");
    let table = Table::<u32, [u8]>::new("t");
    assert!(s.open(Options::new()).read(|tx| table.contains(tx, 256)).unwrap());
    s.warns("pvmem dump S --integerkey | mdb_load -n F");
    s.ok("cmp <(mdb_dump -n -a E | grep -v mapsize) <(mdb_dump -n -a F | grep -v mapsize)");
}

#[test]
#[ignore = "needs lmdb-utils"]
fn reversed_keys_are_kept_and_duplicates_refused() {
    let dump =
        |flag| format!("database=t\n{flag}=1\nHEADER=END\n 6162\n 31\n 6261\n 32\nDATA=END\n");
    let s = with_environment(&dump("reversekey"));
    assert!(s.warns("mdb_dump -n -a E | pvmem load S").contains("(reversekey)"));
    assert_eq!(s.tables(), tables([("t", &[("ab", "1"), ("ba", "2")])]));
    let s = with_environment(&dump("dupsort"));
    s.fails("mdb_dump -n -a E | pvmem load S", "the database \"t\" allows duplicate keys");
    assert!(!s.path("S").exists());
}
