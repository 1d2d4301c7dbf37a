//! `pvmemctl access`.

use anyhow::{Context, Result, bail, ensure};
use pvmem_media::pool::explain;
use pvmem_media::pool::uapi::{ACCESS_MODE, ACCESS_OWNER, ACCESS_QUOTA, Access, SAME_ID};

use crate::accounts;
use crate::device::AppArgs;
use crate::text::parse_size;

/// Change who may use an application's regions, and how much they may hold
///
/// An application starts as its creator's alone, with no quota. Only root can give it to another
/// user or raise its quota. Its owner can choose any group that the owner is in.
///
/// The application must exist. `pvmem load DEVICE:APP --allow-empty /dev/null` makes an empty store.
///
/// A quota bounds this application alone. `pvmemctl limit` bounds all that a user holds.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,
    /// Permissions in octal, as for a file, such as 640
    #[arg(long, group = "change", value_parser = parse_mode)]
    mode: Option<u32>,
    /// The owner, the group or both, by name or number, as for chown: alice, alice:staff or :staff
    #[arg(long, group = "change", value_name = "USER:GROUP", value_parser = parse_owner)]
    owner: Option<(u32, u32)>,
    /// The most that its regions may hold, or `none`
    #[arg(long, group = "change", value_name = "SIZE", value_parser = parse_quota)]
    quota: Option<u64>,
}

fn parse_mode(text: &str) -> Result<u32> {
    let mode = u32::from_str_radix(text, 8)?;
    ensure!(mode & !0o666 == 0, "a mode has only the read and write bits, within 666");
    Ok(mode)
}

fn parse_owner(text: &str) -> Result<(u32, u32)> {
    let (user, group) = text.split_once(':').map_or((text, None), |(u, g)| (u, Some(g)));
    ensure!(!text.is_empty() && group != Some(""), "expected USER, USER:GROUP or :GROUP");
    let uid = if user.is_empty() { SAME_ID } else { accounts::uid(user)? };
    Ok((uid, group.map_or(Ok(SAME_ID), accounts::gid)?))
}

fn parse_quota(text: &str) -> Result<u64> {
    if text == "none" {
        return Ok(0);
    }
    let bytes = parse_size(text)?;
    ensure!(bytes > 0, "a quota is more than 0, or `none`");
    bytes.checked_next_multiple_of(4096).context("it is too large")
}

pub fn run(Args { app, mode, owner, quota }: &Args) -> Result<()> {
    let (pool, info) = app.open(true)?;
    let flags = mode.map_or(0, |_| ACCESS_MODE)
        | owner.map_or(0, |_| ACCESS_OWNER)
        | quota.map_or(0, |_| ACCESS_QUOTA);
    let ((uid, gid), mode, quota) =
        (owner.unwrap_or_default(), mode.unwrap_or(0), quota.unwrap_or(0));
    let changed = pool.set_access(Access { guid: info.guid, quota, flags, mode, uid, gid });
    let path = app.path.display();
    match changed {
        Err(error) if error.raw_os_error() == Some(libc::EPERM) => bail!(
            "cannot change {path}: {error}\n\
             help: its owner can change its mode, lower its quota, and choose a group that the \
             owner is in; the rest needs root"
        ),
        outcome => outcome.map_err(explain).with_context(|| format!("cannot change {path}")),
    }
}

#[cfg(test)]
mod tests {
    use super::{SAME_ID, parse_owner};

    #[test]
    fn an_owner_is_written_as_for_chown() {
        assert_eq!(parse_owner("root:root").unwrap(), (0, 0));
        assert_eq!(parse_owner("1000:100").unwrap(), (1000, 100));
        assert_eq!(parse_owner("root").unwrap(), (0, SAME_ID));
        assert_eq!(parse_owner(":root").unwrap(), (SAME_ID, 0));
        for (text, cause) in [
            ("no-such-one", "no user \"no-such-one\""),
            ("0:no-such-one", "no group \"no-such-one\""),
            ("4294967295", "no user"),
            ("root:", "expected"),
            ("", "expected"),
        ] {
            assert!(parse_owner(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
