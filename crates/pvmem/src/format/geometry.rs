//! Where the fixed structures are: the front of the store, and the table at the start of a chunk.

use super::word::TableWord;
use super::{Offset, PAGE, SLAB, Span, Tree};

/// The two copies of the superblock.
pub(crate) const SUPERBLOCKS: [Offset; 2] = [Offset(0), Offset(PAGE)];

/// One word for each index and one for the catalog of tables, which find their roots. One is spare,
/// and the last three hold the [`Identity`].
pub(crate) const ANCHOR: Span = Span { at: Offset(2 * PAGE), len: 64 };

/// The word by which shared writers take turns on a direct medium. What is stored there means nothing.
pub(crate) const TURN_WORD: Offset = Offset(2 * PAGE + PAGE / 2);

/// One 2-byte word for each chunk.
const DIRECTORY: Offset = Offset(3 * PAGE);

/// The anchor's word for the catalog of tables.
pub(crate) const CATALOG_WORD: Offset = Offset(ANCHOR.at.0 + 24);

pub(crate) fn anchor_word_at(tree: Tree) -> Offset {
    ANCHOR.at + 8 * tree as u64
}

/// The position of a chunk in the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Chunk(pub usize);

/// The sizes that a store is created with and keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub chunk_shift: u32,
    pub max_chunks: u32,
    base: Offset,
    table_len: u64,
}

impl Geometry {
    /// 64 MiB chunks, up to 16 TiB less the front.
    pub(crate) const STANDARD: Self = Self::new(26, (1 << 18) - 1).unwrap();

    pub(crate) const fn new(chunk_shift: u32, max_chunks: u32) -> Option<Self> {
        if chunk_shift < 18 || chunk_shift > 26 || max_chunks == 0 || max_chunks >= 1 << 18 {
            return None;
        }
        let chunk = 1 << chunk_shift;
        Some(Self {
            chunk_shift,
            max_chunks,
            base: Offset((DIRECTORY.0 + 2 * max_chunks as u64).next_multiple_of(SLAB)),
            table_len: (8 * (chunk / SLAB + chunk / PAGE)).next_multiple_of(PAGE),
        })
    }

    #[inline]
    pub(crate) fn chunk_len(&self) -> u64 {
        1 << self.chunk_shift
    }

    /// Where the first chunk starts.
    #[inline]
    pub(crate) fn base(&self) -> Offset {
        self.base
    }

    /// Where the last possible chunk ends.
    pub(crate) fn limit(&self) -> Offset {
        self.chunk(Chunk(self.max_chunks as usize)).at
    }

    #[inline]
    pub(crate) fn chunk(&self, chunk: Chunk) -> Span {
        (self.base + ((chunk.0 as u64) << self.chunk_shift)).span(self.chunk_len())
    }

    /// `at` is in the heap.
    #[inline]
    pub(crate) fn chunk_of(&self, at: Offset) -> Chunk {
        Chunk(((at - self.base) >> self.chunk_shift) as usize)
    }

    /// How many chunks start before `end`.
    pub(crate) fn chunks_before(&self, end: Offset) -> usize {
        end.0.saturating_sub(self.base.0).div_ceil(self.chunk_len()) as usize
    }

    /// The chunks that start inside `span`.
    pub(crate) fn chunks_starting_in(&self, span: Span) -> impl Iterator<Item = Chunk> + use<> {
        (self.chunks_before(span.at)..self.chunks_before(span.end())).map(Chunk)
    }

    /// A chunk's table: a word for each place where a slab could be, then one for each page.
    #[inline]
    pub(crate) fn table(&self, chunk: Chunk) -> Span {
        self.chunk(chunk).at.span(self.table_len)
    }

    /// The part of a chunk that its table hands out.
    #[inline]
    pub(crate) fn usable(&self, chunk: Chunk) -> Span {
        self.table(chunk).end().to(self.chunk(chunk).end())
    }

    #[inline]
    pub(crate) fn directory_word_at(&self, chunk: Chunk) -> Offset {
        DIRECTORY + 2 * chunk.0 as u64
    }

    /// The word that says whether `inside` is in a slab.
    #[inline]
    pub(crate) fn slab_word_at(&self, inside: Offset) -> Offset {
        let chunk = self.chunk(self.chunk_of(inside));
        chunk.at + 8 * ((inside - chunk.at) / SLAB)
    }

    /// The word that says whether an extent starts at the page that holds `inside`.
    #[inline]
    pub(crate) fn page_word_at(&self, inside: Offset) -> Offset {
        let chunk = self.chunk(self.chunk_of(inside));
        chunk.at + 8 * (chunk.len / SLAB + (inside - chunk.at) / PAGE)
    }

    /// The word that finds the sums of the extent or the slab at `start`: that of its third page. If
    /// the chunk ends before that page, it is the word of the slab that cannot be there.
    #[inline]
    pub(crate) fn sums_word_at(&self, start: Offset) -> Offset {
        match self.chunk_of(start + 2 * PAGE) == self.chunk_of(start) {
            true => self.page_word_at(start + 2 * PAGE),
            false => self.slab_word_at(start),
        }
    }

    /// The bytes before the heap that have blocks, in a store of `length` bytes.
    pub(crate) fn front_len(&self, length: Offset) -> u64 {
        self.directory_word_at(Chunk(self.chunks_before(length))).round_up(PAGE).0
    }
}

/// What never changes about a store. The anchor repeats it, for a salvage that has no superblock.
#[derive(Clone, Copy)]
pub(crate) struct Identity {
    pub geometry: Geometry,
    pub seed: u64,
}

impl Identity {
    const PLACES: [Offset; 3] =
        [Offset(ANCHOR.at.0 + 40), Offset(ANCHOR.at.0 + 48), Offset(ANCHOR.at.0 + 56)];

    pub(crate) fn encode(&self) -> [(Offset, TableWord); 3] {
        let sizes = u64::from(self.geometry.max_chunks) << 8 | u64::from(self.geometry.chunk_shift);
        let numbers = [sizes, self.seed & 0xFFFF_FFFF, self.seed >> 32];
        [0, 1, 2].map(|n| (Self::PLACES[n], TableWord::Number(numbers[n])))
    }

    pub(crate) fn decode(word: impl Fn(Offset) -> Option<TableWord>) -> Option<Self> {
        use TableWord::Number;
        let [Some(Number(sizes)), Some(Number(low)), Some(Number(high))] = Self::PLACES.map(word)
        else {
            return None;
        };
        Some(Self {
            geometry: Geometry::new(sizes as u32 & 0xFF, (sizes >> 8) as u32)?,
            seed: high << 32 | low,
        })
    }
}
