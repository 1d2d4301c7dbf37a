//! The `pvmem` command. It is a library only so that its man pages and completions can be
//! generated from [`Cli`]; programs should use the `pvmem` crate.

mod commands;
mod dump_format;
mod file_id;
mod input;
mod mode;
mod output;
mod pax_time;
mod progress;
mod report;
mod store;
mod table;
mod tree;
mod wait;

use std::process::ExitCode;

use clap::Parser;

/// Keep named objects and tables in a crash-safe store: one file, or persistent memory
#[derive(Parser)]
#[command(name = "pvmem", version, max_term_width = 100, after_long_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const AFTER_HELP: &str = "\
A name has 1 to 4,096 bytes, any but NUL. Put -- before one that starts with a hyphen.

A change is durable when the command succeeds. A command that only reads works beside any writer. One \
that writes takes its turn among shared writers, and waits for a program that has the store to itself.

The exit status is 0 on success, perhaps with warnings, 1 on failure and 2 for a wrong command line. \
After a failure nothing that was stored has changed, except for the files that an import had \
committed. If the reader of its output goes away, the command ends by SIGPIPE with no message. A file \
size limit (ulimit -f) is reported as a full store. Progress bars and summaries appear only when \
standard error is a terminal.

PVMEM_FORCE_PMEM=1 treats a store on tmpfs or on any DAX device as persistent memory. It is \
refused on a disk's file system.";

/// Runs the process's command line.
pub fn main() -> ExitCode {
    // SAFETY: neither call installs a handler, so no code of ours runs in a signal's context.
    unsafe {
        // A closed pipe ends the command without a message, as it does any Unix filter.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        // A write past `ulimit -f` then fails like one to a full disk.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report::error(&error);
            ExitCode::FAILURE
        }
    }
}
