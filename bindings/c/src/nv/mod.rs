//! The pVM paper's calls on working copies, on top of transactions.

mod changes;

use std::ops::Range;
use std::sync::Arc;

use pvmem::{Durability, RawRef, TxOptions};

use crate::error::{Code, Error, Result, quoted};
use crate::handle::StoreHandle;
use crate::lookup::slots;
use crate::mutex::lock;
use crate::transaction::Transaction;
use crate::working_copy::{Copies, Memory, Object, WorkingCopy};

/// Runs `body` in this thread's transaction, or else in one of its own, until it has no conflict.
pub fn run<T>(
    store: StoreHandle,
    options: TxOptions,
    mut body: impl FnMut(&mut Transaction) -> Result<T>,
) -> Result<T> {
    slots().join(store, &mut body).unwrap_or_else(|| run_alone(store, options, body))
}

/// As [`run`], for a `body` that fills a working copy. All threads share that, so it gets the latest
/// bytes, under their lock, and never a snapshot's.
pub fn fill<T>(
    store: StoreHandle,
    mut body: impl FnMut(&mut Transaction) -> Result<T>,
) -> Result<T> {
    // Being relaxed, the transaction syncs no earlier commit.
    let options = TxOptions::new().durability(Durability::Relaxed);
    slots().join_writer(store, &mut body).unwrap_or_else(|| run_alone(store, options, body))
}

fn run_alone<T>(
    store: StoreHandle,
    options: TxOptions,
    mut body: impl FnMut(&mut Transaction) -> Result<T>,
) -> Result<T> {
    loop {
        let result = Transaction::begin(slots().guard(store)?, options).and_then(|mut tx| {
            let value = body(&mut tx)?;
            tx.commit().map(|()| value)
        });
        if !result.as_ref().is_err_and(|error| error.code() == Code::Conflict) {
            return result;
        }
    }
}

/// A copy would not follow the commits of other processes.
fn check_unshared(tx: &Transaction) -> Result<()> {
    let refusal =
        || Code::Unsupported.because("a store that is open as shared cannot have working copies");
    if tx.store().engine.is_shared() { Err(refusal()) } else { Ok(()) }
}

fn find(tx: &Transaction, address: usize) -> Result<WorkingCopy> {
    lock(&tx.store().copies).at(address).cloned()
}

/// Fails if `name` is an object's, or is about to be.
fn unused_name(tx: &Transaction, name: &[u8]) -> Result<Object> {
    let object = Object::Named(name.into());
    let owner = if tx.engine.metadata(name)?.is_some() {
        "an object"
    } else if lock(&tx.store().copies).of(&object).is_some() {
        "a working copy"
    } else {
        return Ok(object);
    };
    Err(Code::Exists.because(format!("there is already {owner} named {}", quoted(name))))
}

pub fn create_named(tx: &mut Transaction, name: &[u8], len: usize) -> Result<Arc<Memory>> {
    check_unshared(tx)?;
    let object = unused_name(tx, name)?;
    let copy = WorkingCopy::new(object, [Memory::zeroed(len)?, Memory::zeroed(0)?], false);
    tx.undo().set(copy.clone());
    Ok(copy.memory)
}

pub fn create_unnamed(tx: &mut Transaction, len: usize) -> Result<Arc<Memory>> {
    check_unshared(tx)?;
    let zeros = [Memory::zeroed(len)?, Memory::zeroed(len)?];
    let copy = WorkingCopy::new(Object::Unnamed(tx.engine.alloc(len)?), zeros, true);
    tx.undo().set(copy.clone());
    Ok(copy.memory)
}

pub fn read(tx: &mut Transaction, name: &[u8]) -> Result<Arc<Memory>> {
    check_unshared(tx)?;
    let object = Object::Named(name.into());
    let exists = tx.engine.metadata(name)?.is_some();
    let existing = lock(&tx.store().copies).of(&object).cloned();
    if let Some(copy) = existing.filter(|copy| exists || !copy.stored) {
        return Ok(copy.memory);
    }
    let pinned = Arc::new(tx.engine.pin(name)?.ok_or_else(|| Error::no_object(name))?);
    Ok(register(tx, object, [Memory::of_pinned(&pinned)?, Memory::of_pinned(&pinned)?]))
}

fn register(tx: &mut Transaction, object: Object, twice: [Memory; 2]) -> Arc<Memory> {
    let copy = WorkingCopy::new(object, twice, true);
    tx.undo().note_filled(copy.base.clone());
    lock(&tx.store().copies).get_or_insert(copy)
}

pub fn follow(tx: &mut Transaction, link: RawRef) -> Result<Arc<Memory>> {
    check_unshared(tx)?;
    let (object, len) = (Object::Unnamed(link), tx.engine.size_of(link)?);
    if let Some(copy) = lock(&tx.store().copies).of(&object) {
        return Ok(copy.memory.clone());
    }
    let bytes = tx.load(link, 0..len)?;
    let twice = [Memory::copy_of(bytes)?, Memory::copy_of(bytes)?];
    Ok(register(tx, object, twice))
}

/// Commits what the program has changed in `range` of a working copy, or else in all of it.
///
/// A change that clashes with another writer's is a conflict the first time. Running it again
/// unchanged cannot help, so then it gets a code that ends the program's loop of retries.
pub fn commit(store: StoreHandle, address: usize, range: Option<Range<usize>>) -> Result<()> {
    let mut is_first_clash = false;
    let outcome = run(store, TxOptions::new(), |tx| {
        let copy = find(tx, address)?;
        let outcome = commit_range(tx, &copy, range.clone().unwrap_or(0..copy.memory.len()));
        let is_clash = outcome.as_ref().is_err_and(|error| error.code() == Code::Stale);
        is_first_clash = is_clash && copy.base.note_refusal();
        outcome
    });
    outcome.map_err(|error| if is_first_clash { error.with_code(Code::Conflict) } else { error })
}

fn commit_range(tx: &mut Transaction, copy: &WorkingCopy, range: Range<usize>) -> Result<()> {
    let len = copy.memory.len();
    if range.end > len {
        return Err(Code::Range
            .because(format!("the range {range:?} is past the end of a {len}-byte working copy")));
    }
    match &copy.object {
        Object::Unnamed(link) => changes::commit_unnamed(tx, *link, copy, range),
        Object::Named(name) if copy.stored => changes::commit_named(tx, name, copy, range),
        Object::Named(name) => changes::commit_new(tx, name, copy, range),
    }
}

pub fn revert(tx: &mut Transaction, address: usize) -> Result<()> {
    let WorkingCopy { memory, base, object, stored: has_base } = find(tx, address)?;
    let stored = match &object {
        Object::Unnamed(link) => tx.load(*link, 0..memory.len())?,
        Object::Named(name) => changes::stored(tx, name, &memory)?,
    };
    memory.assign(0, stored);
    if has_base {
        base.reset(stored);
        tx.undo().note_filled(base);
    }
    Ok(())
}

pub fn link(copies: &Copies, address: usize) -> Result<RawRef> {
    match &copies.at(address)?.object {
        Object::Unnamed(link) => Ok(*link),
        Object::Named(name) => Err(Code::Invalid.because(format!(
            "{} is a named object, and has no link; store its name instead",
            quoted(name)
        ))),
    }
}

pub fn rename(tx: &mut Transaction, address: usize, to: &[u8]) -> Result<()> {
    let copy = find(tx, address)?;
    let Object::Named(from) = &copy.object else {
        return Err(Code::Invalid.because("an unnamed object cannot be renamed"));
    };
    if **from != *to {
        let object = unused_name(tx, to)?;
        if copy.stored {
            tx.engine.rename_new(from, to)?;
        }
        tx.undo().set(WorkingCopy { object, ..copy });
    }
    Ok(())
}

pub fn delete(tx: &mut Transaction, address: usize) -> Result<()> {
    let copy = find(tx, address)?;
    match &copy.object {
        Object::Unnamed(link) => tx.free(*link)?,
        Object::Named(name) if copy.stored && !tx.engine.delete(name)? => {
            return Err(Error::no_object(name));
        }
        Object::Named(_) => {}
    }
    tx.undo().remove(address);
    Ok(())
}
