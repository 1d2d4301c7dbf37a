//! `pvmemctl users`.

use anyhow::{Context, Result};
use pvmem_media::pool::explain;
use pvmem_media::pool::uapi::{EVERY_USER, NO_OWN_LIMIT, UNLIMITED, UserInfo};
use serde_json::{Value, json};

use crate::accounts;
use crate::device::{self, DeviceArgs};
use crate::text::{self, size};

/// Show how much of a pool each user holds, and may hold
///
/// A user holds the applications that it owns, and the volatile regions that it has made. Root sees
/// every user, and another user only itself.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    /// Print one JSON object, with sizes in bytes
    ///
    /// It has the array `users`, and `default_limit`. A limit is a number of bytes, "none" or
    /// "share".
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (pool, _) = device::open(&args.device.path, false)?;
    let mut users = pool.users().map_err(explain).context("cannot list the users")?;
    let others = users.pop_if(|user| user.uid == EVERY_USER).map_or(NO_OWN_LIMIT, |all| all.limit);
    if args.json {
        let users = Value::from_iter(users.iter().map(json));
        let all = json!({ "users": users, "default_limit": limit_json(others) });
        return text::print(format!("{all:#}\n"));
    }
    let mut rows = vec![["USER", "PERSISTENT", "VOLATILE", "DRAINING", "LIMIT"].map(String::from)];
    for user in users {
        let [persistent, volatile, draining] =
            [user.persistent, user.capacity, user.draining].map(size);
        rows.push([
            accounts::user_name(user.uid),
            persistent,
            volatile,
            draining,
            limit(user.limit),
        ]);
    }
    text::print(format!("{}default limit: {}\n", text::columns(&rows), limit(others)))
}

fn limit(bytes: u64) -> String {
    match bytes {
        UNLIMITED => "none".into(),
        NO_OWN_LIMIT => "share".into(),
        _ => size(bytes),
    }
}

fn limit_json(bytes: u64) -> Value {
    if bytes < NO_OWN_LIMIT { bytes.into() } else { limit(bytes).into() }
}

fn json(user: &UserInfo) -> Value {
    json!({
        "uid": user.uid,
        "persistent": user.persistent,
        "volatile": user.capacity,
        "draining": user.draining,
        "limit": limit_json(user.limit),
    })
}
