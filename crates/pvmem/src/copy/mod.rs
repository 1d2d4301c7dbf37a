//! Copying a store into a new one: a backup, or a salvage of what is still whole.
//!
//! Unnamed objects keep their offsets, so references stay valid, and go in while the new store is
//! created. Named objects are then put one by one. The new store is marked unfinished until the end.

mod lenient;
mod named;
mod slabs;
mod unnamed;

use std::path::Path;

use crate::engine::{Engine, Template};
use crate::format::Counter;
use crate::format::superblock::Superblock;
use crate::view::{Joined, View};
use crate::{Durability, Error, Options, Report, Result, Store};

/// A store whose bytes do not change while it is copied.
struct Source<'a> {
    home: View<'a>,
    joined: Joined,
    /// It is a snapshot of an open store, in which only the bytes of its objects hold still.
    is_live: bool,
    /// With the totals after every commit.
    superblock: Superblock,
}

impl Source<'_> {
    /// Copies to `to`, and notes each loss in `report`. If `strict`, a loss is an error instead.
    fn copy(&self, to: &Path, options: &Options, strict: bool, report: &mut Report) -> Result<()> {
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
            ..Template::new(&options.tuning, 0)
        };
        let fill = |medium: &_| unnamed.write(self, medium);
        let mut options = options.clone().durability(Durability::Buffered);
        options.expected_len = self.home.length().0;
        let engine = Engine::create_copy(to, &options, &template, &fill);
        let copy = Store::new(engine.map_err(|error| error.in_store(to))?, &options);

        let engine = copy.engine.clone();
        let outcome = named::copy(self, &copy, report).and_then(|()| {
            self.compare_totals(&copy, strict, report)?;
            if let Some(problem) = report.problems.first().filter(|_| strict) {
                return Err(Error::damaged(problem).in_store(self.home.medium.path()));
            }
            // Where that fails, the copy stays private.
            let _ = engine.home.medium.copy_permissions(&self.home.medium);
            copy.sync()?;
            engine.finish_copy(self.superblock.max_size)?;
            copy.close()
        });
        if outcome.is_err() {
            engine.home.medium.remove_if_new();
        }
        outcome.map_err(|error| error.in_store(to))
    }

    fn compare_totals(&self, copy: &Store, strict: bool, report: &mut Report) -> Result<()> {
        use Counter::{NamedBytes, NamedObjects, UnnamedBytes, UnnamedObjects};
        let stat = copy.stat()?;
        (report.named_objects, report.unnamed_objects) = (stat.named_objects, stat.unnamed_objects);
        for (counters, copied, what) in [
            ([NamedObjects, NamedBytes], [stat.named_objects, stat.named_bytes], "named"),
            ([UnnamedObjects, UnnamedBytes], [stat.unnamed_objects, stat.unnamed_bytes], "unnamed"),
        ] {
            let totals @ [had, _] = counters.map(|counter| self.superblock.tally.total(counter));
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

/// A copy runs on whatever medium its path is, so forcing the direct one does not apply to it.
fn copy_options() -> Options {
    Options { force_pmem: false, ..Options::new() }
}

impl Store {
    /// Copies the store, as it is at one moment, to a new store at `to`. The copy is verified and
    /// durable, opens on any medium, and keeps references, versions, times and the file's
    /// permissions, less those of a group that it cannot be given. A path that holds anything is
    /// refused.
    ///
    /// It reads a snapshot, so writers go on meanwhile, unless the C library has made unlogged
    /// objects in the store.
    pub fn backup(&self, to: impl AsRef<Path>) -> Result<()> {
        self.backup_with(to.as_ref(), &copy_options())
    }

    /// As [`backup`](Store::backup), opening the copy with `options`.
    #[doc(hidden)]
    pub fn backup_with(&self, to: &Path, options: &Options) -> Result<()> {
        let snapshot = || self.snapshot_with_totals().map_err(|error| self.named(error));
        let first = snapshot()?;
        // An unlogged object has no versions, so no commit may change it during the copy.
        let stopped = self.engine.unlogged.may_exist().then(|| self.stop_writers()).transpose()?;
        let (tx, superblock) = if stopped.is_some() { snapshot()? } else { first };
        let home = tx.view().expect("it is a snapshot");
        let source = Source { home, joined: Joined::default(), is_live: true, superblock };
        source.copy(to, options, true, &mut Report::default())
    }
}

/// Copies all that is still whole in the damaged or truncated store at `from` to a new store at
/// `to`, even if its header or its index is damaged. `from` is only read.
///
/// The report counts what was copied, and its problems are what was lost or found damaged. Unnamed
/// objects carry no checksum, so their bytes are copied as they are.
pub fn salvage(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Report> {
    let (from, mut report) = (from.as_ref(), Report::default());
    let (home, superblock) =
        lenient::open(from, &mut report).map_err(|error| error.in_store(from))?;
    let (home, joined) = (View::bare(&home), Joined::default());
    Source { home, joined, is_live: false, superblock }.copy(
        to.as_ref(),
        &copy_options(),
        false,
        &mut report,
    )?;
    Ok(report)
}
