//! Importing and exporting tar archives, checked against the system's `tar`.

use crate::support::{MIB, Sandbox, awkward_files, contents, noise};

on_both_media!(
    tar_writes_what_import_reads_in_each_format,
    tar_reads_what_export_writes,
    an_archive_carries_a_store_to_another,
    an_empty_store_makes_an_empty_archive,
    links_and_special_members_are_treated_as_in_a_directory,
    a_sparse_member_is_expanded_or_refused,
    a_truncated_archive_is_an_error_and_stores_no_part_of_a_file,
    unsafe_names_stay_out_of_an_archive,
);

fn tar_writes_what_import_reads_in_each_format(s: &Sandbox) {
    let files = awkward_files();
    s.write_tree("in", &files);
    for format in ["gnu", "posix"] {
        s.ok(&format!("rm -f S; tar -c --format={format} -b 2048 -C in . | pvmem import S --tar"));
        assert!(s.stored() == files, "{format}");
    }
}

fn tar_reads_what_export_writes(s: &Sandbox) {
    let files = awkward_files();
    s.fill(&files);
    s.ok("mkdir out; pvmem export S --tar - | tar -x -C out");
    assert!(s.read_tree("out") == files);
}

fn an_archive_carries_a_store_to_another(s: &Sandbox) {
    // No directory could hold these.
    let mut objects = contents([("both", "1"), ("both/below", "2"), (&"n".repeat(4096), "3")]);
    objects.extend((0..5000).map(|n| (format!("many/{n}").into(), noise(n, 10))));
    objects.append(&mut awkward_files());
    s.fill(&objects);
    s.ok("mv S old; pvmem export old --tar a.tar; pvmem import S --tar a.tar");
    assert!(s.stored() == objects);
}

fn an_empty_store_makes_an_empty_archive(s: &Sandbox) {
    s.fill(&contents([]));
    assert_eq!(s.ok("pvmem export S --tar | pvmem import copy --tar; pvmem ls copy"), "");
}

fn links_and_special_members_are_treated_as_in_a_directory(s: &Sandbox) {
    s.ok("mkdir in; cd in; printf 1 >a; ln a hard; ln -s a soft; ln -P soft twin; mkfifo pipe");
    let expected = r#"warning: skipped "pipe": a pipe
warning: skipped "null": a device
"#;
    let line = "tar -c -C in ./a hard soft twin pipe -C /dev null | pvmem import S --tar";
    assert_eq!(s.warns(line), expected);
    assert_eq!(s.stored(), contents([("a", "1"), ("hard", "1")]));
    assert_eq!(s.ok("pvmem export S out; readlink out/soft out/twin"), "a\na\n");
    let line = "tar -cf b.tar -C in a hard; tar --delete -f b.tar a; pvmem import new --tar b.tar";
    s.fails(line, "\"hard\": it is a hard link to \"a\", which is not stored");
}

fn a_sparse_member_is_expanded_or_refused(s: &Sandbox) {
    s.ok("truncate -s 3M holes; printf end >>holes");
    s.fails("tar -cS --format=posix holes | pvmem import S --tar", "sparse");
    s.ok("tar -cS --format=gnu holes | pvmem import S --tar");
    assert!(s.stored() == [(b"holes".into(), s.read("holes"))].into());
}

fn a_truncated_archive_is_an_error_and_stores_no_part_of_a_file(s: &Sandbox) {
    s.fill(&contents([("large", "old"), ("small", "old")]));
    s.write("small", noise(1, 1024));
    s.write("large", noise(2, 2 * MIB));
    s.ok("tar -cf a.tar small large");
    // In a small file, between members, in a header, in a large file, and before the end mark.
    for len in [1000, 1536, 1600, MIB, 2048 + 2 * MIB] {
        s.fails(
            &format!("pvmem import S --tar <(head -c {len} a.tar)"),
            "the archive is truncated",
        );
        assert_eq!(s.stored(), contents([("large", "old"), ("small", "old")]));
    }
}

fn unsafe_names_stay_out_of_an_archive(s: &Sandbox) {
    s.fill(&contents([("../up", ""), ("/absolute", ""), ("a//b", ""), ("fine", "")]));
    s.refuses("pvmem export S --tar a.tar", "1 file exported, 3 failed");
    assert_eq!(s.ok("tar -tf a.tar"), "fine\n");
}
