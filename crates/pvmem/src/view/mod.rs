//! The store's bytes at one moment: those at home, under an overlay of those that differ.

mod entries;
mod joined;
mod overlay;
mod piece;

use std::ops::Deref;

pub(crate) use self::joined::Joined;
pub(crate) use self::overlay::Overlay;
pub(crate) use self::piece::{ALIGN, Moment, Piece};
use crate::Result;
use crate::format::checksum::{crc, crc_substitute};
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

    /// Fills `to` with the bytes from `at` on, as [`Home::copy`] does.
    #[inline]
    pub(crate) fn copy(self, at: Offset, to: &mut [u8]) {
        if self.overlay.is_empty() { self.home.copy(at, to) } else { self.copy_parts(at, to) }
    }

    fn copy_parts(self, at: Offset, to: &mut [u8]) {
        self.overlay.walk(at.span(to.len() as u64), |part, piece| {
            let to = &mut to[(part.at - at) as usize..][..part.len as usize];
            match piece {
                Some(piece) => to.copy_from_slice(piece.part(part)),
                None => self.home.copy(part.at, to),
            }
        });
    }

    /// The CRC of `span`, which is part of an object that a lock or a snapshot holds still.
    pub(crate) fn crc(self, span: Span) -> u32 {
        let mut sum = 0;
        self.overlay.walk(span, |part, piece| {
            let own = piece.map_or_else(|| self.home.crc(part), |it| crc(it.part(part)));
            sum = crc_substitute(sum, 0, own, span.end() - part.end());
        });
        sum
    }

    /// Where the bytes of `span` lie in one piece: at home, in the overlay or in `joined`. They stay
    /// there while those two live, and while the home does not change under the overlay.
    #[inline]
    pub(crate) fn locate(self, span: Span, joined: &Joined) -> Result<*const [u8]> {
        match self.overlay.last_in(span) {
            None => Ok(self.home.locate(span)),
            Some(piece) if span.is_within(piece.span) => Ok(piece.part(span)),
            Some(_) => joined.get(self, span),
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

    #[inline(always)]
    pub(crate) fn u32_at(self, at: Offset) -> u32 {
        u32::from_le_bytes(self.word(at, self.home.load_u32(at).to_le_bytes()))
    }

    #[inline]
    pub(crate) fn slot_word(self, at: Offset) -> Option<SlotWord> {
        SlotWord::decode(self.u32_at(at), at)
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
