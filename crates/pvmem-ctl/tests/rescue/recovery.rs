//! A pool is read as a binding would leave it.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use pvmem_media::pool::Guid;

use crate::image::{DELETED, Image, LIVE, MASTER, PAGE, SUSPECT};
use crate::{Lab, le, store_of};

#[test]
fn unfinished_transactions_are_undone_in_memory() {
    let (lab, image) = Lab::with_two_apps();
    // "one" was moving an extent, and the master was deleting "two".
    let [old, new] = [512, 600].map(|page| [(image.nvpage(page), 16), (image.owner(page), 8)]);
    image.log(image.journal(0), &[old, new].concat());
    old.iter().for_each(|&(at, length)| image.write(at, &vec![0; length as usize]));
    image.extent(600, 2, 0, 0, 6);
    image.log(MASTER, &[(image.nvproc(1), 40), (image.nvproc(1) + 40, 24)]);
    image.app(1, "two", 1, DELETED);

    let before = fs::read(&image.path).unwrap();
    assert!(lab.copy("one") == store_of(1) && lab.copy("two") == store_of(2));
    assert!(fs::read(&image.path).unwrap() == before);

    // Without their entries, the changes stand.
    [image.journal(0), MASTER].iter().for_each(|at| image.write(at + 128, &[0; 384]));
    assert!(lab.copy("one")[6 * PAGE as usize..].iter().all(|&byte| byte == 0));
    lab.refuses("copy pool two new", "has no application \"two\"");
}

#[test]
fn a_deletion_or_a_shrinking_that_has_committed_is_finished() {
    let (lab, image) = Lab::with_two_apps();
    image.region(0, 0, 0, PAGE + 7, 5, LIVE);
    image.region(1, 1, 0, 8 * PAGE, 5, DELETED);
    assert!(lab.copy("one") == store_of(1)[..PAGE as usize + 7]);
    assert_eq!(lab.apps()[0]["allocated"], 2 * PAGE);
    lab.refuses("copy pool two new", "\"two\" has no region 0");
}

#[test]
fn any_region_is_found_by_number_and_any_application_by_guid() {
    let (lab, image) = Lab::with_two_apps();
    image.app(2, "\x1b[2J", 1, LIVE);
    image.region(9, 2, u64::MAX, 3, 1, LIVE | SUSPECT);
    image.extent(700, 1, 2, 9, 0);
    image.write(700 * PAGE, b"abcd");
    let (guid, table) = (Guid::of(b"\x1b[2J"), lab.succeeds("list pool").out);
    assert!(table.contains(&guid.to_string()) && table.contains("suspect"), "{table}");
    assert!(!table.contains('\x1b'));
    let said = lab.succeeds(&format!("copy pool {guid} copy --vmaid {}", u64::MAX)).err;
    assert!(said.contains("is suspect"), "{said}");
    assert_eq!(fs::read(lab.path("copy")).unwrap(), b"abc");
}

#[test]
fn a_pool_that_may_be_in_use_or_reused_is_warned_of() {
    let (lab, image) = Lab::with_two_apps();
    assert_eq!(lab.succeeds("list pool").err, "");
    image.record(2112, 32, &le!(0u64));
    assert!(lab.succeeds("list pool").err.contains("was not stopped cleanly"));
    image.write(PAGE, b"RAID");
    assert!(lab.succeeds("list pool").err.contains("has been written over"));
}

#[test]
fn an_image_that_a_process_has_mapped_for_writing_is_refused() {
    use rustix::mm::{MapFlags, ProtFlags, mmap};
    let (lab, image) = Lab::with_two_apps();
    let (anywhere, both) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: the kernel picks the address, and nothing uses it.
    unsafe { mmap(anywhere, 4096, both, MapFlags::SHARED, &image.file, 0) }.unwrap();
    lab.refuses("copy pool one copy", "has it mapped for writing");
}

/// Its records take 100 MiB, and its extents would touch all of them.
#[test]
fn a_pool_of_16_gib_is_read_in_32_mib() {
    let (lab, pages) = (Lab::new(), 4 << 20);
    let image = Image::format(lab.path("pool"), pages);
    let places = Vec::from_iter((image.first_data_page()..pages).rev().step_by(200));
    let count = places.len() as u64;
    image.app(16383, "wide", 1, LIVE);
    image.region(65535, 16383, 0, 1 << 36, count, LIVE);
    for (&page, index) in places.iter().zip((0..).step_by(500)) {
        // Few have a page in the copy, or this would write 80 MiB.
        let beyond = if index % 500_000 == 0 { 0 } else { 1 << 24 };
        image.extent(page, 1, 16383, 65535, index + beyond);
        if beyond == 0 {
            image.write(page * PAGE, &le!(page));
        }
    }
    image.log(image.journal(16383), &[(image.nvpage(pages - 1), 16)]);
    image.write(image.nvpage(pages - 1), &[0xff; 16]);

    lab.succeeds("copy pool wide copy");
    let copy = File::open(lab.path("copy")).unwrap();
    for (page, index) in places.iter().zip((0..).step_by(500)).step_by(1000) {
        let mut bytes = [0; 8];
        copy.read_exact_at(&mut bytes, index * PAGE).unwrap();
        assert_eq!(u64::from_le_bytes(bytes), *page);
    }
    let about = copy.metadata().unwrap();
    assert!(about.len() == 1 << 36 && about.blocks() * 512 < 1 << 20, "{about:?}");
}
