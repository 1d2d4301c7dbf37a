//! Finds the unnamed objects that nothing in the store leads to.
//!
//! It marks all that the roots lead to by their descriptions. If that leaves any, it
//! [searches](super::search) the bytes that have no description for their references.

use std::collections::{HashMap, HashSet};

use super::objects::Objects;
use super::search;
use crate::collections::parts::Parts;
use crate::format::{Kind as ObjectKind, Offset};
use crate::names::roots;
use crate::space::Object;
use crate::typed::description::{Description, Id, Kind, Link};
use crate::typed::form::Form;
use crate::{ErrorKind, RawRef, ReadTx, Result, memory};

/// The objects that are reached in one snapshot.
#[derive(Default)]
pub(crate) struct Reach<'t> {
    marked: Objects,
    /// Those of them that have no description.
    untyped: Vec<RawRef>,
    unreached: Objects,
    /// The first root that may lead to more objects than could be found.
    pub untyped_root: Option<&'t [u8]>,
    /// The first root whose object is gone, or that leads to a collection which is.
    pub stale_root: Option<&'t [u8]>,
    has_met_stale: bool,
}

/// The roots that have one description.
struct Family {
    types: Description,
    /// The objects that were looked into, and as what.
    visited: HashSet<(RawRef, Id)>,
}

impl<'t> Reach<'t> {
    pub fn find(tx: &'t ReadTx<'_>) -> Result<Self> {
        let (mut reach, mut families) = (Self::default(), HashMap::new());
        for name in tx.list_roots("") {
            let name = name?;
            let Some(root) = roots::get(tx, name)? else { continue };
            let family = families.entry(root.description).or_insert_with(|| {
                let types = Description::parse(root.description)?;
                Some(Family { types, visited: HashSet::new() })
            });
            let is_known = match family {
                Some(family) => reach.follow(tx, family, root.object)?,
                None => reach.untyped(tx, root.object)?,
            };
            if !is_known {
                reach.untyped_root.get_or_insert(name);
            }
            if reach.has_met_stale || reach.mark(tx, root.object)?.is_none() {
                reach.stale_root.get_or_insert(name);
            }
        }
        let marked = std::mem::take(&mut reach.marked);
        let mut unmarked = unnamed_objects(tx).filter(|object| !marked.contains(object.at));
        unmarked.try_for_each(|object| reach.unreached.insert(object.at))?;
        search::strike_out(tx, std::mem::take(&mut reach.untyped), &mut reach.unreached)?;
        Ok(reach)
    }

    /// The unnamed objects of the snapshot `tx` that nothing leads to.
    pub fn unreached(&self, tx: &ReadTx<'_>) -> impl Iterator<Item = Object> {
        let all = unnamed_objects(tx).take_while(|_| !self.unreached.is_empty());
        all.filter(|object| self.unreached.contains(object.at))
    }

    /// Marks all that `root` leads to, and says whether it could look into all of that.
    fn follow(&mut self, tx: &ReadTx<'_>, family: &mut Family, root: RawRef) -> Result<bool> {
        let mut pending = Vec::new();
        let mut is_known = was_readable(self.object(tx, family, (root, Id::ROOT), &mut pending))?;
        while let Some(link) = pending.pop() {
            is_known &= was_readable(match family.types[link.ty].kind {
                Kind::Ref(ty) => self.object(tx, family, (link.target, ty), &mut pending),
                Kind::Scalar(_) => self.untyped(tx, link.target),
                _ => self.collection(tx, family, link, &mut pending),
            })?;
        }
        Ok(is_known)
    }

    /// Marks an object that may hold anything, and says whether it is absent.
    fn untyped(&mut self, tx: &ReadTx<'_>, object: RawRef) -> Result<bool> {
        let Some(_) = self.mark(tx, object)? else { return Ok(true) };
        memory::push(&mut self.untyped, object).map(|()| false)
    }

    fn object(
        &mut self,
        tx: &ReadTx<'_>,
        Family { types, visited }: &mut Family,
        (object, ty): (RawRef, Id),
        pending: &mut Vec<Link>,
    ) -> Result<bool> {
        let Some(size) = self.mark(tx, object)? else { return Ok(true) };
        if size != types[ty].form.size {
            return self.untyped(tx, object);
        }
        if has_links(types[ty].form) && memory::insert(visited, (object, ty))? {
            add_links(types, (ty, tx.load(object, ..)?), pending)?;
        }
        Ok(true)
    }

    fn collection(
        &mut self,
        tx: &ReadTx<'_>,
        Family { types, visited }: &mut Family,
        handle: Link,
        pending: &mut Vec<Link>,
    ) -> Result<bool> {
        let mut parts = Parts::new(types, handle);
        let [values, keys] = [parts.value_type(), parts.key_type()]
            .map(|ty| ty.filter(|&ty| has_links(types[ty].form)));
        // Seeing a string or a vector of plain values again costs less than remembering each.
        let is_leaf = values.is_none() && !matches!(types[handle.ty].kind, Kind::Map(_));
        let is_stale = self.mark(tx, handle.target)?.is_none();
        self.has_met_stale |= is_stale;
        if is_stale || !(is_leaf || memory::insert(visited, (handle.target, handle.ty))?) {
            return Ok(true);
        }
        while let Some(part) = parts.next(tx)? {
            self.mark(tx, part.id())?;
            if values.or(keys).is_some() {
                let (value, key) = parts.load(tx, part)?;
                let mut both = values.zip(Some(value)).into_iter().chain(keys.zip(Some(key)));
                both.try_for_each(|values| add_links(types, values, pending))?;
            }
        }
        Ok(true)
    }

    /// Marks `object` and returns its size, unless the reference is null or stale.
    fn mark(&mut self, tx: &ReadTx<'_>, object: RawRef) -> Result<Option<usize>> {
        let object = match tx.object(object.target()) {
            Err(error) if error.kind() == ErrorKind::BadRef => return Ok(None),
            object => object?,
        };
        self.marked.insert(object.at).map(|()| Some(object.len as usize))
    }
}

fn unnamed_objects(tx: &ReadTx<'_>) -> impl Iterator<Item = Object> {
    let map = tx.map().expect("it is a snapshot");
    let unnamed = map.listed(Offset(0)).filter(|it| it.kind() == ObjectKind::User);
    unnamed.flat_map(move |allocation| map.objects(allocation))
}

fn has_links(form: Form) -> bool {
    form.owns || form.refers
}

fn add_links(types: &Description, values: (Id, &[u8]), pending: &mut Vec<Link>) -> Result<()> {
    let mut add =
        |link: Link| if link.target.is_null() { Ok(()) } else { memory::push(pending, link) };
    types.links(values, has_links, &mut add)
}

/// Bytes that are not what the description says hide what they lead to, and fail nothing.
fn was_readable(outcome: Result<bool>) -> Result<bool> {
    use ErrorKind::{BadRef, Damaged, OutOfRange, WrongType};
    match outcome {
        Err(error) if matches!(error.kind(), BadRef | Damaged | OutOfRange | WrongType) => {
            Ok(false)
        }
        outcome => outcome,
    }
}
