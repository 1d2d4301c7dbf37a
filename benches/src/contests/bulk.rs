//! The `pvmem` command against the system's tools, from a source that is in the page cache.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::job::{self, Job};
use crate::race::Race;
use crate::report::bytes;
use crate::row::{Figure, Row, Target};
use crate::sides::copy::{Copier, Tool, Tree};

fn race(
    job: &Job,
    source: &Path,
    ours: fn(PathBuf) -> Tool,
    peer: (&'static str, Tool),
) -> Result<Vec<Figure>> {
    let copier = |name, tool| Box::new(Copier { tool, source: source.into(), dir: job.path(name) });
    let mut race = Race::new(job);
    race.enter("pvmem", |name| Ok(copier(name, ours(job::build("pvmem-cli", "pvmem")?))))?;
    race.enter(peer.0, |name| Ok(copier(name, peer.1)))?;
    let rounds = job.size(2, 1);
    race.fixed(rounds, rounds, |side, _| side.copy().map(|()| 0))
}

pub fn import(job: &Job) -> Result<Vec<Row>> {
    let source = match &job.tree {
        Some(tree) => tree.clone(),
        None if job.tiny => Path::new(job::WORKSPACE).join("benches"),
        None => job::output(Command::new("rustc").args(["--print", "sysroot"]))?.into(),
    };
    let source = source.canonicalize().with_context(|| source.display().to_string())?;
    let tree = Tree::read(&source)?;
    let figures = race(job, &source, Tool::Import, ("cp", Tool::Cp))?;
    let title = format!("import {} files, {}", tree.files, bytes(tree.bytes as f64));
    Ok(vec![Row::new(&job.contest, title, Target::Ahead).with(&figures, "pvmem", &["cp"])])
}

pub fn stream(job: &Job) -> Result<Vec<Row>> {
    let (source, mebibytes) = (job.path("source"), job.size(1024, 2));
    let (mut file, mut block) = (File::create_new(&source)?, vec![0; 1 << 20]);
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..mebibytes {
        random.fill(&mut block);
        file.write_all(&block)?;
    }
    let figures = race(job, &source, Tool::Put, ("dd", Tool::Dd))?;
    let title = format!("put {}", bytes(f64::from(mebibytes << 20)));
    Ok(vec![Row::new(&job.contest, title, Target::Times(0.8)).with(&figures, "pvmem", &["dd"])])
}
