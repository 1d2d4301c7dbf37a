//! Who else has a store open.

use std::fmt;
use std::time::Duration;

use pvmem_media::{Medium, Process, Role};

use crate::error::quoted;
use crate::format::checksum::crc;
use crate::{Error, ErrorKind, Result};

/// What [`Store::users`](crate::Store::users) found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Users {
    /// The other handles, by the ids of their processes.
    pub handles: Vec<User>,
    /// The age of the oldest snapshot of any that is read-only or shared, to a tenth of a second.
    pub oldest_snapshot: Option<Duration>,
}

/// One handle of a store. It displays as its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User(Process, Role);

impl User {
    /// The id of its process, as that process knows it.
    pub fn process_id(&self) -> u32 {
        self.0.id()
    }

    /// Whether that is in another pid namespace, so that its id means another process here.
    pub fn is_in_another_container(&self) -> bool {
        self.0.is_in_another_container()
    }

    /// Whether it was opened read-only.
    pub fn is_read_only(&self) -> bool {
        self.1 == Role::Reader
    }

    /// Whether it writes in turn with others.
    pub fn is_shared(&self) -> bool {
        self.1 == Role::SharedWriter
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Takes or gives up the claim on `name`.
pub(super) fn claim(medium: &Medium, name: &[u8], is_taken: bool) -> Result<()> {
    if medium.is_read_only() {
        return Err(Error::of_store(ErrorKind::ReadOnly, "is open read-only"));
    }
    let digest = u64::from(crc(&name[name.len() / 2..])) << 32 | u64::from(crc(name));
    let refusal = || format!("has the name {} claimed by another handle", quoted(name));
    medium
        .claim(digest, is_taken)?
        .then_some(())
        .ok_or_else(|| Error::of_store(ErrorKind::InUse, refusal()))
}

pub(super) fn users(medium: &Medium) -> Result<Users> {
    let mut handles =
        Vec::from_iter(medium.members()?.into_iter().map(|(process, role)| User(process, role)));
    handles.sort_by_key(User::process_id);
    let oldest_snapshot =
        medium.oldest_snapshot()?.map(|since| since.elapsed().unwrap_or_default());
    Ok(Users { handles, oldest_snapshot })
}
