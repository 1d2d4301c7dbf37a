//! The public types of transactions, and their calls on unnamed objects.

use std::cell::RefCell;
use std::fmt;
use std::ops::{Deref, Range, RangeBounds};
use std::path::Path;
use std::sync::Arc;

use super::access::{self, Part};
use super::alloc::{self, Fill, Mark};
use super::session::{Context, Mode, Session, forked};
use super::{RawRef, Target, commit, seen, unlogged};
use crate::engine::{Engine, drain};
use crate::format::tail::Unfinished;
use crate::format::{Kind, Offset, Span, node};
use crate::snapshot::Frame;
use crate::space::{Claim, Map, Object};
use crate::{Error, ErrorKind, Result};

/// What transactions use of their store.
pub(super) struct Shared {
    pub engine: Arc<Engine>,
    /// Appends that a crash left unfinished, and that the open could not finish.
    pub tails: Vec<Unfinished>,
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
/// [halfway](Tx::atomic).
pub struct Tx<'s>(ReadTx<'s>);

impl<'s> ReadTx<'s> {
    #[inline]
    pub(super) fn snapshot(shared: &'s Shared) -> Result<Self> {
        let frame = shared.engine.versions.begin()?;
        Ok(Self { shared, source: Source::Snapshot(frame) })
    }

    /// The bytes of `range` in an unnamed object, with this transaction's edits. `..` is all of it.
    #[inline]
    pub fn load(&self, object: RawRef, range: impl RangeBounds<usize>) -> Result<&[u8]> {
        self.load_target(object.target(), range)
    }

    /// The length of an unnamed object.
    #[inline]
    pub fn size_of(&self, object: RawRef) -> Result<usize> {
        Ok(self.object(object.target())?.len as usize)
    }

    /// Hints that `range` of `object` is about to be used. Hinting at several before using the first
    /// lets their waits for memory overlap. It takes no lock, and any reference is harmless.
    #[inline]
    pub fn prefetch(&self, object: RawRef, range: Range<usize>) {
        /// More would push out what the hint is for.
        const MOST: usize = 4096;
        let (Engine { home, locks, .. }, at) = (&**self.engine(), object.target().at);
        Map::bare(home).guess_slot(at);
        locks.prefetch(at);
        access::prefetch_lines(home.address(at).wrapping_add(range.start), range.len().min(MOST));
    }

    /// As [`ReadTx::prefetch`], for one of the store's own objects.
    #[inline]
    pub(crate) fn prefetch_at(&self, at: Offset, range: Range<usize>) {
        let Engine { home, locks, .. } = &**self.engine();
        let mut start = home.address(at);
        Map::bare(home).guess_slot(at);
        if let Source::Locks(context) = self.source {
            let bulk = &context.borrow().heap.bulk;
            match bulk.as_ref().and_then(|bulk| bulk.address(&home.geometry, at)) {
                Some(in_bulk) => start = in_bulk,
                None => locks.prefetch(at),
            }
        }
        access::prefetch_lines(start.wrapping_add(range.start), range.len());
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
            is_at_home.then(|| engine.space.pins.add(span.at, len)).map(|()| span)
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
        // SAFETY: the bytes stay in place until the transaction ends, and only an edit or a free
        // changes them. All three need the transaction mutably, so the borrow ends first.
        self.load_part(target, Part::new(range)).map(|bytes| unsafe { &*bytes })
    }

    /// All of the node at `at`. A walk down a tree spends most of its instructions here.
    #[inline(always)]
    pub(crate) fn load_node(&self, at: Offset) -> Result<&[u8]> {
        let bytes = self.load_inline::<false>(Target::new(Kind::Node, at), Part::new(..))?;
        // SAFETY: as above.
        Ok(unsafe { &*bytes })
    }

    /// Whether `bytes`, those of the node or the body at `at`, have passed their checks. Those that
    /// are not at home are this handle's own work.
    #[inline]
    pub(crate) fn is_verified(&self, at: Offset, bytes: &[u8]) -> bool {
        let home = &self.engine().home;
        home.verified.contains(at) || bytes.as_ptr() != home.address(at)
    }

    /// Remembers whether such `bytes` have passed, and returns that.
    pub(crate) fn note_verdict(&self, at: Offset, bytes: &[u8], is_sound: bool) -> bool {
        let home = &self.engine().home;
        match is_sound {
            true if bytes.as_ptr() == home.address(at) => home.verified.insert(at),
            true => {}
            false => home.verified.remove(at),
        }
        is_sound
    }

    fn load_part(&self, target: Target, part: Part) -> Result<*const [u8]> {
        self.load_inline::<true>(target, part)
    }

    #[inline(always)]
    fn load_inline<const PREFETCH: bool>(&self, target: Target, part: Part) -> Result<*const [u8]> {
        match &self.source {
            Source::Snapshot(frame) => seen::load::<PREFETCH>(self.engine(), frame, target, part),
            Source::Locks(_) => access::load::<PREFETCH>(&mut self.session()?, target, part),
        }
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
        self.create_object(Kind::User, len as u64, &[Fill::Zeros(len)])
            .map(|object| RawRef::to(&object))
    }

    /// Makes an unnamed object that holds `bytes`.
    pub fn alloc_from(&mut self, bytes: &[u8]) -> Result<RawRef> {
        let object = self.create_object(Kind::User, bytes.len() as u64, &[Fill::Bytes(bytes)])?;
        Ok(RawRef::to(&object))
    }

    /// The bytes of `range` in an unnamed object, to change. Only this range is copied and logged.
    #[inline]
    pub fn edit(&mut self, object: RawRef, range: impl RangeBounds<usize>) -> Result<&mut [u8]> {
        self.edit_target(object.target(), range)
    }

    /// Replaces the bytes of an unnamed object from `offset` on with `bytes`. It is quicker than an
    /// [`edit`](Tx::edit), which waits for the old bytes to be read.
    pub fn overwrite(&mut self, object: RawRef, offset: usize, bytes: &[u8]) -> Result<()> {
        let part = Part::new(offset..offset.saturating_add(bytes.len()));
        let to = access::edit::<true>(&mut self.session()?, object.target(), part)?;
        // SAFETY: the part is as long as `bytes`, and nothing borrows from the transaction.
        unsafe { pvmem_media::short::copy(bytes.as_ptr(), to.cast(), bytes.len()) };
        Ok(())
    }

    /// Frees an unnamed object. Every reference to it is stale from then on.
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

    /// Runs the steps of one operation, so that a failure never leaves it half done.
    ///
    /// If `steps` fails having only made new objects, they are freed and the transaction can go on.
    /// If it had changed older ones, the transaction can only abort. So allocate first.
    #[inline]
    pub fn atomic<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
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
        let engine = self.engine();
        let outcome = match self.0.source {
            Source::Locks(context) => {
                commit::commit(&mut Session { engine, cx: context.borrow_mut() })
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
            self.engine().home.verified.insert(new);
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
        // SAFETY: the bytes are a private copy, or under this transaction's write lock, and no
        // other borrow from the transaction is live.
        self.edit_part(target, Part::new(range)).map(|bytes| unsafe { &mut *bytes })
    }

    fn edit_part(&self, target: Target, part: Part) -> Result<*mut [u8]> {
        access::edit::<false>(&mut self.session()?, target, part)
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
