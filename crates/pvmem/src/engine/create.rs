//! Creating a store in place. Its first word says "being created" until all the rest is durable, so
//! a crash leaves either a whole store or something that the next open may create again.

use bytemuck::Zeroable;
use pvmem_media::Medium;

use super::Tuning;
use crate::format::geometry::{ANCHOR, Chunk, SUPERBLOCKS};
use crate::format::superblock::{CREATING, MAGIC, Superblock};
use crate::format::word::{ChunkWord, TableWord};
use crate::format::{Counter, FORMAT_VERSION, Offset, PAGE, Span};
use crate::{Error, Result, sites};

/// Whether the medium holds nothing, so that creating a store on it loses nothing.
pub(super) fn is_blank(medium: &Medium) -> bool {
    const DEVICE_LABELS: u64 = 2 << 20;
    let len = medium.size().min(if medium.is_device() { DEVICE_LABELS } else { 8 });
    // SAFETY: the bytes are inside the medium, and whoever could be writing them is excluded.
    let start = unsafe { std::slice::from_raw_parts(medium.base(), len as usize) };
    let could_be_new = medium.is_device() || medium.size() <= 8;
    start.starts_with(&CREATING) || (could_be_new && start.iter().all(|&byte| byte == 0))
}

pub(super) fn create(medium: &Medium, tuning: &Tuning, seed: u64, max_size: u64) -> Result<()> {
    let geometry = tuning.geometry;
    let table = geometry.table(Chunk(0));
    let log = table.end().span(tuning.min_log);
    if log.end().0 > medium.capacity() {
        return Err(Error::full("there is no room for even an empty store"));
    }
    let mut superblock = Superblock {
        magic: MAGIC,
        version: FORMAT_VERSION,
        page: PAGE as u32,
        seed,
        chunk_shift: geometry.chunk_shift,
        max_chunks: geometry.max_chunks,
        length: log.end(),
        max_size,
        closed: 1,
        ..Superblock::zeroed()
    };
    superblock.tally[Counter::HeapBytes] = table.len as i64;
    superblock.set_only_segment(log);
    let superblock = superblock.sealed();
    let superblock = bytemuck::bytes_of(&superblock);
    let empty_words = |span: Span| -> Vec<u8> {
        span.range().step_by(8).flat_map(|at| TableWord::Empty.encode(Offset(at))).collect()
    };

    // SAFETY: nothing else uses the medium yet, and each range is inside its size at the time.
    unsafe {
        let mark = |word: [u8; 8]| {
            medium.write(sites::CREATE_MARK, 0, &word)?;
            medium.barrier(sites::CREATE_MARK_BARRIER)
        };
        if medium.size() < 8 {
            medium.resize(8)?;
            medium.allocate(0..8)?;
        }
        mark(CREATING)?;

        medium.resize(log.end().0)?;
        medium.allocate(8..geometry.front_len(log.end()))?;
        medium.allocate(table.at.to(log.end()).range())?;
        medium.write_zeros(sites::LOG_ZEROS, log.range())?;
        for (at, bytes) in [
            (SUPERBLOCKS[0] + 8, &superblock[8..]),
            (SUPERBLOCKS[1], superblock),
            (ANCHOR.at, &empty_words(ANCHOR)),
            (geometry.directory_word_at(Chunk(0)), &ChunkWord::Tabled.encode()),
            (table.at, &empty_words(table)),
        ] {
            medium.write(sites::CREATE_WRITE, at.0, bytes)?;
        }
        medium.sync_size(sites::CREATE_SIZE)?;
        medium.barrier(sites::CREATE_BARRIER)?;
        medium.sync_name(sites::CREATE_NAME)?;
        mark(MAGIC)?;
    }
    Ok(())
}
