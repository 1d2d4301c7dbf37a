//! The daemon: one loop, which gives each duty that the file names a turn at every interval.
//!
//! A duty is a directory with three parts: its section of the file; a policy, which is a pure
//! function from observations to decisions; and the code that observes and acts.

mod config;
mod damon;
mod guest;
pub mod lending;
mod metrics;
pub mod setting;
mod swap;
pub mod tier;
mod values;
mod worker;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::Result;
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use self::config::Config;
use self::metrics::{Metrics, MetricsFile};
pub use self::values::{Size, Time};
use crate::signals::Signals;

/// Dropping a duty restores the kernel's settings that it changed.
trait Duty {
    /// Observes, decides and acts, once. An error stops the daemon.
    fn turn(&mut self) -> Result<()>;

    /// Winds up, when the daemon is told to stop.
    fn stop(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether a thread of its own does all the work, so that a turn only looks in on that.
    fn runs_itself(&self) -> bool {
        false
    }

    /// Reports what it last saw.
    fn metrics(&self, _out: &mut Metrics) {}
}

pub fn log(message: impl Display) {
    _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// Fails where [`run`] would for want of a device, a node or a directory. It changes nothing.
pub fn check(config: &Config) -> Result<()> {
    config.metrics.as_deref().map_or(Ok(()), metrics::check)?;
    let lends = if_it_can_lend(config, |section| lending::Site::find(section, false))?.is_some();
    if let Some(section) = &config.swap {
        crate::device::open(&section.device, false)?;
    }
    if let Some(section) = &config.tier {
        tier::check(section, lends)?;
    }
    config.guest.as_ref().map_or(Ok(()), guest::check)
}

fn if_it_can_lend<T>(
    config: &Config,
    start: impl FnOnce(&lending::Section) -> Result<T>,
) -> Result<Option<T>> {
    match config.lending.as_ref().map(start).transpose() {
        // Nobody asked for it, and a pool that cannot lend can still swap.
        Err(error) if config.assumed && error.is::<lending::CannotLend>() => {
            log(format_args!("warning: {error}"));
            Ok(None)
        }
        outcome => outcome,
    }
}

/// Runs until a signal or an error.
pub fn run(config: &Config) -> Result<()> {
    // A log that nobody reads any more must not end the daemon.
    Signals::block([libc::SIGPIPE]);
    let stop = Signals::block([libc::SIGTERM, libc::SIGINT, libc::SIGHUP]);
    // Performance events take a descriptor for each processor, and for each cgroup too.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    damon::recover();
    let mut duties: Vec<Box<dyn Duty>> = Vec::new();
    config.metrics.as_deref().map_or(Ok(()), metrics::check)?;
    let lender = if_it_can_lend(config, lending::Lender::start)?;
    let lends = lender.is_some();
    if let Some(mut lender) = lender {
        // The other duties look for the node that this makes.
        lender.turn()?;
        duties.push(Box::new(lender));
    }
    if let Some(section) = &config.swap {
        duties.push(Box::new(swap::Swapper::start(section)?));
    }
    // The bytes of fast memory that the host is about to unplug, which are not to be filled.
    let leaving = Arc::new(AtomicU64::new(0));
    if let Some(section) = &config.tier {
        duties.push(Box::new(tier::Tier::start(section, lends, leaving.clone())?));
    }
    if let Some(section) = &config.guest {
        duties.push(Box::new(guest::Reporter::start(section, leaving)?));
    }
    // The daemon is needed most when memory is short, so it must not wait for its own pages.
    if let Err(error) =
        mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT)
    {
        log(format_args!("warning: cannot lock the daemon in memory: {error}"));
    }
    duties.iter_mut().try_for_each(|duty| duty.turn())?;
    let create = |file| MetricsFile::create(file, &duties);
    let mut metrics = config.metrics.as_deref().map(create).transpose()?;
    log("ready");
    let idle = duties.iter().all(|duty| duty.runs_itself());
    let interval = if idle { config.interval.0.max(metrics::PERIOD) } else { config.interval.0 };
    while stop.next(interval).is_none() {
        duties.iter_mut().try_for_each(|duty| duty.turn())?;
        if let Some(metrics) = &mut metrics {
            metrics.refresh(&duties);
        }
    }
    // The host takes a silent guest's fast memory, so that guest needs all that is lent.
    if config.guest.is_some() {
        return Ok(());
    }
    // The later duties use what the first one lends.
    duties.into_iter().rev().try_for_each(|mut duty| duty.stop())
}
