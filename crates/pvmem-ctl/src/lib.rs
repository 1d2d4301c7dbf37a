//! The `pvmemctl` command. It is a library only so that its man pages and completions can be
//! generated from [`Cli`].

mod accounts;
mod commands;
mod daemon;
mod device;
mod host;
mod installed;
mod namespace;
mod page;
mod rescue;
mod signals;
mod swap;
mod system;
mod text;

use std::process::ExitCode;

use clap::Parser;

/// Manage persistent memory as pools of the pvmem kernel module
#[derive(Parser)]
#[command(name = "pvmemctl", version, max_term_width = 100, after_long_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const AFTER_HELP: &str = "\
The exit status is 0 on success, 1 on failure and 2 for a wrong command line.

A SIZE has a binary suffix, as in 512M or 20G. With none it is bytes, and either 0 or at least 4096. A \
share is a percentage, as in 25%.";

/// Runs the process's command line.
pub fn main() -> ExitCode {
    // SAFETY: it installs no handler. A closed pipe then ends the command, as it does any filter.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // A way out is the message's last line, and starts with "help:".
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
