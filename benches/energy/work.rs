//! The work that each mode does in a round.

use anyhow::{Context, Result, ensure};
use pvmem_workload::data::sum;

use super::Setting;
use super::script::{Keys, Op, Script, Verb};
use super::side::Side;
use crate::harness::{Bench, Unit};

pub enum Work {
    Ops(Script),
    /// Each is compressed, and inserted.
    Files(Vec<Vec<u8>>),
}

impl Work {
    pub fn ops(setting: &Setting, keys: Keys, len: usize) -> Self {
        Self::Ops(Script::new(keys, Keys::count(setting), len))
    }

    /// A sample of the files of the tree that have the paper's sizes.
    pub fn files(bench: &Bench) -> Result<Self> {
        let tree = bench.tree()?;
        let mut found = Vec::new();
        for entry in walkdir::WalkDir::new(&tree).sort_by_file_name() {
            let entry = entry?;
            let len = entry.metadata()?.len();
            if entry.file_type().is_file() && (10_000..=140_000_000).contains(&len) {
                found.push((entry.into_path(), len));
            }
        }
        fastrand::Rng::with_seed(0).shuffle(&mut found);
        let (mut files, mut room) = (Vec::new(), bench.size(256u64 << 20, 1 << 20));
        for (path, len) in found {
            if let Some(left) = room.checked_sub(len) {
                files.push(std::fs::read(&path).with_context(|| path.display().to_string())?);
                room = left;
            }
        }
        ensure!(!files.is_empty(), "{} has no file of 10 KB to 140 MB that fits", tree.display());
        Ok(Self::Files(files))
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Ops(script) => format!("{} operations", script.ops.len()),
            Self::Files(files) => {
                let total = files.iter().map(Vec::len).sum::<usize>() as f64;
                format!("{} files, {}", files.len(), Unit::Bytes.show(total))
            }
        }
    }

    pub fn load(&self, side: &mut dyn Side) -> Result<()> {
        match self {
            Self::Ops(script) => side.load(&script.load),
            Self::Files(_) => side.load(&[]),
        }
    }

    pub fn round(&self, side: &mut dyn Side) -> Result<()> {
        match self {
            Self::Ops(script) => side.run(&script.ops)?,
            Self::Files(files) => compress(files, |key, packed| {
                side.apply(Op { verb: Verb::Insert, key, number: 0 }, packed)
            })?,
        }
        side.settle()
    }

    /// Reads the files back. A script checks its own answers.
    pub fn verify(&self, side: &mut dyn Side) -> Result<()> {
        let Self::Files(files) = self else { return Ok(()) };
        compress(files, |key, packed| {
            side.apply(Op { verb: Verb::Find, key, number: sum(packed) }, &[])
        })
    }
}

fn compress(files: &[Vec<u8>], mut each: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
    let longest = files.iter().map(Vec::len).max().unwrap_or(0);
    let mut buffer = vec![0; snap::raw::max_compress_len(longest)];
    let mut encoder = snap::raw::Encoder::new();
    for (key, file) in (0..).zip(files) {
        let len = encoder.compress(file, &mut buffer)?;
        each(key, &buffer[..len])?;
    }
    Ok(())
}
