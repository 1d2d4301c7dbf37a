//! Creating a store in place. Its first word says "being created" until all the rest is durable, so
//! a crash leaves either a whole store or something that the next open may create again.

use std::collections::BTreeMap;

use bytemuck::Zeroable;
use pvmem_media::{Exclusive, Medium};

use crate::format::geometry::{ANCHOR, Chunk, Geometry, Identity, SUPERBLOCKS};
use crate::format::superblock::{CREATING, MAGIC, Superblock};
use crate::format::word::{ChunkWord, TableWord};
use crate::format::{Counter, FORMAT_VERSION, Offset, PAGE, Span, Tally};
use crate::space::map::Allocation;
use crate::tuning::Tuning;
use crate::{Error, Result, sites};

/// What a new store starts with.
pub(crate) struct Template<'a> {
    pub geometry: Geometry,
    pub seed: u64,
    pub max_size: u64,
    pub log_len: u64,
    /// It is a copy, which no one else may open until it is complete.
    pub unfinished: bool,
    /// Slabs and extents that it has from the start, in order, and the totals of their objects.
    pub allocations: &'a [Allocation],
    pub tally: Tally,
}

/// Writes the bytes of a template's allocations.
pub(crate) type Fill<'a> = &'a dyn Fn(&mut Exclusive<'_>) -> Result<()>;

/// Whether the medium holds nothing, so that creating a store on it loses nothing.
pub(crate) fn is_blank(medium: &mut Medium) -> bool {
    const DEVICE_LABELS: u64 = 2 << 20;
    let medium = medium.exclusive();
    let start =
        medium.bytes(0..medium.size().min(if medium.is_device() { DEVICE_LABELS } else { 8 }));
    let could_be_new = medium.is_device() || medium.size() <= 8;
    start.starts_with(&CREATING) || (could_be_new && start.iter().all(|&byte| byte == 0))
}

impl Template<'_> {
    /// An empty store.
    pub(crate) fn new(tuning: &Tuning, seed: u64) -> Self {
        let (geometry, log_len, tally) = (tuning.geometry, tuning.min_log, Tally::default());
        Self { geometry, seed, max_size: 0, log_len, unfinished: false, allocations: &[], tally }
    }

    /// Creates the store. A file that was made for it is removed if that fails.
    pub(super) fn create(&self, medium: &mut Exclusive<'_>, fill: Fill<'_>) -> Result<()> {
        self.write(medium, fill).inspect_err(|_| medium.remove_if_new())
    }

    fn write(&self, medium: &mut Exclusive<'_>, fill: Fill<'_>) -> Result<()> {
        let (geometry, tables, log) = (&self.geometry, self.tables(), self.log());
        let length =
            self.allocations.last().map_or(log.end(), |last| last.pages().end().max(log.end()));
        if length > geometry.limit() || length.0 > medium.capacity() {
            return Err(Error::full(format_args!(
                "it has no room for {}",
                crate::error::size(length.0)
            )));
        }
        let table_spans = tables.keys().map(|&chunk| geometry.table(chunk));
        let heap: Vec<Span> =
            table_spans.chain(self.allocations.iter().map(Allocation::pages)).collect();
        let superblock = self.superblock(log, length, heap.iter().map(|span| span.len).sum());
        let superblock = bytemuck::bytes_of(&superblock);

        let mark = |medium: &mut Exclusive<'_>, word: [u8; 8]| {
            medium.write(sites::CREATE_MARK, 0, &word)?;
            medium.barrier(sites::CREATE_MARK_BARRIER)
        };
        // An interrupted creation can leave the word's length without its block.
        if medium.size() <= 8 {
            medium.resize(8)?;
            medium.allocate(0..8)?;
        }
        mark(medium, CREATING)?;

        // An earlier attempt's blocks would lie in free space.
        if medium.size() > PAGE {
            medium.punch(PAGE..medium.size())?;
        }
        medium.resize(length.0)?;
        medium.allocate(8..geometry.front_len(length))?;
        heap.iter().chain([&log]).try_for_each(|span| medium.allocate(span.range()))?;
        medium.write_zeros(sites::LOG_ZEROS, log.range())?;
        let mut write = |at: Offset, bytes: &[u8]| medium.write(sites::CREATE_WRITE, at.0, bytes);
        write(SUPERBLOCKS[0] + 8, &superblock[8..])?;
        write(SUPERBLOCKS[1], superblock)?;
        let identity = Identity { geometry: *geometry, seed: self.seed };
        write(ANCHOR.at, &words(ANCHOR, &identity.encode()))?;
        write(geometry.directory_word_at(Chunk(0)), &self.directory(&tables, length))?;
        for (&chunk, listed) in &tables {
            write(geometry.table(chunk).at, &words(geometry.table(chunk), listed))?;
        }
        fill(medium)?;
        medium.sync_size(sites::CREATE_SIZE)?;
        medium.barrier(sites::CREATE_BARRIER)?;
        medium.sync_name(sites::CREATE_NAME)?;
        Ok(mark(medium, MAGIC)?)
    }

    fn superblock(&self, log: Span, length: Offset, heap_bytes: u64) -> Superblock {
        let mut superblock = Superblock {
            magic: MAGIC,
            version: FORMAT_VERSION,
            page: PAGE as u32,
            seed: self.seed,
            chunk_shift: self.geometry.chunk_shift,
            max_chunks: self.geometry.max_chunks,
            length,
            max_size: self.max_size,
            closed: 1,
            unfinished: self.unfinished.into(),
            ..Superblock::zeroed()
        };
        let mut tally = self.tally;
        tally[Counter::HeapBytes] = heap_bytes as i64;
        superblock.set_tally(tally);
        superblock.set_segments([log]);
        superblock.sealed()
    }

    /// The first gap in the first chunk that holds the log, or else a chunk after all the rest.
    fn log(&self) -> Span {
        let first = self.geometry.usable(Chunk(0));
        let mut log = first.at.span(self.log_len);
        for pages in self.allocations.iter().map(Allocation::pages) {
            if pages.overlaps(log) {
                log.at = pages.end();
            }
        }
        if log.is_within(first) {
            return log;
        }
        let end = self.allocations.last().map_or(first.end(), |last| last.pages().end());
        self.geometry.chunk(Chunk(self.geometry.chunks_before(end))).at.span(self.log_len)
    }

    /// The words of each table that are not empty.
    fn tables(&self) -> BTreeMap<Chunk, Vec<(Offset, TableWord)>> {
        let mut tables = BTreeMap::from([(Chunk(0), Vec::new())]);
        for allocation in self.allocations {
            let listed = tables.entry(self.geometry.chunk_of(allocation.pages().at)).or_default();
            match *allocation {
                Allocation::Slab(at, kind, class) => {
                    listed.push((self.geometry.slab_word_at(at), TableWord::Slab(kind, class)));
                }
                Allocation::Extent(object) => listed.extend(object.table_words(&self.geometry)),
            }
        }
        tables
    }

    fn directory<T>(&self, tables: &BTreeMap<Chunk, T>, length: Offset) -> Vec<u8> {
        let mut states = vec![ChunkWord::Unused; self.geometry.chunks_before(length)];
        tables.keys().for_each(|chunk| states[chunk.0] = ChunkWord::Tabled);
        for allocation in self.allocations {
            let covered = self.geometry.chunks_starting_in(allocation.pages());
            covered.for_each(|chunk| states[chunk.0] = ChunkWord::Covered);
        }
        states.into_iter().flat_map(ChunkWord::encode).collect()
    }
}

/// The words of `span`, which are empty but for `listed`.
fn words(span: Span, listed: &[(Offset, TableWord)]) -> Vec<u8> {
    let empty = span.range().step_by(8).map(|at| TableWord::Empty.encode(Offset(at)));
    let mut words: Vec<[u8; 8]> = empty.collect();
    listed.iter().for_each(|&(at, word)| words[(at - span.at) as usize / 8] = word.encode(at));
    words.into_flattened()
}
