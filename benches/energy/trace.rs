//! Records the power that the same loads draw at each level, for the governor's tests to replay.

use std::time::Instant;

use anyhow::Result;
use pvmem::energy::{Costs, Level, Meter};

use super::Setting;
use super::script::{Keys, Script};
use super::side::{Side, Stored};
use crate::harness::Host;

/// In operations a second.
const LOADS: [(&str, u64); 3] = [("idle", 0), ("light", 25_000), ("heavy", 200_000)];
const LEVELS: [Level; 4] = [Level::Acid, Level::EapAcid, Level::AciRdLarge, Level::AciRd];
const EPOCHS: usize = 20;

pub fn print(setting: &Setting) -> Result<()> {
    let epoch = setting.milliseconds(100);
    let rows: Vec<_> = LOADS.iter().flat_map(|&load| [load; EPOCHS]).collect();
    let per_epoch = |rate| (rate as f64 * epoch.as_secs_f64()) as usize;
    let len = rows.iter().map(|row| per_epoch(row.1)).sum();
    let script = Script::new(Keys::Zipfian, Keys::count(setting), len);

    let mut lines: Vec<_> = rows.iter().map(|row| row.0.to_owned()).collect();
    for level in LEVELS {
        let mut side = Stored::loaded(setting, &script.load, Meter::Model, epoch)?;
        side.store.set_energy_level(Some(level))?;
        let mut left = &script.ops[..];
        for (line, &(_, rate)) in lines.iter_mut().zip(&rows) {
            let (before, start, ops) = (side.usage()?, Instant::now(), per_epoch(rate));
            match rate {
                0 => std::thread::sleep(epoch),
                _ => side.run_paced(&left[..ops], rate)?,
            }
            left = &left[ops..];
            let joules = Costs::default().joules(side.usage()? - before);
            *line += &format!(" {:.4}", joules / start.elapsed().as_secs_f64());
        }
    }
    println!("# Recorded by `cargo xtask bench energy --trace` on {}.", Host::describe()?.hardware);
    println!(
        "# An epoch of {epoch:?} a line: the B-tree's load, then its modelled watts at each level."
    );
    lines.iter().for_each(|line| println!("{line}"));
    Ok(())
}
