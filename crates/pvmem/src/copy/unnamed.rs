//! Finding and copying the slabs and extents of unnamed objects.
//!
//! A damaged small object is left out. A large one keeps its whole blocks and its reference, and its
//! other blocks still read as damaged.

use std::collections::{BTreeMap, HashSet};

use pvmem_media::Exclusive;

use super::{Batch, Source, slabs};
use crate::format::checksum::crc_append_zeros;
use crate::format::class::Class;
use crate::format::geometry::Chunk;
use crate::format::sums::{BLOCK, bytes_of};
use crate::format::word::{ChunkWord, SlotWord};
use crate::format::{Counter, Kind, Offset, SLAB, Span, Tally};
use crate::home::unreadable;
use crate::space::map::Allocation;
use crate::space::sums::Losses;
use crate::space::{Cover, Map, Object};
use crate::tx::Target;
use crate::{Error, RawRef, Report, Result, memory, sites};

#[derive(Default)]
pub(super) struct Unnamed {
    /// In order, and apart.
    pub allocations: Vec<Allocation>,
    pub tally: Tally,
    pub damage: Vec<(RawRef, Error)>,
    /// The small objects that are left out, and what the extents lack.
    dropped: HashSet<Offset>,
    losses: BTreeMap<Offset, Losses>,
}

/// The chunks that have a table.
pub(super) fn tabled_chunks(home: Map<'_>) -> impl Iterator<Item = Chunk> {
    (0..home.geometry.chunks_before(home.length())).map(Chunk).filter(move |&chunk| {
        home.chunk_state(chunk)
            .map_or_else(|_| slabs::looks_tabled(home, chunk), |state| state == ChunkWord::Tabled)
    })
}

pub(super) fn find(source: &Source<'_>, report: &mut Report) -> Result<Unnamed> {
    let (home, mut found) = (source.home, Unnamed::default());
    for chunk in tabled_chunks(home) {
        let taken_to = found.allocations.last().map_or(Offset(0), |last| last.pages().end());
        if home.geometry.chunk(chunk).at < taken_to {
            continue;
        }
        let mut damage = None;
        for allocation in home.allocations(chunk) {
            memory::reserve(&mut found.allocations, 1)?;
            let fault = match allocation {
                Ok(Allocation::Extent(object)) if object.kind == Kind::User => {
                    found.add_extent(source, object);
                    None
                }
                Ok(Allocation::Slab(at, Kind::User, class)) => found.add_slab(source, at, class),
                other => other.err(),
            };
            damage = damage.or(fault);
        }
        if let Some(error) = damage {
            report.add(None, error.damage());
        }
    }
    let listed = found.allocations.len();
    for (at, class) in slabs::unlisted_unnamed(source) {
        memory::reserve(&mut found.allocations, 1)?;
        let is_taken = |span: Span| {
            let listed = &found.allocations[..listed];
            let next = listed.get(listed.partition_point(|one| one.pages().end() <= span.at));
            next.is_some_and(|next| next.pages().overlaps(span))
        };
        if !is_taken(at.span(SLAB)) && !is_taken(home.geometry.table(home.geometry.chunk_of(at))) {
            found.add_slab(source, at, class);
        }
    }
    found.allocations.sort_unstable_by_key(|allocation| allocation.pages().at);
    Ok(found)
}

impl Source<'_> {
    /// What covers the extent or the slab at `start`. In format 1 that needs no table to say.
    fn cover(&self, start: Offset) -> Result<Cover> {
        if self.superblock.version == 1 { Ok(Cover::None) } else { Cover::of(self.home, start) }
    }

    fn verify(&self, object: &Object) -> Result<()> {
        match self.superblock.version {
            1 => self.home.probe(object.span()),
            _ => object.verify(self.home).map(drop),
        }
    }
}

impl Unnamed {
    fn add_extent(&mut self, source: &Source<'_>, object: Object) {
        let losses = match source.cover(object.at) {
            Ok(cover) => cover.losses(source.home, object.span()),
            Err(damage) => return self.damage.push((RawRef::to(&object), damage)),
        };
        self.damage.extend(losses.outcome().err().map(|damage| (RawRef::to(&object), damage)));
        if !losses.is_all(object.len) {
            self.count(object);
            self.allocations.push(Allocation::Extent(object));
            self.losses.extend((!losses.0.is_empty()).then_some((object.at, losses)));
        }
    }

    /// Lists the slab if it holds anything, and returns the first damage to its words.
    fn add_slab(&mut self, source: &Source<'_>, at: Offset, class: Class) -> Option<Error> {
        let (before, mut damage) = (self.tally[Counter::UnnamedObjects], None);
        let _ = source.home.probe(at.span(SLAB));
        for slot in 0..class.slots() {
            match source
                .home
                .slot(at, Kind::User, class, slot)
                .map(|it| it.map(|it| (it, source.verify(&it))))
            {
                Ok(None) => {}
                Ok(Some((object, Ok(())))) => self.count(object),
                Ok(Some((object, Err(error)))) => {
                    self.dropped.insert(object.at);
                    self.damage.push((RawRef::to(&object), error));
                }
                Err(error) => damage = damage.or(Some(error)),
            }
        }
        if self.tally[Counter::UnnamedObjects] > before {
            self.allocations.push(Allocation::Slab(at, Kind::User, class));
        }
        damage
    }

    fn count(&mut self, object: Object) {
        self.tally[Counter::UnnamedObjects] += 1;
        self.tally[Counter::UnnamedBytes] += object.len as i64;
        if !(object.is_small() && object.class().is_summed()) {
            self.tally[Counter::UnsummedBytes] += object.len as i64;
        }
    }

    fn kept<'a>(&'a self, home: Map<'a>, allocation: Allocation) -> impl Iterator<Item = Object> {
        home.objects(allocation).filter(|object| !self.dropped.contains(&object.at))
    }

    fn losses_of(&self, extent: &Object) -> &Losses {
        static NONE: Losses = Losses(Vec::new());
        self.losses.get(&extent.at).unwrap_or(&NONE)
    }

    /// Writes the objects to `copy`, which is being created and has blocks for them.
    pub(super) fn write(&self, source: &Source<'_>, copy: &mut Exclusive<'_>) -> Result<()> {
        self.allocations.iter().try_for_each(|&allocation| match allocation {
            Allocation::Extent(object) => self.write_extent(source, &object, copy),
            Allocation::Slab(at, _, class) => {
                let slab = self.slab(source.home, allocation, class);
                Ok(copy.write(sites::CREATE_WRITE, at.0, &slab)?)
            }
        })
    }

    fn write_extent(
        &self,
        source: &Source<'_>,
        object: &Object,
        copy: &mut Exclusive<'_>,
    ) -> Result<()> {
        for (part, is_whole) in self.losses_of(object).parts(object.len) {
            let span = object.at.part(&part);
            let mut outcome: Result<()> = Ok(());
            if !is_whole {
                copy.write_zeros(sites::CREATE_WRITE, span.range())?;
                continue;
            }
            // Each part lies in one version or in none, so it needs no copy.
            source.home.overlay.walk(span, |part, _| {
                outcome = outcome.clone().and_then(|()| {
                    let bytes =
                        source.bytes(part.at, part.len)?.ok_or_else(|| unreadable(part.at))?;
                    Ok(copy.write(sites::CREATE_WRITE, part.at.0, bytes)?)
                });
            });
            outcome?;
        }
        Ok(())
    }

    /// Only live slots are copied, so a deleted object's bytes stay behind.
    fn slab(&self, home: Map<'_>, allocation: Allocation, class: Class) -> Vec<u8> {
        let (at, mut slab) = (allocation.pages().at, vec![0; SLAB as usize]);
        let place = |span: Span| (span.at - at) as usize..(span.end() - at) as usize;
        for word in (0..class.slots()).map(|slot| class.word_at(at, slot)) {
            slab[place(word.span(4))].copy_from_slice(&SlotWord::Free.encode(word));
        }
        for object in self.kept(home, allocation) {
            let sum = class.is_summed().then(|| class.sum_at(at, object.slot()).span(4));
            for span in
                [class.word_at(at, object.slot()).span(4), object.span()].into_iter().chain(sum)
            {
                home.copy(span.at, &mut slab[place(span)]);
            }
        }
        slab
    }

    /// Gives the extents and the plain slabs of the copy their holders.
    pub(super) fn add_sums(&self, source: &Source<'_>, batch: &mut Batch<'_>) -> Result<()> {
        for &allocation in self.allocations.iter().filter(|it| it.may_have_holder()) {
            let Some(object) = self.kept(source.home, allocation).next() else { continue };
            if object.is_small() {
                batch.change(SLAB as usize, |tx| tx.session()?.sum_slab(&object))?;
                continue;
            }
            let (cover, target) = (source.cover(object.at)?, Target::of(&object));
            if cover == Cover::Unlogged {
                batch.change(Batch::OBJECT, |tx| tx.session()?.mark_unlogged(target))?;
                continue;
            }
            let sum = |block| {
                let span = object.at.part(&bytes_of(block, object.len));
                Ok(match self.losses_of(&object).has_block(block) {
                    true => !crc_append_zeros(0, span.len),
                    false => cover.sum(source.home, block).unwrap_or_else(|| source.home.crc(span)),
                })
            };
            let sums = memory::collect((0..object.len.div_ceil(BLOCK)).map(sum))?;
            let weight = size_of_val(&sums[..]).max(Batch::OBJECT);
            batch.change(weight, |tx| tx.session()?.set_sums(target, &sums))?;
        }
        Ok(())
    }
}
