//! Where a helper that fails jumps to, and which nested transaction a call ends.
//!
//! This is kept beside the transaction. It must follow the program's stack even when the transaction can
//! no longer be used, or a jump would go to a function that has returned.

use std::cell::{Cell, RefCell, RefMut};
use std::ffi::c_void;

use crate::error::{Code, Result};
use crate::handle::TxHandle;

/// Where `pvmem_try` jumps to, to leave the function that `pvmem_run` or `pvmem_atomic` runs.
#[derive(Clone, Copy)]
pub struct Escape {
    pub tx: TxHandle,
    pub to: *mut c_void,
    /// How many calls were in progress there. A jump must not leave any later one.
    pub calls: usize,
    /// The last handle that had been issued there.
    pub issued: TxHandle,
}

/// An open nested transaction.
struct Level {
    tx: TxHandle,
    /// It is numbered with its thread's transactions.
    number: TxHandle,
    /// Only a call that has its number ends it, or the end of one around it.
    is_owned: bool,
    /// The escape that its end goes back to.
    outer: Option<Escape>,
}

/// What it has is left over from an earlier transaction unless that has the present one's handle. So
/// ending a transaction costs nothing here.
#[derive(Default)]
pub struct Nesting {
    pub escape: Cell<Option<Escape>>,
    /// The innermost comes last.
    levels: RefCell<Vec<Level>>,
}

impl Nesting {
    fn levels(&self, tx: TxHandle) -> RefMut<'_, Vec<Level>> {
        let mut levels = self.levels.borrow_mut();
        if levels.first().is_some_and(|level| level.tx != tx) {
            *levels = Vec::new();
        }
        levels
    }

    pub fn push(&self, tx: TxHandle, number: TxHandle, is_owned: bool) {
        self.levels(tx).push(Level { tx, number, is_owned, outer: self.escape.get() });
    }

    /// How many levels are around the one that has `number`, or else around the innermost.
    pub fn depth_of(&self, tx: TxHandle, number: Option<TxHandle>) -> Result<usize> {
        let levels = self.levels(tx);
        let refusal = match (number, levels.last()) {
            (Some(number), _) => match levels.iter().rposition(|level| level.number == number) {
                Some(depth) => return Ok(depth),
                None => "that nested transaction has already ended",
            },
            (None, None) => "no nested transaction is open",
            (None, Some(Level { is_owned: true, .. })) => {
                "the innermost nested transaction is a function's, and ends when that returns"
            }
            (None, Some(_)) => return Ok(levels.len() - 1),
        };
        Err(Code::Invalid.because(refusal))
    }

    /// How many levels are around those whose number `is_later`, if there are any.
    pub fn depth_before(&self, tx: TxHandle, is_later: impl Fn(TxHandle) -> bool) -> Option<usize> {
        let levels = self.levels(tx);
        let later = levels.iter().rev().take_while(|level| is_later(level.number)).count();
        (later > 0).then(|| levels.len() - later)
    }

    /// Leaves `depth` levels, of more.
    pub fn pop_to(&self, depth: usize) {
        let mut levels = self.levels.borrow_mut();
        self.escape.set(levels[depth].outer);
        levels.truncate(depth);
    }
}
