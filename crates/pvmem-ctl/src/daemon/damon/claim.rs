//! DAMON's directories in sysfs, which the whole machine shares.
//!
//! The only way to add a kdamond is to write `nr_kdamonds`, which destroys all that exist. So the
//! daemon makes its own all at once, and only if there are none. Another user may destroy them in
//! turn. Each is therefore reached through a descriptor, which never leads to its replacement, and
//! a note in `/run` has the first one's inode number, by which a successor knows them too.
//!
//! No kdamond starts while one of the kernel's own users of DAMON runs. `damon_stat` only keeps
//! statistics, and runs unasked, so it is paused. The others change how memory is reclaimed.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags, openat};

use crate::daemon::log;
use crate::daemon::setting::Setting;
use crate::system::run_file;

const KDAMONDS: &str = "/sys/kernel/mm/damon/admin/kdamonds";
const STATISTICS: &str = "/sys/module/damon_stat/parameters/enabled";
/// Enough for every duty.
const COUNT: usize = 12;

/// This process's directories, while any is in use.
static CLAIM: Mutex<Option<Claim>> = Mutex::new(None);

fn claim() -> MutexGuard<'static, Option<Claim>> {
    CLAIM.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Claim {
    /// Locked, so that a second daemon does not take the directories for a dead one's.
    note: File,
    /// The first directory's inode number, as in the note.
    id: u64,
    free: Vec<Directory>,
    /// It resumes after the kdamonds have gone.
    statistics: Option<Setting>,
}

fn first_inode() -> Option<u64> {
    fs::metadata(format!("{KDAMONDS}/0")).ok().map(|first| first.ino())
}

pub struct Directory(File);

impl Directory {
    pub fn open(&self, name: &str) -> io::Result<Self> {
        self.file(name, OFlags::DIRECTORY).map(Self)
    }

    fn file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        Ok(openat(&self.0, name, flags | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    pub fn write(&self, name: &str, value: impl ToString) -> io::Result<()> {
        let mut file = self.file(name, OFlags::WRONLY)?;
        patiently(|| file.write_all(value.to_string().as_bytes()))
    }

    pub fn read(&self, name: &str) -> io::Result<String> {
        patiently(|| io::read_to_string(self.file(name, OFlags::RDONLY)?))
    }
}

/// DAMON has one lock, and answers EBUSY instead of waiting for it.
fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..400 {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {}
            outcome => return outcome,
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    attempt()
}

impl Claim {
    /// Takes the lock, and removes what a killed daemon left.
    fn lock() -> Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).append(true).create(true).mode(0o600);
        let note = run_file("damon").and_then(|file| options.open(file));
        let note = note.context("cannot keep a note of DAMON's use")?;
        ensure!(note.try_lock().is_ok(), "another daemon is using DAMON");
        let mut claim = Self { note, id: 0, free: Vec::new(), statistics: None };
        claim.remove().context("cannot remove an earlier daemon's kdamonds")?;
        Ok(claim)
    }

    fn make() -> Result<Self> {
        let all = Directory(File::open(KDAMONDS).context("cannot open DAMON")?);
        let mut claim = Self::lock()?;
        ensure!(all.read("nr_kdamonds")?.trim() == "0", "another program is using DAMON");
        for module in ["damon_reclaim", "damon_lru_sort"] {
            let switch = format!("/sys/module/{module}/parameters/enabled");
            let runs = fs::read_to_string(&switch).is_ok_and(|state| state.trim() == "Y");
            ensure!(!runs, "the kernel's {module} holds DAMON until N is written to {switch}");
        }
        if fs::exists(STATISTICS)? {
            claim.statistics = Some(Setting::change(STATISTICS, "N")?);
        }
        all.write("nr_kdamonds", COUNT).context("cannot make kdamonds")?;
        claim.id = all.open("0")?.0.metadata()?.ino();
        write!(claim.note, "{}", claim.id)?;
        claim.free = (0..COUNT).map(|n| all.open(&n.to_string())).collect::<io::Result<_>>()?;
        Ok(claim)
    }

    fn remove(&mut self) -> io::Result<()> {
        let mut noted = String::new();
        io::Seek::rewind(&mut self.note)?;
        self.note.read_to_string(&mut noted)?;
        if first_inode().is_some_and(|first| first.to_string() == noted) {
            let all = Directory(File::open(KDAMONDS)?);
            // This fails for one that is not running.
            (0..COUNT).for_each(|n| _ = all.write(&format!("{n}/state"), "off"));
            all.write("nr_kdamonds", 0)?;
        }
        self.note.set_len(0)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            log(format_args!("warning: cannot remove the daemon's kdamonds: {error}"));
        }
    }
}

pub fn check_present() -> Result<()> {
    ensure!(fs::exists(KDAMONDS).context("cannot open DAMON")?, "this kernel has no DAMON");
    Ok(())
}

/// Stops and removes the kdamonds of a killed daemon. Call it before any duty starts.
pub fn recover() {
    if fs::exists(KDAMONDS).unwrap_or(false) {
        _ = Claim::lock();
        Setting::recover(STATISTICS);
    }
}

/// One of the daemon's kdamonds. When the last is dropped, all are removed.
pub struct Kdamond {
    directory: Option<Directory>,
    claim: u64,
}

impl Kdamond {
    pub fn take() -> Result<Self> {
        let mut held = claim();
        // A duty that is not sampling does not notice that its kdamond has been destroyed.
        held.take_if(|claim| first_inode() != Some(claim.id));
        let claim = if let Some(claim) = &mut *held { claim } else { held.insert(Claim::make()?) };
        let directory = claim.free.pop().context("all the daemon's kdamonds are in use")?;
        Ok(Self { directory: Some(directory), claim: claim.id })
    }
}

impl std::ops::Deref for Kdamond {
    type Target = Directory;

    fn deref(&self) -> &Directory {
        self.directory.as_ref().expect("it is taken only by drop")
    }
}

impl Drop for Kdamond {
    fn drop(&mut self) {
        claim().take_if(|claim| {
            claim.free.extend(self.directory.take().filter(|_| claim.id == self.claim));
            claim.free.len() == COUNT
        });
    }
}
