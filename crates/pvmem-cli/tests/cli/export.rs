//! Exporting to a directory, which must never write outside it.

use pvmem::Options;

use crate::support::{MIB, Sandbox, contents, noise};

on_both_media!(
    names_that_are_not_plain_paths_are_reported,
    a_name_that_is_both_file_and_directory_is_reported,
    links_inside_the_directory_lead_nowhere,
    the_store_is_never_overwritten,
    exporting_again_replaces_files_and_keeps_them_private,
    a_failed_write_keeps_the_old_file_and_leaves_no_part,
    a_target_that_is_no_directory_is_refused,
    unnamed_objects_are_mentioned,
);

fn names_that_are_not_plain_paths_are_reported(s: &Sandbox) {
    let (absolute, long) = (s.path("absolute").display().to_string(), "n".repeat(256));
    let bad =
        ["..", "../up", "a/../../up", "a/..", ".", "./a", "a//b", "a/", "/", &absolute, &long];
    s.fill(&bad.iter().chain(&["..ok", "z/ok"]).map(|&name| (name.into(), "1".into())).collect());
    let messages = s.refuses("pvmem export S top/out", "2 files exported, 11 failed");
    for name in bad {
        assert!(messages.contains(&format!("error: cannot export {name:?}: ")), "{messages}");
    }
    let all = s.ok("find . -mindepth 1 | LC_ALL=C sort | xargs");
    assert_eq!(all, "./S ./top ./top/out ./top/out/..ok ./top/out/z ./top/out/z/ok\n");
}

fn a_name_that_is_both_file_and_directory_is_reported(s: &Sandbox) {
    s.fill(&contents([("a", "1"), ("a/b", "2"), ("d", "3"), ("z", "4")]));
    let messages = s.refuses("mkdir -p out/d; pvmem export S out", "\"a/b\": \"a\" is a file");
    assert!(messages.contains("\"d\": a directory is in its place"), "{messages}");
    assert_eq!(s.read_tree("out"), contents([("a", "1"), ("z", "4")]));
}

fn links_inside_the_directory_lead_nowhere(s: &Sandbox) {
    let names = ["dangling", "dir/new", "dir/old", "file", "hard", "pipe", "real/dir/new"];
    s.fill(&names.map(|name| (name.into(), "exported".into())).into());
    s.ok("mkdir -p outside out/real; printf precious >outside/old; cd out
          ln -s ../outside/new dangling; ln -s ../outside dir; ln -s ../outside/old file
          ln ../outside/old hard; mkfifo pipe; ln -s ../../outside real/dir");
    s.refuses("pvmem export S out", "1 file exported, 6 failed");
    assert_eq!(s.read_tree("outside"), contents([("old", "precious")]));
    assert_eq!(s.read_tree("out"), contents([("hard", "exported")]));
}

fn the_store_is_never_overwritten(s: &Sandbox) {
    s.fill(&contents([("S", "1"), ("S/below", "2"), ("z", "3")]));
    s.refuses("pvmem export S .", "\"S\": the store itself is in its place");
    s.refuses("ln -s S link; pvmem export link .", "\"S\": the store itself is in its place");
    assert_eq!(s.read("z"), b"3");
}

fn exporting_again_replaces_files_and_keeps_them_private(s: &Sandbox) {
    s.fill(&contents([("d/a", "new")]));
    s.write_tree("out", &contents([("d/a", "a longer old one"), ("other", "kept")]));
    assert_eq!(s.ok("chmod 600 out/d/a; pvmem export S out; stat -c %a out/d/a"), "600\n");
    assert_eq!(s.read_tree("out"), contents([("d/a", "new"), ("other", "kept")]));
}

fn a_failed_write_keeps_the_old_file_and_leaves_no_part(s: &Sandbox) {
    s.fill(
        &[("new", MIB), ("old", MIB), ("z", 0)]
            .map(|(name, len)| (name.into(), noise(1, len)))
            .into(),
    );
    s.write("out/old", "precious");
    s.refuses("ulimit -f 100; pvmem export S out", "\"old\": File too large");
    assert_eq!(s.read_tree("out"), contents([("old", "precious"), ("z", "")]));
}

fn a_target_that_is_no_directory_is_refused(s: &Sandbox) {
    s.fill(&contents([("a", "1")]));
    s.refuses("pvmem export S S", "cannot create the directory S");
}

fn unnamed_objects_are_mentioned(s: &Sandbox) {
    let store = s.open(Options::new());
    store.write(|tx| tx.alloc(8).and_then(|object| tx.set_raw_root("root", object, 0))).unwrap();
    drop(store);
    assert!(s.warns("pvmem export S out").starts_with("warning: S also holds unnamed objects"));
}
