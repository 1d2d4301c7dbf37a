//! The progress bar, and the messages that must get past it. It is drawn only on a terminal.

use std::fmt::Display;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use pvmem::{Error, ErrorKind, Result};

use crate::report;

/// A bar that counts bytes, up to `total` if that is known. Dropping it erases it.
pub fn bar(verb: &'static str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (
            ProgressBar::new(total),
            "{prefix} [{wide_bar}] {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{prefix} {bytes}, {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("both templates are valid");
    bar.with_style(style.progress_chars("=> "))
        .with_prefix(verb)
        .with_finish(ProgressFinish::AndClear)
}

/// Shows that work of unknown size goes on. Dropping it erases it.
pub fn spinner(verb: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {spinner} {elapsed}");
    let spinner = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
    spinner.enable_steady_tick(Duration::from_millis(200));
    spinner.with_prefix(verb).with_finish(ProgressFinish::AndClear)
}

/// Work on many files that carries on past those that fail.
pub struct Tally {
    /// Counts bytes.
    pub bar: ProgressBar,
    verb: &'static str,
    done: AtomicU64,
    failed: AtomicU64,
}

impl Tally {
    /// Starts work that `verb` names, such as "import".
    pub fn new(verb: &'static str, total_bytes: Option<u64>) -> Self {
        Self { bar: bar(verb, total_bytes), verb, done: 0.into(), failed: 0.into() }
    }

    /// Counts one file as done.
    pub fn done(&self) {
        self.done.fetch_add(1, Relaxed);
    }

    /// Reports something that the command leaves out by design.
    pub fn skip(&self, name: &[u8], why: impl Display) {
        let name = report::quoted(name);
        self.bar.suspend(|| report::warning(format_args!("skipped {name}: {why}")));
    }

    /// Reports something that should have been carried over, and makes [`Tally::finish`] fail.
    pub fn fail(&self, name: &[u8], why: impl Display) {
        self.fail_for(format_args!("cannot {} {}: {why}", self.verb, report::quoted(name)));
    }

    /// As [`Tally::fail`], for what has no one name.
    pub fn fail_for(&self, why: impl Display) {
        self.failed.fetch_add(1, Relaxed);
        self.bar.suspend(|| report::line(format_args!("error: {why}")));
    }

    /// Whether anything has failed so far.
    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed) > 0
    }

    /// Replaces the bar with a summary.
    pub fn finish(self) -> Result<()> {
        let size = HumanBytes(self.bar.position());
        self.bar.finish_and_clear();
        let (verb, done) = (self.verb, report::count(self.done.into_inner(), "file"));
        match self.failed.into_inner() {
            0 if self.bar.is_hidden() => {}
            0 => report::line(format_args!("{verb}ed {done}, {size}")),
            failed => {
                let summary = format!("the {verb} is incomplete: {done} {verb}ed, {failed} failed");
                return Err(Error::new(ErrorKind::Io, summary));
            }
        }
        Ok(())
    }
}
