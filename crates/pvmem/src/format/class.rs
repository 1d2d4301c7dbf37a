//! Size classes, and where a slab keeps its slots.
//!
//! A slab starts with one 4-byte word for each slot, and the slots fill it up to its end. So a slot
//! whose size is a power of two is aligned to it. A slab of [`Class::PAGE`] is all slots, and has its
//! words in its chunk's table.

use super::{Kind, Offset, PAGE, SLAB};

/// The largest object that a slab holds.
pub(crate) const MAX_SMALL: u64 = 8192;

/// One slot size: steps of 16 bytes up to 256, of 64 up to 1,024, and of 256 above.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Class(u8);

#[derive(Clone, Copy)]
struct Layout {
    size: u16,
    slots: u16,
    first: u16,
    /// The size less the shortest length of the class.
    most_slack: u16,
    /// 2^32 / size, rounded up, which divides any offset in a slab exactly.
    reciprocal: u32,
}

static LAYOUTS: [Layout; Class::COUNT] = {
    let mut layouts =
        [Layout { size: 0, slots: 0, first: 0, most_slack: 0, reciprocal: 0 }; Class::COUNT];
    let (mut class, mut size) = (0, 0);
    layouts[Class::PAGE.0 as usize] = Layout {
        size: PAGE as u16,
        slots: (SLAB / PAGE) as u16,
        first: 0,
        most_slack: 0,
        reciprocal: ((1 << 32) / PAGE) as u32,
    };
    while class < Class::PAGE.0 as usize {
        let step = match size {
            0..256 => 16,
            256..1024 => 64,
            _ => 256,
        };
        size += step;
        let slots = SLAB / (size + 4);
        layouts[class] = Layout {
            size: size as u16,
            slots: slots as u16,
            first: (SLAB - slots * size) as u16,
            most_slack: if class == 0 { step } else { step - 1 } as u16,
            reciprocal: (1u64 << 32).div_ceil(size) as u32,
        };
        class += 1;
    }
    layouts
};

impl Class {
    pub(crate) const COUNT: usize = 57;

    /// For nodes and bodies of exactly one page.
    pub(crate) const PAGE: Self = Self(56);

    /// The class that a new object gets.
    #[inline]
    pub(crate) fn for_new(kind: Kind, len: u64) -> Self {
        if len == PAGE && Self::PAGE.holds(kind) { Self::PAGE } else { Self::of(len) }
    }

    #[inline]
    pub(crate) fn holds(self, kind: Kind) -> bool {
        self != Self::PAGE || matches!(kind, Kind::Node | Kind::Body)
    }

    /// The class of an object of at most [`MAX_SMALL`] bytes.
    #[inline]
    pub(crate) fn of(len: u64) -> Self {
        debug_assert!(len <= MAX_SMALL);
        let last = len.saturating_sub(1);
        Self(match last {
            0..256 => last / 16,
            256..1024 => 12 + last / 64,
            _ => 24 + last / 256,
        } as u8)
    }

    #[inline]
    pub(crate) fn from_index(index: u64) -> Option<Self> {
        (index < Self::COUNT as u64).then_some(Self(index as u8))
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }

    #[inline]
    pub(crate) fn size(self) -> u64 {
        LAYOUTS[self.index()].size.into()
    }

    #[inline]
    pub(crate) fn slots(self) -> u64 {
        LAYOUTS[self.index()].slots.into()
    }

    /// The length of an object that leaves `slack` bytes of its slot, if it is of this class.
    #[inline]
    pub(crate) fn len_with(self, slack: u8) -> Option<u64> {
        let layout = &LAYOUTS[self.index()];
        (u16::from(slack) <= layout.most_slack).then(|| u64::from(layout.size) - u64::from(slack))
    }

    /// Where slot number `slot` of `slab` starts.
    #[inline]
    pub(crate) fn slot_at(self, slab: Offset, slot: u64) -> Offset {
        slab + u64::from(LAYOUTS[self.index()].first) + slot * self.size()
    }

    /// The start of the slot that holds `inside`, unless that is among the slab's words.
    #[inline]
    pub(crate) fn slot_around(self, inside: Offset) -> Option<Offset> {
        let layout = &LAYOUTS[self.index()];
        let distance = (inside.0 % SLAB).checked_sub(layout.first.into())?;
        Some(self.slot_at(inside.round_down(SLAB), (distance * u64::from(layout.reciprocal)) >> 32))
    }

    /// The number of the slot that starts at `at`, if one does.
    #[inline]
    pub(crate) fn slot_of(self, at: Offset) -> Option<u64> {
        let layout = &LAYOUTS[self.index()];
        let distance = (at.0 % SLAB).checked_sub(layout.first.into())?;
        let slot = (distance * u64::from(layout.reciprocal)) >> 32;
        (slot * u64::from(layout.size) == distance).then_some(slot)
    }
}

/// Where the word of slot number `slot` is, in the slab that holds `inside`.
#[inline]
pub(crate) fn slot_word_at(inside: Offset, slot: u64) -> Offset {
    inside.round_down(SLAB) + 4 * slot
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_length_gets_the_smallest_class_and_its_slack_fits_a_byte() {
        for len in 0..=MAX_SMALL {
            let class = Class::of(len);
            assert!((len..len + 256).contains(&class.size()));
            assert_eq!(class.len_with((class.size() - len) as u8), Some(len));
            assert!(class.0 == 0 || Class(class.0 - 1).size() < len);
        }
        assert_eq!(Class::of(MAX_SMALL).index(), Class::PAGE.index() - 1);
    }

    #[test]
    fn only_the_start_of_a_slot_is_a_slot() {
        for class in (0..Class::COUNT as u8).map(Class) {
            let slab = Offset(3 * SLAB);
            let found: Vec<_> =
                (0..SLAB).filter_map(|at| Some((slab + at, class.slot_of(slab + at)?))).collect();
            let expected: Vec<_> =
                (0..class.slots()).map(|slot| (class.slot_at(slab, slot), slot)).collect();
            assert_eq!(found, expected);
            let last_byte = |&(at, _): &(Offset, u64)| class.slot_around(at + (class.size() - 1));
            assert!(found.iter().map(last_byte).eq(found.iter().map(|&(at, _)| Some(at))));
            assert!(class == Class::PAGE || slot_word_at(slab, class.slots()) <= found[0].0);
        }
    }
}
