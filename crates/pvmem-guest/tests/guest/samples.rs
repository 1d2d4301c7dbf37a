//! The pools in `tests/samples`, which earlier versions wrote.

use anyhow::{Result, ensure};
use pvmem_guest::{Kernel, quote, workspace};
use xshell::{Shell, cmd};

use crate::host;

pub fn every_pool_opens_whole(kernel: &Kernel) -> Result<()> {
    host::build_commands()?;
    let (sh, mut machine) = (Shell::new()?, crate::machine(kernel)?);
    (machine.memory_mib, machine.nvdimm_mib) = (256, 128);
    let (mut guest, image) = (machine.boot()?, &machine.nvdimm);
    let mut samples = sh.read_dir(workspace().join("tests/samples"))?;
    samples.retain(|file| file.to_string_lossy().ends_with(".img.gz"));
    ensure!(samples.len() >= 4, "samples are missing: {samples:?}");
    for sample in samples {
        // The host unpacks it into the NVDIMM, in a small part of the time that the guest would take.
        guest.run("nvdimm --keep module")?;
        let unpack = r#"gzip -dc "$0" 1<>"$1""#;
        cmd!(sh, "sh -c {unpack} {sample} {image}").quiet().run()?;
        guest.run(&format!(
            ". tests/guest/lib.sh; sample={}; run_test tests/guest/samples/check.bash",
            quote(sample)
        ))?;
    }
    guest.power_off()
}
