//! `pvmemctl regions`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use pvmem_media::pool::uapi::{
    REGION_LOST, REGION_OPEN, REGION_SUSPECT, RegionInfo, UNNAMED_DELETED, UnnamedInfo,
};
use pvmem_media::pool::{AppPath, explain};
use serde_json::{Value, json};

use crate::accounts;
use crate::device::{self, AppArgs, Listed};
use crate::text::{self, size};

/// List the applications that you own or may read, and their persistent regions
///
/// An application's store is its region 0. Below them are the processes that hold regions with no
/// name, which are volatile or deleted: yours, or for root everyone's.
///
/// A region's STATE says that it is `open` in a process, `suspect` after an unsafe shutdown, or has
/// `lost-pages` on bad media. An application is `quarantined` if its records are damaged.
///
/// An application whose name is lost or unprintable is shown by its gUID in hexadecimal, which the
/// other commands accept in place of a name.
#[derive(clap::Args)]
pub struct Args {
    /// The pool, or one application in it
    #[arg(value_name = "DEVICE[:APP]", default_value = "/dev/pvmem0")]
    path: PathBuf,
    /// Print one JSON object, with sizes in bytes
    ///
    /// It has the arrays `applications` and `unnamed`.
    #[arg(long)]
    json: bool,
}

pub fn run(Args { path, json: as_json }: &Args) -> Result<()> {
    let (pool, mut apps, unnamed) = if AppPath::split(path).is_some() {
        let (pool, app) = AppArgs { path: path.clone() }.open(false)?;
        (pool, vec![app], Vec::new())
    } else {
        let (pool, _) = device::open(path, false)?;
        let apps = pool.guids().context("cannot list the applications")?;
        let unnamed = pool.unnamed_regions().map_err(explain);
        (pool, apps, unnamed.context("cannot list the regions with no name")?)
    };
    apps.sort_by_cached_key(device::label);
    let mut listed = Vec::new();
    for app in apps {
        listed.push((app, device::regions(&pool, &app)?));
    }
    text::print(match as_json {
        true => {
            let applications = Value::from_iter(listed.iter().map(json));
            let unnamed = Value::from_iter(unnamed.iter().map(unnamed_json));
            format!("{:#}\n", json!({ "applications": applications, "unnamed": unnamed }))
        }
        false if unnamed.is_empty() => table(&listed),
        false => format!("{}\n{}", table(&listed), unnamed_table(&unnamed)),
    })
}

pub fn json((app, regions): &Listed) -> Value {
    let region = |region: &RegionInfo| {
        json!({
            "vmaid": region.vmaid,
            "length": region.length,
            "allocated": region.allocated,
            "open": region.flags & REGION_OPEN != 0,
            "suspect": region.flags & REGION_SUSPECT != 0,
            "lost_pages": region.flags & REGION_LOST != 0,
        })
    };
    json!({
        "name": String::from_utf8_lossy(device::name(app)),
        "guid": app.guid.to_string(),
        "uid": app.uid,
        "gid": app.gid,
        "mode": format!("{:03o}", app.mode),
        "quota": (app.quota > 0).then_some(app.quota),
        "allocated": app.allocated,
        "quarantined": device::is_quarantined(app),
        "regions": Value::from_iter(regions.iter().map(region)),
    })
}

pub fn table(listed: &[Listed]) -> String {
    let titles = ["APP", "OWNER", "MODE", "QUOTA", "VMAID", "LENGTH", "ALLOCATED", "STATE"];
    let mut rows = vec![titles.map(String::from)];
    for (app, regions) in listed {
        let mut row = |vmaid: String, length: String, allocated: u64, state: &str| {
            let (owner, mode) = (format!("{}:{}", app.uid, app.gid), format!("{:03o}", app.mode));
            let quota = if app.quota > 0 { size(app.quota) } else { "-".into() };
            let label = device::label(app);
            rows.push([label, owner, mode, quota, vmaid, length, size(allocated), state.into()]);
        };
        if regions.is_empty() {
            let state = if device::is_quarantined(app) { "quarantined" } else { "" };
            row("-".into(), "-".into(), app.allocated, state);
        }
        for region in regions {
            let state = Vec::from_iter(device::states(region)).join(",");
            row(region.vmaid.to_string(), size(region.length), region.allocated, &state);
        }
    }
    text::columns(&rows)
}

fn kind(region: &UnnamedInfo) -> &'static str {
    if region.flags & UNNAMED_DELETED != 0 { "deleted" } else { "volatile" }
}

fn command(region: &UnnamedInfo) -> &[u8] {
    region.command.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn unnamed_json(region: &UnnamedInfo) -> Value {
    json!({
        "kind": kind(region),
        "uid": region.uid,
        "pid": (region.pid > 0).then_some(region.pid),
        "command": String::from_utf8_lossy(command(region)),
        "inode": region.inode,
        "length": region.length,
        "allocated": region.allocated,
    })
}

/// A row for each process and kind, since a heap is thousands of regions.
fn unnamed_table(unnamed: &[UnnamedInfo]) -> String {
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for region in unnamed {
        let total = totals.entry((kind(region), region.uid, region.pid, command(region)));
        let (count, allocated) = total.or_default();
        (*count, *allocated) = (*count + 1, *allocated + region.allocated);
    }
    let mut rows =
        vec![["KIND", "USER", "PID", "COMMAND", "REGIONS", "ALLOCATED"].map(String::from)];
    for ((kind, uid, pid, command), (count, allocated)) in totals {
        let pid = if pid > 0 { pid.to_string() } else { "-".into() };
        let (user, command) = (accounts::user_name(uid), command.escape_ascii().to_string());
        rows.push([kind.into(), user, pid, command, count.to_string(), size(allocated)]);
    }
    text::columns(&rows)
}
