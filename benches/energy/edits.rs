//! The paper's figure 4: from what size an edit is cheaper in place than through the log.

use anyhow::Result;
use pvmem::energy::Meter;
use pvmem::{Logging, TxOptions};
use pvmem_workload::data::pick;

use super::side::{Side, Stored};
use super::{Setting, shares};
use crate::harness::{Report, Unit, turns};

/// Each transaction rewrites one random range of a large object.
pub fn run(setting @ Setting { bench, .. }: &Setting<'_>, report: &mut Report) -> Result<()> {
    let size = bench.size(64 << 20, 1 << 20);
    let mut side = Stored::loaded(setting, &[], Meter::Model, setting.epoch())?;
    let object = side.store.write(|tx| tx.alloc(size))?;
    for len in [1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20] {
        let mut usages = [Vec::new(), Vec::new()];
        for (index, logging) in turns(0..bench.rounds(5), [(0, Logging::Wal), (1, Logging::Undo)]) {
            let before = side.usage()?;
            for draw in 0..(size / len) as u64 {
                let at = len * pick(draw, (size / len) as u64) as usize;
                side.store.write_with(TxOptions::new().logging(logging), |tx| {
                    tx.edit(object, at..at + len).map(|range| range.fill(draw as u8))
                })?;
            }
            side.settle()?;
            usages[index].push(side.usage()? - before);
        }
        let row = format!("one edit of {}", Unit::Bytes.show(len as f64));
        for (measure, share) in shares(&usages[1], &usages[0]) {
            report.table("UNDO, as a share of WAL").add(&row, measure, share);
        }
    }
    Ok(())
}
