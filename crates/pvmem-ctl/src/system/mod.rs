//! What the kernel shows of cgroups, processes, processors and memory, and lets root do to them.

pub mod cgroup;
pub mod process;
pub mod zones;

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Holds what must outlive a killed daemon, and not a reboot.
pub const RUN: &str = "/run/pvmem";

/// A file in [`RUN`], which is made if need be.
pub fn run_file(name: &str) -> io::Result<PathBuf> {
    if !fs::exists(RUN)? {
        fs::create_dir_all(RUN)?;
        fs::set_permissions(RUN, Permissions::from_mode(0o755))?;
    }
    Ok(Path::new(RUN).join(name))
}

/// Opens a lock beside `file`, which no other user can open and so hold.
pub fn lock_beside(file: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(file.with_added_extension("lock"))
}

/// The number that follows the word `name` in one of the kernel's reports, or 0.
pub fn field(text: &str, name: &str) -> u64 {
    let value = text.split_whitespace().skip_while(|&word| word != name).nth(1);
    value.and_then(|value| value.parse().ok()).unwrap_or(0)
}

/// The bytes of programs' pages on `node` that the kernel cannot just drop.
pub fn held_on(node: usize) -> u64 {
    // A node that loses its last memory goes offline.
    let report = fs::read_to_string(format!("/sys/devices/system/node/node{node}/meminfo"));
    let report = report.unwrap_or_default();
    ["Active(anon):", "Inactive(anon):", "Unevictable:"]
        .map(|it| field(&report, it) << 10)
        .iter()
        .sum()
}

/// The processors that are online.
pub fn processors() -> io::Result<Vec<usize>> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online")?;
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    Ok(list.trim().split(',').filter_map(range).flatten().collect())
}
