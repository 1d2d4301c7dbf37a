//! What a tree of files has besides its bytes: modes, owners, times, links and directories.
//!
//! One table holds a record of each entry. A file's or a link's key is its name. A directory's has a
//! slash after that, so it comes just before all that the directory holds.
//!
//! Programs change objects and know nothing of the table, so the objects always win. A file's record
//! counts only for the state of the object that it was made for, under whatever name that has now.
//! A link or a directory counts only while no object needs its place.

mod prefix;
mod record;

use std::collections::{HashMap, HashSet};
use std::ops::Bound::{Excluded, Included, Unbounded};

pub use prefix::{Prefix, name_of};
use pvmem::{Error, ErrorKind, ReadTx, Result, Table, Tx};
use record::Stored;
pub use record::{Attributes, Kind, Origin, Record, Stamp};

use crate::report::quoted;

/// The table's name.
pub const TABLE: &str = "pvmem/tree";

const RECORDS: Table<[u8], Stored<'static>> = Table::new(TABLE);

/// The key of the directory `name`, which the names in it start with. The top has an empty name.
pub fn directory_key(name: &[u8]) -> Vec<u8> {
    if name.is_empty() { Vec::new() } else { [name, b"/"].concat() }
}

/// The names of the directories above `name`, from the top down, but for the top itself.
pub fn ancestors(name: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (1..name.len()).filter(|&at| name[at] == b'/').map(|at| &name[..at])
}

fn decode<'t>(key: &[u8], stored: Stored<'t>) -> Result<Record<'t>> {
    Record::decode(key, stored).ok_or_else(|| {
        let cause = format!("the table {TABLE} has a malformed record for {}", quoted(key));
        Error::new(ErrorKind::Damaged, cause)
    })
}

/// The record under `key`, whether or not it still counts.
pub fn get<'t>(tx: &'t ReadTx<'_>, key: &[u8]) -> Result<Option<Record<'t>>> {
    Ok(RECORDS.get(tx, key)?.and_then(|stored| Record::decode(key, stored)))
}

/// The records whose keys start with `prefix`, in order.
pub fn list<'t>(
    tx: &'t ReadTx<'_>,
    prefix: &[u8],
) -> Result<impl Iterator<Item = Result<(&'t [u8], Record<'t>)>> + use<'t>> {
    let pairs = RECORDS.prefix(tx, prefix)?;
    Ok(pairs.map(|pair| pair.and_then(|(key, stored)| Ok((key, decode(key, stored)?)))))
}

/// Stores a record, unless it is there.
pub fn set(tx: &mut Tx<'_>, key: &[u8], record: Record<'_>) -> Result<()> {
    if get(tx, key)? == Some(record) {
        return Ok(());
    }
    record.encode(|stored| RECORDS.insert(tx, key, stored))
}

/// Removes the record of the file or the link `name`, if there is one.
pub fn forget(tx: &mut Tx<'_>, name: &[u8]) -> Result<()> {
    // An object can have such a name, but the key is a directory's.
    if name.ends_with(b"/") { Ok(()) } else { RECORDS.remove(tx, name).map(drop) }
}

/// Whether an object, a link or a directory starts with `prefix`.
pub fn has_any(tx: &ReadTx<'_>, prefix: &[u8]) -> Result<bool> {
    let is_file = |pair: &Result<_>| matches!(pair, Ok((_, Record { kind: Kind::File(..), .. })));
    Ok(tx.list(prefix).next().transpose()?.is_some()
        || list(tx, prefix)?.find(|pair| !is_file(pair)).transpose()?.is_some())
}

/// Whether `name` is a symbolic link.
pub fn is_link(tx: &ReadTx<'_>, name: &[u8]) -> Result<bool> {
    Ok(get(tx, name)?.is_some_and(|record| matches!(record.kind, Kind::Link(_)))
        && tx.metadata(name)?.is_none()
        && !has_any(tx, &directory_key(name))?)
}

/// Whether `name` is an object or a link.
pub fn exists(tx: &ReadTx<'_>, name: &[u8]) -> Result<bool> {
    Ok(tx.metadata(name)?.is_some() || is_link(tx, name)?)
}

/// Removes the object or the link `name`.
pub fn remove(tx: &mut Tx<'_>, name: &[u8]) -> Result<()> {
    tx.delete(name)?;
    forget(tx, name)
}

/// Renames the object or the link `from`, and replaces any that is named `to`.
pub fn rename(tx: &mut Tx<'_>, from: &[u8], to: &[u8]) -> Result<()> {
    let object = tx.metadata(from)?;
    let record = get(tx, from)?.filter(|it| object.as_ref().is_none_or(|of| it.describes(of)));
    let moved = record.map(|it| it.encode(|(a, b, c, d, e, rest)| (a, b, c, d, e, rest.to_vec())));
    match object {
        Some(_) => tx.rename(from, to)?,
        None => _ = tx.delete(to)?,
    }
    forget(tx, from)?;
    forget(tx, to)?;
    match moved.filter(|_| !to.ends_with(b"/")) {
        Some((a, b, c, d, e, rest)) => RECORDS.insert(tx, to, (a, b, c, d, e, &rest)),
        None => Ok(()),
    }
}

/// Removes the objects and the records that start with `prefix`, but for those in `kept`.
pub fn remove_all(tx: &mut Tx<'_>, prefix: &[u8], kept: &HashSet<Vec<u8>>) -> Result<()> {
    let mut sweep = Sweep::new(prefix);
    while sweep.step(tx, kept)? {}
    Ok(())
}

/// As [`remove_all`], in steps that may each have a transaction of their own.
pub struct Sweep<'p> {
    prefix: &'p [u8],
    /// The last object and the last record that it has removed.
    last: [Option<Vec<u8>>; 2],
}

impl<'p> Sweep<'p> {
    const STEP: usize = 4096;

    /// Starts at the first name.
    pub fn new(prefix: &'p [u8]) -> Self {
        Self { prefix, last: [None, None] }
    }

    /// Says whether there may be more.
    pub fn step(&mut self, tx: &mut Tx<'_>, kept: &HashSet<Vec<u8>>) -> Result<bool> {
        let unwanted = |names: &mut dyn Iterator<Item = Result<&[u8]>>| {
            let names =
                names.take_while(|it| it.as_ref().map_or(true, |it| it.starts_with(self.prefix)));
            let names = names.filter(|it| !it.as_ref().is_ok_and(|&it| kept.contains(it)));
            names.take(Self::STEP).map(|it| it.map(<[u8]>::to_vec)).collect::<Result<Vec<_>>>()
        };
        let [object, key] = &self.last;
        let mut objects =
            unwanted(&mut tx.list_from(self.prefix, object.as_deref().unwrap_or_default()))?;
        // The objects go first, so that an interruption leaves none without its directory's mode.
        if objects.is_empty() {
            let from = key.as_deref().map_or(Included(self.prefix), Excluded);
            let records = RECORDS.raw().range(tx, (from, Unbounded))?;
            let mut keys = unwanted(&mut records.map(|pair| Ok(pair?.0)))?;
            keys.iter().try_for_each(|key| RECORDS.remove(tx, key).map(drop))?;
            self.last[1] = keys.pop();
            return Ok(self.last[1].is_some());
        }
        objects.iter().try_for_each(|name| tx.delete(name).map(drop))?;
        self.last[0] = objects.pop();
        Ok(true)
    }
}

/// The attributes of files whose objects a program has renamed, changed or deleted. A stamp that
/// several share tells nothing, and has none.
pub type Strays = HashMap<Stamp, Option<Attributes>>;

fn each_stray<'t>(
    tx: &'t ReadTx<'_>,
    mut see: impl FnMut(&'t [u8], Stamp, Attributes),
) -> Result<()> {
    list(tx, &[])?.try_for_each(|pair| {
        let (key, record) = pair?;
        if let Kind::File(stamp, _) = record.kind
            && !tx.metadata(key)?.is_some_and(|object| record.describes(&object))
        {
            see(key, stamp, record.attributes);
        }
        Ok(())
    })
}

/// Reads all of the table.
pub fn strays(tx: &ReadTx<'_>) -> Result<Strays> {
    let mut strays = Strays::new();
    each_stray(tx, |_, stamp, attributes| {
        strays.entry(stamp).and_modify(|it| *it = None).or_insert(Some(attributes));
    })?;
    Ok(strays)
}

/// Removes the records of files that are gone, since their keys are names that were removed.
pub fn tidy(tx: &mut Tx<'_>) -> Result<()> {
    let mut gone = HashMap::<_, Vec<_>>::new();
    each_stray(tx, |key, stamp, _| gone.entry(stamp).or_default().push(key.to_vec()))?;
    if !gone.is_empty() {
        for name in tx.list("") {
            tx.metadata(name?)?.map(|renamed| gone.remove(&Stamp::of(&renamed)));
        }
    }
    gone.values().flatten().try_for_each(|key| forget(tx, key))
}
