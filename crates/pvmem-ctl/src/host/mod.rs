//! Shares a budget of fast memory among QEMU guests.

mod config;
mod guest;
mod link;
mod policy;
mod qemu;
mod qmp;
mod state;

use std::fs::{self, File};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub use self::config::Config;
use self::guest::Guest;
use self::qemu::Process;
pub use self::state::{Row, State};
use crate::daemon::log;
use crate::signals::Signals;
use crate::system::lock_beside;

/// Runs until a signal. The guests then keep what they have.
pub fn run(config: &Config) -> Result<()> {
    Signals::block([libc::SIGPIPE]);
    let stop = Signals::block([libc::SIGTERM, libc::SIGINT, libc::SIGHUP]);
    let file = &config.state;
    let _lock = lock(file)?;
    let mut earlier = match file.exists() {
        true => {
            State::read(file).context("the state file is not this command's: remove it")?.guests
        }
        false => Vec::new(),
    };
    let mut guests = Vec::new();
    for (name, section) in &config.guests {
        // The file may have a new name for the guest, or for its socket.
        let is_named = |row: &Row| {
            row.name == *name
                && row.process.is_some_and(Process::is_running)
                && config.guests.values().all(|other| other.qmp != row.qmp)
        };
        let found = earlier.iter().position(|row| row.qmp == section.qmp || is_named(row));
        let recorded = found.map(|index| earlier.remove(index));
        guests.push(Guest::start(name, section, config, recorded.as_ref())?);
    }
    let mut unlisted: Vec<_> = earlier.into_iter().map(Row::unlisted).collect();
    state(config, &guests, &unlisted, true).write(file)?;
    log("ready");

    let mut failing = false;
    while stop.next(config.interval.0).is_none() {
        let now = Instant::now();
        let seen: Vec<_> = guests.iter_mut().map(|guest| guest.observe(now)).collect();
        // One that is listed again under other names is counted there.
        let pid = |row: &Row| row.process.map(|process| process.pid);
        unlisted.retain(|row| {
            row.process.is_some_and(Process::is_running)
                && guests.iter().all(|guest| pid(&guest.row) != pid(row))
        });
        let seen =
            [seen, unlisted.iter().map(|row| policy::Guest::fixed(row.held)).collect()].concat();
        let decisions = policy::decide(config.budget(), config.timeout.0, &seen);
        let orders: Vec<_> =
            guests.iter_mut().zip(decisions).map(|(guest, it)| guest.plan(it, now)).collect();
        // A grant is recorded before it is made. A full disk must not stop the sharing, but a
        // restart must not believe an older record.
        let written = state(config, &guests, &unlisted, true).write(file);
        if let (Err(error), false) = (&written, failing) {
            log(format_args!("warning: {error:#}"));
            _ = fs::remove_file(file);
        }
        failing = written.is_err();
        for (guest, order) in guests.iter().zip(orders) {
            order.map_or(Ok(()), |order| guest.send(order))?;
        }
    }
    state(config, &guests, &unlisted, false).write(file)
}

fn state(config: &Config, guests: &[Guest], unlisted: &[Row], running: bool) -> State {
    let guests: Vec<_> = guests.iter().map(|guest| &guest.row).chain(unlisted).cloned().collect();
    let taken = policy::sum(guests.iter().map(|row| row.held.max(row.min)));
    State { running, budget: config.budget(), free: config.budget().saturating_sub(taken), guests }
}

fn lock(state: &Path) -> Result<File> {
    let lock = fs::create_dir_all(state.with_file_name("")).and_then(|()| lock_beside(state));
    let lock = lock.with_context(|| format!("cannot open {}.lock", state.display()))?;
    ensure!(lock.try_lock().is_ok(), "another `pvmemctl host` is using {}", state.display());
    Ok(lock)
}
