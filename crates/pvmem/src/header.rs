//! Reading and replacing the two copies of the superblock.
//!
//! Both copies say the same, except while they are being replaced, one after the other. So a crash
//! leaves at least one whole, and damage to either never brings an older state back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pvmem_media::Medium;

use crate::error::{SALVAGE, size};
use crate::format::geometry::SUPERBLOCKS;
use crate::format::superblock::{MAGIC, REWRITING, Superblock};
use crate::format::{Counter, Offset, Tally};
use crate::home::Home;
use crate::sync::Mutex;
use crate::{Error, ErrorKind, FORMAT_VERSION, Result, sites};

/// What the two places hold. One that is unreadable or beyond the end of the file reads as zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Copies(pub [Superblock; 2]);

impl Copies {
    pub(crate) fn read(medium: &Medium) -> Self {
        Self(SUPERBLOCKS.map(|at| match medium.first_unreadable(at.0..at.0 + 1) {
            None => medium.read_shared(at.0),
            Some(_) => bytemuck::Zeroable::zeroed(),
        }))
    }

    /// The later of the copies that pass their checksum.
    pub(crate) fn sealed(&self) -> Option<Superblock> {
        self.0.into_iter().filter(Superblock::is_sealed).max_by_key(|copy| copy.sequence)
    }

    /// The copy that counts, or why there is none.
    pub(crate) fn best(&self, medium: &Medium) -> Result<Superblock> {
        self.0.iter().try_for_each(Superblock::check_version).map_err(|newer| {
            match self.sealed().is_some_and(|sealed| sealed.check_version().is_ok()) {
                true => newer.with_help(format!("unless a newer pVM has used it, {SALVAGE}")),
                false => newer,
            }
        })?;
        if let Some(best) = self.sealed() {
            return Ok(best);
        }
        Err(if self.0[0].magic == pvmem_media::pool::uapi::POOL_MAGIC {
            Error::of_store(ErrorKind::NotAStore, "is not a pVM store, but the image of a pool")
                .with_help("`pvmemctl rescue` copies its stores out")
        } else if self.0.iter().all(|copy| copy.magic != MAGIC) {
            Error::of_store(ErrorKind::NotAStore, "is not a pVM store")
        } else if medium.size() < size_of::<Superblock>() as u64 {
            let holds = size(medium.size());
            Error::of_store(ErrorKind::Truncated, format!("is truncated: it holds only {holds}"))
        } else {
            Error::damaged("both copies of its header fail their checksums")
        })
    }
}

pub(crate) fn check_length(medium: &Medium, superblock: &Superblock) -> Result<()> {
    if superblock.length.0 <= medium.size() {
        return Ok(());
    }
    let (holds, expects) = (size(medium.size()), size(superblock.length.0));
    let short = size(superblock.length.0 - medium.size());
    let predicate =
        format!("is truncated by {short}: it holds {holds}, and its header expects {expects}");
    Err(Error::of_store(ErrorKind::Truncated, predicate).with_help(SALVAGE))
}

/// The superblock of an open store.
pub(crate) struct Header {
    home: Arc<Home>,
    state: Mutex<State>,
    /// That of the next superblock.
    upgrade_at: AtomicU64,
}

struct State {
    current: Superblock,
    /// The copy to replace first, which is never the only sound one.
    first: usize,
    rng: fastrand::Rng,
}

impl Header {
    /// The records that follow `current` change its totals by `logged`.
    pub(crate) fn new(
        home: Arc<Home>,
        found: (Superblock, Tally),
        copies: &Copies,
        seed: u64,
    ) -> Self {
        let state = State { current: found.0, first: 0, rng: fastrand::Rng::with_seed(seed) };
        let header = Self { home, state: Mutex::new(state), upgrade_at: 0.into() };
        header.adopt(found, copies);
        header
    }

    /// As [`Header::new`], for a superblock that another handle has published since.
    pub(crate) fn adopt(&self, (mut current, logged): (Superblock, Tally), copies: &Copies) {
        let first = usize::from(copies.0[1] != current);
        let after = |counter| current.tally()[counter].wrapping_add(logged[counter]);
        let (unnamed, unsummed) = (after(Counter::UnnamedBytes), after(Counter::UnsummedBytes));
        if current.version == 1 {
            current.sixth_total = unnamed;
        }
        let is_due = current.version == 1 || unsummed > 0;
        self.upgrade_at.store(current.upgrade_at.0.max(is_due.into()), Relaxed);
        let mut state = self.state.lock();
        (state.current, state.first) = (current, first);
    }

    /// Where the search for objects without sums goes on, unless it has ended.
    #[inline]
    pub(crate) fn upgrade_at(&self) -> Option<Offset> {
        Some(Offset(self.upgrade_at.load(Relaxed))).filter(|at| at.0 != 0)
    }

    /// Makes that `to`, if it is still `from`. The next superblock says so.
    pub(crate) fn advance_upgrade(&self, from: Offset, to: Option<Offset>) {
        let _ = self.upgrade_at.compare_exchange(from.0, to.map_or(0, |to| to.0), Relaxed, Relaxed);
    }

    /// Has that search come to `start` again.
    pub(crate) fn rewind_upgrade(&self, start: Offset) {
        let rewound = |at| (at == 0 || at > start.0).then_some(start.0);
        let _ = self.upgrade_at.fetch_update(Relaxed, Relaxed, rewound);
    }

    pub(crate) fn current(&self) -> Superblock {
        self.state.lock().current
    }

    /// What the two places hold, while this handle is not replacing them.
    pub(crate) fn copies(&self) -> Copies {
        let _state = self.state.lock();
        Copies::read(&self.home.medium)
    }

    /// A number that nothing has had yet, such as a new generation of the log.
    pub(crate) fn random(&self) -> u64 {
        self.state.lock().rng.u64(..)
    }

    /// Notes that recovery has dropped `count` partial records. The next superblock says so.
    pub(crate) fn set_dropped(&self, count: u32) {
        self.state.lock().current.dropped = count;
    }

    /// Replaces the superblock with what `change` makes of it, durably. On a direct medium, what
    /// this thread has written back is durable first.
    pub(crate) fn publish(&self, change: impl FnOnce(&mut Superblock)) -> Result<()> {
        let (medium, mut state) = (&self.home.medium, self.state.lock());
        medium.healthy()?;
        let mut next = state.current;
        change(&mut next);
        next.upgrade_at = self.upgrade_at().unwrap_or_default();
        // Format 2 only gives a meaning to bytes that format 1 left zero.
        (next.version, next.sequence) = (FORMAT_VERSION, next.sequence.wrapping_add(1));
        let next = next.sealed();

        // A file writes the sector whole. A direct medium can tear it, so there it is marked first,
        // which lets `check` tell a crash from damage.
        let (bytes, seal) = (bytemuck::bytes_of(&next), Superblock::SEAL);
        let marked = Superblock { seal: REWRITING, ..next };
        let marked = bytemuck::bytes_of(&marked);
        let steps: &[(usize, &[u8])] = match medium.kind() {
            pvmem_media::Kind::File => &[(0, bytes)],
            pvmem_media::Kind::Direct => {
                &[(seal.start, &marked[seal.clone()]), (0, marked), (seal.start, &bytes[seal])]
            }
        };
        for copy in [SUPERBLOCKS[state.first], SUPERBLOCKS[1 - state.first]] {
            for &(at, part) in steps {
                self.home.write_superblock(copy + at as u64, part)?;
                medium.barrier(sites::SUPERBLOCK_BARRIER)?;
            }
        }
        (state.current, state.first) = (next, 0);
        Ok(())
    }
}
