//! A running guest.
//!
//! A script goes to `inside/init` on QEMU's standard input, after a line with its length. Its
//! output and errors come back on QEMU's own, and each of the two then gets [`END_MARK`] and the
//! exit status.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::console;

pub(crate) const END_MARK: &str = "end-of-script-6c1f0b7e52d94a38:";
pub(crate) const NO_QEMU: &str = "cannot run qemu-system-x86_64 (Debian's qemu-system-x86)";
const BOOT_LIMIT: Duration = Duration::from_secs(180);

/// What a script did next.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// It wrote this line to standard output. Only its last can lack the newline.
    Out(Vec<u8>),
    /// Likewise, to standard error.
    Err(Vec<u8>),
    /// It ended with this status, and what it left in the background has been killed.
    Exit(u8),
}

/// A running guest, which runs one script at a time. Dropping it kills QEMU.
///
/// Any warning from its kernel is an error.
#[derive(Debug)]
pub struct Guest {
    /// How long the next script may run.
    pub time_limit: Duration,
    qemu: Child,
    _parent: Sender<()>,
    events: Receiver<Event>,
    console: PathBuf,
    started: Instant,
    one_stream_ended: bool,
}

impl Guest {
    pub(crate) fn start_up(mut qemu: Command, console: &Path, limit: Duration) -> Result<Guest> {
        qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // QEMU dies with the thread that starts it, so that thread lasts as long as the guest.
        let ((started, child), (parent, released)) = (channel(), channel::<()>());
        std::thread::spawn(move || {
            _ = started.send(qemu.spawn());
            _ = released.recv();
        });
        let mut qemu = child.recv()?.context(NO_QEMU)?;
        let (sender, events) = channel();
        listen(qemu.stdout.take().context("no pipe")?, Event::Out, sender.clone());
        listen(qemu.stderr.take().context("no pipe")?, Event::Err, sender);
        let mut guest = Guest {
            time_limit: BOOT_LIMIT,
            qemu,
            _parent: parent,
            events,
            console: console.into(),
            started: Instant::now(),
            one_stream_ended: false,
        };
        // Booting ends like a script.
        guest.finish().context("the guest did not boot")?;
        guest.time_limit = limit;
        Ok(guest)
    }

    /// Runs `script` and returns its standard output. If it fails, the error has all it printed.
    pub fn run(&mut self, script: &str) -> Result<String> {
        self.start(script)?;
        self.finish().with_context(|| format!("in the guest: {}", script.trim()))
    }

    /// Starts `script`. Follow it with [`next_event`](Self::next_event).
    pub fn start(&mut self, script: &str) -> Result<()> {
        self.started = Instant::now();
        let input = self.qemu.stdin.as_mut().context("the guest has stopped")?;
        let sent = write!(input, "{}\n{script}", script.len());
        sent.map_err(|_| self.failure("the guest has stopped"))
    }

    /// Waits for what the started script does next.
    pub fn next_event(&mut self) -> Result<Event> {
        loop {
            let left = self.time_limit.saturating_sub(self.started.elapsed());
            let late = Err(RecvTimeoutError::Timeout);
            match if left.is_zero() { late } else { self.events.recv_timeout(left) } {
                Ok(Event::Exit(status)) => {
                    self.one_stream_ended ^= true;
                    if !self.one_stream_ended {
                        check_console(&self.console)?;
                        return Ok(Event::Exit(status));
                    }
                }
                Ok(line) => return Ok(line),
                Err(RecvTimeoutError::Timeout) => {
                    return Err(self.failure(&format!("no end after {:?}", self.time_limit)));
                }
                Err(RecvTimeoutError::Disconnected) => return Err(self.failure("QEMU exited")),
            }
        }
    }

    /// Waits for the started script to succeed, and returns the rest of its standard output.
    pub fn finish(&mut self) -> Result<String> {
        let (mut out, mut both) = (Vec::new(), Vec::new());
        let error = loop {
            match self.next_event() {
                Ok(Event::Out(line)) => {
                    out.extend(&line);
                    both.extend(line);
                }
                Ok(Event::Err(line)) => both.extend(line),
                Ok(Event::Exit(0)) => return Ok(String::from_utf8_lossy(&out).into()),
                Ok(Event::Exit(status)) => break anyhow!("exit status {status}"),
                Err(error) => break error,
            }
        };
        bail!("{error:#}\n{}", String::from_utf8_lossy(&both))
    }

    /// Kills QEMU at once, and returns the standard output that had left the guest unread. If the
    /// started script had already failed, so does this.
    pub fn kill(mut self) -> Result<String> {
        self.stop();
        check_console(&self.console)?;
        let (mut out, mut errors, mut status) = (Vec::new(), Vec::new(), 0);
        for event in &self.events {
            match event {
                Event::Out(line) => out.extend(line),
                Event::Err(line) => errors.extend(line),
                Event::Exit(ended) => status = ended,
            }
        }
        ensure!(status == 0, "exit status {status}\n{}", String::from_utf8_lossy(&errors));
        Ok(String::from_utf8_lossy(&out).into())
    }

    /// Writes back the guest's file systems and stops it.
    pub fn power_off(mut self) -> Result<()> {
        let tainted: u32 = self.run("sync; cat /proc/sys/kernel/tainted")?.trim().parse()?;
        // Loading a module that is unsigned and from outside the tree is all that is expected.
        ensure!(tainted & !(1 << 12 | 1 << 13) == 0, self.failure(&format!("tainted: {tainted}")));
        self.kill().map(drop)
    }

    /// Runs `script`, which has the guest restart or power off, and waits until it has.
    pub fn run_until_off(mut self, script: &str) -> Result<()> {
        self.start(script)?;
        loop {
            match self.events.recv_timeout(BOOT_LIMIT) {
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => return Err(self.failure("it did not go off")),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        ensure!(read(&self.console).contains("] reboot: "), self.failure("QEMU exited"));
        check_console(&self.console)
    }

    fn stop(&mut self) {
        // These fail only if it has already gone.
        _ = self.qemu.kill();
        _ = self.qemu.wait();
    }

    fn failure(&mut self, what: &str) -> anyhow::Error {
        self.stop();
        check_console(&self.console).err().unwrap_or_else(|| {
            anyhow!("{what}; the kernel's log ends:\n{}", console::tail(&read(&self.console)))
        })
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Fails if the kernel has logged a warning.
pub(crate) fn check_console(log: &Path) -> Result<()> {
    console::warning(&read(log)).map_or(Ok(()), |text| bail!("the guest's kernel warned:\n{text}"))
}

fn read(log: &Path) -> String {
    // There is no log if QEMU refused its arguments.
    String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into()
}

fn listen(stream: impl Read + Send + 'static, wrap: fn(Vec<u8>) -> Event, to: Sender<Event>) {
    std::thread::spawn(move || {
        let mut stream = BufReader::new(stream);
        let mut line = Vec::new();
        while stream.read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
            let status = take_end_mark(&mut line);
            let text = (!line.is_empty()).then(|| wrap(std::mem::take(&mut line)));
            if text.into_iter().chain(status.map(Event::Exit)).any(|event| to.send(event).is_err())
            {
                break;
            }
        }
    });
}

/// Cuts the end mark off `line`, if it is there, and returns the status in it.
fn take_end_mark(line: &mut Vec<u8>) -> Option<u8> {
    let at = line.len().checked_sub(END_MARK.len() + "000\n".len())?;
    let status = str::from_utf8(&line[at..]).ok()?.strip_prefix(END_MARK)?.trim().parse().ok()?;
    line.truncate(at);
    Some(status)
}
