//! Waiting for another process to let go of a store.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use pvmem::{ErrorKind, Result};

use crate::report;

/// A shorter wait is not worth a message.
pub const UNNOTICED: Duration = Duration::from_millis(200);

/// How long a command waits.
#[derive(Clone, Copy, clap::Args)]
pub struct Wait {
    /// Fail if another process keeps the store for this long; the default is `inf`, for no limit
    #[arg(long = "wait", value_name = "SECONDS", value_parser = parse_seconds)]
    pub limit: Option<Duration>,
}

impl Wait {
    pub fn most(self) -> Duration {
        self.limit.unwrap_or(Duration::MAX)
    }

    /// Repeats `attempt` for as long as it finds a store in use, and says so on a terminal.
    pub fn until_free<T>(self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let (start, mut must_tell) = (Instant::now(), io::stderr().is_terminal());
        loop {
            let error = match attempt() {
                Err(error) if error.kind() == ErrorKind::InUse => error,
                outcome => return outcome,
            };
            let waited = start.elapsed();
            if self.limit.is_some_and(|limit| waited >= limit) {
                return Err(error.with_help("without `--wait`, the command waits for it to finish"));
            }
            if waited >= UNNOTICED && std::mem::take(&mut must_tell) {
                report::line(format_args!("waiting: {error}"));
            }
            std::thread::sleep((waited / 4).clamp(Duration::from_millis(1), UNNOTICED / 10));
        }
    }
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds @ 0.0..=f64::INFINITY) => {
            Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        _ => Err("expected a number of seconds, such as 10, 0.5 or inf"),
    }
}
