//! The paper's figures 10 and 11: the B-tree under several budgets and epoch lengths.
//!
//! The load is steady. One that ran flat out would draw one core's power at every level, and only
//! finish sooner.

use std::time::Duration;

use anyhow::Result;
use pvmem::Medium;
use pvmem::energy::{Level, Meter, Status, Usage};

use super::map::Structure;
use super::script::{Keys, Script};
use super::side::{Side, Stored};
use super::{MEASURES, Setting, measures, shares};
use crate::harness::{Curves, Report, Unit};

/// Operations a second. The paper has 10,000 to 50,000 in an epoch, which no disk can sync.
const RATES: [(Medium, u64); 2] = [(Medium::Direct, 50_000), (Medium::File, 2_000)];
/// The length of each run, in which the governor can try both relaxed levels.
const MILLISECONDS: u64 = 6_000;

/// Each as a share of ACID's power, so that all but the last bind.
const BUDGETS: [f64; 3] = [0.25, 0.75, 1.5];
const EPOCH_MILLISECONDS: [u64; 4] = [10, 100, 400, 2000];

struct Load<'a> {
    setting: &'a Setting<'a>,
    medium: Medium,
    rate: u64,
    script: Script,
}

/// A row's name, its place on the chart, and what its run used.
type Point = (String, f64, (Usage, Status));

impl Load<'_> {
    fn run(
        &self,
        epoch: Duration,
        level: Option<Level>,
        budget: Option<f64>,
    ) -> Result<(Usage, Status)> {
        let of = (Structure::BTree, self.medium);
        let mut side = Stored::new(self.setting, of, Meter::Model, epoch)?;
        side.load(&self.script.load)?;
        // The governor must not judge the loading.
        std::thread::sleep(if level.is_none() { epoch } else { Duration::ZERO });
        side.store.set_energy_level(level)?;
        side.store.set_energy_budget(budget)?;
        let before = side.usage()?;
        side.run_paced(&self.script.ops, self.rate)?;
        side.settle()?;
        let status = side.store.energy()?;
        Ok((status.usage - before, status))
    }
}

pub fn run(setting: &Setting<'_>, report: &mut Report) -> Result<()> {
    let span = setting.milliseconds(MILLISECONDS).as_secs_f64();
    for (medium, rate) in RATES {
        let script =
            Script::new(Keys::Zipfian, Keys::count(setting), (rate as f64 * span) as usize);
        let load = Load { setting, medium, rate, script };
        let acid = load.run(setting.epoch(), Some(Level::Acid), None)?.0;
        let watts = measures(&[acid])[2].median() / span;
        let note = format!(
            "At {rate} operations a second ACID draws a modelled {}.",
            Unit::Watts.show(watts)
        );

        let within = |share: f64| {
            let run = load.run(setting.epoch(), None, Some(share * watts))?;
            Ok((format!("{:.0}% of ACID's power", 100.0 * share), share, run))
        };
        let title = format!("Budget on the {medium} medium, as a share of ACID");
        let points = BUDGETS.into_iter().map(within).collect::<Result<_>>()?;
        present(
            report,
            (&format!("budget-{medium}"), &title),
            ("budget", Unit::Share),
            acid,
            points,
        )?;
        report.table(&title).note = note;

        if medium == Medium::Direct {
            let lasting = |milliseconds: u64| {
                let epoch = setting.milliseconds(milliseconds).max(Duration::from_millis(1));
                let run = load.run(epoch, Some(Level::AciRd), None)?;
                Ok((format!("{milliseconds} ms"), 1e6 * milliseconds as f64, run))
            };
            let points = EPOCH_MILLISECONDS.into_iter().map(lasting).collect::<Result<_>>()?;
            let names = ("epoch", "Epoch length at ACI-RD, as a share of ACID");
            present(report, names, ("epoch", Unit::Nanoseconds), acid, points)?;
        }
    }
    Ok(())
}

fn present(
    report: &mut Report,
    (file, title): (&str, &str),
    x: (&str, Unit),
    acid: Usage,
    points: Vec<Point>,
) -> Result<()> {
    let (table, mut lines) = (report.table(title), MEASURES.map(|it| (it.into(), vec![])));
    for (row, at, (usage, status)) in &points {
        for (line, (measure, share)) in lines.iter_mut().zip(shares(&[*usage], &[acid])) {
            line.1.push((*at, share.median()));
            table.add(row, measure, share);
        }
        table.text(row, "Last level", status.level);
        table.add(row, "Switches", Unit::Count.of(status.switches as f64));
    }
    report.curves(file, &Curves { title, x, y: ("", Unit::Share), lines: lines.into() })
}
