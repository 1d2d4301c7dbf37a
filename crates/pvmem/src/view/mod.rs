//! The store's bytes at one moment: those at home, under an overlay of those that differ.

mod joined;
mod overlay;
mod piece;

use std::ops::Deref;

pub(crate) use self::joined::Joined;
pub(crate) use self::overlay::Overlay;
pub(crate) use self::piece::{ALIGN, Moment, Piece};
use crate::Result;
use crate::format::word::{ChunkWord, SlotWord, TableWord};
use crate::format::{Offset, Span};
use crate::home::Home;

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub home: &'a Home,
    pub overlay: &'a Overlay,
}

impl<'a> View<'a> {
    /// The bytes at home, for one who knows that none of those that it reads has a version.
    #[inline]
    pub(crate) fn bare(home: &'a Home) -> Self {
        static NONE: Overlay = Overlay::new();
        Self { home, overlay: &NONE }
    }

    /// Visits the bytes of `span` in parts, from its end.
    ///
    /// # Safety
    /// `span` lies below the length, and what the overlay leaves of it does not change at home.
    pub(crate) unsafe fn walk(self, span: Span, mut visit: impl FnMut(Offset, &'a [u8])) {
        self.overlay.walk(span, |part, piece| {
            // SAFETY: the caller's promise.
            visit(
                part.at,
                piece.map_or_else(|| unsafe { self.home.bytes(part) }, |it| it.part(part)),
            )
        });
    }

    /// Fills `to` with the bytes from `at` on. Safety: as [`View::walk`].
    pub(crate) unsafe fn copy(self, at: Offset, to: &mut [u8]) {
        let span = at.span(to.len() as u64);
        let copy = |part, bytes: &[u8]| {
            to[(part - at) as usize..][..bytes.len()].copy_from_slice(bytes);
        };
        // SAFETY: the caller's promise.
        unsafe { self.walk(span, copy) }
    }

    /// The bytes of `span` as one slice. Safety: as [`View::walk`], for as long as that is borrowed.
    #[inline]
    pub(crate) unsafe fn bytes(self, span: Span, joined: &'a Joined) -> Result<&'a [u8]> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.overlay.last_in(span) {
                None => Ok(self.home.bytes(span)),
                Some(piece) if span.is_within(piece.span) => Ok(piece.part(span)),
                Some(_) => joined.get(self, span),
            }
        }
    }

    /// The word at `at`, where `at_home` is what its home holds.
    #[inline(always)]
    pub(crate) fn word<const N: usize>(self, at: Offset, mut at_home: [u8; N]) -> [u8; N] {
        if !self.overlay.is_empty() {
            self.overlay_on(at, &mut at_home);
        }
        at_home
    }

    /// Stores the versions of the bytes from `at` on over `bytes`.
    #[inline(never)]
    pub(crate) fn overlay_on(self, at: Offset, bytes: &mut [u8]) {
        self.overlay.walk(at.span(bytes.len() as u64), |part, piece| {
            if let Some(piece) = piece {
                bytes[(part.at - at) as usize..][..part.len as usize]
                    .copy_from_slice(piece.part(part));
            }
        });
    }

    #[inline]
    pub(crate) fn chunk_word(self, at: Offset) -> Option<ChunkWord> {
        ChunkWord::decode(u16::from_le_bytes(self.word(at, self.home.load_u16(at).to_le_bytes())))
    }

    #[inline]
    pub(crate) fn slot_word(self, at: Offset) -> Option<SlotWord> {
        let word = self.word(at, self.home.load_u32(at).to_le_bytes());
        SlotWord::decode(u32::from_le_bytes(word), at)
    }

    #[inline]
    pub(crate) fn table_word(self, at: Offset) -> Option<TableWord> {
        let word = self.word(at, self.home.load_u64(at).to_le_bytes());
        TableWord::decode(u64::from_le_bytes(word), at)
    }
}

impl Deref for View<'_> {
    type Target = Home;

    #[inline]
    fn deref(&self) -> &Home {
        self.home
    }
}
