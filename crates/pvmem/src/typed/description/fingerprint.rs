//! A type's fingerprint: a hash of its description, unfolded through references to a fixed depth.
//!
//! Fingerprints are stored, so what is hashed here can never change.

use std::collections::HashMap;

use siphasher::sip::SipHasher13;

use super::{Description, Id, Kind, MapKey, Member};
use crate::Persist;

/// How many references deep two types are told apart. It is also what ends a recursive type.
const DEPTH: u32 = 32;

/// The number that a root of type `T` is stored with.
///
/// It covers the order, names and types of fields, the names and values of variants, and the same
/// for the types behind references and inside collections. It does not cover the names of types,
/// and is the same on every platform and in every release.
pub fn fingerprint<T: Persist>() -> u64 {
    super::known::<T>().1
}

impl Description {
    /// Only for a type of the program's: a forged one could take for ever.
    pub(super) fn fingerprint(&self) -> u64 {
        Text { types: self, text: Vec::new(), depth: 0, known: HashMap::new() }.hash(Id::ROOT)
    }
}

/// What is hashed, as it is being written.
struct Text<'a> {
    types: &'a Description,
    text: Vec<u8>,
    depth: u32,
    /// Without it, a type with two references to itself would take 2^DEPTH steps.
    known: HashMap<(Id, u32), u64>,
}

impl Text<'_> {
    fn hash(&mut self, id: Id) -> u64 {
        if let Some(&hash) = self.known.get(&(id, self.depth)) {
            return hash;
        }
        let (start, form) = (self.text.len(), self.types[id].form);
        self.number(form.size as u64).number(form.align as u64).inline(id);
        let hash = SipHasher13::new().hash(&self.text[start..]);
        self.text.truncate(start);
        self.known.insert((id, self.depth), hash);
        hash
    }

    fn inline(&mut self, id: Id) -> &mut Self {
        let kind = &self.types[id].kind;
        let has_fields =
            matches!(kind, Kind::Enum(_, all) if all.iter().any(|it| !it.members.is_empty()));
        self.word(if has_fields { "enum with fields" } else { kind.word() });
        match *kind {
            Kind::Scalar(_) | Kind::String => self,
            Kind::Array(element, len) => self.number(len as u64).inline(element),
            Kind::Struct(ref members) => self.members(members),
            Kind::Enum(tag, ref variants) => {
                self.number(variants.len() as u64).inline(tag);
                for variant in variants {
                    self.word(&variant.name).number(variant.tag);
                    if has_fields {
                        self.members(&variant.members);
                    }
                }
                self
            }
            Kind::Ref(target) | Kind::Vec(target) => self.target(target),
            Kind::Map(map) => {
                self.word(map.key.word());
                if let MapKey::Fixed(key) = map.key {
                    self.target(key);
                }
                self.target(map.value)
            }
        }
    }

    fn members(&mut self, members: &[Member]) -> &mut Self {
        self.number(members.len() as u64);
        members.iter().fold(self, |text, member| text.word(&member.name).inline(member.ty))
    }

    /// Adds a type that is stored in another object.
    fn target(&mut self, id: Id) -> &mut Self {
        self.depth += 1;
        let hash = if self.depth > DEPTH { 0 } else { self.hash(id) };
        self.depth -= 1;
        self.number(hash)
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.text.extend(number.to_le_bytes());
        self
    }

    fn word(&mut self, word: &str) -> &mut Self {
        self.number(word.len() as u64).text.extend(word.as_bytes());
        self
    }
}
