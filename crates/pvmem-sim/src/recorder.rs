//! The probe that follows a medium and records its cuts.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::thread::{self, ThreadId};

use super::mirror::Mirror;
use super::model::Model;
use super::page::{Cause, Stamp};
use super::{Cut, lock};
use pvmem_media::{Kind, Op, Probe, Site};

/// Records a [`Cut`] at each barrier of one file, through any number of opens.
///
/// What the file holds when it is first opened counts as durable.
#[derive(Default)]
pub struct Recorder {
    omitted: Option<Site>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    model: Option<Model>,
    file: Option<File>,
    mirror: Mirror,
    threads: HashMap<ThreadId, Thread>,
    acknowledged: u64,
    paused: bool,
    cuts: Vec<Cut>,
}

#[derive(Default)]
struct Thread {
    /// The lines that its next fence completes, and when each was flushed.
    flushes: Vec<(Range<u64>, Stamp)>,
    sync_began: Stamp,
}

impl Recorder {
    /// A recorder that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn resuming(model: Model) -> Self {
        Self { omitted: None, state: Mutex::new(State { model: Some(model), ..State::default() }) }
    }

    /// Behaves as if `site` had no flush or barrier. Its writes to a direct medium are plain stores.
    pub fn omit(self, site: Option<Site>) -> Self {
        Self { omitted: site, ..self }
    }

    /// Counts one more promise, such as a commit that returned. Each later cut carries the count.
    pub fn acknowledge(&self) {
        lock(&self.state).acknowledged += 1;
    }

    /// Stops, or starts again, recording a cut at each barrier. The medium is still followed.
    pub fn pause(&self, paused: bool) {
        lock(&self.state).paused = paused;
    }

    /// Hands over the cuts so far, in order, and last of all a cut at this moment.
    pub fn take_cuts(&self) -> Vec<Cut> {
        let mut state = lock(&self.state);
        let State { model, file, mirror, cuts, acknowledged, .. } = &mut *state;
        if let Some(model) = model {
            if let (Kind::Direct, Some(file)) = (model.kind, file) {
                // The store may be closed, and anything may have become of its file.
                mirror.shorten(file.metadata().expect(UNREADABLE).len());
                model.observe_stores(file, mirror).expect(UNREADABLE);
            }
            cuts.push(Cut { model: model.clone(), site: None, acknowledged: *acknowledged });
        }
        std::mem::take(cuts)
    }

    fn begin(&self, op: &Op) -> io::Result<()> {
        let mut state = lock(&self.state);
        let State { model: Some(model), file: Some(file), mirror, threads, .. } = &mut *state
        else {
            return Ok(());
        };
        match op {
            Op::Sync(_) => {
                threads.entry(thread::current().id()).or_default().sync_began = model.now
            }
            _ if model.kind == Kind::File => {}
            // These hide earlier plain stores, which may have reached the medium all the same.
            Op::Write(_, range) | Op::Punch(range) => model.observe(file, range, Cause::Store)?,
            Op::SetLen(len) => {
                mirror.shorten(*len);
                model.observe(file, &(*len..model.len()), Cause::Store)?
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&self, op: &Op) -> io::Result<()> {
        let mut state = lock(&self.state);
        let State { model, file, mirror, threads, acknowledged, paused, cuts } = &mut *state;
        let (Some(model), Some(file)) = (model, file) else { return Ok(()) };
        let thread = threads.entry(thread::current().id()).or_default();
        if let Op::Fence(site) | Op::Sync(site) | Op::SyncName(site) = op {
            if model.kind == Kind::Direct {
                model.observe_stores(file, mirror)?;
            }
            if !*paused {
                let acknowledged = *acknowledged;
                cuts.push(Cut { model: model.clone(), site: Some(*site), acknowledged });
            }
        }
        let kept = op.site().is_none() || op.site() != self.omitted;
        match op {
            Op::Write(_, range) if model.kind == Kind::File => {
                model.observe(file, range, Cause::Write)?;
                if range.end > model.len() {
                    model.set_len(range.end);
                }
            }
            Op::Write(_, range) | Op::Flush(_, range) => {
                model.observe(file, range, Cause::Store)?;
                if kept && !range.is_empty() {
                    thread.flushes.push((model.units(range), model.now));
                }
            }
            Op::Fence(_) if kept => {
                thread.flushes.drain(..).for_each(|(lines, flushed)| model.fence(&lines, flushed));
            }
            Op::Sync(_) if kept => model.sync(thread.sync_began),
            Op::SyncName(_) if kept => model.named = true,
            Op::SetLen(len) => {
                model.observe(file, &(*len..model.len()), Cause::Hole)?;
                model.set_len(*len);
                if model.kind == Kind::Direct {
                    mirror.set_len(file, *len)?;
                }
            }
            Op::Allocate(range) if range.end > model.len() => model.set_len(range.end),
            Op::Punch(range) => model.observe(file, range, Cause::Hole)?,
            Op::Fence(_) | Op::Sync(_) | Op::SyncName(_) | Op::Allocate(_) => {}
        }
        Ok(())
    }
}

/// Returning the error instead would pass it off as the medium's own.
const UNREADABLE: &str = "the simulator cannot read the store's file";

impl Probe for Recorder {
    fn attach(&self, file: &File, kind: Kind, created: bool) {
        let mut state = lock(&self.state);
        if created || state.model.is_none() {
            state.model = Some(Model::of(file, kind, !created).expect(UNREADABLE));
        }
        state.file = Some(file.try_clone().expect(UNREADABLE));
        state.mirror = Mirror::default();
        if kind == Kind::Direct {
            file.metadata().and_then(|it| state.mirror.set_len(file, it.len())).expect(UNREADABLE);
        }
    }

    fn before(&self, op: &Op) -> io::Result<()> {
        self.begin(op).expect(UNREADABLE);
        Ok(())
    }

    fn after(&self, op: &Op) {
        self.finish(op).expect(UNREADABLE);
    }
}
