//! Users and groups, by name or by number.

use anyhow::{Context, Result};
use nix::unistd::{Group, User};

/// The highest number stands for no one.
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

/// As for `chown`, a name comes before a number.
pub fn uid(text: &str) -> Result<u32> {
    let named = User::from_name(text).map(|user| user.map(|user| user.uid.as_raw()));
    choose(named, text, "user")
}

/// Likewise.
pub fn gid(text: &str) -> Result<u32> {
    let named = Group::from_name(text).map(|group| group.map(|group| group.gid.as_raw()));
    choose(named, text, "group")
}

/// A number serves even where the list of names cannot be read.
fn choose(named: nix::Result<Option<u32>>, text: &str, kind: &str) -> Result<u32> {
    let found =
        named.map(|id| id.or(number(text))).or_else(|error| number(text).map(Some).ok_or(error));
    let found = found.with_context(|| format!("cannot look up the {kind} {text:?}"))?;
    found.with_context(|| format!("there is no {kind} {text:?}"))
}

/// The user's name if there is one, and else the number.
pub fn user_name(uid: u32) -> String {
    let user = User::from_uid(uid.into()).ok().flatten();
    user.map_or(uid.to_string(), |user| user.name.escape_debug().to_string())
}
