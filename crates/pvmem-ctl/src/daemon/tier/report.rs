//! What the duty tells `pvmemctl tier status`, through a file that anyone can read.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::daemon::Metrics;
use crate::system::RUN;
use crate::text::replace_file;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(tag = "by", rename_all = "snake_case")]
pub enum Tracking {
    #[default]
    None,
    Damon {
        cells: usize,
        interval_ns: u64,
        wait_ns: u64,
        cache_misses: bool,
    },
    Kernel {
        reason: String,
    },
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Report {
    pub pid: u32,
    pub tracking: Tracking,
    /// Bytes, since the daemon started. The kernel's own moves are not counted.
    pub promoted: u64,
    pub demoted_cold: u64,
    pub demoted_inactive: u64,
    pub groups: Vec<Group>,
    /// Whether `fast` keeps pages out of fast memory that is free.
    #[serde(default)]
    pub is_limited: bool,
    /// Why the duty cannot do its job now.
    pub fault: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Group {
    pub cgroup: String,
    /// The bytes of heap that are in use, if it is being sampled.
    pub hot: Option<u64>,
    pub fast_access_ratio: Option<f64>,
}

fn file() -> PathBuf {
    Path::new(RUN).join("tier.json")
}

impl Report {
    /// None unless the daemon that wrote it is running.
    pub fn read() -> Result<Option<Self>> {
        let report: Self = match fs::read(file()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => (bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)))
                .with_context(|| format!("cannot read {}", file().display()))?,
        };
        Ok(Path::new(&format!("/proc/{}", report.pid)).exists().then_some(report))
    }

    pub(super) fn write(&self) -> Result<()> {
        replace_file(&file(), &serde_json::to_string(self)?)
            .with_context(|| format!("cannot write {}", file().display()))
    }

    pub(super) fn remove() {
        _ = fs::remove_file(file());
    }

    pub(super) fn metrics(&self, out: &mut Metrics) {
        for (kind, bytes) in [
            ("promoted", self.promoted),
            ("demoted_cold", self.demoted_cold),
            ("demoted_inactive", self.demoted_inactive),
        ] {
            out.counter("tier_moved_bytes_total", "Moved between tiers.", &[("kind", kind)], bytes);
        }
        for Group { cgroup, hot, fast_access_ratio } in &self.groups {
            let labels = [("cgroup", cgroup.as_str())];
            if let Some(hot) = hot {
                out.gauge("tier_hot_bytes", "Heap that is in use.", &labels, hot);
            }
            if let Some(share) = fast_access_ratio {
                out.gauge(
                    "tier_fast_access_ratio",
                    "Heap accesses in fast memory.",
                    &labels,
                    share,
                );
            }
        }
    }
}
