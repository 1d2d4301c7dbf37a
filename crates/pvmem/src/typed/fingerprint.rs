//! A type's fingerprint: a hash of its layout, unfolded through references to a fixed depth.
//!
//! Fingerprints are stored, so what is hashed here and in each `describe` can never change.
//! `TypeId` only keys caches; it never reaches the hash.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::BTreeMap;

use siphasher::sip::SipHasher13;

use super::Persist;

/// How many references deep two types are told apart. It is also what ends a recursive type.
const DEPTH: u32 = 32;

/// The number that a root of type `T` is stored with.
///
/// It covers the order, names and types of fields, the names and values of variants, and the same
/// for the types behind references and inside collections. It does not cover the names of types,
/// and is the same on every platform and in every release.
pub fn fingerprint<T: Persist>() -> u64 {
    const { T::LAYOUT };
    thread_local!(static KNOWN: RefCell<BTreeMap<TypeId, u64>> = RefCell::default());
    let compute = || Shape { text: Vec::new(), depth: 0, known: BTreeMap::new() }.hash::<T>();
    KNOWN
        .try_with(|known| *known.borrow_mut().entry(TypeId::of::<T>()).or_insert_with(compute))
        .unwrap_or_else(|_| compute())
}

/// The description of a type, as it is being written.
pub struct Shape {
    text: Vec<u8>,
    depth: u32,
    /// Without it, a type with two references to itself would take 2^DEPTH steps.
    known: BTreeMap<(TypeId, u32), u64>,
}

impl Shape {
    /// Adds a number.
    pub fn number(&mut self, number: u64) -> &mut Self {
        self.text.extend(number.to_le_bytes());
        self
    }

    /// Adds a word.
    pub fn name(&mut self, name: &str) -> &mut Self {
        self.number(name.len() as u64).text.extend(name.as_bytes());
        self
    }

    /// Adds a type that is stored in another object.
    pub(crate) fn target<T: Persist>(&mut self) -> &mut Self {
        self.depth += 1;
        let hash = if self.depth > DEPTH { 0 } else { self.hash::<T>() };
        self.depth -= 1;
        self.number(hash)
    }

    fn hash<T: Persist>(&mut self) -> u64 {
        let key = (TypeId::of::<T>(), self.depth);
        if let Some(&hash) = self.known.get(&key) {
            return hash;
        }
        let start = self.text.len();
        T::describe(self.number(size_of::<T>() as u64).number(align_of::<T>() as u64));
        let hash = SipHasher13::new().hash(&self.text[start..]);
        self.text.truncate(start);
        self.known.insert(key, hash);
        hash
    }
}
