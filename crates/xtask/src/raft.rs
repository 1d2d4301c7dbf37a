//! pvmem-raft, which is a workspace of its own.

use anyhow::Result;
use xshell::{Shell, cmd};

const DIRECTORY: &str = "crates/pvmem-raft";

/// Clippy compiles the crate for its tests, which spares a second pass over openraft.
pub fn test(sh: &Shell) -> Result<()> {
    let _dir = sh.push_dir(DIRECTORY);
    cmd!(sh, "cargo fmt --check -p pvmem-raft -p pvmem-bench-raft").run()?;
    let test = cmd!(sh, "cargo test --locked").env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver");
    Ok(test.env("CLIPPY_ARGS", "-Dwarnings").run()?)
}

/// The lints that need that second pass: rustdoc's, and those of the benchmark's sides.
pub fn lint(sh: &Shell) -> Result<()> {
    let _dir = sh.push_dir(DIRECTORY);
    cmd!(sh, "cargo clippy --locked --workspace -- -D warnings").run()?;
    Ok(cmd!(sh, "cargo doc --locked --workspace --no-deps")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?)
}
