//! Puts the entries of a directory or an archive in the store, each in place of whatever had its name.

use std::collections::HashSet;

use pvmem::{Error, ErrorKind, ReadTx, Result, Store, Tx};

use super::Args;
use crate::progress::Tally;
use crate::report::{self, quoted};
use crate::store;
use crate::tree::{self, Attributes, Kind, Origin, Record, Stamp, Sweep};

/// The state of one import.
pub struct Writer<'a> {
    args: &'a Args,
    /// The keys that the source has. They are gathered only for `--delete`, and for an archive,
    /// which can hold both `a` and `a/b` and must not lose either.
    seen: HashSet<Vec<u8>>,
    /// The latest directory that is known to have nothing in its place, or in that of one above it.
    clear: Vec<u8>,
}

impl<'a> Writer<'a> {
    /// Fails if the prefix cannot be a directory, since the source says nothing of what is there.
    pub fn new(args: &'a Args, store: &Store) -> Result<Self> {
        let now = store.snapshot()?;
        for name in tree::ancestors(&args.prefix) {
            if tree::exists(&now, name)? {
                let (path, name) = (store.path().display(), quoted(name));
                let cause = format!("{name} in {path} is a file or a link, not a directory");
                return Err(Error::new(ErrorKind::Exists, cause)
                    .with_help("give another `--prefix`, or remove it with `pvmem rm`"));
            }
        }
        Ok(Self { args, seen: HashSet::new(), clear: Vec::new() })
    }

    /// Notes that the source has `key`, and that the store's entry is up to date.
    pub fn keep(&mut self, key: Vec<u8>) {
        if self.args.delete || self.args.tar {
            self.seen.insert(key);
        }
    }

    /// Follows the put of a file's bytes. `mode` is for the object itself.
    pub fn file(
        &mut self,
        tx: &mut Tx<'_>,
        name: Vec<u8>,
        (attributes, mode): (Attributes, u32),
        origin: Option<Origin>,
    ) -> Result<()> {
        tx.set_mode(&name, Some(mode))?;
        let object = tx.metadata(&name)?.expect("it has just been given a mode");
        self.leaf(tx, name, Record { kind: Kind::File(Stamp::of(&object), origin), attributes })
    }

    /// Stores a symbolic link.
    pub fn link(
        &mut self,
        tx: &mut Tx<'_>,
        name: Vec<u8>,
        to: &[u8],
        attributes: Attributes,
    ) -> Result<()> {
        tx.delete(&name)?;
        self.leaf(tx, name, Record { kind: Kind::Link(to), attributes })
    }

    /// Stores a directory.
    pub fn directory(
        &mut self,
        tx: &mut Tx<'_>,
        name: &[u8],
        attributes: Attributes,
    ) -> Result<()> {
        let key = tree::directory_key(name);
        self.clear_above(tx, &key)?;
        tree::set(tx, &key, Record { kind: Kind::Directory, attributes })?;
        self.keep(key);
        Ok(())
    }

    fn leaf(&mut self, tx: &mut Tx<'_>, name: Vec<u8>, record: Record<'_>) -> Result<()> {
        self.clear_above(tx, &name)?;
        tree::remove_all(tx, &tree::directory_key(&name), &self.seen)?;
        tree::set(tx, &name, record)?;
        self.keep(name);
        Ok(())
    }

    /// Removes the files and links that are where the directories above `key` must be.
    fn clear_above(&mut self, tx: &mut Tx<'_>, key: &[u8]) -> Result<()> {
        for name in tree::ancestors(key) {
            if !self.clear.starts_with(&key[..=name.len()]) && !self.seen.contains(name) {
                tree::remove(tx, name)?;
            }
        }
        key.clone_into(&mut self.clear);
        Ok(())
    }

    /// Carries out `--delete`, closes the store and reports.
    pub fn finish(self, store: Store, tally: Tally) -> Result<()> {
        if self.args.delete && tally.has_failed() {
            let warn = || report::warning("nothing was deleted, since the import is incomplete");
            tally.bar.suspend(warn);
        } else if self.args.delete {
            let mut sweep = Sweep::new(&self.args.prefix);
            while store::commit(&store, |tx| sweep.step(tx, &self.seen))? {}
        }
        tally.bar.suspend(|| store::close(store));
        tally.finish()
    }
}

/// The object `name`, if it could equal a file of `size` bytes. A damaged one counts as different,
/// so that importing repairs it.
pub fn stored<'t>(tx: &'t ReadTx<'_>, name: &[u8], size: u64) -> Result<Option<&'t [u8]>> {
    let same_size = tx.metadata(name)?.is_some_and(|metadata| metadata.size == size);
    Ok(if same_size { tx.get(name).ok().flatten() } else { None })
}

/// Leaves an equal object alone, so that a second import takes no space and changes no version.
pub fn put_if_changed(tx: &mut Tx<'_>, name: &[u8], data: &[u8]) -> Result<()> {
    if stored(tx, name, data.len() as u64)? == Some(data) { Ok(()) } else { tx.put(name, data) }
}
