//! pVM's maps, from `count` random 8-byte keys to 128-byte values. `c/map.h` has the same verbs.

use anyhow::Result;
use pvmem::Options;
use pvmem::collections::{BTreeMap, HashMap};
use pvmem_workload::data::{Value, mix, pick, stamp, sum};
use pvmem_workload::{Side, total};

use super::{open, settle};

/// A prime that divides no count of keys, so its multiples reach each key once.
const STRIDE: u64 = 611_953;

/// The two maps have the same methods, but no trait.
macro_rules! side {
    ($name:ident, $map:ident) => {
        pub fn $name(side @ &Side { count, .. }: &Side) -> Result<()> {
            let store = open(side, Options::new())?;
            let map: $map<u64, Value> = store.write($map::new)?;
            let read = |value: Option<&Value>| value.map_or(0, |it| sum(bytemuck::bytes_of(it)));
            let lookup = |id| Ok(store.read(|tx| map.get(tx, &mix(id)).map(read))?);
            side.serve(&[
                ("insert", &|op| {
                    Ok(store.write(|tx| map.insert(tx, mix(op), stamp(op)).map(|_| 0))?)
                }),
                ("lookup", &|op| lookup(pick(op, count))),
                ("remove", &|op| {
                    Ok(store.write(|tx| map.remove(tx, &mix(op * STRIDE % count)).map(|_| 0))?)
                }),
                ("settle", &|_| settle(&store)),
                ("digest", &|_| total(0..count, |id| lookup(id).map(|sum| mix(mix(id) ^ sum)))),
            ])
        }
    };
}

side!(hash, HashMap);
side!(btree, BTreeMap);
