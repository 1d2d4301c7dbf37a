//! Each bad input gets an error that names its cause, a failing status, and no change.

use std::io::Write;
use std::process::Stdio;

use pvmem::{Medium, Options};

use crate::support::{MIB, Sandbox, contents, noise};

on_both_media!(
    a_file_that_is_no_store_is_refused,
    a_directory_or_a_pipe_is_no_store,
    a_truncated_store_is_refused,
    a_newer_format_is_refused,
    a_store_in_use_names_the_process,
    wait_outlasts_another_writer,
    a_missing_name_changes_nothing,
    only_commands_that_add_create_a_store,
    a_bad_source_or_name_creates_no_store,
    the_store_is_neither_a_source_nor_a_destination,
    a_full_disk_keeps_what_was_stored_and_still_deletes,
    a_full_store_keeps_what_was_stored_and_still_deletes,
    a_full_output_is_an_error,
    a_damaged_object_is_named_and_never_output,
);

const CREATORS: [&str; 3] =
    ["pvmem put S a in/a", "pvmem import S in", "pvmem import S --tar in.tar"];
const CHANGERS: [&str; 2] = ["pvmem rm S a", "pvmem mv S a b"];
const READERS: [&str; 6] = [
    "pvmem get S a",
    "pvmem ls S",
    "pvmem stat S",
    "pvmem check S",
    "pvmem export S out",
    "pvmem export S --tar out",
];

fn make_sources(s: &Sandbox) {
    s.ok("mkdir -p in; echo new >in/a; tar -cf in.tar -C in a");
}

#[track_caller]
fn every_command_refuses(s: &Sandbox, cause: &str) {
    make_sources(s);
    for line in CREATORS.iter().chain(&CHANGERS).chain(&READERS) {
        s.refuses(line, cause);
    }
    assert!(!s.path("out").exists());
}

fn a_file_that_is_no_store_is_refused(s: &Sandbox) {
    for bytes in [b"my notes\n".into(), noise(1, MIB), [vec![0; MIB], vec![1]].concat()] {
        s.write("S", bytes);
        every_command_refuses(s, "S is not a");
    }
}

fn a_directory_or_a_pipe_is_no_store(s: &Sandbox) {
    s.ok("mkdir directory; mkfifo pipe");
    for kind in ["directory", "pipe"] {
        s.fails(&format!("pvmem put {kind} a"), &format!("is a {kind}"));
        s.fails(&format!("pvmem ls {kind}"), &format!("is a {kind}"));
    }
}

fn a_truncated_store_is_refused(s: &Sandbox) {
    s.fill(&[(b"a".into(), noise(1, MIB))].into());
    let whole = s.read("S");
    for len in [whole.len() / 2, 4096, 100] {
        s.write("S", &whole[..len]);
        every_command_refuses(s, "S is truncated");
    }
}

fn a_newer_format_is_refused(s: &Sandbox) {
    s.fill(&contents([("a", "1")]));
    let mut bytes = s.read("S");
    // The version follows the magic number in every format.
    assert_eq!(bytes[8..12], pvmem::FORMAT_VERSION.to_le_bytes());
    bytes[8..12].copy_from_slice(&(pvmem::FORMAT_VERSION + 1).to_le_bytes());
    s.write("S", bytes);
    every_command_refuses(s, "newer");
}

fn a_store_in_use_names_the_process(s: &Sandbox) {
    make_sources(s);
    let application = s.open(Options::new());
    application.write(|tx| tx.put("a", "live")).unwrap();
    let cause = format!("S is in use by process {}", std::process::id());
    let at_once = |line: &&str| format!(r#"pvmem() {{ command pvmem "$@" --wait 0; }}; {line}"#);
    let lines = CREATORS.iter().chain(&CHANGERS).chain(&["pvmem put S a < <(yes)"]).map(at_once);
    for line in lines.chain(["pvmem rm --wait 0.05 S a".into()]) {
        assert!(s.refuses(&line, &cause).contains("help: without `--wait`"));
    }
    assert_eq!(s.ok("pvmem get S a; pvmem ls S; pvmem check S >/dev/null"), "livea\n");
}

fn wait_outlasts_another_writer(s: &Sandbox) {
    let application = s.open(Options::new());
    let mut put =
        s.pvmem(&["put", "--wait", "inf", "S", "b"]).stdin(Stdio::piped()).spawn().unwrap();
    put.stdin.take().unwrap().write_all(b"2").unwrap();
    s.fails("pvmem put --wait 0.2 S c", "in use");
    application.write(|tx| tx.put("a", "1")).unwrap();
    assert!(put.try_wait().unwrap().is_none());
    drop(application);
    assert!(put.wait().unwrap().success());
    assert_eq!(s.stored(), contents([("a", "1"), ("b", "2")]));
}

fn a_missing_name_changes_nothing(s: &Sandbox) {
    s.fill(&contents([("a", "1"), ("z", "2")]));
    for line in ["pvmem get S lost", "pvmem rm S a lost z", "pvmem mv S lost a"] {
        assert!(s.refuses(line, "S has no object named \"lost\"").contains("\nhelp: "));
    }
    s.refuses("pvmem mv S a ''", "name");
}

fn only_commands_that_add_create_a_store(s: &Sandbox) {
    for line in CHANGERS.iter().chain(&READERS) {
        s.fails(line, "S does not exist");
    }
    assert_eq!(s.ok("ls"), "");
    make_sources(s);
    for line in CREATORS {
        assert_eq!(s.ok(&format!("{line}; pvmem get S a; rm S")), "new\n");
    }
    s.fails("pvmem put nowhere/S a", "nowhere/S");
}

fn a_bad_source_or_name_creates_no_store(s: &Sandbox) {
    s.ok("mkdir directory; seq 1000 >text; touch empty; mkdir -m 0 locked; tar -czf a.tgz text");
    for (line, cause) in [
        ("pvmem put S a lost", "cannot read lost: No such file"),
        ("pvmem put S a directory", "cannot read directory: Is a directory"),
        ("pvmem put S '' text", "a name cannot be empty"),
        ("pvmem put S $(printf %04097d 0) text", "a name of 4097 bytes is over the limit of 4096"),
        ("pvmem put S a text --max-size 10", "is too small"),
        ("pvmem put S a text --max-size 0", "is too small"),
        ("pvmem import S lost", "cannot read lost: No such file"),
        ("pvmem import S text", "cannot read text: Not a directory"),
        ("pvmem import S locked", "cannot read locked: Permission denied"),
        ("pvmem import S --tar lost", "cannot read lost: No such file"),
        ("pvmem import S --tar text", "text is not a tar archive"),
        ("pvmem import S --tar a.tgz", "a.tgz is not a tar archive"),
        ("pvmem import S --tar <empty", "standard input is not a tar archive"),
    ] {
        s.fails(line, cause);
        assert!(!s.path("S").exists(), "`{line}`");
    }
    s.ok("rmdir locked");
}

fn the_store_is_neither_a_source_nor_a_destination(s: &Sandbox) {
    s.fill(&contents([("a", "1")]));
    s.ok("ln S hard; ln -s S soft");
    for line in [
        "pvmem put S b S",
        "pvmem put S b <hard",
        "pvmem get S a >>S",
        "pvmem ls S 1<>S",
        "pvmem stat S 1<>S",
        "pvmem export S --tar soft",
        "pvmem export S --tar hard",
    ] {
        s.refuses(line, "it is the store itself");
    }
}

/// `limit` is a shell line after which `S` cannot take 40 MiB more.
fn fills_up(s: &Sandbox, limit: &str) {
    s.fill(&contents([("a", "old"), ("b", "kept")]));
    s.ok("mkdir in; truncate -s 40M in/a; tar -cf in.tar -C in a");
    for line in CREATORS.iter().chain(&["pvmem put S a < <(yes)"]) {
        s.fails(&format!("{limit}; {line}"), "is full");
        assert_eq!(s.stored(), contents([("a", "old"), ("b", "kept")]), "`{line}`");
    }
    s.ok(&format!("{limit}; pvmem rm S a; printf fits | pvmem put S c"));
    assert_eq!(s.stored(), contents([("b", "kept"), ("c", "fits")]));
}

fn a_full_disk_keeps_what_was_stored_and_still_deletes(s: &Sandbox) {
    s.fails("ulimit -f 1; pvmem put S a", "is full");
    fills_up(s, "ulimit -f $(($(stat -c %s S) / 1024 + 1024))");
}

fn a_full_store_keeps_what_was_stored_and_still_deletes(s: &Sandbox) {
    s.ok("pvmem put S a --max-size 4M");
    fills_up(s, "true");
}

fn a_full_output_is_an_error(s: &Sandbox) {
    s.fill(&contents([("a", "1")]));
    for command in ["get S a", "ls S", "stat S", "check S", "export S --tar"] {
        s.refuses(
            &format!("pvmem {command} >/dev/full"),
            "cannot write to standard output: No space",
        );
    }
}

fn a_damaged_object_is_named_and_never_output(s: &Sandbox) {
    let photo = noise(1, MIB);
    s.write("in/photo", &photo);
    s.ok("printf fine >in/text; pvmem import S in");
    s.damage(&photo);
    for command in ["get S photo", "check S", "export S out", "export S --tar out.tar"] {
        s.refuses(&format!("pvmem {command}"), "\"photo\"");
    }
    assert_eq!(s.read_tree("out"), contents([("text", "fine")]));
    assert_eq!(s.ok("tar -tf out.tar"), "./\ntext\n");
    s.ok("pvmem import S in --compare; pvmem check S; pvmem get S photo | cmp - in/photo");
}

#[test]
fn a_wrong_command_line_has_status_2_and_creates_nothing() {
    let s = Sandbox::new(Medium::File);
    let lines =
        ["", "frob S", "put S", "rm S", "import S", "put S a --max-size big", "put S a --wait nan"];
    for line in lines {
        let output = s.shell(&format!("pvmem {line}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "`pvmem {line}`");
    }
    assert_eq!(s.ok("ls"), "");
}
