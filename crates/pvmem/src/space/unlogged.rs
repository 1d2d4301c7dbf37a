//! The unnamed objects that the program stores to itself, outside any transaction.

use std::collections::BTreeMap;

use crate::format::{Offset, Span};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, Ordering::SeqCst};
use crate::{Error, ErrorKind, Result};

/// The start and the end of each of them that this handle has committed and not freed. Their
/// addresses last no longer than the handle, so nothing about them is stored.
#[derive(Default)]
pub(crate) struct Unlogged(Mutex<BTreeMap<Offset, Offset>>, AtomicBool);

impl Unlogged {
    /// Whether this handle has begun to make any.
    pub(crate) fn may_exist(&self) -> bool {
        self.1.load(SeqCst)
    }

    pub(crate) fn expect(&self) {
        self.1.store(true, SeqCst);
    }

    pub(crate) fn insert(&self, object: Span) {
        self.0.lock().insert(object.at, object.end());
    }

    pub(crate) fn remove(&self, object: Offset) {
        self.0.lock().remove(&object);
    }

    pub(crate) fn contains(&self, object: Offset) -> bool {
        self.0.lock().contains_key(&object)
    }

    /// Fails unless `span` lies in one of them.
    pub(crate) fn check(&self, span: Span) -> Result<()> {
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
