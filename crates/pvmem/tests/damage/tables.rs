//! Damage to tables: what reads, `check`, `backup`, `salvage` and later writes make of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use fastrand::Rng;
use memchr::memmem;
use pvmem::{Error, ErrorKind, RawTable, Report, Result, Store, Tx};

use crate::forged::{seal_node, table_word};
use crate::image::{SECTOR, overlap};
use crate::salvage::salvage;
use crate::support::{Pairs, Place, bytes, open_reader, pairs};
use crate::sweep::{Damage, assert_damaged, sectors_in_use};

const PAGE: usize = 4096;

/// From `docs/change/format.md`.
const CATALOG_WORD: usize = 2 * PAGE + 24;
const COUNTERS_AT: usize = 24;
const DESCRIPTOR_HEADER: usize = 154;

fn table(name: &str) -> RawTable<'_> {
    RawTable::new(name.as_bytes())
}

/// No two tables share a key, and no separator is a whole key. Those of `deep` are long and differ
/// late, so a few make three levels.
fn key(table: &str, number: usize) -> Vec<u8> {
    let padding = "-".repeat(if table == "deep" { 700 } else { 0 });
    format!("{padding}{number:03} of {table}").into_bytes()
}

fn word(bytes: &[u8], at: usize) -> usize {
    u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize
}

/// Where the descriptor of `name`, a table of bytes, is in a catalog of one leaf.
fn descriptor(bytes: &[u8], name: &str) -> usize {
    let leaf = word(bytes, CATALOG_WORD) << 16 >> 20;
    let end = memmem::find(&bytes[leaf..][..PAGE], format!("bytesbytes{name}").as_bytes());
    leaf + end.unwrap() - DESCRIPTOR_HEADER
}

fn root(bytes: &[u8], name: &str) -> usize {
    word(bytes, descriptor(bytes, name))
}

fn said(report: &Report) -> String {
    report.problems.iter().map(|problem| format!("{problem}\n")).collect()
}

fn is_about(text: &str, name: &str) -> bool {
    text.contains(&format!("the table {name:?}"))
}

struct Image {
    direct: bool,
    bytes: Vec<u8>,
    model: Pairs,
    /// The leaf and the value of each key, wherever they appear.
    own: BTreeMap<Vec<u8>, Vec<Range<usize>>>,
}

impl Image {
    /// It has three levels, values in leaves, slabs, pages and extents, and an empty table.
    fn new(direct: bool, crashed: bool) -> Self {
        let (place, mut model, mut rng) =
            (Place::miniature(direct, 1), Pairs::new(), Rng::with_seed(7));
        place.wipe();
        let store = place.open();
        let mut insert = |name: &str, number, len| {
            let (key, value) = (key(name, number), bytes(&mut rng, len));
            store.write(|tx| table(name).insert(tx, &key, &value)).unwrap();
            model.insert((name.into(), key), value);
        };
        (0..45).for_each(|number| insert("deep", number, 16));
        for number in 0..24 {
            insert("mixed", number, [16, 1024, 1025, 0, 200, 4096, 16, 200, 9000][number % 9]);
        }
        store.write(|tx| table("empty").create(tx)).and_then(|_| store.checkpoint()).unwrap();
        [(3, 1500), (2, 30), (30, 200)].into_iter().for_each(|(n, len)| insert("mixed", n, len));
        assert!(store.write(|tx| table("deep").remove(tx, &key("deep", 20))).unwrap());
        model.remove(&("deep".into(), key("deep", 20)));

        let open = place.bytes();
        store.close().unwrap();
        let closed = place.bytes();
        assert_eq!(closed[root(&closed, "deep") + 14], 2, "the level of the root");
        let locate = |((_, key), value): (&(String, Vec<u8>), &Vec<u8>)| {
            let leaves = memmem::find_iter(&closed, key).map(|at| at / PAGE * PAGE);
            let values = memmem::find_iter(&closed, value).take_while(|_| !value.is_empty());
            let own = leaves.map(|at| at..at + PAGE).chain(values.map(|at| at..at + value.len()));
            (key.clone(), own.collect())
        };
        let own = model.iter().map(locate).collect();
        Self { direct, bytes: if crashed { open } else { closed }, model, own }
    }

    fn place(&self, bytes: &[u8]) -> Place {
        let place = Place::miniature(self.direct, 1).with(|options| options.create(false));
        place.set_bytes(bytes);
        place
    }
}

/// The pairs of `model` that can be read. None may have another value, or be said not to exist.
fn readable(store: &Store, model: &Pairs) -> Pairs {
    let (tx, mut whole) = (store.snapshot().unwrap(), model.clone());
    whole.retain(|(name, key), value| {
        let found = table(name).get(&tx, key).inspect_err(|error| assert_names(error, name));
        found.map(|found| assert!(found == Some(value), "a wrong value")).is_ok()
    });
    whole
}

#[track_caller]
fn assert_names(error: &Error, name: &str) {
    assert_damaged(error);
    assert!(is_about(&error.to_string(), name), "{error}");
}

/// Whether the length and the walks from both ends succeed. What they give before an error is right.
fn walks(store: &Store, model: &Pairs, name: &str) -> bool {
    let tx = store.snapshot().unwrap();
    let all = model.iter().filter(|((table, _), _)| table == name);
    let all = Vec::from_iter(all.map(|((_, key), value)| (&key[..], &value[..])));
    let walk = |forwards: bool| {
        let (mut found, mut expected) = (table(name).range(&tx, ..)?, all.iter().copied());
        (0..=all.len()).try_for_each(|_| {
            let (found, expected) = match forwards {
                true => (found.next(), expected.next()),
                false => (found.next_back(), expected.next_back()),
            };
            found.transpose().map(|found| assert!(found == expected, "a wrong pair"))
        })
    };
    let len = table(name).len(&tx).map(|len| assert_eq!(len, all.len() as u64));
    let errors = [len, walk(true), walk(false)].into_iter().filter_map(Result::err);
    errors.inspect(|error| assert_names(error, name)).count() == 0
}

/// Returns whether `check` finds the store sound.
fn read_and_check(store: &Store, model: &Pairs) -> bool {
    let (whole, report) = (readable(store, model), store.check().unwrap());
    let mut damaged = BTreeSet::from_iter(["deep", "empty", "mixed"]);
    damaged.retain(|name| !walks(store, model, name));
    damaged.extend(model.keys().filter(|it| !whole.contains_key(it)).map(|(name, _)| &name[..]));
    assert!(damaged.is_empty() || !report.is_sound(), "check missed damage");
    // Damage to the catalog takes every table, and their names.
    let said = said(&report);
    assert!(damaged.len() == 3 || damaged.iter().all(|name| is_about(&said, name)), "{said}");
    report.is_sound()
}

/// Returns whether there is a backup, which must then hold `model`.
fn backs_up(store: &Store, model: &Pairs) -> bool {
    let to = Place::new(false);
    let outcome = store.backup(&to.path).inspect_err(assert_damaged);
    assert_eq!(outcome.is_ok(), to.path.exists());
    let is_whole = || pairs(&open_reader(&to.path).unwrap()) == *model;
    assert!(outcome.is_err() || is_whole(), "a backup passed damage on");
    outcome.is_ok()
}

/// Every pair whose leaf and value are whole comes back, no other does, and a loss names its table.
fn salvages(image: &Image, place: &Place, damaged: &Range<usize>) {
    let (report, store) = salvage(place);
    let (saved, said) = (pairs(&store), said(&report));
    assert!(saved == image.model || !report.is_sound(), "salvage lost something in silence");
    assert_eq!(report.table_pairs, saved.len() as u64);
    let mut saved: BTreeMap<_, _> =
        saved.into_iter().map(|((name, key), value)| (key, (name, value))).collect();
    for ((name, key), value) in &image.model {
        match saved.remove(key) {
            Some((found_in, found)) => {
                assert!(found == *value, "salvage made a value up");
                assert!(found_in == *name || said.contains(&format!("is now {found_in}")));
            }
            None => {
                assert!(image.own[key].iter().any(|own| overlap(own, damaged)), "lost: {said}");
                assert!(is_about(&said, name) || said.contains("the catalog"), "{said}");
            }
        }
    }
    assert!(saved.is_empty(), "salvage made a pair up");
}

/// Whatever was readable stays so, and no damage gets a new checksum.
fn write(place: &Place, store: Store, model: &Pairs, is_sound: bool, rng: &mut Rng) {
    let (mut model, before) = (model.clone(), readable(&store, model));
    let succeeds = |outcome: Result<()>| {
        outcome.inspect_err(|it| assert!(!is_sound, "{it}")).inspect_err(assert_damaged).is_ok()
    };
    for len in [9000, 16, 1000, 1000, 4096, 2000] {
        let old @ (name, key) = &rng.choice(model.keys()).unwrap().clone();
        let (new, value) = ([&key[..], b"+"].concat(), bytes(rng, len));
        if succeeds(store.write(|tx| table(name).insert(tx, &new, &value))) {
            model.insert((name.clone(), new), value);
        }
        if rng.bool() && succeeds(store.write(|tx| table(name).remove(tx, key).map(drop))) {
            model.remove(old);
        }
    }
    if rng.u8(..4) == 0 {
        succeeds(store.compact());
    }
    succeeds(store.close());
    let store = place.open_reader().unwrap();
    let after = readable(&store, &model);
    let is_lost = |key| model.contains_key(key) && !after.contains_key(key);
    assert!(!before.keys().any(is_lost), "a write destroyed a pair");
    assert!(!is_sound || store.check().unwrap().is_sound());
}

/// The sweep of named objects covers the header, the log and truncation, so this one leaves them out.
fn sweep(direct: bool, crashed: bool, rounds: usize) {
    let (image, mut rng) = (Image::new(direct, crashed), Rng::with_seed(1));
    let log = word(&image.bytes, 256)..word(&image.bytes, 256) + word(&image.bytes, 264);
    let mut sectors = sectors_in_use(&image.bytes);
    sectors.retain(|sector| sector.start >= 2 * PAGE && !overlap(sector, &log));
    rng.shuffle(&mut sectors);
    let (mut reported, mut failures) = (0, Vec::new());
    for sector in sectors.iter().cycle().take(rounds) {
        let damage = match Damage::random(&image.bytes, sector.clone(), &mut rng) {
            Damage::Truncate(at) => Damage::Flip { at, bit: 0 },
            damage => damage,
        };
        let attempt = || {
            let (bytes, range) = damage.apply(&image.bytes);
            let place = image.place(&bytes);
            let is_sound = place.open_reader().inspect_err(assert_damaged).is_ok_and(|store| {
                let is_sound = read_and_check(&store, &image.model);
                assert!(backs_up(&store, &image.model) || !is_sound);
                is_sound
            });
            salvages(&image, &place, &range);
            match place.try_open().inspect_err(assert_damaged) {
                Ok(store) => write(&place, store, &image.model, is_sound, &mut rng),
                Err(error) => assert!(!is_sound, "check missed that {error}"),
            }
            reported += usize::from(!is_sound);
        };
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).is_err() {
            println!("that was {damage:x?}");
            failures.push(damage);
        }
    }
    println!("{reported} of {rounds} reported, in {} sectors", sectors.len());
    assert!(failures.is_empty(), "{} failures: {failures:x?}", failures.len());
    assert!(reported > rounds / 2, "the aim is poor");
}

#[test]
fn damage_to_the_tables_of_a_closed_file_is_reported_or_harmless() {
    sweep(false, false, 300);
}

#[test]
fn damage_to_the_tables_of_a_crashed_direct_store_is_reported_or_harmless() {
    sweep(true, true, 150);
}

#[test]
fn damage_after_a_leaf_was_verified_is_neither_sealed_by_a_split_nor_read_after_a_check() {
    let place = Place::new(false);
    let (store, value) = (place.open(), b"the value that is damaged");
    store.write(|tx| table("late").insert(tx, b"first", value)).unwrap();
    store.checkpoint().unwrap();
    let get = || store.read(|tx| table("late").get(tx, b"first").map(|it| it == Some(value)));
    assert!(get().unwrap());
    let (bytes, file) = (place.bytes(), std::fs::File::options().write(true).open(&place.path));
    let leaf = root(&bytes, "late");
    let at = leaf + memmem::find(&bytes[leaf..], value).unwrap();
    file.unwrap().write_all_at(b"T", at as u64).unwrap();

    let fill =
        |tx: &mut Tx<'_>| (0..9).try_for_each(|n| table("late").insert(tx, &[n], &[0; 1000]));
    assert_names(&store.write(fill).unwrap_err(), "late");
    assert!(is_about(&said(&store.check().unwrap()), "late"));
    assert_names(&get().unwrap_err(), "late");
}

#[test]
fn salvage_needs_neither_inner_nodes_nor_the_catalog() {
    let image = Image::new(false, false);
    let inner = root(&image.bytes, "deep");
    let catalog = descriptor(&image.bytes, "deep") / PAGE * PAGE;
    let lost_and_found = |name| {
        format!("lost+found/{:016x}", word(&image.bytes, descriptor(&image.bytes, name) + 8))
    };
    let below = word(&image.bytes, inner + 16);
    for (at, keeps_names) in [(inner, true), (below, true), (CATALOG_WORD, true), (catalog, false)]
    {
        let mut bytes = image.bytes.clone();
        bytes[at..at + 8].fill(0);
        let (report, store) = salvage(&image.place(&bytes));
        let expected = image.model.iter().map(|((name, key), value)| {
            let name = if keeps_names { name.clone() } else { lost_and_found(name) };
            ((name, key.clone()), value.clone())
        });
        assert!(pairs(&store) == expected.collect(), "{at}: {}", said(&report));
        assert!(said(&report).contains("its other pages were copied"), "{}", said(&report));
    }
}

#[test]
fn salvage_counts_what_a_damaged_leaf_held_and_names_the_key_of_a_damaged_value() {
    let image = Image::new(false, false);
    let mut bytes = image.bytes.clone();
    let leaf = [0, 1].iter().fold(root(&bytes, "deep"), |node, _| word(&bytes, node + 16));
    let value = memmem::find(&bytes, &image.model[&("mixed".into(), key("mixed", 8))]).unwrap();
    let whole = 44 - bytes[leaf + 8];
    [leaf, value].into_iter().for_each(|at| bytes[at..at + SECTOR].fill(0));
    let said = said(&salvage(&image.place(&bytes)).0);
    assert!(said.contains(&format!(r#""deep" had 44 pairs, and {whole} are whole"#)), "{said}");
    assert!(said.contains(r#""mixed": the value of "008 of mixed" is damaged"#), "{said}");
}

#[test]
fn salvage_finds_a_leaf_that_is_too_large_for_a_slab() {
    let place = Place::miniature(false, 1);
    let store = place.open();
    // The first value makes a leaf of two pages, which the last key splits unevenly.
    for (first, key_len, len) in [(1, 4000, 1024), (1, 4000, 0), (3, 4000, 0), (2, 4096, 1024)] {
        let (key, value) = (vec![first; key_len], vec![0; len]);
        store.write(|tx| table("wide").insert(tx, &key, &value)).unwrap();
    }
    let model = pairs(&store);
    store.close().unwrap();
    let mut bytes = place.bytes();
    let (inner, live) = (root(&bytes, "wide"), |leaf: usize| word(&bytes, leaf + 12) as u16);
    assert!(live(word(&bytes, inner + 16)) > 8192);
    bytes[inner] ^= 1;
    place.set_bytes(&bytes);
    assert!(pairs(&salvage(&place).1) == model);
}

#[test]
fn after_a_lost_write_of_keys_or_of_a_large_value_a_backup_is_whole_or_refused() {
    let changes: [fn(&mut Tx<'_>) -> Result<()>; 5] = [
        |tx| table("deep").insert(tx, &[&key("deep", 7)[..], b"+"].concat(), &[1; 900]),
        |tx| table("mixed").insert(tx, &key("mixed", 5), &[1; 2000]),
        |tx| table("mixed").remove(tx, &key("mixed", 0)).map(drop),
        |tx| table("mixed").delete(tx).map(drop),
        |tx| table("new").insert(tx, b"key", b"value"),
    ];
    let image = Image::new(false, false);
    for (number, change) in changes.into_iter().enumerate() {
        let (place, old) = (image.place(&image.bytes), &image.bytes);
        place.open().write(change).unwrap();
        let (new, wanted) = (place.bytes(), pairs(&place.open_reader().unwrap()));
        let pages = (2 * PAGE..old.len().min(new.len())).step_by(PAGE).map(|at| at..at + PAGE);
        let mut refused = 0;
        for page in pages.filter(|page| old[page.clone()] != new[page.clone()]) {
            println!("change {number}, {page:x?}");
            let mut bytes = new.clone();
            bytes[page.clone()].copy_from_slice(&old[page]);
            place.set_bytes(&bytes);
            let (report, salvaged) = salvage(&place);
            assert!(pairs(&salvaged) == wanted || !report.is_sound());
            refused += usize::from(!backs_up(&place.open_reader().unwrap(), &wanted));
        }
        assert!(refused > 0);
    }
}

#[test]
fn forged_links_and_counters_are_found_by_check_and_cost_no_pair() {
    let image = Image::new(false, false);
    let (old, inner) = (&image.bytes, root(&image.bytes, "deep"));
    let (deep, mixed) = (descriptor(old, "deep"), descriptor(old, "mixed"));
    let (counter, foreign) = (word(old, deep + COUNTERS_AT), word(old, root(old, "mixed") + 16));
    let count = u64::from_le_bytes(table_word(counter as u64, 4 | 1000 << 4)) as usize;
    // Where to write what, and whether a read can tell.
    for (at, forged, is_evident) in [
        (inner + 16, inner, true),
        (inner + 16, foreign, true),
        (inner + 16, old.len() + PAGE, true),
        (deep, root(old, "mixed"), true),
        (deep + COUNTERS_AT, inner, true),
        (deep + COUNTERS_AT, word(old, mixed + COUNTERS_AT), false),
        (counter, count, false),
    ] {
        println!("{forged:#x} at {at:#x}");
        let mut bytes = old.clone();
        bytes[at..at + 8].copy_from_slice(&forged.to_le_bytes());
        if at != counter {
            seal_node(&mut bytes, at / PAGE * PAGE);
        }
        let place = image.place(&bytes);
        let store = place.open_reader().unwrap();
        let kind =
            store.read(|tx| table("deep").contains(tx, &key("deep", 0))).map_err(|e| e.kind());
        assert!(matches!(kind, Ok(true) | Err(ErrorKind::Damaged)), "{kind:?}");
        assert!(!is_evident || !walks(&store, &image.model, "deep"));
        assert!(store.read(|tx| table("empty").is_empty(tx)).unwrap(), "the seal holds");
        let said = said(&store.check().unwrap());
        assert!(is_about(&said, "deep") || is_about(&said, "mixed"), "{said}");
        backs_up(&store, &image.model);
        assert!(pairs(&salvage(&place).1) == image.model);
    }
}
