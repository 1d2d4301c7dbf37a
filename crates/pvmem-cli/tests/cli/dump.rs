//! `dump` and `load`, with no help from LMDB.

use crate::support::{MIB, Sandbox, Tables, noise, tables};
use crate::tables::fill_typed;

on_both_media!(
    a_dump_loads_as_the_same_tables,
    a_dump_keeps_types,
    a_bad_dump_is_refused_by_line_and_stores_nothing,
    a_table_that_exists_is_replaced_or_merged_only_on_request,
    damage_or_a_full_output_fails_a_dump,
);

/// A dump of one table in hex.
fn section(header: &str, data: &str) -> String {
    format!("VERSION=3\n{header}\nHEADER=END\n{data}DATA=END\n")
}

fn on_a_file() -> Sandbox {
    Sandbox::new(pvmem::Medium::File)
}

/// Odd names, every byte, backslashes, an empty table, and nothing that LMDB cannot hold.
pub fn awkward_tables() -> Tables {
    let mut all = tables([
        ("empty", &[]),
        (" a=b\\\u{e9} ", &[("\n\\\\41\\", "\\"), ("DATA=END", ""), ("space ", " ")]),
    ]);
    let random = (1..=511).step_by(17).map(|len| (noise(len as u64, len), noise(1, len * 20)));
    all.insert(b"\xff".into(), random.chain([(vec![0], noise(2, 200_000))]).collect());
    all
}

fn a_dump_loads_as_the_same_tables(s: &Sandbox) {
    let mut all = awkward_tables();
    all.insert(b"two\nlines\r".into(), [(vec![], vec![]), (vec![0; 4096], vec![1])].into());
    s.fill_tables(&all);
    for option in ["", "-p"] {
        let said = s.warns(&format!("pvmem dump S {option} >D"));
        assert!(said.contains("has 2 keys that LMDB cannot hold"), "{said}");
        assert!(said.contains(r"the name two\0alines\0d"), "{said}");
        s.ok("rm S; pvmem load S D");
        assert!(s.tables() == all);
    }
    s.ok(r"pvmem dump S $'\xff' | pvmem load S --table copy");
    assert!(s.tables()[&b"copy"[..]] == all[&b"\xff"[..]]);
}

fn a_dump_keeps_types(s: &Sandbox) {
    fill_typed(s);
    s.ok("pvmem dump S | pvmem load N; cmp <(pvmem tables S) <(pvmem tables N)");
    assert_eq!(s.ok("pvmem ls N -t heat -v"), "3\t0.5\n");
}

fn a_bad_dump_is_refused_by_line_and_stores_nothing(s: &Sandbox) {
    s.fill_tables(&tables([("old", &[("a", "1")])]));
    let good = section("database=good", " 61\n 31\n");
    for (text, cause) in [
        (section("database=t", " 6\n 31\n"), "line 10: expected two hex digits"),
        (section("database=t", " 61\n 3g\n"), "line 11: expected two hex digits"),
        (section("database=t", "61\n 31\n"), "line 10: expected a space"),
        (section("database=t", " 61\n"), "line 11: the key \"a\" has no value"),
        (section("database=t", " 61\n\n 62\n\n"), "line 11: a blank line may be"),
        (
            section("database=t", " 61\n \n 62\n \n 61\n \n"),
            "line 14: the table \"t\" has the duplicate key \"a\"",
        ),
        (
            section("database=t", &format!(" {}\n \n", "00".repeat(4097))),
            "line 10: a key of 4097 bytes",
        ),
        (section("database=t\ndupsort=1", ""), "line 9: the database \"t\" allows duplicate keys"),
        (section("database=good", ""), "line 9: the table \"good\" is in the dump twice"),
        (section("database=", ""), "line 9: a name cannot be empty"),
        (section("format=print", " a\\z\n b\n"), "line 10: expected two hex digits or a backslash"),
        (section("type=hash", ""), "line 8: expected type=btree"),
        (section("fromat=print", ""), "line 8: the keyword \"fromat\" is unknown"),
        (section("pvmem_key_type=u16", " 61\n 31\n"), "line 10: the key \"a\" is not a valid u16"),
        ("notes\n".into(), "line 7: expected VERSION=3"),
    ] {
        s.write("D", good.clone() + &text);
        s.fails("pvmem load S D", &format!("D, {cause}"));
        s.fails("pvmem load N <D", &format!("standard input, {cause}"));
        assert!(!s.path("N").exists(), "{cause}");
    }
    assert_eq!(s.tables(), tables([("old", &[("a", "1")])]));
    s.refuses("true | pvmem load S", "holds no table");
    assert_eq!(s.ok("true | pvmem load N --allow-empty; pvmem tables N"), "");
    s.fails("pvmem load N D", "line 7");
    assert!(s.path("N").exists());
}

#[test]
fn a_dump_that_is_cut_anywhere_is_refused() {
    let s = on_a_file();
    s.fill_tables(&tables([("a", &[("k", "v")]), ("b", &[("k", "v")])]));
    let whole = s.ok("pvmem dump S");
    // At the end of each line but the last, and within each.
    let ends = whole.match_indices('\n').flat_map(|(at, _)| [at - 1, at + 1]);
    for len in ends.filter(|&len| len < whole.len()) {
        s.write("D", &whole[..len]);
        s.fails("pvmem load N D", "D, line ");
        assert!(!s.path("N").exists());
    }
}

#[test]
fn a_dump_as_people_save_it_loads_the_same() {
    let s = on_a_file();
    let clean =
        section("database=t", " \n 6a\n 6b\n \n") + &section("format=print", " k\n \\5cz \n");
    let expected = tables([("t", &[("", "j"), ("k", "")]), ("main", &[("k", "\\z ")])]);
    for text in [
        clean.replace('\n', "\r\n"),
        clean.replace("VERSION", "\u{feff}VERSION"),
        clean.replace("6a", "6A").replace("5c", "5C"),
        format!("\n{}", clean.replace('\n', "\n\n")),
        clean.replace(" k\n", " k\n\n"),
        clean.trim_end().into(),
    ] {
        s.write("D", &text);
        s.ok("rm -f S; pvmem load S D");
        assert_eq!(s.tables(), expected, "{text:?}");
    }
}

#[test]
fn a_backslash_from_lmdb_is_not_guessed() {
    let s = on_a_file();
    for (text, single, doubled) in [(r"a\\b", r"a\\b", r"a\b"), (r"\41", r"\41", "A")] {
        s.write("D", section("format=print\ndb_pagesize=4096", &format!(" k\n {text}\n")));
        assert!(s.fails("pvmem load S D", "line 6: what this backslash").contains("--backslash"));
        for (how, value) in [("single", single), ("doubled", doubled)] {
            s.ok(&format!("pvmem load S D --replace --backslash {how}"));
            assert_eq!(s.ok("pvmem get S -t main k"), value);
        }
    }
}

fn a_table_that_exists_is_replaced_or_merged_only_on_request(s: &Sandbox) {
    s.fill_tables(&tables([("t", &[("a", "old"), ("c", "old")]), ("u", &[])]));
    s.write("D", section("database=t", " 62\n 32\n 61\n 31\n"));
    s.write("twice", section("database=t", " 62\n 32\n 61\n 31\n 62\n 33\n"));
    s.write("typed", section("database=t\npvmem_key_type=str", ""));
    s.fails("pvmem load S D", "S already has a table named \"t\", with 2 pairs");
    for option in ["--merge", "--replace"] {
        s.fails(&format!("pvmem load S twice {option}"), "duplicate key \"b\"");
    }
    s.fails("pvmem load S typed --merge", "holds <bytes, bytes>, and the dump has <str, bytes>");
    s.fails("cat D typed | pvmem load S -t v", "needs a dump of one table");
    s.ok("pvmem load S D --merge; pvmem load S D --table u");
    let loaded = [("a", "1"), ("b", "2")];
    assert_eq!(
        s.tables(),
        tables([("t", &[("a", "1"), ("b", "2"), ("c", "old")]), ("u", &loaded)])
    );
    s.ok("pvmem load S D --replace");
    assert_eq!(s.tables(), tables([("t", &loaded), ("u", &loaded)]));
}

fn damage_or_a_full_output_fails_a_dump(s: &Sandbox) {
    let value = noise(1, MIB);
    let mut all = tables([("a", &[("k", "v")])]);
    all.insert(b"b".into(), [(b"k".into(), value.clone())].into());
    s.fill_tables(&all);
    for line in ["dump S a", "dump S", "tables S", "ls S -t a", "get S -t a k"] {
        s.refuses(&format!("pvmem {line} >/dev/full"), "cannot write to standard output");
    }
    s.refuses("pvmem dump S >>S", "it is the store itself");
    s.damage(&value[..4096]);
    s.refuses("pvmem dump S", "the table \"b\"");
}
