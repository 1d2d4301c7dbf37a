//! Holds work to a rate.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Lost time is made up only this far, so that a stall is not followed by a long burst.
const SLACK: Duration = Duration::from_millis(100);

pub struct Pace {
    step: Duration,
    due: Instant,
}

impl Pace {
    pub fn per_second(rate: u32) -> Self {
        Self { step: Duration::from_secs(1) / rate, due: Instant::now() }
    }

    /// Waits until `steps` more are due.
    pub fn wait(&mut self, steps: u32) {
        let now = Instant::now();
        self.due = self.due.max(now - SLACK) + self.step * steps;
        sleep(self.due.saturating_duration_since(now));
    }
}
