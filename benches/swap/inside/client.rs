//! YCSB's workload A on one connection to Redis: half reads and half updates, of records whose
//! popularity is Zipfian and unrelated to their place. Every reply is checked.

use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pvmem_workload::data::{Zipf, hex, mix, noise};

const VALUE: usize = 1000;
/// A prime above any count of records, so multiplying by it permutes them.
const SCATTER: u64 = 2_654_435_761;
/// How many records are sent at once while loading.
const BATCH: usize = 64;

/// Half noise and half text, so that it compresses to about half.
fn value(record: u64, version: u32) -> Vec<u8> {
    let noise = noise(record << 32 | u64::from(version), VALUE / 2);
    let mut value = [&noise[..], &hex(record).repeat(VALUE / 32 + 1)].concat();
    value.truncate(VALUE);
    value
}

/// Redis's form of one string.
fn bulk(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

fn set(records: Range<u64>, version: u32) -> Vec<u8> {
    let words = 1 + 2 * (records.end - records.start);
    let mut request = format!("*{words}\r\n$4\r\nMSET\r\n").into_bytes();
    for record in records {
        request.extend(bulk(&hex(record)));
        request.extend(bulk(&value(record, version)));
    }
    request
}

fn get(record: u64) -> Vec<u8> {
    [&b"*2\r\n$3\r\nGET\r\n"[..], &bulk(&hex(record))].concat()
}

const OK: &[u8] = b"+OK\r\n";

fn expect(from: &mut impl BufRead, expected: &[u8]) -> Result<()> {
    // The first line gives the length, so a wrong one must not be followed by a wait for more.
    let mut reply = Vec::with_capacity(expected.len());
    from.read_until(b'\n', &mut reply)?;
    ensure!(!reply.is_empty(), "Redis has gone");
    ensure!(expected.starts_with(&reply), "Redis said {}", reply.escape_ascii());
    from.take((expected.len() - reply.len()) as u64).read_to_end(&mut reply)?;
    ensure!(reply == expected, "Redis gave a wrong value");
    Ok(())
}

pub struct Client<S> {
    redis: BufReader<S>,
    popularity: Zipf,
    versions: Vec<u32>,
    requests: u64,
}

impl<S: Read + Write> Client<S> {
    /// Stores every record.
    pub fn load(stream: S, records: u64) -> Result<Self> {
        let mut redis = BufReader::new(stream);
        for first in (0..records).step_by(BATCH) {
            redis.get_mut().write_all(&set(first..records.min(first + BATCH as u64), 0))?;
            expect(&mut redis, OK)?;
        }
        let versions = vec![0; records as usize];
        Ok(Self { redis, popularity: Zipf::new(records), versions, requests: 0 })
    }

    /// Makes the next request, and returns how long the reply took.
    pub fn request(&mut self) -> Result<Duration> {
        self.requests += 1;
        let record = self.popularity.pick(self.requests) * SCATTER % self.versions.len() as u64;
        let version = &mut self.versions[record as usize];
        let (request, reply) = if mix(!self.requests) & 1 == 0 {
            (get(record), bulk(&value(record, *version)))
        } else {
            *version += 1;
            (set(record..record + 1, *version), OK.to_vec())
        };
        let start = Instant::now();
        self.redis.get_mut().write_all(&request)?;
        expect(&mut self.redis, &reply)?;
        Ok(start.elapsed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_value_of_the_right_record_passes() {
        let right = bulk(&value(7, 2));
        let check = |reply: &[u8]| expect(&mut &*reply, &right).is_ok();
        assert!(check(&right));
        let mut flipped = right.clone();
        flipped[VALUE] ^= 1;
        let (stale, other) = (bulk(&value(7, 1)), bulk(&value(8, 2)));
        for wrong in [&flipped[..], &stale, &other, &right[..VALUE], b"$-1\r\n", b""] {
            assert!(!check(wrong), "{}", wrong.escape_ascii());
        }
    }
}
