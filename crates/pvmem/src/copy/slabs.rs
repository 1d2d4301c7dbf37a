//! Finding slabs in a store whose tables may be damaged.

use super::Source;
use super::unnamed::tabled_chunks;
use crate::format::class::Class;
use crate::format::geometry::Chunk;
use crate::format::word::ChunkWord;
use crate::format::{Kind, Offset, SLAB};
use crate::space::Map;
use crate::space::Object;
use crate::space::map::Allocation;

/// Every place in the heap where a slab could start.
pub(super) fn places(home: Map<'_>) -> impl Iterator<Item = Offset> {
    let chunks = (0..home.geometry.chunks_before(home.length())).map(Chunk);
    let tabled =
        move |&chunk: &Chunk| home.chunk_state(chunk).ok().is_none_or(|s| s == ChunkWord::Tabled);
    let places = move |chunk| home.geometry.chunk(chunk).range().step_by(SLAB as usize).map(Offset);
    chunks.filter(tabled).flat_map(places).filter(move |&at| at < home.length())
}

/// What the tables say of one of the [`places`], unless they are damaged there.
fn listed(home: Map<'_>, slab: Offset) -> Option<Option<(Kind, Class)>> {
    home.chunk_state(home.geometry.chunk_of(slab)).and_then(|_| home.slab_around(slab)).ok()
}

/// Whether the table that has the words of the pages of `slab` is inside the store.
fn is_tabled(home: Map<'_>, slab: Offset) -> bool {
    home.geometry.table(home.geometry.chunk_of(slab)).end() <= home.length()
}

/// Whether `chunk` starts with a table, whatever the directory says. A word checks itself against its
/// address, so other bytes seldom pass for even one.
pub(super) fn looks_tabled(home: Map<'_>, chunk: Chunk) -> bool {
    let table = home.geometry.table(chunk);
    let mut words = table.range().step_by(8).map(Offset).filter(|&at| home.map_word(at).is_ok());
    is_tabled(home, table.at) && words.nth(table.len as usize / 8 / 64).is_some()
}

/// Whether the words at the start of `slab` are those of slots.
pub(super) fn looks_like_a_slab(home: Map<'_>, slab: Offset) -> bool {
    slot_words(home, slab) >= 7
}

fn is_slot_word(home: Map<'_>, at: Offset) -> bool {
    at + 4 <= home.length() && home.probe(at.span(4)).is_ok() && home.slot_word(at).is_some()
}

/// The number of slot words that start `slab`. It tells the size of a plain one's slots, or nearly.
fn slot_words(home: Map<'_>, slab: Offset) -> u64 {
    (0..SLAB / 4).take_while(|slot| is_slot_word(home, slab + 4 * slot)).count() as u64
}

fn classes() -> impl Iterator<Item = Class> {
    (0..).map_while(Class::from_index).filter(|&class| class != Class::PAGE)
}

/// The plain classes of that many slots.
fn classes_with(slots: u64) -> impl Iterator<Item = Class> {
    classes().filter(move |class| class.slots() == slots && !class.is_summed())
}

/// The summed class that finds the most words in `slab`, of those that find most of theirs.
fn summed_class(home: Map<'_>, slab: Offset) -> Option<Class> {
    let words = |class: Class| {
        (0..class.slots()).filter(|&slot| is_slot_word(home, class.word_at(slab, slot))).count()
    };
    let counted = classes().filter(|class| class.is_summed()).map(|class| (words(class), class));
    let likely = counted.filter(|&(words, class)| 2 * words as u64 > class.slots());
    likely.max_by_key(|&(words, _)| words).map(|(_, class)| class)
}

fn live(home: Map<'_>, slab: Offset, kind: Kind, class: Class) -> impl Iterator<Item = Object> {
    home.objects(Allocation::Slab(slab, kind, class))
}

/// Where the objects of `kind` are, small or large, that the tables list as live.
pub(super) fn listed_objects(home: Map<'_>, kind: Kind) -> impl Iterator<Item = Offset> {
    let allocations = tabled_chunks(home).flat_map(move |chunk| home.allocations(chunk)).flatten();
    let objects =
        allocations.filter(move |it| it.kind() == kind).flat_map(move |it| home.objects(it));
    objects.map(|object| object.at)
}

/// Where the live small objects of `kind` are. Without the tables, these are only places where one may be.
pub(super) fn objects(home: Map<'_>, kind: Kind) -> impl Iterator<Item = Offset> {
    places(home).flat_map(move |slab| {
        let classes: Vec<Class> = match listed(home, slab) {
            Some(Some((listed, class))) if listed == kind => vec![class],
            Some(_) => Vec::new(),
            // The word after the last may pass its check by chance.
            None => {
                let words = slot_words(home, slab);
                let pages = (words < 7 && Class::PAGE.holds(kind) && is_tabled(home, slab))
                    .then_some(Class::PAGE);
                classes_with(words)
                    .chain(classes_with(words.saturating_sub(1)))
                    .chain(pages)
                    .collect()
            }
        };
        let slots = classes.into_iter().flat_map(move |class| live(home, slab, kind, class));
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
            let [class] = Vec::from_iter(classes_with(slot_words(home, slab)))[..] else {
                return summed_class(home, slab).map(|class| (slab, class));
            };
            let is_engines = |at| source.entry(at).is_some() || source.node(at).is_some();
            let mut objects = live(home, slab, Kind::User, class);
            (!objects.any(|object| is_engines(object.at))).then_some((slab, class))
        },
    )
}
