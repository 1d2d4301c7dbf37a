//! The public types of transactions, and their calls on unnamed objects.

use std::cell::RefCell;
use std::fmt;
use std::ops::{Deref, Range, RangeBounds};
use std::path::Path;
use std::sync::Arc;

use super::alloc::{self, Fill, Mark};
use super::part::prefetch_lines;
use super::session::{Context, Mode, Session, forked};
use super::{Part, RawRef, Target, access, commit, seen, short, unlogged};
use crate::engine::{Engine, drain, follow};
use crate::format::tail::Unfinished;
use crate::format::{Kind, Offset, Span, node};
use crate::snapshot::Frame;
use crate::space::{Claim, Cover, Map, Object};
use crate::{Durability, Error, ErrorKind, Result};

/// What transactions use of their store.
pub(super) struct Shared {
    pub engine: Arc<Engine>,
    /// Appends that a crash left unfinished, and that the open could not finish.
    pub tails: Vec<Unfinished>,
    /// Absent until the store is open.
    pub hooks: Option<Box<dyn Hooks>>,
}

/// What transactions need of the layers above them.
pub(crate) trait Hooks: Send + Sync + std::panic::RefUnwindSafe {
    /// What messages call `object`.
    fn describe(&self, snapshot: &ReadTx<'_>, object: RawRef) -> String;

    /// Follows each commit for as long as some objects may lack sums.
    fn upgrade(&self, starter: Starter<'_>);
}

/// Begins transactions for the store's own work, on a thread that has none open.
#[derive(Clone, Copy)]
pub(crate) struct Starter<'s> {
    pub(super) shared: &'s Shared,
    pub(super) context: &'s RefCell<Context>,
}

impl<'s> Starter<'s> {
    pub(crate) fn engine(self) -> &'s Engine {
        &self.shared.engine
    }

    pub(crate) fn snapshot(self) -> Result<ReadTx<'s>> {
        ReadTx::snapshot(self.shared)
    }

    /// Runs `body` once, and commits it without a sync.
    pub(crate) fn write<T>(self, body: impl FnOnce(&mut Tx<'s>) -> Result<T>) -> Result<T> {
        let mode = Mode { durability: Durability::Buffered, ..Mode::default() };
        let mut tx = Tx::begin(self.shared, self.context, mode)?;
        let value = body(&mut tx)?;
        commit::commit(&mut tx.session()?).map(|()| value)
    }
}

/// A transaction, as far as it reads. What it has read cannot change until it ends.
///
/// It stays on the thread that began it. A [`Snapshot`](crate::Snapshot) is one that need not.
pub struct ReadTx<'s> {
    shared: &'s Shared,
    source: Source<'s>,
}

enum Source<'s> {
    Snapshot(Frame),
    /// It locks what it uses, and may write.
    Locks(&'s RefCell<Context>),
}

/// A transaction that reads and writes. Nothing that it does is visible to others before it
/// commits, and dropping it aborts it. A thread has one on a store at a time, beside any number of
/// snapshots.
///
/// A call that fails changes nothing, and the transaction can go on. After a
/// [`Conflict`](crate::ErrorKind::Conflict) every call fails. So it does after a change of several
/// steps, such as one to a collection or to an object with versions, that failed
/// halfway and under no [savepoint](Tx::atomic).
pub struct Tx<'s>(ReadTx<'s>);

impl<'s> ReadTx<'s> {
    #[inline]
    pub(super) fn snapshot(shared: &'s Shared) -> Result<Self> {
        Ok(Self::of(shared, follow::begin(&shared.engine)?))
    }

    #[inline]
    pub(super) fn of(shared: &'s Shared, frame: Frame) -> Self {
        Self { shared, source: Source::Snapshot(frame) }
    }

    /// The bytes of `range` in an unnamed object, with this transaction's edits. `..` is all of it.
    ///
    /// They are verified the first time that the handle uses them: all of an object of up to 8 KiB,
    /// and of a larger one the blocks of 4 KiB that `range` touches.
    #[inline]
    pub fn load(&self, object: RawRef, range: impl RangeBounds<usize>) -> Result<&[u8]> {
        self.load_unnamed(object, Part::new(range))
    }

    /// The length of an unnamed object.
    #[inline]
    pub fn size_of(&self, object: RawRef) -> Result<usize> {
        let target = object.target();
        Ok(self.object(target).map_err(|error| self.about(target, error))?.len as usize)
    }

    /// Says which object `error` is about, if it reports damage to an unnamed one.
    #[cold]
    fn about(&self, target: Target, error: Error) -> Error {
        let is_damage = target.kind == Kind::User && error.kind() == ErrorKind::Damaged;
        let hooks = self.shared.hooks.as_ref().filter(|_| is_damage);
        match hooks.and_then(|hooks| Some((hooks, ReadTx::snapshot(self.shared).ok()?))) {
            None => error,
            Some((hooks, snapshot)) => error.about(hooks.describe(&snapshot, target.reference())),
        }
    }

    /// What covers the extent `owner`.
    pub(crate) fn cover(&self, owner: Target) -> Result<Cover> {
        match self.map() {
            Some(map) => Cover::of(map, owner.at),
            None => self.session().and_then(|mut s| s.object(owner).and_then(|it| s.cover(it.at))),
        }
    }

    /// Whether what the handle has verified may be later bytes than this transaction sees in `span`.
    #[inline]
    pub(crate) fn may_lag(&self, span: Span) -> bool {
        matches!(&self.source, Source::Snapshot(frame) if frame.may_lag(span))
    }

    /// Whether the transaction has neither made `target` nor locked it for writing.
    pub(crate) fn is_committed(&self, target: Target) -> Result<bool> {
        self.map().map_or_else(|| self.session()?.is_untouched(target), |_| Ok(true))
    }

    /// Whether `bytes`, which are those of `holder` from `start` on, are committed and at home.
    pub(crate) fn is_at_home(&self, holder: Target, start: u64, bytes: &[u8]) -> Result<bool> {
        let home = self.engine().home.address(holder.at + start);
        Ok(self.is_committed(holder)? && bytes.as_ptr() == home)
    }

    /// Hints that `range` of `object` is about to be used. Hinting at several before using the first
    /// lets their waits for memory overlap. It takes no lock, and any reference is harmless.
    #[inline]
    pub fn prefetch(&self, object: RawRef, range: Range<usize>) {
        /// More would push out what the hint is for.
        const MOST: usize = 4096;
        let (Engine { home, locks, .. }, at) = (&**self.engine(), object.target().at);
        Map::bare(home).prefetch_word(at);
        locks.prefetch(at);
        prefetch_lines(home.address(at).wrapping_add(range.start), range.len().min(MOST));
    }

    /// As [`ReadTx::prefetch`], for one of the store's own objects.
    #[inline]
    pub(crate) fn prefetch_at(&self, at: Offset, range: Range<usize>) {
        let Engine { home, locks, .. } = &**self.engine();
        let mut start = home.address(at);
        Map::bare(home).prefetch_word(at);
        if let Source::Locks(context) = self.source {
            let bulk = &context.borrow().heap.bulk;
            match bulk.as_ref().and_then(|bulk| bulk.address(&home.geometry, at)) {
                Some(in_bulk) => start = in_bulk,
                None => locks.prefetch(at),
            }
        }
        prefetch_lines(start.wrapping_add(range.start), range.len());
    }

    /// The store's hash seed.
    pub(crate) fn seed(&self) -> u64 {
        self.engine().header.current().seed
    }

    #[inline]
    pub(crate) fn tails(&self) -> &'s [Unfinished] {
        &self.shared.tails
    }

    #[inline]
    pub(crate) fn engine(&self) -> &'s Arc<Engine> {
        &self.shared.engine
    }

    pub(crate) fn path(&self) -> &'s Path {
        self.engine().home.medium.path()
    }

    /// Fails in a snapshot.
    #[inline]
    pub(crate) fn session(&self) -> Result<Session<'s>> {
        match self.source {
            Source::Locks(context) => {
                Ok(Session { engine: self.engine(), cx: context.borrow_mut() })
            }
            Source::Snapshot(_) => Err(self.refusal()),
        }
    }

    #[cold]
    fn refusal(&self) -> Error {
        match self.engine() {
            engine if engine.home.medium.is_inherited() => forked(),
            engine if engine.home.medium.is_read_only() => {
                Error::of_store(ErrorKind::ReadOnly, "is open read-only")
            }
            _ => Error::new(ErrorKind::ReadOnly, "the transaction is read-only"),
        }
    }

    /// The whole state that the transaction reads, if it is a snapshot.
    pub(crate) fn map(&self) -> Option<Map<'_>> {
        match &self.source {
            Source::Snapshot(frame) => Some(Map(frame.view(&self.engine().home))),
            Source::Locks(_) => None,
        }
    }

    /// The live object that `target` names.
    #[inline]
    pub(crate) fn object(&self, target: Target) -> Result<Object> {
        match &self.source {
            Source::Snapshot(frame) => seen::look_up(self.engine(), frame, target),
            Source::Locks(_) => self.session()?.object(target),
        }
    }

    /// Pins the first `len` bytes of the extent `target`, if its home holds them and will go on
    /// doing so.
    pub(crate) fn try_pin(&self, target: Target, len: u64) -> Result<Option<Span>> {
        let (engine, span) = (self.engine(), target.at.span(len));
        let pin = || {
            let is_at_home = engine.versions.clock().is_at_home()
                || engine.versions.with_latest(|waiting| waiting.last_in(span).is_none());
            is_at_home.then(|| engine.space.pins.add(span)).flatten()
        };
        Ok(match self.map() {
            Some(view) if view.overlay.last_in(span).is_some() => None,
            // A writer looks for pins once it has the lock.
            Some(_) => engine.locks.unless_written(span.at, pin).flatten(),
            None => self.session()?.is_untouched(target)?.then(pin).flatten(),
        })
    }

    #[inline]
    pub(crate) fn load_target(
        &self,
        target: Target,
        range: impl RangeBounds<usize>,
    ) -> Result<&[u8]> {
        self.load_own(target, Part::new(range))
    }

    fn load_own(&self, target: Target, part: Part) -> Result<&[u8]> {
        self.load_part::<true>(target, part)
    }

    pub(crate) fn load_unnamed(&self, object: RawRef, part: Part) -> Result<&[u8]> {
        self.load_part::<true>(object.target(), part)
    }

    /// All of the node at `at`. A walk down a tree spends most of its instructions here.
    #[inline(always)]
    pub(crate) fn load_node(&self, at: Offset) -> Result<&[u8]> {
        self.load_part::<false>(Target::new(Kind::Node, at), Part::new(..))
    }

    /// Whether `bytes`, those of the node or the body at `at`, have passed their checks. Those that
    /// are not at home are this handle's own work, unless it follows others.
    #[inline]
    pub(crate) fn is_verified(&self, at: Offset, bytes: &[u8]) -> bool {
        let home = &self.engine().home;
        home.verified.nodes.contains(at)
            || (bytes.as_ptr() != home.address(at) && !home.verified.has_foreign_versions())
    }

    /// Remembers whether such `bytes` have passed, and returns that.
    pub(crate) fn note_verdict(&self, at: Offset, bytes: &[u8], is_sound: bool) -> bool {
        let home = &self.engine().home;
        match is_sound {
            true if bytes.as_ptr() == home.address(at) || home.verified.has_foreign_versions() => {
                home.verified.nodes.insert(at)
            }
            true => {}
            false => home.verified.nodes.remove(at),
        }
        is_sound
    }

    #[inline(always)]
    fn load_part<const PREFETCH: bool>(&self, target: Target, part: Part) -> Result<&[u8]> {
        let bytes = match &self.source {
            Source::Snapshot(frame) => short::see::<PREFETCH>(self.engine(), frame, target, part),
            Source::Locks(_) => short::load::<PREFETCH>(&mut self.session()?, target, part),
        };
        // SAFETY: the bytes stay in place until the transaction ends, and only an edit or a free
        // changes them. All three need the transaction mutably, so the borrow ends first.
        Ok(unsafe { &*bytes.map_or_else(|| self.load_any(target, part), Ok)? })
    }

    #[inline(never)]
    fn load_any(&self, target: Target, part: Part) -> Result<*const [u8]> {
        let outcome = match &self.source {
            Source::Snapshot(frame) => seen::load(self.engine(), frame, target, part),
            Source::Locks(_) => access::load(&mut self.session()?, target, part),
        };
        outcome.map_err(|error| self.about(target, error))
    }
}

impl<'s> Tx<'s> {
    #[inline]
    pub(super) fn begin(
        shared: &'s Shared,
        context: &'s RefCell<Context>,
        mode: Mode,
    ) -> Result<Self> {
        Session { engine: &shared.engine, cx: context.borrow_mut() }.begin(mode)?;
        Ok(Self(ReadTx { shared, source: Source::Locks(context) }))
    }

    /// One that refuses every write.
    #[inline]
    pub(super) fn snapshot(shared: &'s Shared) -> Result<Self> {
        ReadTx::snapshot(shared).map(Self)
    }

    /// Whether it refuses every write, and so is a snapshot.
    #[inline]
    pub fn is_read_only(&self) -> bool {
        matches!(self.0.source, Source::Snapshot(_))
    }

    /// Whether the transaction must run again.
    #[inline]
    pub(super) fn has_conflict(&self) -> bool {
        matches!(self.0.source, Source::Locks(context) if context.borrow().locks.is_losing())
    }

    /// Makes an unnamed object of `len` zeros, aligned to 16 bytes. It never moves.
    pub fn alloc(&mut self, len: usize) -> Result<RawRef> {
        self.session()?.create_unnamed(&[Fill::Zeros(len)])
    }

    /// Makes an unnamed object that holds `bytes`.
    pub fn alloc_from(&mut self, bytes: &[u8]) -> Result<RawRef> {
        self.session()?.create_unnamed(&[Fill::Bytes(bytes)])
    }

    /// The bytes of `range` in an unnamed object, to change. Only this range is copied and logged.
    #[inline]
    pub fn edit(&mut self, object: RawRef, range: impl RangeBounds<usize>) -> Result<&mut [u8]> {
        self.edit_unnamed(object, Part::new(range))
    }

    /// Replaces the bytes of an unnamed object from `offset` on with `bytes`.
    ///
    /// Overwriting all of an object, or whole blocks of a large one, does not read the old bytes. So
    /// it is quicker than an [`edit`](Tx::edit), and mends damage there.
    pub fn overwrite(&mut self, object: RawRef, offset: usize, bytes: &[u8]) -> Result<()> {
        self.overwrite_part(object, Part::new(offset..offset.saturating_add(bytes.len())), bytes)
    }

    /// `bytes` are as long as `part`.
    #[inline]
    pub(crate) fn overwrite_part(
        &mut self,
        object: RawRef,
        part: Part,
        bytes: &[u8],
    ) -> Result<()> {
        let to = self.replace(object, part)?;
        assert_eq!(to.len(), bytes.len());
        // SAFETY: the part is this transaction's to write, and nothing borrows from that.
        unsafe { pvmem_media::short::copy(bytes.as_ptr(), to.cast(), bytes.len()) };
        Ok(())
    }

    /// As [`overwrite`](Tx::overwrite), from bytes that may be the object's own. It serves the C
    /// library.
    ///
    /// # Safety
    /// `from` has as many bytes as `range`.
    #[doc(hidden)]
    pub unsafe fn overwrite_from(
        &mut self,
        object: RawRef,
        range: Range<usize>,
        from: *const u8,
    ) -> Result<()> {
        let to = self.replace(object, Part::new(range))?;
        // SAFETY: both have that length, and the edit has moved no bytes that were lent before.
        unsafe { to.cast::<u8>().copy_from(from, to.len()) };
        Ok(())
    }

    /// Frees an unnamed object, even a damaged one. Every reference to it is stale from then on.
    pub fn free(&mut self, object: RawRef) -> Result<()> {
        self.free_target(object.target())
    }

    /// Makes an unnamed object of at least `len` zeros that the program stores to itself, outside any
    /// transaction, and gives its address. It serves the C library.
    #[doc(hidden)]
    pub fn alloc_unlogged(&mut self, len: usize) -> Result<(RawRef, *mut u8)> {
        let object = unlogged::create(&mut self.session()?, len as u64)?;
        Ok((RawRef::to(&object), self.engine().home.address(object.at)))
    }

    /// Runs the steps of one of the store's own operations, so that a failure never leaves it half done.
    /// Unlike a savepoint it keeps no old bytes, and so costs next to nothing.
    ///
    /// If `steps` fails having only made new objects, they are freed and the transaction can go on.
    /// If it had changed older ones, the transaction can only abort or roll back. So allocate first.
    #[inline]
    pub(crate) fn operation<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.is_read_only() {
            return steps(self);
        }
        let mark = Mark::new(&mut self.session()?.cx);
        let outcome = steps(self);
        mark.conclude(&mut self.session()?, outcome.as_ref().err());
        outcome
    }

    /// Ends the transaction and keeps its changes. After an error none is kept, unless the error is
    /// [`Io`](crate::ErrorKind::Io) or [`Failed`](crate::ErrorKind::Failed): then the next open
    /// shows all of them or none.
    #[inline]
    pub fn commit(self) -> Result<()> {
        self.finish()
    }

    fn finish(&self) -> Result<()> {
        let (engine, shared) = (self.engine(), self.0.shared);
        let outcome = match self.0.source {
            Source::Locks(context) => {
                let outcome = commit::commit(&mut Session { engine, cx: context.borrow_mut() });
                if engine.header.upgrade_at().is_some() && outcome.is_ok() {
                    shared
                        .hooks
                        .iter()
                        .for_each(|hooks| hooks.upgrade(Starter { shared, context }));
                }
                outcome
            }
            Source::Snapshot(_) if engine.home.medium.is_inherited() => Err(forked()),
            Source::Snapshot(_) => Ok(()),
        };
        outcome.map_err(|error| error.in_store(self.path()))
    }

    /// A new object disturbs no borrow, so its content may come from this transaction's loads.
    pub(crate) fn create_object(
        &self,
        kind: Kind,
        len: u64,
        content: &[Fill<'_>],
    ) -> Result<Object> {
        alloc::create(&mut self.session()?, kind, len, content)
    }

    /// Makes a body of a table.
    pub(crate) fn create_body(&self, bytes: &[u8]) -> Result<Offset> {
        let body = alloc::create_for_tree(&mut self.session()?, Kind::Body, bytes)?;
        Ok(self.vouch_for(body.at))
    }

    /// Spares a new node or body its checks, unless a snapshot may read an earlier one there.
    fn vouch_for(&self, new: Offset) -> Offset {
        if !self.engine().versions.has_readers() {
            self.engine().home.verified.nodes.insert(new);
        }
        new
    }

    /// Makes a node of `bytes`, whose sum is that for the place `from`.
    pub(crate) fn create_node(&self, bytes: &[u8], from: Offset) -> Result<Offset> {
        let node = alloc::create_for_tree(&mut self.session()?, Kind::Node, bytes)?;
        self.move_sum(node, from)
    }

    /// Whether the node at `at` is one that the transaction has made in bulk.
    #[inline]
    pub(crate) fn is_in_bulk(&self, at: Offset) -> Result<bool> {
        Ok(self.session()?.in_bulk(Target::new(Kind::Node, at))?.is_some())
    }

    /// Whether the transaction holds so much memory that it should move the node at `at` to change it.
    #[inline]
    pub(crate) fn would_move(&self, at: Offset) -> Result<bool> {
        let mut session = self.session()?;
        Ok(alloc::is_large(&session) && session.is_untouched(Target::new(Kind::Node, at))?)
    }

    /// As [`Tx::create_node`], if the node can be made without taking memory.
    pub(crate) fn create_node_in_bulk(&self, bytes: &[u8], from: Offset) -> Result<Option<Offset>> {
        let node = alloc::create_in_bulk(&mut self.session()?, Kind::Node, bytes)?;
        node.map(|node| self.move_sum(node, from)).transpose()
    }

    fn move_sum(&self, new: Object, from: Offset) -> Result<Offset> {
        let mut session = self.session()?;
        // It is still a new object, which a failure can free.
        let oldest_changed = session.cx.writes.oldest_changed;
        let node =
            access::edit::<false>(&mut session, Target::new(Kind::Node, new.at), Part::new(..))?;
        session.cx.writes.oldest_changed = oldest_changed;
        // SAFETY: the object is new, so nothing borrows from it.
        let sum: &mut u64 = bytemuck::from_bytes_mut(&mut unsafe { &mut *node }[..8]);
        *sum = node::moved_sum(*sum, from, new.at);
        Ok(self.vouch_for(new.at))
    }

    /// Makes an object of `claim`, whose `len` bytes are backed and written.
    pub(crate) fn adopt(&self, claim: Claim<'_>, kind: Kind, len: u64) -> Result<Object> {
        alloc::adopt(&mut self.session()?, claim, kind, len)
    }

    /// Lengthens an extent to `len` bytes if the pages after it are free. The new bytes are
    /// unspecified.
    pub(crate) fn try_grow(&mut self, target: Target, len: u64) -> Result<bool> {
        alloc::try_grow(&mut self.session()?, target, len)
    }

    #[inline]
    pub(crate) fn free_target(&mut self, target: Target) -> Result<()> {
        alloc::free(&mut self.session()?, target)
    }

    #[inline]
    pub(crate) fn edit_target(
        &mut self,
        target: Target,
        range: impl RangeBounds<usize>,
    ) -> Result<&mut [u8]> {
        self.edit_own(target, Part::new(range))
    }

    fn edit_own(&mut self, target: Target, part: Part) -> Result<&mut [u8]> {
        // SAFETY: the bytes are a private copy, or under this transaction's write lock, and no
        // other borrow from the transaction is live.
        self.edit_part::<false>(target, part).map(|bytes| unsafe { &mut *bytes })
    }

    pub(crate) fn edit_unnamed(&mut self, object: RawRef, part: Part) -> Result<&mut [u8]> {
        // SAFETY: as above.
        self.edit_part::<false>(object.target(), part).map(|bytes| unsafe { &mut *bytes })
    }

    fn replace(&self, object: RawRef, part: Part) -> Result<*mut [u8]> {
        self.edit_part::<true>(object.target(), part)
    }

    #[inline(always)]
    fn edit_part<const BLIND: bool>(&self, target: Target, part: Part) -> Result<*mut [u8]> {
        let bytes = short::edit::<BLIND>(&mut self.session()?, target, part);
        bytes.map_or_else(|| self.edit_any::<BLIND>(target, part), Ok)
    }

    #[inline(never)]
    fn edit_any<const BLIND: bool>(&self, target: Target, part: Part) -> Result<*mut [u8]> {
        let outcome = access::edit::<BLIND>(&mut self.session()?, target, part);
        outcome.map_err(|error| self.about(target, error))
    }
}

impl Drop for ReadTx<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        match &self.source {
            Source::Snapshot(frame) => drain::end_snapshot(&self.shared.engine, frame),
            Source::Locks(context) => {
                let mut session = Session { engine: &self.shared.engine, cx: context.borrow_mut() };
                if session.cx.is_open {
                    commit::abort(&mut session);
                }
            }
        }
    }
}

impl<'s> Deref for Tx<'s> {
    type Target = ReadTx<'s>;

    #[inline]
    fn deref(&self) -> &ReadTx<'s> {
        &self.0
    }
}

impl fmt::Debug for ReadTx<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadTx").field("store", &self.path()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Tx<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tx").field("store", &self.path()).finish_non_exhaustive()
    }
}
