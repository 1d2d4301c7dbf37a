//! Flips, zeroed sectors and truncations. Each is reported or harmless.
//!
//! `PVMEM_DAMAGE_TRIALS` sets how many each of four stores gets: 400 by default, and 2,500 in CI.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use pvmem::{Error, ErrorKind, Result, Store};

use crate::image::{Image, SECTOR, overlap};
use crate::support::{Model, Place, assert_holds, bytes, change, contents, open_reader};

#[derive(Clone, Debug)]
pub enum Damage {
    Flip { at: usize, bit: u8 },
    Zero(Range<usize>),
    Truncate(usize),
}

impl Damage {
    /// It starts in a word of `sector` that is not zero.
    pub fn random(image: &[u8], sector: Range<usize>, rng: &mut Rng) -> Self {
        let words = sector.clone().step_by(8).filter(|&at| image[at..at + 8] != [0; 8]);
        let at = rng.choice(words.collect::<Vec<_>>()).unwrap() + rng.usize(..8);
        match rng.u8(..10) {
            0 => Self::Truncate(at),
            1..4 => Self::Zero(sector),
            _ => Self::Flip { at, bit: rng.u8(..8) },
        }
    }

    /// The damaged file, and the bytes that changed.
    pub fn apply(&self, image: &[u8]) -> (Vec<u8>, Range<usize>) {
        let mut bytes = image.to_vec();
        let range = match self.clone() {
            Self::Flip { at, bit } => {
                bytes[at] ^= 1 << bit;
                at..at + 1
            }
            Self::Zero(range) => {
                bytes[range.clone()].fill(0);
                range
            }
            Self::Truncate(len) => {
                bytes.truncate(len);
                len..image.len()
            }
        };
        (bytes, range)
    }
}

#[derive(Debug, Default)]
struct Outcomes {
    refused: usize,
    reported: usize,
    harmless: usize,
}

#[track_caller]
pub fn assert_damaged(error: &Error) {
    assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
}

/// The objects of `model` that can be read. None may have other bytes, or be said not to exist.
fn readable(store: &Store, model: &Model) -> Model {
    let is_readable = |(name, data): &(&Vec<u8>, &Vec<u8>)| {
        let is_right = store.read(|tx| Ok(tx.get(name)? == Some(data)));
        is_right.map(|right| assert!(right, "wrong bytes")).inspect_err(assert_damaged).is_ok()
    };
    model.iter().filter(is_readable).map(|(name, data)| (name.clone(), data.clone())).collect()
}

/// Returns whether `check` finds the store sound.
fn read_and_check(store: &Store, model: &Model) -> bool {
    let whole = readable(store, model);
    let listed = store.read(|tx| tx.list("").map(|name| Ok(name?.to_vec())).collect());
    let listed: Result<Vec<_>> = listed.inspect_err(assert_damaged);
    assert!(listed.iter().all(|names| names.iter().eq(model.keys())), "wrong names");

    let report = store.check().unwrap();
    assert!(!report.is_sound() || (listed.is_ok() && whole == *model), "check missed damage");
    if listed.is_ok() {
        let losses =
            report.problems.iter().filter(|it| !it.to_string().contains("bytes are whole"));
        let named: BTreeSet<_> = losses.filter_map(|it| it.name()).collect();
        let lost = model.keys().filter(|name| !whole.contains_key(*name));
        assert!(lost.eq(named), "check names other objects: {:?}", report.problems);
    }
    report.is_sound()
}

/// Whatever was readable stays so, when the store is written to and opened again.
fn write(place: &Place, store: Store, model: &Model, is_sound: bool, rng: &mut Rng) {
    let mut model = readable(&store, model);
    let succeeds = |outcome: Result<()>| {
        outcome
            .inspect_err(|error| assert!(!is_sound, "{error}"))
            .inspect_err(assert_damaged)
            .is_ok()
    };
    for len in [9000, 16, 30, 200, 900, 16, 20_000, 30, 9000] {
        let old = rng.choice(model.keys()).cloned().unwrap_or(b"new".into());
        let (new, data) = ([&old[..], b"+"].concat(), bytes(rng, len));
        if succeeds(store.write(|tx| tx.put(&new, &data))) {
            model.insert(new, data);
        }
        if rng.u8(..3) == 0 && succeeds(store.write(|tx| tx.delete(&old).map(drop))) {
            model.remove(&old);
            succeeds(store.checkpoint());
        }
    }
    succeeds(store.close());
    let store = place.open_reader().unwrap();
    assert!(readable(&store, &model) == model, "a write destroyed an object");
    assert!(!is_sound || store.check().unwrap().is_sound());
}

/// Every object whose own bytes are whole comes back, and the loss of any other is reported.
fn salvage(image: &Image, place: &Place, len: usize, damaged: &[Range<usize>]) {
    let is_hit =
        |parts: &[Range<usize>]| parts.iter().any(|p| damaged.iter().any(|d| overlap(p, d)));
    // A crashed store's last commits are in its log, which only its header finds.
    let has_header = [0..SECTOR, 4096..4096 + SECTOR].chunks(1).any(|copy| !is_hit(copy));
    // They are replayed to their places, which a truncation may have taken.
    let is_cut = len < image.bytes.len();
    let has_log = image.log.is_empty() || (has_header && !is_cut && !is_hit(&image.log));
    let must_return = |name: &Vec<u8>| {
        !is_hit(&image.own[name])
            && (has_log || image.checkpointed.get(name) == image.model.get(name))
    };

    let to = Place::new(false);
    let report = match pvmem::salvage(&place.path, &to.path) {
        Ok(report) => report,
        Err(error) => return assert!(!image.model.keys().any(must_return), "{error}"),
    };
    let store = open_reader(&to.path).unwrap();
    assert_eq!(store.check().unwrap().problems, []);
    let mut saved = contents(&store).unwrap();
    assert_eq!(report.named_objects, saved.len() as u64);
    for (name, data) in saved.extract_if(.., |name, _| name.starts_with(b"lost+found/")) {
        let has_blocks_of = |whole: &Vec<u8>| {
            let mut blocks = data.chunks(4096).zip(whole.chunks(4096));
            blocks.all(|(block, right)| block == right || block.iter().all(|&byte| byte == 0))
        };
        let mut versions = [&image.model, &image.checkpointed].into_iter();
        assert!(
            versions.any(|it| it.get(&name[b"lost+found/".len()..]).is_some_and(has_blocks_of))
        );
    }
    for (name, data) in &saved {
        let is_older = !has_log && image.checkpointed.get(name) == Some(data);
        assert!(image.model.get(name) == Some(data) || is_older, "salvage made an object up");
    }
    assert!(saved == image.model || !report.is_sound(), "salvage lost something in silence");
    for name in image.model.keys().filter(|name| !saved.contains_key(*name)) {
        let name_text = String::from_utf8_lossy(name);
        assert!(!must_return(name), "salvage lost {name_text}");
        // A name is listed unless damage has taken it from the index too.
        let is_listed = report.problems.iter().any(|problem| problem.name() == Some(name));
        assert!(is_listed || !has_log || damaged.iter().any(|range| range.len() > SECTOR));
    }
}

fn try_damage(image: &Image, damage: &Damage, rng: &mut Rng, outcomes: &mut Outcomes) {
    let (bytes, range) = damage.apply(&image.bytes);
    let place = image.place(&bytes);
    let is_sound = place.open_reader().is_ok_and(|store| read_and_check(&store, &image.model));
    salvage(image, &place, bytes.len(), &[range]);
    match place.try_open() {
        Ok(store) => {
            write(&place, store, &image.model, is_sound, rng);
            *if is_sound { &mut outcomes.harmless } else { &mut outcomes.reported } += 1;
        }
        Err(error) => {
            use ErrorKind::{Damaged, NotAStore, Truncated};
            assert!(matches!(error.kind(), Damaged | Truncated | NotAStore), "{error}");
            assert!(!is_sound, "check missed that {error}");
            assert!(place.holds(&bytes), "a refused open wrote");
            outcomes.refused += 1;
        }
    }
}

pub fn sectors_in_use(image: &[u8]) -> Vec<Range<usize>> {
    let sectors = (0..image.len()).step_by(SECTOR).map(|at| at..at + SECTOR);
    sectors.filter(|sector| image[sector.clone()] != [0; SECTOR]).collect()
}

/// Most of a file is holes, and most of the rest is objects' bytes. So damage falls on a sector
/// that is in use, three times in four on one that holds a structure.
fn sweep(direct: bool, crashed: bool) {
    let (image, mut rng) = (Image::new(direct, crashed), Rng::with_seed(1));
    let in_use = sectors_in_use(&image.bytes);
    let is_data = |sector: &Range<usize>| {
        image.own.values().flatten().any(|own| own.start <= sector.start && sector.end <= own.end)
    };
    let structures = in_use.iter().filter(|sector| !is_data(sector)).cloned().collect();

    let (mut outcomes, mut failures) = (Outcomes::default(), Vec::new());
    let trials = std::env::var("PVMEM_DAMAGE_TRIALS").map_or(400, |text| text.parse().unwrap());
    for _ in 0..trials {
        let sectors = if rng.u8(..4) == 0 { &in_use } else { &structures };
        let sector = rng.choice(sectors).unwrap().clone();
        let damage = Damage::random(&image.bytes, sector, &mut rng);
        let (mut rng, outcomes) = (rng.fork(), &mut outcomes);
        let attempt = || try_damage(&image, &damage, &mut rng, outcomes);
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).is_err() {
            println!("that was {damage:x?}");
            failures.push(damage);
        }
    }
    println!("{outcomes:?}");
    assert!(failures.is_empty(), "{} failures: {failures:x?}", failures.len());
    assert!(outcomes.refused + outcomes.reported > outcomes.harmless, "the aim is poor");
}

#[test]
fn damage_to_a_closed_file_is_reported_or_harmless() {
    sweep(false, false);
}

#[test]
fn damage_to_a_crashed_file_is_reported_or_harmless() {
    sweep(false, true);
}

#[test]
fn damage_to_a_closed_direct_store_is_reported_or_harmless() {
    sweep(true, false);
}

#[test]
fn damage_to_a_crashed_direct_store_is_reported_or_harmless() {
    sweep(true, true);
}

#[test]
fn no_flip_in_one_copy_of_the_header_costs_an_object() {
    let image = Image::new(false, true);
    for at in (0..128).chain(4096..4096 + 128) {
        let (bytes, range) = Damage::Flip { at, bit: 1 + at as u8 % 7 }.apply(&image.bytes);
        let place = image.place(&bytes);
        match place.open_reader() {
            Ok(store) => assert!(!read_and_check(&store, &image.model)),
            Err(error) => {
                assert_eq!((error.kind(), at % 4096 / 4), (ErrorKind::NewerFormat, 2));
                assert!(error.help().unwrap().contains("salvage"));
            }
        }
        salvage(&image, &place, bytes.len(), &[range]);
    }
}

#[test]
fn salvage_needs_neither_header_nor_directory_nor_tables_nor_index() {
    const CHUNK: usize = 256 << 10;
    for (direct, crashed) in [(false, false), (false, true), (true, true)] {
        let image = Image::new(direct, crashed);
        let page = |at: usize| at..at + 4096;
        let pages = (0..image.bytes.len()).step_by(4096).map(page);
        let holds_a_key = |page: &Range<usize>| {
            let has = |name| memchr::memmem::find(&image.bytes[page.clone()], name).is_some();
            image.model.keys().filter(|name| has(name)).count() > 5
                && !image.own.values().flatten().chain(&image.log).any(|own| overlap(own, page))
        };
        let structures: [Vec<Range<usize>>; 5] = [
            vec![page(0), page(4096)],
            vec![page(2 * 4096)],
            vec![page(3 * 4096)],
            (64 << 10..image.bytes.len()).step_by(CHUNK).map(page).collect(),
            pages.filter(holds_a_key).collect(),
        ];
        assert!(structures.iter().all(|ranges| !ranges.is_empty()));
        let pairs = (0..5).flat_map(|first| (first..5).map(move |next| (first, next)));
        // Only the header and the anchor say that a store is a miniature.
        for (first, second) in pairs.filter(|&pair| pair != (0, 1)) {
            println!("direct: {direct}, crashed: {crashed}, structures {first} and {second}");
            let (mut bytes, damaged) = (image.bytes.clone(), [first, second]);
            let damaged = damaged.map(|n| structures[n].clone()).concat();
            damaged.iter().for_each(|range| bytes[range.clone()].fill(0));
            salvage(&image, &image.place(&bytes), bytes.len(), &damaged);
        }
    }
}

#[test]
fn salvage_needs_nothing_that_is_before_the_first_object() {
    let (place, mut model) = (Place::new(false), Model::new());
    change(&place.open(), &mut model, &mut Rng::with_seed(1), 200);
    let mut bytes = place.bytes();
    // The front of the store, and the first chunk's table.
    bytes[..(576 + 136) << 10].fill(0);
    std::fs::write(&place.path, bytes).unwrap();

    let to = place.path.with_extension("new");
    assert!(!pvmem::salvage(&place.path, &to).unwrap().is_sound());
    assert_holds(&open_reader(&to).unwrap(), &model);
}
