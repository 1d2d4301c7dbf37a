//! The arguments that point a command at a table, and what the commands on tables share.

mod compound;
pub mod form;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pvmem::table::TableInfo;
use pvmem::{Error, ErrorKind, MAX_KEY_LEN, RawTable, ReadTx, Result};

use self::form::{BYTES, Form, Part};
use crate::report::{excerpt, quoted};

/// A table, if one is meant, and how its keys are written.
#[derive(clap::Args)]
pub struct KeyArgs {
    /// Work on the keys of this table, and not on named objects
    #[arg(short, long)]
    table: Option<OsString>,
    /// Keys are their stored bytes in hex
    #[arg(short = 'x', long, requires = "table")]
    hex_keys: bool,
}

/// The same, and how its values are written.
#[derive(clap::Args)]
pub struct PairArgs {
    #[command(flatten)]
    keys: KeyArgs,
    /// Values are their stored bytes in hex, as those of a program's own types always are
    #[arg(short = 'X', long, requires = "table")]
    hex_values: bool,
}

impl KeyArgs {
    /// The table, if one is meant.
    pub fn chosen(&self) -> Option<Chosen<'_>> {
        let raw = RawTable::new(self.table.as_ref()?.as_bytes());
        Some(Chosen { raw, hex_keys: self.hex_keys, hex_values: false })
    }
}

impl PairArgs {
    /// The table, if one is meant.
    pub fn chosen(&self) -> Option<Chosen<'_>> {
        Some(Chosen { hex_values: self.hex_values, ..self.keys.chosen()? })
    }
}

/// The table that a command line names.
#[derive(Clone, Copy)]
pub struct Chosen<'a> {
    /// Its bytes.
    pub raw: RawTable<'a>,
    hex_keys: bool,
    hex_values: bool,
}

impl Chosen<'_> {
    /// The forms of its keys and of its values. With no `info`, they are those of a new table.
    pub fn forms(&self, info: Option<TableInfo<'_>>) -> [Form; 2] {
        let (key, value) = info.map_or((BYTES, BYTES), |info| (info.key_type, info.value_type));
        [Form::new(Part::Key, key, self.hex_keys), Form::new(Part::Value, value, self.hex_values)]
    }

    /// The same, for a table that must exist.
    pub fn existing_forms(&self, tx: &ReadTx<'_>, store: &Path) -> Result<[Form; 2]> {
        Ok(self.forms(Some(require(tx, store, self.raw.name())?)))
    }

    /// The error for a key, typed as `text`, that it does not hold.
    pub fn no_such_key(&self, text: &[u8]) -> Error {
        let cause = format!("the table {} has no key {}", quoted(self.raw.name()), excerpt(text));
        Error::new(ErrorKind::NotFound, cause).with_help("`pvmem ls --table` lists its keys")
    }
}

/// Fails unless `tx` sees a table called `name`.
pub fn require<'t>(tx: &'t ReadTx<'_>, store: &Path, name: &[u8]) -> Result<TableInfo<'t>> {
    RawTable::new(name).info(tx)?.ok_or_else(|| {
        let store = store.display();
        Error::new(ErrorKind::NotFound, format!("{store} has no table named {}", quoted(name)))
            .with_help(format!("`pvmem tables {store}` lists its tables"))
    })
}

/// Fails if no table can hold `key`.
pub fn check_key(key: &[u8]) -> Result<()> {
    if key.len() > MAX_KEY_LEN {
        let cause = format!("a key of {} bytes is over the limit of {MAX_KEY_LEN}", key.len());
        return Err(Error::new(ErrorKind::TooLarge, cause));
    }
    Ok(())
}
