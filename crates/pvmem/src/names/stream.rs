//! Putting a stream of any length. Only its sums, a thousandth of it, stay in memory.

use std::io::Read;

use super::fill::bind_claim;
use crate::engine::{Engine, allocate, reclaim};
use crate::format::PAGE;
use crate::format::check_name;
use crate::format::sums::Summer;
use crate::space::Claim;
use crate::tx::check_size;
use crate::{Error, ErrorKind, Result, Tx};

/// An extent that grows as it is written. Its claim on addresses doubles, in place where it can.
struct Sink<'s> {
    engine: &'s Engine,
    claim: Claim<'s>,
    written: Summer,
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

fn roomy_claim(engine: &Engine, needed: u64) -> Result<Claim<'_>> {
    settling_for(4 * needed, needed, |len| {
        reclaim::retrying(engine, || allocate::claim(engine, len, PAGE))
    })
}

impl Sink<'_> {
    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        let end = self.written.len + bytes.len() as u64;
        check_size(end)?;
        if end > self.claim.span().len
            && !self.claim.try_extend(2 * end)?
            && !self.claim.try_extend(end)?
        {
            self.relocate(end)?;
        }
        if end > self.claim.backed() {
            let ahead = (end + end / 8).min(self.claim.span().len);
            settling_for(ahead, end, |len| allocate::back(self.engine, &mut self.claim, len))?;
        }
        self.claim.write(self.written.len, bytes)?;
        self.written.push(bytes)
    }

    fn relocate(&mut self, needed: u64) -> Result<()> {
        let mut claim = roomy_claim(self.engine, needed)?;
        allocate::back(self.engine, &mut claim, self.written.len)?;
        claim.write(0, self.claim.bytes(self.written.len))?;
        self.claim = claim;
        Ok(())
    }
}

pub(super) fn stream_in(
    tx: &mut Tx<'_>,
    name: &[u8],
    reader: &mut dyn Read,
    size_hint: Option<u64>,
) -> Result<u64> {
    check_name(name)?;
    check_size(size_hint.unwrap_or(0))?;
    // A second run would find the stream used up.
    tx.session()?.make_exclusive()?;
    let engine = tx.engine();
    let step = engine.tuning.stream_buffer as u64;
    let mut buffer = Vec::with_capacity(size_hint.map_or(0, |size| step.min(size + 1)) as usize);
    let mut refill = |buffer: &mut Vec<u8>| {
        buffer.clear();
        let read = reader.take(step).read_to_end(buffer);
        read.map_err(|error| Error::cannot("read the input", error))
    };
    if (refill(&mut buffer)? as u64) < step {
        return tx.put(name, &buffer).map(|()| buffer.len() as u64);
    }

    let claim = match size_hint {
        Some(size) => allocate::reserve(engine, size.max(step).next_multiple_of(PAGE), PAGE)?,
        None => roomy_claim(engine, step)?,
    };
    let mut sink = Sink { engine, claim, written: Summer::default() };
    while !buffer.is_empty() {
        sink.push(&buffer)?;
        refill(&mut buffer)?;
    }
    bind_claim(tx, name, sink.claim, &sink.written).map(|()| sink.written.len)
}
