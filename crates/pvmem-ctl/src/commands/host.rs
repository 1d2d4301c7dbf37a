//! `pvmemctl host`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::host::{self, Config, Row, State};
use crate::text::{self, size};

/// Share a budget of fast memory among QEMU guests
///
/// Resizes each guest's virtio-mem device to the demand that its daemon reports, between its minimum
/// and its maximum. Stays in the foreground, and logs to standard error. SIGTERM, SIGINT or SIGHUP
/// stops it, and the guests keep what they have.
///
/// The sample file, share/pvmem/host.toml, explains every key. Each grant is written to the state
/// file before it is made, so a restarted host knows what an unreachable guest holds. One of which
/// there is no record counts for its maximum.
///
/// The host notes the process that listens on each socket. If the socket is then removed or
/// misspelt, or the guest is taken out of the file, the guest counts for its last known share until
/// that process ends. A guest whose process was never seen is taken to run for as long as it
/// reports.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The settings
    #[arg(long, global = true, value_name = "FILE", default_value = "/etc/pvmem/host.toml")]
    config: PathBuf,
    /// Only read the settings, and print them with every default filled in
    #[arg(long)]
    check: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what each guest wants and has
    ///
    /// A guest is `silent` if no valid new report has come for `timeout`. It is `overdue` if it has
    /// been above its target for twice that time, and it is then still asked to shrink. It is
    /// `unreachable` if QMP stalls, fails or sends garbage, if its device does not suit the file,
    /// or if its socket is missing though it runs. It is `down` if nothing listens on its socket
    /// and its QEMU has ended.
    ///
    /// The exit status is 1 if no host is running.
    Status {
        /// Print one JSON object, with sizes in bytes
        ///
        /// It has `budget`, `free` and `guests`. Each guest has `name`, `qmp`, `state`, `cause`,
        /// `min`, `max`, `demand`, `target`, `plugged`, `held` and `process`, with QEMU's `pid`.
        /// `held` is what it counts for: what it has plugged or may still plug, whichever is more.
        /// What is unknown is null.
        #[arg(long)]
        json: bool,
    },
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(!args.check || args.command.is_none(), "--check takes no subcommand");
    let config = Config::read(&args.config)?;
    match args.command {
        _ if args.check => text::print(toml::to_string(&config)?),
        Some(Command::Status { json }) => status(&config, json),
        None => host::run(&config),
    }
}

fn status(config: &Config, json: bool) -> Result<()> {
    const STOPPED: &str = "`pvmemctl host` is not running\nhelp: `systemctl start pvmem-host`";
    ensure!(config.state.try_exists().unwrap_or(true), STOPPED);
    let state = State::read(&config.state)?;
    // One that was killed could not say so.
    let age = config.state.metadata()?.modified()?.elapsed().unwrap_or_default();
    ensure!(state.running && age < config.timeout.0, STOPPED);
    let shown = json!({ "budget": state.budget, "free": state.free, "guests": state.guests });
    text::print(if json { format!("{shown:#}\n") } else { table(&state) })
}

fn table(state: &State) -> String {
    let line = |row: &Row| {
        let [min, max, demand, target, plugged] =
            [Some(row.min), Some(row.max), row.demand, row.target, row.plugged]
                .map(|bytes| bytes.map_or("-".into(), size));
        let cause = row.cause.as_ref().map_or(String::new(), |cause| format!(": {cause}"));
        [row.name.clone(), min, max, demand, target, plugged, format!("{}{cause}", row.state)]
    };
    let head = ["GUEST", "MIN", "MAX", "DEMAND", "TARGET", "PLUGGED", "STATE"].map(String::from);
    let rows: Vec<_> = [head].into_iter().chain(state.guests.iter().map(line)).collect();
    format!("{} of {} is free\n\n{}", size(state.free), size(state.budget), text::columns(&rows))
}
