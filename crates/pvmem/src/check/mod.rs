//! Checking a whole store: every structure, checksum and byte of space.

mod space;
mod trees;
mod unnamed;

use std::fmt;

use crate::format::superblock::{REWRITING, Superblock};
use crate::format::{Counter, Tally};
use crate::header::Header;
use crate::tx::Transactions;
use crate::{ErrorKind, RawRef, Result};

/// What [`check`](crate::Store::check) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The names that were found.
    pub named_objects: u64,
    /// The unnamed objects that were found.
    pub unnamed_objects: u64,
    /// Those of them that no root, named object or table leads to. They have leaked, unless the program
    /// keeps their references outside the store, or in a form of its own. They are no problem, and are
    /// counted only in a sound store.
    pub unreached_objects: u64,
    /// Their size.
    pub unreached_bytes: u64,
    /// The name of a root that may lead to them, since it or an object under it has no description.
    pub untyped_root: Option<Vec<u8>>,
    /// The name of a root whose object was freed or lost, or that leads to a collection which was. Using
    /// that is a [`BadRef`](ErrorKind::BadRef) error. It is no problem of the store's.
    pub stale_root: Option<Vec<u8>>,
    /// The tables that were found.
    pub tables: u64,
    /// The pairs that were found in all of them.
    pub table_pairs: u64,
    /// As [`Stat::unsummed_bytes`](crate::Stat::unsummed_bytes). Damage to those goes unnoticed.
    pub unsummed_bytes: u64,
    /// Everything that is damaged, and any space that the store itself has lost track of.
    pub problems: Vec<Problem>,
    /// As [`Stat::dropped_records`](crate::Stat::dropped_records). A crash alone can cause those, so
    /// they are no problem.
    pub dropped_records: u32,
}

/// One thing that is wrong with a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    name: Option<Vec<u8>>,
    object: Option<RawRef>,
    what: String,
}

impl Problem {
    /// The named object that it concerns, if it concerns one.
    pub fn name(&self) -> Option<&[u8]> {
        self.name.as_deref()
    }

    /// The unnamed object that it concerns, if it concerns one.
    pub fn object(&self) -> Option<RawRef> {
        self.object
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)
    }
}

impl Report {
    /// Whether nothing is wrong.
    pub fn is_sound(&self) -> bool {
        self.problems.is_empty()
    }

    pub(crate) fn add(&mut self, name: Option<&[u8]>, what: impl fmt::Display) {
        let (name, what) = (name.map(<[u8]>::to_vec), what.to_string());
        self.problems.push(Problem { name, object: None, what });
    }

    pub(crate) fn add_unnamed(&mut self, object: RawRef, what: impl fmt::Display) {
        self.problems.push(Problem { name: None, object: Some(object), what: what.to_string() });
    }

    /// Notes `outcome` if it is damage, and passes any other error on.
    pub(crate) fn note<T>(&mut self, name: Option<&[u8]>, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                self.add(name, error.damage());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

/// `progress` is told how many bytes of objects and tables are done.
pub(crate) fn check(store: &Transactions, progress: &mut dyn FnMut(u64)) -> Result<Report> {
    let (tx, superblock) = store.snapshot_with_totals()?;
    let mut report = Report { dropped_records: superblock.dropped, ..Report::default() };
    store.engine().home.forget_probes();
    check_copies(&store.engine().header, &mut report);
    let mut census = space::survey(tx.map().expect("it is a snapshot"), &superblock, &mut report)?;
    let mut done: u64 = 0;
    let mut advance = |bytes| {
        done = done.saturating_add(bytes);
        progress(done);
    };
    trees::walk(&tx, &mut census, &mut report, &mut advance)?;
    unnamed::verify(&tx, &mut census.tally, &mut report, &mut advance);

    // After other damage, totals that differ say nothing new.
    if report.is_sound() {
        census.report_leaks(&mut report);
        compare(&superblock.tally(), &census.tally, &mut report);
    }
    if report.is_sound() {
        unnamed::count_unreached(&tx, &mut report)?;
    }
    report.named_objects = census.tally.total(Counter::NamedObjects);
    report.unnamed_objects = census.tally.total(Counter::UnnamedObjects);
    report.unsummed_bytes = census.tally.total(Counter::UnsummedBytes);
    Ok(report)
}

fn check_copies(header: &Header, report: &mut Report) {
    let is_whole = |copy: &Superblock| copy.is_sealed() || copy.seal == REWRITING;
    for (index, which) in ["first", "second"].into_iter().enumerate() {
        // A writer in another process may be caught in the middle of the sector.
        if !(0..3).any(|_| is_whole(&header.copies().0[index])) {
            report.add(None, format_args!("the {which} copy of the header fails its checksum"));
        }
    }
}

fn compare(recorded: &Tally, found: &Tally, report: &mut Report) {
    for counter in Counter::ALL.into_iter().filter(|&counter| recorded[counter] != found[counter]) {
        let what = match counter {
            Counter::HeapBytes => "allocated bytes",
            Counter::NamedObjects => "named objects",
            Counter::NamedBytes => "bytes of named objects",
            Counter::UnnamedObjects => "unnamed objects",
            Counter::UnnamedBytes => "bytes of unnamed objects",
            Counter::UnsummedBytes => "bytes without a checksum",
        };
        let (recorded, found) = (recorded[counter], found[counter]);
        report
            .add(None, format_args!("the header counts {recorded} {what}, and there are {found}"));
    }
}
