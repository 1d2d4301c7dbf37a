//! Which slots are free, in the slabs that were read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::Result;
use crate::format::class::Class;
use crate::format::{Kind, Offset, SLAB};
use crate::home::Home;
use crate::view::View;

/// The slabs that hold one kind of object in one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shelf {
    pub kind: Kind,
    pub class: Class,
}

impl Shelf {
    pub(crate) const COUNT: usize = Kind::ALL.len() * Class::COUNT;

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.kind as usize * Class::COUNT + self.class.index()
    }
}

struct Slab {
    shelf: Shelf,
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
    read: HashMap<Offset, Slab>,
    shelves: BTreeMap<usize, Lists>,
    empty: BTreeSet<Offset>,
    /// Slabs that compaction is emptying, whose slots are not handed out.
    closed: BTreeSet<Offset>,
}

impl Slabs {
    fn lists(&mut self, shelf: Shelf) -> &mut Lists {
        self.shelves.entry(shelf.index()).or_default()
    }

    pub(crate) fn note_unread(&mut self, slab: Offset, kind: Kind, class: Class) {
        self.lists(Shelf { kind, class }).unread.insert(slab);
    }

    /// Enters a slab that has no slot to hand out yet.
    pub(crate) fn add(&mut self, slab: Offset, shelf: Shelf) {
        self.read.insert(slab, Slab { shelf, free_count: 0, free: Box::default() });
    }

    /// Removes a slab that was added and has no slot to hand out.
    pub(crate) fn remove(&mut self, slab: Offset) {
        self.read.remove(&slab);
        self.closed.remove(&slab);
    }

    /// Reads the slot words of `slab`, unless that is done.
    pub(crate) fn read(&mut self, home: &Home, slab: Offset, shelf: Shelf) -> Result<()> {
        if self.read.contains_key(&slab) {
            return Ok(());
        }
        let Shelf { kind, class } = shelf;
        let mut free = Vec::new();
        for slot in 0..class.slots() {
            if View::bare(home).slot(slab, kind, class, slot)?.is_none() {
                free.push(class.slot_at(slab, slot));
            }
        }
        self.lists(shelf).unread.remove(&slab);
        self.add(slab, shelf);
        self.give(&free);
        Ok(())
    }

    /// Reads up to `count` slabs of `shelf`, until one has room. The last comes first, being the
    /// likeliest, and the others from a `random` one on, so that each program tries different ones.
    pub(crate) fn find_room(
        &mut self,
        home: &Home,
        shelf: Shelf,
        count: usize,
        random: u64,
    ) -> Result<()> {
        for attempt in 0..count {
            let lists = self.lists(shelf);
            let Some(&last) = lists.unread.last().filter(|_| lists.with_room.is_empty()) else {
                break;
            };
            let from = if attempt == 0 { last } else { Offset(random % (last.0 + 1)) };
            let slab = lists.unread.range(from..).next().copied().unwrap_or(last);
            self.read(home, slab, shelf)?;
        }
        Ok(())
    }

    /// Reads every slab that was noted.
    pub(crate) fn read_all(&mut self, home: &Home) -> Result<()> {
        let unread = self.shelves.values().flat_map(|lists| lists.unread.iter().copied());
        for slab in unread.collect::<Vec<_>>() {
            if let Some((kind, class)) = View::bare(home).slab_around(slab)? {
                self.read(home, slab, Shelf { kind, class })?;
            }
        }
        Ok(())
    }

    /// Moves up to `count` slots of the lowest slab with room to `into`, the lowest last.
    pub(crate) fn take(&mut self, shelf: Shelf, count: usize, into: &mut Vec<Offset>) {
        let Some(&at) = self.lists(shelf).with_room.first() else { return };
        let slab = self.read.get_mut(&at).expect("a slab with room was read");
        let start = into.len();
        for (first, word) in (0..).step_by(64).zip(&mut slab.free) {
            while *word != 0 && into.len() - start < count {
                into.push(shelf.class.slot_at(at, first + u64::from(word.trailing_zeros())));
                *word &= *word - 1;
                slab.free_count -= 1;
            }
        }
        into[start..].reverse();
        self.empty.remove(&at);
        if slab.free_count == 0 {
            slab.free = Box::default();
            self.lists(shelf).with_room.remove(&at);
        }
    }

    /// Takes back free slots of slabs that were read.
    pub(crate) fn give(&mut self, slots: &[Offset]) {
        for group in slots.chunk_by(|one, next| one.round_down(SLAB) == next.round_down(SLAB)) {
            let at = group[0].round_down(SLAB);
            let slab = self.read.get_mut(&at).expect("a slab is read before a slot is freed");
            let (shelf, was_full) = (slab.shelf, slab.free_count == 0);
            if was_full {
                slab.free = vec![0; shelf.class.slots().div_ceil(64) as usize].into();
            }
            for slot in group.iter().filter_map(|&slot| shelf.class.slot_of(slot)) {
                let (word, bit) = (&mut slab.free[slot as usize / 64], 1 << (slot % 64));
                debug_assert_eq!(*word & bit, 0, "a slot is freed once");
                *word |= bit;
                slab.free_count += 1;
            }
            if u64::from(slab.free_count) == shelf.class.slots() {
                self.empty.insert(at);
            }
            if was_full && !self.closed.contains(&at) {
                self.lists(shelf).with_room.insert(at);
            }
        }
    }

    /// Closes the slabs of names that lie beyond `end`, and those that the lower ones have room for.
    pub(crate) fn close_surplus(&mut self, end: Offset) {
        let movable = self.read.iter().filter(|(_, slab)| slab.shelf.kind != Kind::User);
        let mut slabs: Vec<_> =
            movable.map(|(&at, slab)| (slab.shelf, at, slab.free_count)).collect();
        slabs.sort_unstable_by_key(|&(shelf, at, _)| (shelf.index(), at));
        for alike in slabs.chunk_by(|one, next| one.0 == next.0) {
            let free: u64 = alike.iter().map(|&(_, _, free)| u64::from(free)).sum();
            let needed = alike.len() - (free / alike[0].0.class.slots()) as usize;
            for (rank, &(shelf, at, _)) in alike.iter().enumerate() {
                if rank >= needed || at >= end {
                    self.lists(shelf).with_room.remove(&at);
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
            if let Some(&Slab { shelf, free_count: 1.., .. }) = self.read.get(&at) {
                self.lists(shelf).with_room.insert(at);
            }
        }
    }

    /// Undoes [`Slabs::take_empty`] for one of them.
    pub(crate) fn keep_empty(&mut self, slab: Offset, shelf: Shelf) {
        self.add(slab, shelf);
        self.give(&Vec::from_iter(
            (0..shelf.class.slots()).map(|it| shelf.class.slot_at(slab, it)),
        ));
    }

    pub(crate) fn empty_count(&self) -> usize {
        self.empty.len()
    }

    /// Forgets the slabs whose slots are all free, and returns them.
    pub(crate) fn take_empty(&mut self) -> Vec<(Offset, Shelf)> {
        let empty = std::mem::take(&mut self.empty);
        let forget = |at| {
            let shelf = self.read.remove(&at).expect("an empty slab was read").shelf;
            self.lists(shelf).with_room.remove(&at);
            self.closed.remove(&at);
            (at, shelf)
        };
        empty.into_iter().map(forget).collect()
    }
}
