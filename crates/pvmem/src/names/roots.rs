//! What messages call unnamed objects.

use std::collections::HashMap;

use super::describe;
use crate::format::Tree;
use crate::{RawRef, ReadTx};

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
