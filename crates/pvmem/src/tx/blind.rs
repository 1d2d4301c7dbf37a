//! A transaction that only replaces bytes, and reads none of them back. It needs no private copies,
//! so its writes go straight into its record.

use super::session::Session;
use crate::format::record::Op;
use crate::format::{Counter, Kind, Offset};
use crate::space::{Cover, Map, Object};
use crate::{Result, Tx};

/// It starts from a transaction that has done nothing, and once it has written, that can only commit.
pub(crate) struct Blind<'s>(Session<'s>);

/// One of the store's own objects, with its write lock.
#[derive(Clone, Copy)]
pub(crate) struct Locked(Object);

impl std::ops::Deref for Locked {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

impl<'s> Blind<'s> {
    #[inline]
    pub(crate) fn new(tx: &mut Tx<'s>) -> Result<Self> {
        let session = tx.session()?;
        assert!(session.cx.writes.objects.is_empty() && session.cx.record.is_empty());
        session.check_usable().map(|()| Self(session))
    }

    /// As [`Session::set_last_entry`] has left it.
    #[inline]
    pub(crate) fn last_entry(&self) -> Offset {
        self.0.cx.last_entry
    }

    /// Locks `at`, and returns the object of `kind` there, if there is one.
    #[inline]
    pub(crate) fn lock(&mut self, kind: Kind, at: Offset) -> Result<Option<Locked>> {
        debug_assert!(kind != Kind::User, "nothing here keeps a sum");
        self.0.lock_place(at)?;
        let found = self.0.cx.committed.object(self.0.engine, at, kind)?;
        Ok(found.filter(|object| object.kind == kind).map(Locked))
    }

    /// As [`Blind::lock`], for the holder of all the sums of `extent`.
    #[inline]
    pub(crate) fn lock_holder(&mut self, extent: &Locked) -> Result<Option<Locked>> {
        let Cover::All(holder) = Cover::of(self.map(), extent.at)? else { return Ok(None) };
        self.0.lock_place(holder.at).map(|()| Some(Locked(holder)))
    }

    #[inline(always)]
    fn map(&mut self) -> Map<'_> {
        self.0.cx.committed.map(self.0.engine)
    }

    /// Fills `to` with the committed bytes of `object` from `start` on.
    #[inline]
    pub(crate) fn read(&mut self, object: &Locked, start: u64, to: &mut [u8]) {
        assert!(start + to.len() as u64 <= object.len);
        self.map().copy(object.at + start, to);
    }

    /// Does what can fail in writing `len` bytes of `object` from `start` on.
    #[inline]
    pub(crate) fn prepare(&mut self, object: &Locked, start: u64, len: u64) -> Result<()> {
        if !object.is_small() {
            self.0.engine.space.pages.read_table_of(object.at)?;
            self.0.engine.home.probe((object.at + start).span(len))?;
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, object: &Locked, start: u64, bytes: &[u8]) {
        assert!(start + bytes.len() as u64 <= object.len);
        self.0.cx.record.push(Op::Write(object.at + start, bytes));
    }

    #[inline]
    pub(crate) fn count(&mut self, counter: Counter, by: i64) {
        self.0.cx.record.push(Op::Count(counter, by));
    }
}
