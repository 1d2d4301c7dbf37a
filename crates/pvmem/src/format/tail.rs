//! A tail: an unlogged object that continues a named one. In format 1 LevelDB's port appended to it
//! with plain stores, so a store that crashed then may have some, and an open finishes their appends.
//!
//! It holds a [`Label`], the object's name, and from [`FRAMES_AT`] on a run of frames. A frame is a
//! word and its bytes, padded to whole words. The word is their length in its low 24 bits, under a
//! hash of the bytes, their place and the label's epoch.

use bytemuck::{Pod, Zeroable};

use super::MAX_NAME_LEN;
use super::checksum::{POSITION, mix};

/// What the names of the tails' roots start with.
pub const ROOTS: &str = "pvmem_leveldb/tail/";

/// The type of a tail's root.
pub(crate) const TYPE: u64 = u64::from_le_bytes(*b"tail1\0\0\0");

const FRAMES_AT: usize = 8192;
const WORD: usize = 8;
const LEN_MASK: u64 = (1 << 24) - 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Label {
    /// 1 at first use, and one more each time that the tail starts again.
    pub epoch: u64,
    /// The size and the CRC of the object that the frames continue.
    pub size: u64,
    pub crc: u64,
    name_len: u64,
}

const _: () = assert!(size_of::<Label>() == 32 && 32 + MAX_NAME_LEN <= FRAMES_AT);

/// Bytes that a crash left in a tail, and that could not be moved to the end of the object `name`.
pub(crate) struct Unfinished {
    pub name: Vec<u8>,
    /// The object's header when the tail was found. Once its bytes change, the tail is void.
    pub continues: super::entry::Header,
    pub bytes: Vec<u8>,
    /// An entry that holds the object's bytes and then these.
    pub joined: std::sync::OnceLock<Vec<u8>>,
}

/// The label, the name and the frames in the bytes of a tail.
pub(crate) fn parse(tail: &[u8]) -> Option<(Label, &[u8], Frames<'_>)> {
    let (head, log) = tail.split_at_checked(FRAMES_AT)?;
    let (label, rest) = head.split_at(size_of::<Label>());
    let label: Label = bytemuck::pod_read_unaligned(label);
    Some((label, rest.get(..label.name_len as usize)?, Frames { log, epoch: label.epoch, at: 0 }))
}

/// The bytes of each frame, up to the first that is not whole.
pub(crate) struct Frames<'a> {
    log: &'a [u8],
    epoch: u64,
    at: usize,
}

impl Frames<'_> {
    fn word(&self) -> Option<u64> {
        self.log.get(self.at..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// Whether anything but zeros starts where the frames so far end.
    pub(crate) fn has_remains(&self) -> bool {
        self.word().is_some_and(|word| word != 0)
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let word = self.word()?;
        let bytes = self.log[self.at + WORD..].get(..(word & LEN_MASK) as usize)?;
        (!bytes.is_empty() && word == seal(self.epoch, self.at, bytes)).then(|| {
            self.at += WORD + bytes.len().next_multiple_of(WORD);
            bytes
        })
    }
}

fn seal(epoch: u64, at: usize, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks::<WORD>();
    let last = rest.iter().fold(0, |last, &byte| last << 8 | u64::from(byte));
    let first_key = mix(mix(epoch.wrapping_add(POSITION)) ^ (at << 24 | bytes.len()) as u64);
    let words = words.iter().map(|word| u64::from_le_bytes(*word)).chain([last]);
    let sum = (1..).zip(words).fold(first_key, |sum, (count, word)| {
        sum.wrapping_add(mix(word ^ first_key.wrapping_add(POSITION.wrapping_mul(count))))
    });
    mix(sum) & !LEN_MASK | bytes.len() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A power cut keeps any mix of the words that were not persisted, over those of earlier epochs.
    #[test]
    fn a_torn_tail_gives_a_prefix_with_all_that_was_persisted() {
        let (mut rng, mut medium) = (fastrand::Rng::with_seed(1), vec![0; 2048]);
        for epoch in 1..=5000 {
            let (mut memory, mut written, mut persisted, mut at) = (medium.clone(), vec![], 0, 0);
            // Few lengths and bytes, so that stale frames often lie where new ones would.
            while at + 40 <= memory.len() && rng.u8(..40) > 0 {
                let bytes = vec![rng.u8(..2); 1 + rng.usize(..3) * 12];
                memory[at..][..WORD].copy_from_slice(&seal(epoch, at, &bytes).to_le_bytes());
                memory[at + WORD..][..bytes.len()].copy_from_slice(&bytes);
                at += WORD + bytes.len().next_multiple_of(WORD);
                written.extend(bytes);
                if rng.u8(..50) == 0 {
                    medium[..at].copy_from_slice(&memory[..at]);
                    persisted = written.len();
                }
            }
            let words = medium.chunks_mut(WORD).zip(memory.chunks(WORD));
            words.filter(|_| rng.u8(..16) > 0).for_each(|(old, new)| old.copy_from_slice(new));
            let found = Frames { log: &medium, epoch, at: 0 }.collect::<Vec<_>>().concat();
            assert!(found.len() >= persisted && written.starts_with(&found));
        }
    }
}
