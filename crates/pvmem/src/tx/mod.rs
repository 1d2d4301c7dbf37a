//! Transactions: the public types, over a [`Session`] that holds the state.

mod access;
mod alloc;
mod arena;
mod commit;
mod granules;
mod locks;
mod pieces;
mod reference;
mod savings;
mod session;
mod unlogged;

use std::cell::RefCell;
use std::fmt;
use std::ops::{Deref, Range, RangeBounds};

pub use access::MAX_TRANSACTION_SIZE;
pub(crate) use access::Part;
pub(crate) use alloc::{Fill, check_size, write_unlogged};
pub(crate) use locks::Locks;
pub use reference::RawRef;
pub(crate) use reference::Target;
pub(crate) use session::{Context, Mode, Session, forked};
pub(crate) use unlogged::Unlogged;

use crate::engine::Engine;
use crate::format::{Kind, Offset};
use crate::heap::Object;
use crate::{Result, Store};

/// A transaction, as far as it reads. What it has read cannot change until it ends.
///
/// It stays on the thread that began it, and a thread has one transaction on a store at a time.
pub struct ReadTx<'s> {
    pub(crate) store: &'s Store,
    context: &'s RefCell<Context>,
}

/// A transaction that reads and writes. Nothing that it does is visible to others before it
/// commits, and dropping it aborts it.
///
/// A call that fails changes nothing, and the transaction can go on. After a
/// [`Conflict`](crate::ErrorKind::Conflict) every call fails. So it does after a change of several
/// steps, such as one to a collection or to an object with versions, that failed
/// [halfway](Tx::atomic).
pub struct Tx<'s>(ReadTx<'s>);

impl<'s> ReadTx<'s> {
    /// The bytes of `range` in an unnamed object, with this transaction's edits. `..` is all of it.
    #[inline]
    pub fn load(&self, object: RawRef, range: impl RangeBounds<usize>) -> Result<&[u8]> {
        self.load_target(object.target(), range)
    }

    /// The length of an unnamed object.
    #[inline]
    pub fn size_of(&self, object: RawRef) -> Result<usize> {
        Ok(self.session().object(object.target())?.len as usize)
    }

    /// Hints that `range` of `object` is about to be used. Hinting at several before using the first
    /// lets their waits for memory overlap. It takes no lock, and any reference is harmless.
    #[inline]
    pub fn prefetch(&self, object: RawRef, range: Range<usize>) {
        self.prefetch_at(object.target().at, range);
    }

    #[inline]
    pub(crate) fn prefetch_at(&self, at: Offset, range: Range<usize>) {
        /// More would push out what the hint is for.
        const MOST: usize = 4096;
        let engine = self.engine();
        engine.home.guess_slot(at);
        engine.locks.prefetch(at);
        access::prefetch_lines(
            engine.home.address(at).wrapping_add(range.start),
            range.len().min(MOST),
        );
    }

    /// The store's hash seed.
    pub(crate) fn seed(&self) -> u64 {
        self.engine().seed
    }

    #[inline]
    pub(crate) fn engine(&self) -> &'s Engine {
        &self.store.engine
    }

    #[inline]
    pub(crate) fn session(&self) -> Session<'s> {
        Session { engine: self.engine(), cx: self.context.borrow_mut() }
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

    fn load_part(&self, target: Target, part: Part) -> Result<*const [u8]> {
        self.session().load(target, part)
    }
}

impl<'s> Tx<'s> {
    #[inline]
    pub(crate) fn begin(
        store: &'s Store,
        context: &'s RefCell<Context>,
        mode: Mode,
    ) -> Result<Self> {
        Session { engine: &store.engine, cx: context.borrow_mut() }.begin(mode)?;
        Ok(Self(ReadTx { store, context }))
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
        let to = self.session().edit::<true>(object.target(), part)?;
        // SAFETY: the part is as long as `bytes`, and nothing borrows from the transaction.
        unsafe { crate::short::copy(bytes.as_ptr(), to.cast(), bytes.len()) };
        Ok(())
    }

    /// Frees an unnamed object. Every reference to it is stale from then on.
    pub fn free(&mut self, object: RawRef) -> Result<()> {
        self.session().free(object.target())
    }

    /// Runs the steps of one operation, so that a failure never leaves it half done.
    ///
    /// If `steps` fails having only made new objects, they are freed and the transaction can go on.
    /// If it had changed older ones, the transaction can only abort. So allocate first.
    #[inline]
    pub fn atomic<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mark = self.session().mark();
        let outcome = steps(self);
        self.session().conclude(mark, outcome.as_ref().err());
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
        self.session().commit().map_err(|error| self.store.named(error))
    }

    /// A new object disturbs no borrow, so its content may come from this transaction's loads.
    pub(crate) fn create_object(
        &self,
        kind: Kind,
        len: u64,
        content: &[Fill<'_>],
    ) -> Result<Object> {
        self.session().create(kind, len, content)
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

    pub(crate) fn edit_part(&self, target: Target, part: Part) -> Result<*mut [u8]> {
        self.session().edit::<false>(target, part)
    }
}

impl Drop for ReadTx<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut session = self.session();
        if session.cx.open {
            session.abort();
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
        f.debug_struct("ReadTx").field("store", &self.store.path()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Tx<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tx").field("store", &self.store.path()).finish_non_exhaustive()
    }
}
