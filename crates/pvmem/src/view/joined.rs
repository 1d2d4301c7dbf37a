//! Copies of spans that lie partly in a version, and yet are borrowed as one slice.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use pvmem_media::PrivateCopy;

use super::piece::Block;
use super::{ALIGN, View};
use crate::format::{Offset, Span};
use crate::sync::Mutex;
use crate::{Result, memory};

/// From this length on, a mapping costs less than a copy.
const MAPPED_FROM: u64 = 256 << 10;

/// A process has few mappings to spare.
const MOST_MAPPED: usize = 256;

/// None of the copies is dropped before all are.
#[derive(Default)]
pub(crate) struct Joined(Mutex<Copies>);

#[derive(Default)]
struct Copies {
    by_span: BTreeMap<(Offset, u64), Copy>,
    mapped: usize,
}

enum Copy {
    Heap(Vec<Block>),
    Mapped(PrivateCopy),
}

impl Joined {
    /// Safety: as [`View::bytes`].
    #[cold]
    pub(super) unsafe fn get(&self, view: View<'_>, span: Span) -> Result<&[u8]> {
        let Copies { by_span, mapped } = &mut *self.0.lock();
        let copy = match by_span.entry((span.at, span.len)) {
            Entry::Occupied(copy) => copy.into_mut(),
            Entry::Vacant(place) => {
                let is_large = span.len >= MAPPED_FROM && *mapped < MOST_MAPPED;
                let mapping = is_large.then(|| view.medium.private_copy(span.range())).flatten();
                *mapped += usize::from(mapping.is_some());
                // SAFETY: the caller's promise.
                place.insert(unsafe { Copy::new(view, span, mapping)? })
            }
        };
        let start = match copy {
            Copy::Heap(blocks) => {
                blocks.as_ptr().cast::<u8>().wrapping_add(span.at.0 as usize % ALIGN)
            }
            Copy::Mapped(mapping) => mapping.start(),
        };
        // SAFETY: a filled copy neither changes nor moves while `self` is borrowed.
        Ok(unsafe { std::slice::from_raw_parts(start, span.len as usize) })
    }
}

impl Copy {
    /// Safety: as [`View::bytes`].
    unsafe fn new(view: View<'_>, span: Span, mapping: Option<PrivateCopy>) -> Result<Self> {
        let (lead, len) = (span.at.0 as usize % ALIGN, span.len as usize);
        let Some(mapping) = mapping else {
            let mut blocks = memory::zeros((lead + len).div_ceil(ALIGN))?;
            // SAFETY: the caller's promise.
            unsafe {
                view.copy(span.at, &mut bytemuck::cast_slice_mut(&mut blocks)[lead..][..len])
            };
            return Ok(Self::Heap(blocks));
        };
        // The other pages follow the medium, where these bytes of theirs do not change.
        let versions = view.overlay.pieces_in(span).map(|piece| piece.span.range());
        for part in versions.chain(mapping.stale.iter().cloned()) {
            let part = Offset(part.start).max(span.at).to(Offset(part.end).min(span.end()));
            let to = mapping.start().wrapping_add((part.at - span.at) as usize);
            // SAFETY: the part is inside the new mapping, and the caller promises the rest.
            unsafe { view.copy(part.at, std::slice::from_raw_parts_mut(to, part.len as usize)) };
        }
        Ok(Self::Mapped(mapping))
    }
}
