//! The state of an open transaction, and how it finds objects.

use std::cell::RefMut;
use std::hash::{BuildHasher, RandomState};

use super::allocations::Allocations;
use super::committed::Committed;
use super::reference::Target;
use super::savepoint::Savepoints;
use super::short::Lengths;
use super::undo::Undo;
use super::write_set::{Edits, Origin, Touched, WriteSet};
use crate::engine::{Engine, turn};
use crate::format::record::Record;
use crate::format::{Counter, Offset, Stamp};
use crate::lock::{Conflict, Held, NONE, WriteLock};
use crate::space::Object;
use crate::{Durability, Error, ErrorKind, Logging, Result};

/// How a transaction runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Mode {
    pub durability: Durability,
    /// The application left the durability to the store.
    pub may_relax: bool,
    pub logging: Logging,
    /// It may act on what it reads before it ends.
    pub exclusive: bool,
    /// It is exclusive, or has a savepoint. One flag for both keeps the short path as short.
    pub avoids_short_path: bool,
}

impl Mode {
    /// The durability of a commit that logs `len` bytes. Once one commit is relaxed to save energy
    /// the smaller ones follow, since each would otherwise close the epoch.
    #[inline(always)]
    pub(super) fn durability_for(&self, engine: &Engine, len: u64) -> Durability {
        match engine.knobs.get().relax_over {
            Some(most) if self.may_relax && (len > most || engine.timer.is_armed()) => {
                Durability::Relaxed
            }
            None if self.durability == Durability::Relaxed
                && !engine.tuning.relaxes_at_every_level =>
            {
                Durability::Durable
            }
            _ => self.durability,
        }
    }
}

/// One thread's transaction. It outlives the transaction, so that its buffers are reused.
#[derive(Default)]
pub(super) struct Context {
    pub is_open: bool,
    pub thread: usize,
    pub mode: Mode,
    /// Why the transaction can only abort.
    pub failure: Option<Error>,
    pub locks: Held,
    pub committed: Committed,
    pub writes: WriteSet,
    pub heap: Allocations,
    pub undo: Undo,
    pub savepoints: Option<Box<Savepoints>>,
    pub record: Record,
    pub lengths: Lengths,
    pub last_entry: Offset,
}

impl Context {
    pub(super) fn new(engine: &Engine, thread: usize) -> Self {
        let seed = engine
            .tuning
            .seed
            .map(|seed| seed ^ thread as u64 ^ engine.header.current().generation);
        // `Rng::new` would allocate a thread handle, which Valgrind counts as a C program's leak.
        let seed = seed.unwrap_or_else(|| RandomState::new().hash_one(thread));
        let heap = Allocations::new(fastrand::Rng::with_seed(seed).u16(..));
        Self { thread, heap, locks: engine.locks.new_held(), ..Self::default() }
    }
}

/// The open transaction of a thread, for the length of one call.
pub(crate) struct Session<'s> {
    pub(super) engine: &'s Engine,
    pub(super) cx: RefMut<'s, Context>,
}

/// Where a lookup found an object.
#[derive(Clone, Copy)]
pub(super) enum Found {
    Committed(Object),
    /// In the write set.
    Touched(usize),
}

impl Session<'_> {
    #[inline]
    pub(super) fn begin(&mut self, mut mode: Mode) -> Result<()> {
        let (engine, cx) = (self.engine, &mut *self.cx);
        if std::mem::replace(&mut cx.is_open, true) {
            return Err(nested());
        }
        if engine.peers.lease.is_some() {
            turn::enter(engine).inspect_err(|_| cx.is_open = false)?;
            // The next writer must find every commit in the log.
            mode.may_relax = false;
            if mode.durability == Durability::Relaxed {
                mode.durability = Durability::Buffered;
            }
        }
        cx.mode = mode;
        if mode.logging == Logging::Undo || engine.knobs.get().write_less {
            cx.undo.plan(engine, mode);
        }
        engine.locks.begin(&mut cx.locks, mode.exclusive);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn is_usable(&self) -> bool {
        self.cx.failure.is_none() && !self.engine.home.medium.is_inherited()
    }

    #[inline(always)]
    pub(crate) fn check_usable(&self) -> Result<()> {
        if self.is_usable() { Ok(()) } else { Err(self.refusal()) }
    }

    /// Fails unless one more object can be written, and listed.
    #[inline(always)]
    pub(super) fn prepare_to_list(&mut self) -> Result<()> {
        self.check_usable()?;
        self.cx.writes.make_room()
    }

    #[cold]
    fn refusal(&self) -> Error {
        self.cx.failure.clone().unwrap_or_else(forked)
    }

    /// From now on the transaction can only abort.
    #[cold]
    pub(super) fn fail(&mut self, error: Error) -> Error {
        self.cx.failure.get_or_insert(error).clone()
    }

    #[cold]
    fn conflict(&mut self, _: Conflict) -> Error {
        let conflict = Error::new(
            ErrorKind::Conflict,
            "another transaction holds an object that this one needs",
        );
        self.fail(conflict.with_help("abort this transaction and run it again"))
    }

    /// Unless this is a conflict, the transaction goes on as if it had begun exclusive.
    pub(crate) fn make_exclusive(&mut self) -> Result<()> {
        self.check_usable()?;
        self.engine.locks.make_exclusive(&mut self.cx.locks).map_err(|lost| self.conflict(lost))?;
        (self.cx.mode.exclusive, self.cx.mode.avoids_short_path) = (true, true);
        self.engine.log.wait_durable(self.seen())
    }

    /// Locks everything for reading, which waits for every writer to end.
    pub(super) fn lock_everything(&mut self) -> Result<()> {
        self.engine.locks.read_all(&mut self.cx.locks).map_err(|lost| self.conflict(lost))?;
        self.engine.log.wait_durable(self.seen())
    }

    /// Locks `at` for writing, whether or not an object is there.
    pub(super) fn lock_place(&mut self, at: Offset) -> Result<()> {
        self.engine
            .locks
            .write(&mut self.cx.locks, at)
            .map(drop)
            .map_err(|lost| self.conflict(lost))
    }

    /// The number of its thread among those that have written to the store.
    pub(crate) fn thread(&self) -> usize {
        self.cx.thread
    }

    /// Leaves a hint for the thread's next transaction, which may be about the same named object.
    pub(crate) fn set_last_entry(&mut self, at: Offset) {
        self.cx.last_entry = at;
    }

    /// Roughly the bytes that the record will hold.
    pub(crate) fn logged(&self) -> u64 {
        self.cx.writes.logged
    }

    /// The greatest stamp of the locks that the transaction holds.
    pub(crate) fn seen(&self) -> Stamp {
        self.cx.locks.seen
    }

    /// Changes one of the store's totals.
    #[inline]
    pub(crate) fn count(&mut self, counter: Counter, by: i64) {
        self.cx.heap.tally[counter] += by;
        self.cx.heap.is_used |= by != 0;
    }

    /// The object and its first byte, if `target` is in one of the transaction's bulk slabs.
    #[inline(always)]
    pub(super) fn in_bulk(&self, target: Target) -> Result<Option<(Object, *mut u8)>> {
        let Some(bulk) = &self.cx.heap.bulk else { return Ok(None) };
        self.check_usable().map(|()| bulk.find(&self.engine.home.geometry, target))
    }

    /// Locks `target` for reading, and finds it.
    #[inline(always)]
    pub(super) fn find(&mut self, target: Target) -> Result<Found> {
        self.check_usable()?;
        match self.engine.locks.read(&mut self.cx.locks, target.at) {
            Ok(newest) => self.identify(target, newest),
            Err(lost) => Err(self.conflict(lost)),
        }
    }

    /// Locks `target` for writing, and returns its place in the write set.
    #[inline(always)]
    pub(super) fn touch(&mut self, target: Target) -> Result<usize> {
        let (found, lock) = self.find_to_write(target)?;
        Ok(match found {
            Found::Touched(index) => index,
            Found::Committed(object) => {
                self.list(lock, object, Origin::Committed { len: object.len }, Edits::None)
            }
        })
    }

    #[inline(always)]
    pub(super) fn find_to_write(&mut self, target: Target) -> Result<(Found, WriteLock)> {
        self.prepare_to_list()?;
        match self.engine.locks.write(&mut self.cx.locks, target.at) {
            Ok(lock) => Ok((self.identify(target, lock.newest)?, lock)),
            Err(lost) => Err(self.conflict(lost)),
        }
    }

    #[inline(always)]
    fn identify(&mut self, target: Target, newest: u32) -> Result<Found> {
        let (engine, cx) = (self.engine, &mut *self.cx);
        if cx.mode.exclusive {
            engine.log.wait_durable(cx.locks.seen)?;
        }
        let found = match cx.writes.find(target.at, newest)? {
            Some(index) if !cx.writes.objects[index].freed => {
                target.matches(&cx.writes.objects[index].object).then_some(Found::Touched(index))
            }
            Some(index) if cx.writes.objects[index].origin != Origin::Undone => None,
            // Another transaction needs no lock to fill pages in bulk that this one has given back.
            _ => {
                let object = cx.committed.object(engine, target.at, target.kind)?;
                object.filter(|object| target.matches(object)).map(Found::Committed)
            }
        };
        found.ok_or_else(|| target.missing())
    }

    /// Adds `object`, whose lock is `lock`, to the write set.
    #[inline(always)]
    pub(super) fn list(
        &mut self,
        lock: WriteLock,
        object: Object,
        origin: Origin,
        edits: Edits,
    ) -> usize {
        self.list_touched(lock, Touched::new(object, lock.newest, origin, edits))
    }

    #[inline(always)]
    pub(super) fn list_touched(&mut self, lock: WriteLock, touched: Touched) -> usize {
        let cx = &mut *self.cx;
        let index = cx.writes.objects.len();
        cx.writes.objects.push(touched);
        cx.locks.set_newest(lock, index as u32);
        index
    }

    /// Locks and lists a new `object`. An abort finds it even if locking it fails.
    #[inline(always)]
    pub(super) fn list_new(
        &mut self,
        object: Object,
        origin: Origin,
        edits: Edits,
    ) -> Result<Object> {
        self.cx.heap.is_used = true;
        match self.engine.locks.write(&mut self.cx.locks, object.at) {
            Ok(lock) => _ = self.list(lock, object, origin, edits),
            Err(lost) => {
                self.cx.writes.objects.push(Touched::new(object, NONE, origin, edits));
                return Err(self.conflict(lost));
            }
        }
        Ok(object)
    }

    /// The live object that `target` names.
    #[inline]
    pub(super) fn object(&mut self, target: Target) -> Result<Object> {
        if let Some((object, _)) = self.in_bulk(target)? {
            return Ok(object);
        }
        Ok(match self.find(target)? {
            Found::Committed(object) => object,
            Found::Touched(index) => self.cx.writes.objects[index].object,
        })
    }

    /// As [`Session::object`], with the write lock.
    pub(crate) fn lock_for_writing(&mut self, target: Target) -> Result<Object> {
        match self.in_bulk(target)? {
            Some((object, _)) => Ok(object),
            None => self.touch(target).map(|index| self.cx.writes.objects[index].object),
        }
    }

    /// Whether the transaction has neither made `target` nor locked it for writing.
    pub(super) fn is_untouched(&mut self, target: Target) -> Result<bool> {
        Ok(self.in_bulk(target)?.is_none() && matches!(self.find(target)?, Found::Committed(_)))
    }

    /// As [`Committed::address`].
    #[inline(always)]
    pub(super) fn committed(
        &mut self,
        object: &Object,
        range: &std::ops::Range<usize>,
    ) -> Result<*mut u8> {
        self.cx.committed.address(self.engine, object, range)
    }
}

#[cold]
fn nested() -> Error {
    Error::new(ErrorKind::Nested, "this thread already has a transaction that writes to the store")
        .with_help("use the open transaction, or end it first")
}

#[cold]
pub(super) fn forked() -> Error {
    Error::of_store(ErrorKind::Forked, "was opened by the parent of this forked process")
        .with_help("open it again in this process")
}
