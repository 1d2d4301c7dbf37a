//! Messages on standard error, and the errors that several commands share.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Once;

pub use pvmem::__shared::quoted;
use pvmem::{Error, ErrorKind, RawTable, ReadTx, Report, Result};

/// Writes one line to standard error. If that fails, there is nowhere left to say so.
pub fn line(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// Prints the cause, then the way out.
pub fn error(error: &Error) {
    line(format_args!("error: {error}"));
    if let Some(help) = error.help() {
        line(format_args!("help: {help}"));
    }
}

/// Prints something that the user should know, but that fails nothing.
pub fn warning(message: impl Display) {
    line(format_args!("warning: {message}"));
}

/// Warns, once, if opening `store` has dropped `records` partial log records.
pub fn dropped(store: &Path, records: u32) {
    static ONCE: Once = Once::new();
    if records > 0 {
        let (store, records) = (store.display(), count(records.into(), "partial record"));
        ONCE.call_once(|| {
            warning(format_args!(
                "{store} was not closed, and recovery dropped {records} from its log: a commit that \
                 a crash cut short, or one that was damaged afterwards"
            ));
        });
    }
}

/// Warns, once, that the NVDIMM under `store` may have lost writes.
pub fn suspect(store: &Path) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        warning(format_args!(
            "{} has been through an unsafe shutdown: it passes its check, and may lack its last commits",
            store.display()
        ));
    });
}

/// "1 file", "2 files".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "2 tables with 5 pairs".
pub fn tables(tables: u64, pairs: u64) -> String {
    format!("{} with {}", count(tables, "table"), count(pairs, "pair"))
}

/// What a check or a salvage found.
pub fn contents(found: &Report) -> String {
    let named = count(found.named_objects, "named object");
    let objects = format!("{named}, {} unnamed", found.unnamed_objects);
    match found.tables {
        0 => objects,
        _ => format!("{objects}, {}", tables(found.tables, found.table_pairs)),
    }
}

/// Whether `bytes` are text that a terminal only shows.
pub fn is_plain(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| !text.contains(char::is_control))
}

/// `bytes` as they are if that is plain and cannot be taken for a quotation, and else quoted.
pub fn plain(bytes: &[u8]) -> Cow<'_, str> {
    match is_plain(bytes) && !bytes.starts_with(b"\"") {
        true => String::from_utf8_lossy(bytes),
        false => quoted(bytes).into(),
    }
}

/// The start of `bytes`, quoted.
pub fn excerpt(bytes: &[u8]) -> String {
    const MOST: usize = 64;
    if bytes.len() > MOST { quoted(&bytes[..MOST]) + "..." } else { quoted(bytes) }
}

/// The error for a name that `store` does not hold.
pub fn no_such_object(tx: &ReadTx<'_>, store: &Path, name: &[u8]) -> Error {
    let (store, is_a_table) = (store.display(), RawTable::new(name).exists(tx).unwrap_or(false));
    let help = match is_a_table {
        true => "it has a table of that name, which `--table` reaches".into(),
        false => format!("`pvmem ls {store}` lists its names"),
    };
    Error::new(ErrorKind::NotFound, format!("{store} has no object named {}", quoted(name)))
        .with_help(help)
}

/// Says what a failed system call was for.
pub trait Context<T> {
    /// Turns an error into "cannot VERB OBJECT: REASON".
    fn cannot(self, verb: &str, object: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, verb: &str, object: impl Display) -> Result<T> {
        let describe = |reason: io::Error| format!("cannot {verb} {object}: {reason}");
        self.map_err(|reason| Error::new(ErrorKind::Io, describe(reason.into())))
    }
}
