//! The working copies of one store, and the undoing of a transaction's changes to them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pvmem::RawRef;

use super::base::{Base, BaseUpdate};
use super::memory::Memory;
use crate::args;
use crate::error::{Code, Result};
use crate::mutex::lock;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Object {
    Named(Arc<[u8]>),
    Unnamed(RawRef),
}

#[derive(Clone)]
pub struct WorkingCopy {
    pub memory: Arc<Memory>,
    pub base: Arc<Base>,
    pub object: Object,
    /// False from `nvmalloc` of a name until the first `nvcommit`. Until then `base` is empty.
    pub stored: bool,
}

impl WorkingCopy {
    /// A copy that holds `memory`, which the program has not changed yet. `base` is the same again.
    pub fn new(object: Object, [memory, base]: [Memory; 2], stored: bool) -> Self {
        Self { memory: Arc::new(memory), base: Base::new(base), object, stored }
    }
}

/// Its lock is never held while waiting for one of the engine's.
#[derive(Default)]
pub struct Copies {
    by_address: HashMap<usize, WorkingCopy>,
    by_object: HashMap<Object, usize>,
}

impl Copies {
    pub fn at(&self, address: usize) -> Result<&WorkingCopy> {
        self.by_address.get(&address).ok_or_else(|| match address {
            0 => args::null("object"),
            _ => Code::BadRef.because(format!(
                "{address:#x} is not the start of a working copy of this store, or was released"
            )),
        })
    }

    pub fn of(&self, object: &Object) -> Option<&WorkingCopy> {
        self.by_address.get(self.by_object.get(object)?)
    }

    /// Makes `copy` the working copy of its object, unless another thread was quicker.
    pub fn get_or_insert(&mut self, copy: WorkingCopy) -> Arc<Memory> {
        if let Some(earlier) = self.of(&copy.object) {
            return earlier.memory.clone();
        }
        let memory = copy.memory.clone();
        self.replace(memory.address(), Some(copy));
        memory
    }

    pub fn release(&mut self, address: usize) -> Result<Option<WorkingCopy>> {
        self.at(address)?;
        Ok(self.replace(address, None))
    }

    fn replace(&mut self, address: usize, new: Option<WorkingCopy>) -> Option<WorkingCopy> {
        let old = self.by_address.remove(&address);
        if let Some(old) = &old
            && self.by_object.get(&old.object) == Some(&address)
        {
            self.by_object.remove(&old.object);
        }
        if let Some(new) = new {
            self.by_object.insert(new.object.clone(), address);
            self.by_address.insert(address, new);
        }
        old
    }
}

/// Changes that one transaction made to [`Copies`]. Dropping it undoes them.
pub struct Undo {
    copies: &'static Mutex<Copies>,
    steps: Vec<Step>,
    updates: Vec<BaseUpdate>,
    /// Those that took their bytes from this transaction.
    bases: Vec<Arc<Base>>,
}

struct Step {
    address: usize,
    before: Option<WorkingCopy>,
    /// Holding the memory keeps its address from being given to another working copy.
    after: Option<Arc<Memory>>,
}

impl Undo {
    pub fn new(copies: &'static Mutex<Copies>) -> Self {
        Self { copies, steps: Vec::new(), updates: Vec::new(), bases: Vec::new() }
    }

    pub fn note_filled(&mut self, base: Arc<Base>) {
        self.bases.push(base);
    }

    pub fn add(&mut self, update: BaseUpdate) {
        self.updates.push(update);
    }

    pub fn set(&mut self, copy: WorkingCopy) {
        let (address, after) = (copy.memory.address(), Some(copy.memory.clone()));
        let before = lock(self.copies).replace(address, Some(copy));
        self.steps.push(Step { address, before, after });
    }

    pub fn remove(&mut self, address: usize) {
        let before = lock(self.copies).replace(address, None);
        self.steps.push(Step { address, before, after: None });
    }

    pub fn commit(mut self) {
        self.steps.clear();
        self.bases.clear();
        self.updates.drain(..).for_each(BaseUpdate::commit);
    }
}

/// How far an [`Undo`] had come.
#[derive(Clone, Copy, Default)]
pub struct UndoMark {
    steps: usize,
    updates: usize,
    bases: usize,
}

impl Drop for Undo {
    fn drop(&mut self) {
        self.rewind(UndoMark::default());
    }
}

impl Undo {
    pub fn mark(&self) -> UndoMark {
        UndoMark { steps: self.steps.len(), updates: self.updates.len(), bases: self.bases.len() }
    }

    /// Undoes the changes since `mark`.
    pub fn rewind(&mut self, mark: UndoMark) {
        self.updates.drain(mark.updates..).rev().for_each(drop);
        self.bases.drain(mark.bases..).for_each(|base| base.mark_dirty_read());
        for Step { address, before, after } in self.steps.drain(mark.steps..).rev() {
            let mut copies = lock(self.copies);
            // A copy that was released since the step stays released.
            if after.is_some() == copies.by_address.contains_key(&address) {
                copies.replace(address, before);
            }
        }
    }
}
