//! A map's length. One counter would make every writer wait for every other, so a map that has
//! outgrown its first node counts in several objects, and each thread keeps to one of them.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::parts::{Part, Step};
use crate::typed::cast;
use crate::typed::derive::overwrite;
use crate::{Persist, RawRef, ReadTx, Result, Tx};

const STRIPES: usize = 8;

/// A whole cache line, of which the first word counts.
const STRIPE_SIZE: usize = 64;

/// The first field of a map's header. The length is the wrapping sum of `base` and the stripes.
#[derive(Clone, Copy, Default, Persist)]
#[repr(C)]
pub struct Count {
    base: u64,
    /// All null, or none.
    stripes: [RawRef; STRIPES],
}

/// The object whose first word this thread counts in: a stripe, or the header.
#[derive(Clone, Copy)]
pub struct Counter(RawRef);

impl Count {
    pub fn total(&self, tx: &ReadTx<'_>) -> Result<usize> {
        let mut total = self.base;
        for stripe in self.stripes() {
            total = total.wrapping_add(*cast::value(tx.load(stripe, ..8)?)?);
        }
        Ok(total as usize)
    }

    #[inline]
    pub fn counter(&self, header: RawRef) -> Counter {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let stripe = self.stripes[STRIPE.with(|stripe| stripe % STRIPES)];
        Counter(if stripe.is_null() { header } else { stripe })
    }

    /// Adds the stripes, unless they are there. It allocates, then edits the header, so it goes
    /// after the caller's allocations and before its edits.
    pub fn spread(mut self, tx: &mut Tx<'_>, header: RawRef) -> Result<()> {
        if !self.stripes[0].is_null() {
            return Ok(());
        }
        for stripe in &mut self.stripes {
            *stripe = tx.alloc(STRIPE_SIZE)?;
        }
        overwrite(tx, header, 0, &self)
    }

    /// A count of `len`, with no stripes.
    pub fn of(len: usize) -> Self {
        Self { base: len as u64, ..Self::default() }
    }

    /// The steps that yield the stripes, and then `root` if there is one.
    pub(super) fn steps(&self, root: Option<Step>) -> Vec<Step> {
        self.stripes().map(|stripe| Step::Yield(Part::Structure(stripe))).chain(root).collect()
    }

    fn stripes(&self) -> impl Iterator<Item = RawRef> {
        self.stripes.into_iter().filter(|stripe| !stripe.is_null())
    }
}

impl Counter {
    #[inline]
    pub fn add(self, tx: &mut Tx<'_>, change: i64) -> Result<()> {
        let count: &mut u64 = cast::value_mut(tx.edit(self.0, ..8)?)?;
        *count = count.wrapping_add_signed(change);
        Ok(())
    }
}
