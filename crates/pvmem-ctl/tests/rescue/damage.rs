//! An image is untrusted.

use std::fs;

use rustix::fs::{CWD, Mode, mkfifoat};

use crate::image::{LIVE, MASTER, PAGE, RETIRED};
use crate::{Lab, le, store_of};

#[test]
fn a_quarantined_application_is_named_and_the_others_are_copied() {
    let (lab, image) = Lab::with_two_apps();
    for at in
        [image.journal(0), image.nvproc(0), image.nvma(0), image.nvpage(512), image.owner(520)]
    {
        let old = image.read(at, 1);
        image.write(at, &[old[0] ^ 1]);
        let table = lab.succeeds("list pool").out;
        let row = table.lines().find(|row| row.ends_with("quarantined"));
        assert!(row.is_some_and(|row| row.starts_with("one ")), "{table}");
        lab.refuses("copy pool one new", "\"one\" is quarantined");
        assert!(lab.copy("two") == store_of(2));
        image.write(at, &old);
    }
}

#[test]
fn lost_pages_are_zeros_only_when_that_is_allowed() {
    let (lab, image) = Lab::with_two_apps();
    image.record(RETIRED, 16, &le!(521u32, 1u32));
    image.file.set_len(1034 * PAGE + 9).unwrap();
    for (name, app, page) in [("one", 1, 1), ("two", 2, 2)] {
        let lost = page * PAGE as usize..(page + 1) * PAGE as usize;
        assert_eq!(lab.apps()[app - 1]["regions"][0]["lost_pages"], true);
        lab.refuses(&format!("copy pool {name} new"), &format!("has lost the bytes {lost:?}"));
        let said = lab.succeeds(&format!("copy pool {name} {name} --allow-lost")).err;
        assert!(said.contains(&format!("{lost:?} are lost")) && said.contains("is truncated"));
        let mut expected = store_of(app as u8);
        expected[lost].fill(0);
        assert!(fs::read(lab.path(name)).unwrap() == expected);
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_the_cause() {
    let (lab, image) = Lab::with_two_apps();
    for (version, pages, cause) in [
        (3, 2048, "has a newer format"),
        (2, 1 << 31, "is truncated: it holds 8.0 MiB of a pool of 8.0 TiB"),
        (2, 1 << 60, "is damaged"),
        (2, 2047, "is damaged"),
        (2, 0, "is damaged"),
    ] {
        image.superblock(version, pages);
        lab.refuses("list pool", cause);
    }
    image.superblock(2, 2048);
    image.write(MASTER, &[0; 8]);
    lab.refuses("list pool", "is damaged");
    for (length, cause) in
        [(5 * PAGE, "is truncated"), (100, "no pool"), (0, "no pool"), (1 << 23, "no pool")]
    {
        image.file.set_len(length).unwrap();
        lab.refuses("copy pool one copy", cause);
    }
    mkfifoat(CWD, lab.path("pipe"), Mode::RWXU).unwrap();
    lab.refuses("list pipe", "neither a file nor a block device");
    lab.refuses("list absent", "No such file");
}

#[test]
fn a_region_of_any_length_costs_only_its_pages() {
    let (lab, image) = Lab::with_two_apps();
    image.region(0, 0, 0, 1 << 56, 5, LIVE);
    // Few file systems have files so long.
    let outcome = lab.run("copy pool one copy");
    assert!(outcome.code == Some(0) || outcome.err.contains("64.0 PiB"), "{}", outcome.err);
}

/// Half of the trials mend each checksum, to reach the checks behind those.
#[test]
fn random_damage_gives_an_error_or_a_copy_and_never_a_wrong_one_unless_forged() {
    let (lab, image) = Lab::with_two_apps();
    // An open transaction that has changed nothing yet.
    let logged = [(image.nvpage(520), 16), (image.owner(520), 8), (image.nvma(0), 32)];
    image.log(image.journal(0), &logged);
    image.log(MASTER, &[(image.nvproc(1), 40)]);
    image.record(RETIRED, 16, &le!(900u32, 1u32));
    let mut records = vec![(0, 64), (2048, 64), (2112, 32), (MASTER + 128, 64), (RETIRED, 16)];
    records.extend((0..3).map(|entry| (image.journal(0) + 128 + 64 * entry, 64)));
    for (app, page) in [(0, 512), (0, 520), (1, 1024), (1, 1032)] {
        records.extend([(image.journal(app), 8), (image.journal(app) + 32, 96)]);
        records.extend([(image.nvproc(app), 64), (image.nvma(app), 32)]);
        records.extend([(image.nvpage(page), 16), (image.owner(page), 8)]);
    }
    let sound = fs::read(&image.path).unwrap();
    let trials = std::env::var("PVMEM_DAMAGE_TRIALS").map_or(1000, |n| n.parse().unwrap()) / 10;
    let (mut random, mut copied) = (fastrand::Rng::with_seed(1), 0);
    for trial in 0..trials {
        let forged = trial % 2 == 0;
        for _ in 0..random.u32(1..=3) {
            let (at, size) = records[random.usize(..records.len())];
            let mut bytes = image.read(at, size);
            let byte = &mut bytes[random.usize(..size as usize - 4)];
            *byte = if random.bool() { byte.wrapping_add(1) } else { random.u8(..) };
            if forged { image.record(at, size, &bytes) } else { image.write(at, &bytes) }
        }
        let cut = if trial % 5 == 0 { random.usize(..1100 << 12) } else { sound.len() };
        image.file.set_len(cut as u64).unwrap();

        let app = random.usize(..2);
        let outcome = lab.run(&format!("copy pool {} copy", ["one", "two"][app]));
        assert!(!outcome.err.contains("ended early"), "trial {trial}: {}", outcome.err);
        assert!(matches!(outcome.code, Some(0 | 1)), "trial {trial}: {}", outcome.err);
        if outcome.code == Some(0) {
            let is_right = || fs::read(lab.path("copy")).unwrap() == store_of(app as u8 + 1);
            assert!(forged || is_right(), "trial {trial}");
            fs::remove_file(lab.path("copy")).unwrap();
            copied += 1;
        }
        image.write(0, &sound[..(image.first_data_page() * PAGE) as usize]);
        image.write(cut as u64, &sound[cut..]);
    }
    assert!((trials / 10..trials * 9 / 10).contains(&copied), "{copied} of {trials}");
}
