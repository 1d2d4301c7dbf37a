//! Finding slabs in a store whose tables may be damaged.

use super::Source;
use crate::format::class::{Class, slot_word_at};
use crate::format::geometry::Chunk;
use crate::format::word::ChunkWord;
use crate::format::{Kind, Offset, SLAB};
use crate::heap::Object;
use crate::view::View;

/// Every place in the heap where a slab could start.
pub(super) fn places(home: View<'_>) -> impl Iterator<Item = Offset> {
    let chunks = (0..home.geometry.chunks_before(home.length())).map(Chunk);
    let tabled =
        move |&chunk: &Chunk| home.chunk_state(chunk).ok().is_none_or(|s| s == ChunkWord::Tabled);
    let places = move |chunk| home.geometry.chunk(chunk).range().step_by(SLAB as usize).map(Offset);
    chunks.filter(tabled).flat_map(places).filter(move |&at| at < home.length())
}

/// What the tables say of one of the [`places`], unless they are damaged there.
fn listed(home: View<'_>, slab: Offset) -> Option<Option<(Kind, Class)>> {
    home.chunk_state(home.geometry.chunk_of(slab)).and_then(|_| home.slab_around(slab)).ok()
}

/// The number of slot words at `slab`. It tells the size of the slots, or nearly.
fn slot_words(home: View<'_>, slab: Offset) -> u64 {
    let is_word = |&slot: &u64| {
        slot_word_at(slab, slot + 1) <= home.length()
            && home.slot_word(slot_word_at(slab, slot)).is_some()
    };
    (0..SLAB / 4).take_while(is_word).count() as u64
}

fn classes_with(slots: u64) -> impl Iterator<Item = Class> {
    (0..).map_while(Class::from_index).filter(move |class| class.slots() == slots)
}

fn live(home: View<'_>, slab: Offset, kind: Kind, class: Class) -> impl Iterator<Item = Object> {
    (0..class.slots()).filter_map(move |slot| home.slot(slab, kind, class, slot).ok()?)
}

/// Where the live entries are. Without the tables, these are only places where one may be.
pub(super) fn entries(home: View<'_>) -> impl Iterator<Item = Offset> {
    places(home).flat_map(move |slab| {
        let classes: Vec<Class> = match listed(home, slab) {
            Some(Some((Kind::Entry, class))) => vec![class],
            Some(_) => Vec::new(),
            // The word after the last may pass its check by chance.
            None => {
                let words = slot_words(home, slab);
                classes_with(words).chain(classes_with(words.saturating_sub(1))).collect()
            }
        };
        let slots = classes.into_iter().flat_map(move |class| live(home, slab, Kind::Entry, class));
        slots.map(|object| object.at)
    })
}

/// The slabs that the tables have lost, whose slots have a certain size and hold none of the
/// engine's structures.
pub(super) fn unlisted_unnamed<'a>(
    source: &'a Source<'_>,
) -> impl Iterator<Item = (Offset, Class)> + 'a {
    let home = source.home;
    let fits = move |&slab: &Offset| {
        slab >= home.geometry.usable(home.geometry.chunk_of(slab)).at
            && slab + SLAB <= home.length()
    };
    places(home).filter(move |&slab| listed(home, slab).is_none()).filter(fits).filter_map(
        move |slab| {
            let words = slot_words(home, slab);
            let [class] = classes_with(words).collect::<Vec<_>>()[..] else { return None };
            let is_engines = |at| source.entry(at).is_some() || source.node(at).is_some();
            let mut objects = live(home, slab, Kind::User, class);
            (!objects.any(|object| is_engines(object.at))).then_some((slab, class))
        },
    )
}
