//! The parts of this program that run in the guest, as `PROGRAM inside NAME`.

mod ledger;
mod regions;
mod working_set;

use anyhow::{Result, anyhow};

/// The command that runs `what` in a guest.
pub fn command(what: &str) -> Result<String> {
    Ok(format!("{} inside {what}", pvmem_guest::quote(std::env::current_exe()?)))
}

pub fn run_if_asked() -> Option<Result<()>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    Some(match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["inside", "write-ledger"] => ledger::write(),
        ["inside", "verify-ledger"] => ledger::verify(),
        ["inside", "regions"] => regions::behave_as_documented(),
        ["inside", "working-set", mib] => working_set::keep(mib),
        ["inside", "reserve", path, mib] => regions::reserve(path, mib),
        ["inside", "full-pool"] => regions::a_full_pool_is_a_clean_error(),
        ["inside", ref other @ ..] => Err(anyhow!("nothing inside is called {other:?}")),
        _ => return None,
    })
}
