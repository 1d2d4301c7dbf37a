//! Sides that are commands, and make a durable copy of a file or a tree.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use pvmem::Options;
use walkdir::WalkDir;

use super::kv;
use crate::job;
use crate::race::Side;
use crate::workload::Digest;

/// The name of the copy, in a side's directory.
const COPY: &str = "copy";
/// The name of a single file's copy, in a store or a directory.
const FILE: &str = "file";

pub enum Tool {
    /// `pvmem import`, given the program.
    Import(PathBuf),
    /// `pvmem put`, given the program.
    Put(PathBuf),
    Cp,
    Dd,
}

pub struct Copier {
    pub tool: Tool,
    pub source: PathBuf,
    pub dir: PathBuf,
}

impl Copier {
    pub fn copy(&self) -> Result<()> {
        let (source, copy) = (&self.source, self.dir.join(COPY));
        match &self.tool {
            Tool::Import(pvmem) => run(Command::new(pvmem).arg("import").args([&copy, source])),
            Tool::Put(pvmem) => run(Command::new(pvmem).arg("put").arg(copy).arg(FILE).arg(source)),
            Tool::Cp => {
                run(Command::new("cp").arg("-r").args([source, &copy]))?;
                // Only this file system: a plain `sync` would wait for the others too.
                run(Command::new("sync").arg("--file-system").arg(copy))
            }
            Tool::Dd => {
                fs::create_dir(&copy)?;
                let mut dd = Command::new("dd");
                dd.current_dir(copy).stdin(File::open(source)?).arg(format!("of={FILE}"));
                run(dd.args(["bs=1M", "conv=fsync", "status=none"]))
            }
        }
    }
}

impl Side for Copier {
    fn prepare(&self) -> Result<()> {
        if self.dir.exists() {
            fs::remove_dir_all(&self.dir)?;
        }
        fs::create_dir(&self.dir)?;
        Ok(rustix::fs::syncfs(File::open(&self.dir)?)?)
    }

    fn digest(&self) -> Result<Option<Digest>> {
        let copy = self.dir.join(COPY);
        match self.tool {
            Tool::Import(_) | Tool::Put(_) => {
                kv::Ours(Options::new().read_only(true).open(copy)?).digest()
            }
            Tool::Cp | Tool::Dd => Ok(Some(Tree::read(&copy)?.digest)),
        }
    }
}

/// The regular files under a directory.
#[derive(Default)]
pub struct Tree {
    pub files: u64,
    pub bytes: u64,
    digest: Digest,
}

impl Tree {
    pub fn read(root: &Path) -> Result<Self> {
        let mut tree = Self::default();
        for entry in WalkDir::new(root) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let bytes = fs::read(entry.path())?;
                tree.digest.add(entry.path().strip_prefix(root)?.as_os_str().as_bytes(), &bytes);
                tree.files += 1;
                tree.bytes += bytes.len() as u64;
            }
        }
        Ok(tree)
    }
}

fn run(command: &mut Command) -> Result<()> {
    job::output(command).map(drop)
}
