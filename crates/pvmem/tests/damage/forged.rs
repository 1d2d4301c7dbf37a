//! Stores that the tests write by hand, with checksums that hold.

use std::os::unix::fs::FileExt;

use pvmem::{ErrorKind, RawRef};

use crate::support::{Place, open_reader};

/// A miniature store's first chunk, from `docs/change/format.md`.
const CHUNK: std::ops::Range<u64> = 64 << 10..(64 + 256) << 10;

pub fn table_word(at: u64, payload: u64) -> [u8; 8] {
    let mixed = payload ^ at.wrapping_mul(0xD6E8_FEB8_6659_FD93);
    (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48 << 48 | payload).to_le_bytes()
}

/// Makes the first chunk's table say that an unnamed object of `len` bytes starts at `page`.
fn list_extent(bytes: &mut [u8], page: u64, len: u64) -> RawRef {
    let head = CHUNK.start + 8 * (4 + (page - CHUNK.start) / 4096);
    for (at, payload) in [(head, 3 | 1 << 8), (head + 8, 4 | len << 4)] {
        bytes[at as usize..][..8].copy_from_slice(&table_word(at, payload));
    }
    RawRef::from_bits(1 << 48 | page)
}

/// Gives the node of one page at `at` the sum of its bytes.
pub fn seal_node(bytes: &mut [u8], at: usize) {
    let node = &mut bytes[at..][..4096];
    node[..8].copy_from_slice(&(at as u64).to_le_bytes());
    let sum = node.as_chunks().0.iter().zip(1u64..).fold(0u64, |sum, (word, number)| {
        let keyed = u64::from_le_bytes(*word) ^ number.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let product = u128::from(keyed) * 0xD6E8_FEB8_6659_FD93;
        sum.wrapping_add(product as u64 ^ (product >> 64) as u64)
    });
    node[..8].copy_from_slice(&sum.to_le_bytes());
}

/// Changes both superblocks, and seals them again.
pub fn edit_headers(bytes: &mut [u8], change: impl Fn(&mut [u8])) {
    for header in bytes.chunks_mut(4096).take(2) {
        change(header);
        header[16..24].fill(0);
        let seal = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, &header[..512]);
        header[16..24].copy_from_slice(&seal.to_le_bytes());
    }
}

#[test]
fn a_backup_is_refused_and_a_salvage_warns_where_a_later_feature_may_hold_data() {
    let place = Place::miniature(false, 1);
    place.open().write(|tx| tx.put("name", "bytes")).unwrap();
    let mut bytes = place.bytes();
    edit_headers(&mut bytes, |header| header[32] = 1);
    place.set_bytes(&bytes);

    let to = place.path.with_extension("new");
    let refusal = place.open_reader().unwrap().backup(&to).unwrap_err();
    assert_eq!((refusal.kind(), to.exists()), (ErrorKind::NewerFormat, false));
    let report = pvmem::salvage(&place.path, &to).unwrap();
    assert_eq!((report.named_objects, report.problems.len()), (1, 1));
}

#[test]
fn a_leaf_that_was_written_over_another_is_damage_and_not_a_missing_name() {
    let name = |number: u32| format!("{number:04} is a name that takes some room");
    let place = Place::miniature(false, 1);
    place.open().write(|tx| (0..500).try_for_each(|number| tx.put(name(number), "x"))).unwrap();
    let mut bytes = place.bytes();
    // A leaf's cells are packed, each an offset and a name. An entry pads its name.
    let leaf_of = |number: u32| {
        let (this, before) = (name(number), name(number - 1));
        let pair =
            |cells: &[u8]| cells.starts_with(this.as_bytes()) && cells.ends_with(before.as_bytes());
        bytes.windows(2 * this.len() + 8).rposition(pair).unwrap() / 4096 * 4096
    };
    let (from, to) = (leaf_of(2), leaf_of(300));
    bytes.copy_within(from..from + 4096, to);
    place.set_bytes(&bytes);

    let store = place.open();
    assert!(store.read(|tx| Ok(tx.get(name(2))?.is_some())).unwrap());
    let lookup = store.read(|tx| Ok(tx.get(name(300))?.is_some()));
    assert_eq!(lookup.unwrap_err().kind(), ErrorKind::Damaged);
    store.close().unwrap();
    let report = pvmem::salvage(&place.path, place.path.with_extension("new")).unwrap();
    assert_eq!(report.named_objects, 500);
}

#[test]
fn an_extent_that_overlaps_the_log_or_the_next_chunk_cannot_be_changed() {
    for (page, len) in [(CHUNK.start + 4096, 1), (CHUNK.end - 2 * 4096, 200_000)] {
        let place = Place::miniature(false, 1);
        place.open().write(|tx| Ok([tx.alloc(len)?, tx.alloc(len)?])).unwrap();
        let mut bytes = place.bytes();
        let forged = list_extent(&mut bytes, page, 3 * 4096);
        std::fs::write(&place.path, bytes).unwrap();

        let store = place.open();
        assert_eq!(store.read(|tx| tx.size_of(forged)).unwrap(), 3 * 4096);
        assert!(!store.check().unwrap().is_sound());
        let edit = store.write(|tx| tx.edit(forged, ..).map(|bytes| bytes.fill(0)));
        for error in [edit.unwrap_err(), store.write(|tx| tx.free(forged)).unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Damaged);
            assert!(error.to_string().contains("overlap"), "{error}");
        }
    }
}

#[test]
fn a_store_of_more_than_1_tib_is_backed_up() {
    const CHUNKS: u64 = 20_000;
    const TABLE: u64 = (576 << 10) + (CHUNKS << 26);
    const OBJECT: u64 = TABLE + (1 << 20);
    let place = Place::new(false);
    place.open().close().unwrap();
    let mut bytes = place.bytes();
    edit_headers(&mut bytes, |header| {
        for (at, value) in [(72, OBJECT + (1 << 20)), (120, 1), (128, 9000)] {
            header[at..][..8].copy_from_slice(&u64::to_le_bytes(value));
        }
    });
    let directory = (1..=CHUNKS).map(|chunk| if chunk < CHUNKS { 0x1E2D } else { 0x4B78 });
    let directory: Vec<u8> = directory.flat_map(u16::to_le_bytes).collect();
    bytes[(12 << 10) + 2..][..directory.len()].copy_from_slice(&directory);
    place.set_bytes(&bytes);
    let table = (0..1024 + 16384).flat_map(|index| {
        let payload = match index {
            1280 => 3 | 1 << 8,
            1281 => 4 | 9000 << 4,
            _ => 1,
        };
        table_word(TABLE + 8 * index, payload)
    });
    let file = std::fs::File::options().write(true).open(&place.path).unwrap();
    file.write_all_at(&table.collect::<Vec<u8>>(), TABLE).unwrap();
    file.write_all_at(b"far", OBJECT).and(file.set_len(OBJECT + (1 << 20))).unwrap();

    let to = place.path.with_extension("new");
    place.open_reader().unwrap().backup(&to).unwrap();
    let object = RawRef::from_bits(1 << 48 | OBJECT);
    assert!(open_reader(&to).unwrap().read(|tx| Ok(tx.load(object, ..3)? == b"far")).unwrap());
}

/// A user's fuzzer sets `cfg(fuzzing)` for every crate that it links.
#[test]
fn only_a_feature_of_our_own_lets_forgeries_pass() {
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
    let grep = std::process::Command::new("grep").args(["-rh", "^[^/]*fuzzing", sources]).output();
    let uses = String::from_utf8(grep.unwrap().stdout).unwrap();
    assert!(uses.lines().count() == 1 && uses.contains("all(fuzzing, feature ="), "{uses}");
}
