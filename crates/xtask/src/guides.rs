//! The guides whose examples are tasks of this program.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

/// The first `sh` block of a page in `docs/operate`, with each of the `changes` made to its text.
fn example(sh: &Shell, page: &str, changes: &[(&str, &str)]) -> Result<String> {
    let text = sh.read_file(format!("docs/operate/{page}"))?;
    let block = text.split("```sh\n").nth(1).and_then(|rest| rest.split("```").next());
    let block = block.with_context(|| format!("{page} has no example"))?.to_owned();
    changes.iter().try_fold(block, |block, (from, to)| {
        ensure!(block.contains(from), "the example in {page} lacks `{from}`");
        Ok(block.replace(from, to))
    })
}

/// A store that one boot wrote is there in the next.
pub fn guest(sh: &Shell) -> Result<()> {
    let scratch = sh.create_temp_dir()?;
    let script = example(sh, "guest.md", &[("nv.img", r#""$0/nv.img""#)])?;
    let listed = cmd!(sh, "sh -ec {script}").arg(scratch.path()).read()?;
    ensure!(listed.lines().any(|name| name == "guest.md"), "the second boot listed {listed:?}");
    Ok(())
}

/// The packages build from what the tests have built, and apt finds all that they depend on. Only
/// `cargo xtask deb-test` installs them, since that changes a machine.
pub fn packages(sh: &Shell) -> Result<()> {
    let built = pvmem_guest::target_dir()?;
    let changes = [
        ("xtask deb", "xtask deb --profile dev"),
        ("sudo apt install", "apt-get --simulate install"),
        ("./target", r#""$0""#),
    ];
    let script = example(sh, "packages.md", &changes)?;
    Ok(cmd!(sh, "sh -ec {script} {built}").run()?)
}
