//! What a root stores, and what messages call unnamed objects.

use std::collections::HashMap;

use super::{describe, entry, write};
use crate::format::Tree;
use crate::{Error, RawRef, ReadTx, Result, Tx};

/// What is stored under a root's name.
#[derive(Clone, Copy)]
pub struct Root<'t> {
    /// Its value.
    pub object: RawRef,
    /// That of its type.
    pub fingerprint: u64,
    /// That of its type. It is empty in a root that C or release 1 made.
    pub description: &'t [u8],
}

impl Root<'_> {
    /// The bytes before the description.
    pub(crate) const HEAD: usize = 16;
}

/// The root `name`.
pub fn get<'t>(tx: &'t ReadTx<'_>, name: &[u8]) -> Result<Option<Root<'t>>> {
    let Some(bytes) = entry::get_in(tx, Tree::Roots, name)? else { return Ok(None) };
    let too_short = || entry::about(Tree::Roots, name, Error::damaged("it has the wrong size"));
    let (head, description) = bytes.split_at_checked(Root::HEAD).ok_or_else(too_short)?;
    let [object, fingerprint]: [u64; 2] = bytemuck::pod_read_unaligned(head);
    Ok(Some(Root { object: RawRef::from_bits(object), fingerprint, description }))
}

/// Makes `root` the root `name`.
pub fn put(tx: &mut Tx<'_>, name: &[u8], root: Root<'_>) -> Result<()> {
    let head = [root.object.to_bits(), root.fingerprint];
    write::put_in(tx, Tree::Roots, name, &[bytemuck::bytes_of(&head), root.description].concat())
}

/// The roots that can be read, each after its object.
fn roots<'t>(tx: &'t ReadTx<'_>) -> impl Iterator<Item = (RawRef, &'t [u8])> {
    let names = tx.list_roots("").past_damage().flatten();
    names.filter_map(|name| Some((tx.get_raw_root(name).ok()??.0, name)))
}

fn words_for(object: RawRef, root: Option<&[u8]>) -> String {
    let unnamed = || format!("the unnamed object {:#x}", object.to_bits());
    root.map_or_else(unnamed, |name| describe(Tree::Roots, name))
}

pub(crate) fn describe_one(tx: &ReadTx<'_>, object: RawRef) -> String {
    words_for(object, roots(tx).find(|&(root, _)| root == object).map(|(_, name)| name))
}

/// As [`describe_one`] for any number of objects, with at most one pass over the roots.
pub(crate) fn describer<'t>(tx: &'t ReadTx<'_>) -> impl FnMut(RawRef) -> String + 't {
    let mut known: Option<HashMap<RawRef, &[u8]>> = None;
    move |object| {
        words_for(object, known.get_or_insert_with(|| roots(tx).collect()).get(&object).copied())
    }
}
