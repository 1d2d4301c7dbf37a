//! Has a command load pVM's `malloc`.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use elf::ElfStream;
use elf::abi::PT_INTERP;
use elf::endian::AnyEndian;
use elf::file::Class;
use pvmem_capacity::env;
use rustix::process::{getgid, getuid};

use crate::installed;

pub fn arrange(command: &mut Command) -> Result<()> {
    if let Ok(program) = which::which(command.get_program())
        && let Some(reason) = would_ignore_it(&program)
    {
        bail!(
            "{} {reason}, so it would not load the allocator, and would stay in DRAM\n\
             help: a NUMA node, with no --dram-budget, works for any program",
            program.display()
        );
    }
    let mut libraries = OsString::from(library()?);
    if let Some(others) = env::get("LD_PRELOAD") {
        libraries.extend([":".into(), others]);
    }
    command.env("LD_PRELOAD", libraries);
    // Python otherwise maps the memory for small objects itself.
    command.env("PYTHONMALLOC", env::get("PYTHONMALLOC").unwrap_or("malloc".into()));
    Ok(())
}

fn library() -> Result<PathBuf> {
    let help = "install libjemalloc-dev and libnuma-dev, then run `cargo xtask install` again";
    let library = installed::find("libpvmem_preload.so", "the allocator to preload", help)?;
    ensure!(
        !library.to_string_lossy().contains([' ', ':']),
        "LD_PRELOAD cannot name {}, which has a space or a colon in it",
        library.display()
    );
    Ok(library)
}

/// Why the loader would go on without the allocator, if that can be seen from the file.
fn would_ignore_it(program: &Path) -> Option<&'static str> {
    let about = program.metadata().ok()?;
    if about.mode() & libc::S_ISUID != 0 && about.uid() != getuid().as_raw()
        || about.mode() & libc::S_ISGID != 0 && about.gid() != getgid().as_raw()
    {
        return Some("changes its user or group");
    }
    let file = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    if file.ehdr.class != Class::ELF64 {
        return Some("is a 32-bit program");
    }
    let has_loader = file.segments().iter().any(|segment| segment.p_type == PT_INTERP);
    (!has_loader).then_some("is statically linked")
}
