//! `count` objects of `size` bytes, of which a transaction changes `batch`. In the style `ranges`
//! they are ranges of one object.

use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};
use pvmem::{Durability, Logging, Options, RawRef, ReadTx, Tx, TxOptions};
use pvmem_workload::data::{mix, noise, pick, sum};
use pvmem_workload::{Side, total};

use super::{open, settle};

/// Adds `op` to each word, and returns the sum of the old ones.
fn bump(bytes: &mut [u8], op: u64) -> u64 {
    bytes.as_chunks_mut().0.iter_mut().fold(0, |sum: u64, word| {
        let old = u64::from_le_bytes(*word);
        *word = old.wrapping_add(op).to_le_bytes();
        sum.wrapping_add(old)
    })
}

pub fn run(side @ &Side { count, size, batch, .. }: &Side) -> Result<()> {
    let (store, is_ranges) = (open(side, Options::new())?, side.style == "ranges");
    let (mut objects, source) = (Vec::<RawRef>::new(), noise(0, 512 + size));
    let (wanted, len) = if is_ranges { (1, count as usize * size) } else { (count as usize, size) };
    while objects.len() < wanted {
        let more = 0..(wanted - objects.len()).min(1000);
        objects.extend(store.write::<Vec<_>>(|tx| more.clone().map(|_| tx.alloc(len)).collect())?);
    }

    let locate = |index: u64| match index as usize {
        index if is_ranges => (objects[0], index * size..(index + 1) * size),
        index => (objects[index], 0..size),
    };
    // No object comes twice in a transaction.
    let groups = count / batch;
    let chosen = |op| (0..batch).map(move |i| locate(pick(16 * op + i, groups) * batch + i));
    let edit = |tx: &mut Tx<'_>, op| total(chosen(op), |it| Ok(bump(tx.edit(it.0, it.1)?, op)));
    let prefetch = |tx: &Tx<'_>, op| {
        if batch > 1 {
            chosen(op).for_each(|(object, range)| tx.prefetch(object, range));
        }
    };
    let overwrite = |tx: &mut Tx<'_>, op| {
        prefetch(tx, op);
        let bytes = &source[8 * (op % 64) as usize..][..size];
        total(chosen(op), |(object, range)| tx.overwrite(object, range.start, bytes).map(|()| 0))
    };
    let digest = |tx: &ReadTx<'_>, index| {
        let (object, range) = locate(index);
        tx.load(object, range).map(|bytes| mix(mix(index) ^ sum(bytes)))
    };
    // Returns the most bytes on disk. A file logs each commit but does not sync it, as ten million
    // syncs take half an hour.
    let commit_beside = |old: &ReadTx<'_>, commits: u64| {
        let durability = if side.direct { Durability::Durable } else { Durability::Buffered };
        let view = || total(0..count, |index| digest(old, index));
        let (before, mut blocks) = (view()?, 0);
        for left in (0..commits).rev() {
            store.write_with(TxOptions::new().durability(durability), |tx| edit(tx, left))?;
            if left % 1024 == 0 {
                blocks = side.path.metadata()?.blocks().max(blocks);
            }
        }
        ensure!(view()? == before, "the snapshot changed");
        Ok(512 * blocks)
    };
    let undo = TxOptions::new().logging(Logging::Undo);
    side.serve(&[
        ("edit", &|op| Ok(store.write(|tx| edit(tx, op))?)),
        ("undo", &|op| Ok(store.write_with(undo, |tx| edit(tx, op))?)),
        ("overwrite", &|op| Ok(store.write(|tx| overwrite(tx, op))?)),
        ("prefetch", &|op| {
            Ok(store.write(|tx| {
                prefetch(tx, op);
                edit(tx, op)
            })?)
        }),
        // Even operations keep to one half of the objects, and odd ones to the other.
        ("edit-halves", &|op| {
            let (object, range) = locate(op % 2 * (count / 2) + pick(op, count / 2));
            Ok(store.write(|tx| Ok(bump(tx.edit(object, range.clone())?, op)))?)
        }),
        // What these read depends on the order of the threads, so it is no part of the answer.
        ("contend", &|op| Ok(store.write(|tx| edit(tx, op)).map(|_| 0)?)),
        ("exclusive", &|op| Ok(store.exclusive(|tx| edit(tx, op)).map(|_| 0)?)),
        // The operation's number is how many commits the snapshot is held through.
        ("hold", &|commits| store.read(|old| Ok(commit_beside(old, commits)))?),
        ("settle", &|_| settle(&store)),
        ("digest", &|_| Ok(total(0..count, |index| store.read(|tx| digest(tx, index)))?)),
    ])
}
