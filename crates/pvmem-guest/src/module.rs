//! Builds `pvmem.ko`, and `retranslate.ko`, which keeps an emulated kernel from failing.
//!
//! QEMU 7.2 and 10.0 can go on running an old translation of code that another processor has
//! patched. Linux patches itself whenever a static key flips, and then panics or hangs. So the
//! guest boots on one processor, and starts the others after loading `retranslate.ko`. One thread
//! for all processors also avoids the fault, but the module's race tests need processors that run
//! at once. The other tests do use one thread, except in the full run, because that costs a busy
//! host less.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::Kernel;

impl Kernel {
    /// Where [`build_module`](Self::build_module) leaves `pvmem.ko`.
    pub(crate) fn module(&self) -> Result<PathBuf> {
        Ok(crate::target_dir()?.join("module").join(self.release()).join("pvmem.ko"))
    }

    /// Likewise, `retranslate.ko`.
    pub(crate) fn retranslate(&self) -> Result<PathBuf> {
        Ok(self.module()?.with_file_name("tests/retranslate/retranslate.ko"))
    }

    /// Brings this kernel's modules up to date with `pvm-kernel/`, with warnings as errors. It does
    /// so once in a process, since Kbuild takes a second to find that nothing has changed.
    pub fn build_module(&self) -> Result<()> {
        static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
        if !built.contains(self.release()) {
            self.make_module(&[])?;
            built.insert(self.release().into());
        }
        Ok(())
    }

    /// Builds them, and has sparse check every source file.
    pub fn check_module(&self) -> Result<()> {
        self.make_module(&["C=2", "CF=-Wsparse-error"])
    }

    fn make_module(&self, extra: &[&str]) -> Result<()> {
        let sh = Shell::new()?;
        let sources = crate::workspace().join("pvm-kernel");
        let module = self.module()?;
        let dir = module.parent().context("the module has no directory")?;
        let _lock = crate::lock(dir)?;
        // Kbuild writes beside the sources, so each kernel gets a copy of them.
        cmd!(sh, "cp -RpuT {sources} {dir}").quiet().run()?;
        let headers = self.headers();
        let jobs = std::thread::available_parallelism()?.to_string();
        let options =
            ["CONFIG_DEBUG_INFO_BTF_MODULES=", "KCFLAGS=-Werror -g0", "PVMEM_FOR_GUEST=1"];
        let make =
            cmd!(sh, "make -s -j{jobs} -C {headers} M={dir} {options...} {extra...} modules");
        let made = make.quiet().ignore_status().output()?;
        let said = String::from_utf8_lossy(&made.stderr);
        ensure!(made.status.success(), "cannot build the modules for {}:\n{said}", self.release());
        Ok(())
    }
}
