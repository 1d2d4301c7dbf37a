//! The tables of a state machine as a stream of bytes. `docs/change/format.md` has the format.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read};
use std::ops::Bound::{self, Excluded, Unbounded};

use crc_fast::{CrcAlgorithm, Digest};
use pvmem::{RawTable, ReadTx, Snapshot, Tx};

use crate::error::OrIo;

const MAGIC: &[u8; 8] = b"pvmraft1";
const TABLE: u8 = b'T';
const PAIR: u8 = b'P';
const END: u8 = b'E';

/// How much is encoded at a time.
const CHUNK: usize = 64 << 10;

/// The bytes of a snapshot. A transport reads them to their end, and gives the other node a reader
/// of all that it has received, such as a file. Neither node needs room for them in memory.
///
/// One from a [`StateMachine`](crate::StateMachine) reads a [`Snapshot`] of the store, which keeps
/// later changes in memory until it is dropped.
pub type SnapshotData = Box<dyn Read + Send>;

/// The names of the tables that are the state.
pub fn tables(tx: &ReadTx<'_>) -> pvmem::Result<Vec<Vec<u8>>> {
    let mut names: Vec<_> =
        RawTable::list(tx).map(|table| Ok(table?.name.to_vec())).collect::<pvmem::Result<_>>()?;
    names.retain(|name| !name.starts_with(crate::log::PREFIX));
    Ok(names)
}

pub fn invalid(why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the snapshot cannot be installed: {why}"))
}

fn new_sum() -> Digest {
    Digest::new(CrcAlgorithm::Crc32Iscsi)
}

pub fn encode(state: Snapshot) -> io::Result<SnapshotData> {
    let (tables, ready) = (tables(&state).or_io()?.into(), VecDeque::new());
    let encoder = Encoder { state, tables, from: Unbounded, ready, sum: Some(new_sum()) };
    Ok(Box::new(MAGIC.chain(encoder)))
}

struct Encoder {
    state: Snapshot,
    /// What is left to encode: these tables, and of the first the keys from `from` on.
    tables: VecDeque<Vec<u8>>,
    from: Bound<Vec<u8>>,
    ready: VecDeque<u8>,
    /// It is taken at the end.
    sum: Option<Digest>,
}

fn push(to: &mut Vec<u8>, tag: u8, fields: &[&[u8]]) {
    to.push(tag);
    for field in fields {
        to.extend((field.len() as u64).to_le_bytes());
        to.extend_from_slice(field);
    }
}

impl Encoder {
    /// An error leaves it where it was.
    fn next_chunk(&mut self) -> pvmem::Result<Vec<u8>> {
        let mut chunk = Vec::new();
        let Some(name) = self.tables.front() else {
            let Some(sum) = self.sum.take() else { return Ok(chunk) };
            return Ok([&[END], &(sum.finalize() as u32).to_le_bytes()[..]].concat());
        };
        let (table, mut rest) = (RawTable::new(name), Unbounded);
        if let (Unbounded, Some(info)) = (&self.from, table.info(&self.state)?) {
            push(&mut chunk, TABLE, &[name, info.key_type.as_bytes(), info.value_type.as_bytes()]);
        }
        let mut pairs = table.range(&self.state, (self.from.clone(), Unbounded))?.peekable();
        while let Some((key, value)) = pairs.next().transpose()? {
            push(&mut chunk, PAIR, &[key, value]);
            if chunk.len() >= CHUNK && pairs.peek().is_some() {
                rest = Excluded(key.to_vec());
                break;
            }
        }
        if rest == Unbounded {
            self.tables.pop_front();
        }
        self.from = rest;
        self.sum.iter_mut().for_each(|sum| sum.update(&chunk));
        Ok(chunk)
    }
}

impl Read for Encoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            self.ready = self.next_chunk().or_io()?.into();
        }
        self.ready.read(buffer)
    }
}

enum Record {
    Table { name: Vec<u8>, key_type: String, value_type: String },
    Pair { key: Vec<u8>, value: Vec<u8> },
}

struct Decoder<R> {
    data: BufReader<R>,
    sum: Digest,
}

impl<R: Read> Decoder<R> {
    fn new(data: R) -> io::Result<Self> {
        let mut decoder = Self { data: BufReader::with_capacity(CHUNK, data), sum: new_sum() };
        match decoder.bytes(MAGIC.len() as u64)? == MAGIC {
            true => Ok(decoder),
            false => Err(invalid("it is not in a format that this version of pvmem-raft knows")),
        }
    }

    /// The records are known to be whole only once this has returned `None`.
    fn next(&mut self) -> io::Result<Option<Record>> {
        let (sum, tag) = (self.sum.finalize() as u32, self.bytes(1)?[0]);
        self.sum.update(&[tag]);
        Ok(match tag {
            TABLE => {
                let (name, key_type, value_type) = (self.field()?, self.text()?, self.text()?);
                Some(Record::Table { name, key_type, value_type })
            }
            PAIR => Some(Record::Pair { key: self.field()?, value: self.field()? }),
            END if self.bytes(4)? == sum.to_le_bytes() => None,
            _ => return Err(invalid("it is damaged")),
        })
    }

    /// Memory follows the bytes that came, and not a length that may be damaged.
    fn bytes(&mut self, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.data.by_ref().take(len).read_to_end(&mut bytes)? as u64 != len {
            return Err(invalid("it is cut short"));
        }
        Ok(bytes)
    }

    fn field(&mut self) -> io::Result<Vec<u8>> {
        let len: [u8; 8] = self.bytes(8)?.try_into().expect("it has the length asked for");
        let bytes = self.bytes(u64::from_le_bytes(len))?;
        self.sum.update(&len);
        self.sum.update(&bytes);
        Ok(bytes)
    }

    fn text(&mut self) -> io::Result<String> {
        String::from_utf8(self.field()?).map_err(|_| invalid("a type's name is not UTF-8"))
    }
}

/// Reads a snapshot's bytes, and fails unless they are whole. A transport should call this on what
/// it has received, because openraft stops a node that fails to install a snapshot.
pub fn verify(data: impl Read) -> io::Result<()> {
    let mut records = Decoder::new(data)?;
    while records.next()?.is_some() {}
    Ok(())
}

/// Replaces the state's tables. After an error the transaction must abort.
pub fn install(tx: &mut Tx<'_>, data: SnapshotData) -> io::Result<()> {
    let (mut records, mut table) = (Decoder::new(data)?, Vec::new());
    for name in tables(tx).or_io()? {
        RawTable::new(&name).delete(tx).or_io()?;
    }
    while let Some(record) = records.next()? {
        match record {
            Record::Table { name, .. } if name.starts_with(crate::log::PREFIX) => {
                return Err(invalid("it has a table of the log"));
            }
            Record::Table { name, key_type, value_type } => {
                RawTable::with_types(&name, &key_type, &value_type).create(tx).or_io()?;
                table = name;
            }
            Record::Pair { key, value } => {
                RawTable::new(&table).insert(tx, &key, &value).or_io()?
            }
        }
    }
    Ok(())
}
