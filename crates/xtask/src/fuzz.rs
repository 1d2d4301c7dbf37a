//! The fuzz targets. They are built with the coverage flags that `cargo fuzz` would pass, and no
//! sanitizer, so that stable Rust is enough.

use anyhow::Result;
use xshell::{Shell, cmd};

/// Each target, its features, and how many inputs it tries.
const TARGETS: [(&str, &str, u32); 3] =
    [("open", "forgeries", 2000), ("model", "", 1000), ("c_api", "", 2000)];

const RUSTFLAGS: &str = "--cfg fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table";

pub fn lint(sh: &Shell) -> Result<()> {
    let _dir = sh.push_dir("fuzz");
    cmd!(sh, "cargo fmt --check").run()?;
    let clippy =
        cmd!(sh, "cargo clippy --locked --no-default-features -F forgeries -- -D warnings");
    Ok(clippy.env("RUSTFLAGS", "--cfg fuzzing").run()?)
}

/// Runs each target briefly.
pub fn test(sh: &Shell) -> Result<()> {
    let _dir = sh.push_dir("fuzz");
    let _flags = sh.push_env("RUSTFLAGS", RUSTFLAGS);
    // Naming a target keeps the flags off build scripts, which have no libFuzzer to link to.
    let host = cmd!(sh, "rustc --print host-tuple").read()?;
    sh.create_dir("artifacts")?;
    for (target, features, runs) in TARGETS {
        let common = ["--locked", "--target", &host, "--features", features];
        let runs = format!("-runs={runs}");
        let limits = ["-seed=1", "-len_control=0", "-max_len=512", "-timeout=60"];
        let output = ["-verbosity=0", "-print_funcs=0", "-artifact_prefix=artifacts/"];
        cmd!(sh, "cargo run {common...} --bin {target} -- {runs} {limits...} {output...}").run()?;
    }
    Ok(())
}
