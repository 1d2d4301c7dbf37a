//! The tests that run in a guest.
//!
//! Most are scripts in `tests/guest/` at the root of the workspace, which share boots: see
//! [`scripts`]. Those that reboot or kill the guest are functions, listed in [`SCENARIOS`].

mod harness;
mod host;
mod inside;
mod kills;
mod lending;
mod module;
mod ports;
mod samples;
mod scripts;
mod sharing;
mod tiers;

use anyhow::Result;
use libtest_mimic::{Arguments, Trial};
use pvmem_guest::{Kernel, Machine};

type Scenario = (&'static str, &'static [&'static str], fn(&Kernel) -> Result<()>);

const ALL: &[&str] = &Kernel::VERSIONS;
const LATER: &[&str] = &["6.12", Kernel::NEWEST];

/// Each with its kernels, the longest first. One with `full_size` in its name runs only under `--ignored`.
const SCENARIOS: &[Scenario] = &[
    ("module::swap_keeps_every_page", LATER, module::swap),
    (
        "module::passes_its_tests_and_survives_a_kill",
        ALL,
        module::passes_its_tests_and_survives_a_kill,
    ),
    ("module::a_power_off_leaves_only_what_was_stored", ALL, module::power_off),
    ("module::full_size_a_restart_leaves_only_what_was_stored", ALL, module::restart),
    ("module::full_size_swap_keeps_every_page", ALL, module::swap_at_full_size),
    ("store::three_kills_lose_no_commit_and_leak_no_page", ALL, kills::three_kills),
    ("store::full_size_ten_kills_lose_no_commit_and_leak_no_page", ALL, kills::ten_kills),
    ("samples::every_pool_opens_whole", LATER, samples::every_pool_opens_whole),
    ("harness::failures_are_reported", &["6.1"], harness::failures_are_reported),
    (
        "ports::full_size_libpmemobj_and_leveldb_survive_a_reboot",
        &["6.1"],
        ports::libpmemobj_and_leveldb_survive_a_reboot,
    ),
    ("capacity::the_boundary_moves", LATER, lending::growth),
    ("capacity::full_size_the_boundary_moves_and_survives_ten_kills", ALL, lending::everything),
    (
        "tier::full_size_a_node_in_drams_tier_is_refused",
        ALL,
        tiers::a_node_in_drams_tier_is_refused,
    ),
    ("host::fast_memory_goes_to_the_busy_guest", LATER, sharing::in_short),
    ("host::full_size_fast_memory_goes_to_the_busy_guest", ALL, sharing::with_a_new_guest),
];

/// One that applies to 6.12 runs on other kernels only under `--ignored`, but this one also runs on
/// 6.1. All of CI would not fit in its time.
const ALSO_ON_THE_OLDEST: &str = "module::passes_its_tests_and_survives_a_kill";

fn is_full_run() -> bool {
    std::env::args().any(|word| word == "--ignored" || word == "--include-ignored")
}

/// For a test that does not look for races. Its processors run at once only in the full run.
fn machine(kernel: &Kernel) -> Result<Machine> {
    let mut machine = Machine::new(kernel)?;
    machine.parallel = is_full_run();
    Ok(machine)
}

fn trial(
    (version, versions): (&'static str, &[&str]),
    name: &str,
    test: impl FnOnce(&Kernel) -> Result<()> + Send + 'static,
) -> Trial {
    let full_name = format!("{version}::{name}");
    let label = full_name.clone();
    let run = move || {
        let start = std::time::Instant::now();
        let outcome = Kernel::fetch(version).and_then(|kernel| test(&kernel));
        eprintln!("{:>6.1} s  {label}", start.elapsed().as_secs_f64());
        outcome.map_err(|error| format!("{error:#}").into())
    };
    let is_repeat = version != "6.12"
        && versions.contains(&"6.12")
        && (version, name) != ("6.1", ALSO_ON_THE_OLDEST);
    Trial::test(full_name, run).with_ignored_flag(is_repeat || name.contains("full_size"))
}

fn main() -> Result<std::process::ExitCode> {
    if let Some(outcome) = inside::run_if_asked() {
        return outcome.map(|()| std::process::ExitCode::SUCCESS);
    }
    let args = Arguments::from_args();
    let will_run =
        |trial: &Trial| !args.list && !args.is_filtered_out(trial) && !args.is_ignored(trial);
    let mut trials = Vec::new();
    for &(name, versions, test) in SCENARIOS {
        trials.extend(versions.iter().map(|&version| trial((version, versions), name, test)));
    }
    for script in scripts::all()? {
        let versions = script.kernels();
        for &version in &versions {
            let own = script.clone();
            let trial = trial((version, &versions), &script.name, move |kernel| own.run(kernel));
            // A guest caches the host's files, so all are built before any boots. If this fails,
            // the test tries again and reports why.
            if will_run(&trial) {
                _ = script.build();
            }
            trials.push(trial);
        }
    }
    let conclusion = libtest_mimic::run(&args, trials);
    scripts::stop_idle_guests();
    Ok(conclusion.exit_code())
}
