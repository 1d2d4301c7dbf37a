//! A type as data: what a root stores, so that its bytes can be understood without the program.
//!
//! A description lists every type that the root can lead to, the root's own first. One that comes from
//! a store is untrusted, and [`codec`] lets it through only if every part lies within its whole. So
//! whoever has bytes of a type's size can slice them as its description says.

mod codec;
mod compare;
mod fingerprint;
mod links;
#[cfg(test)]
mod tests;

use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Index;
use std::rc::Rc;

pub use self::fingerprint::fingerprint;
pub(crate) use self::links::Link;
use super::Persist;
use super::form::{Cursor, Form};

/// A type's place in its description.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(u32);

impl Id {
    pub(crate) const ROOT: Self = Self(0);
}

pub(crate) struct Description {
    types: Vec<Type>,
}

pub(crate) struct Type {
    /// As the program spells it, for people to read. It counts for nothing.
    pub name: String,
    pub form: Form,
    pub kind: Kind,
}

/// What a type is made of.
#[expect(missing_docs, reason = "the derive alone names it")]
pub enum Kind {
    Scalar(Scalar),
    /// The element and the length.
    Array(Id, usize),
    Struct(Vec<Member>),
    /// The tag's integer, and the variants.
    Enum(Id, Vec<Variant>),
    Ref(Id),
    Vec(Id),
    String,
    Map(Map),
}

pub struct Member {
    pub(crate) name: String,
    pub(crate) offset: usize,
    pub(crate) ty: Id,
}

/// One of an enum's variants.
pub struct Variant {
    pub(crate) name: String,
    /// Sign-extended.
    tag: u64,
    pub(crate) members: Vec<Member>,
}

impl Variant {
    /// The variant whose tag is `tag`.
    pub fn new(name: &str, tag: u64, members: Vec<Member>) -> Self {
        Self { name: name.into(), tag, members }
    }
}

#[derive(Clone, Copy)]
pub struct Map {
    pub(crate) is_ordered: bool,
    pub(crate) key: MapKey,
    pub(crate) value: Id,
}

#[derive(Clone, Copy)]
pub enum MapKey {
    Str,
    Bytes,
    Fixed(Id),
}

macro_rules! scalars {
    ($($name:ident $word:literal $form:expr;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Scalar {
            $($name),*
        }

        impl Scalar {
            const ALL: &[Self] = &[$(Self::$name),*];

            pub(super) fn word(self) -> &'static str {
                match self {
                    $(Self::$name => $word),*
                }
            }

            pub(super) const fn form(self) -> Form {
                match self {
                    $(Self::$name => $form),*
                }
            }
        }
    };
}

scalars! {
    U8 "u8" Form::scalar(1); U16 "u16" Form::scalar(2); U32 "u32" Form::scalar(4);
    U64 "u64" Form::scalar(8); U128 "u128" Form::scalar(16);
    I8 "i8" Form::scalar(1); I16 "i16" Form::scalar(2); I32 "i32" Form::scalar(4);
    I64 "i64" Form::scalar(8); I128 "i128" Form::scalar(16);
    F32 "f32" Form::scalar(4); F64 "f64" Form::scalar(8);
    Bool "bool" Form::scalar(1); Char "char" Form::scalar(4); Unit "unit" Form::scalar(0);
    Raw "raw" Form::REFERENCE; Uuid "uuid" Form { size: 16, ..Form::empty(1) };
}

impl Kind {
    /// How the stored description and the fingerprint call it.
    fn word(&self) -> &'static str {
        match self {
            Self::Scalar(scalar) => scalar.word(),
            Self::Array(..) => "array",
            Self::Struct(_) => "struct",
            Self::Enum(..) => "enum",
            Self::Ref(_) => "ref",
            Self::Vec(_) => "vec",
            Self::String => "string",
            Self::Map(Map { is_ordered: true, .. }) => "btree map",
            Self::Map(_) => "hash map",
        }
    }
}

impl MapKey {
    fn word(self) -> &'static str {
        match self {
            Self::Str => "str",
            Self::Bytes => "bytes",
            Self::Fixed(_) => "fixed",
        }
    }
}

impl Description {
    /// That of `T`, which each thread works out once.
    pub fn of<T: Persist>() -> Rc<Self> {
        known::<T>().0
    }
}

impl Index<Id> for Description {
    type Output = Type;

    #[inline]
    fn index(&self, id: Id) -> &Type {
        &self.types[id.0 as usize]
    }
}

/// The description of `T`, and its fingerprint.
fn known<T: Persist>() -> (Rc<Description>, u64) {
    type Known = BTreeMap<TypeId, (Rc<Description>, u64)>;
    thread_local!(static KNOWN: RefCell<Known> = RefCell::default());
    let compute = || {
        let mut describer = Describer { ids: BTreeMap::new(), types: Vec::new() };
        describer.id::<T>();
        let description = Description { types: describer.types };
        let fingerprint = description.fingerprint();
        (Rc::new(description), fingerprint)
    };
    KNOWN
        .try_with(|all| all.borrow_mut().entry(TypeId::of::<T>()).or_insert_with(compute).clone())
        .unwrap_or_else(|_| compute())
}

/// A description, as it is being written.
pub struct Describer {
    /// It only ends a recursive type, and never reaches the store.
    ids: BTreeMap<TypeId, Id>,
    types: Vec<Type>,
}

impl Describer {
    /// Adds `T`, unless it is there.
    pub fn id<T: Persist>(&mut self) -> Id {
        self.add(TypeId::of::<T>(), type_name::<T>(), T::FORM, T::describe)
    }

    /// Adds the next field of a struct or a variant.
    pub fn member<T: Persist>(&mut self, name: &str, at: &mut Cursor) -> Member {
        Member { name: name.into(), offset: at.pass::<T>(), ty: self.id::<T>() }
    }

    fn add(&mut self, ty: TypeId, name: &str, form: Form, describe: fn(&mut Self) -> Kind) -> Id {
        let new = Id(self.types.len() as u32);
        let id = *self.ids.entry(ty).or_insert(new);
        if id == new {
            self.types.push(Type { name: without_paths(name), form, kind: Kind::String });
            self.types[id.0 as usize].kind = describe(self);
        }
        id
    }
}

/// `Vec<User>` for `pvmem::collections::vec::Vec<app::User>`.
fn without_paths(name: &str) -> String {
    let is_of_a_name = |c: char| c.is_alphanumeric() || "_{}".contains(c);
    let pieces = name.split_inclusive("::");
    pieces
        .map(|it| it.strip_suffix("::").map_or(it, |it| it.trim_end_matches(is_of_a_name)))
        .collect()
}
