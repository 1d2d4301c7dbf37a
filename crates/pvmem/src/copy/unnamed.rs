//! Finding and copying the slabs and extents of unnamed objects.

use pvmem_media::Exclusive;

use super::{Source, slabs};
use crate::format::class::{Class, slot_word_at};
use crate::format::geometry::Chunk;
use crate::format::word::{ChunkWord, SlotWord};
use crate::format::{Counter, Kind, Offset, SLAB, Span, Tally};
use crate::space::Map;
use crate::space::Object;
use crate::space::map::Allocation;
use crate::{Error, Report, Result, memory, sites};

#[derive(Default)]
pub(super) struct Unnamed {
    /// In order, and apart.
    pub allocations: Vec<Allocation>,
    pub tally: Tally,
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
                    found.count(object);
                    found.allocations.push(Allocation::Extent(object));
                    None
                }
                Ok(Allocation::Slab(at, Kind::User, class)) => found.add_slab(home, at, class),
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
            found.add_slab(home, at, class);
        }
    }
    found.allocations.sort_unstable_by_key(|allocation| allocation.pages().at);
    Ok(found)
}

impl Unnamed {
    /// Lists the slab if it holds anything, and returns the first damage in it.
    fn add_slab(&mut self, home: Map<'_>, at: Offset, class: Class) -> Option<Error> {
        let (before, mut damage) = (self.tally[Counter::UnnamedObjects], None);
        for slot in 0..class.slots() {
            match home.slot(at, Kind::User, class, slot) {
                Ok(object) => object.into_iter().for_each(|object| self.count(object)),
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
    }

    /// Writes the objects to `copy`, which is being created and has blocks for them.
    pub(super) fn write(&self, source: &Source<'_>, copy: &mut Exclusive<'_>) -> Result<()> {
        let home = source.home;
        let mut write = |at: Offset, bytes: &[u8]| {
            copy.write(sites::CREATE_WRITE, at.0, bytes).map_err(Error::from)
        };
        for allocation in &self.allocations {
            match *allocation {
                Allocation::Extent(object) => {
                    let mut outcome = Ok(());
                    // Each part lies in one version or in none, so it needs no copy.
                    home.overlay.walk(object.at.span(object.len), |part, _| {
                        let bytes = outcome.clone().and_then(|()| source.bytes(part.at, part.len));
                        outcome =
                            bytes.and_then(|it| write(part.at, it.expect("the map lists it")));
                    });
                    outcome?
                }
                // Only live slots are copied, so a deleted object's bytes stay behind.
                Allocation::Slab(at, kind, class) => {
                    let mut slab = vec![0; allocation.pages().len as usize];
                    let place = |span: Span| (span.at - at) as usize..(span.end() - at) as usize;
                    for slot in 0..class.slots() {
                        let word = slot_word_at(at, slot).span(4);
                        let Ok(Some(object)) = home.slot(at, kind, class, slot) else {
                            slab[place(word)].copy_from_slice(&SlotWord::Free.encode(word.at));
                            continue;
                        };
                        for span in [word, object.at.span(object.len)] {
                            home.copy(span.at, &mut slab[place(span)]);
                        }
                    }
                    write(at, &slab)?
                }
            };
        }
        Ok(())
    }
}
