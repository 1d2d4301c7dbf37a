//! Commands that make a durable copy of the file or the tree [`SOURCE`], beside the side's path.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail};
use pvmem::Options;
use pvmem_workload::Side;
use pvmem_workload::pairs::{Pairs, digest};
use xshell::{Shell, cmd};

use super::pairs::Names;

pub const SOURCE: &str = "source";

/// Shows each regular file's path and content.
pub fn read_tree(root: &Path, mut see: impl FnMut(&[u8], &[u8])) -> Result<()> {
    for entry in walkdir::WalkDir::new(root) {
        let entry = entry?;
        if entry.file_type().is_file() {
            see(entry.path().strip_prefix(root)?.as_os_str().as_bytes(), &fs::read(entry.path())?);
        }
    }
    Ok(())
}

pub fn run(side @ Side { path, program, .. }: &Side) -> Result<()> {
    let (source, copy) = (&path.with_file_name(SOURCE).canonicalize()?, &path.join("copy"));
    let pvmem = &std::env::current_exe()?.with_file_name("pvmem");
    let script = match &**program {
        "import" => r#""$0" import "$2" "$1""#,
        "stream" => r#""$0" put "$2" file "$1""#,
        // Only this file system: a plain `sync` would wait for the others too.
        "cp" => r#"cp -a "$1" "$2" && sync --file-system "$2""#,
        "dd" => r#"mkdir "$2" && dd if="$1" of="$2/file" bs=1M conv=fsync status=none"#,
        _ => bail!("no side is named {program}"),
    };
    side.serve(&[
        ("prepare", &|_| {
            let sh = Shell::new()?;
            sh.remove_path(path)?;
            Ok(rustix::fs::syncfs(File::open(sh.create_dir(path)?)?).map(|()| 0)?)
        }),
        ("copy", &|_| {
            let sh = Shell::new()?;
            Ok(cmd!(sh, "sh -c {script} {pvmem} {source} {copy}").read().map(|_| 0)?)
        }),
        ("digest", &|_| {
            if copy.is_file() {
                return Names(Options::new().read_only(true).open(copy)?).scan(&[], usize::MAX);
            }
            let mut sum = 0u64;
            read_tree(copy, |name, content| sum = sum.wrapping_add(digest(name, content)))?;
            Ok(sum)
        }),
    ])
}
