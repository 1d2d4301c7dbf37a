//! Marks the unnamed objects that roots lead to.

use std::collections::{HashMap, HashSet};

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
    /// A bit for each 16 bytes of the store, by the KiB that they are in.
    marks: HashMap<u64, u64>,
    /// The first root that may lead to more objects than could be found.
    pub untyped_root: Option<&'t [u8]>,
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
                None => reach.mark(tx, root.object)?.is_none(),
            };
            if !is_known {
                reach.untyped_root.get_or_insert(name);
            }
        }
        Ok(reach)
    }

    /// The unnamed objects of the snapshot `tx` that are not marked.
    pub fn unreached(&self, tx: &ReadTx<'_>) -> impl Iterator<Item = Object> {
        let map = tx.map().expect("it is a snapshot");
        let unnamed = map.listed(Offset(0)).filter(|it| it.kind() == ObjectKind::User);
        unnamed.flat_map(move |allocation| map.objects(allocation)).filter(|object| {
            let (word, bit) = place_of(object);
            self.marks.get(&word).is_none_or(|marks| marks & bit == 0)
        })
    }

    /// Marks all that `root` leads to, and says whether it could look into all of that.
    fn follow(&mut self, tx: &ReadTx<'_>, family: &mut Family, root: RawRef) -> Result<bool> {
        let mut pending = Vec::new();
        let mut is_known = was_readable(self.object(tx, family, (root, Id::ROOT), &mut pending))?;
        while let Some(link) = pending.pop() {
            is_known &= was_readable(match family.types[link.ty].kind {
                Kind::Ref(ty) => self.object(tx, family, (link.target, ty), &mut pending),
                // What a `RawRef` leads to may hold anything.
                Kind::Scalar(_) => self.mark(tx, link.target).map(|size| size.is_none()),
                _ => self.collection(tx, family, link, &mut pending),
            })?;
        }
        Ok(is_known)
    }

    fn object(
        &mut self,
        tx: &ReadTx<'_>,
        Family { types, visited }: &mut Family,
        (object, ty): (RawRef, Id),
        pending: &mut Vec<Link>,
    ) -> Result<bool> {
        let Some(size) = self.mark(tx, object)? else { return Ok(true) };
        let is_its_size = size == types[ty].form.size;
        if is_its_size && has_links(types[ty].form) && memory::insert(visited, (object, ty))? {
            add_links(types, (ty, tx.load(object, ..)?), pending)?;
        }
        Ok(is_its_size)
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
        if self.mark(tx, handle.target)?.is_none()
            || !(is_leaf || memory::insert(visited, (handle.target, handle.ty))?)
        {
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
        let (word, bit) = place_of(&object);
        self.marks.try_reserve(1).map_err(|_| memory::exhausted(32 * self.marks.len()))?;
        *self.marks.entry(word).or_default() |= bit;
        Ok(Some(object.len as usize))
    }
}

fn place_of(object: &Object) -> (u64, u64) {
    (object.at.0 >> 10, 1 << (object.at.0 >> 4 & 63))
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
