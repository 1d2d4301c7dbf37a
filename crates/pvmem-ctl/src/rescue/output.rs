//! The file that a region is copied to. It gets its name only once it is whole and durable.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use pvmem_media::pool::AppPath;
use pvmem_media::pool::uapi::POOL_MAGIC;
use tempfile::NamedTempFile;

use super::Source;

/// Dropping it leaves nothing behind.
pub struct Output<'a> {
    path: &'a Path,
    replace: bool,
    draft: NamedTempFile,
}

impl<'a> Output<'a> {
    /// Only if told to `replace` does it take the place of a file, and never of a pool.
    pub fn create(path: &'a Path, replace: bool, source: &Source) -> Result<Self> {
        let name = path.display();
        ensure!(
            AppPath::split(path).is_none(),
            "{name} is in a pool\nhelp: copy to a file; `pvmem backup` puts a store into a pool"
        );
        if let Ok(old) = path.symlink_metadata() {
            ensure!(old.is_file(), "{name} exists, and is no plain file\nhelp: name a new file");
            let pool = source.file.metadata()?;
            ensure!(
                (old.dev(), old.ino()) != (pool.dev(), pool.ino()) && !is_image(path),
                "{name} is the image of a pool\nhelp: name a new file"
            );
            ensure!(replace, exists(path));
        }
        let absolute = std::path::absolute(path)?;
        let draft = tempfile::Builder::new()
            .prefix("pvmem-rescue-")
            .suffix(".partial")
            .tempfile_in(absolute.parent().unwrap_or(&absolute));
        Ok(Self { path, replace, draft: draft.with_context(|| format!("cannot create {name}"))? })
    }

    /// Where to write.
    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    /// Makes it durable, under its name.
    pub fn finish(self) -> Result<()> {
        let Self { path, replace, draft } = self;
        let cannot = || format!("cannot write {}", path.display());
        draft.as_file().sync_all().with_context(cannot)?;
        let named = if replace { draft.persist(path) } else { draft.persist_noclobber(path) };
        let file = match named.map_err(|failure| failure.error) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(exists(path)),
            outcome => outcome.with_context(cannot)?,
        };
        pvmem_media::sync_name(&file, path).with_context(cannot)
    }
}

fn exists(path: &Path) -> anyhow::Error {
    anyhow!("{} exists\nhelp: `--force` replaces it", path.display())
}

/// The source may be a loop device, with this file behind it.
fn is_image(path: &Path) -> bool {
    let mut start = [0; POOL_MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start[..] == POOL_MAGIC[..]
}
