//! The directory: a tree of pages, each indexed by up to 8 more bits of the hash, from the top.
//! A bucket that uses fewer bits than its page fills an aligned run of the page's links.

use std::collections::HashSet;
use std::mem::offset_of;

use super::Header;
use super::bucket::{self, Slot, WINDOW};
use crate::collections::damaged;
use crate::typed::derive::overwrite;
use crate::typed::{cast, form};
use crate::{Persist, RawRef, ReadTx, Ref, Result, Tx};

const PAGE_BITS: u32 = 8;

/// The rest of the hash picks the window.
const DIRECTORY_BITS: u32 = 48;

/// The most that `grow` can do for one hash: two first buckets, then a page and a split for each bit.
pub const MAX_STEPS: u32 = 2 + 2 * DIRECTORY_BITS;

const SMALL_BUCKET: u32 = 0;
const BUCKET: u32 = 1;
const PAGE: u32 = 2;

#[derive(Clone, Copy, Default, Persist)]
#[repr(C)]
pub struct Link {
    pub target: RawRef,
    kind: u32,
    /// For a page, the bits that index it. For a bucket, how many of its page's bits lead to it.
    bits: u32,
}

const LINK: usize = size_of::<Link>();
const _: () = assert!(LINK == 16);

impl Link {
    #[inline]
    pub fn is_page(self) -> bool {
        self.kind == PAGE
    }

    #[inline]
    pub fn is_small(self) -> bool {
        self.kind == SMALL_BUCKET
    }

    #[inline]
    fn page_bits(self) -> Result<u32> {
        match self.bits {
            1..=PAGE_BITS => Ok(self.bits),
            _ => Err(damaged("a hash map's page has an impossible size")),
        }
    }

    fn children<'t>(self, tx: &'t ReadTx<'_>) -> Result<&'t [Link]> {
        cast::values(tx.load(self.target, ..LINK << self.page_bits()?)?)
    }

    /// The links of a page, with one for each run.
    pub fn distinct_children<'t>(
        self,
        tx: &'t ReadTx<'_>,
    ) -> Result<impl Iterator<Item = Link> + 't> {
        let (children, mut index) = (self.children(tx)?, 0);
        Ok(std::iter::from_fn(move || {
            children.get(index).inspect(|it| index += it.run(self)).copied()
        }))
    }

    /// How many of `page`'s links are this one.
    fn run(self, page: Link) -> usize {
        if self.is_page() { 1 } else { 1 << page.bits.saturating_sub(self.bits) }
    }
}

/// A link, and where it is stored.
#[derive(Clone, Copy)]
pub struct Step {
    pub link: Link,
    object: RawRef,
    offset: usize,
}

impl Step {
    fn relink(self, tx: &mut Tx<'_>, target: RawRef, kind: u32, bits: u32) -> Result<()> {
        overwrite(tx, self.object, self.offset, &Link { target, kind, bits })
    }
}

/// The end of the way from the root to a hash.
pub struct Path {
    pub bucket: Step,
    page: Option<Step>,
    /// The pages passed, `page` included.
    depth: u32,
}

#[inline]
pub fn descend(tx: &ReadTx<'_>, header: Ref<Header>, root: Link, hash: u64) -> Result<Path> {
    let mut step = Step { link: root, object: header.raw(), offset: offset_of!(Header, root) };
    let mut page = None;
    for depth in 0..=DIRECTORY_BITS / PAGE_BITS {
        if !step.link.is_page() {
            return Ok(Path { bucket: step, page, depth });
        }
        let index = (hash << (depth * PAGE_BITS)) >> (64 - step.link.page_bits()?);
        let (object, offset) = (step.link.target, index as usize * LINK);
        page = Some(step);
        step =
            Step { link: *cast::value(tx.load(object, offset..offset + LINK)?)?, object, offset };
    }
    Err(damaged("a hash map's directory is too deep"))
}

/// Takes one step towards a vacancy for `hash`. Each allocates before it edits.
#[cold]
pub fn grow(tx: &mut Tx<'_>, header: Ref<Header>, hash: u64) -> Result<()> {
    let Header { root, count, .. } = *tx.read(header)?;
    let Path { bucket, page, depth } = descend(tx, header, root, hash)?;
    let old = bucket.link;
    match page {
        None if old.target.is_null() => {
            let small = tx.alloc(WINDOW * size_of::<Slot>())?;
            bucket.relink(tx, small, SMALL_BUCKET, 0)
        }
        None if old.is_small() => {
            let large = tx.create(bucket::gather(bucket::slots(tx, old)?, |_| true)?)?;
            bucket.relink(tx, large.raw(), BUCKET, 0)?;
            tx.free(old.target)
        }
        Some(page) if old.bits < page.link.bits => {
            split(tx, bucket, page.link, (depth - 1) * PAGE_BITS + old.bits)
        }
        Some(page) if page.link.bits < PAGE_BITS => {
            let links: Vec<_> = page.link.children(tx)?.iter().map(|&link| [link; 2]).collect();
            let doubled = tx.alloc_from(&form::encode_all(&links)?)?;
            page.relink(tx, doubled, PAGE, page.link.bits + 1)?;
            tx.free(page.link.target)
        }
        _ if depth * PAGE_BITS < DIRECTORY_BITS => {
            let page = tx.create([Link { bits: 0, ..old }; 2])?;
            count.spread(tx, header.raw())?;
            bucket.relink(tx, page.raw(), PAGE, 1)
        }
        _ => Err(damaged("too many of a hash map's keys share a hash")),
    }
}

/// Moves the keys whose hash has `bit` set, counting from the top, to a new bucket, and gives it
/// the upper half of the run.
fn split(tx: &mut Tx<'_>, bucket: Step, page: Link, bit: u32) -> Result<()> {
    let old = bucket.link;
    let slots = bucket::slots(tx, old)?;
    let moves = |hash: u64| (hash << bit) >> 63 == 1;
    let (lower, upper) = (bucket::gather(slots, |h| !moves(h))?, bucket::gather(slots, moves)?);
    let new = tx.create(upper)?.raw();
    overwrite(tx, old.target, 0, &lower)?;

    let run = old.run(page);
    let start = bucket.offset - bucket.offset % (run * LINK);
    let links = cast::values_mut(tx.edit(page.target, start..start + run * LINK)?)?;
    links[..run / 2].fill(Link { target: old.target, kind: BUCKET, bits: old.bits + 1 });
    links[run / 2..].fill(Link { target: new, kind: BUCKET, bits: old.bits + 1 });
    Ok(())
}

/// Visits each page and bucket once.
pub struct Links {
    pending: Vec<Link>,
    /// Pages that damage has linked twice would make the walk endless.
    pages: HashSet<RawRef>,
}

impl Links {
    pub fn new(root: Link) -> Self {
        Self { pending: Vec::from_iter((!root.target.is_null()).then_some(root)), pages: [].into() }
    }

    pub fn next(&mut self, tx: &ReadTx<'_>) -> Result<Option<Link>> {
        let Some(link) = self.pending.pop() else { return Ok(None) };
        if link.is_page() {
            if !self.pages.insert(link.target) {
                return Err(damaged("a hash map's page is linked twice"));
            }
            self.pending.extend(link.distinct_children(tx)?);
        }
        Ok(Some(link))
    }
}
