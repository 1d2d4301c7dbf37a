//! Unnamed objects that the program stores to itself, outside any transaction. They serve the C
//! library, and have no safe form in Rust, where borrowed bytes must never change.

use std::collections::BTreeMap;

use super::RawRef;
use crate::format::class::MAX_SMALL;
use crate::format::{Kind, Offset, PAGE, Span};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, Ordering::SeqCst};
use crate::{Durability, Error, ErrorKind, Result, Store, Tx, sites};

/// The start and the end of each such object that this handle has committed and not freed. Their
/// addresses last no longer than the handle, so nothing about them is stored.
#[derive(Default)]
pub(crate) struct Unlogged(Mutex<BTreeMap<Offset, Offset>>, AtomicBool);

impl Unlogged {
    /// Whether this handle has begun to make any.
    pub(crate) fn may_exist(&self) -> bool {
        self.1.load(SeqCst)
    }

    pub(super) fn insert(&self, object: Span) {
        self.0.lock().insert(object.at, object.end());
    }

    pub(super) fn remove(&self, object: Offset) {
        self.0.lock().remove(&object);
    }

    pub(super) fn contains(&self, object: Offset) -> bool {
        self.0.lock().contains_key(&object)
    }

    /// Fails unless `span` lies in one of them.
    fn check(&self, span: Span) -> Result<()> {
        match self.0.lock().range(..=span.at).next_back() {
            Some((&start, &end)) if span.is_within(start.to(end)) => Ok(()),
            Some((_, &end)) if span.at < end => {
                let message = "the bytes run past the end of their unlogged object";
                Err(Error::new(ErrorKind::OutOfRange, message))
            }
            _ => {
                let message = "the bytes are not in a committed unlogged object, so a crash could \
                               revert them";
                Err(Error::new(ErrorKind::InvalidInput, message)
                    .with_help("change other objects in a transaction"))
            }
        }
    }
}

fn needs_direct() -> Error {
    let predicate = "is on the file medium, where a store to memory does not reach the file";
    Error::of_store(ErrorKind::Unsupported, predicate)
}

impl Tx<'_> {
    /// Makes an unnamed object of at least `len` zeros, and gives the address of its home. No record
    /// covers its bytes, so no replay overwrites what is stored there.
    #[doc(hidden)]
    pub fn alloc_unlogged(&mut self, len: usize) -> Result<(RawRef, *mut u8)> {
        let engine = self.engine();
        self.session()?.check_usable()?;
        super::check_size(len as u64)?;
        if !engine.home.is_direct() {
            return Err(needs_direct().in_store(self.path()));
        }
        engine.unlogged.1.store(true, SeqCst);
        // A slot is reused at once, while records of its last object may still be in the log.
        let len = (len as u64).max(MAX_SMALL + 1).next_multiple_of(PAGE);
        let claim = engine.reserve(len, PAGE)?;
        let medium = &engine.home.medium;
        medium.prepare(claim.span().range());
        // SAFETY: claimed pages belong to this transaction alone.
        unsafe { medium.write_zeros(sites::UNLOGGED_WRITE, claim.span().range())? };
        let object = self.session()?.adopt(claim, Kind::User, len)?;
        // An epoch that was rolled back would take the object, and all that is stored in it.
        let mut session = self.session()?;
        (session.cx.durability, session.cx.may_relax) = (Durability::Durable, false);
        let index = session.cx.objects.len() - 1;
        session.cx.unlogged.push(index);
        Ok((RawRef::to(&object), engine.home.address(object.at)))
    }
}

impl Store {
    /// Makes `len` bytes at `data`, inside an object from [`Tx::alloc_unlogged`], durable, and every
    /// commit before them.
    #[doc(hidden)]
    #[inline]
    pub fn persist(&self, data: *const u8, len: usize) -> Result<()> {
        let home = &self.engine.home;
        if !home.is_direct() {
            return Err(self.named(needs_direct()));
        }
        let at = data.addr().wrapping_sub(home.medium.base().addr()) as u64;
        self.engine.unlogged.check(Offset(at).span(len as u64))?;
        self.engine.commit_nothing(Durability::Durable).map_err(|error| self.named(error))?;
        home.medium.flush(sites::IN_PLACE_FLUSH, Offset(at).span(len as u64).range());
        Ok(home.medium.barrier(sites::HOME_BARRIER)?)
    }
}
