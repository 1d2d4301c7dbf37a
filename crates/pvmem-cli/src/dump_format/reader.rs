//! Reading a dump, in the memory of one pair.

use std::io::BufRead;

use pvmem::{Error, ErrorKind, Result};

use super::lines::{Lines, SHORT};
use super::printable::{self, Backslash};
use super::{CONTINUES, ESCAPED, Header, KEY_TYPE, Order, VALUE_TYPE};
use crate::report::{excerpt, quoted};

/// Reads tables, one after another.
pub struct Reader<R> {
    lines: Lines<R>,
    /// What the user has said of the dump.
    backslash: Option<Backslash>,
    table: Table,
    key_line: u64,
    /// The first line with an escape that the dump does not prove to be one.
    unproven_escape: Option<u64>,
    warnings: Vec<String>,
}

/// What is known of the table that is being read.
#[derive(Default)]
struct Table {
    is_printable: bool,
    /// `mdb_dump` always gives its page size, and `pvmem dump` never does.
    is_from_lmdb: bool,
    continues: bool,
    blanks: Blanks,
}

/// An empty key or value is a line of one space, which an editor may strip. To pass over such a line
/// as blank would pair the wrong keys and values, so this finds out whether it can have been one.
#[derive(Default)]
struct Blanks {
    /// The lines of data so far, blank ones included.
    lines: u64,
    /// The number of the first blank line.
    first: Option<u64>,
    are_harmless: bool,
}

impl Blanks {
    fn note(&mut self, number: u64, text: &[u8], is_blank: bool) {
        self.lines += 1;
        // Only the first key can be empty, and an editor strips all lines or none.
        let is_later_key = self.lines > 1 && !self.lines.is_multiple_of(2);
        self.are_harmless |= (is_blank && is_later_key) || text == b" ";
        self.first = self.first.or(is_blank.then_some(number));
    }

    fn maybe_stripped(&self) -> Option<u64> {
        self.first.filter(|_| !self.are_harmless && self.lines.is_multiple_of(2))
    }
}

impl<R: BufRead> Reader<R> {
    /// Messages call `input` by its `label`.
    pub fn new(input: R, label: String, backslash: Option<Backslash>) -> Self {
        let (lines, table) = (Lines::new(input, label), Table::default());
        Self { lines, backslash, table, key_line: 0, unproven_escape: None, warnings: Vec::new() }
    }

    /// The header of the next table, if there is one.
    pub fn header(&mut self) -> Result<Option<Header>> {
        if !self.version()? {
            return match self.table.continues {
                true => Err(self.lines.truncated(&format!("the table that {CONTINUES} promises"))),
                false => Ok(None),
            };
        }
        self.table = Table::default();
        let (mut header, mut is_escaped, mut duplicates) = (Header::default(), false, None);
        loop {
            if !self.lines.advance(SHORT)? || !self.lines.is_whole {
                return Err(self.lines.truncated("HEADER=END"));
            }
            if self.lines.is("HEADER=END") {
                break;
            } else if self.lines.is("") {
                continue;
            }
            let lines = &self.lines;
            let setting = split(&lines.text).filter(|(keyword, _)| keyword != "version");
            let (keyword, exact) =
                setting.ok_or_else(|| self.expected("KEYWORD=VALUE or HEADER=END"))?;
            let value = exact.trim_ascii();
            let is = |word: &str| value.eq_ignore_ascii_case(word.as_bytes());
            match &*keyword {
                "format" if is("print") || is("bytevalue") => self.table.is_printable = is("print"),
                "format" => return Err(self.expected("format=bytevalue or format=print")),
                "type" if is("btree") => {}
                "type" => return Err(self.expected("type=btree")),
                "database" => header.name = Some(exact.into()),
                "duplicates" | "dupsort" if !is("0") => duplicates = Some(lines.number),
                "reversekey" if !is("0") => header.order = Order::Reverse,
                // In LMDB too, `reversekey` wins.
                "integerkey" if !is("0") && header.order == Order::Bytes => {
                    header.order = Order::Integer;
                }
                "db_pagesize" => self.table.is_from_lmdb = true,
                KEY_TYPE => header.key_type = Some(self.type_name(value)?),
                VALUE_TYPE => header.value_type = Some(self.type_name(value)?),
                ESCAPED => is_escaped = !is("0"),
                CONTINUES => header.continues = !is("0"),
                "mapsize" | "mapaddr" | "maxreaders" | "duplicates" | "dupsort" | "dupfixed"
                | "integerdup" | "reversedup" | "reversekey" | "integerkey" => {}
                // It may change what the data means, or be a misspelling of one that does.
                _ => {
                    let cause = format!("the keyword {} is unknown", excerpt(keyword.as_bytes()));
                    return Err(lines
                        .error(cause)
                        .with_help("remove the line if it does not matter"));
                }
            }
        }
        if is_escaped {
            header.name = header.name.map(|name| self.unescape(&name)).transpose()?;
        }
        if let Some(line) = duplicates {
            return Err(self.has_duplicates(line, &header));
        }
        self.table.continues = header.continues;
        Ok(Some(header))
    }

    /// Reads the table's next pair, and says whether it had one.
    pub fn pair(&mut self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<bool> {
        if !self.datum(key, SHORT)? {
            return Ok(false);
        }
        self.key_line = self.line();
        crate::table::check_key(key).map_err(|error| self.locate(self.line(), &error))?;
        match self.datum(value, u64::MAX)? {
            true => Ok(true),
            false => Err(self.lines.error(format_args!("the key {} has no value", excerpt(key)))),
        }
    }

    /// The number of the line that was read last.
    pub fn line(&self) -> u64 {
        self.lines.number
    }

    /// The number of the line that held the last key.
    pub fn key_line(&self) -> u64 {
        self.key_line
    }

    /// `error`, as one about the line `number`.
    pub fn locate(&self, number: u64, error: &Error) -> Error {
        let located = Error::new(error.kind(), self.lines.at(number, error));
        error.help().into_iter().fold(located, Error::with_help)
    }

    /// Adds to what [`Reader::warnings`] returns.
    pub fn warn(&mut self, message: String) {
        self.warnings.push(message);
    }

    /// What the user should know, once the dump is stored.
    pub fn warnings(mut self) -> Vec<String> {
        let doubt = "mdb_dump 0.9.24 and earlier write a backslash and two hex digits the same as an \
            escaped byte, which is how such text was read; a dump made without -p is exact";
        self.warnings.extend(self.unproven_escape.map(|line| self.lines.at(line, doubt)));
        self.warnings
    }

    /// Reads the line that starts a table, and says whether there was one.
    fn version(&mut self) -> Result<bool> {
        while self.lines.advance(SHORT)? {
            let text = &self.lines.text;
            let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
            let cause = match text {
                _ if text.trim_ascii().is_empty() => continue,
                _ if text.eq_ignore_ascii_case(b"VERSION=3") => return Ok(true),
                _ if text.trim_ascii() == b"VERSION=3" => {
                    "spaces were added, which may change the data"
                }
                _ if text.starts_with(b"VERSION=3\r") => {
                    "the lines end in CR, and not in LF or CRLF"
                }
                [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "the text is UTF-16, and not ASCII or UTF-8",
                _ => {
                    let help = "a dump is the uncompressed output of `pvmem dump` or `mdb_dump`";
                    return Err(self.expected("VERSION=3").with_help(help));
                }
            };
            return Err(self.lines.error(cause));
        }
        Ok(false)
    }

    /// Reads a key or a value, or else the end of the table.
    fn datum(&mut self, bytes: &mut Vec<u8>, limit: u64) -> Result<bool> {
        loop {
            self.lines.advance(limit)?;
            if self.lines.is("DATA=END") {
                return self.table.blanks.maybe_stripped().map_or(Ok(false), |line| {
                    let cause = "a blank line may be an empty key or value that has lost its space";
                    Err(Error::new(ErrorKind::InvalidInput, self.lines.at(line, cause))
                        .with_help("put one space on each such line, or else remove it"))
                });
            } else if !self.lines.is_whole {
                return Err(self.lines.truncated("DATA=END"));
            }
            let text = &self.lines.text;
            let is_spaces = text == b" " || (self.table.is_printable && text.starts_with(b" "));
            let is_blank = !is_spaces && self.lines.is("");
            self.table.blanks.note(self.lines.number, text, is_blank);
            if !is_blank {
                return self.decode(bytes).map(|()| true);
            }
        }
    }

    fn decode(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        let Some(text) = self.lines.text.strip_prefix(b" ") else {
            return Err(self.expected("a space and then data, or DATA=END"));
        };
        bytes.clear();
        if !self.table.is_printable {
            let digits = text.trim_ascii();
            bytes.resize(digits.len() / 2, 0);
            let decoded = hex::decode_to_slice(digits, bytes);
            return decoded.map_err(|_| self.expected("two hex digits for each byte"));
        }
        let dialect = self.backslash.or((!self.table.is_from_lmdb).then_some(Backslash::Doubled));
        if printable::decode(text, dialect, bytes).is_none() {
            return Err(match dialect {
                Some(_) => self.expected("two hex digits or a backslash after each backslash"),
                None => self.lines.error("what this backslash means depends on mdb_dump's version").with_help(
                    "dump again without -p; or pass `--backslash single` if `mdb_dump -V` says 0.9.24 \
                     or less, and `--backslash doubled` if it says more",
                ),
            });
        }
        if dialect != Some(Backslash::Doubled) && bytes.len() < text.len() {
            self.unproven_escape.get_or_insert(self.lines.number);
        }
        Ok(())
    }

    fn unescape(&self, text: &[u8]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let decoded = printable::decode(text, Some(Backslash::Doubled), &mut bytes);
        let bad = || self.lines.error(format_args!("{} has a bad escape", excerpt(text)));
        decoded.map(|()| bytes).ok_or_else(bad)
    }

    fn type_name(&self, text: &[u8]) -> Result<String> {
        String::from_utf8(self.unescape(text)?).map_err(|_| self.expected("the name of a type"))
    }

    fn has_duplicates(&self, line: u64, header: &Header) -> Error {
        let name = header.name.as_deref().map(|name| format!("the database {}", quoted(name)));
        let name = name.unwrap_or("the main database".into());
        let cause = format!("{name} allows duplicate keys (dupsort), and a table does not");
        Error::new(ErrorKind::Unsupported, self.lines.at(line, cause)).with_help(
            "`mdb_dump -s NAME` dumps each of the others; if no key of this one is there twice, remove \
             its lines duplicates=1 and dupsort=1",
        )
    }

    fn expected(&self, what: &str) -> Error {
        self.lines.error(format_args!("expected {what}, and found {}", excerpt(&self.lines.text)))
    }
}

/// The keyword of a header's line, in lower case, and its value.
fn split(line: &[u8]) -> Option<(String, &[u8])> {
    let at = line.iter().position(|&byte| byte == b'=')?;
    Some((String::from_utf8_lossy(&line[..at]).to_ascii_lowercase(), &line[at + 1..]))
}
