//! The file's blocks and its length. Every span here belongs to no object, and to no other thread.

use crate::format::geometry::Chunk;
use crate::format::word::ChunkWord;
use crate::format::{Offset, Span};
use crate::home::Home;
use crate::{Result, sites};

/// Returns the blocks of `span`, as far as it is inside the file.
pub(crate) fn punch(home: &Home, span: Span) -> Result<()> {
    let range = span.at.0..span.end().0.min(home.medium.size());
    home.note_punched();
    // SAFETY: nothing uses the range, and it is inside the file.
    Ok(if range.is_empty() { Ok(()) } else { unsafe { home.medium.punch(range) } }?)
}

/// Makes zeros of `span`, as far as it is inside the file.
pub(super) fn erase(home: &Home, span: Span) -> Result<()> {
    let range = span.at.0..span.end().0.min(home.medium.size());
    home.note_punched();
    // SAFETY: as above.
    Ok(if range.is_empty() { Ok(()) } else { unsafe { home.medium.erase(sites::ERASE, range) } }?)
}

/// Gives `span` blocks, or none: those that it did get would be lost to the rest of the disk.
pub(super) fn allocate(home: &Home, span: Span) -> Result<()> {
    assert!(span.end().0 <= home.medium.size());
    // SAFETY: as above.
    Ok(unsafe { home.medium.allocate(span.range()) }.inspect_err(|_| drop(punch(home, span)))?)
}

/// Makes the file, and its directory of chunks, ready for a store of `length`.
pub(super) fn lengthen(home: &Home, length: Offset) -> Result<()> {
    let Home { medium, geometry, .. } = home;
    let words_of = |length| geometry.directory_word_at(Chunk(geometry.chunks_before(length)));
    let words = words_of(home.length()).to(words_of(length));
    home.prepare_length(length)?;
    // SAFETY: the file only gets longer, and nothing reads the words of chunks beyond the length.
    unsafe {
        medium.resize(length.0.max(medium.size()))?;
        if words.len > 0 {
            medium.allocate(words.range())?;
            let unused = ChunkWord::Unused.encode().repeat(words.len as usize / 2);
            medium.write(sites::GROW_WRITE, words.at.0, &unused)?;
        }
    }
    Ok(())
}

/// Makes the file no longer than the store.
pub(super) fn truncate(home: &Home) -> Result<()> {
    let length = home.length().0;
    // SAFETY: nothing uses the file beyond the store's length.
    Ok(if home.medium.size() > length { unsafe { home.medium.resize(length) } } else { Ok(()) }?)
}
