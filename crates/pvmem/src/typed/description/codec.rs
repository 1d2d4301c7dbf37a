//! A description as bytes, which `docs/change/format.md` defines.

use super::{Description, Form, Id, Kind, Map, MapKey, Member, Scalar, Type, Variant};
use crate::MAX_OBJECT_SIZE;

/// How deep types can nest within one object. It bounds the recursion of all that walks a value.
const MAX_NESTING: u8 = 128;

impl Description {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Encoder(Vec::new());
        out.list(&self.types, Encoder::ty);
        out.0
    }

    /// `None` unless `bytes` are a whole description in which every part lies within its whole.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut decoder = Decoder(bytes);
        let mut description = Self { types: decoder.list(Decoder::ty)? };
        let mut heights = vec![None; description.types.len()];
        for id in 0..heights.len().max(1) {
            description.check(Id(id as u32), &mut heights, 0)?;
        }
        decoder.0.is_empty().then_some(description)
    }

    /// Checks a type and those inside it, fills in what follows from them, and returns how deep they
    /// nest. A type that contains itself runs into the limit.
    fn check(&mut self, id: Id, heights: &mut [Option<u8>], depth: u8) -> Option<u8> {
        if let Some(height) = *heights.get(id.0 as usize)? {
            return Some(height);
        }
        let (mut height, mut form) = (0, self[id].form);
        for inner in self.inner_types(id).filter(|_| depth < MAX_NESTING)? {
            height = height.max(self.check(inner, heights, depth + 1)? + 1);
            form.owns |= self[inner].form.owns;
            form.refers |= self[inner].form.refers;
        }
        let exists = |id: Id| (id.0 as usize) < self.types.len();
        let fit = |start, members: &[Member]| {
            let next =
                |end, it: &Member| (it.offset >= end).then(|| it.offset + self[it.ty].form.size);
            members.iter().try_fold(start, next).is_some_and(|end| end <= form.size)
        };
        let is_whole = match self[id].kind {
            Kind::Scalar(scalar) => form.size == scalar.form().size,
            Kind::Array(element, len) => self[element].form.size.checked_mul(len)? == form.size,
            Kind::Struct(ref members) => fit(0, members),
            Kind::Enum(tag, ref variants) => {
                let start = self[tag].form.size;
                (1..=form.size.min(8)).contains(&start)
                    && variants.iter().all(|variant| fit(start, &variant.members))
            }
            _ if form.size != 8 => false,
            Kind::String => true,
            Kind::Ref(target) | Kind::Vec(target) => exists(target),
            Kind::Map(Map { key: MapKey::Fixed(key), value, .. }) => exists(key) && exists(value),
            Kind::Map(map) => exists(map.value),
        };
        (self.types[id.0 as usize].form, heights[id.0 as usize]) = (form, Some(height));
        (is_whole && height < MAX_NESTING).then_some(height)
    }

    /// The types that a value holds in its own bytes.
    fn inner_types(&self, id: Id) -> Option<Vec<Id>> {
        Some(match &self.types.get(id.0 as usize)?.kind {
            Kind::Array(element, _) => vec![*element],
            Kind::Struct(members) => members.iter().map(|member| member.ty).collect(),
            Kind::Enum(tag, variants) => {
                variants.iter().flat_map(|it| &it.members).map(|it| it.ty).chain([*tag]).collect()
            }
            _ => Vec::new(),
        })
    }
}

struct Encoder(Vec<u8>);

impl Encoder {
    fn ty(&mut self, Type { name, form, kind }: &Type) -> &mut Self {
        self.word(name).number(form.size as u64).number(form.align as u64).word(kind.word());
        match *kind {
            Kind::Scalar(_) | Kind::String => self,
            Kind::Array(element, len) => self.id(element).number(len as u64),
            Kind::Struct(ref members) => self.list(members, Self::member),
            Kind::Enum(tag, ref variants) => self.id(tag).list(variants, |out, variant| {
                out.word(&variant.name).number(variant.tag).list(&variant.members, Self::member)
            }),
            Kind::Ref(target) | Kind::Vec(target) => self.id(target),
            Kind::Map(Map { key: key @ MapKey::Fixed(id), value, .. }) => {
                self.word(key.word()).id(id).id(value)
            }
            Kind::Map(Map { key, value, .. }) => self.word(key.word()).id(value),
        }
    }

    fn member(&mut self, member: &Member) -> &mut Self {
        self.word(&member.name).number(member.offset as u64).id(member.ty)
    }

    fn list<T>(
        &mut self,
        items: &[T],
        item: for<'a> fn(&'a mut Self, &T) -> &'a mut Self,
    ) -> &mut Self {
        items.iter().fold(self.number(items.len() as u64), item)
    }

    fn word(&mut self, word: &str) -> &mut Self {
        self.number(word.len() as u64).0.extend(word.as_bytes());
        self
    }

    fn id(&mut self, id: Id) -> &mut Self {
        self.number(id.0.into())
    }

    fn number(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }
}

struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    fn ty(&mut self) -> Option<Type> {
        let (name, size, align) = (self.word()?.into(), self.size()?, self.size()?);
        let kind = match self.word()? {
            "array" => Kind::Array(self.id()?, self.number()? as usize),
            "struct" => Kind::Struct(self.list(Self::member)?),
            "enum" => Kind::Enum(self.id()?, self.list(Self::variant)?),
            "ref" => Kind::Ref(self.id()?),
            "vec" => Kind::Vec(self.id()?),
            "string" => Kind::String,
            "btree map" => self.map(true)?,
            "hash map" => self.map(false)?,
            word => Kind::Scalar(*Scalar::ALL.iter().find(|scalar| scalar.word() == word)?),
        };
        let like = match kind {
            Kind::Scalar(Scalar::Raw) | Kind::Ref(_) => Form::REFERENCE,
            Kind::Vec(_) | Kind::String | Kind::Map(_) => Form::HANDLE,
            // The program may have added a variant with a reference, so each tag has to be looked at.
            Kind::Enum(..) if size > 8 => Form::REFERENCE,
            _ => Form::empty(align),
        };
        let form = Form { size, align, ..like };
        (align.is_power_of_two() && align <= 16).then_some(Type { name, form, kind })
    }

    fn map(&mut self, is_ordered: bool) -> Option<Kind> {
        let key = match self.word()? {
            "fixed" => MapKey::Fixed(self.id()?),
            word => [MapKey::Str, MapKey::Bytes].into_iter().find(|key| key.word() == word)?,
        };
        Some(Kind::Map(Map { is_ordered, key, value: self.id()? }))
    }

    fn variant(&mut self) -> Option<Variant> {
        Some(Variant::new(self.word()?, self.number()?, self.list(Self::member)?))
    }

    fn member(&mut self) -> Option<Member> {
        Some(Member { name: self.word()?.into(), offset: self.size()?, ty: self.id()? })
    }

    /// Each item takes a byte or more, so no count makes it allocate much more than it was given.
    fn list<T>(&mut self, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    fn word(&mut self) -> Option<&'a str> {
        let len = self.size()?;
        str::from_utf8(self.0.split_off(..len)?).ok()
    }

    fn id(&mut self) -> Option<Id> {
        self.number()?.try_into().ok().map(Id)
    }

    fn size(&mut self) -> Option<usize> {
        self.number().filter(|&size| size <= MAX_OBJECT_SIZE).map(|size| size as usize)
    }

    fn number(&mut self) -> Option<u64> {
        let len = self.0.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
        let groups = self.0.split_off(..len)?.iter().rev();
        Some(groups.fold(0, |number, byte| number << 7 | u64::from(byte & 0x7F)))
    }
}
