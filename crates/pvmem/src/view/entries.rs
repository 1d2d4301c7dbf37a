//! The entries of one node of an overlay, by their starts.

use crate::format::Offset;

pub(super) const FANOUT: usize = if cfg!(test) { 4 } else { 16 };

/// What unused places have for a start, so that a search need not know how many there are.
const UNUSED: Offset = Offset(u64::MAX);

/// They lie in the node itself, with the starts together, so a search misses the cache about twice.
#[derive(Clone)]
#[repr(C)]
pub(super) struct Entries<T> {
    starts: [Offset; FANOUT],
    len: usize,
    items: [Option<T>; FANOUT],
}

impl<T> Entries<T> {
    pub(super) fn new() -> Self {
        Self { starts: [UNUSED; FANOUT], len: 0, items: [const { None }; FANOUT] }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn start(&self) -> Offset {
        self.starts[0]
    }

    /// How many start before `end`. It has no branch to mispredict.
    #[inline(always)]
    pub(super) fn count_before(&self, end: Offset) -> usize {
        const STEP: usize = FANOUT.isqrt();
        let is_before = |place: usize| usize::from(self.starts[place % FANOUT] < end);
        let group = STEP * (1..STEP).map(|group| is_before(STEP * group)).sum::<usize>();
        group + (0..STEP).map(|place| is_before(group + place)).sum::<usize>()
    }

    /// The last that starts before `end`.
    #[inline(always)]
    pub(super) fn last_before(&self, end: Offset) -> Option<&T> {
        self.items.get(self.count_before(end).wrapping_sub(1))?.as_ref()
    }

    #[inline(always)]
    pub(super) fn last_before_mut(&mut self, end: Offset) -> Option<&mut T> {
        let last = self.count_before(end).wrapping_sub(1);
        self.items.get_mut(last)?.as_mut()
    }

    pub(super) fn get_mut(&mut self, place: usize) -> (&mut Offset, &mut T) {
        (&mut self.starts[place], self.items[place].as_mut().expect("the place is in use"))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.items[..self.len].iter().flatten()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.items[..self.len].iter_mut().flatten()
    }

    /// Adds an entry. If there is no room, it first takes out the upper half, and returns that.
    #[inline]
    pub(super) fn insert(&mut self, start: Offset, item: T) -> Option<Box<Self>> {
        let mut upper = (self.len == FANOUT).then(|| Box::new(self.split()));
        let half = upper.as_deref_mut().filter(|upper| upper.start() < start).unwrap_or(self);
        let place = half.count_before(start);
        for from in (place..half.len).rev() {
            half.starts[from + 1] = half.starts[from];
            half.items.swap(from, from + 1);
        }
        (half.starts[place], half.items[place], half.len) = (start, Some(item), half.len + 1);
        upper
    }

    fn split(&mut self) -> Self {
        let (mut upper, half) = (Self::new(), FANOUT / 2);
        upper.starts[..half].swap_with_slice(&mut self.starts[half..]);
        upper.items[..half].swap_with_slice(&mut self.items[half..]);
        (self.len, upper.len) = (half, half);
        upper
    }

    pub(super) fn remove(&mut self, place: usize) -> T {
        let item = self.items[place].take().expect("the place is in use");
        self.starts[place] = UNUSED;
        self.starts[place..self.len].rotate_left(1);
        self.items[place..self.len].rotate_left(1);
        self.len -= 1;
        item
    }

    /// Keeps those for which `keep` returns a start, in order.
    pub(super) fn retain(&mut self, mut keep: impl FnMut(Offset, &mut T) -> Option<Offset>) {
        for place in 0..std::mem::take(&mut self.len) {
            let start = std::mem::replace(&mut self.starts[place], UNUSED);
            let mut item = self.items[place].take().expect("the place is in use");
            if let Some(start) = keep(start, &mut item) {
                (self.starts[self.len], self.items[self.len]) = (start, Some(item));
                self.len += 1;
            }
        }
    }
}
