//! Copying a store into a new one: a backup, or a salvage of what is still whole.
//!
//! Unnamed objects keep their offsets, so references stay valid, and go in while the new store is
//! created. Named objects and pairs are then put one by one. The new store is marked unfinished until the end.

mod batch;
mod lenient;
mod named;
mod slabs;
mod tables;
mod unnamed;

use std::path::Path;

use self::batch::Batch;
use crate::engine::create::Template;
use crate::engine::open::{Config, create_copy};
use crate::engine::{close, commit};
use crate::format::class::MAX_SMALL;
use crate::format::geometry::ANCHOR;
use crate::format::node::{NODE, Node};
use crate::format::superblock::Superblock;
use crate::format::{Counter, Offset};
use crate::names::Entry;
use crate::names::roots::describer;
use crate::space::Map;
use crate::tx::Transactions;
use crate::view::Joined;
use crate::{Durability, Error, Logging, Report, Result, stat};

/// A store whose bytes do not change while it is copied.
struct Source<'a> {
    home: Map<'a>,
    joined: Joined,
    /// It is a snapshot of an open store, in which only the bytes of its objects hold still.
    is_live: bool,
    /// With the totals after every commit.
    superblock: Superblock,
}

impl Source<'_> {
    /// The bytes at `at`, if they are inside the store. A salvage sees zeros where the medium cannot
    /// read them, and a backup nothing.
    #[expect(unsafe_code)]
    fn bytes(&self, at: Offset, len: u64) -> Result<Option<&[u8]>> {
        let span = at.span(len);
        let is_inside = span.is_within(Offset(0).to(self.home.length()))
            && (!self.is_live || self.home.probe(span).is_ok());
        // SAFETY: the span is inside the store, which does not change while it is a source.
        is_inside.then(|| Ok(unsafe { &*self.home.locate(span, &self.joined)? })).transpose()
    }

    fn node(&self, at: Offset) -> Option<Node<'_>> {
        let sizes = (NODE..=u16::MAX.into()).step_by(NODE);
        let mut nodes = sizes.filter_map(|len| Node::parse(self.bytes(at, len as u64).ok()??));
        nodes.find(|node| node.is_sound(at))
    }

    fn entry(&self, at: Offset) -> Option<(Entry, &[u8])> {
        let listed = self.is_live.then(|| self.home.object_at(at).ok()?).flatten();
        let len = listed.map_or(self.home.length().0.checked_sub(at.0)?, |entry| entry.len);
        Entry::parse(at, self.bytes(at, len.min(MAX_SMALL)).ok()??)
    }

    /// Copies to `to`, and notes each loss in `report`. If `strict`, a loss is an error instead.
    fn copy(&self, to: &Path, config: &Config, strict: bool, report: &mut Report) -> Result<()> {
        // A feature that only writers must know may keep data where this release does not look.
        match self.superblock.check_features(true) {
            Err(newer) if strict => return Err(newer.in_store(self.home.medium.path())),
            Err(newer) => report.add(None, format_args!("{newer}, whose data is left out")),
            Ok(()) => {}
        }
        let unnamed = unnamed::find(self, report)?;
        let template = Template {
            geometry: self.home.geometry,
            seed: self.superblock.seed,
            unfinished: true,
            tally: unnamed.tally,
            allocations: &unnamed.allocations,
            ..Template::new(&config.tuning, 0)
        };
        let config = Config { expected_len: self.home.length().0, ..config.clone() };
        let engine = create_copy(to, &config, &template, &|medium| unnamed.write(self, medium));
        let engine = engine.map_err(|error| error.in_store(to))?;
        let copy = Transactions::new(engine.clone(), Durability::Buffered, Logging::Wal);
        engine.header.upgrade_at().inspect(|&at| engine.header.advance_upgrade(at, None));
        let mut batch = Batch::new(&copy);
        let outcome = unnamed.add_sums(self, &mut batch).and_then(|()| {
            named::copy(self, &mut batch, report)?;
            tables::copy(self, &mut batch, report)?;
            batch.commit()?;
            // The copy has the roots, whatever has become of the source's index.
            copy.read(|tx| {
                let mut describe = describer(tx);
                for (object, damage) in &unnamed.damage {
                    report.add_unnamed(*object, damage.clone().about(describe(*object)).damage());
                }
                Ok(())
            })?;
            self.compare_totals(&copy, strict, report)?;
            if strict && !report.is_sound() {
                return Err(refusal(report).in_store(self.home.medium.path()));
            }
            // Where that fails, the copy stays private.
            let _ = engine.home.medium.copy_permissions(&self.home.medium);
            commit::sync(&engine)?;
            engine.space.pages.set_max_size(self.superblock.max_size)?;
            engine.header.publish(|superblock| superblock.unfinished = 0)?;
            close::close(&engine)
        });
        if outcome.is_err() {
            engine.home.medium.remove_if_new();
        }
        outcome.map_err(|error| error.in_store(to))
    }

    fn compare_totals(&self, copy: &Transactions, strict: bool, report: &mut Report) -> Result<()> {
        use Counter::{NamedBytes, NamedObjects, UnnamedBytes, UnnamedObjects};
        let stat = stat::stat(copy)?;
        (report.tables, report.table_pairs) = (stat.tables, stat.table_pairs);
        (report.named_objects, report.unnamed_objects) = (stat.named_objects, stat.unnamed_objects);
        for (counters, copied, what) in [
            ([NamedObjects, NamedBytes], [stat.named_objects, stat.named_bytes], "named"),
            ([UnnamedObjects, UnnamedBytes], [stat.unnamed_objects, stat.unnamed_bytes], "unnamed"),
        ] {
            let totals @ [had, _] = counters.map(|counter| self.superblock.tally().total(counter));
            if let lost @ 1.. = had.saturating_sub(copied[0]) {
                report.add(None, format_args!("{lost} of {had} {what} objects are lost"));
            } else if strict && copied != totals {
                report
                    .add(None, format_args!("its {what} objects differ from its header's totals"));
            }
        }
        Ok(())
    }
}

/// Why a backup fails.
fn refusal(report: &Report) -> Error {
    const SHOWN: usize = 10;
    let mut causes = Vec::from_iter(report.problems.iter().take(SHOWN).map(ToString::to_string));
    if let more @ 1.. = report.problems.len().saturating_sub(SHOWN) {
        causes.push(format!("and {more} more, which a check lists"));
    }
    Error::damaged(causes.join("; "))
}

/// A copy runs on whatever medium its path is, so forcing the direct one does not apply to it.
pub(crate) fn config() -> Config {
    Config { force_pmem: false, ..Config::new() }
}

pub(crate) fn backup(store: &Transactions, to: &Path, config: &Config) -> Result<()> {
    let first = store.snapshot_with_totals()?;
    // An unlogged object has no versions, so no commit may change it during the copy.
    let stopped =
        store.engine().space.unlogged.may_exist().then(|| store.stop_writers()).transpose()?;
    let (tx, superblock) = if stopped.is_some() { store.snapshot_with_totals()? } else { first };
    let home = tx.map().expect("it is a snapshot");
    home.forget_probes();
    home.probe(ANCHOR)?;
    Source { home, joined: Joined::default(), is_live: true, superblock }.copy(
        to,
        config,
        true,
        &mut Report::default(),
    )
}

/// Copies all that is still whole in the damaged or truncated store at `from` to a new store at
/// `to`, even if its header or its index is damaged. `from` is only read.
///
/// The report counts what was copied, and its problems are what was lost or found damaged. A large
/// object keeps its whole blocks, and the report lists the others. If it is unnamed, those still read
/// as damaged. If it is named `NAME`, they are zeros in an object named `lost+found/NAME`.
///
/// References stay valid in the copy. Named objects and the leaves of tables are found without the
/// header, the index or the allocation tables. An unnamed object of over 3 KiB needs its allocation
/// table. Without the header, the commits that were only in the log are lost. If a named object is
/// damaged and keeps earlier versions, the newest whole one stands in for it.
///
/// Every whole leaf of a table is kept, even if the pages above it are damaged, and the report says
/// how many pairs each table lost. If a table's name and types are lost, its pairs go to a table of
/// bytes named `lost+found/` and 16 hexadecimal digits. Copy them from there into the typed table
/// through [`Table::raw`](crate::Table::raw).
pub fn salvage(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Report> {
    let (from, mut report) = (from.as_ref(), Report::default());
    let (home, superblock) =
        lenient::open(from, &mut report).map_err(|error| error.in_store(from))?;
    let (home, joined) = (Map::bare(&home), Joined::default());
    Source { home, joined, is_live: false, superblock }.copy(
        to.as_ref(),
        &config(),
        false,
        &mut report,
    )?;
    Ok(report)
}
