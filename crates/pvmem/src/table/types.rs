//! The types that a handle expects of its table, and creates it with.

use super::catalog;
use crate::error::quoted;
use crate::format::table::Descriptor;
use crate::{Error, ErrorKind};

#[derive(Clone, Copy)]
pub(super) enum Types<'a> {
    Any,
    Named([&'a str; 2], u64),
    /// They are worked out only where they are needed.
    Of {
        names: fn() -> [String; 2],
        hash: fn() -> u64,
    },
}

impl Types<'_> {
    pub(super) fn names(self) -> [String; 2] {
        match self {
            Self::Any => ["bytes"; 2].map(String::from),
            Self::Named(names, _) => names.map(String::from),
            Self::Of { names, .. } => names(),
        }
    }

    /// What a table's header must have, unless any will do.
    #[inline]
    pub(super) fn hash(self) -> Option<u64> {
        match self {
            Self::Any => None,
            Self::Named(_, hash) => Some(hash),
            Self::Of { hash, .. } => Some(hash()),
        }
    }

    /// The error for the table `name`, which has others.
    #[cold]
    pub(super) fn mismatch(self, name: &[u8], table: Descriptor<'_>) -> Error {
        let has = match catalog::types(table) {
            Ok([key, value]) => format!("<{key}, {value}>"),
            Err(damage) => return damage,
        };
        let (name, has, [key, value]) = (quoted(name), has.escape_debug(), self.names());
        let message = format!("the table {name} holds {has}, and was opened as <{key}, {value}>");
        Error::new(ErrorKind::WrongType, message)
            .with_help("if its types have changed, convert the table with `Table::migrate`")
    }
}
