//! Checks every index, entry and named object.

use super::Report;
use super::space::Census;
use crate::error::quoted;
use crate::format::node::Node;
use crate::format::{Counter, Kind, Offset, Tree};
use crate::names::bad_node;
use crate::tx::Target;
use crate::{ReadTx, Result, memory};

struct Walk<'a, 's> {
    tx: &'a ReadTx<'s>,
    census: &'a mut Census,
    report: &'a mut Report,
    progress: &'a mut dyn FnMut(u64),
    visited: std::collections::HashSet<Offset>,
}

/// The keys that belong under a node: from the first, and below the second if there is one.
type Bounds<'a> = (&'a [u8], Option<&'a [u8]>);

pub(super) fn walk(
    tx: &ReadTx<'_>,
    census: &mut Census,
    report: &mut Report,
    progress: &mut dyn FnMut(u64),
) -> Result<()> {
    let mut walk = Walk { tx, census, report, progress, visited: Default::default() };
    for tree in Tree::ALL {
        if let Some(root) = walk.report.note(None, tx.root_of(tree))?.flatten() {
            walk.node(tree, root, None, (&[], None))?;
        }
    }
    Ok(())
}

impl Walk<'_, '_> {
    fn node(
        &mut self,
        tree: Tree,
        at: Offset,
        level: Option<u8>,
        (low, high): Bounds<'_>,
    ) -> Result<()> {
        let (tx, is_new) = (self.tx, memory::insert(&mut self.visited, at)?);
        let belongs = |node: &Node<'_>| {
            is_new
                && node.is_sound(at)
                && level.is_none_or(|level| level == node.header.level)
                && (node.header.level > 0 || !node.slots.is_empty())
                && node.cells().all(|(key, _)| key >= low && high.is_none_or(|high| key < high))
        };
        let node = tx
            .load_target(Target::new(Kind::Node, at), ..)
            .and_then(|bytes| Node::parse(bytes).filter(belongs).ok_or_else(|| bad_node(at)));
        let node = match node {
            Ok(node) => node,
            Err(error) => {
                let to = high.map_or("the last".to_owned(), quoted);
                let from = if low.is_empty() { "the first".to_owned() } else { quoted(low) };
                let what = error.damage();
                self.report.add(
                    None,
                    format_args!("{what}, so the names from {from} to {to} cannot be found"),
                );
                return Ok(());
            }
        };
        self.census.nodes.remove(&at);
        let Some(below) = node.header.level.checked_sub(1) else {
            return node.cells().try_for_each(|(name, entry)| self.object(tree, name, entry));
        };
        for child in 0..=node.slots.len() {
            let low = if child == 0 { low } else { node.key(child - 1) };
            let high = if child == node.slots.len() { high } else { Some(node.key(child)) };
            self.node(tree, node.child(child), Some(below), (low, high))?;
        }
        Ok(())
    }

    fn object(&mut self, tree: Tree, name: &[u8], at: Offset) -> Result<()> {
        let about = (tree == Tree::Names).then_some(name);
        self.census.entries -= 1;
        self.census.tally[Counter::NamedObjects] += i64::from(tree == Tree::Names);
        let Some((entry, bytes)) = self.report.note(about, self.tx.entry_at(tree, name, at))?
        else {
            return Ok(());
        };
        if !tree.admits(name) || (tree == Tree::Roots && entry.header.size != 16) {
            self.report.add(about, format_args!("the entry at {at} is malformed"));
        }
        let is_own = entry.body().is_none_or(|body| self.census.bodies.remove(&body.at));
        if is_own || !self.report.is_sound() {
            self.report.note(about, self.tx.verified(name, &entry, bytes))?;
        } else {
            let name = quoted(name);
            self.report
                .add(about, format_args!("the object {name}: its bytes are not allocated to it"));
        }
        if tree == Tree::Names {
            let bytes = &mut self.census.tally[Counter::NamedBytes];
            *bytes = bytes.saturating_add(entry.header.size as i64);
            (self.progress)(*bytes as u64);
        }
        Ok(())
    }
}
