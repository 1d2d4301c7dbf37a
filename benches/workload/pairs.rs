//! `count` keys with values of `size` bytes, loaded `batch` at a time, in any store that holds pairs.
//!
//! Keys are 24 bytes in the styles `random` and `sorted`, and 8 in `short`. In `scattered` and
//! `ascending` they are names of 16 digits.

use std::iter::once;
use std::ops::{Deref, Range};
use std::sync::LazyLock;

use anyhow::{Result, ensure};

use crate::Side;
use crate::data::{Zipf, hex, mix, pick, sum};

/// Some bytes, and how many of them count.
#[derive(Clone, Copy)]
pub struct Key([u8; 24], usize);

impl Key {
    fn name(number: u64) -> Self {
        let mut bytes = [0; 24];
        bytes[..16].copy_from_slice(&hex(number));
        Self(bytes, 16)
    }

    /// It begins with `first`, and the rest looks random.
    fn binary(first: [u8; 8], id: u64, len: usize) -> Self {
        let words = [first, mix(!id).to_le_bytes(), mix(id ^ 1 << 63).to_le_bytes()];
        Self(std::array::from_fn(|i| words[i / 8][i % 8]), len)
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

/// A key with its new value, or with none to remove it.
pub type Change<'v> = (Key, Option<&'v [u8]>);

/// Each call is one transaction.
pub trait Pairs: Sync {
    /// Makes the changes, durably.
    fn write<'v>(&self, changes: impl Iterator<Item = Change<'v>> + Clone) -> Result<()>;

    /// Sums the values. A missing one counts 0.
    fn get(&self, keys: impl Iterator<Item = Key> + Clone) -> Result<u64>;

    /// Sums the [`digest`]s of the first pairs at or after a key.
    fn scan(&self, from: &[u8], limit: usize) -> Result<u64>;

    /// Makes commits durable, on a side that was opened not to.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Does the writing that commits have put off.
    fn settle(&self) -> Result<()> {
        Ok(())
    }
}

/// It reads every byte of a pair.
pub fn digest(key: &[u8], value: &[u8]) -> u64 {
    mix(sum(key).rotate_left(32) ^ sum(value))
}

/// Serves every verb on pairs.
pub fn serve(side @ &Side { count, size, batch, .. }: &Side, pairs: impl Pairs) -> Result<()> {
    let [is_random, is_short, is_sorted, is_ascending] =
        ["random", "short", "sorted", "ascending"].map(|style| side.style == style);
    let key = |id| match id {
        _ if is_random => Key::binary(mix(id).to_le_bytes(), id, 24),
        _ if is_short => Key::binary(mix(id).to_le_bytes(), id, 8),
        // A new key follows all the old ones.
        _ if is_sorted => Key::binary(id.to_be_bytes(), id, 24),
        // A new name lies between two old ones.
        _ if is_ascending => Key::name(if id < count { 2 * id } else { 2 * pick(id, count) + 1 }),
        _ => Key::name(mix(id)),
    };
    let value = |id| &side.noise[pick(id, 1 << 20) as usize..][..size];
    let pair = |id| (key(id), Some(value(id)));
    let put = |ids: Range<u64>| pairs.write(ids.map(pair)).map(|()| 0);
    let get = |id| {
        let sum = pairs.get(once(key(id)))?;
        ensure!(sum != 0, "pair {id} is missing");
        Ok(sum)
    };
    let verify = |id, version| {
        ensure!(get(id)? == sum(value(version)), "pair {id} is wrong");
        Ok(0)
    };
    let set = |id, version| pairs.write(once((key(id), Some(value(version))))).map(|()| 0);
    // Drawn ahead, since a draw costs as much as a read.
    let popular = LazyLock::new(|| {
        let zipf = Zipf::new(count);
        Vec::from_iter((0..(10 * count).next_power_of_two()).map(|draw| zipf.pick(draw)))
    });
    let ycsb = |op: u64, percent_updates| match popular[op as usize & (popular.len() - 1)] {
        id if pick(!op, 100) < percent_updates => set(id, count + op),
        id => get(id),
    };
    // The numbers of new keys, from each verb that makes some.
    let (single, batched) = (1 << 40, 1 << 41);
    side.serve(&[
        ("load", &|op| put(count.min(op * batch)..count.min((op + 1) * batch))),
        ("put", &|op| set(single + op, op)),
        ("batch", &|op| put(batched + 1000 * op..batched + 1000 * (op + 1))),
        ("remove", &|_| pairs.write((0..count / 2).map(|id| (key(2 * id), None))).map(|()| 0)),
        ("get", &|op| get(pick(op, count))),
        ("get-200", &|op| pairs.get((0..200).map(|i| key(pick(!(200 * op + i), count))))),
        ("scan-10", &|op| pairs.scan(&key(pick(op, count)), 10)),
        ("scan", &|_| pairs.scan(&[], usize::MAX)),
        ("ycsb-a", &|op| ycsb(op, 50)),
        ("ycsb-b", &|op| ycsb(op, 5)),
        ("ycsb-c", &|op| ycsb(op, 0)),
        ("update-popular", &|op| ycsb(op, 100)),
        ("update", &|op| set(pick(op, count), count + op)),
        ("verify", &|op| verify(pick(op, count), pick(op, count))),
        ("replace", &|op| set(pick(!op, count), pick(!op, count))),
        ("put-and-delete", &|op| {
            set(single + op, op)?;
            pairs.write(once((key(single + op), None))).map(|()| 0)
        }),
        // After a kill, `resume` must find the last of the marks 1 to 200.
        ("mark", &|op| {
            let changes = [pair(pick(op, count)), (key(count), Some(value(op)))];
            pairs.write(changes.into_iter()).map(|()| 0)
        }),
        ("resume", &|_| verify(count, 200).and_then(|_| set(count, 0))),
        ("sync", &|_| pairs.sync().map(|()| 0)),
        ("settle", &|_| pairs.settle().map(|()| 0)),
        ("digest", &|_| pairs.scan(&[], usize::MAX)),
    ])
}
