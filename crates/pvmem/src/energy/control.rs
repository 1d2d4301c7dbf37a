//! Joins a store to its meter and its governor.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pvmem_media::Probe;

use super::governor::{Governor, Observation};
use super::meter::Instrument;
use super::policy::invalid;
use super::worth::{Spent, Worth};
use super::{Level, Policy, Reason, Status};
use crate::engine::Engine;
use crate::savings::{Knobs, Savings};
use crate::{Error, ErrorKind, Result};

/// One store's energy state. Transactions see its decisions as the engine's [`Knobs`].
pub(crate) struct Control(Mutex<State>);

#[derive(Default)]
struct State {
    policy: Policy,
    instrument: Option<Instrument>,
    governor: Governor,
    /// Why the governor last changed its level.
    cause: Reason,
    /// It may hold the store below the governor's level.
    worth: Worth,
    /// The application has chosen the level.
    is_stated: bool,
    status: Status,
}

impl Control {
    /// Checks `policy` and opens its meter, before the store is touched. `probe` is the one that the
    /// store is then opened with.
    pub(crate) fn new(policy: &Policy, probe: &mut Option<Arc<dyn Probe>>) -> Result<Arc<Self>> {
        policy.validate()?;
        let instrument = Instrument::open(policy, probe)?;
        let state = State { policy: policy.clone(), instrument, ..State::default() };
        Ok(Arc::new(Self(state.into())))
    }

    pub(crate) fn is_metered(&self) -> bool {
        self.lock().instrument.is_some()
    }

    /// If there is a meter, heeds a battery that is already low, and starts the governor.
    pub(crate) fn start(self: &Arc<Self>, engine: &Engine) -> Result<()> {
        let mut state = self.lock();
        let Some(percent) = state.instrument.as_ref().map(Instrument::percent) else {
            return Ok(());
        };
        let (control, knobs) = (self.clone(), engine.knobs.clone());
        state.govern(&knobs, Observation { percent, ..Observation::default() });
        knobs.count_commits();
        let no_thread = || Error::new(ErrorKind::Io, "cannot start the energy governor's thread");
        engine
            .timer
            .repeat(Arc::new(move || control.end_epoch(&knobs)))
            .then_some(())
            .ok_or_else(no_thread)
    }

    fn end_epoch(&self, knobs: &Knobs) {
        let mut state = self.lock();
        let Some(instrument) = &mut state.instrument else { return };
        // A meter that fails shows no shortage, so it cannot keep commits relaxed.
        let (commits, before) = (knobs.take_commits(), instrument.joules);
        let seen = instrument.read(commits > 0).unwrap_or_default();
        let joules = seen.watts.map_or(f64::NAN, |_| instrument.joules - before);
        state.status.epochs += 1;
        state.status.watts = seen.watts;
        if !state.is_stated {
            let level = state.status.level;
            state.worth.observe(level, Spent { joules, commits: commits as f64 });
            state.govern(knobs, seen);
        }
    }

    pub(crate) fn status(&self) -> Status {
        let state = self.lock();
        state.instrument.as_ref().map_or(state.status.clone(), |instrument| Status {
            meter: instrument.meter(),
            joules: instrument.joules,
            usage: instrument.usage(),
            ..state.status
        })
    }

    pub(crate) fn set_level(&self, knobs: &Knobs, level: Option<Level>) -> Result<()> {
        let mut state = self.lock();
        if let Some(level) = level.filter(|&level| level > state.policy.ceiling()) {
            let message = format!("the level {level} relaxes commits, which was not allowed");
            return Err(invalid(message)
                .with_help("open the store with an energy policy that allows relaxed commits"));
        }
        state.is_stated = level.is_some();
        if let Some(level) = level.or(state.instrument.is_none().then_some(Level::Acid)) {
            (state.governor, state.cause) = (Governor::at(level), Reason::Stated);
            state.switch(knobs, level, Reason::Stated);
        }
        Ok(())
    }

    pub(crate) fn set_budget(&self, watts: Option<f64>) -> Result<()> {
        let mut state = self.lock();
        state.policy.check_budget(watts)?;
        // What failed under a smaller budget may succeed under this one.
        let bound = |budget: Option<f64>| budget.unwrap_or(f64::INFINITY);
        if bound(watts) > bound(state.policy.budget) {
            state.governor = state.governor.forgiving();
        }
        state.policy.budget = watts;
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn govern(&mut self, knobs: &Knobs, seen: Observation) {
        let reason;
        (self.governor, reason) = self.governor.next(&self.policy, seen);
        self.cause = reason.unwrap_or(self.cause);
        let level = self.worth.allow(self.governor.level);
        let is_withdrawn = level < self.status.level.min(self.governor.level);
        self.switch(knobs, level, if is_withdrawn { Reason::NoSaving } else { self.cause });
    }

    fn switch(&mut self, knobs: &Knobs, level: Level, reason: Reason) {
        if level == self.status.level {
            return;
        }
        let relax_over = match level {
            Level::Acid | Level::EapAcid => None,
            Level::AciRdLarge => Some(self.policy.large),
            Level::AciRd => Some(0),
        };
        knobs.set(Savings { write_less: level > Level::Acid, relax_over });
        self.status = Status { level, reason, switches: self.status.switches + 1, ..self.status };
    }
}
