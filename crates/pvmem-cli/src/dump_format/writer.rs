//! Writing a dump.

use std::io::{self, BufWriter, Write};

use super::{CONTINUES, ESCAPED, Header, KEY_TYPE, Order, VALUE_TYPE, printable};

/// How many bytes are encoded at once.
const PIECE: usize = 64 << 10;

/// Writes tables, one after another.
pub struct Writer<W: Write> {
    out: BufWriter<W>,
    is_printable: bool,
    map_size: u64,
    text: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// `map_size` is the limit that `mdb_load` gives its environment, for all the tables.
    pub fn new(out: W, is_printable: bool, map_size: u64) -> Self {
        Self { out: BufWriter::with_capacity(4 * PIECE, out), is_printable, map_size, text: vec![] }
    }

    /// Starts a table, whose name is put in printable form if `escapes_name`.
    pub fn begin(&mut self, header: &Header, escapes_name: bool) -> io::Result<()> {
        let format = if self.is_printable { "print" } else { "bytevalue" };
        writeln!(self.out, "VERSION=3\nformat={format}")?;
        match &header.name {
            Some(name) if escapes_name => {
                self.escaped_line("database", name)?;
                writeln!(self.out, "{ESCAPED}=1")?;
            }
            Some(name) => self.out.write_all(&[&b"database="[..], name, b"\n"].concat())?,
            None => {}
        }
        writeln!(self.out, "type=btree\nmapsize={}", self.map_size)?;
        if header.order == Order::Integer {
            writeln!(self.out, "integerkey=1")?;
        }
        for (keyword, name) in [(KEY_TYPE, &header.key_type), (VALUE_TYPE, &header.value_type)] {
            name.iter().try_for_each(|name| self.escaped_line(keyword, name.as_bytes()))?;
        }
        if header.continues {
            writeln!(self.out, "{CONTINUES}=1")?;
        }
        writeln!(self.out, "HEADER=END")
    }

    /// Writes a key or a value, and tells `done` the length of each piece.
    pub fn datum(&mut self, bytes: &[u8], mut done: impl FnMut(u64)) -> io::Result<()> {
        self.out.write_all(b" ")?;
        for piece in bytes.chunks(PIECE) {
            self.text.clear();
            if self.is_printable {
                printable::encode(piece, &mut self.text);
            } else {
                self.text.resize(2 * piece.len(), 0);
                hex::encode_to_slice(piece, &mut self.text).expect("a byte is two digits");
            }
            self.out.write_all(&self.text)?;
            done(piece.len() as u64);
        }
        self.out.write_all(b"\n")
    }

    /// Ends a table.
    pub fn end(&mut self) -> io::Result<()> {
        writeln!(self.out, "DATA=END")
    }

    /// Ends the dump.
    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn escaped_line(&mut self, keyword: &str, value: &[u8]) -> io::Result<()> {
        let mut line = format!("{keyword}=").into_bytes();
        printable::encode(value, &mut line);
        line.push(b'\n');
        self.out.write_all(&line)
    }
}
