//! The pools in `tests/samples`, which the module wrote.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use flate2::read::GzDecoder;
use pvmem::Store;

use crate::{Lab, workspace};

/// `tests/guest/samples/pool.bash` says what it holds.
fn stores_open_on_plain_files(sample: &str) {
    let (lab, mut pool) = (Lab::new(), Vec::new());
    let packed = File::open(workspace().join(format!("tests/samples/{sample}.img.gz"))).unwrap();
    GzDecoder::new(packed).read_to_end(&mut pool).unwrap();
    fs::write(lab.path("pool"), &pool).unwrap();

    let apps = lab.apps();
    assert_eq!(Vec::from_iter(apps.iter().map(|app| &app["name"])), ["notes", "photos"]);
    let notes = &apps[0];
    assert!(
        notes["uid"] == 1000 && notes["mode"] == "640" && notes["quota"] == 32 << 20,
        "{notes}"
    );

    let mut large = b"a line of a large object\n".repeat(1 << 18);
    large.truncate(5 << 20);
    let photos = [("large", &large[..]), ("small", b"small\n")];
    for (app, objects) in apps.iter().zip([&[("note", &b"other\n"[..])][..], &photos]) {
        let (name, region) = (app["name"].as_str().unwrap(), &app["regions"][0]);
        let said = lab.succeeds(&format!("copy pool {name} {name}")).err;
        // Format 1 does not record how it was stopped.
        match sample {
            "pool-2-crashed" => assert!(said.contains("was not stopped cleanly"), "{said}"),
            _ => assert_eq!(said, ""),
        }
        let about = lab.path(name).metadata().unwrap();
        assert_eq!(region["length"], about.len());
        assert!(about.blocks() * 512 <= region["allocated"].as_u64().unwrap() + 8192);
        assert!(name != "photos" || about.blocks() * 512 < about.len() - (4 << 20));

        let store = Store::open(lab.path(name)).unwrap();
        store.write(|tx| tx.put("new", "object")).unwrap();
        assert!(store.check().unwrap().is_sound());
        let snapshot = |tx: &pvmem::ReadTx<'_>| {
            for (object, bytes) in objects {
                assert!(tx.get(object)? == Some(bytes), "{object}");
            }
            Ok(tx.list("").count())
        };
        assert_eq!(store.read(snapshot).unwrap(), objects.len() + 1);
    }
    assert!(fs::read(lab.path("pool")).unwrap() == pool, "the pool was written to");
}

#[test]
fn a_closed_pool_of_release_1_gives_its_stores() {
    stores_open_on_plain_files("pool-1");
}

#[test]
fn a_crashed_pool_of_release_1_gives_its_stores_and_not_the_deleted_one() {
    stores_open_on_plain_files("pool-1-crashed");
}

#[test]
fn a_closed_or_crashed_pool_of_format_2_gives_its_stores() {
    stores_open_on_plain_files("pool-2");
    stores_open_on_plain_files("pool-2-crashed");
}
