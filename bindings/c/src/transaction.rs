//! The engine's transaction, with what the debug mode, the working copies and cursors add to it.

use std::borrow::Cow;
use std::marker::PhantomPinned;
use std::ops::Range;

use pvmem::__shared::concat;
use pvmem::table::RawTable;
use pvmem::{RawRef, Tx, TxOptions};

use crate::debug::Guards;
use crate::error::{Code, Result};
use crate::handle::CursorHandle;
use crate::stores::{Store, StoreGuard};
use crate::tables::{CursorIndex, Step, Tables};
use crate::working_copy::{Undo, UndoMark};

/// What a `pvmem_tx *` stands for. The fields drop in order: working copies are put back while the
/// engine still holds its locks, and the store is released last.
pub struct Transaction {
    undo: Option<Box<Undo>>,
    guards: Option<Box<Guards>>,
    tables: Option<Box<Tables>>,
    nested: Option<Box<Nested>>,
    /// Its tables are changed only through [`Transaction::tables`].
    pub engine: Tx<'static>,
    store_guard: StoreGuard,
    /// Covers the address of every byte of a named object or a table that has been handed out.
    borrowed: Range<usize>,
    /// Cursors point to `engine`, so a `&mut` to this is not the only way to it.
    _pinned: PhantomPinned,
}

/// What the working copies go back to with each nested transaction. The innermost comes last.
#[derive(Default)]
struct Nested(Vec<UndoMark>);

/// Which bytes of a named object.
pub enum Which {
    All,
    Version(u64),
    Range(Range<usize>),
}

impl Transaction {
    #[inline(always)]
    pub fn begin(store_guard: StoreGuard, options: TxOptions) -> Result<Self> {
        // SAFETY: `engine` drops before `store_guard`.
        let store = unsafe { store_guard.unbounded() };
        let engine = store.engine.begin(options)?;
        let (guards, borrowed) =
            (store.debug.then(Box::default), Range { start: usize::MAX, end: 0 });
        let _pinned = PhantomPinned;
        Ok(Self {
            undo: None,
            guards,
            tables: None,
            nested: None,
            engine,
            store_guard,
            borrowed,
            _pinned,
        })
    }

    pub fn store(&self) -> &Store {
        self.store_guard.store()
    }

    /// Where changes to the set of working copies are made, so that an abort undoes them.
    pub fn undo(&mut self) -> &mut Undo {
        // SAFETY: `undo` drops before `store_guard`.
        let store = unsafe { self.store_guard.unbounded() };
        self.undo.get_or_insert_with(|| Box::new(Undo::new(&store.copies)))
    }

    /// The bytes of one version of an object, or else of the present one.
    #[inline(always)]
    pub fn get(&mut self, name: &[u8], which: Which) -> Result<Option<&[u8]>> {
        let found = match which {
            Which::All => self.engine.get(name)?,
            Which::Version(version) => self.engine.get_version(name, version)?,
            Which::Range(range) => self.engine.get_range(name, range)?,
        };
        let Some(bytes) = found else { return Ok(None) };
        if let Some(guards) = &mut self.guards {
            return Ok(Some(guards.get(name, bytes)?));
        }
        Ok(Some(cover(&mut self.borrowed, bytes)))
    }

    /// What it keeps for tables, and the engine's transaction.
    #[inline]
    pub fn tables(&mut self) -> (&mut Tables, &mut Tx<'static>) {
        (self.tables.get_or_insert_default(), &mut self.engine)
    }

    /// Runs `change`, which ends the pointers to keys and values if it succeeds.
    #[inline]
    pub fn change_tables(
        &mut self,
        change: impl FnOnce(&mut Tables, &mut Tx<'static>) -> Result<()>,
    ) -> Result<()> {
        change(self.tables.get_or_insert_default(), &mut self.engine)?;
        self.guards.iter_mut().for_each(|guards| guards.changed_a_table());
        Ok(())
    }

    /// The value of `key` in the table `name`.
    #[inline(always)]
    pub fn table_get(&mut self, name: &[u8], key: &[u8]) -> Result<Option<&[u8]>> {
        let Some(value) = RawTable::new(name).get(&self.engine, key)? else { return Ok(None) };
        Ok(Some(match &mut self.guards {
            None => cover(&mut self.borrowed, value),
            Some(guards) => guards.get_in_table(name, value)?,
        }))
    }

    #[inline]
    pub fn find_cursor(&self, handle: CursorHandle) -> Option<CursorIndex> {
        self.tables.as_ref()?.find_cursor(handle)
    }

    /// Moves a cursor, and gives the key and the value that it arrives at.
    ///
    /// # Safety
    /// `self` has not moved since an earlier call.
    #[inline]
    pub unsafe fn move_cursor(
        &mut self,
        index: CursorIndex,
        step: Step<'_>,
    ) -> Result<[*const [u8]; 2]> {
        let tables = self.tables.get_or_insert_default();
        // SAFETY: the caller's promise, and that of `engine`.
        let (name, (key, value)) = unsafe { tables.move_cursor(&self.engine, index, step)? };
        let mut lend = |bytes| -> Result<*const [u8]> {
            Ok(match &mut self.guards {
                None => cover(&mut self.borrowed, bytes),
                Some(guards) => guards.get_in_table(name, bytes)?,
            })
        };
        Ok([lend(key)?, lend(value)?])
    }

    /// `data`, copied if it may be the store's. C can pass an object or a table its own bytes, which
    /// Rust cannot, so the engine does not expect a write to overlap its source.
    #[inline]
    pub fn unalias<'a>(&self, data: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let may_overlap = self.borrowed.contains(&data.as_ptr().addr());
        Ok(if may_overlap { concat(&[data])?.into() } else { data.into() })
    }

    /// As [`Transaction::unalias`], for the whole new content of an object or a value.
    #[inline]
    pub fn unalias_content<'a>(&self, data: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        /// Larger data goes to a new place, and so never over its source.
        const PUT_IN_PLACE: usize = 64 << 10;
        if data.len() <= PUT_IN_PLACE { self.unalias(data) } else { Ok(data.into()) }
    }

    #[inline(always)]
    pub fn load(&mut self, object: RawRef, range: Range<usize>) -> Result<&[u8]> {
        match &mut self.guards {
            None => Ok(self.engine.load(object, range)?),
            Some(guards) => guards.load(&mut self.engine, object, range),
        }
    }

    #[inline(always)]
    pub fn edit(&mut self, object: RawRef, range: Range<usize>) -> Result<&mut [u8]> {
        match &mut self.guards {
            None => Ok(self.engine.edit(object, range)?),
            Some(guards) => guards.edit(&mut self.engine, object, range),
        }
    }

    /// # Safety
    /// `data` has as many bytes as `range`. They may be this object's own.
    #[inline(always)]
    pub unsafe fn overwrite(
        &mut self,
        object: RawRef,
        range: Range<usize>,
        data: *const u8,
    ) -> Result<()> {
        let len = range.len();
        // SAFETY: the caller's promise, and each destination has `len` bytes.
        unsafe {
            if self.guards.is_some() {
                // The edit spoils any earlier one that it overlaps, which may be the source.
                let source = concat(&[std::slice::from_raw_parts(data, len)])?;
                match self.edit(object, range.clone()) {
                    Ok(guarded) => {
                        guarded.copy_from_slice(&source);
                        return Ok(());
                    }
                    // Then no guard has the old bytes, which an overwrite may not need.
                    Err(error) if error.code() == Code::Damaged => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(self.engine.overwrite_from(object, range, data)?)
        }
    }

    #[inline(always)]
    pub fn free(&mut self, object: RawRef) -> Result<()> {
        self.engine.free(object)?;
        if let Some(guards) = &mut self.guards {
            guards.freed(object);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn commit(self) -> Result<()> {
        if self.guards.is_some() || self.undo.is_some() {
            return self.commit_slow();
        }
        Ok(self.engine.commit()?)
    }

    #[inline(never)]
    fn commit_slow(mut self) -> Result<()> {
        if let Some(guards) = self.guards.take() {
            guards.finish(Some(&mut self.engine))?;
        }
        self.engine.commit()?;
        if let Some(undo) = self.undo.take() {
            undo.commit();
        }
        Ok(())
    }

    pub fn begin_nested(&mut self) -> Result<()> {
        if let Some(guards) = &mut self.guards {
            guards.end_edits(Some(&mut self.engine))?;
        }
        self.engine.begin_savepoint()?;
        self.tables.get_or_insert_default().begin_nested();
        let undo = self.undo.as_deref().map(Undo::mark).unwrap_or_default();
        self.nested.get_or_insert_default().0.push(undo);
        Ok(())
    }

    /// Ends all nested transactions but the outermost `depth`.
    pub fn end_nested(&mut self, depth: usize, keeps: bool) -> Result<()> {
        if let (false, Some(guards)) = (keeps, &mut self.guards) {
            guards.end_edits(None)?;
        }
        for mark in self.nested.get_or_insert_default().0.drain(depth..).rev() {
            self.undo.iter_mut().filter(|_| !keeps).for_each(|undo| undo.rewind(mark));
            self.tables.iter_mut().for_each(|tables| tables.end_nested(keeps));
            self.engine.end_savepoint(keeps);
        }
        Ok(())
    }

    /// Whether it has lost a conflict, after which every call fails with that.
    pub fn has_conflict(&self) -> bool {
        let probe = self.engine.size_of(RawRef::from_bits(0));
        probe.is_err_and(|error| error.kind() == pvmem::ErrorKind::Conflict)
    }

    pub fn abort(mut self) -> Result<()> {
        self.guards.take().map_or(Ok(()), |guards| guards.finish(None))
    }
}

/// Widens `addresses` to cover `bytes`.
#[inline(always)]
fn cover<'a>(addresses: &mut Range<usize>, bytes: &'a [u8]) -> &'a [u8] {
    let Range { start, end } = bytes.as_ptr_range();
    *addresses = addresses.start.min(start.addr())..addresses.end.max(end.addr());
    bytes
}
