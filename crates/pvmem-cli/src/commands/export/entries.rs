//! The tree that a store holds: its objects and the records of the tree's table, merged in order.

use pvmem::{ErrorKind, Metadata, ReadTx, Result};

use crate::progress::Tally;
use crate::tree::{self, Attributes, Kind, Record, Stamp, Strays};

/// One thing to write.
pub enum Entry<'t> {
    /// An object and its bytes. It has attributes if it is as it was imported.
    File(Metadata, &'t [u8], Option<Attributes>),
    /// A symbolic link to this.
    Link(&'t [u8], Attributes),
    /// A directory. All that it holds follows it at once.
    Directory(Attributes),
}

/// What is being exported.
#[derive(Clone, Copy)]
pub struct Source<'t, 's> {
    /// One state of the store.
    pub tx: &'t ReadTx<'s>,
    /// What the names start with, which the paths do not.
    pub prefix: &'t [u8],
    /// Told of all that is left out.
    pub tally: &'t Tally,
}

impl<'t> Source<'t, '_> {
    /// Passes `write` each sound entry whose path is safe, and reports the others. The top directory
    /// has an empty path. No path leads through a link that was passed before.
    pub fn each(self, mut write: impl FnMut(&'t [u8], Entry<'t>) -> Result<()>) -> Result<()> {
        let Self { tx, prefix, tally } = self;
        let report = |error| {
            tally.fail_for(format_args!(
                "cannot export modes, times, links and directories: {error}"
            ))
        };
        let records = tree::list(tx, prefix).map_err(report).into_iter().flatten();
        let mut records = records.filter_map(|record| record.map_err(report).ok()).peekable();
        let mut strays = None;
        for name in tx.list(prefix).past_damage() {
            let name = match name {
                Err(hidden) if hidden.kind() == ErrorKind::Damaged => {
                    tally.fail_for(hidden);
                    continue;
                }
                name => name?,
            };
            let mut own = None;
            while let Some((key, record)) = records.next_if(|(key, _)| *key <= name) {
                own = Some(record).filter(|_| key == name);
                self.pass_record(key, record, &mut write)?;
            }
            let Some(path) = self.path(name) else { continue };
            match tx.metadata(name).and_then(|object| Ok(object.zip(tx.get(name)?))) {
                Ok(Some((object, data))) => {
                    let attributes = self.attributes(&object, own, &mut strays);
                    write(path, Entry::File(object, data, attributes))?;
                }
                Ok(None) => tally.fail(name, "it is listed but cannot be found"),
                Err(why) => tally.fail(name, why),
            }
        }
        records.try_for_each(|(key, record)| self.pass_record(key, record, &mut write))
    }

    /// An object that a program has renamed finds its record among the strays.
    fn attributes(
        self,
        object: &Metadata,
        own: Option<Record<'_>>,
        strays: &mut Option<Strays>,
    ) -> Option<Attributes> {
        match own {
            Some(record) if record.describes(object) => Some(record.attributes),
            _ => {
                // Damage that matters to this export is reported where the walk meets it.
                let strays =
                    strays.get_or_insert_with(|| tree::strays(self.tx).unwrap_or_default());
                *strays.get(&Stamp::of(object))?
            }
        }
    }

    /// Passes on a link or a directory, unless an object has taken its place.
    fn pass_record(
        self,
        key: &'t [u8],
        Record { kind, attributes }: Record<'t>,
        write: &mut impl FnMut(&'t [u8], Entry<'t>) -> Result<()>,
    ) -> Result<()> {
        let (name, entry, counts) = match kind {
            Kind::File(..) => return Ok(()),
            Kind::Directory if key == self.prefix => {
                return write(&[], Entry::Directory(attributes));
            }
            Kind::Link(target) => {
                (key, Entry::Link(target, attributes), tree::is_link(self.tx, key))
            }
            Kind::Directory => {
                let above = tree::ancestors(key).filter(|name| name.len() >= self.prefix.len());
                let object = above.filter_map(|name| self.tx.metadata(name).transpose()).next();
                let is_free = object.transpose().map(|object| object.is_none());
                (&key[..key.len() - 1], Entry::Directory(attributes), is_free)
            }
        };
        match counts {
            Ok(true) => self.path(name).map_or(Ok(()), |path| write(path, entry))?,
            Ok(false) => {}
            Err(why) => self.tally.fail(name, why),
        }
        Ok(())
    }

    /// The path for `name`, unless that is unsafe, which it reports.
    fn path(self, name: &'t [u8]) -> Option<&'t [u8]> {
        let path = &name[self.prefix.len()..];
        flaw(path).inspect(|why| self.tally.fail(name, why)).is_none().then_some(path)
    }
}

/// Why `name`, as a path, would leave the directory or be the same file as another name.
fn flaw(name: &[u8]) -> Option<&'static str> {
    if name.starts_with(b"/") {
        return Some("its name is an absolute path");
    }
    if name.contains(&0) {
        return Some("its name holds a NUL");
    }
    name.split(|&byte| byte == b'/').find_map(|part| match part {
        b"" => Some("its name has an empty component"),
        b"." => Some("its name has a `.` component"),
        b".." => Some("its name has a `..` component"),
        _ => None,
    })
}
