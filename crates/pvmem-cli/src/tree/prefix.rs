//! The directory of the store that an import fills, or an export reads.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use clap::builder::{OsStringValueParser, TypedValueParser};

/// What the names in a directory start with: nothing, or a path and a slash.
#[derive(Clone)]
pub struct Prefix(Vec<u8>);

impl Prefix {
    /// Reads any spelling of a path.
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        OsStringValueParser::new().try_map(|text: OsString| {
            // With `--delete`, a variable that a script forgot to set would empty the store.
            if text.is_empty() {
                return Err("it is empty; `/` is the top of the store");
            }
            if text.as_bytes().trim_ascii_end().len() != text.len() {
                return Err("it ends with a space or a line end; if that is meant, add a `/`");
            }
            let name = name_of(text.as_bytes());
            if name.split(|&byte| byte == b'/').any(|part| part == b"..") {
                return Err("expected a path with no `..` in it");
            }
            if name.len() >= pvmem::MAX_NAME_LEN - 1 {
                return Err("it leaves no room for a name");
            }
            Ok(Self(super::directory_key(&name)))
        })
    }

    /// The name in the store of `path`, which is relative to the directory.
    pub fn join(&self, path: &[u8]) -> Vec<u8> {
        match path {
            [] => self.0.strip_suffix(b"/").unwrap_or_default().into(),
            path => [&self.0, path].concat(),
        }
    }
}

impl std::ops::Deref for Prefix {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// `path` without its leading slash, and without empty and `.` components.
pub fn name_of(path: &[u8]) -> Vec<u8> {
    let parts = path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"."));
    parts.collect::<Vec<_>>().join(&b'/')
}
