//! Listing and editing tables.

use pvmem::{Options, Table};
use serde_json::{Value, json};

use crate::support::{Sandbox, tables};

on_both_media!(
    pairs_are_put_listed_and_removed,
    typed_pairs_are_what_the_program_sees,
    every_part_of_a_tuple_is_listed_as_it_can_be_typed,
    what_a_type_cannot_decode_is_refused,
    tables_are_listed_renamed_and_dropped,
    a_refusal_changes_and_creates_nothing,
    other_commands_know_tables,
);

const STOCK: Table<str, u32> = Table::new("stock");
const HEAT: Table<i16, f64> = Table::new("heat");
const JOBS: Table<(u8, &str), str> = Table::new("jobs");

/// Puts a table of each kind of type in `S`.
pub fn fill_typed(s: &Sandbox) {
    let fill = |tx: &mut pvmem::Tx<'_>| {
        STOCK.insert(tx, "pear", 80)?;
        HEAT.insert(tx, 3, 0.5)?;
        JOBS.insert(tx, (1, "a"), "first")
    };
    s.open(Options::new()).write(fill).unwrap();
}

fn pairs_are_put_listed_and_removed(s: &Sandbox) {
    s.ok("echo 1 | pvmem put S -t t ab; printf 2 | pvmem put S -t t b; pvmem put S -t t ''");
    assert_eq!(s.ok("pvmem get S -t t ab; pvmem ls S -t t; pvmem ls S"), "1\n\nab\nb\n");
    assert_eq!(s.ok("pvmem ls S -t t a -lv"), "           2 ab\t\"1\\n\"\n");
    assert_eq!(s.ok("pvmem ls S -t t -0v"), "\0\0ab\x001\n\0b\x002\0");
    s.ok("echo ff 00 | pvmem put S -t t -xX 000A");
    assert_eq!(s.ok("pvmem get S -t t -xX 000a; pvmem ls S -t t -xXv 00"), "ff00\n000a\tff00\n");
    for line in ["pvmem ls S -t t >out", "pvmem ls S -t t -0 >out"] {
        assert!(s.refuses(line, "which ends each entry").contains("--hex-keys"));
    }
    s.ok("pvmem ls S -t t -x 00 | xargs pvmem rm S -t t -x; pvmem rm S -t t '' b b");
    s.ok("pvmem get S -t t ab | pvmem put S -t t c");
    assert_eq!(s.tables(), tables([("t", &[("ab", "1\n"), ("c", "1\n")])]));
}

fn typed_pairs_are_what_the_program_sees(s: &Sandbox) {
    fill_typed(s);
    s.ok("echo 55 | pvmem put S -t stock äpfel; echo -1.25 | pvmem put S -t heat -7");
    s.ok(r#"printf second | pvmem put S -t jobs '[2, "b"]'"#);
    assert_eq!(s.ok("pvmem get S -t stock pear; pvmem get S -t heat -7"), "80\n-1.25\n");
    assert_eq!(s.ok("pvmem ls S -t heat -v"), "-7\t-1.25\n3\t0.5\n");
    assert_eq!(s.ok("pvmem ls S -t jobs -v"), "[1,\"a\"]\tfirst\n[2,\"b\"]\tsecond\n");
    assert_eq!(s.ok("pvmem ls S -t jobs [2]; pvmem ls S -t jobs -x 01"), "[2,\"b\"]\n0161\n");
    s.ok("pvmem rm S -t heat 3");
    let look = |tx: &pvmem::ReadTx<'_>| {
        assert_eq!(STOCK.get(tx, "äpfel")?, Some(55));
        assert_eq!((HEAT.len(tx)?, HEAT.first(tx)?), (1, Some((-7, -1.25))));
        assert_eq!(JOBS.get(tx, (2, "b"))?, Some("second"));
        Ok(())
    };
    s.open(Options::new()).read(look).unwrap();
}

fn every_part_of_a_tuple_is_listed_as_it_can_be_typed(s: &Sandbox) {
    type Key = (&'static [u8], [i128; 1], &'static str);
    const ODD: Table<Key, ([f64; 2], bool, &str)> = Table::new("odd");
    let (key, value) =
        ((&b"\0\xff"[..], [i128::MIN], "\"\n"), ([f64::INFINITY, 51.248178375505404], true, "é"));
    s.open(Options::new()).write(|tx| ODD.insert(tx, key, value)).unwrap();
    let listed = format!(
        "[\"00ff\",\"{}\",\"\\\"\\n\"]\t[\"inf\",51.248178375505404,true,\"é\"]\n",
        i128::MIN
    );
    assert_eq!(s.ok("pvmem ls S -t odd -v"), listed);
    s.ok(r#"key=$(pvmem ls S -t odd); pvmem get S -t odd "$key" >value
            pvmem rm S -t odd "$key"; pvmem put S -t odd "$key" value"#);
    assert_eq!(s.ok("pvmem ls S -t odd -v"), listed);
    assert!(s.refuses("pvmem get S odd", "no object named").contains("`--table`"));
}

fn what_a_type_cannot_decode_is_refused(s: &Sandbox) {
    fill_typed(s);
    s.open(Options::new()).write(|tx| Table::<u8, Option<u8>>::new("maybe").create(tx)).unwrap();
    for (line, cause) in [
        ("echo -1 | pvmem put S -t stock a", "is not a valid u32"),
        ("echo 0102 | pvmem put S -t stock a -X", "is not a valid u32"),
        ("echo 1 | pvmem put S -t stock -x ff", "is not a valid str"),
        ("echo 1 | pvmem put S -t heat 32768", "is not a valid i16"),
        ("echo a | pvmem put S -t jobs -x 01ff", "is not a valid (u8, str)"),
        ("echo a | pvmem put S -t jobs [1]", "is not a valid (u8, str)"),
        ("pvmem get S -t jobs '[256,\"a\"]'", "is not a valid (u8, str)"),
        ("echo 00 | pvmem put S -t maybe 1", "cannot check that the value is a valid Option<u8>"),
        ("pvmem ls S -t heat 3", "has no prefix"),
    ] {
        s.refuses(line, cause);
    }
}

fn tables_are_listed_renamed_and_dropped(s: &Sandbox) {
    fill_typed(s);
    s.refuses("pvmem mv S -t heat jobs", "already has a table named \"jobs\"");
    s.refuses("pvmem drop S heat lost", "S has no table named \"lost\"");
    s.ok(r"pvmem mv S -t heat $'\xff\n'; pvmem drop S stock stock");
    assert_eq!(
        s.ok("pvmem tables S"),
        "           1  (u8, str)  str  jobs\n           1  i16        f64  \"\\xFF\\n\"\n"
    );
    let listed: Value = serde_json::from_str(&s.ok("pvmem tables S --json")).unwrap();
    assert_eq!(listed[0]["name"], "jobs");
    let odd = json!({"name": null, "name_hex": "ff0a", "key_type": "i16", "value_type": "f64", "pairs": 1});
    assert_eq!(listed[1], odd);
}

fn a_refusal_changes_and_creates_nothing(s: &Sandbox) {
    s.fails("pvmem put S -t t -x 0", "is not in hex");
    s.fails("pvmem put S -t '' a", "name");
    s.fails(&format!("pvmem put S -t t {}", "k".repeat(4097)), "over the limit");
    assert_eq!(s.ok("ls"), "");
    s.ok("echo 1 | pvmem put S -t t a");
    for line in ["get S -t u a", "ls S -t u", "rm S -t u a", "mv S -t u v", "dump S u"] {
        s.refuses(&format!("pvmem {line}"), "S has no table named \"u\"");
    }
    for line in ["pvmem get S -t t b", "pvmem rm S -t t a b"] {
        s.refuses(line, "the table \"t\" has no key \"b\"");
    }
    s.refuses("true | pvmem put S -t t a", "keeps its bytes");
    assert_eq!(s.ok("true | pvmem put S -t t a --allow-empty; pvmem get S -t t a"), "");
}

fn other_commands_know_tables(s: &Sandbox) {
    fill_typed(s);
    s.ok("echo 1 | pvmem put S -t stock fig");
    let stat: Value = serde_json::from_str(&s.ok("pvmem stat S --json")).unwrap();
    assert_eq!([&stat["tables"], &stat["table_pairs"]], [3, 4]);
    assert!(s.ok("pvmem stat S").contains("\ntables           3 (4 pairs)\n"));
    for line in ["pvmem check S", "pvmem salvage S N"] {
        assert!(s.ok(line).contains("0 unnamed, 3 tables with 4 pairs"), "{line}");
    }
    assert!(s.warns("pvmem export S out").starts_with("warning: S also holds tables"));
    assert!(s.warns("pvmem put S a; pvmem dump S").starts_with("warning: S also holds objects"));
}
