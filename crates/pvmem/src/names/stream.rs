//! Putting a stream of any length, in bounded memory.

use std::io::Read;

use super::entry::check_name;
use crate::engine::{Claim, Engine};
use crate::format::PAGE;
use crate::format::checksum::crc_append;
use crate::tx::{check_size, write_unlogged};
use crate::{Error, ErrorKind, Result, Tx};

/// An extent that grows as it is written. Its claim on addresses doubles, in place where it can.
struct Sink<'s> {
    engine: &'s Engine,
    claim: Claim<'s>,
    len: u64,
    crc: u32,
}

/// Tries `attempt` with `wanted` bytes, and if the store has no room for that, with `needed`.
fn settling_for<T>(
    wanted: u64,
    needed: u64,
    mut attempt: impl FnMut(u64) -> Result<T>,
) -> Result<T> {
    match attempt(wanted.max(needed)) {
        Err(error) if error.kind() == ErrorKind::Full && wanted > needed => attempt(needed),
        outcome => outcome,
    }
}

impl<'s> Sink<'s> {
    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        let end = self.len + bytes.len() as u64;
        check_size(end)?;
        if end > self.claim.span().len
            && !self.claim.try_extend(2 * end)?
            && !self.claim.try_extend(end)?
        {
            self.relocate(end)?;
        }
        if end > self.claim.backed() {
            let ahead = (end + end / 8).min(self.claim.span().len);
            settling_for(ahead, end, |len| self.claim.back(len))?;
        }
        write_unlogged(&self.engine.home, self.claim.span().at + self.len, bytes)?;
        (self.len, self.crc) = (end, crc_append(self.crc, bytes));
        Ok(())
    }

    fn relocate(&mut self, needed: u64) -> Result<()> {
        let engine = self.engine;
        let mut claim =
            settling_for(4 * needed, needed, |len| engine.reclaiming(|| engine.claim(len, PAGE)))?;
        claim.back(self.len)?;
        // SAFETY: this sink claimed and wrote these bytes, and nothing else knows of them.
        let written = unsafe { engine.home.bytes(self.claim.span().at.span(self.len)) };
        write_unlogged(&engine.home, claim.span().at, written)?;
        self.claim = claim;
        Ok(())
    }
}

impl Tx<'_> {
    /// Makes all that `reader` gives the bytes of the object `name`, and returns their number.
    /// They are written once, straight to their place, which `size_hint` lets the store choose well.
    ///
    /// A stream cannot be read twice, so use this in an [exclusive](crate::Store::exclusive)
    /// transaction.
    pub fn put_stream(
        &mut self,
        name: impl AsRef<[u8]>,
        mut reader: impl Read,
        size_hint: Option<u64>,
    ) -> Result<u64> {
        self.stream_in(name.as_ref(), &mut reader, size_hint)
    }

    fn stream_in(
        &mut self,
        name: &[u8],
        reader: &mut dyn Read,
        size_hint: Option<u64>,
    ) -> Result<u64> {
        check_name(name)?;
        check_size(size_hint.unwrap_or(0))?;
        self.session()?.check_usable()?;
        let engine = self.engine();
        let step = engine.tuning.stream_buffer as u64;
        let mut buffer =
            Vec::with_capacity(size_hint.map_or(0, |size| step.min(size + 1)) as usize);
        let mut refill = |buffer: &mut Vec<u8>| {
            buffer.clear();
            let read = reader.take(step).read_to_end(buffer);
            read.map_err(|error| {
                Error::new(ErrorKind::Io, format!("cannot read the input: {error}"))
            })
        };
        if (refill(&mut buffer)? as u64) < step {
            return self.put(name, &buffer).map(|()| buffer.len() as u64);
        }

        let claim = match size_hint {
            Some(size) => engine.reserve(size.max(step).next_multiple_of(PAGE), PAGE)?,
            None => {
                settling_for(4 * step, step, |len| engine.reclaiming(|| engine.claim(len, PAGE)))?
            }
        };
        let mut sink = Sink { engine, claim, len: 0, crc: 0 };
        while !buffer.is_empty() {
            sink.push(&buffer)?;
            refill(&mut buffer)?;
        }
        let Sink { claim, len, crc, .. } = sink;
        self.bind_claim(name, claim, len, crc).map(|()| len)
    }
}
