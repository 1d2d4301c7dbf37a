//! Times the sides of one contest in alternating rounds, and checks that they did the same work.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::Args;
use super::headline::Headline;
use super::row::{BASELINES, Clock, FLOOR, OURS, Row};
use super::worker::{Shape, Worker};
use crate::harness::programs::Programs;
use crate::harness::{Bench, Figure, Place, Report, Unit, quantile, turns};

pub struct Race<'a> {
    pub bench: &'a Bench,
    pub report: &'a mut Report,
    pub workers: Vec<Worker>,
    pub(super) args: &'a Args,
    pub(super) headline: &'a mut Headline,
    /// The working tree's programs, then those of the commit that it is compared with.
    pub(super) trees: &'a [Programs],
    pub(super) name: &'a str,
    pub(super) table: &'a str,
    pub(super) place: &'a Place,
    pub(super) scratch: TempDir,
    /// How many operations of each verb have been run.
    pub(super) done: HashMap<&'static str, u64>,
    pub(super) rounds: u64,
}

/// What a side's turn cost.
struct Turn {
    times: Vec<f64>,
    /// The nanoseconds of opening before it, and of settling after it.
    around: f64,
    written: f64,
}

/// A side's name, and its turns.
type Turns = (String, Vec<Turn>);

impl Race<'_> {
    pub fn dir(&self) -> &Path {
        self.scratch.path()
    }

    /// Opens a store on the contest's medium, for a row that has no peer.
    pub fn open(&self, path: &Path, options: pvmem::Options) -> Result<pvmem::Store> {
        self.place.open(path, options)
    }

    /// Starts sides with new stores. Each is a name, and a file in `c/` or a name that
    /// [`super::sides`] or `benches/peers` knows.
    pub fn enter(&mut self, shape: Shape, sides: &[(&str, &str)]) -> Result<()> {
        let before = self.workers.len();
        for &(side, program) in sides.iter().filter(|side| self.args.runs(self.bench, side.0)) {
            let is_ours = OURS.iter().any(|ours| ours.0 == side);
            let twin =
                self.args.against.iter().filter(|_| is_ours).map(|it| format!("{side}@{it}"));
            for (name, tree) in [side.to_owned()].into_iter().chain(twin).zip(self.trees) {
                let path = self.dir().join(format!("{}-{side}", self.workers.len()));
                self.workers.push(Worker::start(name, tree, program, self.place, &path, shape)?);
            }
        }
        for worker in &mut self.workers[before..] {
            worker.greet()?;
            worker.data = worker.knows("digest").then_some(shape.count);
        }
        Ok(())
    }

    /// Gives each side one more process on its store, which runs the program that `sides` names.
    pub fn accompany(&mut self, shape: Shape, sides: &[(&str, &str)]) -> Result<()> {
        for worker in &mut self.workers {
            let (name, path) = (worker.name.clone(), &worker.path);
            let program = sides.iter().find(|side| side.0 == name).expect("it entered").1;
            let mut companion =
                Worker::start(name, &self.trees[0], program, self.place, path, shape)?;
            companion.greet()?;
            worker.companions.push(companion);
        }
        Ok(())
    }

    /// For work that an earlier commit's side may not know, or would never finish.
    pub fn leave_out_other_commit(&mut self) {
        self.trees = &self.trees[..1];
    }

    /// Ends the sides, and deletes their stores.
    pub fn clear(&mut self) -> Result<()> {
        self.workers.clear();
        self.done.clear();
        self.scratch = self.place.scratch()?;
        Ok(())
    }

    pub fn wants(&self, verb: &str) -> bool {
        self.bench.wants_row(self.name, verb)
    }

    /// The numbers of a verb's next `count` operations.
    fn next(&mut self, verb: &'static str, count: u64) -> Range<u64> {
        let done = self.done.entry(verb).or_default();
        *done += count;
        *done - count..*done
    }

    /// Runs a verb off the clock, and so on all the sides at once.
    pub fn run(&mut self, verb: &'static str, count: u64) -> Result<()> {
        let ops = self.next(verb, count);
        let run = |worker: &mut Worker| {
            let sum = worker.call(verb, ops.clone())?;
            worker.hook("settle")?;
            worker.rest()?;
            Ok(worker.data.map(|data| (data, sum, worker.name.clone())))
        };
        let answers = std::thread::scope(|scope| {
            let workers = self.workers.iter_mut().filter(|worker| worker.knows(verb));
            let threads: Vec<_> = workers.map(|worker| scope.spawn(|| run(worker))).collect();
            let answers = threads.into_iter().map(|it| it.join().expect("asking does not panic"));
            answers.filter_map(Result::transpose).collect::<Result<_>>()
        });
        agree(verb, answers?)
    }

    /// Gives every side the next `count` operations. One that lacks the verb sits out.
    fn round(&mut self, row: &Row, count: u64, timing: &str) -> Result<Vec<(String, Turn)>> {
        let ops = self.next(row.verb, count);
        self.rounds += 1;
        let (mut results, mut answers) = (Vec::new(), Vec::new());
        for index in turns([self.rounds], 0..self.workers.len()) {
            let worker = &mut self.workers[index];
            if !worker.knows(row.verb) {
                continue;
            }
            let (sum, turn) = take_turn(worker, row, ops.clone(), timing)?;
            answers.extend(worker.data.map(|data| (data, sum, worker.name.clone())));
            results.push((worker.name.clone(), turn));
        }
        agree(row.verb, answers).map(|()| results)
    }

    /// Warms the sides up, and finds how many operations take the slowest a round's time.
    fn calibrate(&mut self, row: &Row) -> Result<u64> {
        let usual = row.seconds.unwrap_or(if self.place.direct { 0.1 } else { 0.5 });
        let (goal, mut ops) = (1e9 * self.args.seconds.unwrap_or(usual), 4 * row.threads);
        // A verb's first call may have something to set up.
        self.round(row, 1, "all")?;
        loop {
            let turns = self.round(row, ops, "all")?.into_iter();
            let growth = goal / turns.map(|it| it.1.times[0]).reduce(f64::max).unwrap_or(goal);
            if self.bench.tiny || growth < 5.0 {
                return Ok(self.bench.size(((ops as f64 * growth) as u64).max(4), 32));
            }
            ops *= (growth / 3.0).clamp(2.0, 32.0) as u64;
        }
    }

    /// The turns of each side that took part, and the operations in each.
    fn measure(&mut self, row: &Row, timing: &str) -> Result<(Vec<Turns>, f64)> {
        if !row.fills && !self.wants(row.verb) {
            return Ok(<_>::default());
        }
        let ops = row.ops.map_or_else(|| self.calibrate(row), Ok)?;
        let mut sides: Vec<_> = self.workers.iter().map(|it| (it.name.clone(), vec![])).collect();
        for _ in 0..if row.ops.is_some() { row.rounds } else { self.bench.rounds(row.rounds) } {
            for (name, turn) in self.round(row, ops, timing)? {
                sides.iter_mut().find(|side| side.0 == name).expect("it entered").1.push(turn);
            }
        }
        sides.retain(|side| !side.1.is_empty());
        Ok((sides, ops as f64))
    }

    /// Measures the time of one item.
    pub fn time(&mut self, row: Row) -> Result<()> {
        let (sides, ops) = self.measure(&row, "all")?;
        let time = |turn: &Turn| (turn.times[0] + turn.around) / ops / row.items as f64;
        self.show(&row, &figures(&sides, Unit::Nanoseconds, time));
        if row.syncs {
            let written = figures(&sides, Unit::Bytes, |turn| turn.written / ops);
            check_syncs(&written)?;
            let title = format!("{}: bytes written", row.title);
            self.show(&Row { title, targets: [None; 2], headline: None, ..row }, &written);
        }
        Ok(())
    }

    /// Times each operation, and gives a row for each quantile, whose title and target `row` makes.
    pub fn tail(&mut self, of: &Row, quantiles: &[f64], row: impl Fn(f64) -> Row) -> Result<()> {
        let (mut sides, _) = self.measure(of, "each")?;
        sides.iter_mut().flat_map(|it| &mut it.1).for_each(|it| it.times.sort_by(f64::total_cmp));
        for &share in quantiles {
            let figures = figures(&sides, Unit::Nanoseconds, |turn| quantile(&turn.times, share));
            self.show(&row(share), &figures);
        }
        Ok(())
    }

    /// Adds a round to a row of some count of bytes, of which fewer are better.
    pub fn bytes(&mut self, row: Row, count: impl Fn(&mut Worker) -> Result<f64>) -> Result<()> {
        if self.wants(row.verb) {
            let each = |it: &mut Worker| Ok((it.name.clone(), Unit::Bytes.of(count(it)?)));
            let figures = self.workers.iter_mut().map(each).collect::<Result<Vec<_>>>()?;
            self.show(&row, &figures);
        }
        Ok(())
    }

    /// Adds a row with no ratio. The figure's own target is judged for our side only.
    pub fn each(&mut self, title: &str, of: impl Fn(&mut Worker) -> Result<Figure>) -> Result<()> {
        for worker in &mut self.workers {
            let mut figure = of(worker)?;
            figure.target.take_if(|_| worker.name != OURS[0].0);
            self.report.table(self.table).add(title, &worker.name, figure);
        }
        Ok(())
    }

    fn show(&mut self, row: &Row, costs: &[(String, Figure)]) {
        if !costs.is_empty() && self.wants(row.verb) {
            let table = row.table.unwrap_or(self.table);
            row.enter(self.report.table(table), costs);
            self.headline.include(table, row);
        }
    }

    /// Fails unless the sides that were given the same data hold the same.
    pub fn compare(&mut self) -> Result<()> {
        let mut data: Vec<_> = self.workers.iter().filter_map(|worker| worker.data).collect();
        data.sort();
        if data.windows(2).any(|pair| pair[0] == pair[1]) { self.run("digest", 1) } else { Ok(()) }
    }
}

/// The sum of what the side read and what that cost.
fn take_turn(worker: &mut Worker, row: &Row, ops: Range<u64>, timing: &str) -> Result<(u64, Turn)> {
    let opening = row.restart.map(|it| it(worker).map(|()| worker.opening)).transpose()?;
    worker.hook("prepare")?;
    let baseline = BASELINES.iter().find(|it| it.0 == worker.name);
    let (threads, beside) = baseline.map_or((row.threads, row.beside), |it| (it.1, "-"));
    let (written, cpu) = (worker.io("write_bytes")?, worker.cpu_time()?);
    let (sum, times) = worker.ask_all(row.verb, ops, &format!("{threads} {timing} {beside}"))?;
    let written = worker.io("write_bytes")? - written;
    let around = opening.unwrap_or(0.0) + worker.hook("settle")?;
    let (times, around) = match row.clock {
        Clock::Whole => (times, around),
        Clock::Operations => (times, 0.0),
        Clock::Cpu => (vec![worker.cpu_time()? - cpu], 0.0),
    };
    worker.rest()?;
    Ok((sum, Turn { times, around, written }))
}

fn figures(sides: &[Turns], unit: Unit, of: impl Fn(&Turn) -> f64) -> Vec<(String, Figure)> {
    sides.iter().map(|(name, turns)| (name.clone(), unit.each(turns.iter().map(&of)))).collect()
}

/// Each answer is the side's data, its sum and its name.
fn agree(verb: &str, mut answers: Vec<(u64, u64, String)>) -> Result<()> {
    answers.sort();
    for ((data, sum, one), (other_data, other_sum, other)) in
        answers.iter().zip(answers.iter().skip(1))
    {
        ensure!(data != other_data || sum == other_sum, "{one} and {other} disagree on {verb}");
    }
    Ok(())
}

/// A side that synced each commit sent the device at least a sector for it. One that did not kept
/// writing to pages that were already dirty.
fn check_syncs(written: &[(String, Figure)]) -> Result<()> {
    // The floor shows whether this file system's writes are counted at all.
    let floor = written.iter().find(|(side, _)| side == FLOOR);
    let least = floor.map_or(0.0, |(_, bytes)| bytes.median().min(512.0));
    for (side, bytes) in written {
        ensure!(bytes.median() >= least, "{side} wrote {bytes} a commit, so it is not syncing");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_with_the_same_data_must_give_the_same_answer() {
        let answers = |data| vec![(1, 5, "a".into()), (7, 0, "b".into()), (data, 6, "c".into())];
        agree("get", answers(2)).unwrap();
        assert_eq!(agree("get", answers(1)).unwrap_err().to_string(), "a and c disagree on get");
    }

    #[test]
    fn a_side_that_skips_its_syncs_fails() {
        let wrote = |side: &str, bytes| (side.into(), Unit::Bytes.of(bytes));
        check_syncs(&[wrote(FLOOR, 4096.0), wrote("direct", 512.0)]).unwrap();
        check_syncs(&[wrote(FLOOR, 4096.0), wrote("lazy", 180.0)]).unwrap_err();
    }
}
