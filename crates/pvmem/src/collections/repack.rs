//! Gives a collection's space back. Objects never move, so a slab that keeps one survivor cannot be
//! returned. This copies every survivor into slabs that it fills, and then frees all the old objects.

use std::collections::{BTreeMap, HashSet};

use super::parts::{Part, Parts};
use super::{btree_map, hash_map};
use crate::format::class::{Class, MAX_SMALL};
use crate::format::{Kind, Offset, SLAB};
use crate::typed::derive::overwrite;
use crate::typed::description::{Description, Id, Link};
use crate::typed::form;
use crate::{Error, ErrorKind, Persist, RawRef, Result, Tx, memory};

/// Rebuilds `collection` around its header, and all that it owns in new objects.
pub(super) fn repack<C: Persist>(tx: &mut Tx<'_>, collection: C) -> Result<()> {
    let (types, top) = (Description::of::<C>(), Link::new(Id::ROOT, &form::encode(&collection)));
    tx.operation(|tx| rebuild_all(tx, &types, top))
}

fn rebuild_all(tx: &mut Tx<'_>, types: &Description, top: Link) -> Result<()> {
    let packer = Packer::plan(tx, types, top)?;
    let mut work = Repack { types, packer, pending: vec![top], old: Vec::new() };
    while let Some(handle) = work.pending.pop() {
        work.rebuild(tx, handle)?;
    }
    work.old.into_iter().try_for_each(|object| tx.free(object))
}

struct Repack<'d> {
    types: &'d Description,
    packer: Packer,
    /// The collections whose header is in its final place, and still leads to the old parts.
    pending: Vec<Link>,
    old: Vec<RawRef>,
}

impl Repack<'_> {
    fn rebuild(&mut self, tx: &mut Tx<'_>, handle: Link) -> Result<()> {
        let (mut parts, header, mut records) =
            (Parts::new(self.types, handle), handle.target, Vec::new());
        while let Some(part) = parts.next(tx)? {
            match part {
                Part::Structure(id) if id == header => {}
                Part::Structure(id) => memory::push(&mut self.old, id)?,
                Part::Record(id) => {
                    let record = self.copy(tx, id, tx.size_of(id)?)?;
                    self.move_handles(tx, &parts, Part::Record(record))?;
                    memory::push(&mut records, record)?;
                }
                Part::Elements(id, used) => {
                    let buffer = parts.buffer(tx, header)?;
                    let data = match used as u64 {
                        1..=MAX_SMALL => self.copy(tx, id, used)?,
                        // An extent shares no slab, so it moves only to lose its spare room.
                        _ => buffer.shrink(tx)?.data,
                    };
                    buffer.set_data(tx, data)?;
                    if used > 0 {
                        self.move_handles(tx, &parts, Part::Elements(data, used))?;
                    }
                }
            }
        }
        match parts.map() {
            None => Ok(()),
            Some(map) if map.is_ordered => {
                btree_map::build(tx, &mut self.packer, (header, &parts), &records)
            }
            Some(_) => hash_map::build(tx, (header, &parts), &records),
        }
    }

    /// Gives each collection in the new `part` a new header.
    fn move_handles(&mut self, tx: &mut Tx<'_>, parts: &Parts<'_>, part: Part) -> Result<()> {
        let first = self.pending.len();
        parts.handles(tx, part, &mut |handle| memory::push(&mut self.pending, handle))?;
        for index in first..self.pending.len() {
            let Link { offset, target, .. } = self.pending[index];
            let header = self.copy(tx, target, tx.size_of(target)?)?;
            overwrite(tx, part.id(), offset, &header)?;
            self.pending[index].target = header;
        }
        Ok(())
    }

    /// Replaces `object` with its first `len` bytes.
    fn copy(&mut self, tx: &mut Tx<'_>, object: RawRef, len: usize) -> Result<RawRef> {
        let bytes = memory::concat(&[tx.load(object, ..len)?])?;
        memory::push(&mut self.old, object)?;
        self.packer.alloc(tx, &bytes)
    }
}

/// Chooses between free slots and new slabs. Free slots lie low in the store, which lets the file get
/// shorter. But the old objects around them are about to go, so they suit only if those are few.
pub(super) struct Packer {
    /// For each size class, how many more objects go to new slabs.
    quotas: BTreeMap<usize, u64>,
}

impl Packer {
    /// Looks at every object that `top` owns, and has the heap find the free slots beside them.
    fn plan(tx: &mut Tx<'_>, types: &Description, top: Link) -> Result<Self> {
        let mut classes: BTreeMap<usize, (Class, u64, HashSet<Offset>)> = BTreeMap::new();
        let (mut pending, mut headers) = (vec![top], HashSet::new());
        while let Some(handle) = pending.pop() {
            if !memory::insert(&mut headers, handle.target)? {
                let message = "cannot repack a collection that holds the same collection twice";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            let mut parts = Parts::new(types, handle);
            while let Some(part) = parts.next(tx)? {
                parts.handles(tx, part, &mut |handle| memory::push(&mut pending, handle))?;
                let (target, object) = (part.id().target(), tx.object(part.id().target())?);
                if object.is_small() && tx.is_committed(target)? {
                    tx.engine().space.prepare_to_free(&object)?;
                    let class = Class::for_new(Kind::User, object.len);
                    let (_, count, slabs) =
                        classes.entry(class.index()).or_insert_with(|| (class, 0, HashSet::new()));
                    *count += 1;
                    memory::insert(slabs, object.at.round_down(SLAB))?;
                }
            }
        }
        let quotas = classes.into_iter().map(|(index, (class, count, slabs))| {
            let is_sparse = count * 3 <= slabs.len() as u64 * class.slots();
            (index, if is_sparse { 0 } else { count - count % class.slots() })
        });
        Ok(Self { quotas: quotas.collect() })
    }

    pub fn alloc(&mut self, tx: &mut Tx<'_>, bytes: &[u8]) -> Result<RawRef> {
        if let len @ ..=MAX_SMALL = bytes.len() as u64
            && let class = Class::for_new(Kind::User, len)
            && let Some(quota @ 1..) = self.quotas.get_mut(&class.index())
        {
            *quota = match tx.session()?.open_slab(class) {
                // Free slots may still do.
                Err(error) if error.kind() == ErrorKind::Full => 0,
                outcome => outcome.map(|()| *quota - 1)?,
            };
        }
        tx.alloc_from(bytes)
    }
}
