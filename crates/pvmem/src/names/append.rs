//! An append that is a transaction of its own.
//!
//! Most add a little to a large object that has room for it. Such an append is three writes: the bytes,
//! the sums of one or two blocks, and the entry's header. Any other is an ordinary [`Tx::append`].

use super::Entry;
use super::index::lookup;
use crate::format::checksum::{crc, crc_join};
use crate::format::entry::{HEADER, PROTECTED, inline_at};
use crate::format::sums::{BLOCK, SUM};
use crate::format::{Counter, Kind, Tree};
use crate::tx::{Blind, Transactions};
use crate::{Result, Tx, TxOptions};

/// The header and the name of an entry that takes the short way are no longer.
const LONGEST_HEAD: usize = 320;

#[inline]
pub(crate) fn append(
    store: &Transactions,
    options: TxOptions,
    name: &[u8],
    data: &[u8],
) -> Result<()> {
    store.write(options, |tx| {
        // The long way meets any error again, and says more about it.
        if tx.tails().is_empty() && matches!(to_last_entry(tx, name, data), Ok(Some(()))) {
            return Ok(());
        }
        tx.append(name, data)?;
        let entry = lookup(tx, Tree::Names, name)?;
        tx.session().map(|mut session| session.set_last_entry(entry.unwrap_or_default()))
    })
}

/// Appends to the object that the thread appended to last, if that is still `name`. An entry holds its
/// own name, so this needs no index.
fn to_last_entry(tx: &mut Tx<'_>, name: &[u8], data: &[u8]) -> Result<Option<()>> {
    macro_rules! some {
        ($option:expr) => {
            match $option {
                Some(value) => value,
                None => return Ok(None),
            }
        };
    }
    let (verified, len) = (&tx.engine().home.verified, data.len() as u64);
    let (mut blind, mut head) = (Blind::new(tx)?, [0; LONGEST_HEAD]);
    let head = some!(head.get_mut(..inline_at(name.len())).filter(|_| (1..=BLOCK).contains(&len)));
    let at = blind.last_entry();
    let object = some!(blind.lock(Kind::Entry, at)?.filter(|it| it.len >= head.len() as u64));
    blind.read(&object, 0, head);
    let (Entry { header: old, .. }, own) = some!(Entry::parse(at, head));
    let is_plain =
        own == name && (old.tree, old.flags & PROTECTED, old.history) == (Tree::Names as u8, 0, 0);
    some!(is_plain.then_some(()));

    let body = blind.lock(Kind::Body, old.body)?;
    let body = some!(body.filter(|body| !body.is_small() && old.size + len <= body.len));
    let holder = some!(blind.lock_holder(&body)?.filter(|_| verified.has_total(body.at, old.crc)));
    let (rest, next) = data.split_at(data.len().min((BLOCK - old.size % BLOCK) as usize));
    let (first, count) = (old.size / BLOCK * SUM, 1 + usize::from(!next.is_empty()));
    some!((first + count as u64 * SUM <= holder.len).then_some(()));
    blind.prepare(&holder, first, count as u64 * SUM)?;
    blind.prepare(&body, old.size, len)?;

    let mut sums = [0u32; 2];
    if !old.size.is_multiple_of(BLOCK) {
        blind.read(&holder, first, bytemuck::bytes_of_mut(&mut sums[0]));
    }
    let mut total = old.crc;
    for (sum, part) in sums.iter_mut().zip([rest, next]).take(count) {
        let (more, len) = (crc(part), part.len() as u64);
        (*sum, total) = (crc_join(*sum, more, len), crc_join(total, more, len));
    }
    let header = old.changed(old.size + len, total).sealed(&head[HEADER..]);
    blind.write(&body, old.size, data);
    blind.write(&holder, first, bytemuck::cast_slice(&sums[..count]));
    blind.write(&object, 0, bytemuck::bytes_of(&header));
    blind.count(Counter::NamedBytes, len as i64);
    verified.set_total(body.at, Some(total));
    Ok(Some(()))
}
