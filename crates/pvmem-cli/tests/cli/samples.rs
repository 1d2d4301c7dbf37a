//! What only the command reads of the stores in `tests/samples`.

use pvmem::Medium;
use serde_json::{Value, json};

use crate::support::Sandbox;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/samples");

fn unpack(sample: &str) -> Sandbox {
    let sandbox = Sandbox::new(Medium::File);
    sandbox.ok(&format!("zcat '{SAMPLES}/{sample}.pvm.gz' >S"));
    sandbox
}

#[test]
fn a_store_of_format_1_says_what_has_no_checksum_until_it_is_upgraded() {
    let s = unpack("format-1/closed");
    for said in ["pvmem stat S 2>&1", "pvmem check S 2>&1"].map(|line| s.ok(line)) {
        assert!(said.contains("checksum"), "{said}");
    }
    let said = s.ok("pvmem upgrade S; pvmem stat S 2>&1; pvmem check S 2>&1");
    assert!(!said.contains("checksum"), "{said}");
}

#[test]
fn a_root_of_format_2_is_shown_from_its_description() {
    let shown = unpack("format-2/closed").ok("pvmem show S 2/queue");
    let time = |secs, nanos| json!({ "secs_since_epoch": secs, "nanos_since_epoch": nanos });
    let (moved, waiting) =
        (json!({ "Moved": { "to": [2, 0.5] } }), json!({ "Waiting": { "secs": 1, "nanos": 7 } }));
    let expected = json!({
        "next": { "is_urgent": true, "id": 2, "state": moved, "since": time(-86_401, 999_999_750) },
        "by_name": {
            "waiting": { "is_urgent": false, "id": 1, "state": waiting, "since": time(86_400, 250) }
        },
        "by_pair": [[[0, 5], null], [[1, -5], "大"]],
    });
    assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), expected);
}

#[test]
fn the_image_of_a_pool_is_named_as_one() {
    let s = Sandbox::new(Medium::File);
    s.ok(&format!("zcat '{SAMPLES}/pool-2.img.gz' >S"));
    assert!(s.fails("pvmem ls S", "the image of a pool").contains("pvmemctl rescue"));
}

/// `tests/samples/write-tree` made it.
#[test]
fn a_tree_of_format_2_keeps_its_modes_owners_times_and_links() {
    let s = unpack("format-2/tree");
    let listing = "pvmem export S --tar | tar -tv --numeric-owner --full-time --utc | tr -s ' '";
    let expected = "\
        drwxr-x--- 1000/100 0 2001-09-09 01:46:40.123456789 ./\n\
        drwxrwxrwt 1000/100 0 2001-09-09 01:46:40.123456789 empty/\n\
        lrwxrwxrwx 1000/100 0 2001-09-09 01:46:40.123456789 link -> sub/tool\n\
        drwxr-xr-x 1000/100 0 2001-09-09 01:46:40.123456789 sub/\n\
        -rwsr-x--x 7/8 5 1969-12-31 00:00:00 sub/tool\n";
    assert_eq!(s.ok(&format!("{listing} | LC_ALL=C sort -k6")), expected);
    assert_eq!(s.ok("pvmem get S sub/tool"), "tool\n");
}
