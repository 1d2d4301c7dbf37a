//! Other processes. A child is this program, running only the test that started it.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Stdio};

const ARGUMENT: &str = "PVMEM_TEST_CHILD";
const READY: &str = "the child is ready";

/// In a child, the path that it was started with.
pub fn argument() -> Option<PathBuf> {
    std::env::var_os(ARGUMENT).map(PathBuf::from)
}

/// In a child, lets the parent go on, and waits for it to say the same.
pub fn take_turns() {
    println!("{READY}");
    assert_ne!(std::io::stdin().read_line(&mut String::new()).unwrap(), 0, "the parent has gone");
}

/// Runs `test` where no other test's memory, mappings and descriptors are counted with its own.
pub fn alone(test: impl FnOnce()) {
    match argument() {
        Some(_) => test(),
        None => Child::start(Path::new("alone")).finish(),
    }
}

/// Dropping it kills it.
pub struct Child {
    process: std::process::Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub fn start(argument: &Path) -> Self {
        Self::start_as(crate::place::this_program(), argument)
    }

    /// `program` runs this one.
    pub fn start_as(mut program: std::process::Command, argument: &Path) -> Self {
        let mut process = program
            .args([std::thread::current().name().unwrap(), "--exact", "--include-ignored"])
            .args(["--nocapture", "--quiet"])
            .env(ARGUMENT, argument)
            // Running out of memory for a backtrace would hang it.
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Waits until the child is in [`take_turns`].
    pub fn wait_until_ready(&mut self) {
        assert!(self.output.any(|line| line.unwrap().ends_with(READY)), "the child failed");
    }

    /// Kills it, unless that is done, and says whether it was the kill that ended it.
    pub fn kill(mut self) -> bool {
        self.process.kill().unwrap();
        self.process.wait().unwrap().signal() == Some(libc::SIGKILL)
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }

    /// Stops it, and returns once it runs no more.
    pub fn stop(&self) {
        // SAFETY: it is this process's own child, and neither call is given memory.
        unsafe {
            assert_eq!(libc::kill(self.id() as i32, libc::SIGSTOP), 0);
            libc::waitpid(self.id() as i32, std::ptr::null_mut(), libc::WUNTRACED);
        }
    }

    pub fn assert_running(&mut self) {
        assert!(self.process.try_wait().unwrap().is_none(), "the child failed");
    }

    pub fn resume(&mut self) {
        writeln!(self.process.stdin.as_mut().unwrap()).unwrap();
    }

    pub fn finish(mut self) {
        let output: Vec<String> = self.output.by_ref().map(Result::unwrap).collect();
        assert!(self.process.wait().unwrap().success(), "the child failed");
        assert!(output.iter().any(|line| line.contains(" 1 passed")), "the child ran no test");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
