//! What the tables say of each slab, in two bytes of DRAM, so that following a reference reads only
//! its slot word.

use std::sync::atomic::{AtomicU16, Ordering};

use pvmem_media::Zeroed;

use crate::format::class::Class;
use crate::format::{Kind, Offset, SLAB, Span};

/// Invariant: an entry is set by a thread that has locked a live object in a committed slab whose
/// pages are readable, or has taken a slot there, and by no other. It is cleared before the slab is
/// given up.
pub(crate) struct SlabCache(Zeroed<AtomicU16>);

impl SlabCache {
    pub(super) fn new(limit: Offset) -> crate::Result<Self> {
        Ok(Self(Zeroed::with_capacity(limit.0.div_ceil(SLAB) as usize)?))
    }

    pub(super) fn grow(&self, end: Offset) -> crate::Result<()> {
        Ok(self.0.grow(end.0.div_ceil(SLAB) as usize)?)
    }

    #[inline(always)]
    pub(crate) fn get(&self, inside: Offset) -> Option<(Kind, Class)> {
        let [kind, class] = self.place(inside)?.load(Ordering::Acquire).to_le_bytes();
        Some((Kind::from_bits(kind.checked_sub(1)?.into()), Class::from_byte(class)))
    }

    #[inline(always)]
    fn place(&self, inside: Offset) -> Option<&AtomicU16> {
        self.0.get((inside.0 / SLAB) as usize)
    }

    /// What `read` finds in the slab around `inside`, if that is listed as one of `kind` before and after.
    #[inline(always)]
    pub(crate) fn with_class<T>(
        &self,
        (inside, kind): (Offset, Kind),
        read: impl FnOnce(Class) -> Option<T>,
    ) -> Option<T> {
        let place = self.place(inside)?;
        let entry = Some(place.load(Ordering::Acquire)).filter(|&it| it as u8 == kind as u8 + 1)?;
        let found = read(Class::from_byte((entry >> 8) as u8))?;
        (place.load(Ordering::Acquire) == entry).then_some(found)
    }

    #[inline]
    pub(crate) fn set(&self, inside: Offset, kind: Kind, class: Class) {
        let (entry, place) = ((class.index() as u16) << 8 | (kind as u16 + 1), inside.0 / SLAB);
        // A store would take the line from every other processor.
        if self.0[place as usize].load(Ordering::Relaxed) != entry {
            self.0[place as usize].store(entry, Ordering::Release);
        }
    }

    /// Counts a use of a slab that is not listed, in place of its class. Says whether there have been
    /// `many`.
    pub(super) fn note_use(&self, inside: Offset, many: u8) -> bool {
        let count = |entry: u16| match entry.to_le_bytes() {
            [0, uses] if uses < many => Some(u16::from_le_bytes([0, uses + 1])),
            _ => None,
        };
        let place = &self.0[(inside.0 / SLAB) as usize];
        place.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count).is_err()
    }

    /// Clears the entries of the slabs that start in `span`.
    pub(crate) fn clear_all(&self, span: Span) {
        let slabs = span.at.0.div_ceil(SLAB) as usize..span.end().0.div_ceil(SLAB) as usize;
        let listed = slabs.map_while(|slab| self.0.get(slab));
        // A store would give an untouched page memory.
        let listed = listed.filter(|entry| entry.load(Ordering::SeqCst) != 0);
        listed.for_each(|entry| entry.store(0, Ordering::Release));
    }

    pub(crate) fn clear(&self, slab: Offset) {
        self.0[(slab.0 / SLAB) as usize].store(0, Ordering::Release);
    }
}
