//! Which slots are free, in the slabs that were read.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::Map;
use crate::Result;
use crate::format::class::Class;
use crate::format::{Kind, Offset, SLAB};
use crate::home::Home;
use crate::view::{Overlay, View};

/// The slabs that hold one kind of object in one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bin {
    pub kind: Kind,
    pub class: Class,
}

impl Bin {
    pub(crate) const COUNT: usize = Kind::ALL.len() * Class::COUNT;

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.kind as usize * Class::COUNT + self.class.index()
    }
}

struct Slab {
    bin: Bin,
    free_count: u32,
    /// A bit for each slot that the heap can hand out. It is empty while there is none.
    free: Box<[u64]>,
}

#[derive(Default)]
struct Lists {
    /// No slot in these changes until they are read.
    unread: BTreeSet<Offset>,
    with_room: BTreeSet<Offset>,
}

#[derive(Default)]
pub(crate) struct Slabs {
    read: FxHashMap<Offset, Slab>,
    bins: BTreeMap<usize, Lists>,
    empty: BTreeSet<Offset>,
    /// Slabs that compaction is emptying, whose slots are not handed out.
    closed: BTreeSet<Offset>,
    /// How many of the free slots are of [`Class::PAGE`].
    pub free_pages: u64,
    /// The versions that were waiting when the handle began to write.
    inherited: Overlay,
}

impl Slabs {
    pub(super) fn new(inherited: Overlay) -> Self {
        Self { inherited, ..Self::default() }
    }

    /// It is right for the tables and the slabs that have not been read, since nothing changes those.
    pub(super) fn map<'a>(&'a self, home: &'a Home) -> Map<'a> {
        Map(View { home, overlay: &self.inherited })
    }

    fn lists(&mut self, bin: Bin) -> &mut Lists {
        self.bins.entry(bin.index()).or_default()
    }

    pub(crate) fn note_unread(&mut self, slab: Offset, kind: Kind, class: Class) {
        self.lists(Bin { kind, class }).unread.insert(slab);
    }

    /// Enters a slab that has no slot to hand out yet.
    pub(crate) fn add(&mut self, slab: Offset, bin: Bin) {
        self.read.insert(slab, Slab { bin, free_count: 0, free: Box::default() });
    }

    /// Removes a slab that was added and has no slot to hand out.
    pub(crate) fn remove(&mut self, slab: Offset) {
        self.read.remove(&slab);
        self.closed.remove(&slab);
    }

    /// Reads the slot words of `slab`, unless that is done. Damage keeps a slot from being reused,
    /// and costs its neighbours nothing.
    pub(crate) fn read(&mut self, home: &Home, slab: Offset, bin: Bin) {
        if self.read.contains_key(&slab) {
            return;
        }
        let Bin { kind, class } = bin;
        let slots = if home.probe(slab.span(SLAB)).is_ok() { class.slots() } else { 0 };
        let is_free =
            |&slot: &u64| matches!(self.map(home).slot(slab, kind, class, slot), Ok(None));
        let free = Vec::from_iter((0..slots).filter(is_free).map(|it| class.slot_at(slab, it)));
        self.lists(bin).unread.remove(&slab);
        self.add(slab, bin);
        self.give(&free);
    }

    /// Reads up to `count` slabs of `bin`, until one has room. The last comes first, being the
    /// likeliest, and the others from a `random` one on, so that each program tries different ones.
    pub(crate) fn find_room(&mut self, home: &Home, bin: Bin, count: usize, random: u64) {
        for attempt in 0..count {
            let lists = self.lists(bin);
            let Some(&last) = lists.unread.last().filter(|_| lists.with_room.is_empty()) else {
                break;
            };
            let from = if attempt == 0 { last } else { Offset(random % (last.0 + 1)) };
            let slab = lists.unread.range(from..).next().copied().unwrap_or(last);
            self.read(home, slab, bin);
        }
    }

    /// Reads every slab that was noted.
    pub(crate) fn read_all(&mut self, home: &Home) -> Result<()> {
        let unread = self.bins.values().flat_map(|lists| lists.unread.iter().copied());
        for slab in unread.collect::<Vec<_>>() {
            if let Some((kind, class)) = self.map(home).slab_around(slab)? {
                self.read(home, slab, Bin { kind, class });
            }
        }
        Ok(())
    }

    /// Moves up to `count` slots of the lowest slab with room to `into`, the lowest last.
    pub(crate) fn take(&mut self, bin: Bin, count: usize, into: &mut Vec<Offset>) {
        let Some(&at) = self.lists(bin).with_room.first() else { return };
        let slab = self.read.get_mut(&at).expect("a slab with room was read");
        let start = into.len();
        for (first, word) in (0..).step_by(64).zip(&mut slab.free) {
            while *word != 0 && into.len() - start < count {
                into.push(bin.class.slot_at(at, first + u64::from(word.trailing_zeros())));
                *word &= *word - 1;
                slab.free_count -= 1;
                self.free_pages -= u64::from(bin.class == Class::PAGE);
            }
        }
        into[start..].reverse();
        self.empty.remove(&at);
        if slab.free_count == 0 {
            slab.free = Box::default();
            self.lists(bin).with_room.remove(&at);
        }
    }

    /// Takes back free slots of slabs that were read.
    pub(crate) fn give(&mut self, slots: &[Offset]) {
        for group in slots.chunk_by(|one, next| one.round_down(SLAB) == next.round_down(SLAB)) {
            let at = group[0].round_down(SLAB);
            let slab = self.read.get_mut(&at).expect("a slab is read before a slot is freed");
            let (bin, was_full) = (slab.bin, slab.free_count == 0);
            if was_full {
                slab.free = vec![0; bin.class.slots().div_ceil(64) as usize].into();
            }
            for slot in group.iter().filter_map(|&slot| bin.class.slot_of(slot)) {
                let (word, bit) = (&mut slab.free[slot as usize / 64], 1 << (slot % 64));
                debug_assert_eq!(*word & bit, 0, "a slot is freed once");
                *word |= bit;
                slab.free_count += 1;
                self.free_pages += u64::from(bin.class == Class::PAGE);
            }
            if u64::from(slab.free_count) == bin.class.slots() {
                self.empty.insert(at);
            }
            if was_full && !self.closed.contains(&at) {
                self.lists(bin).with_room.insert(at);
            }
        }
    }

    /// Closes the slabs of names that lie beyond `end`, and those that the lower ones have room for.
    pub(crate) fn close_surplus(&mut self, end: Offset) {
        let movable = self.read.iter().filter(|(_, slab)| slab.bin.kind != Kind::User);
        let mut slabs: Vec<_> =
            movable.map(|(&at, slab)| (slab.bin, at, slab.free_count)).collect();
        slabs.sort_unstable_by_key(|&(bin, at, _)| (bin.index(), at));
        for alike in slabs.chunk_by(|one, next| one.0 == next.0) {
            let free: u64 = alike.iter().map(|&(_, _, free)| u64::from(free)).sum();
            let needed = alike.len() - (free / alike[0].0.class.slots()) as usize;
            for (rank, &(bin, at, _)) in alike.iter().enumerate() {
                if rank >= needed || at >= end {
                    self.lists(bin).with_room.remove(&at);
                    self.closed.insert(at);
                }
            }
        }
    }

    pub(crate) fn is_closed(&self, slab: Offset) -> bool {
        self.closed.contains(&slab)
    }

    pub(crate) fn reopen(&mut self) {
        for at in std::mem::take(&mut self.closed) {
            if let Some(&Slab { bin, free_count: 1.., .. }) = self.read.get(&at) {
                self.lists(bin).with_room.insert(at);
            }
        }
    }

    /// Undoes [`Slabs::take_empty`] for one of them.
    pub(crate) fn keep_empty(&mut self, slab: Offset, bin: Bin) {
        self.add(slab, bin);
        self.give(&Vec::from_iter((0..bin.class.slots()).map(|it| bin.class.slot_at(slab, it))));
    }

    pub(crate) fn empty_count(&self) -> usize {
        self.empty.len()
    }

    /// Forgets the slabs whose slots are all free, and returns them.
    pub(crate) fn take_empty(&mut self) -> Vec<(Offset, Bin)> {
        let empty = std::mem::take(&mut self.empty);
        let forget = |at| {
            let bin = self.read.remove(&at).expect("an empty slab was read").bin;
            self.free_pages -= u64::from(bin.class == Class::PAGE) * bin.class.slots();
            self.lists(bin).with_room.remove(&at);
            self.closed.remove(&at);
            (at, bin)
        };
        empty.into_iter().map(forget).collect()
    }
}
