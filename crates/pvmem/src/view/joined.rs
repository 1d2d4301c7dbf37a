//! Copies of spans that lie partly in a version, and yet are borrowed as one slice.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ptr;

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
    /// Each with the address of its bytes, which do not move with it.
    by_span: BTreeMap<(Offset, u64), (Copy, usize)>,
    mapped: usize,
}

enum Copy {
    Heap(Vec<Block>),
    Mapped(PrivateCopy),
}

impl Joined {
    /// As [`View::locate`].
    #[cold]
    pub(super) fn get(&self, view: View<'_>, span: Span) -> Result<*const [u8]> {
        let Copies { by_span, mapped } = &mut *self.0.lock();
        let (_, start) = match by_span.entry((span.at, span.len)) {
            Entry::Occupied(copy) => copy.into_mut(),
            Entry::Vacant(place) => {
                let is_large = span.len >= MAPPED_FROM && *mapped < MOST_MAPPED;
                let mapping = is_large.then(|| view.medium.private_copy(span.range())).flatten();
                *mapped += usize::from(mapping.is_some());
                let mut copy = match mapping {
                    Some(mapping) => Copy::Mapped(mapping),
                    None => Copy::Heap(memory::zeros((span.len as usize).div_ceil(ALIGN) + 1)?),
                };
                let start = copy.fill(view, span).as_ptr().expose_provenance();
                place.insert((copy, start))
            }
        };
        Ok(ptr::slice_from_raw_parts(ptr::with_exposed_provenance(*start), span.len as usize))
    }
}

impl Copy {
    fn fill(&mut self, view: View<'_>, span: Span) -> &[u8] {
        let (bytes, stale) = match self {
            Self::Heap(blocks) => {
                let lead = span.at.0 as usize % ALIGN;
                (&mut bytemuck::cast_slice_mut(blocks)[lead..], vec![span.range()])
            }
            // The other pages follow the medium, where these bytes of theirs do not change.
            Self::Mapped(mapping) => {
                let mut stale = std::mem::take(&mut mapping.stale);
                stale.extend(view.overlay.pieces_in(span).map(|piece| piece.span.range()));
                (mapping.bytes_mut(), stale)
            }
        };
        for part in stale {
            let part = Offset(part.start).max(span.at).to(Offset(part.end).min(span.end()));
            view.copy(part.at, &mut bytes[(part.at - span.at) as usize..][..part.len as usize]);
        }
        bytes
    }
}
