//! The objects that a collection is made of, found from its description and not from Rust's types.
//! Freeing, repacking, checking and printing all go through here.

use std::collections::HashSet;

use super::vec::buffer::Buffer;
use super::{btree_map, damaged, hash_map};
use crate::typed::description::{Description, Id, Kind, Link, Map, MapKey};
use crate::{RawRef, ReadTx, Ref, Result, memory};

/// One object of a collection.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// A header, a counter, a node or a bucket.
    Structure(RawRef),
    /// A vector's elements, and how many bytes of them are in use.
    Elements(RawRef, usize),
    Record(RawRef),
}

impl Part {
    pub fn id(self) -> RawRef {
        let (Self::Structure(id) | Self::Elements(id, _) | Self::Record(id)) = self;
        id
    }
}

/// What a walk has yet to do.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Header(RawRef),
    /// A tree's node, and the level that it must be on.
    Node(RawRef, Option<u8>),
    Link(hash_map::Link),
    Yield(Part),
}

/// Yields each part after those that it leads to, and a tree's records in order. It holds no borrow, so
/// the caller can free them as it goes. After an error it goes on with the part that caused it.
pub(crate) struct Parts<'d> {
    types: &'d Description,
    ty: Id,
    /// The last comes first.
    pending: Vec<Step>,
    /// Inner nodes or pages that damage has linked twice would make the walk endless.
    inner: HashSet<RawRef>,
}

impl<'d> Parts<'d> {
    pub fn new(types: &'d Description, handle: Link) -> Self {
        let pending = vec![Step::Header(handle.target)];
        Self { types, ty: handle.ty, pending, inner: HashSet::new() }
    }

    pub fn next(&mut self, tx: &ReadTx<'_>) -> Result<Option<Part>> {
        loop {
            let (id, step) = match self.pending.pop() {
                None => return Ok(None),
                Some(Step::Yield(part)) => return Ok(Some(part)),
                Some(step @ (Step::Header(id) | Step::Node(id, _))) => (id, step),
                Some(step @ Step::Link(link)) => (link.target, step),
            };
            self.pending.push(Step::Yield(Part::Structure(id)));
            let steps = self.steps_from(tx, step)?;
            let is_inner = steps.iter().any(|step| !matches!(step, Step::Yield(_)));
            if is_inner && !memory::insert(&mut self.inner, id)? {
                return Err(damaged("a part of a map is linked twice"));
            }
            self.pending.extend(steps.into_iter().rev());
        }
    }

    fn steps_from(&self, tx: &ReadTx<'_>, step: Step) -> Result<Vec<Step>> {
        match (step, self.map()) {
            (Step::Header(id), Some(map)) if map.is_ordered => btree_map::steps_from_header(tx, id),
            (Step::Header(id), Some(_)) => hash_map::steps_from_header(tx, id),
            (Step::Header(id), None) => {
                let Buffer { data, len, element, .. } = self.buffer(tx, id)?;
                let elements = Step::Yield(Part::Elements(data, len * element));
                Ok(Vec::from_iter((!data.is_null()).then_some(elements)))
            }
            (Step::Node(id, level), _) => self.geometry().steps_from_node(tx, id, level),
            (Step::Link(link), _) => hash_map::steps_from_link(tx, link),
            (Step::Yield(_), _) => Ok(Vec::new()),
        }
    }

    /// That of a vector or a string.
    pub(super) fn buffer(&self, tx: &ReadTx<'_>, header: RawRef) -> Result<Buffer> {
        match self.value_type().map_or(1, |element| self.types[element].form.size) {
            0 => Err(damaged("a vector's elements have no size")),
            size => Buffer::open(tx, Ref::from_raw(header), size),
        }
    }

    pub(super) fn map(&self) -> Option<Map> {
        if let Kind::Map(map) = self.types[self.ty].kind { Some(map) } else { None }
    }

    /// The type of the elements or of the values, unless it is a string.
    pub fn value_type(&self) -> Option<Id> {
        match self.types[self.ty].kind {
            Kind::Vec(value) | Kind::Map(Map { value, .. }) => Some(value),
            _ => None,
        }
    }

    /// The type of the keys, if it is a map and they have one size.
    pub fn key_type(&self) -> Option<Id> {
        if let MapKey::Fixed(key) = self.map()?.key { Some(key) } else { None }
    }

    pub(super) fn geometry(&self) -> btree_map::Geometry {
        let key = self.key_type().map(|key| self.types[key].form);
        btree_map::Geometry::new(key.map(|key| key.size), key.map_or(1, |key| key.align))
    }

    /// The bytes of the values that `part` holds, which start it, and those of a record's key.
    pub fn load<'t>(&self, tx: &'t ReadTx<'_>, part: Part) -> Result<(&'t [u8], &'t [u8])> {
        match (part, self.map()) {
            (Part::Elements(id, used), _) => Ok((tx.load(id, ..used)?, &[])),
            (Part::Record(id), Some(map)) => {
                let (size, key) = (self.types[map.value].form.size, self.key_type());
                let key = key.map(|key| self.types[key].form);
                let key_at = size.next_multiple_of(key.map_or(1, |key| key.align));
                let halves = tx.load(id, ..)?.split_at_checked(key_at);
                let halves = halves.filter(|it| key.is_none_or(|key| key.size == it.1.len()));
                let (value, key) =
                    halves.ok_or_else(|| damaged("a map's record has another size"))?;
                Ok((&value[..size], key))
            }
            _ => Ok((&[], &[])),
        }
    }

    /// Shows `visit` the collections in the values that `part` holds.
    pub(super) fn handles(
        &self,
        tx: &ReadTx<'_>,
        part: Part,
        visit: &mut dyn FnMut(Link) -> Result<()>,
    ) -> Result<()> {
        let Some(ty) = self.value_type().filter(|&ty| self.types[ty].form.owns) else {
            return Ok(());
        };
        self.types.links((ty, self.load(tx, part)?.0), |form| form.owns, visit)
    }
}
