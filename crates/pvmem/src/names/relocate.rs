//! Moving what belongs to names, for compaction. Nothing that an application can see changes.

use super::index::{Step, bad_node, node_target};
use crate::engine::Evacuation;
use crate::format::entry::Header;
use crate::format::node::Node;
use crate::format::{Kind, Offset, Tree};
use crate::tx::Fill;
use crate::{Result, Tx};

impl Tx<'_> {
    /// Moves the nodes on the way to `name`, its entry and its body, as far as `plan` wants.
    /// Returns the bytes moved.
    pub(crate) fn relocate_name(
        &mut self,
        tree: Tree,
        name: &[u8],
        plan: &Evacuation<'_>,
    ) -> Result<u64> {
        let mut parent: Option<Step> = None;
        for &(mut step) in self.seek(tree, name)?.steps() {
            if plan.wants_slot(step.node) {
                step.node = self.atomic(|tx| tx.move_node(tree, parent, step.node))?;
            }
            parent = Some(step);
        }

        let (path, Some(mut entry)) = self.locate(tree, name)? else { return Ok(0) };
        let (size, mut moved) = (entry.header.size, 0);
        if let Some(body) = entry.body() {
            let object = self.session()?.object(body)?;
            if plan.wants(&object, size) && self.engine().pins.len(body.at).is_none() {
                entry.header = self.atomic(|tx| {
                    let copy = tx.create_object(
                        Kind::Body,
                        size,
                        &[Fill::Bytes(tx.content(name, &entry)?)],
                    )?;
                    let header = Header { body: copy.at, ..entry.header };
                    tx.rewrite_header(&entry, header, 0)?;
                    tx.free_body(&entry).map(|()| header)
                })?;
                moved = size;
            }
        }
        if plan.wants_slot(entry.at) {
            self.atomic(|tx| {
                tx.copy_entry(name, &entry, (&path, name, None), entry.header)?;
                tx.session()?.free(entry.target())
            })?;
        }
        Ok(moved)
    }

    fn move_node(&mut self, tree: Tree, parent: Option<Step>, node: Offset) -> Result<Offset> {
        let bytes = self.load_target(node_target(node), ..)?;
        // A new sum must not cover up damage since the node was last verified.
        Node::parse(bytes).filter(|old| old.is_sound(node)).ok_or_else(|| bad_node(node))?;
        let copy = self.place_node(bytes)?;
        match parent {
            Some(parent) => self.set_child(parent, copy)?,
            None => self.set_index_root(tree, Some(copy))?,
        }
        self.session()?.free(node_target(node)).map(|()| copy)
    }
}
