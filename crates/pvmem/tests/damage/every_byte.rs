//! A small store with every kind of object has each byte flipped, and each sector zeroed, swapped and
//! reverted. No read gives wrong data, unless a block was reverted together with its sum.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use fastrand::Rng;
use pvmem::collections::{self, BTreeMap, HashMap};
use pvmem::{ErrorKind, Persist, RawRef, RawTable, ReadTx, Ref, Result, Tx};

use crate::image::SECTOR;
use crate::support::{Place, bytes};

#[derive(Clone, Copy, Persist)]
#[repr(C)]
struct Root {
    linked: Ref<u64>,
    text: collections::String,
    list: collections::Vec<u32>,
    hashed: HashMap<u32, u32>,
    ordered: BTreeMap<[u8], u32>,
}

const LARGE: usize = 8200;
const KEYS: u32 = 3;

/// Makes everything, or changes it, with values that `seed` decides.
fn fill(tx: &mut Tx<'_>, seed: u32) -> Result<()> {
    let mut rng = Rng::with_seed(seed.into());
    for (name, len) in [("small", 40), ("large", LARGE)] {
        match tx.get_raw_root(name)? {
            Some((object, _)) => {
                tx.write_at(name, 5, bytes(&mut rng, len - 5))?;
                tx.edit(object, 5..)?.copy_from_slice(&bytes(&mut rng, len - 5));
            }
            None => {
                tx.put(name, bytes(&mut rng, len))?;
                let object = tx.alloc_from(&bytes(&mut rng, len))?;
                tx.set_raw_root(name, object, 0)?;
            }
        }
    }
    tx.put("replaced", bytes(&mut rng, 40))?;
    tx.put("kept", bytes(&mut rng, 40))?;
    tx.keep_versions("kept", 1)?;
    let place = tx.root::<Root>("typed")?;
    let linked = tx.create(u64::from(seed))?;
    tx.write(place)?.linked = linked;
    let root = *tx.read(place)?;
    root.text.push_str(tx, "größe")?;
    for key in 0..KEYS {
        root.list.push(tx, seed)?;
        root.hashed.insert(tx, key, seed)?;
        root.ordered.insert(tx, &key.to_le_bytes(), seed)?;
        let len = if key == 0 { 2100 } else { 20 };
        RawTable::new(b"table").insert(tx, &key.to_le_bytes(), &bytes(&mut rng, len))?;
    }
    Ok(())
}

/// What one call returned.
type Reading = Result<Option<Vec<u8>>>;

/// The readings whose sums lie in another sector than their bytes.
const APART: usize = 4;

fn read_all(tx: &ReadTx<'_>) -> Vec<Reading> {
    let owned = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
    let number = |number: Option<&u32>| number.map(|it| it.to_le_bytes().to_vec());
    let unnamed = |name| {
        let object = tx.get_raw_root(name)?.map_or(RawRef::from_bits(0), |(object, _)| object);
        tx.load(object, ..).map(Some).map(owned)
    };
    let root = || tx.read(tx.get_root::<Root>("typed")?.unwrap_or_default()).copied();
    let mut all = vec![
        tx.get_range("large", 100..8100).map(owned),
        tx.get("large").map(owned),
        tx.pin_lazily("large").and_then(|pin| pin.map(|it| Ok(it.get(..)?.to_vec())).transpose()),
        unnamed("large"),
        unnamed("small"),
        tx.get_version("kept", 1).map(owned),
        tx.list("").collect::<Result<Vec<_>>>().map(|names| Some(names.concat())),
        root().and_then(|root| Ok(Some(tx.read(root.linked)?.to_le_bytes().into()))),
        root().and_then(|root| Ok(Some(root.text.as_str(tx)?.into()))),
    ];
    all.extend(["small", "replaced", "kept"].map(|name| tx.get(name).map(owned)));
    for key in 0..KEYS {
        all.extend([
            root().and_then(|root| root.list.get(tx, 2 * key as usize)).map(number),
            root().and_then(|root| root.hashed.get(tx, &key)).map(number),
            root().and_then(|root| root.ordered.get(tx, &key.to_le_bytes()[..])).map(number),
            RawTable::new(b"table").get(tx, &key.to_le_bytes()).map(owned),
        ]);
    }
    all
}

/// One state of the store.
struct State {
    bytes: Vec<u8>,
    values: Vec<Option<Vec<u8>>>,
}

struct Victim {
    place: Place,
    file: File,
    old: State,
    new: State,
}

impl Victim {
    fn new() -> Self {
        let place = Place::miniature(false, 1);
        let [mut old, new] = [1, 2].map(|seed| {
            place.open().write(|tx| fill(tx, seed)).unwrap();
            let values = read_all(&place.open_reader().unwrap().snapshot().unwrap());
            State { bytes: place.bytes(), values: values.into_iter().map(Result::unwrap).collect() }
        });
        assert!(new.values.iter().all(Option::is_some));
        old.bytes.resize(new.bytes.len(), 0);
        Self { file: File::options().write(true).open(&place.path).unwrap(), place, old, new }
    }

    fn sectors(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.new.bytes.len()).step_by(SECTOR).map(|at| at..at + SECTOR)
    }

    /// Whether `changes` make a call fail. Then `check` must find them, if it is asked.
    fn notices(&self, changes: &[(usize, &[u8])], is_revert: bool, checks: bool) -> bool {
        changes.iter().for_each(|(at, bytes)| self.file.write_all_at(bytes, *at as u64).unwrap());
        let places = Vec::from_iter(changes.iter().map(|(at, bytes)| *at..at + bytes.len()));
        let noticed = self.place.open_reader().map_or(true, |store| {
            let mut failed = false;
            for (number, reading) in read_all(&store.snapshot().unwrap()).iter().enumerate() {
                match reading {
                    Ok(value) if *value == self.new.values[number] => {}
                    // An index that is reverted with its sum lacks what is new.
                    Ok(value)
                        if is_revert && [&None, &self.old.values[number]].contains(&value) =>
                    {
                        assert!(number >= APART, "reading {number} is stale at {places:x?}");
                    }
                    Ok(_) => panic!("reading {number} is wrong after damage to {places:x?}"),
                    Err(error) => {
                        let is_damage = error.kind() == ErrorKind::Damaged;
                        assert!(is_damage || is_revert, "{error} at {places:x?}");
                        failed |= is_damage;
                    }
                }
            }
            let is_missed = failed && checks && store.check().unwrap().is_sound();
            assert!(!is_missed, "check missed damage to {places:x?}");
            failed
        });
        for place in places {
            self.file.write_all_at(&self.new.bytes[place.clone()], place.start as u64).unwrap();
        }
        noticed
    }

    /// Flips the bytes of `range` together, and if anything depends on them, in ever smaller parts.
    /// Returns how many single flips were noticed.
    fn flip(&self, range: Range<usize>) -> usize {
        let flipped = Vec::from_iter(range.clone().map(|at| self.new.bytes[at] ^ 1 << (at % 8)));
        let checks = range.len() > 1 || range.start.is_multiple_of(61);
        if !self.notices(&[(range.start, &flipped)], false, checks) {
            return 0;
        }
        let step = if range.len() > 64 { 64 } else { 1 };
        match range.len() {
            1 => 1,
            _ => range.step_by(step).map(|at| self.flip(at..at + step)).sum(),
        }
    }
}

#[test]
fn no_flipped_byte_gives_wrong_data() {
    let victim = Victim::new();
    let noticed: usize = victim.sectors().map(|sector| victim.flip(sector)).sum();
    assert!(noticed > 2 * LARGE + 5 * 4096, "{noticed}");
}

#[test]
fn no_zeroed_or_swapped_sector_gives_wrong_data() {
    let (victim, mut rng, mut noticed) = (Victim::new(), Rng::with_seed(1), 0);
    let bytes = &victim.new.bytes;
    let used = Vec::from_iter(victim.sectors().filter(|it| bytes[it.clone()] != [0; SECTOR]));
    for sector in &used {
        noticed += usize::from(victim.notices(&[(sector.start, &[0; SECTOR])], false, true));
        let any = rng.choice(&used).unwrap().start;
        for other in [sector.end, sector.start + 4096, sector.start + (64 << 10), any] {
            let Some(others) = bytes.get(other..other + SECTOR) else { continue };
            let changes = [(sector.start, others), (other, &bytes[sector.clone()])];
            victim.notices(&changes, false, other == any);
        }
    }
    assert!(noticed > 2 * LARGE / SECTOR, "{noticed}");
}

#[test]
fn a_reverted_sector_gives_old_data_only_if_it_holds_the_sum_too() {
    let (victim, mut noticed) = (Victim::new(), 0);
    for len in [SECTOR, 4096] {
        let blocks = victim.old.bytes.chunks(len).zip(victim.new.bytes.chunks(len));
        for (number, (old, _)) in blocks.enumerate().filter(|(_, (old, new))| old != new) {
            noticed += usize::from(victim.notices(&[(number * len, old)], true, true));
        }
    }
    assert!(noticed > 2 * LARGE / SECTOR, "{noticed}");
}
