//! A root's value as a stream of events, in the shape of JSON that `pvmem show --help` defines. It keeps a
//! stack of its own, so a list of any length fits, and it shows no object twice, so it ends.

use std::collections::HashSet;
use std::slice::ChunksExact;

use crate::collections::parts::{Part, Parts};
use crate::error::quoted;
use crate::names::roots;
use crate::typed::cast::{self, text};
use crate::typed::description::{Description, Id, Kind, Link, Map, MapKey, Member, Scalar};
use crate::typed::form::decode;
use crate::{Error, ErrorKind, RawRef, ReadTx, Result, memory};

/// One token of a value.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "they are JSON's")]
pub enum Event<'a> {
    Null,
    Bool(bool),
    Unsigned(u128),
    Signed(i128),
    F32(f32),
    F64(f64),
    Text(&'a str),
    /// The name of the value that follows.
    Key(&'a str),
    StartArray,
    EndArray,
    StartObject,
    EndObject,
}

/// Shows `emit` the value of the root `name`, and all that it leads to.
pub fn walk_root(
    tx: &ReadTx<'_>,
    name: &[u8],
    emit: &mut dyn FnMut(Event<'_>) -> Result<()>,
) -> Result<()> {
    let named = quoted(name);
    let absent = || Error::of_store(ErrorKind::NotFound, format!("has no root named {named}"));
    let root = roots::get(tx, name)?.ok_or_else(absent)?;
    let Some(types) = &Description::parse(root.description) else {
        let message = format!("the root {named} has no description of its type");
        return Err(Error::new(ErrorKind::WrongType, message)
            .with_help("a Rust program adds one when it next calls `Tx::root`"));
    };
    let (root, pending, seen) = (root.object, Vec::new(), HashSet::new());
    let mut walk = Walk { tx, types, emit, root, pending, seen };
    walk.object(root, Id::ROOT)?;
    while let Some(step) = walk.pending.pop() {
        walk.take(step)?;
    }
    Ok(())
}

enum Step<'a> {
    Emit(Event<'a>),
    Value(Id, &'a [u8]),
    Elements(Id, ChunksExact<'a, u8>),
    Bytes(&'a [u8]),
    Pairs(Map, Box<Parts<'a>>),
}

struct Walk<'a, 's> {
    tx: &'a ReadTx<'s>,
    types: &'a Description,
    emit: &'a mut dyn FnMut(Event<'_>) -> Result<()>,
    root: RawRef,
    /// The last comes first.
    pending: Vec<Step<'a>>,
    seen: HashSet<RawRef>,
}

impl<'a> Walk<'a, '_> {
    fn take(&mut self, step: Step<'a>) -> Result<()> {
        match step {
            Step::Emit(event) => (self.emit)(event),
            Step::Value(ty, bytes) => self.value(ty, bytes),
            Step::Elements(ty, mut rest) => match rest.next() {
                Some(next) => self.then([Step::Value(ty, next), Step::Elements(ty, rest)]),
                None => (self.emit)(Event::EndArray),
            },
            Step::Bytes(bytes) => {
                let numbers = bytes.iter().map(|&byte| Event::Unsigned(byte.into()));
                let all = [Event::StartArray].into_iter().chain(numbers);
                all.chain([Event::EndArray]).try_for_each(&mut self.emit)
            }
            Step::Pairs(map, parts) => self.pair(map, parts),
        }
    }

    /// Has `steps` come next, in order.
    fn then<const N: usize>(&mut self, steps: [Step<'a>; N]) -> Result<()> {
        steps.into_iter().rev().try_for_each(|step| memory::push(&mut self.pending, step))
    }

    fn value(&mut self, ty: Id, bytes: &'a [u8]) -> Result<()> {
        match self.types[ty].kind {
            _ if bytes.is_empty() => (self.emit)(Event::Null),
            Kind::Scalar(scalar) => self.scalar(scalar, bytes),
            Kind::Array(element, _) => self.elements(element, bytes),
            Kind::Struct(ref members) => self.members(members, bytes),
            Kind::Enum(_, ref all) => {
                let variant = self.types.variant(ty, bytes)?;
                let is_option = all.iter().map(|it| &it.name).eq(["None", "Some"]);
                match (&variant.members[..], is_option) {
                    ([], true) => (self.emit)(Event::Null),
                    ([], false) => (self.emit)(Event::Text(&variant.name)),
                    (members, true) => self.members(members, bytes),
                    (members, false) => {
                        self.open_object(&variant.name)?;
                        self.members(members, bytes)
                    }
                }
            }
            Kind::Ref(target) => self.reference(Link::new(target, bytes)),
            Kind::Vec(_) | Kind::String | Kind::Map(_) => self.collection(Link::new(ty, bytes)),
        }
    }

    fn scalar(&mut self, scalar: Scalar, bytes: &[u8]) -> Result<()> {
        let (mut wide, mut text) = ([0; 16], [0; 4]);
        wide[16 - bytes.len()..].copy_from_slice(bytes);
        let (high, unused) = (u128::from_le_bytes(wide), 128 - 8 * bytes.len());
        (self.emit)(match scalar {
            Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64 | Scalar::U128 => {
                Event::Unsigned(high >> unused)
            }
            Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64 | Scalar::I128 => {
                Event::Signed(high as i128 >> unused)
            }
            Scalar::F32 => Event::F32(decode(bytes)?),
            Scalar::F64 => Event::F64(decode(bytes)?),
            Scalar::Bool => Event::Bool(decode(bytes)?),
            Scalar::Char => Event::Text(decode::<char>(bytes)?.encode_utf8(&mut text)),
            Scalar::Raw if high != 0 => return self.note("$raw", &id_of(decode(bytes)?)),
            Scalar::Raw | Scalar::Unit => Event::Null,
            Scalar::Uuid => {
                let mut uuid = format!("{:032x}", u128::from_be_bytes(wide));
                [8, 13, 18, 23].into_iter().for_each(|at| uuid.insert(at, '-'));
                return (self.emit)(Event::Text(&uuid));
            }
        })
    }

    /// `ty` has a size.
    fn elements(&mut self, ty: Id, bytes: &'a [u8]) -> Result<()> {
        let elements = bytes.chunks_exact(self.types[ty].form.size);
        self.then([Step::Emit(Event::StartArray), Step::Elements(ty, elements)])
    }

    fn members(&mut self, members: &'a [Member], whole: &'a [u8]) -> Result<()> {
        let types = self.types;
        let value = |member| {
            let (ty, bytes) = types.member(member, whole);
            Step::Value(ty, bytes)
        };
        let is_tuple = members.iter().enumerate().all(|(n, it)| it.name.parse() == Ok(n));
        let (start, end) = match members {
            [only] if is_tuple => return self.then([value(only)]),
            _ if is_tuple => (Event::StartArray, Event::EndArray),
            _ => (Event::StartObject, Event::EndObject),
        };
        self.then([Step::Emit(end)])?;
        for member in members.iter().rev() {
            self.then([value(member)])?;
            if !is_tuple {
                self.then([Step::Emit(Event::Key(&member.name))])?;
            }
        }
        (self.emit)(start)
    }

    /// `link` has the type of its target.
    fn reference(&mut self, link: Link) -> Result<()> {
        if link.target == self.root {
            return self.note("$ref", "root");
        }
        if self.is_to_be_shown(link.target, true)? {
            self.open_object("$id")?;
            (self.emit)(Event::Text(&id_of(link.target)))?;
            (self.emit)(Event::Key("$value"))?;
            self.object(link.target, link.ty)?;
        }
        Ok(())
    }

    fn object(&mut self, object: RawRef, ty: Id) -> Result<()> {
        match self.tx.load(object, ..)? {
            bytes if bytes.len() == self.types[ty].form.size => self.then([Step::Value(ty, bytes)]),
            _ => Err(cast::invalid(&self.types[ty].name.escape_debug().to_string())),
        }
    }

    fn collection(&mut self, handle: Link) -> Result<()> {
        let mut parts = Parts::new(self.types, handle);
        // One that holds no other cannot be in a cycle, so it need not be remembered.
        let mut inner = parts.value_type().into_iter().chain(parts.key_type());
        if !self.is_to_be_shown(handle.target, inner.any(|ty| self.types[ty].form.owns))? {
            return Ok(());
        }
        if let Kind::Map(map) = self.types[handle.ty].kind {
            let is_object = matches!(map.key, MapKey::Str);
            let start = if is_object { Event::StartObject } else { Event::StartArray };
            return self.then([Step::Emit(start), Step::Pairs(map, Box::new(parts))]);
        }
        let elements = parts.next(self.tx)?.map(|part| parts.load(self.tx, part)).transpose()?;
        let (bytes, _) = elements.unwrap_or_default();
        match parts.value_type() {
            Some(ty) => self.elements(ty, bytes),
            None => (self.emit)(Event::Text(text(bytes)?)),
        }
    }

    fn pair(&mut self, map: Map, mut parts: Box<Parts<'a>>) -> Result<()> {
        let (value, key) = loop {
            match (parts.next(self.tx)?, map.key) {
                (Some(part @ Part::Record(_)), _) => break parts.load(self.tx, part)?,
                (Some(_), _) => {}
                (None, MapKey::Str) => return (self.emit)(Event::EndObject),
                (None, _) => return (self.emit)(Event::EndArray),
            }
        };
        let (value, rest) = (Step::Value(map.value, value), Step::Pairs(map, parts));
        let key = match map.key {
            MapKey::Str => return self.then([Step::Emit(Event::Key(text(key)?)), value, rest]),
            MapKey::Bytes => Step::Bytes(key),
            MapKey::Fixed(ty) => Step::Value(ty, key),
        };
        self.then([Step::Emit(Event::StartArray), key, value, Step::Emit(Event::EndArray), rest])
    }

    /// Whether `object` is live, and not one that was shown `once` already. If not, it emits why.
    fn is_to_be_shown(&mut self, object: RawRef, once: bool) -> Result<bool> {
        let key = match self.tx.size_of(object) {
            _ if object.is_null() => return (self.emit)(Event::Null).map(|()| false),
            Err(error) if error.kind() == ErrorKind::BadRef => "$stale",
            Err(error) => return Err(error),
            Ok(_) if once && !memory::insert(&mut self.seen, object)? => "$ref",
            Ok(_) => return Ok(true),
        };
        self.note(key, &id_of(object)).map(|()| false)
    }

    /// Starts an object with `key`. It ends after the steps that are added next.
    fn open_object(&mut self, key: &str) -> Result<()> {
        [Event::StartObject, Event::Key(key)].into_iter().try_for_each(&mut self.emit)?;
        self.then([Step::Emit(Event::EndObject)])
    }

    fn note(&mut self, key: &str, text: &str) -> Result<()> {
        self.open_object(key).and_then(|()| (self.emit)(Event::Text(text)))
    }
}

fn id_of(object: RawRef) -> String {
    format!("{:#x}", object.to_bits())
}
