//! Runs steps on a store, and notes what a crash at each moment may leave.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pvmem::{Durability, ErrorKind, Options, Result, Store, TxOptions};
use pvmem_media::Probe;
use pvmem_sim::{Chain, Cut, Recorder};

use crate::model::State;
use crate::plan::Step;
use crate::rig::{Outcome, sound};
use crate::snapshots::Snapshots;

/// The states that a crash may leave, oldest first.
#[derive(Clone)]
pub struct Allowed {
    states: Vec<State>,
    /// The oldest of them that is allowed if only the process dies.
    returned: usize,
    /// Whether the store must exist.
    pub created: bool,
}

impl Allowed {
    pub fn before_create() -> Self {
        Self { states: vec![State::default()], returned: 0, created: false }
    }

    pub fn exactly(state: State) -> Self {
        Self { states: vec![state], returned: 0, created: true }
    }

    /// After a power cut no commit is owed merely because it returned.
    pub fn after_power_cut(self) -> Self {
        Self { returned: 0, ..self }
    }

    /// Reads and checks `store`, which must be in one of the states.
    pub fn verify(&self, store: &Store) -> Outcome<State> {
        let found = State::of(store)?;
        let states = &self.states[self.returned..];
        if !states.contains(&found) {
            let differences: Vec<_> = states.iter().map(|state| found.difference(state)).collect();
            return Err(format!("the store is in no allowed state: {differences:#?}").into());
        }
        sound(store)?;
        Ok(found)
    }
}

pub struct Run {
    options: Options,
    path: PathBuf,
    snapshots: Snapshots,
    store: Option<Store>,
    /// The options without the probes.
    plain: Options,
    /// The shared handle whose turn it is not.
    other: Option<Store>,
    /// A read-only handle, and its snapshots.
    reader: Option<(Store, Snapshots)>,
    recorder: Arc<Recorder>,
    /// One entry for each acknowledgement, so that a cut's count is its index.
    history: Vec<Allowed>,
}

impl Run {
    /// Prepares to open `path`, which a crash has left in one of the `allowed` states.
    pub fn new(
        options: Options,
        path: &Path,
        allowed: Allowed,
        recorder: Recorder,
        mut probes: Vec<Arc<dyn Probe>>,
    ) -> Self {
        let recorder = Arc::new(recorder);
        probes.push(recorder.clone());
        let (plain, options) = (options.clone(), options.probe(Arc::new(Chain(probes))));
        Self {
            options,
            plain,
            path: path.to_owned(),
            snapshots: Snapshots::default(),
            store: None,
            other: None,
            reader: None,
            recorder,
            history: vec![allowed],
        }
    }

    pub fn store(&self) -> &Store {
        self.store.as_ref().expect("the store is open")
    }

    pub fn allowed(&self) -> &Allowed {
        self.history.last().unwrap()
    }

    fn promise(&mut self, change: impl FnOnce(&mut Allowed)) {
        let mut allowed = self.allowed().clone();
        change(&mut allowed);
        self.history.push(allowed);
        self.recorder.acknowledge();
    }

    fn promise_durable(&mut self) {
        self.promise(|allowed| *allowed = Allowed::exactly(allowed.states.pop().unwrap()));
    }

    pub fn open(&mut self) -> Result<()> {
        self.store = Some(self.options.clone().create(!self.allowed().created).open(&self.path)?);
        Ok(())
    }

    /// Opens and verifies the store. What recovery has shown may never be lost again.
    pub fn recover(&mut self) -> Outcome<State> {
        self.open()?;
        let state = self.allowed().verify(self.store())?;
        self.promise(|allowed| *allowed = Allowed::exactly(state.clone()));
        Ok(state)
    }

    pub fn close(&mut self) -> Result<()> {
        self.store.take().expect("the store is open").close()?;
        self.promise_durable();
        // Those of a closed handle still keep another that has the store to itself out.
        if self.other.is_none() { self.snapshots.close_all() } else { Ok(()) }
    }

    /// Runs a step that is a transaction, in a store that holds `before`.
    fn transact(&mut self, step: &Step, before: &State) -> Result<()> {
        let store = self.store.as_ref().expect("the store is open");
        transact_around(store, step, || self.snapshots.toggle_due(store, before))
    }

    pub fn step(&mut self, step: &Step) -> Result<()> {
        let before = self.allowed().states.last().unwrap().clone();
        match step {
            Step::Commit(actions, _, durability) => {
                self.promise(|allowed| {
                    let mut state = allowed.states.last().unwrap().clone();
                    actions.iter().for_each(|action| state.apply(action));
                    allowed.states.push(state);
                });
                self.transact(step, &before)?;
                match durability {
                    Durability::Durable => self.promise_durable(),
                    Durability::Relaxed => {}
                    _ => self.promise(|allowed| allowed.returned = allowed.states.len() - 1),
                }
            }
            Step::Abort(..) => self.transact(step, &before)?,
            Step::HandOver => {
                std::mem::swap(&mut self.store, &mut self.other);
                if self.store.is_none() {
                    self.open()?;
                }
            }
            Step::ToggleSnapshot(number) => {
                if let Some((reader, snapshots)) = &mut self.reader {
                    snapshots.toggle(*number, reader, &State::of(reader).map_err(broken)?)?;
                }
                self.snapshots.toggle(*number, self.store.as_ref().unwrap(), &before)?
            }
            Step::ToggleSnapshotMidway(number) => self.snapshots.due = Some(*number),
            Step::Sync => self.store().sync().map(|()| self.promise_durable())?,
            Step::ToggleReader => self.toggle_reader().map_err(broken)?,
            Step::Checkpoint => self.store().checkpoint().map(|()| self.promise_durable())?,
            Step::WriteLess(on) => self.store().set_savings(*on, None),
            Step::Reopen => self.close().and_then(|()| self.open())?,
        }
        // Each of the other handles has every commit that has returned.
        let Allowed { states, returned, .. } = self.allowed();
        for handle in self.other.iter().chain(self.reader.iter().map(|it| &it.0)) {
            let found = State::of(handle).map_err(broken)?;
            if !states[*returned..].contains(&found) {
                let difference = found.difference(states.last().unwrap());
                return Err(broken(format!("elsewhere: {difference}")));
            }
        }
        Ok(())
    }

    pub fn toggle_reader(&mut self) -> Outcome {
        if let Some((reader, mut snapshots)) = self.reader.take() {
            snapshots.close_all()?;
            return self.allowed().verify(&reader).map(drop);
        }
        let (reader, mut snapshots) =
            (self.plain.clone().read_only(true).open(&self.path)?, Snapshots::default());
        let state = self.allowed().verify(&reader).map_err(|e| format!("read-only: {e}"))?;
        snapshots.toggle(0, &reader, &state)?;
        self.reader = Some((reader, snapshots));
        Ok(())
    }

    /// Notes that the last commit was refused, and so must never appear.
    pub fn refused(&mut self) {
        self.promise(|allowed| drop(allowed.states.pop()));
    }

    pub fn forget_cuts(&self) {
        self.recorder.take_cuts();
    }

    /// Ends the run with a crash, and returns every cut up to it.
    pub fn crash(self) -> Vec<(Cut, Allowed)> {
        self.recorder.pause(true);
        let allowed = |cut: &Cut| self.history[cut.acknowledged() as usize].clone();
        let cuts = self.recorder.take_cuts();
        let allowed = Vec::from_iter(cuts.iter().map(allowed));
        cuts.into_iter().zip(allowed).collect()
    }
}

fn broken(why: impl ToString) -> pvmem::Error {
    pvmem::Error::new(ErrorKind::Damaged, why.to_string())
}

/// Runs a step that is a transaction.
pub fn transact(store: &Store, step: &Step) -> Result<()> {
    transact_around(store, step, || Ok(()))
}

fn transact_around(store: &Store, step: &Step, midway: impl FnOnce() -> Result<()>) -> Result<()> {
    let (actions, options) = match step {
        Step::Commit(actions, logging, durability) => {
            (actions, TxOptions::new().logging(*logging).durability(*durability))
        }
        Step::Abort(actions, logging) => (actions, TxOptions::new().logging(*logging)),
        _ => unreachable!("{step:?} is no transaction"),
    };
    let mut tx = store.begin(options)?;
    let (first, rest) = actions.split_at(actions.len().div_ceil(2));
    first.iter().try_for_each(|action| action.run(&mut tx))?;
    midway()?;
    rest.iter().try_for_each(|action| action.run(&mut tx))?;
    if matches!(step, Step::Commit(..)) { tx.commit() } else { Ok(()) }
}
