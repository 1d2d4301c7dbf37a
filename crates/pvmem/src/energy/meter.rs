//! The three meters behind one reading.

use std::sync::Arc;
use std::time::Instant;

use pvmem_media::Probe;

use super::battery::Batteries;
use super::governor::Observation;
use super::model::Counter;
use super::rapl::Rapl;
use super::{Costs, Policy, Usage};
use crate::Result;

/// What measures a store's energy. Each sees a different whole, so a budget belongs to its meter.
///
/// The battery is read from `/sys/class/power_supply`, and RAPL from `energy_uj` under
/// `/sys/class/powercap/intel-rapl`. A meter that is absent or unreadable fails the open, and the
/// error names the file. One that fails later shows no shortage, so the store returns to
/// [`Level::Acid`](super::Level::Acid). A meter wakes the store's thread once an epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Meter {
    /// Nothing: only the application changes the level, and no thread is needed.
    #[default]
    None,
    /// The first of the battery, RAPL and the model that this process can read.
    Auto,
    /// The processor packages and their memory, from their own counters. Most systems let only root
    /// read them.
    Rapl,
    /// The whole machine while it runs on its battery, and the charge that is left.
    Battery,
    /// This process's processor time and this store's writes, at the policy's [`Costs`].
    Model,
}

pub(super) struct Instrument {
    source: Source,
    /// When the last reading that succeeded was taken.
    since: Instant,
    /// Since the open.
    pub joules: f64,
}

enum Source {
    Rapl(Rapl),
    Battery(Batteries),
    Model { counter: Arc<Counter>, costs: Costs, last: Usage },
}

impl Instrument {
    /// Opens the policy's meter. The model puts itself in front of `probe`.
    pub(super) fn open(
        policy: &Policy,
        probe: &mut Option<Arc<dyn Probe>>,
    ) -> Result<Option<Self>> {
        let rapl = || Rapl::open(&policy.sysfs).map(Source::Rapl);
        let battery = || Batteries::open(&policy.sysfs).map(Source::Battery);
        let mut model = || {
            let counter = Arc::new(Counter::new(probe.take()));
            *probe = Some(counter.clone());
            Source::Model { counter, costs: policy.costs, last: Usage::default() }
        };
        let source = match policy.meter {
            Meter::None => return Ok(None),
            Meter::Auto => battery().or_else(|_| rapl()).unwrap_or_else(|_| model()),
            Meter::Rapl => rapl()?,
            Meter::Battery => battery()?,
            Meter::Model => model(),
        };
        Ok(Some(Self { source, since: Instant::now(), joules: 0.0 }))
    }

    pub(super) fn meter(&self) -> Meter {
        match self.source {
            Source::Rapl(_) => Meter::Rapl,
            Source::Battery(_) => Meter::Battery,
            Source::Model { .. } => Meter::Model,
        }
    }

    pub(super) fn usage(&self) -> Usage {
        match &self.source {
            Source::Model { counter, .. } => counter.usage(),
            _ => Usage::default(),
        }
    }

    /// What is left in a battery that is discharging.
    pub(super) fn percent(&self) -> Option<f64> {
        match &self.source {
            Source::Battery(batteries) => batteries.drain().ok()?.percent,
            _ => None,
        }
    }

    /// The epoch that ends now.
    pub(super) fn read(&mut self, busy: bool) -> Result<Observation> {
        let now = Instant::now();
        let seconds = (now - self.since).as_secs_f64().max(1e-9);
        let (watts, percent) = match &mut self.source {
            Source::Rapl(rapl) => (Some(rapl.joules()? / seconds), None),
            Source::Battery(batteries) => batteries.drain().map(|d| (d.watts, d.percent))?,
            Source::Model { counter, costs, last } => {
                let earlier = std::mem::replace(last, counter.usage());
                (Some(costs.joules(*last - earlier) / seconds), None)
            }
        };
        self.since = now;
        self.joules += watts.unwrap_or(0.0) * seconds;
        Ok(Observation { watts, percent, busy })
    }
}
