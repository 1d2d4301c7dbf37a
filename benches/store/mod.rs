//! The store beside libpmemobj, LMDB, redb, fjall, `cp` and `dd`. `docs/results/store.md` gives the
//! method.
//!
//! A contest enters its sides in a [`Race`], and times [`row::Row`]s of their verbs. A side is a
//! program in [`sides`] or `c/`, which says what one operation of each verb is.

mod contests;
mod headline;
mod race;
pub mod raft;
mod row;
pub mod sides;
pub mod worker;

use anyhow::{Result, ensure};

use self::headline::Headline;
use self::race::Race;
use self::row::BASELINES;
use self::worker::{CRATES, PEERS};
use crate::harness::programs::{Programs, shell};
use crate::harness::{Bench, Places, Report};

const OTHERS: [&str; 7] = ["pvmem", "pvmem-c", "pvmem-small", "libpmemobj", "floor", "cp", "dd"];

#[derive(clap::Args)]
pub struct Args {
    /// Run only this side. May be repeated
    #[arg(long, conflicts_with = "publish", value_parser = [&OTHERS[..], &BASELINES.map(|it| it.0), &CRATES].concat())]
    side: Vec<String>,
    /// Run only pVM's sides
    #[arg(long, conflicts_with_all = ["side", "publish"])]
    ours: bool,
    /// Add pVM as it is in this commit, as one more side
    #[arg(long, value_name = "COMMIT", conflicts_with = "publish")]
    against: Option<String>,
    /// How long the slowest side takes in a round [default: the row's choice, from 0.1 to 0.5]
    #[arg(long)]
    seconds: Option<f64>,
}

impl Args {
    fn runs(&self, bench: &Bench, side: &str) -> bool {
        (!bench.no_crates || !CRATES.contains(&side))
            && (!self.ours || side.starts_with("pvmem"))
            && (self.side.is_empty() || self.side.iter().any(|name| name == side))
    }
}

pub fn run(bench: &Bench, args: &Args, report: &mut Report) -> Result<()> {
    let mut wanted = contests::all().into_iter().filter(|it| bench.wants(&it.name)).peekable();
    if wanted.peek().is_none() {
        return Ok(());
    }
    let is_time = |seconds: f64| seconds > 0.0 && seconds.is_finite();
    ensure!(args.seconds.is_none_or(is_time), "--seconds needs a number above 0");
    let places = Places::choose(bench, report)?;
    let other = args.against.as_deref().map(Programs::of_commit);
    let trees =
        [Programs::of_working_tree()].into_iter().chain(other).collect::<Result<Vec<_>>>()?;

    let (mut headline, mut failures) = (Headline::default(), Vec::new());
    for contest in wanted {
        let place = if contest.direct { &places.direct } else { &places.file };
        let mut race = Race {
            bench,
            report,
            workers: Vec::new(),
            args,
            headline: &mut headline,
            trees: &trees,
            name: &contest.name,
            table: contest.table,
            place,
            scratch: place.scratch()?,
            done: <_>::default(),
            rounds: 0,
        };
        let start = std::time::Instant::now();
        if let Err(error) = (contest.run)(&mut race).and_then(|()| race.compare()) {
            failures.push(format!("{}: {error:#}", contest.name));
        }
        eprintln!("   took {:.1?}", start.elapsed());
    }
    let sh = shell()?;
    let version = sh.cmd("pkg-config").args(["--modversion", "libpmemobj"]).read()?;
    report.fact(format!("Peer: libpmemobj {version}."));
    if trees[0].has_built(PEERS) {
        report.fact(format!("Peers on a file: {}.", sh.cmd(trees[0].dir.join(PEERS)).read()?));
    }
    headline.present(report)?;
    contests::sum_up(report)?;
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    ensure!(!report.is_empty(), "no such row has such a side; a row is named after its verb");
    Ok(())
}
