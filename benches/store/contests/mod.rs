//! The contests, in the order of their tables.

mod checksums;
mod edits;
mod files;
mod names;
mod ordered;
mod outsized;
mod processes;
mod scale;
mod snapshots;
mod structures;

use anyhow::Result;

pub use self::edits::sum_up;
use super::race::Race;

const THREADS: &str = "Threads, beside one";

/// It sets its sides up once, and gives one row or a few.
pub struct Contest {
    pub name: String,
    pub direct: bool,
    pub table: &'static str,
    pub run: Box<Run>,
}

type Run = dyn Fn(&mut Race<'_>) -> Result<()>;

fn on_file(
    name: impl Into<String>,
    table: &'static str,
    run: impl Fn(&mut Race<'_>) -> Result<()> + 'static,
) -> Contest {
    Contest { name: name.into(), direct: false, table, run: Box::new(run) }
}

fn on_direct(
    name: impl Into<String>,
    table: &'static str,
    run: impl Fn(&mut Race<'_>) -> Result<()> + 'static,
) -> Contest {
    Contest { direct: true, ..on_file(name, table, run) }
}

pub fn all() -> Vec<Contest> {
    let all = [
        edits::all(),
        checksums::all(),
        structures::all(),
        ordered::all(),
        names::all(),
        snapshots::all(),
        processes::all(),
        files::all(),
        scale::all(),
        outsized::all(),
    ];
    all.into_iter().flatten().collect()
}
