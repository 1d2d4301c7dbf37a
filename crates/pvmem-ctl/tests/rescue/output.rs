//! What a copy may write to.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::{Lab, store_of};

#[test]
fn a_file_is_replaced_only_when_forced_and_only_by_a_whole_copy() {
    let (lab, image) = Lab::with_two_apps();
    fs::write(lab.path("copy"), "precious").unwrap();
    lab.refuses("copy pool one copy", "`--force` replaces it");
    image.file.set_len(6 << 19).unwrap();
    lab.refuses("copy pool two copy --force", "has lost");
    assert_eq!(fs::read(lab.path("copy")).unwrap(), b"precious");
    assert!(lab.copy("one") == store_of(1));
    assert_eq!(lab.path("copy").metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn no_pool_is_written_to_even_by_force() {
    let (lab, image) = Lab::with_two_apps();
    let before = fs::read(&image.path).unwrap();
    fs::hard_link(&image.path, lab.path("hard")).unwrap();
    fs::copy(&image.path, lab.path("other")).unwrap();
    symlink("pool", lab.path("soft")).unwrap();
    for file in ["pool", "./hard", "other"] {
        lab.refuses(&format!("copy soft one {file} --force"), "is the image of a pool");
    }
    for file in ["soft", "."] {
        lab.refuses(&format!("copy pool one {file} --force"), "is no plain file");
    }
    assert!(fs::read(&image.path).unwrap() == before);
}
