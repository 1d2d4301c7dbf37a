//! `cargo xtask bench`: the [`harness`], and a module of workloads for each suite.

mod capacity;
mod energy;
mod harness;
mod pages;
mod paper;
mod store;
mod swap;
mod tier;

use std::process::ExitCode;

use crate::harness::start;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let rest = words.get(1..).unwrap_or_default();
    let outcome = match words.first().and_then(|first| first.to_str()).unwrap_or_default() {
        "capacity" => start("capacity", rest, capacity::run),
        "energy" => start("energy", rest, energy::run),
        "pages" => start("pages", rest, pages::run),
        "paper" => start("paper", rest, paper::run),
        "raft" => start("raft", rest, store::raft::run),
        "store" => start("store", rest, store::run),
        "swap" => start("swap", rest, swap::run),
        "tier" => start("tier", rest, tier::run),
        // The suites start these, here or in a guest.
        "--worker" => store::sides::run(rest),
        "--touch-pages" => pages::touch::run(rest),
        "--swap-client" => swap::inside::run(rest),
        "--swap-hog" => swap::inside::hog::run(rest),
        _ => start("store", &words, store::run),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}
