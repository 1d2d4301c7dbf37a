//! What damage costs a large named object.

use std::ops::Range;

use fastrand::Rng;
use pvmem::{Result, Store};

use crate::support::{Place, bytes, contents, damage, flip, media};

const BLOCK: usize = 4096;
const LEN: usize = 9 * BLOCK + 100;

fn stored(direct: bool) -> (Place, Vec<u8>) {
    let (place, data) = (Place::miniature(direct, 1), bytes(&mut Rng::with_seed(1), LEN));
    place.open().write(|tx| tx.put("log", &data)).unwrap();
    (place, data)
}

/// The third block is damaged.
fn damaged(direct: bool) -> (Place, Vec<u8>) {
    let (place, data) = stored(direct);
    flip(&place, &data[2 * BLOCK + 9..][..16]);
    (place, data)
}

fn flip_a_sum(place: &Place, data: &[u8]) {
    let sum = |block| crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, block) as u32;
    flip(place, bytemuck::cast_slice(&Vec::from_iter(data.chunks(BLOCK).skip(2).map(sum))));
}

/// What both kinds of ranged read give.
fn range(store: &Store, name: &str, range: Range<usize>) -> Result<Vec<u8>> {
    let tx = store.snapshot()?;
    let pinned = tx.pin_lazily(name).and_then(|pin| Ok(pin.unwrap().get(range.clone())?.to_vec()));
    let read = tx.get_range(name, range).map(|bytes| bytes.unwrap().to_vec());
    assert!(read.as_ref().ok() == pinned.as_ref().ok());
    read
}

#[track_caller]
fn assert_lacks_the_third_block(store: &Store, data: &[u8]) {
    for whole in [0..2 * BLOCK, 3 * BLOCK..data.len()] {
        assert!(range(store, "log", whole.clone()).unwrap() == data[whole]);
    }
    for message in [
        damage(range(store, "log", 3 * BLOCK - 1..3 * BLOCK)),
        damage(store.read(|tx| tx.get("log").map(drop))),
        damage(store.backup(Place::new(false).path.as_path())),
        store.check().unwrap().problems[0].to_string(),
    ] {
        assert!(message.contains("\"log\"") && message.contains("8192..12288"), "{message}");
    }
}

#[test]
fn a_flipped_bit_costs_one_block_through_appends_writes_and_moves() -> Result<()> {
    for direct in media() {
        let (place, mut data) = damaged(direct);
        let (store, mut rng) = (place.open(), Rng::with_seed(2));
        assert_lacks_the_third_block(&store, &data);
        // The object moves onto pages that the handle has verified.
        store.write(|tx| tx.put("other", bytes(&mut rng, 200_000)))?;
        range(&store, "other", 0..200_000)?;
        store.write(|tx| tx.delete("other"))?;
        store.checkpoint()?;
        for len in [1, 5000, 60_000] {
            store.write(|tx| tx.put(format!("in the way {len}"), [0; 9000]))?;
            data.extend(bytes(&mut rng, len));
            store.write(|tx| tx.append("log", &data[data.len() - len..]))?;
            data[2 * BLOCK - len.min(50)..][..100].fill(len as u8);
            store.write(|tx| {
                tx.write_at("log", (2 * BLOCK - len.min(50)) as u64, [len as u8; 100])
            })?;
            assert_lacks_the_third_block(&store, &data);
        }
        store.compact()?;
        assert_lacks_the_third_block(&store, &data);
        store.write(|tx| tx.write_at("log", 2 * BLOCK as u64, &data[2 * BLOCK..3 * BLOCK]))?;
        assert!(store.check()?.is_sound() && contents(&store)?[&b"log"[..]] == data);
    }
    Ok(())
}

#[test]
fn salvage_keeps_the_whole_blocks_under_another_name() -> Result<()> {
    let ((place, mut data), to) = (damaged(false), Place::new(false));
    let problems = pvmem::salvage(&place.path, &to.path)?.problems;
    assert_eq!(Vec::from_iter(problems.iter().map(|it| it.name())), [Some(&b"log"[..])]);
    assert!(problems[0].to_string().contains("8192..12288"), "{problems:?}");
    data[2 * BLOCK..3 * BLOCK].fill(0);
    assert!(contents(&to.open())? == [(b"lost+found/log".to_vec(), data)].into());
    Ok(())
}

#[test]
fn a_damaged_sum_costs_no_data_and_a_write_mends_it() -> Result<()> {
    for written in [2 * BLOCK..3 * BLOCK, 2 * BLOCK..2 * BLOCK + 1, 0..LEN, LEN..LEN + 1] {
        let (place, mut data) = stored(false);
        flip_a_sum(&place, &data);
        let store = place.open();
        assert!(range(&store, "log", 0..LEN)? == data && !store.check()?.is_sound());
        data.resize(LEN.max(written.end), 0);
        for pins in [false, true] {
            let mut undone = store.begin(pvmem::TxOptions::new())?;
            let _pin = pins.then(|| undone.pin("log"));
            undone.write_at("log", 0, &data[..10])?;
        }
        data[written.clone()].fill(7);
        store.write(|tx| tx.write_at("log", written.start as u64, &data[written.clone()]))?;
        assert!(store.check()?.is_sound() && contents(&store)?[&b"log"[..]] == data);
    }
    Ok(())
}

#[test]
fn a_stale_entry_neither_reads_nor_changes_the_object_that_took_its_place() -> Result<()> {
    let (place, data) = (Place::new(false), bytes(&mut Rng::with_seed(1), LEN));
    place.open().write(|tx| tx.put("log", &data))?;
    let (before, other) = (place.bytes(), bytes(&mut Rng::with_seed(2), LEN));
    let body = memchr::memmem::find_iter(&before, &data[..4096]).find(|at| at % 4096 == 0).unwrap();
    // From `docs/change/format.md`: an entry's header ends with the body, and the name follows it.
    let name = memchr::memmem::rfind_iter(&before, "log\0")
        .find(|&at| before[at - 16..].starts_with(&(body as u64).to_le_bytes()) && at % 16 == 0);
    let entry = name.map(|at| at - 48..at + 16).unwrap();
    let store = place.open();
    // A write moves an object that is pinned.
    store.write(|tx| tx.pin("log").and_then(|_pin| tx.write_at("log", 0, &other)))?;
    store.close()?;
    place.open().write(|tx| tx.put("other", &other))?;
    let mut bytes = place.bytes();
    assert!(bytes[body..].starts_with(&other));
    assert!(bytes[entry.clone()] != before[entry.clone()]);
    bytes[entry.clone()].copy_from_slice(&before[entry]);
    place.set_bytes(&bytes);

    let store = place.open();
    range(&store, "other", 0..LEN)?;
    damage(range(&store, "log", 0..100));
    damage(store.write(|tx| tx.write_at("log", 0, "x")));
    assert!(range(&store, "other", 0..LEN)? == other);
    Ok(())
}

#[test]
fn a_listing_can_go_on_past_a_damaged_node() -> Result<()> {
    let name = |number: u32| format!("{number:04} is a name that takes some room");
    let place = Place::miniature(false, 1);
    place.open().write(|tx| (0..900).try_for_each(|number| tx.put(name(number), "x")))?;
    // A leaf's cells are packed, each an offset and a name. An entry pads its name.
    let mut bytes = place.bytes();
    let is_pair = |cells: &[u8]| {
        cells.starts_with(name(301).as_bytes()) && cells.ends_with(name(300).as_bytes())
    };
    let at = memchr::memmem::rfind_iter(&bytes, &name(301))
        .find(|&at| is_pair(&bytes[at..][..2 * name(0).len() + 8]));
    bytes[at.unwrap()] ^= 1;
    place.set_bytes(&bytes);

    let store = place.open();
    let tx = store.snapshot()?;
    let (names, errors): (Vec<_>, Vec<_>) = tx.list("").past_damage().partition(Result::is_ok);
    let readable = (0..900).map(name).filter(|name| tx.get(name).is_ok());
    assert!(readable.map(String::into_bytes).eq(names.iter().flatten().map(|it| it.to_vec())));
    assert!(errors.len() == 1 && (750..900).contains(&names.len()), "{}", names.len());
    Ok(())
}
