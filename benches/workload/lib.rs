//! What the benchmark's sides in Rust share: their data, and their end of the protocol in
//! `store/worker.rs`. A side opens its store, and then serves its verbs.
//!
//! The harness itself calls three verbs, if a side has them: `prepare` before each round, off the
//! clock; `settle` after it, on the clock; and `digest`, which sums all that the side holds.

pub mod data;
pub mod pairs;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

/// Does the operation with this number, and returns a sum of what it read.
pub type Verb<'a> = &'a (dyn Fn(u64) -> Result<u64> + Sync);

/// What a side is told. Each program says what it makes of the numbers and the style.
#[allow(missing_docs)]
pub struct Side {
    pub program: String,
    pub path: PathBuf,
    pub direct: bool,
    pub count: u64,
    pub size: usize,
    pub batch: u64,
    pub style: String,
    /// What values are cut from. It is made before the clock starts.
    noise: Vec<u8>,
    started: Instant,
}

impl Side {
    /// Reads a command line.
    pub fn new(words: &[OsString]) -> Result<Self> {
        let text: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
        let [program, _, medium, count, size, batch, style] = &text[..] else {
            bail!("a side takes seven arguments");
        };
        Ok(Self {
            program: program.to_string(),
            path: (&words[1]).into(),
            direct: medium == "direct",
            count: count.parse()?,
            size: size.parse()?,
            batch: batch.parse()?,
            style: style.to_string(),
            noise: data::noise(0, (1 << 20) + 4096),
            started: Instant::now(),
        })
    }

    /// Answers requests until its input ends.
    pub fn serve(&self, verbs: &[(&str, Verb<'_>)]) -> Result<()> {
        let names: Vec<_> = verbs.iter().map(|verb| verb.0).collect();
        println!("{} {}", self.started.elapsed().as_nanos(), names.join(" "));
        let find = |name| verbs.iter().find(|verb| verb.0 == name).map(|verb| verb.1);
        for line in std::io::stdin().lines() {
            let line = line?;
            let [name, first, end, threads, timing, beside] =
                line.split(' ').collect::<Vec<_>>()[..]
            else {
                bail!("cannot read the request `{line}`");
            };
            let verb = find(name.to_owned()).with_context(|| format!("there is no verb {name}"))?;
            let (ops, threads) = (first.parse()?..end.parse()?, threads.parse()?);
            let (mut sum, mut times) = (0u64, Vec::new());
            let mut time = |work: &dyn Fn() -> Result<u64>| {
                let start = Instant::now();
                sum = sum.wrapping_add(work()?);
                times.push(start.elapsed().as_nanos());
                anyhow::Ok(())
            };
            match (timing, find(beside.to_owned())) {
                ("each", _) => ops.into_iter().try_for_each(|op| time(&|| verb(op))),
                (_, None) => time(&|| on_threads(verb, &ops, threads)),
                (_, Some(other)) => {
                    meanwhile(other, ops.start, || time(&|| on_threads(verb, &ops, threads)))
                }
            }?;
            println!("{sum} {}", times.iter().map(u128::to_string).collect::<Vec<_>>().join(" "));
        }
        Ok(())
    }
}

/// Adds up what `run` returns for each item.
pub fn total<T, E>(
    items: impl IntoIterator<Item = T>,
    mut run: impl FnMut(T) -> Result<u64, E>,
) -> Result<u64, E> {
    items.into_iter().try_fold(0, |sum: u64, item| Ok(sum.wrapping_add(run(item)?)))
}

/// The operations are dealt out in turn, to threads that start together.
fn on_threads(verb: Verb<'_>, ops: &std::ops::Range<u64>, threads: usize) -> Result<u64> {
    let start = &Barrier::new(threads);
    let share = |thread| {
        if threads > 1 {
            start.wait();
        }
        total(ops.clone().skip(thread).step_by(threads), verb)
    };
    std::thread::scope(|scope| {
        let others: Vec<_> =
            (1..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        let own = share(0)?;
        Ok(own.wrapping_add(total(others, |other| other.join().expect("a side panicked"))?))
    })
}

/// Does `work` once another thread is well into repeating `verb`. Its operations are numbered after
/// the `first` of the work's, so that no round writes what an earlier one did.
fn meanwhile(verb: Verb<'_>, first: u64, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let other = scope
            .spawn(|| total(((first + 1) << 32..).take_while(|_| !is_over.load(Relaxed)), verb));
        std::thread::sleep(Duration::from_millis(20));
        let outcome = work();
        is_over.store(true, Relaxed);
        other.join().expect("a side panicked").and(outcome)
    })
}
