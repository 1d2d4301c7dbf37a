//! The page that a guest shares with its host.
//!
//! Each side rewrites a record of its own, with no lock, so the other may read it torn. A checksum
//! shows that, and a beat that stands still shows that the writer has stopped.
//!
//! The guest writes its record at offset 0, and the host at offset 64. Numbers are little-endian.
//!
//! | Offset | Bytes | The guest's record | The host's |
//! |---|---|---|---|
//! | 0 | 4 | `pVMs` | the same |
//! | 4 | 4 | the version, 1 | the same |
//! | 8 | 8 | a beat, which changes at every write | the same |
//! | 16 | 8 | its demand: the size of device that it wants | the target |
//! | 24 | 8 | the size to which the device can shrink with no more demoting | 0 |
//! | 32 | 8 | the 64-bit FNV-1a hash of the 32 bytes above | the same |
//!
//! A reader ignores a record with another version or a wrong hash, and believes one only after it
//! has seen the beat change. A guest forgets its target 10 s after the host's last beat. The host
//! clamps both values to the guest's limits. It never maps the file or follows a link to it, and
//! writes only beside a valid record.
//!
//! These two records stay as they are for good, and anything new will be a record at another
//! offset. A reader ignores the rest of the page and the host's word at 24, and a writer leaves the
//! rest alone.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub const SIZE: u64 = 4096;
/// Where the guest's record starts. Its values are its demand, and what it occupies.
pub const REPORT: usize = 0;
/// Where the host's starts. Its values are the guest's target, and zero.
pub const NOTICE: usize = 64;

const MAGIC: [u8; 4] = *b"pVMs";
const VERSION: u32 = 1;

/// A record, as it is in the page: little-endian words.
pub type Words = [[u8; 8]; 5];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record {
    pub beat: u64,
    pub values: [u64; 2],
}

impl Record {
    pub fn encode(self) -> Words {
        let head = u64::from(u32::from_le_bytes(MAGIC)) | u64::from(VERSION) << 32;
        let mut words = [head, self.beat, self.values[0], self.values[1], 0].map(u64::to_le_bytes);
        words[4] = checksum(&words);
        words
    }

    pub fn decode(words: &Words) -> Result<Self> {
        ensure!(words[0].starts_with(&MAGIC), "nothing is reported in it");
        let [head, beat, first, second, _] = words.map(u64::from_le_bytes);
        let version = head >> 32;
        ensure!(version == u64::from(VERSION), "it has version {version}, and not {VERSION}");
        ensure!(words[4] == checksum(words), "its checksum is wrong");
        Ok(Self { beat, values: [first, second] })
    }
}

/// Whether writing here destroys nothing of another program's.
pub fn is_blank_or_ours(words: &Words) -> bool {
    *words == Words::default() || words[0].starts_with(&MAGIC)
}

/// FNV-1a, of all but the last word.
fn checksum(words: &Words) -> [u8; 8] {
    let step = |sum: u64, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    words[..4].as_flattened().iter().fold(0xcbf2_9ce4_8422_2325, step).to_le_bytes()
}

/// Believes the other side only while its beat moves. The two share no clock.
#[derive(Default)]
pub struct Listener {
    beat: Option<u64>,
    heard: Option<(Instant, [u64; 2])>,
}

impl Listener {
    pub fn read(&mut self, record: Record, now: Instant) {
        // The first record may have been left there long ago.
        if self.beat.replace(record.beat).is_some_and(|last| last != record.beat) {
            self.heard = Some((now, record.values));
        }
    }

    pub fn values(&self, now: Instant, timeout: Duration) -> Option<[u64; 2]> {
        self.heard.filter(|&(then, _)| now - then < timeout).map(|(_, values)| values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_record_is_never_read_as_a_third_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut any = || random.u64(..4) << 24;
            let both = [0, 1].map(|beat| Record { beat, values: [any(), any()] });
            let [mut torn, new] = both.map(Record::encode);
            assert_eq!(Record::decode(&new).unwrap(), both[1]);
            (0..5).filter(|_| random.bool()).for_each(|word| torn[word] = new[word]);
            assert!(Record::decode(&torn).ok().is_none_or(|read| both.contains(&read)));
        }
    }

    #[test]
    fn only_a_moving_beat_is_believed() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut listener = Listener::default();
        let mut read = |beat, time| {
            listener.read(Record { beat, values: [beat, 0] }, start + time * second);
            listener.values(start + time * second, 3 * second).map(|values| values[0])
        };
        let heard = [read(7, 0), read(7, 1), read(8, 2), read(8, 4), read(8, 5), read(1, 6)];
        assert_eq!(heard, [None, None, Some(8), Some(8), None, Some(1)]);
    }
}
