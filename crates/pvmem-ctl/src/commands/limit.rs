//! `pvmemctl limit`.

use std::io::ErrorKind;

use anyhow::{Context, Result, bail};
use pvmem_media::pool::uapi::{EVERY_USER, NO_OWN_LIMIT};

use super::zones::{in_pages, parse_limit};
use crate::accounts;
use crate::daemon::Size;
use crate::device::{self, DeviceArgs};

/// Bound how much of a pool a user may hold
///
/// The limit covers the user's applications and volatile regions together, and is kept in the pool.
/// One below what is in use stops growth, and takes nothing away. With no limit, a user other than
/// root has a share: of volatile memory as much as it leaves free, and of storage 15 times that.
///
/// Alone in a pool, those shares come to a half and to 15/16. A user can also take only 15/16 of
/// the pool's applications and regions, unless the limit is `none`.
///
/// A pool keeps up to 120 limits, the default among them. As with disk quotas, each subordinate
/// user ID counts as a user. Needs root.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("who").required(true))]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    /// The user, by name or number
    #[arg(long, group = "who", value_parser = accounts::uid)]
    user: Option<u32>,
    /// Every user but root who has no limit of their own
    #[arg(long, group = "who")]
    default: bool,
    /// The most that the user may hold: a size, a share of the pool, or `none`
    #[arg(long, group = "what", value_name = "SIZE", value_parser = parse_limit)]
    to: Option<Size>,
    /// Remove the limit that was set
    #[arg(long, group = "what")]
    reset: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let ((pool, status), name) =
        (device::open(&args.device.path, true)?, args.device.path.display());
    let limit = args.to.map_or(NO_OWN_LIMIT, |limit| in_pages(limit, status.size));
    match pool.set_limit(args.user.unwrap_or(EVERY_USER), limit) {
        Err(error) if error.kind() == ErrorKind::StorageFull => bail!(
            "{name} has no room for another limit\n\
             help: `--default` bounds any number of users, and `--reset` removes one's own limit"
        ),
        outcome => outcome
            .map_err(device::needs_root)
            .with_context(|| format!("cannot set a limit in {name}")),
    }
}
