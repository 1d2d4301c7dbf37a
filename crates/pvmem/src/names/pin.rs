//! Long reads, which outlive their transaction.

use std::fmt;
use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::Arc;

use super::entry::{Entry, find_entry, verified};
use super::partial;
use crate::engine::Engine;
use crate::format::{Offset, Span, Tree};
use crate::{ReadTx, Result, Tx, memory};

/// The bytes that a named object had when it was pinned. They never change, and hold up no writer:
/// one that overwrites them copies the object, and deleting it frees the space once this is dropped.
pub struct Pinned(Bytes);

enum Bytes {
    /// A small object, or one that was being changed.
    Copied(Vec<u8>),
    InPlace(Arc<Engine>, Span),
}

pub(super) fn pin(tx: &ReadTx<'_>, name: impl AsRef<[u8]>) -> Result<Option<Pinned>> {
    let name = name.as_ref();
    let Some((entry, bytes)) = find_entry(tx, Tree::Names, name)? else { return Ok(None) };
    hold(tx, &entry, || verified(tx, name, &entry, bytes), true).map(Some)
}

/// Pins the bytes of `entry`. `read` gives them, and is called if they must be copied, or `always`.
pub(super) fn hold<'t>(
    tx: &ReadTx<'_>,
    entry: &Entry,
    read: impl Fn() -> Result<&'t [u8]>,
    always: bool,
) -> Result<Pinned> {
    let (content, size) = (always.then(&read).transpose()?, entry.header.size);
    let in_place = match entry.body() {
        Some(body) if tx.object(body).map(|it| !it.is_small() && it.len >= size)? => {
            tx.try_pin(body, size)?
        }
        _ => None,
    };
    Ok(Pinned(match in_place {
        Some(span) => Bytes::InPlace(tx.engine().clone(), span),
        None => Bytes::Copied(memory::concat(&[content.map_or_else(read, Ok)?])?),
    }))
}

impl Pinned {
    /// Fails if the medium cannot read `range`.
    pub(super) fn probe(&self, range: &Range<u64>) -> Result<()> {
        match &self.0 {
            Bytes::Copied(_) => Ok(()),
            Bytes::InPlace(engine, span) => engine.home.probe(span.at.part(range)),
        }
    }

    /// The store's file and the offset of these bytes in it, unless they are a copy. The file may
    /// lag behind them until a checkpoint, and otherwise is not changed there.
    #[doc(hidden)]
    pub fn place(&self) -> Option<(&File, u64)> {
        match &self.0 {
            Bytes::Copied(_) => None,
            Bytes::InPlace(engine, span) => Some((engine.home.medium.file(), span.at.0)),
        }
    }

    /// Whether this is the only pin on the extent at `at`.
    pub(super) fn is_alone_on(&self, engine: &Engine, at: Offset) -> bool {
        matches!(&self.0, Bytes::InPlace(own, span) if std::ptr::eq(&**own, engine) && span.at == at)
            && engine.space.pins.handles(at) == 1
    }
}

impl Tx<'_> {
    /// As [`write_at`](Tx::write_at), but `pin` alone does not make it copy the object. It serves
    /// the C library's working copies, which pin the object that they commit to.
    ///
    /// # Safety
    /// Nothing reads the bytes of `pin` through it, from this call on.
    #[doc(hidden)]
    pub unsafe fn write_at_despite(
        &mut self,
        pin: &Pinned,
        name: &[u8],
        offset: u64,
        data: &[u8],
    ) -> Result<()> {
        partial::write_part(self, name, Some(offset), data, Some(pin))
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Copied(bytes) => bytes,
            // SAFETY: the engine keeps the view mapped, and neither changes nor reuses pinned bytes.
            Bytes::InPlace(engine, span) => unsafe { engine.home.bytes(*span) },
        }
    }
}

impl AsRef<[u8]> for Pinned {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        match &self.0 {
            Bytes::InPlace(engine, span) if !engine.home.medium.is_inherited() => {
                engine.space.pins.remove(span.at)
            }
            _ => {}
        }
    }
}

impl fmt::Debug for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pinned").field("len", &self.len()).finish_non_exhaustive()
    }
}
