//! What one transaction keeps for tables: the types that it has named, its cursors, and the strings
//! that it has handed out.

mod cursor;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, c_char};

use pvmem::table::RawTable;
use pvmem::{ErrorKind, ReadTx, Table, Tx};

use crate::error::{Code, Error, Result, c_string};
use crate::handle::CursorHandle;
use cursor::{Cursor, Pair};
pub use cursor::{Keys, Step};
use types::Types;

#[derive(Default)]
pub struct Tables {
    /// By the name of their table.
    types: BTreeMap<Vec<u8>, Types>,
    /// In the order of their handles.
    cursors: Vec<(CursorHandle, Box<Cursor>)>,
    /// How many calls may have changed a table.
    changes: u64,
    strings: BTreeSet<CString>,
    /// Those that a nested transaction may have to undo,
    renames: Vec<Rename>,
    /// and how many there were when each that is open began.
    marks: Vec<usize>,
}

struct Rename {
    from: Vec<u8>,
    to: Vec<u8>,
    /// What went with the name `to` before, and so does not follow the table back. The cursors are in order.
    types: Option<Types>,
    cursors: Vec<CursorHandle>,
}

/// Where a cursor is among those of its transaction, until one is opened or closed.
#[derive(Clone, Copy)]
pub struct CursorIndex(usize);

impl Tables {
    /// Makes later changes to the table `name` expect these types. Fails if it has others.
    pub fn use_types(&mut self, tx: &ReadTx<'_>, name: &[u8], names: [String; 2]) -> Result<()> {
        let types = Types::new(names)?;
        // The caller knows this call, or has made it through a C++ table.
        types.table(name).exists(tx).map_err(|error| advise(error, "use its own types"))?;
        self.types.insert(name.into(), types);
        Ok(())
    }

    #[inline]
    pub fn put(&mut self, tx: &mut Tx<'_>, name: &[u8], key: &[u8], value: &[u8]) -> Result<()> {
        self.types.get(name).map_or(Ok(()), |types| types.check(key, value))?;
        self.change(name, |table| table.insert(tx, key, value))
    }

    /// Replaces the value at a cursor.
    pub fn set_at(&mut self, tx: &mut Tx<'_>, index: CursorIndex, value: &[u8]) -> Result<()> {
        let cursor = &self.cursors[index.0].1;
        if let Some((types, key)) = self.types.get(&cursor.table).zip(cursor.pair_key()) {
            types.check(key, value)?;
        }
        self.change_at(index, |table, key| table.insert(tx, key, value))
    }

    /// Changes the table `name`, which holds bytes unless other types have been named.
    #[inline]
    pub fn change<T>(
        &mut self,
        name: &[u8],
        change: impl FnOnce(RawTable<'_>) -> pvmem::Result<T>,
    ) -> Result<T> {
        self.changes += 1;
        change(for_change(&self.types, name)).map_err(|error| advise(error, NAME_THE_TYPES))
    }

    /// The table's types and cursors follow it.
    pub fn rename(&mut self, tx: &mut Tx<'_>, from: &[u8], to: &[u8]) -> Result<()> {
        self.change(from, |table| table.rename(tx, to))?;
        if from == to {
            return Ok(());
        }
        if !self.marks.is_empty() {
            let there = self.cursors.iter().filter(|(_, cursor)| cursor.table == to);
            let (cursors, types) =
                (there.map(|&(handle, _)| handle).collect(), self.types.remove(to));
            self.renames.push(Rename { from: from.into(), to: to.into(), types, cursors });
        }
        self.follow(from, to, &[]);
        Ok(())
    }

    pub fn begin_nested(&mut self) {
        self.marks.push(self.renames.len());
    }

    /// Follows the end of the engine's innermost savepoint.
    pub fn end_nested(&mut self, keeps: bool) {
        let mark = self.marks.pop().expect("one has begun");
        if !keeps {
            self.changes += 1;
            for Rename { from, to, types, cursors } in
                self.renames.split_off(mark).into_iter().rev()
            {
                self.follow(&to, &from, &cursors);
                self.types.extend(types.map(|types| (to, types)));
            }
        } else if self.marks.is_empty() {
            self.renames.clear();
        }
    }

    /// Moves the types and the cursors of one name to another, but for the cursors that are `staying`.
    fn follow(&mut self, from: &[u8], to: &[u8], staying: &[CursorHandle]) {
        match self.types.remove(from) {
            Some(types) => self.types.insert(to.into(), types),
            None => self.types.remove(to),
        };
        for (handle, cursor) in &mut self.cursors {
            if cursor.table == from && staying.binary_search(handle).is_err() {
                cursor.table = to.into();
            }
        }
    }

    /// `text` as a C string that lasts as long as this does.
    pub fn keep(&mut self, text: &[u8]) -> *const c_char {
        let text = c_string(text);
        self.strings.insert(text.clone());
        self.strings.get(&text).expect("it was just inserted").as_ptr()
    }

    pub fn open_cursor(&mut self, handle: CursorHandle, name: &[u8], keys: Keys) {
        let index = self.cursors.partition_point(|(other, _)| *other < handle);
        self.cursors.insert(index, (handle, Box::new(Cursor::new(name, keys))));
    }

    #[inline]
    pub fn find_cursor(&self, handle: CursorHandle) -> Option<CursorIndex> {
        self.cursors.binary_search_by_key(&handle, |(handle, _)| *handle).ok().map(CursorIndex)
    }

    pub fn close_cursor(&mut self, index: CursorIndex) {
        self.cursors.remove(index.0);
    }

    /// Moves a cursor, and gives the name of its table and the pair that it arrives at.
    ///
    /// # Safety
    /// `tx` is the same in every call and has not moved, and only `self` changes its tables.
    #[inline]
    pub unsafe fn move_cursor<'t>(
        &mut self,
        tx: &'t ReadTx<'_>,
        index: CursorIndex,
        step: Step<'_>,
    ) -> Result<(&[u8], Pair<'t>)> {
        let cursor = &mut self.cursors[index.0].1;
        // SAFETY: the caller's promise, and every change is counted.
        match unsafe { cursor.go(tx, self.changes, step) }? {
            Some(pair) => Ok((&cursor.table, pair)),
            None => Err(Code::NotFound.because("the cursor has no such pair to move to")),
        }
    }

    /// As [`Tables::change`], for the table and the key of a cursor.
    pub fn change_at<T>(
        &mut self,
        index: CursorIndex,
        change: impl FnOnce(RawTable<'_>, &[u8]) -> pvmem::Result<T>,
    ) -> Result<T> {
        let cursor = &self.cursors[index.0].1;
        let key = cursor
            .pair_key()
            .ok_or_else(|| Code::Invalid.because("the cursor has not moved to a pair"))?;
        self.changes += 1;
        change(for_change(&self.types, &cursor.table), key)
            .map_err(|error| advise(error, NAME_THE_TYPES))
    }
}

#[inline]
fn for_change<'a>(types: &'a BTreeMap<Vec<u8>, Types>, name: &'a [u8]) -> RawTable<'a> {
    static BYTES: Table<[u8], [u8]> = Table::new("");
    types.get(name).map_or(BYTES.raw().with_name(name), |types| types.table(name))
}

const NAME_THE_TYPES: &str = "pass its own types to pvmem_table_use_types()";

/// The engine's advice on types is for Rust.
#[cold]
fn advise(error: pvmem::Error, advice: &str) -> Error {
    match error.kind() {
        ErrorKind::WrongType => Code::Type.because(format!("{error}; {advice}")),
        _ => error.into(),
    }
}
