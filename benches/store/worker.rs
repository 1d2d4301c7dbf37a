//! One side of a contest, which is a process of its own, so that it shares no heap, threads or
//! counters with another and can be written in C or built from another commit.
//!
//! It is started with `PATH MEDIUM COUNT SIZE BATCH STYLE`, and answers a line with a line:
//!
//! | It reads | It does | It writes |
//! |---|---|---|
//! | | opens its store, and makes it if it is absent | `NANOSECONDS VERB...` |
//! | `VERB FIRST END THREADS all BESIDE` | those operations of the verb | `SUM NANOSECONDS` |
//! | `VERB FIRST END 1 each -` | the same, timing each | `SUM NANOSECONDS...` |
//!
//! `SUM` adds up what the operations read. A side that refuses a transaction as too large gives no
//! time. `BESIDE` is `-`, or a verb that another thread repeats meanwhile. `benches/workload` and
//! `c/worker.c` are the other end.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Advice, fadvise};
use rustix::process::{Pid, Signal, kill_process};
use walkdir::WalkDir;

use crate::harness::programs::Programs;
use crate::harness::{Place, cpu_time};

/// The peers that are crates, and their package.
pub const CRATES: [&str; 3] = ["lmdb", "redb", "fjall"];
pub const PEERS: &str = "pvmem-bench-peers";

/// The data of a contest. Each side's program says what it makes of these.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub count: u64,
    pub size: u64,
    pub batch: u64,
    pub style: &'static str,
}

pub struct Worker {
    pub name: String,
    /// Workers with the same one must give the same answers.
    pub data: Option<u64>,
    /// The nanoseconds that its last start took.
    pub opening: f64,
    /// While there is one, it is raised to the most anonymous memory that a call is seen to use.
    pub peak: Option<f64>,
    /// Other processes on the same store. Operations are dealt out among all.
    pub companions: Vec<Worker>,
    /// A process that repeats some verb while this one is timed, and is stopped otherwise.
    background: Option<Box<Worker>>,
    pub path: PathBuf,
    verbs: Vec<String>,
    command: Command,
    child: Child,
    answers: BufReader<ChildStdout>,
}

/// Builds the program, if need be.
fn command(
    tree: &Programs,
    program: &str,
    place: &Place,
    path: &Path,
    shape: Shape,
) -> Result<Command> {
    let mut command = Command::new(tree.dir.join("pvmem-bench"));
    if let Some(stem) = program.strip_suffix(".c") {
        let mut libraries = "-lpmemobj -lpmem";
        if program.starts_with("pvmem/") {
            tree.cargo(&["pvmem-c"])?;
            tree.link("libpvmem.so", "libpvmem.so.0")?;
            libraries = "-Ibindings/c/include -l:libpvmem.so.0";
        }
        let c = "benches/store/c";
        let words = format!("-O3 -I{c} {c}/{program} {c}/worker.c {libraries}");
        command = Command::new(tree.cc(&format!("side-{}", stem.replace('/', "-")), &words)?);
    } else if program.starts_with("raft-") {
        tree.cargo_in("crates/pvmem-raft", &["pvmem-bench-raft"])?;
        command = Command::new(tree.dir.join("pvmem-bench-raft"));
        command.arg(program);
    } else if CRATES.iter().any(|name| program.starts_with(name)) {
        tree.cargo(&[PEERS])?;
        command = Command::new(tree.dir.join(PEERS));
        command.arg(program);
    } else {
        command.args(["--worker", program]);
    }
    if ["import", "stream"].contains(&program) {
        tree.cargo(&["pvmem-cli"])?;
    }
    let Shape { count, size, batch, style } = shape;
    command.arg(path).arg(if place.direct { "direct" } else { "file" });
    command.args([count, size, batch].map(|number| number.to_string())).arg(style);
    // Cargo's own path would lead another commit's program to the working tree's library.
    command.env_remove("LD_LIBRARY_PATH");
    for switch in ["PMEM_IS_PMEM_FORCE", "PVMEM_FORCE_PMEM"] {
        match place.emulated {
            true => command.env(switch, "1"),
            false => command.env_remove(switch),
        };
    }
    Ok(command)
}

fn spawn(command: &mut Command) -> Result<(Child, BufReader<ChildStdout>)> {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot run {command:?}"))?;
    let answers = BufReader::new(child.stdout.take().context("a worker has no pipe")?);
    Ok((child, answers))
}

/// The number in a `name: number` line of a process's file in `/proc`.
fn counter(process: u32, file: &str, name: &str) -> Result<f64> {
    let text = fs::read_to_string(format!("/proc/{process}/{file}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("no {name}"))?.trim().trim_end_matches(" kB").parse()?)
}

impl Worker {
    /// Starts it on the store at `path`. It is ready once [`Self::greet`] has returned.
    pub fn start(
        name: String,
        tree: &Programs,
        program: &str,
        place: &Place,
        path: &Path,
        shape: Shape,
    ) -> Result<Self> {
        let mut command = command(tree, program, place, path, shape)?;
        let ((child, answers), path, verbs) = (spawn(&mut command)?, path.into(), Vec::new());
        Ok(Self {
            name,
            data: None,
            opening: 0.0,
            peak: None,
            companions: Vec::new(),
            background: None,
            path,
            verbs,
            command,
            child,
            answers,
        })
    }

    /// The first word of its next line, and the others.
    fn hear(&mut self) -> Result<(u64, Vec<String>)> {
        let mut line = String::new();
        let is_there = self.answers.read_line(&mut line)? > 0;
        ensure!(is_there, "{} ended with {}", self.name, self.child.wait()?);
        let mut words = line.split_whitespace().map(String::from);
        Ok((words.next().unwrap_or_default().parse()?, words.collect()))
    }

    pub fn greet(&mut self) -> Result<()> {
        let (nanoseconds, verbs) = self.hear()?;
        (self.opening, self.verbs) = (nanoseconds as f64, verbs);
        Ok(())
    }

    pub fn knows(&self, verb: &str) -> bool {
        self.verbs.iter().any(|known| known == verb)
    }

    /// Has its companion take its place, and repeats `verb` beside that one's operations.
    pub fn step_aside(&mut self, verb: &str) -> Result<()> {
        let companion = self.companions.pop().context("it has no companion")?;
        let mut aside = std::mem::replace(self, companion);
        aside.request(verb, 0..u64::MAX, "1 all -")?;
        aside.signal(Signal::STOP)?;
        self.background = Some(aside.into());
        Ok(())
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    fn request(&mut self, verb: &str, ops: Range<u64>, how: &str) -> Result<()> {
        let request = format!("{verb} {} {} {how}\n", ops.start, ops.end);
        Ok(self
            .child
            .stdin
            .as_ref()
            .context("a worker has no pipe")?
            .write_all(request.as_bytes())?)
    }

    /// As [`Self::ask`], with any other processes of the side.
    pub fn ask_all(&mut self, verb: &str, ops: Range<u64>, how: &str) -> Result<(u64, Vec<f64>)> {
        if let Some(background) = self.background.take() {
            background.signal(Signal::CONT)?;
            std::thread::sleep(Duration::from_millis(20));
            let answer = self.ask(verb, ops, how)?;
            self.background.insert(background).signal(Signal::STOP)?;
            return Ok(answer);
        }
        let (start, share) =
            (Instant::now(), (ops.end - ops.start) / (1 + self.companions.len() as u64));
        let mut rest = ops;
        for companion in &mut self.companions {
            companion.request(verb, rest.start..rest.start + share, how)?;
            rest.start += share;
        }
        let (mut sum, mut times) = self.ask(verb, rest, how)?;
        for companion in &mut self.companions {
            sum = sum.wrapping_add(companion.hear()?.0);
            times = vec![start.elapsed().as_nanos() as f64];
        }
        Ok((sum, times))
    }

    /// Returns the sum and the times. `how` is the last three words of the request.
    fn ask(&mut self, verb: &str, ops: Range<u64>, how: &str) -> Result<(u64, Vec<f64>)> {
        self.request(verb, ops, how)?;
        let (process, (asking, answered)) = (self.child.id(), mpsc::channel::<()>());
        let watch = move |mut peak: f64| loop {
            peak = peak.max(1024.0 * counter(process, "status", "RssAnon")?);
            if answered.recv_timeout(Duration::from_millis(5)) != Err(RecvTimeoutError::Timeout) {
                return anyhow::Ok(peak);
            }
        };
        let watcher = self.peak.map(|peak| std::thread::spawn(move || watch(peak)));
        let (sum, times) = self.hear()?;
        drop(asking);
        self.peak =
            watcher.map(|it| it.join().expect("reading /proc does not panic")).transpose()?;
        Ok((sum, times.iter().map(|time| time.parse()).collect::<Result<_, _>>()?))
    }

    /// Runs a verb on one thread, and returns its sum.
    pub fn call(&mut self, verb: &str, ops: Range<u64>) -> Result<u64> {
        Ok(self.ask(verb, ops, "1 all -")?.0)
    }

    /// Runs a verb once, if it has it, and returns the time.
    pub fn hook(&mut self, verb: &str) -> Result<f64> {
        Ok(if self.knows(verb) { self.ask(verb, 0..1, "1 all -")?.1[0] } else { 0.0 })
    }

    /// Waits until none of its threads runs or waits for the disk, so that what it does in the
    /// background slows no other side.
    pub fn rest(&self) -> Result<()> {
        let is_busy = |task: std::io::Result<fs::DirEntry>| {
            let stat = task.and_then(|task| fs::read_to_string(task.path().join("stat")));
            stat.is_ok_and(|stat| stat.contains(") R ") || stat.contains(") D "))
        };
        while fs::read_dir(format!("/proc/{}/task", self.child.id()))?.any(is_busy) {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Its `read_bytes` or `write_bytes` since it started, which count block devices only.
    pub fn io(&self, name: &str) -> Result<f64> {
        counter(self.child.id(), "io", name)
    }

    /// The nanoseconds that its threads have run.
    pub fn cpu_time(&self) -> Result<f64> {
        Ok(cpu_time(self.child.id())?.as_nanos() as f64)
    }

    pub fn bytes_on_disk(&mut self) -> Result<f64> {
        let files = WalkDir::new(&self.path).into_iter();
        files.map(|file| Ok(512.0 * file?.metadata()?.blocks() as f64)).sum()
    }

    /// Its program and arguments, quoted for a shell.
    pub fn command_line(&self) -> Vec<String> {
        let words = [self.command.get_program()].into_iter().chain(self.command.get_args());
        words.map(pvmem_guest::quote).collect()
    }

    /// Lets it close its store, and end.
    pub fn close(&mut self) -> Result<()> {
        let status = self.child.wait()?;
        ensure!(status.success(), "{} ended with {status}", self.name);
        Ok(())
    }

    /// Closes it, drops its store from the page cache, and starts it again.
    pub fn restart_cold(&mut self) -> Result<()> {
        self.close()?;
        for entry in WalkDir::new(&self.path) {
            let file = File::open(entry?.path())?;
            file.sync_all()?;
            fadvise(&file, 0, None, Advice::DontNeed)?;
        }
        self.kill_and_restart()
    }

    pub fn kill_and_restart(&mut self) -> Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        (self.child, self.answers) = spawn(&mut self.command)?;
        self.greet()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
