//! The tables and charts: a section for each file system, with the module beside it.

use anyhow::{Result, ensure};

use super::run::Run;
use crate::harness::{Figure, Report, Table, Target, Unit};

/// Each way's name in a report, and in a table.
const WAYS: [(&str, &str); 4] = [
    ("block", "block I/O"),
    ("mmap", "mmap"),
    ("objects", "objects in a file"),
    ("module", "objects on the module"),
];

/// The speeds against block I/O on PMFS that the paper's text states.
fn paper(workload: &str, way: &str) -> Option<f64> {
    match (workload, way) {
        ("leveldb-sequential", "objects") => Some(1.15),
        ("leveldb-sequential", "module") => Some(1.32),
        ("leveldb-sync", "objects") => Some(1.19),
        ("leveldb-sync", "module") => Some(1.53),
        ("snappy-tree", "module") => Some(2.0),
        ("word-count", "module") => Some(1.11),
        _ => None,
    }
}

/// What the objects aim for against block I/O: the least speed, and how many times less time in the
/// kernel. An emulated processor meets and misses nothing.
fn targets(run: &Run, workload: &str, way: &str) -> [Option<Target>; 2] {
    let least = match (run.file_system.as_deref().unwrap_or_default(), workload) {
        _ if way != "objects" || run.is_emulated() => [None; 2],
        ("tmpfs", "leveldb-sequential" | "leveldb-random" | "leveldb-sync") => [Some(1.5), None],
        ("tmpfs", "leveldb-read") => [Some(1.05), None],
        ("ext4", "leveldb-sequential" | "leveldb-random") => [Some(1.2), None],
        ("ext4", "leveldb-sync") => [Some(1.0), None],
        ("tmpfs", "snappy-small") => [Some(2.0), Some(4.0)],
        _ => [None; 2],
    };
    least.map(|least| least.map(Target::AtLeast))
}

pub fn present(runs: &[Run], report: &mut Report) -> Result<()> {
    let (modules, systems): (Vec<_>, Vec<_>) =
        runs.iter().partition(|run| run.file_system.is_none());
    let mut sections = Vec::new();
    for system in &systems {
        let paired: Vec<_> = modules.iter().filter(|module| system.pairs_with(module)).collect();
        ensure!(paired.len() < 2, "two reports are of the module on the same processor");
        sections.push(match paired.first() {
            Some(module) => ((*system).clone().with(module)?, Some(&module.kernel)),
            None => ((*system).clone(), None),
        });
    }
    let alone = modules.iter().filter(|module| !systems.iter().any(|run| run.pairs_with(module)));
    sections.extend(alone.map(|module| ((*module).clone(), None)));

    for (index, (run, module_kernel)) in sections.iter().enumerate() {
        let twins =
            sections[..index].iter().filter(|(other, _)| other.slug() == run.slug()).count();
        let title = run.title() + &", again".repeat(twins);
        let table = report.table(&format!("On {title}"));
        let module = module_kernel.map(|it| format!("; the module on {it}")).unwrap_or_default();
        let medium = if run.direct { "a direct" } else { "the file" };
        let Run { processor, cores, kernel, .. } = run;
        table.note = format!(
            "{processor}, {cores} cores; {kernel}{module}. The objects are on {medium} medium."
        );
        let mut charts = ["Speed", "Kernel time"].map(|it| Table::new(&format!("{it} on {title}")));
        fill(run, table, &mut charts);
        for (kind, chart) in
            ["speed", "kernel"].iter().zip(&charts).filter(|_| run.file_system.is_some())
        {
            report.bars(&format!("{}{}-{kind}", run.slug(), "-again".repeat(twins)), chart)?;
        }
    }
    Ok(())
}

fn fill(run: &Run, table: &mut Table, [speeds, kernel]: &mut [Table; 2]) {
    for workload in &run.workloads {
        let (name, bytes) = (&workload.name, workload.bytes as f64);
        let find = |key| workload.ways.iter().find(|way| way.way == key);
        for (key, label, way) in WAYS.iter().filter_map(|it| Some((it.0, it.1, find(it.0)?))) {
            let row = &match workload.operations {
                1 => format!("{name}, {}: {label}", Unit::Bytes.show(bytes)),
                operations => format!("{name} × {operations}: {label}"),
            };
            let rates = way.time().rounds.into_iter().map(|time| 1e9 * bytes / time);
            let speed = find("block").map(|block| block.time().over(&way.time()));
            let saving = find("block").map(|block| block.kernel_time().over(&way.kernel_time()));
            let [fast, spare] = targets(run, name, key);
            table.add(row, "Throughput", Unit::BytesPerSecond.each(rates));
            table.add(row, "Speed", speed.clone().map(|it| it.aiming(fast)));
            let counts = find("block").and_then(|it| it.instructions.as_ref());
            let counts = counts.zip(way.instructions.as_ref());
            table.add(row, "By instructions", counts.map(|(block, own)| block.over(own)));
            table.text(row, "Paper", paper(name, key).map(|it| it.to_string()).unwrap_or_default());
            let millions = |count: &Figure| count.over(&Unit::Count.of(1e6));
            table.add(row, "Instructions, millions", way.instructions.as_ref().map(millions));
            table.add(row, "In the kernel", way.kernel_time());
            let saving = saving.filter(|it| it.median().is_finite());
            table.add(row, "Times less", saving.map(|it| it.aiming(spare)));
            table.add(row, "System calls", way.system_calls.map(|it| Unit::Count.of(it as f64)));
            table.add(row, "Page faults", way.faults());
            table.add(row, "On the medium", way.footprint());
            speeds.add(name, label, speed);
            kernel.add(name, label, way.kernel_time());
        }
        speeds.add(
            name,
            "the paper's pVM, against PMFS",
            paper(name, "module").map(|it| Unit::Ratio.of(it)),
        );
    }
}
