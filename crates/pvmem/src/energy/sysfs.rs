//! Reading sysfs, where a device is a directory and each attribute a file of one line.

use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::{Error, ErrorKind, Result};

/// The entries of `dir`, in order. A class that the kernel lacks has none.
pub(super) fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed = dir.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = match listed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(|error| unreadable(dir, error))?,
    };
    paths.sort();
    Ok(paths)
}

pub(super) fn read<T: FromStr>(device: &Path, attribute: &str) -> Result<T> {
    let path = device.join(attribute);
    let text = std::fs::read_to_string(&path).map_err(|error| unreadable(&path, error))?;
    let text = text.trim();
    text.parse().map_err(|_| {
        Error::new(ErrorKind::Io, format!("{} holds {text:?}, not a number", path.display()))
    })
}

/// Whether the attribute is there, and reads `value`.
pub(super) fn is(device: &Path, attribute: &str, value: &str) -> bool {
    read::<String>(device, attribute).is_ok_and(|text| text == value)
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    let kind = cause.kind();
    let error = Error::cannot(format_args!("read {}", path.display()), cause);
    match kind {
        io::ErrorKind::PermissionDenied => {
            error.with_help("have root make it readable, or choose the model as the meter")
        }
        _ => error,
    }
}

pub(super) fn absent(what: &str, dir: &Path) -> Error {
    Error::new(ErrorKind::Unsupported, format!("there is no {what} in {}", dir.display()))
        .with_help("choose the model as the meter, which works on any machine")
}

/// A sysfs of a test's own.
#[cfg(test)]
pub(super) struct Tree(pub tempfile::TempDir);

#[cfg(test)]
impl Tree {
    pub(super) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Writes `attributes`, given as `name=value` with commas between, in `class/DEVICE`.
    pub(super) fn set(&self, device: &str, attributes: &str) {
        let device = self.0.path().join("class").join(device);
        std::fs::create_dir_all(&device).unwrap();
        for (name, value) in attributes.split(", ").map(|pair| pair.split_once('=').unwrap()) {
            std::fs::write(device.join(name), format!("{value}\n")).unwrap();
        }
    }
}
