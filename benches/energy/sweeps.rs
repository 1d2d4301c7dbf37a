//! The paper's figures 10 and 11: the B-tree under several budgets and epoch lengths.
//!
//! The load is steady. One that ran flat out would draw one core's power at every level, and only
//! finish sooner.

use std::time::Duration;

use anyhow::Result;
use pvmem::energy::{Level, Meter};

use super::script::{Keys, Script};
use super::side::{Side, Stored};
use super::{MEASURES, Setting, measures, shares};
use crate::harness::{Curves, Report, Unit};

/// Operations a second. The paper has 10,000 to 50,000 in an epoch.
const RATE: u64 = 50_000;
/// The length of each run.
const MILLISECONDS: u64 = 4_000;

/// Each as a percentage above ACI-RD's power, with the paper's CPU and NVM cost there.
const BUDGETS: [(u64, &str); 6] =
    [(0, "44%, 64%"), (20, ""), (45, "60%, 69%"), (65, ""), (90, "100%, 100%"), (150, "")];
const EPOCHS: [(u64, &str); 6] =
    [(10, ""), (100, ""), (400, "41%, 60%"), (700, ""), (1000, ""), (2000, "")];

pub fn run(setting: &Setting<'_>, report: &mut Report) -> Result<()> {
    let span = setting.milliseconds(MILLISECONDS).as_secs_f64();
    let script = Script::new(Keys::Zipfian, Keys::count(setting), (RATE as f64 * span) as usize);
    let run = |epoch: Duration, level: Option<Level>, budget| {
        let mut side = Stored::loaded(setting, &script.load, Meter::Model, epoch)?;
        // The governor must not judge the loading.
        std::thread::sleep(if level.is_none() { epoch } else { Duration::ZERO });
        side.store.set_energy_level(level)?;
        side.store.set_energy_budget(budget)?;
        let before = side.usage()?;
        side.run_paced(&script.ops, RATE)?;
        side.settle()?;
        let status = side.store.energy()?;
        anyhow::Ok(([status.usage - before], status))
    };
    let held_at = |level| run(setting.epoch(), Some(level), None).map(|point| point.0);
    let (acid, least) = (held_at(Level::Acid)?, held_at(Level::AciRd)?);
    let [acid_watts, least_watts] = [acid, least].map(|it| measures(&it)[2].median() / span);
    let power = report.table("Modelled power of the B-tree, under a steady load");
    for (level, watts) in [("ACID", acid_watts), ("ACI-RD", least_watts)] {
        power.add(&format!("{RATE} operations a second"), level, Unit::Watts.of(watts));
    }

    for (file, title, x, points) in [
        ("budget", "Budget, as a share of ACID", ("above ACI-RD's power", Unit::Share), BUDGETS),
        (
            "epoch",
            "Epoch length, as a share of ACID",
            ("held at ACI-RD", Unit::Nanoseconds),
            EPOCHS,
        ),
    ] {
        let (table, mut lines) = (report.table(title), MEASURES.map(|it| (it.into(), vec![])));
        for (number, paper) in points {
            let at = number as f64 * if file == "budget" { 0.01 } else { 1e6 };
            let epoch = setting.milliseconds(number).max(Duration::from_millis(1));
            let (usage, status) = match file {
                "budget" => run(setting.epoch(), None, Some(least_watts * (1.0 + at)))?,
                _ => run(epoch, Some(Level::AciRd), None)?,
            };
            let row = &format!("{}, {}", x.1.show(at), x.0);
            for (line, (measure, share)) in lines.iter_mut().zip(shares(&usage, &acid)) {
                line.1.push((at, share.median()));
                table.add(row, measure, share);
            }
            table.text(row, "The paper's CPU, NVM", paper);
            table.text(row, "Last level", status.level);
            table.add(row, "Switches", Unit::Count.of(status.switches as f64));
        }
        report.curves(file, &Curves { title, x, y: ("", Unit::Share), lines: lines.into() })?;
    }
    Ok(())
}
