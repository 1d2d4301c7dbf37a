//! The state file, which `host status` shows and a restarted host starts from.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::qemu::Process;

#[derive(Deserialize, Serialize)]
pub struct State {
    pub running: bool,
    pub budget: u64,
    /// Neither held by a guest, nor kept for its minimum.
    pub free: u64,
    pub guests: Vec<Row>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Row {
    pub name: String,
    pub qmp: PathBuf,
    pub state: Condition,
    pub cause: Option<String>,
    pub min: u64,
    pub max: u64,
    pub demand: Option<u64>,
    pub target: Option<u64>,
    pub plugged: Option<u64>,
    pub held: u64,
    /// Its QEMU, when last seen.
    pub process: Option<Process>,
}

impl Row {
    /// For a guest that has been taken out of the file. It keeps what it holds while it runs.
    pub fn unlisted(self) -> Self {
        let cause = Some("it is running, and is no longer in the file".into());
        Self { state: Condition::Unreachable, cause, min: 0, demand: None, target: None, ..self }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Reporting,
    Silent,
    Overdue,
    #[default]
    Unreachable,
    Down,
}

impl Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl State {
    pub fn read(file: &Path) -> Result<Self> {
        let read = || -> Result<_> { Ok(serde_json::from_slice(&fs::read(file)?)?) };
        read().with_context(|| format!("cannot read {}", file.display()))
    }

    pub fn write(&self, file: &Path) -> Result<()> {
        crate::text::replace_file(file, &serde_json::to_string(self)?)
            .with_context(|| format!("cannot write {}", file.display()))
    }
}
