//! What compaction does for names: it moves what belongs to them, and erases what removed names and
//! earlier bytes have left inside live nodes, entries and bodies. Nothing that an application can see
//! changes.

use super::entry::{content_of, entry_at, free_body, locate, rewrite_header};
use super::index::{cells, seek};
use super::write::copy_entry;
use super::{Entry, blocks};
use crate::btree::{self, tidy};
use crate::engine::evacuate::Evacuation;
use crate::format::entry::Header;
use crate::format::{PAGE, Tree};
use crate::tx::{Fill, Target};
use crate::{Result, Tx};

/// A transaction erases in at most this many leaves.
const BATCH: usize = 16;

/// Where to go on erasing: a name, and how many of its object's bytes are clean.
type Cursor = (Vec<u8>, usize);

/// Moves the nodes on the way to `name`, its entry and its body, as far as `plan` wants. Returns the
/// bytes moved.
pub(crate) fn relocate(
    tx: &mut Tx<'_>,
    tree: Tree,
    name: &[u8],
    plan: &Evacuation<'_>,
) -> Result<u64> {
    for _node in 0..seek(tx, tree, name)?.steps.steps().len() {
        let path = seek(tx, tree, name)?;
        if !tx.operation(|tx| {
            path.change(tx, |tx, tree| tidy::move_a_node(tx, tree, &path.steps, plan))
        })? {
            break;
        }
    }
    let (path, Some(mut entry)) = locate(tx, tree, name)? else { return Ok(0) };
    let (size, mut moved) = (entry.header.size, 0);
    if let Some(body) = entry.body()
        && plan.wants(&tx.object(body)?, size)
        && tx.engine().space.pins.handles(body.at) == 0
    {
        entry.header = tx.operation(|tx| {
            let (content, sums) =
                ([Fill::Bytes(content_of(tx, &entry)?)], blocks::copy(tx, &entry)?);
            let copy = blocks::create(tx, (size, &content), entry.header.crc, sums.as_deref())?;
            let header = Header { body: copy, ..entry.header };
            rewrite_header(tx, &entry, header, 0)?;
            free_body(tx, &entry).map(|()| header)
        })?;
        moved = size;
    }
    if let Some(holder) = blocks::holder(tx, &entry)?
        && plan.wants(&holder, holder.len)
    {
        tx.operation(|tx| tx.session()?.move_sums(entry.holder().0))?;
    }
    if plan.wants_slot(entry.at) {
        tx.operation(|tx| {
            copy_entry(tx, &entry, (&path, name, None), entry.header)?;
            tx.free_target(entry.target())
        })?;
    }
    Ok(moved)
}

/// Cleans some leaves from the one of `first` on, their entries, and the nodes above them.
pub(crate) fn erase(tx: &mut Tx<'_>, tree: Tree, first: &Cursor) -> Result<Option<Cursor>> {
    let ((mut first, mut clean), mut cleaned) = (first.clone(), Vec::new());
    for _ in 0..BATCH {
        let Some((name, _)) = cells(tx, tree, &[], &first).next().transpose()? else {
            return Ok(None);
        };
        let path = seek(tx, tree, name)?.steps;
        tidy::clean_nodes(tx, &path, &mut cleaned)?;
        let leaf = btree::node(tx, path.steps()[path.steps().len() - 1].node())?;
        let links =
            Vec::from_iter((0..leaf.count()).map(|it| (leaf.key(it).to_vec(), leaf.link(it))));
        for (name, at) in links {
            if name < first {
                continue;
            }
            let from = if name == first { std::mem::take(&mut clean) } else { 0 };
            if let Some(clean) = clean_entry(tx, &entry_at(tx, tree, &name, at)?.0, from)? {
                return Ok(Some((name, clean)));
            }
            (first, clean) = ([&name[..], &[0]].concat(), 0);
        }
    }
    Ok(Some((first, clean)))
}

/// Returns how far it came, if it could not finish.
fn clean_entry(tx: &mut Tx<'_>, entry: &Entry, from: usize) -> Result<Option<usize>> {
    let (holder, start) = entry.holder();
    if entry.body().is_some() && zero_from(tx, entry.target(), entry.inline_at())?.is_some() {
        return Ok(Some(from));
    }
    zero_from(tx, holder, from.max(start + entry.header.size as usize))
}

/// Stops, and says where, once the record is as large as the smallest log surely has room for.
fn zero_from(tx: &mut Tx<'_>, target: Target, start: usize) -> Result<Option<usize>> {
    let len = tx.object(target)?.len as usize;
    for at in (start..len).step_by(PAGE as usize) {
        let range = at..len.min(at + PAGE as usize);
        if tx.load_target(target, range.clone())?.iter().any(|&byte| byte != 0) {
            if tx.session()?.logged() > tx.engine().tuning.min_log / 4 {
                return Ok(Some(at));
            }
            tx.edit_target(target, range)?.fill(0);
        }
    }
    Ok(None)
}
