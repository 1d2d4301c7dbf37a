//! With no option given, nothing is lost and nothing is shown to more people.

use std::os::unix::fs::MetadataExt;

use pvmem::Options;

use crate::support::{Sandbox, contents};

on_both_media!(
    an_empty_pipe_replaces_bytes_only_with_a_flag,
    a_hundred_puts_at_once_are_all_stored,
    no_copy_is_more_open_than_its_original,
    a_store_and_its_copies_can_be_made_in_a_directory_that_cannot_be_read,
    a_removed_secret_is_gone_after_compaction,
    a_dropped_record_is_told,
    an_archive_goes_where_a_descriptor_or_a_link_leads,
);

fn an_archive_goes_where_a_descriptor_or_a_link_leads(s: &Sandbox) {
    s.ok("echo rows | pvmem put S dump; mkdir d; ln -s d/absent link; pvmem export S --tar link");
    assert_eq!(s.ok("test -L link && tar xOf d/absent"), "rows\n");
    let line = "exec 3<>open; pvmem export S --tar /dev/stdout >&3; tar xO <&3";
    assert_eq!(s.ok(line), "rows\n");
}

fn an_empty_pipe_replaces_bytes_only_with_a_flag(s: &Sandbox) {
    s.ok("echo rows | pvmem put S dump; : | pvmem put S new; : | pvmem put S new; : >empty");
    for line in ["false | pvmem put S dump", "pvmem put S dump <empty", "pvmem put S dump <(false)"]
    {
        assert!(s.refuses(line, "is empty").contains("--allow-empty"));
    }
    assert_eq!(s.stored(), contents([("dump", "rows\n"), ("new", "")]));
    for line in [": | pvmem put S dump --allow-empty", "pvmem put S dump empty"] {
        assert_eq!(s.ok(&format!("echo rows | pvmem put S dump; {line}; pvmem get S dump")), "");
    }
}

fn a_hundred_puts_at_once_are_all_stored(s: &Sandbox) {
    s.ok("echo x >in; seq 100 | xargs -P8 -I{} pvmem put S {} in");
    s.ok("seq 50 | xargs -P8 -I{} sh -c 'pvmem get S {} | pvmem put S {}b && pvmem rm S {}'");
    assert_eq!(s.stored().len(), 100);
}

fn no_copy_is_more_open_than_its_original(s: &Sandbox) {
    let modes = |names: &str| -> Vec<u32> {
        names.split(' ').map(|name| s.path(name).metadata().unwrap().mode() & 0o777).collect()
    };
    let sh = |line: &str| s.ok(&format!("umask 022; {line}"));
    sh("mkdir -p in/closed; cd in; touch public secret group closed/file
        chmod 600 secret; chmod 640 group; chmod 700 closed; cd ..; tar cf in.tar -C in .");
    sh("pvmem import S in; pvmem backup S B; pvmem salvage S C; echo | pvmem put S piped");
    sh("pvmem export S out; pvmem export S --tar out.tar");
    assert_eq!(modes("S B C out.tar out/piped"), [0o600; 5]);
    sh("echo | pvmem put U d/piped; pvmem export U plain");
    assert_eq!(modes("plain plain/d"), [0o700; 2]);

    for import in ["import T in", "import T --tar in.tar"] {
        sh(&format!("rm -rf T out; pvmem {import} --mode 644; echo | pvmem put T piped"));
        // An earlier file in the place of a private one does not lend it its mode.
        sh("pvmem put T put in/secret; mkdir out unpacked; touch out/secret; pvmem export T out");
        sh("pvmem export T --tar t.tar; tar xpf t.tar -C unpacked");
        assert_eq!(modes("T t.tar out/closed"), [0o644, 0o600, 0o700]);
        for root in ["out", "unpacked"] {
            let names = ["public", "piped", "secret", "group", "closed/file", "put"];
            let names = names.map(|name| format!("{root}/{name}")).join(" ");
            assert_eq!(modes(&names), [0o644, 0o644, 0o600, 0o640, 0o644, 0o600], "{import}");
        }
        sh("rm -r unpacked");
    }
    // New bytes do not inherit that the old ones were public.
    sh("echo | pvmem put S public; pvmem export S again");
    assert_eq!(modes("again/public"), [0o600]);
}

fn a_store_and_its_copies_can_be_made_in_a_directory_that_cannot_be_read(s: &Sandbox) {
    let line = "mkdir -m 333 drop; echo x | pvmem put drop/S a; pvmem backup drop/S drop/B
                pvmem export drop/B --tar drop/tar; pvmem export drop/B drop; cat drop/a";
    assert_eq!(s.ok(&format!("{line}; chmod 700 drop")), "x\n");
}

fn a_removed_secret_is_gone_after_compaction(s: &Sandbox) {
    s.ok("echo kept | pvmem put S other; echo hunter2 | pvmem put S password; pvmem rm S password");
    assert_eq!(
        s.ok(
            "grep -ac hunter2 S >/dev/null; pvmem compact S; grep -ac 'hunter2\\|password' S || :"
        ),
        "0\n"
    );
}

fn a_dropped_record_is_told(s: &Sandbox) {
    let store = s.open(Options::new());
    store.write(|tx| tx.put("early", "kept")).unwrap();
    store.write(|tx| tx.put("late", "the last commit")).unwrap();
    let crashed = s.read("S");
    drop(store);
    s.write("S", crashed);
    s.damage(b"the last commit");
    for command in ["ls S", "check S", "stat S", "salvage S NEW", "put S b /dev/null"] {
        let warned = s.warns(&format!("pvmem {command}"));
        assert!(
            warned.starts_with("warning: S was not closed, and recovery dropped 1 partial record")
        );
    }
    assert!(s.ok("pvmem check S").contains("recovery dropped 1 partial record"));
    assert!(s.ok("pvmem stat S").contains("partial records  1 dropped"));
    assert!(s.ok("pvmem stat S --json").contains("\"dropped_records\": 1"));
}
