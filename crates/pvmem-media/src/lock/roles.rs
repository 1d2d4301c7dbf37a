//! Who has the store open, and whom that keeps out.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::place::{CLAIMS, DIRECT, FOLLOWER, HOSTS, MEMBERS, OPENING, WIDE, WRITER};
use super::{Mode, control, find, find_all, holder, release, room, take_named, try_take};
use crate::open::is_on_network;
use crate::{Error, Kind, Medium, Process, Result, tick};

/// What a handle does with a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// It only reads.
    Reader,
    /// It writes in turn with others.
    SharedWriter,
    /// It is the only one that may write.
    SoleWriter,
}

const ROLES: [Role; 3] = [Role::Reader, Role::SharedWriter, Role::SoleWriter];

/// A handle's number, which no other open writer has. It also tells the handle's role.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Member(pub u64);

impl Member {
    pub(super) const COUNT: u64 = 3 << 19;

    fn place(self) -> u64 {
        MEMBERS + self.0 * WIDE
    }

    /// The process, if another handle has this number.
    pub(super) fn holder(self, file: &File) -> Result<Option<Process>> {
        if self.0 < Self::COUNT { holder(file, self.place()) } else { Ok(None) }
    }

    fn join(file: &File, role: Role, process: Process) -> Result<Self> {
        let mode = if role == Role::Reader { Mode::Shared } else { Mode::Exclusive };
        loop {
            let number = RandomState::new().hash_one(process.to_bits()) % Self::COUNT;
            let member = Self(number / 3 * 3 + role as u64);
            if member.holder(file)?.is_none()
                && try_take(file, member.place()..member.place() + process.to_bits(), mode)?
            {
                return Ok(member);
            }
        }
    }
}

/// How long an open waits for another handle to recover the store, or to shorten it.
const GRACE: Duration = Duration::from_secs(60);

/// Polls `attempt` for as long as it finds the store in use, up to `wait`.
fn retry(wait: Duration, attempt: impl Fn() -> Result<()>) -> Result<()> {
    let (start, mut pause) = (Instant::now(), Duration::from_micros(100));
    loop {
        match attempt() {
            Err(Error::InUse(_)) if start.elapsed() < wait => std::thread::sleep(pause),
            outcome => return outcome,
        }
        pause = (pause * 2).min(Duration::from_millis(10));
    }
}

/// Takes the locks of `role`, waiting up to `wait` for those in the way to close the store. A shared
/// writer also keeps others from opening, until [`Medium::finish_opening`].
///
/// A kernel with only `flock` has no members.
pub(crate) fn take(file: &File, role: Role, kind: Kind, wait: Duration) -> Result<Option<Member>> {
    let probe = control(file, libc::F_OFD_GETLK, &room(WRITER), Mode::Shared);
    if probe.is_err_and(|e| e.raw_os_error() == Some(libc::EINVAL)) {
        return take_whole(file, role, wait).map(|()| None);
    }
    let process = Process::current();
    let take = |place, mode| take_named(file, place, mode, process);
    match role {
        Role::Reader => {}
        Role::SoleWriter => retry(wait, || take(WRITER, Mode::Exclusive))?,
        Role::SharedWriter => retry(wait, || {
            retry(wait.max(GRACE), || take(OPENING, Mode::Exclusive))?;
            take(WRITER, Mode::Shared).inspect_err(|_| release(file, room(OPENING)))
        })?,
    }
    let member = Member::join(file, role, process)?;
    if role != Role::SoleWriter {
        retry(wait.max(GRACE), || take(FOLLOWER, Mode::Shared))?;
    }
    if role != Role::Reader {
        retry(wait, || refuse_frozen_readers(file))?;
        match (holder(file, DIRECT)?.is_some(), holder(file, WRITER)?) {
            (is_direct, Some(other)) if is_direct != (kind == Kind::Direct) => {
                return Err(Error::OtherMedium(other));
            }
            _ if kind == Kind::Direct => take(DIRECT, Mode::Shared)?,
            _ => {}
        }
    }
    if is_on_network(file)? {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id");
        let boot = boot.map_err(|e| Error::io("tell this host from others", e))?;
        let host = boot.iter().fold(0, |host: u64, &byte| host.wrapping_mul(31) ^ u64::from(byte));
        retry(wait, || keep_to_one_host(file, role, host % (WIDE - 1)))?;
    }
    Ok(Some(member))
}

/// A writer on a direct medium looks for followers only once in each [`tick`]. One whole tick is also
/// far longer than a processor takes to show the others what it has stored.
pub(crate) fn wait_to_be_noticed(file: &File) {
    if !matches!(holder(file, DIRECT), Ok(None)) {
        for _tick in 0..2 {
            let now = tick();
            while tick() == now {
                std::thread::sleep(Duration::from_micros(500));
            }
        }
    }
}

/// A reader of release 1 is no member, and tells no writer what it reads.
fn refuse_frozen_readers(file: &File) -> Result<()> {
    let is_stranger = || Ok::<_, Error>(find(file, MEMBERS..i64::MAX as u64)?.is_none());
    match holder(file, FOLLOWER)? {
        Some(reader) if is_stranger()? && holder(file, FOLLOWER)? == Some(reader) => {
            Err(Error::InUse(reader))
        }
        _ => Ok(()),
    }
}

/// Each host has a page cache of its own, so none can follow the writes of another.
fn keep_to_one_host(file: &File, role: Role, host: u64) -> Result<()> {
    let writes = usize::from(role != Role::Reader);
    let own = HOSTS[writes] + host..HOSTS[writes] + host + 1;
    try_take(file, own.clone(), Mode::Shared)?;
    for &place in &HOSTS[1 - writes..] {
        if find_all(file, room(place))?.iter().any(|hosts| *hosts != (host..host + 1)) {
            release(file, own);
            return Err(Error::InUse(Process::ELSEWHERE));
        }
    }
    Ok(())
}

/// A `flock` has no owner either, so a process's own lock stands beside it, only to give the name.
fn take_whole(file: &File, role: Role, wait: Duration) -> Result<()> {
    let operation = match role {
        Role::Reader => FlockOperation::NonBlockingLockShared,
        Role::SoleWriter => FlockOperation::NonBlockingLockExclusive,
        Role::SharedWriter => return Err(Error::CannotShare),
    };
    retry(wait, || match flock(file, operation) {
        Err(Errno::WOULDBLOCK) => {
            let label = control(file, libc::F_GETLK, &room(WRITER), Mode::Exclusive).ok();
            let label = label.filter(|label| i32::from(label.l_type) != libc::F_UNLCK);
            Err(Error::InUse(Process::local(label.map_or(0, |label| label.l_pid as u32))))
        }
        outcome => outcome.map_err(|e| Error::io("lock", e)),
    })?;
    let _ = control(file, libc::F_SETLK, &room(WRITER), Mode::Shared);
    Ok(())
}

/// Closing the descriptor is not enough: a forked child may have a mapping that was made through it.
pub(crate) fn release_all(file: &File) {
    let _ = flock(file, FlockOperation::Unlock);
    release(file, 0..i64::MAX as u64);
}

impl Medium {
    /// Lets other shared writers open the store, and ends any [exclusion](Medium::exclude_followers).
    pub fn finish_opening(&self) {
        drop(FollowersExcluded(self));
        release(self.file(), room(OPENING));
    }

    /// Whether another handle has the store open for writing.
    pub fn has_writer(&self) -> bool {
        !matches!(holder(self.file(), WRITER), Ok(None))
    }

    /// Whether another handle follows what this one writes.
    pub fn has_followers(&self) -> bool {
        !matches!(holder(self.file(), FOLLOWER), Ok(None))
    }

    /// Has new followers wait, or names one that is there already.
    pub fn exclude_followers(&self) -> Result<FollowersExcluded<'_>> {
        match take_named(self.file(), FOLLOWER, Mode::Exclusive, Process::current()) {
            // The kernel has only `flock`, which has done it.
            Ok(()) | Err(Error::Io { .. }) => Ok(FollowersExcluded(self)),
            Err(in_use) => Err(in_use),
        }
    }

    /// Takes or gives up a writer's claim on `digest`, and says whether no other handle has it.
    pub fn claim(&self, digest: u64, is_taken: bool) -> Result<bool> {
        let (at, mode) =
            (CLAIMS + digest % CLAIMS, if is_taken { Mode::Exclusive } else { Mode::None });
        Ok(self.role() != Role::SharedWriter || try_take(self.file(), at..at + 1, mode)?)
    }

    /// The other handles that have the store open.
    pub fn members(&self) -> Result<Vec<(Process, Role)>> {
        let locks = find_all(self.file(), MEMBERS..MEMBERS + Member::COUNT * WIDE)?.into_iter();
        let role = |start: u64| ROLES[(start / WIDE % 3) as usize];
        Ok(locks
            .map(|lock| (Process::from_bits(lock.end - lock.start), role(lock.start)))
            .collect())
    }
}

/// Proof that no other handle follows the store, for as long as it lives.
pub struct FollowersExcluded<'a>(&'a Medium);

impl Drop for FollowersExcluded<'_> {
    fn drop(&mut self) {
        match self.0.role() {
            Role::SoleWriter => release(self.0.file(), room(FOLLOWER)),
            _ => drop(take_named(self.0.file(), FOLLOWER, Mode::Shared, Process::current())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_and_any_handle_of_another_host_keep_each_other_out() {
        for (first, second) in ROLES.into_iter().flat_map(|one| ROLES.map(|other| (one, other))) {
            let path = tempfile::NamedTempFile::new().unwrap();
            let [one, other] = [0, 1].map(|_| path.reopen().unwrap());
            keep_to_one_host(&one, first, 7).unwrap();
            let may_share = (first, second) == (Role::Reader, Role::Reader);
            for host in [0, 6, 8, WIDE - 2] {
                let outcome = keep_to_one_host(&other, second, host).map_err(|e| e.to_string());
                let refusal = Err("is in use by a process on another host".into());
                assert_eq!(outcome, if may_share { Ok(()) } else { refusal });
            }
            keep_to_one_host(&other, second, 7).unwrap();
        }
    }
}
