//! Size classes, and where a slab keeps its slots.
//!
//! Each slot has a word, which says whether it is free. There are three layouts:
//!
//! - **Plain.** The slab starts with the words, and the slots fill it up to its end. It is for the
//!   store's own objects, which hold their checksums. Format 1 put unnamed objects there too.
//! - **Summed.** The word and the object's sum lie beside the slot, and so mostly on a cache line
//!   that the object needs anyway. They precede and follow their slots in turn, which keeps every
//!   slot aligned to 16 bytes at a cost of 8. It is for unnamed objects.
//! - A slab of [`Class::PAGE`] is all slots, and has its words in its chunk's table.

use super::{Kind, Offset, PAGE, SLAB, Span};

/// The largest object that a slab holds.
pub(crate) const MAX_SMALL: u64 = 8192;

/// A layout and a slot size: steps of 16 bytes up to 256, of 64 up to 1,024, and of 256 above.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Class(u8);

const SIZES: u8 = 56;

/// The word and the sum of a slot in a summed slab.
const HEADER: u64 = 8;

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Layout {
    size: u16,
    /// The length of a *cell*: a slot, with its header if it has one.
    stride: u16,
    slots: u16,
    /// Where the first cell starts.
    first: u16,
    /// The size less the shortest length of the class.
    most_slack: u16,
    /// 2^32 / stride, rounded up, which divides any offset in a slab exactly.
    reciprocal: u32,
}

impl Layout {
    const fn new(size: u64, stride: u64, slots: u64, most_slack: u64) -> Self {
        Self {
            size: size as u16,
            stride: stride as u16,
            slots: slots as u16,
            first: (SLAB - slots * stride) as u16,
            most_slack: most_slack as u16,
            reciprocal: (1u64 << 32).div_ceil(stride) as u32,
        }
    }
}

/// It has a place for any byte, which spares each lookup a check.
static LAYOUTS: [Layout; 256] = {
    let mut layouts = [Layout::new(PAGE, PAGE, SLAB / PAGE, 0); 256];
    let (mut class, mut size) = (0, 0);
    while class < SIZES {
        let step = match size {
            0..256 => 16,
            256..1024 => 64,
            _ => 256,
        };
        size += step;
        let most_slack = if class == 0 { step } else { step - 1 };
        layouts[class as usize] = Layout::new(size, size, SLAB / (size + 4), most_slack);
        layouts[Class(class).summed().0 as usize] =
            Layout::new(size, size + HEADER, SLAB / (size + HEADER), most_slack);
        class += 1;
    }
    layouts
};

impl Class {
    pub(crate) const COUNT: usize = 2 * SIZES as usize + 1;

    /// For nodes and bodies of exactly one page.
    pub(crate) const PAGE: Self = Self(SIZES);

    /// The class that a new object gets.
    #[inline]
    pub(crate) fn for_new(kind: Kind, len: u64) -> Self {
        match kind {
            Kind::User => Self::of(len).summed(),
            Kind::Node | Kind::Body if len == PAGE => Self::PAGE,
            _ => Self::of(len),
        }
    }

    #[inline]
    pub(crate) fn holds(self, kind: Kind) -> bool {
        match self {
            Self::PAGE => matches!(kind, Kind::Node | Kind::Body),
            _ => !self.is_summed() || kind == Kind::User,
        }
    }

    /// The summed class with the size of this plain one.
    #[inline]
    const fn summed(self) -> Self {
        Self(self.0 + SIZES + 1)
    }

    #[inline(always)]
    pub(crate) fn is_summed(self) -> bool {
        self.0 > SIZES
    }

    /// The plain class of an object of at most [`MAX_SMALL`] bytes.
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

    /// The class whose [`Class::index`] that is.
    #[inline(always)]
    pub(crate) fn from_byte(index: u8) -> Self {
        debug_assert!(usize::from(index) < Self::COUNT);
        Self(index)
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

    /// The cell of slot number `slot`, in the slab that holds `inside`.
    #[inline(always)]
    pub(crate) fn cell(self, inside: Offset, slot: u64) -> Span {
        let Layout { first, stride, .. } = LAYOUTS[self.index()];
        (inside.round_down(SLAB) + u64::from(first) + slot * u64::from(stride)).span(stride.into())
    }

    /// Where that slot starts.
    #[inline(always)]
    pub(crate) fn slot_at(self, inside: Offset, slot: u64) -> Offset {
        let cell = self.cell(inside, slot).at;
        cell + (cell.0 & HEADER)
    }

    /// The number of the cell that holds `inside`, unless that lies before the first.
    #[inline(always)]
    pub(crate) fn cell_around(self, inside: Offset) -> Option<u64> {
        let layout = &LAYOUTS[self.index()];
        let distance = (inside.0 % SLAB).checked_sub(layout.first.into())?;
        Some((distance * u64::from(layout.reciprocal)) >> 32)
    }

    /// The number of the slot that starts at `at`, if one does.
    #[inline(always)]
    pub(crate) fn slot_of(self, at: Offset) -> Option<u64> {
        self.cell_around(at).filter(|&slot| self.slot_at(at, slot) == at)
    }

    /// Where the word of slot number `slot` is, unless the class is [`Class::PAGE`].
    #[inline(always)]
    pub(crate) fn word_at(self, inside: Offset, slot: u64) -> Offset {
        match self.is_summed() {
            // A word that follows its slot is the cell's last. There is no branch to mispredict.
            true => {
                let Span { at, len } = self.cell(inside, slot);
                at + ((!at.0 / HEADER) & 1) * (len - 4)
            }
            false => inside.round_down(SLAB) + 4 * slot,
        }
    }

    /// Where its sum is, in a summed class: between the word and the slot.
    #[inline(always)]
    pub(crate) fn sum_at(self, inside: Offset, slot: u64) -> Offset {
        Offset(self.word_at(inside, slot).0 ^ 4)
    }

    /// From the first word of `slab` to the last.
    pub(crate) fn words(self, slab: Offset) -> Span {
        self.word_at(slab, 0).to(self.word_at(slab, self.slots() - 1) + 4)
    }

    /// The bytes before the first cell of `slab` that hold nothing.
    pub(crate) fn gap(self, slab: Offset) -> Span {
        let start = if self.0 < SIZES { self.words(slab).end() } else { slab };
        start.to(self.cell(slab, 0).at)
    }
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
    fn slots_words_sums_and_the_gap_tile_a_slab() {
        let slab = Offset(3 * SLAB);
        for class in (0..Class::COUNT as u8).map(Class) {
            let mut parts = vec![class.gap(slab)];
            for slot in 0..class.slots() {
                assert!(class.slot_at(slab, slot).0.is_multiple_of(16));
                parts.push(class.slot_at(slab, slot).span(class.size()));
                parts.extend((class != Class::PAGE).then(|| class.word_at(slab, slot).span(4)));
                parts.extend(class.is_summed().then(|| class.sum_at(slab, slot).span(4)));
            }
            parts.sort_by_key(|part| (part.at, part.len));
            let end = parts.iter().try_fold(slab, |end, it| (it.at == end).then(|| it.end()));
            assert_eq!(end, Some(slab + SLAB), "{class:?}");
        }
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
            let last_byte = |&(at, _): &(Offset, u64)| class.cell_around(at + (class.size() - 1));
            assert!(found.iter().map(last_byte).eq((0..class.slots()).map(Some)));
        }
    }
}
