//! `cargo xtask test`: everything that CI checks.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use xshell::{Cmd, Shell, cmd};

use crate::{fuzz, guides, interface, module, needs, raft, sources, vm};

/// Install what is missing, then run every lint and test
#[derive(clap::Args)]
pub struct Args {
    /// Also run the full-size tests, which need about 12 GiB on disk and 5 GiB in /dev/shm
    #[arg(long)]
    full: bool,
    /// Run only these steps
    #[arg(value_name = "STEP", value_parser = PossibleValuesParser::new(step_names()))]
    only: Vec<String>,
}

type Step = (&'static str, fn(&Shell) -> Result<()>);

/// What every run does.
const STEPS: &[Step] = &[
    ("rustfmt", rustfmt),
    ("clang-format", clang_format),
    ("shellcheck", shellcheck),
    ("module-lint", module::lint),
    ("module-sim", module::simulate),
    ("clippy", clippy),
    ("rustdoc", rustdoc),
    ("fuzz-lint", fuzz::lint),
    ("tests", tests),
    ("lmdb", lmdb),
    ("namespaces", namespaces),
    ("interface", interface::compare),
    ("raft-build", raft::build),
    ("guest", vm::test),
    ("vm", guides::guest),
    ("deb", guides::packages),
    ("raft", raft::test),
];

/// In a whole run these go on beside the others, whose builds and tests often leave a core idle.
/// Their low priority keeps them to those gaps. They have a target directory of their own, since
/// Cargo locks one while it works there.
const ASIDE: [&str; 7] =
    ["module-lint", "module-sim", "clippy", "rustdoc", "fuzz-lint", "interface", "raft-build"];

/// What `--full` adds.
const FULL_STEPS: &[Step] = &[
    ("full-size", full_size),
    ("fuzz", fuzz::test),
    ("raft-lint", raft::lint),
    ("module-full", module::simulate_full),
    ("guest-full", vm::test_full),
];

fn step_names() -> impl Iterator<Item = &'static str> {
    STEPS.iter().chain(FULL_STEPS).map(|&(name, _)| name)
}

fn rustfmt(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo fmt --all --check").run()?)
}

fn clang_format(sh: &Shell) -> Result<()> {
    lint(cmd!(sh, "clang-format --dry-run --Werror"), &sources::c(sh)?)
}

fn shellcheck(sh: &Shell) -> Result<()> {
    lint(cmd!(sh, "shellcheck"), &sources::shell(sh)?)
}

fn lint(linter: Cmd<'_>, files: &[PathBuf]) -> Result<()> {
    // Given no file, a linter would read standard input.
    if !files.is_empty() {
        linter.args(files).run()?;
    }
    Ok(())
}

fn clippy(sh: &Shell) -> Result<()> {
    // `--all-targets` leaves out a test that `cargo test` does not run by default.
    let targets = ["--lib", "--bins", "--examples", "--tests", "--test=guest", "--bench=micro"];
    Ok(cmd!(sh, "cargo clippy --locked --workspace --all-features {targets...} -- -D warnings")
        .run()?)
}

pub fn rustdoc(sh: &Shell) -> Result<()> {
    let doc = cmd!(sh, "cargo doc --locked --workspace --no-deps -F pvmem/crash-testing");
    Ok(doc.env("RUSTDOCFLAGS", "-D warnings").run()?)
}

/// `cargo test` for most packages. `.cargo/config.toml` says which, and why.
pub fn cargo_test(sh: &Shell) -> Cmd<'_> {
    cmd!(sh, "cargo test-most")
}

fn every_package(sh: &Shell, args: &[&str]) -> Result<()> {
    let packages = ["-p", "pvmem-capacity", "-p", "pvmem-capacity-c", "-p", "pvmem-preload"];
    let allocators = cmd!(sh, "cargo test --locked --no-fail-fast {packages...} {args...}");
    Ok(cargo_test(sh).args(args).run().and(allocators.run())?)
}

fn tests(sh: &Shell) -> Result<()> {
    // Many wait for a disk, a timer or another process.
    let threads = 2 * std::thread::available_parallelism()?.get();
    let _threads = sh.push_env("RUST_TEST_THREADS", threads.to_string());
    every_package(sh, &[])
}

/// The command's tests that need LMDB's tools, which a plain `cargo test` leaves out.
fn lmdb(sh: &Shell) -> Result<()> {
    Ok(cargo_test(sh).args(["--test=cli", "--", "--ignored", "lmdb::"]).run()?)
}

/// Sharing across pid and mount namespaces, which not every user may create.
fn namespaces(sh: &Shell) -> Result<()> {
    Ok(cargo_test(sh).args(["--test=damage", "--", "--ignored", "namespaces_"]).run()?)
}

/// One at a time, so that only one holds its gigabytes.
fn full_size(sh: &Shell) -> Result<()> {
    needs::packages(sh, needs::SWAP_BENCH)?;
    let args = ["--tests", "--", "full_size", "--ignored", "--nocapture", "--test-threads=1"];
    every_package(sh, &args)
}

/// Runs every chosen step, even after one has failed, and prints how long each took.
pub fn run(sh: &Shell, args: &Args) -> Result<()> {
    let start = Instant::now();
    let ports = [needs::LEVELDB, needs::LEVELDB_TESTS, needs::SNAPPY].into_iter().flatten();
    let rest = [needs::TEST, needs::BENCH, needs::GUEST, needs::CAPACITY].into_iter().flatten();
    needs::packages(sh, rest.chain(ports))?;
    needs::components(sh)?;
    let mut times = vec![("packages", start.elapsed(), "ok")];
    let mut failed = Vec::new();
    // A plain `cargo test` tries fewer.
    sh.set_var("PVMEM_CRASH_IMAGES", if args.full { "50000" } else { "5000" });
    sh.set_var("PVMEM_DAMAGE_TRIALS", "2500");

    let mut steps = Command::new("nice");
    steps.arg("-19").arg(std::env::current_exe()?).arg("test").args(ASIDE);
    steps.env("CARGO_TARGET_DIR", pvmem_guest::target_dir()?.join("lint"));
    let aside = args.only.is_empty().then(|| {
        std::thread::spawn(move || {
            let start = Instant::now();
            (steps.output(), start.elapsed())
        })
    });
    let usual = STEPS.iter().map(|step| (step, aside.is_some() && !ASIDE.contains(&step.0)));
    let extra = FULL_STEPS.iter().map(|step| (step, args.full));
    for (&(name, step), by_default) in usual.chain(extra) {
        if !by_default && !args.only.iter().any(|chosen| chosen == name) {
            continue;
        }
        eprintln!("\n== {name}");
        let start = Instant::now();
        let outcome = step(sh);
        times.push((name, start.elapsed(), if outcome.is_ok() { "ok" } else { "FAILED" }));
        if let Err(error) = outcome {
            eprintln!("error: {error:#}");
            failed.push(name);
        }
    }

    if let Some(aside) = aside {
        let (output, time) = aside.join().expect("waiting for a process does not panic");
        let output = output?;
        std::io::stderr().write_all(&[output.stdout, output.stderr].concat())?;
        times.push(("beside these", time, if output.status.success() { "ok" } else { "FAILED" }));
        failed.extend((!output.status.success()).then_some("one of those run beside the others"));
    }

    eprintln!();
    for (name, time, verdict) in times {
        eprintln!("{name:<14}{:>7.1} s  {verdict}", time.as_secs_f64());
    }
    eprintln!("{:<14}{:>7.1} s", "total", start.elapsed().as_secs_f64());
    ensure!(failed.is_empty(), "failed steps: {}", failed.join(", "));
    Ok(())
}
