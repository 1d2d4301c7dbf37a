//! A table of `count` references to objects that come and go, in at most `size` bytes.

use anyhow::{Result, ensure};
use bytemuck::{bytes_of, pod_read_unaligned};
use pvmem::{ErrorKind, Options, RawRef, Tx};
use pvmem_workload::data::{mix, noise, pick, stamp, sum};
use pvmem_workload::{Side, total};

use super::{open, settle};

pub fn run(side @ &Side { count, .. }: &Side) -> Result<()> {
    let store = open(side, Options::new().max_size(side.size as u64))?;
    let table = store.write(|tx| tx.alloc(8 * count as usize))?;
    let at = |index: u64| 8 * index as usize..8 * index as usize + 8;
    let replace = |tx: &mut Tx<'_>, index, new: RawRef| {
        let link = tx.edit(table, at(index))?;
        let old = RawRef::from_bits(pod_read_unaligned(link));
        link.copy_from_slice(bytes_of(&new.to_bits()));
        if old.is_null() { Ok(0) } else { tx.free(old).map(|()| 0) }
    };
    let link = |index, bytes: &[u8]| {
        store.write(|tx| tx.alloc_from(bytes).and_then(|new| replace(tx, index, new)))
    };
    let read = |index, see: &dyn Fn(&[u8]) -> u64| {
        Ok(store.read(|tx| {
            let object = RawRef::from_bits(pod_read_unaligned(tx.load(table, at(index))?));
            tx.load(object, ..).map(see)
        })?)
    };
    // A blob's operation is its link, above its length.
    let source = noise(0, if side.style == "blobs" { 8 << 20 } else { 0 });
    let blob = |op: u64| &source[(op >> 32) as usize..][..op as u32 as usize];
    side.serve(&[
        // The first operations fill the table.
        ("relink", &|op| {
            Ok(link(if op < count { op } else { pick(op, count) }, bytes_of(&stamp(op)))?)
        }),
        ("link", &|op| match link(op >> 32, blob(op)) {
            Err(error) if error.kind() == ErrorKind::Full => Ok(0),
            other => Ok(other.map(|_| 1)?),
        }),
        ("unlink", &|op| Ok(store.write(|tx| replace(tx, op >> 32, RawRef::NULL))?)),
        ("holds", &|op| read(op >> 32, &|bytes| u64::from(bytes == blob(op)))),
        ("settle", &|_| settle(&store)),
        ("digest", &|_| {
            let objects = store.stat()?.unnamed_objects;
            ensure!(objects == count + 1, "{objects} objects for {count} links");
            total(0..count, |index| read(index, &|bytes| mix(mix(index) ^ sum(bytes))))
        }),
    ])
}
