//! Frees the unnamed objects that nothing leads to.

use crate::error::quoted;
use crate::inspect::reach::Reach;
use crate::tx::Transactions;
use crate::{Error, ErrorKind, RawRef, Result, memory};

/// The most objects that one transaction frees.
const BATCH: usize = 1 << 21;

/// Returns how many objects it freed.
pub(crate) fn sweep(store: &Transactions) -> Result<u64> {
    store.starter()?;
    let mut freed = 0;
    loop {
        // No writer can link an object between the search and the commit.
        let mut tx = store.stop_writers()?;
        let garbage = store.read(|snapshot| {
            let reach = Reach::find(snapshot)?;
            let unreached = reach.unreached(snapshot).take(BATCH);
            let garbage = memory::collect(unreached.map(|object| Ok(RawRef::to(&object))))?;
            match reach.untyped_root {
                Some(root) if !garbage.is_empty() => Err(unknown(root)),
                _ => Ok(garbage),
            }
        })?;
        garbage.iter().try_for_each(|&object| tx.free(object))?;
        tx.commit()?;
        freed += garbage.len() as u64;
        if garbage.len() < BATCH {
            return Ok(freed);
        }
    }
}

fn unknown(root: &[u8]) -> Error {
    let root = quoted(root);
    let message = format!(
        "cannot tell which objects are in use: the root {root} leads to bytes that no description covers"
    );
    Error::new(ErrorKind::Unsupported, message).with_help(
        "a root is described when a Rust program next calls `Tx::root`, and what a `RawRef` or a C \
         program leads to never is",
    )
}
