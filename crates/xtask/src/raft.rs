//! pvmem-raft, which is a workspace of its own.

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

const DIRECTORY: &str = "crates/pvmem-raft";

/// Clippy compiles the crate for its tests, which spares a second pass over openraft.
fn cargo_test(sh: &Shell) -> Cmd<'_> {
    let test = cmd!(sh, "cargo test --locked --target-dir target");
    test.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver").env("CLIPPY_ARGS", "-Dwarnings")
}

/// This can run at a low priority, and the cluster's elections cannot.
pub fn build(sh: &Shell) -> Result<()> {
    let _dir = sh.push_dir(DIRECTORY);
    cmd!(sh, "cargo fmt --check -p pvmem-raft -p pvmem-bench-raft").run()?;
    Ok(cargo_test(sh).arg("--no-run").run()?)
}

pub fn test(sh: &Shell) -> Result<()> {
    let _dir = sh.push_dir(DIRECTORY);
    Ok(cargo_test(sh).run()?)
}

/// The lints that need that second pass: rustdoc's, and those of the benchmark's sides.
pub fn lint(sh: &Shell) -> Result<()> {
    let _dir = sh.push_dir(DIRECTORY);
    cmd!(sh, "cargo clippy --locked --workspace -- -D warnings").run()?;
    Ok(cmd!(sh, "cargo doc --locked --workspace --no-deps")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?)
}
