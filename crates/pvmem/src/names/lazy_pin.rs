//! Long reads of parts of an object, which verify only what they touch.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::entry::{about, content_of, find_entry, range_of, verified_whole};
use super::{Pinned, blocks, pin};
use crate::engine::Engine;
use crate::format::Tree;
use crate::format::checksum::{ACCEPTS_FORGERIES, crc};
use crate::format::sums::{blocks_of, bytes_of};
use crate::space::sums::bad_blocks;
use crate::{ReadTx, Result, memory};

/// As a [`Pinned`], but each block of 4 KiB is verified when it is first read. So making one reads
/// little, and damage costs only its block. Any thread may read it.
pub struct LazyPin {
    bytes: Pinned,
    /// Empty if all the bytes are verified.
    sums: Vec<u32>,
    /// A bit for each block that has passed.
    verified: Vec<AtomicU64>,
    engine: Arc<Engine>,
    name: Vec<u8>,
}

pub(super) fn pin_lazily(tx: &ReadTx<'_>, name: &[u8]) -> Result<Option<LazyPin>> {
    let Some((entry, bytes)) = find_entry(tx, Tree::Names, name)? else { return Ok(None) };
    let take = || {
        let Some(sums) = blocks::copy(tx, &entry)? else {
            return Ok((
                pin::hold(tx, &entry, || verified_whole(tx, &entry, bytes), true)?,
                vec![],
            ));
        };
        Ok((pin::hold(tx, &entry, || content_of(tx, &entry), false)?, sums))
    };
    let (bytes, sums) = take().map_err(|error| entry.about(name, error))?;
    let verified = memory::collect(sums.chunks(64).map(|_| Ok(AtomicU64::new(0))))?;
    Ok(Some(LazyPin { bytes, sums, verified, engine: tx.engine().clone(), name: name.into() }))
}

impl LazyPin {
    /// The object's length in bytes.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether that is zero.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The bytes of `range`, verified.
    ///
    /// # Errors
    /// `OutOfRange`, or `Damaged` if the range touches a block that is.
    #[inline]
    pub fn get(&self, range: impl RangeBounds<usize>) -> Result<&[u8]> {
        let range = range_of(range, self.len() as u64)?;
        if !self.sums.is_empty() {
            for block in blocks_of(&(range.start as u64..range.end as u64)) {
                if self.verified[block as usize / 64].load(Relaxed) >> (block % 64) & 1 == 0 {
                    self.verify(block).map_err(|error| {
                        about(Tree::Names, &self.name, error)
                            .in_store(self.engine.home.medium.path())
                    })?;
                }
            }
        }
        Ok(&self.bytes[range])
    }

    #[inline(never)]
    fn verify(&self, block: u64) -> Result<()> {
        let range = bytes_of(block, self.len() as u64);
        self.bytes.probe(&range)?;
        let bytes = &self.bytes[range.start as usize..range.end as usize];
        if crc(bytes) != self.sums[block as usize] && !ACCEPTS_FORGERIES {
            return Err(bad_blocks(&[range]));
        }
        self.verified[block as usize / 64].fetch_or(1 << (block % 64), Relaxed);
        Ok(())
    }
}

impl fmt::Debug for LazyPin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LazyPin").field("len", &self.len()).finish_non_exhaustive()
    }
}
