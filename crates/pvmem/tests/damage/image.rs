//! The file of a store of named objects, and where in it each object is.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use pvmem::Store;

use crate::support::{Model, Place, bytes};

pub const SECTOR: usize = 512;

/// From `docs/change/format.md`.
const ENTRY_HEADER: usize = 48;
const SEGMENTS: Range<usize> = 256..512;

pub struct Image {
    pub direct: bool,
    pub bytes: Vec<u8>,
    pub model: Model,
    /// What the objects were at the last checkpoint.
    pub checkpointed: Model,
    /// Each object's entry and bytes, wherever they appear.
    pub own: BTreeMap<Vec<u8>, Vec<Range<usize>>>,
    /// The log, if the store was not closed.
    pub log: Vec<Range<usize>>,
}

pub fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

fn put(store: &Store, model: &mut Model, name: &[u8], data: Vec<u8>) {
    store.write(|tx| tx.put(name, &data)).unwrap();
    model.insert(name.to_vec(), data);
}

impl Image {
    /// It has several chunks, slabs of several sizes, extents, freed space and an index of two levels.
    pub fn new(direct: bool, crashed: bool) -> Self {
        let (place, mut model, mut rng) =
            (Place::miniature(direct, 1), Model::new(), Rng::with_seed(7));
        place.wipe();
        let store = place.open();
        let name = |n: usize| format!("{n:03} {:x}{}.", n * 7919 + 9999, "-".repeat(n % 3 * 90));
        for n in 0..90 {
            let len = [9000, 16, 30, 16, 200, 30, 16, 900, 16, 30, 16][n % 11];
            put(&store, &mut model, name(n).as_bytes(), bytes(&mut rng, len));
        }
        let mut edit = |model: &mut Model, replaced: usize, len: usize, deleted: usize| {
            put(&store, model, name(replaced).as_bytes(), bytes(&mut rng, len));
            assert!(store.write(|tx| tx.delete(name(deleted))).unwrap());
            model.remove(name(deleted).as_bytes());
        };
        for (replaced, len, deleted) in [(1, 900, 22), (11, 16, 5), (2, 30, 47), (95, 1200, 60)] {
            edit(&mut model, replaced, len, deleted);
        }
        store.checkpoint().unwrap();
        let checkpointed = model.clone();
        for (replaced, len, deleted) in [(3, 200, 33), (90, 16, 8), (4, 200, 70), (44, 13_000, 71)]
        {
            edit(&mut model, replaced, len, deleted);
        }
        // Nothing confirms the last record, and one sector can reach into two. These change no
        // object's bytes, so the model is right with or without them.
        for _ in 0..2 {
            store.write(|tx| tx.put(name(95), &model[name(95).as_bytes()])).unwrap();
        }
        if !crashed {
            store.close().unwrap();
        }

        let bytes = place.bytes();
        let word = |at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
        let log = SEGMENTS.step_by(16).map(|at| word(at)..word(at) + word(at + 8));
        let log = log.filter(|segment| crashed && !segment.is_empty()).collect();
        let own = model.iter().map(|(name, data)| (name.clone(), locate(&bytes, name, data)));
        Self { direct, own: own.collect(), log, bytes, model, checkpointed }
    }

    /// A new place that holds `bytes`.
    pub fn place(&self, bytes: &[u8]) -> Place {
        let place = Place::miniature(self.direct, 1).with(|options| options.create(false));
        place.set_bytes(bytes);
        place
    }
}

/// An entry's header has the object's size 8 bytes in, which tells it from a key in the index.
fn locate(image: &[u8], name: &[u8], data: &[u8]) -> Vec<Range<usize>> {
    let find = |bytes| memchr::memmem::find_iter(image, bytes);
    let entries = find(name)
        .map(|at| at - ENTRY_HEADER..at + name.len().next_multiple_of(16))
        .filter(|entry| image[entry.start + 8..].starts_with(&(data.len() as u64).to_le_bytes()));
    let own: Vec<_> = entries.chain(find(data).map(|at| at..at + data.len())).collect();
    assert!(own.len() >= 2);
    own
}
