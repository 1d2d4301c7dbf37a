//! The types that a program has named for a table.

use pvmem::__shared::Shape;
use pvmem::table::RawTable;

use crate::error::{Code, Result, quoted};

pub struct Types {
    /// It has the hash of `names`, and borrows them.
    table: RawTable<'static>,
    names: [String; 2],
    key: Shape,
    /// Absent if only the program can tell which values are valid.
    value: Option<Shape>,
}

impl Types {
    pub fn new(names: [String; 2]) -> Result<Self> {
        // SAFETY: a string's bytes stay where they are when it moves, and `table` is only used
        // through a borrow of the struct that owns them.
        let [key, value] = names.each_ref().map(|name| unsafe { &*std::ptr::from_ref(&**name) });
        let shape = Shape::of_keys(key).ok_or_else(|| {
            Code::Invalid.because(format!(
                "a key cannot have the type {}; use bytes, str, bool, u8 to u128, i8 to i128, or a \
                 tuple or an array of those, such as (str, [u8; 4])",
                quoted(key.as_bytes())
            ))
        })?;
        let table = RawTable::with_types(&[], key, value);
        Ok(Self { table, key: shape, value: Shape::of_values(value), names })
    }

    pub fn table<'a>(&'a self, name: &'a [u8]) -> RawTable<'a> {
        self.table.with_name(name)
    }

    /// Refuses a pair that would end a typed reader's walk.
    pub fn check(&self, key: &[u8], value: &[u8]) -> Result<()> {
        let (noun, bytes, name) = if !self.key.split(key, |_| {}) {
            ("key", key, &self.names[0])
        } else if self.value.as_ref().is_some_and(|shape| !shape.split(value, |_| {})) {
            ("value", value, &self.names[1])
        } else {
            return Ok(());
        };
        let len = bytes.len();
        Err(Code::Invalid.because(format!("the {noun}, of {len} bytes, is not a valid {name}")))
    }
}
