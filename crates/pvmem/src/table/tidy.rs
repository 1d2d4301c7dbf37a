//! What compaction does for tables and their catalog. No key or value changes.

use super::{RawTable, body, catalog, counter};
use crate::btree::{self, BTree, tidy};
use crate::engine::evacuate::Evacuation;
use crate::engine::log_size::unless_full;
use crate::format::class::MAX_SMALL;
use crate::format::geometry::CATALOG_WORD;
use crate::format::node::{Body, Cell, Value};
use crate::{Result, Tx};

/// A transaction moves about this many bytes of large values.
const BATCH_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    /// Fills each leaf from those after it.
    Pack,
    /// Moves what the plan wants moved.
    Move(&'a Evacuation<'a>),
    /// Erases what removed pairs have left in live nodes.
    Erase,
}

/// A leaf: the name of its table, which for the catalog is empty, and a key that belongs in it.
type Place = (Vec<u8>, Vec<u8>);

/// Works on some leaves from `first` on, and returns the next. The smallest log has room for that.
pub(crate) fn batch(tx: &mut Tx<'_>, first: &Place, work: Work<'_>) -> Result<Option<Place>> {
    let ((name, mut key), mut moved, mut cleaned) = (first.clone(), 0, Vec::new());
    let tree = match &name[..] {
        [] => Some(catalog::open(tx)?),
        name => catalog::get(tx, name)?.map(|table| catalog::tree_of(table.header)),
    };
    let mut tree = tree.unwrap_or(BTree { root: None, id: 0 });
    if let (Work::Move(plan), [_, ..], []) = (work, &name[..], &key[..]) {
        unless_full(tx.operation(|tx| move_counters(tx, &name, plan)))?;
    }
    for _leaf in 0..256 {
        if moved > BATCH_BYTES || tx.session()?.logged() > tx.engine().tuning.min_log / 4 {
            break;
        }
        let mut edit = Editor { name: &name, tree: &mut tree, key: &key };
        // What has no room to change stays as it is.
        let repeats = match work {
            Work::Pack => edit.change(tx, tidy::fill_leaf)?,
            Work::Move(plan) => {
                edit.change(tx, |tx, tree, path| tidy::move_a_node(tx, tree, path, plan))?
                    || edit.change(tx, |tx, tree, path| {
                        move_a_body(tx, tree, path, plan, &mut moved)
                    })?
            }
            Work::Erase => edit.change(tx, |tx, _, path| {
                tidy::clean_nodes(tx, path, &mut cleaned).map(|()| false)
            })?,
        };
        if !repeats {
            let Some(next) = tidy::next_leaf(tx, &tree.seek(tx, &key)?.0)? else {
                let next =
                    RawTable::list_from(tx, &[&name[..], &[0]].concat()).next().transpose()?;
                return Ok(next.map(|table| (table.name.to_vec(), Vec::new())));
            };
            key = next;
        }
    }
    Ok(Some((name, key)))
}

struct Editor<'a> {
    name: &'a [u8],
    tree: &'a mut BTree,
    key: &'a [u8],
}

impl Editor<'_> {
    /// Gives `change` the way to the leaf, and stores the tree's root afterwards. With no room for
    /// the change it says no.
    fn change<'s>(
        &mut self,
        tx: &mut Tx<'s>,
        change: impl FnOnce(&mut Tx<'s>, &mut BTree, &btree::Path) -> Result<bool>,
    ) -> Result<bool> {
        let ((path, _), mut tree, mut said) = (self.tree.seek(tx, self.key)?, *self.tree, false);
        let change =
            |tx: &mut Tx<'s>, tree: &mut BTree| change(tx, tree, &path).map(|it| said = it);
        let is_done = unless_full(tx.operation(|tx| {
            match self.name {
                [] => tree
                    .change_anchored(tx, CATALOG_WORD, change)
                    .and_then(|()| catalog::open(tx))
                    .map(|it| tree = it),
                name => catalog::change_tree(tx, (name, &mut tree), change),
            }
        }))?;
        if is_done {
            *self.tree = tree;
        }
        Ok(is_done && said)
    }
}

/// Moves the first body in the leaf of `path` that `plan` wants moved, and says whether that helped.
fn move_a_body(
    tx: &mut Tx<'_>,
    tree: &mut BTree,
    path: &btree::Path,
    plan: &Evacuation<'_>,
    moved: &mut u64,
) -> Result<bool> {
    let Some(leaf) = path.steps().last() else { return Ok(false) };
    let cells = btree::node(tx, leaf.node())?.cells();
    let wanted =
        |body: Body| Result::<_>::Ok(plan.wants(&tx.object(body::target(body))?, body.len));
    let mut bodies = cells.filter_map(|cell| Some((cell.key, body::of(cell.value)?)));
    // An object that cannot be found fails again when it is read.
    let Some((key, old)) = bodies.find(|&(_, body)| wanted(body).unwrap_or(true)) else {
        return Ok(false);
    };
    drop(bodies);
    let new =
        body::of(body::place(tx, body::read(tx, Value::Body(old), true)?)?).expect("it is as long");
    let (key, (path, _)) = (key.to_vec(), tree.seek(tx, key)?);
    btree::put(tx, tree, &path, Cell { key: &key, value: Value::Body(new) })?;
    *moved += old.len;
    // An extent that has not sunk would be wanted again and again.
    tx.free_target(body::target(old)).map(|()| old.len <= MAX_SMALL || { new.at } < { old.at })
}

fn move_counters(tx: &mut Tx<'_>, name: &[u8], plan: &Evacuation<'_>) -> Result<()> {
    let Some(old) = catalog::get(tx, name)?.map(|table| table.header.counters) else {
        return Ok(());
    };
    let mut new = old;
    for at in new.iter_mut().filter(|at| plan.wants_slot(**at)) {
        *at = counter::read(tx, *at).and_then(|count| counter::create(tx, count))?;
    }
    if new != old {
        catalog::edit(tx, name, |header| header.counters = new)?;
    }
    old.into_iter().filter(|at| !new.contains(at)).try_for_each(|at| counter::free(tx, at))
}
