//! The paper's figure 9: each workload under each way of keeping it.

use anyhow::Result;
use pvmem::Medium;
use pvmem::energy::{Level, Meter, Usage};

use super::map::Structure;
use super::script::Keys;
use super::side::{Flushed, Side, Stored};
use super::work::Work;
use super::{MEASURES, Setting, measures, shares};
use crate::harness::{Report, Table, Target, Unit, cpu_time, turns};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Mode {
    FlushOnly,
    Acid,
    EapAcid,
    Eap,
}

const MODES: [Mode; 4] = [Mode::FlushOnly, Mode::Acid, Mode::EapAcid, Mode::Eap];
const MODE_NAMES: [&str; 4] = ["flush-only", "ACID", "EAP-ACID", "full EAP"];

/// With what the paper's text gives for full EAP's CPU and NVM cost, as a share of ACID's.
const STRUCTURES: [(&str, Structure, &str); 5] = [
    ("B-tree", Structure::BTree, "35%, 60%"),
    ("hash-table", Structure::HashTable, "50%, 40%"),
    ("binary-tree", Structure::BinaryTree, "82%, 84%"),
    ("BTreeMap", Structure::BTreeMap, ""),
    ("HashMap", Structure::HashMap, ""),
];

pub fn run(
    setting @ Setting { bench, .. }: &Setting<'_>,
    only: &[Mode],
    report: &mut Report,
) -> Result<()> {
    let mut charts =
        MEASURES.map(|measure| Table::new(&format!("{measure}, as a share of ACID's")));
    let mut add = |name: &str, of, paper: &str, is_skewed, work: &dyn Fn() -> Result<Work>| {
        if !bench.wants(&format!("modes-{name}")) {
            return Ok(());
        }
        let work = work()?;
        let usages = race(setting, if only.is_empty() { &MODES } else { only }, of, &work)?;
        let [_, acid, _, eap] = &usages;
        if !acid.is_empty() && !eap.is_empty() {
            let table = report.table("Full EAP, as a share of ACID");
            let targets = if is_skewed { [0.7, 1.0 / 3.0, 1.0] } else { [1.0; 3] };
            for ((measure, share), most) in shares(eap, acid).into_iter().zip(targets) {
                let target = Target::AtMost(most);
                table.add(name, measure, share.aiming(target));
            }
            table.text(name, "The paper's CPU, NVM", paper);
        }
        for (mode, rounds) in MODE_NAMES.iter().zip(&usages).filter(|mode| !mode.1.is_empty()) {
            let (table, row) = (report.table("One round in each mode"), format!("{name}, {mode}"));
            table.text(&row, "A round", work.describe());
            MEASURES.iter().zip(measures(rounds)).for_each(|it| table.add(&row, it.0, it.1));
            table.add(
                &row,
                "Barriers",
                Unit::Count.each(rounds.iter().map(|it| it.barriers as f64)),
            );
            for (chart, (_, share)) in charts.iter_mut().zip(shares(rounds, acid)) {
                chart.add(name, mode, (!acid.is_empty()).then_some(share));
            }
        }
        anyhow::Ok(())
    };
    for keys in Keys::BOTH {
        let work = || Ok(Work::ops(setting, keys, bench.size(500_000, 2_000)));
        for (name, structure, paper) in STRUCTURES {
            let of = (structure, Medium::Direct);
            add(&format!("{name}-{keys:?}"), of, paper, keys == Keys::Zipfian, &work)?;
        }
    }
    add("Snappy", (Structure::HashTable, Medium::Direct), "", false, &|| Work::files(bench))?;
    // Each durable commit waits for the disk, so there are fewer.
    let few = || Ok(Work::ops(setting, Keys::Zipfian, bench.size(10_000, 50)));
    for (name, structure, _) in &STRUCTURES[..2] {
        add(&format!("file-{name}-Zipfian"), (*structure, Medium::File), "", false, &few)?;
    }
    let mut drawn = ["cpu", "nvm", "energy"].iter().zip(&charts).filter(|it| !it.1.rows.is_empty());
    drawn.try_for_each(|(file, chart)| report.bars(file, chart))
}

/// Each round has new stores, since one store's speed depends on where its pages lie. Counting
/// takes time, which a store with no meter does not pay, so ACID and EAP-ACID are counted in a round
/// of their own. The result is in the order of [`MODES`].
fn race(
    setting: &Setting<'_>,
    modes: &[Mode],
    of: (Structure, Medium),
    work: &Work,
) -> Result<[Vec<Usage>; 4]> {
    let is_quick = of.1 == Medium::Direct && matches!(work, Work::Ops(_));
    let rounds = 0..setting.bench.rounds(if is_quick { 5 } else { 3 });
    let stored = |meter| Stored::new(setting, of, meter, setting.epoch());
    let held = |meter, level| -> Result<Box<dyn Side>> {
        let side = stored(meter)?;
        side.store.set_energy_level(Some(level))?;
        Ok(Box::new(side))
    };

    let run = |mode, meter| {
        let mut side: Box<dyn Side> = match mode {
            Mode::FlushOnly => Box::new(Flushed::new(setting, of.0)?),
            Mode::Acid => Box::new(stored(meter)?),
            Mode::EapAcid => held(meter, Level::EapAcid)?,
            Mode::Eap => held(Meter::Model, Level::AciRd)?,
        };
        work.load(&mut *side)?;
        let (before, start) = (side.usage()?, cpu_time(std::process::id())?);
        work.round(&mut *side)?;
        let mut usage = side.usage()? - before;
        usage.cpu = cpu_time(std::process::id())? - start;
        work.verify(&mut *side).map(|()| usage)
    };

    let has_baseline = of.1 == Medium::Direct && !of.0.needs_transactions();
    let runs = |mode: &Mode| modes.contains(mode) && (*mode != Mode::FlushOnly || has_baseline);
    let mut usages: [Vec<Usage>; 4] = <_>::default();
    for mode in turns(rounds, MODES.into_iter().filter(runs)) {
        usages[mode as usize].push(run(mode, Meter::None)?);
    }
    for mode in [Mode::Acid, Mode::EapAcid].into_iter().filter(runs) {
        let counted = run(mode, Meter::Model)?;
        for timed in &mut usages[mode as usize] {
            (timed.lines, timed.bytes, timed.barriers) =
                (counted.lines, counted.bytes, counted.barriers);
        }
    }
    Ok(usages)
}
