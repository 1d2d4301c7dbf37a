//! The command as one stage of a pipeline.

use std::os::unix::process::ExitStatusExt;

use crate::support::{MIB, Sandbox, contents, noise};

on_both_media!(
    a_closed_pipe_ends_it_quietly,
    get_can_feed_put_on_the_same_store,
    export_can_feed_import_on_the_same_store,
    ls_can_feed_commands_that_change_the_same_store,
);

fn a_closed_pipe_ends_it_quietly(s: &Sandbox) {
    s.fill(&contents([("a", "1")]));
    s.ok("pvmem put S -t t k");
    for line in ["get S a", "ls S", "tables S", "dump S t", "stat S", "check S", "--help"] {
        ends_quietly(s, line);
    }
    s.ok("pvmem drop S t");
    ends_quietly(s, "export S --tar");
}

fn ends_quietly(s: &Sandbox, line: &str) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    // A process that another test is just starting may hold the other end for a moment.
    while std::io::Write::write(&mut &writer, b"x").is_ok() {}
    let args: Vec<_> = line.split(' ').collect();
    let output = s.pvmem(&args).stdout(writer).output().unwrap();
    assert_eq!((output.status.signal(), &*output.stderr), (Some(libc::SIGPIPE), &[][..]), "{line}");
}

fn get_can_feed_put_on_the_same_store(s: &Sandbox) {
    for size in [0, 10, 4 * MIB, 20 * MIB] {
        s.write("in", noise(1, size));
        s.ok(
            "pvmem put S a in; pvmem get S a | pvmem put S b; pvmem get S b | cat | pvmem put S b",
        );
        s.ok("pvmem get S b | cmp - in; pvmem check S");
    }
}

fn export_can_feed_import_on_the_same_store(s: &Sandbox) {
    let objects = (0..40).map(|n| (format!("{n}").into(), noise(n, MIB + 1))).collect();
    s.fill(&objects);
    s.ok("pvmem export S --tar | pvmem import S --tar");
    assert!(s.stored() == objects);
}

fn ls_can_feed_commands_that_change_the_same_store(s: &Sandbox) {
    // More than a pipe holds, so that ls is still running when the first rm starts.
    s.fill(&(0..2000).map(|n| (format!("{n:0200}").into(), Vec::new())).collect());
    s.ok("pvmem ls -0 S | xargs -0 -n 400 pvmem rm S");
    assert_eq!(s.stored(), contents([]));
}
