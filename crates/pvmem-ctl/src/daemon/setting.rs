//! A setting of the kernel's that the daemon changes while it runs.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::system::{lock_beside, run_file};
use crate::text::replace_file;

pub const DEMOTION: &str = "/sys/kernel/mm/numa/demotion_enabled";

/// The last of a file's to be dropped, in any daemon, puts the old value back. A note of that value
/// lets a second duty, or the successor of a killed daemon, restore the same one.
pub struct Setting {
    file: PathBuf,
    note: PathBuf,
    old: String,
    /// Shared with all who need the new value.
    lock: File,
}

fn note(file: &Path) -> io::Result<PathBuf> {
    run_file(&format!("{}.before", file.file_name().unwrap_or_default().display()))
}

/// What `file` held before a daemon changed it, if it still holds that daemon's value.
fn noted(file: &Path, note: &Path) -> Option<String> {
    let note = fs::read_to_string(note).ok()?;
    let (set, old) = note.split_once('\n')?;
    (fs::read_to_string(file).ok()?.trim() == set).then(|| old.into())
}

impl Setting {
    /// `value` is spelled as the file shows it.
    pub fn change(file: impl Into<PathBuf>, value: &str) -> Result<Self> {
        let file = file.into();
        let changed = note(&file).and_then(|note| Self::change_with(&file, note, value));
        changed.with_context(|| format!("cannot set {} to {value}", file.display()))
    }

    fn change_with(file: &Path, note: PathBuf, value: &str) -> io::Result<Self> {
        let lock = lock_beside(&note)?;
        lock.lock_shared()?;
        let old = noted(file, &note).map_or_else(|| fs::read_to_string(file), Ok)?;
        replace_file(&note, &format!("{value}\n{old}"))?;
        fs::write(file, value)?;
        Ok(Self { file: file.into(), note, old, lock })
    }

    /// Keeps the new value past this process's end, until [`Setting::recover`] or another daemon.
    pub fn leave(self) {
        std::mem::forget(self);
    }

    /// Restores a setting that a daemon left changed, unless another needs it.
    pub fn recover(file: &str) {
        let file = PathBuf::from(file);
        if let Ok(note) = note(&file)
            && let Some(old) = noted(&file, &note)
            && let Ok(lock) = lock_beside(&note)
        {
            drop(Self { file, note, old, lock });
        }
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        _ = self.lock.unlock();
        if self.lock.try_lock().is_err() {
            return;
        }
        match fs::write(&self.file, &self.old) {
            Ok(()) => _ = fs::remove_file(&self.note),
            // The note stays, so that the next to change the setting restores it.
            Err(error) => {
                super::log(format_args!("warning: cannot restore {}: {error}", self.file.display()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_restored_only_when_its_last_user_has_gone() {
        let dir = tempfile::tempdir().unwrap();
        let [file, note] = ["setting", "note"].map(|name| dir.path().join(name));
        fs::write(&file, "false").unwrap();
        let [first, second] = [(); 2].map(|()| Setting::change_with(&file, note.clone(), "true"));
        drop(first.unwrap());
        assert_eq!(fs::read_to_string(&file).unwrap(), "true");
        drop(second.unwrap());
        assert_eq!(fs::read_to_string(&file).unwrap(), "false");
    }

    #[test]
    fn a_setting_that_could_not_be_restored_is_by_its_next_user() {
        let dir = tempfile::tempdir().unwrap();
        let [file, note] = ["setting", "note"].map(|name| dir.path().join(name));
        fs::write(&file, "false").unwrap();
        let mut refused = Setting::change_with(&file, note.clone(), "true").unwrap();
        refused.file = dir.path().into();
        drop(refused);
        drop(Setting::change_with(&file, note, "true").unwrap());
        assert_eq!(fs::read_to_string(&file).unwrap(), "false");
    }
}
