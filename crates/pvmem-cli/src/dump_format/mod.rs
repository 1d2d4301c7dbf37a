//! The text that LMDB's `mdb_dump` writes and its `mdb_load` reads.
//!
//! Each table is a header of `keyword=value` lines from `VERSION=3` to `HEADER=END`, a line for each
//! key and each value, and `DATA=END`. A line of data is one space and then the bytes, in hex or in
//! [printable] form. `mdb_load` passes over the keywords that start with `pvmem_`, with a message.

mod lines;
pub mod printable;
mod reader;
mod writer;

pub use reader::Reader;
pub use writer::Writer;

const KEY_TYPE: &str = "pvmem_key_type";
const VALUE_TYPE: &str = "pvmem_value_type";
/// The table's name is in printable form.
const ESCAPED: &str = "pvmem_escaped";
/// Another table follows. Nothing else shows that a dump was cut between two tables.
const CONTINUES: &str = "pvmem_continues";

/// What a dump says of one table.
#[derive(Default)]
pub struct Header {
    /// LMDB's main database has none.
    pub name: Option<Vec<u8>>,
    /// Absent for bytes.
    pub key_type: Option<String>,
    /// Absent for bytes.
    pub value_type: Option<String>,
    /// How LMDB compares its keys.
    pub order: Order,
    /// Whether another table must follow.
    pub continues: bool,
}

/// How LMDB compares keys.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    /// As a table does.
    #[default]
    Bytes,
    /// As unsigned integers of 4 or 8 bytes, in the machine's byte order.
    Integer,
    /// From the last byte to the first.
    Reverse,
}

/// Turns an integer in the machine's byte order into a table's key, or back.
pub fn swap_integer(key: &mut [u8]) {
    if cfg!(target_endian = "little") {
        key.reverse();
    }
}
