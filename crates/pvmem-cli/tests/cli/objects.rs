//! put, get, ls, rm, mv, stat and check, used as intended.

use std::time::{Duration, SystemTime};

use pvmem::{Medium, Options};
use serde_json::Value;

use crate::support::{MIB, Sandbox, contents, noise};

on_both_media!(
    what_is_put_comes_back_from_a_file_or_a_pipe,
    a_file_that_claims_to_be_empty_is_read_to_its_end,
    put_replaces_an_object,
    put_reads_standard_input_from_its_current_offset,
    names_are_any_bytes,
    ls_lists_a_prefix_in_byte_order,
    ls_long_shows_size_version_and_time,
    rm_removes_every_name_given,
    mv_replaces_unless_told_not_to,
    stat_and_check_describe_the_store,
    the_maximum_size_stays_until_it_is_changed,
    reading_commands_need_no_write_permission_and_write_nothing,
    every_command_works_in_little_address_space,
);

fn stat(s: &Sandbox) -> Value {
    serde_json::from_str(&s.ok("pvmem stat S --json")).unwrap()
}

fn what_is_put_comes_back_from_a_file_or_a_pipe(s: &Sandbox) {
    for size in [0, 1, 70_000, 4 * MIB - 1, 4 * MIB, 4 * MIB + 1] {
        s.write("in", noise(size as u64, size));
        s.ok("pvmem put S file in; cat in | pvmem put S pipe; pvmem put S dash - <in");
        s.ok("for name in file pipe dash; do pvmem get S $name | cmp - in; done");
    }
}

fn a_file_that_claims_to_be_empty_is_read_to_its_end(s: &Sandbox) {
    s.ok("pvmem put S a /proc/$$/cmdline; pvmem get S a | cmp - /proc/$$/cmdline");
}

fn put_replaces_an_object(s: &Sandbox) {
    s.ok("printf 'the first' | pvmem put S a; printf next | pvmem put S a");
    assert_eq!(s.stored(), contents([("a", "next")]));
}

fn put_reads_standard_input_from_its_current_offset(s: &Sandbox) {
    let body = noise(1, 5 * MIB);
    s.write("in", [b"title\n", &body[..]].concat());
    s.ok("{ read -r title; pvmem put S a; } <in");
    assert!(s.stored() == [(b"a".into(), body)].into());
}

fn names_are_any_bytes(s: &Sandbox) {
    s.ok(r"printf x | pvmem put S $'\xff a\n'; pvmem mv S -- $'\xff a\n' $'-\x80'");
    assert_eq!(s.stored(), [(b"-\x80".into(), b"x".into())].into());
    assert_eq!(s.ok(r"pvmem get S -- $'-\x80'"), "x");
    s.ok(r"pvmem ls S -0 | cmp - <(printf -- '-\x80\0'); pvmem rm S -- $'-\x80'");
    assert_eq!(s.stored(), contents([]));
}

fn ls_lists_a_prefix_in_byte_order(s: &Sandbox) {
    s.fill(&contents([("b", ""), ("a/2", ""), ("a/10", ""), ("a", ""), ("B", "")]));
    assert_eq!(s.ok("pvmem ls S"), "B\na\na/10\na/2\nb\n");
    assert_eq!(s.ok("pvmem ls S a/"), "a/10\na/2\n");
    assert_eq!(s.ok("pvmem ls -0 S a/"), "a/10\0a/2\0");
    assert_eq!(s.ok("pvmem ls S c"), "");
}

fn ls_long_shows_size_version_and_time(s: &Sandbox) {
    let before = SystemTime::now() - Duration::from_secs(2);
    s.ok("echo | pvmem put S a; printf 12345 | pvmem put S a");
    let listing = s.ok("pvmem ls -l S");
    let fields: Vec<_> = listing.split_whitespace().collect();
    assert_eq!([fields[0], fields[1], fields[3]], ["5", "2", "a"]);
    assert!((before..SystemTime::now()).contains(&humantime::parse_rfc3339(fields[2]).unwrap()));
}

fn rm_removes_every_name_given(s: &Sandbox) {
    s.fill(&contents([("a", "1"), ("b", "2"), ("c", "3")]));
    s.ok("pvmem rm S c a c");
    assert_eq!(s.stored(), contents([("b", "2")]));
}

fn mv_replaces_unless_told_not_to(s: &Sandbox) {
    s.fill(&contents([("a", "1"), ("b", "2")]));
    s.refuses("pvmem mv --no-replace S a b", "\"b\"");
    s.ok("pvmem mv --no-replace S a c; pvmem mv S c c");
    assert_eq!(s.stored(), contents([("b", "2"), ("c", "1")]));
    s.ok("pvmem mv S c b");
    assert_eq!(s.stored(), contents([("b", "1")]));
}

fn stat_and_check_describe_the_store(s: &Sandbox) {
    s.fill(&contents([("a", "123"), ("b", "45")]));
    s.open(Options::new()).write(|tx| tx.alloc(64)).unwrap();
    let medium = if s.medium == Medium::Direct { "direct" } else { "file" };
    let stat = stat(s);
    assert_eq!(stat["medium"], medium);
    assert_eq!(stat["format_version"], pvmem::FORMAT_VERSION);
    assert_eq!([&stat["named_objects"], &stat["named_bytes"], &stat["unnamed_objects"]], [2, 5, 1]);
    assert_eq!(stat["file_bytes"], s.read("S").len());
    let table = s.ok("pvmem stat S");
    assert!(table.starts_with(&format!("medium           {medium}\n")), "{table}");
    assert!(table.contains("\nnamed objects    2 (5 B)\n"), "{table}");
    assert_eq!(s.ok("pvmem check S | sed -n 1p"), "S is sound: 2 named objects, 1 unnamed\n");
}

fn the_maximum_size_stays_until_it_is_changed(s: &Sandbox) {
    s.ok("pvmem put S a --max-size 8M; pvmem put S b");
    assert_eq!(stat(s)["max_size"], 8 * MIB);
    s.ok("mkdir d; pvmem import S d --max-size 1.5GiB");
    assert_eq!(stat(s)["max_size"], 1536 * MIB);
    s.ok("pvmem put S a --max-size none");
    assert_eq!(stat(s).get("max_size"), Some(&Value::Null));
}

fn reading_commands_need_no_write_permission_and_write_nothing(s: &Sandbox) {
    s.fill(&contents([("a", "1")]));
    let before = s.read("S");
    s.ok("chmod 444 S; pvmem get S a; pvmem ls S; pvmem stat S; pvmem check S");
    s.ok("pvmem export S out; pvmem export S --tar");
    s.refuses("pvmem rm S a", "Permission denied");
    assert!(s.read("S") == before);
}

fn every_command_works_in_little_address_space(s: &Sandbox) {
    s.write("in/large", noise(1, 20 * MIB));
    s.write("in/small", "x");
    for kibibytes in [300_000, 600_000, 4_000_000] {
        s.ok(&format!(
            "rm -rf S out; ulimit -v {kibibytes}
             pvmem import S in; pvmem put S a in/large; pvmem mv S a b
             pvmem get S b | cmp - in/large; pvmem rm S b
             pvmem ls S; pvmem stat S; pvmem check S; pvmem export S out; diff -r in out"
        ));
    }
}
