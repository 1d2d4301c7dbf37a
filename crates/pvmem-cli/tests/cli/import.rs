//! Importing a directory.

use std::os::unix::net::UnixListener;

use crate::support::{Contents, MIB, Sandbox, awkward_files, contents, noise};

on_both_media!(
    odd_names_and_sizes_round_trip,
    names_do_not_depend_on_how_the_directory_is_spelled,
    all_that_is_skipped_is_reported,
    unreadable_files_fail_the_import_after_the_rest_is_stored,
    importing_again_rewrites_only_what_changed,
    an_import_that_ran_out_of_room_can_be_finished,
    files_that_claim_to_be_empty_are_read_to_their_end,
    many_large_files_need_few_descriptors,
);

fn odd_names_and_sizes_round_trip(s: &Sandbox) {
    let files = awkward_files();
    s.write_tree("in", &files);
    s.ok("pvmem import S in; pvmem export S out");
    assert!(s.stored() == files);
    assert!(s.read_tree("out") == files);
}

fn names_do_not_depend_on_how_the_directory_is_spelled(s: &Sandbox) {
    s.ok("mkdir -p in/d; printf 1 >in/d/a; ln -s in link");
    for root in ["in", "in/", "./in//", "in/.", "in/d/..", "link", "$PWD/in"] {
        assert_eq!(s.ok(&format!("pvmem import S {root}; pvmem ls S; rm S")), "d/a\n", "{root}");
    }
}

fn all_that_is_skipped_is_reported(s: &Sandbox) {
    s.ok(
        "printf 1 >a; ln -s a link; ln -s . loop; mkfifo pipe; mkdir -p d/empty d/z; ln a d/z/hard",
    );
    // A socket's path has a short limit, which the sandbox's own could exceed.
    let here = std::fs::File::open(s.path("")).unwrap();
    let socket = format!("/proc/self/fd/{}/socket", std::os::fd::AsRawFd::as_raw_fd(&here));
    UnixListener::bind(socket).unwrap();
    let expected = r#"warning: skipped "S": the store itself
warning: skipped "pipe": a pipe
warning: skipped "socket": a socket
"#;
    assert_eq!(s.warns("pvmem import S ."), expected);
    assert_eq!(s.stored(), contents([("a", "1"), ("d/z/hard", "1")]));
}

fn unreadable_files_fail_the_import_after_the_rest_is_stored(s: &Sandbox) {
    s.write_tree("in", &contents([("a", "1"), ("b", "2"), ("d/c", "3"), ("z", "4")]));
    let messages = s.fails("chmod 0 in/b in/d; pvmem import S in", "2 files imported, 2 failed");
    assert!(messages.contains("error: cannot import \"b\": Permission denied"), "{messages}");
    assert!(messages.contains("error: cannot import \"d\": Permission denied"), "{messages}");
    assert!(!messages.contains("empty"), "{messages}");
    assert_eq!(s.stored(), contents([("a", "1"), ("z", "4")]));
    s.ok("chmod 700 in/b in/d; pvmem import S in");
    assert_eq!(s.stored(), s.read_tree("in"));
}

fn importing_again_rewrites_only_what_changed(s: &Sandbox) {
    let mut large = noise(1, 2 * MIB);
    s.write_tree("in", &contents([("gone", "1"), ("small-edited", "2"), ("small-same", "3")]));
    s.write("in/large-edited", &large);
    s.write("in/large-same", &large);
    s.ok("pvmem import S in");
    large[2 * MIB - 1] ^= 1;
    s.write("in/large-edited", &large);
    s.write("in/small-edited", "4");
    let expected = s.read_tree("in");
    let versions = s.ok("rm in/gone; pvmem import S in; pvmem ls -l S | awk '{ print $4, $2 }'");
    assert_eq!(versions, "gone 1\nlarge-edited 2\nlarge-same 1\nsmall-edited 2\nsmall-same 1\n");
    assert!(s.stored() == expected);
}

fn an_import_that_ran_out_of_room_can_be_finished(s: &Sandbox) {
    let files: Contents = (0..60).map(|n| (format!("{n:02}").into(), noise(n, MIB / 2))).collect();
    s.write_tree("in", &files);
    let messages = s.fails("pvmem import S in --max-size 24M", "is full");
    assert!(messages.contains("--max-size"), "{messages}");
    let stored = s.stored();
    assert!(!stored.is_empty() && stored.iter().all(|(name, data)| files[name] == *data));
    s.ok("pvmem import S in --max-size 36M");
    assert!(s.stored() == files);
}

fn files_that_claim_to_be_empty_are_read_to_their_end(s: &Sandbox) {
    s.ok("pvmem import S /proc/$$/fdinfo; pvmem get S 0 | cmp - /proc/$$/fdinfo/0");
}

fn many_large_files_need_few_descriptors(s: &Sandbox) {
    s.ok("mkdir in; truncate -s 1025K in/{1..80}; ulimit -n 64; pvmem import S in");
    assert_eq!(s.ok("pvmem ls S | wc -l"), "80\n");
}
