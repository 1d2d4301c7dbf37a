//! A record together with the right to apply it.

use crate::format::Span;
use crate::format::record::Record;

/// The places that a commit stores to at once, whatever snapshots are open. Each list is sorted.
#[derive(Default)]
pub(crate) struct Unversioned {
    /// The extents, slabs and tables that it makes. No snapshot from before can reach them.
    pub new: Vec<Span>,
    /// Unlogged objects, which the program uses at their home.
    pub unlogged: Vec<Span>,
}

impl Unversioned {
    #[inline]
    pub(crate) fn contains(&self, span: Span) -> bool {
        let holds = |sorted: &[Span]| {
            let before = &sorted[..sorted.partition_point(|one| one.at <= span.at)];
            before.last().is_some_and(|&last| span.is_within(last))
        };
        holds(&self.new) || holds(&self.unlogged)
    }
}

/// What one commit changes. It proves that no other writer uses those bytes.
pub(crate) struct Changes<'a> {
    pub record: &'a mut Record,
    pub unversioned: &'a Unversioned,
    /// Roughly the memory that its versions would take.
    pub weight: usize,
    _locked: (),
}

impl<'a> Changes<'a> {
    /// # Safety
    /// All that `record` stores to lies below the store's length, and no other writer uses it for
    /// as long as this lives. No snapshot can reach the new spans of `unversioned`.
    #[inline(always)]
    pub(crate) unsafe fn new(
        record: &'a mut Record,
        unversioned: &'a Unversioned,
        weight: usize,
    ) -> Self {
        Self { record, unversioned, weight, _locked: () }
    }

    /// Those of a record of the store's own, which changes only places that hold no object. No
    /// transaction can reach those, and the store commits one such record at a time.
    pub(crate) fn of_layout(record: &'a mut Record, unversioned: &'a Unversioned) -> Self {
        Self { weight: 16 * record.len() as usize, record, unversioned, _locked: () }
    }
}
