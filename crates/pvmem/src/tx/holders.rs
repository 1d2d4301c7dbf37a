//! Giving extents, and the slabs of format 1, holders for their sums.

use super::alloc::{self, Fill};
use super::session::Session;
use super::{Part, RawRef, Target, bytes};
use crate::format::sums::{BLOCK, SUM, Summer, bytes_of, holder_len};
use crate::format::word::TableWord;
use crate::format::{Counter, Kind, Offset, SLAB};
use crate::space::{Cover, Object};
use crate::{ErrorKind, Result, sites};

impl Session<'_> {
    /// That of the extent or the slab at `start`, which the transaction has locked.
    pub(super) fn cover(&mut self, start: Offset) -> Result<Cover> {
        match self.cx.heap.covers.get(&start) {
            Some(&changed) => Ok(changed),
            None => Cover::of(self.cx.committed.map(self.engine), start),
        }
    }

    /// It has locked that for writing.
    pub(super) fn set_cover(&mut self, start: Offset, cover: Cover) {
        let earlier = self.cx.heap.covers.insert(start, cover);
        self.cx.savepoints.iter_mut().for_each(|open| open.note_cover(start, earlier));
        (self.cx.heap.is_used, self.cx.heap.takes_pages) = (true, true);
    }

    /// A holder with room for `count` sums, which starts with `sums`.
    fn new_holder(&mut self, sums: &[u32], count: u64) -> Result<Object> {
        let (len, sums) = (holder_len(count), bytemuck::cast_slice(sums));
        let content = [Fill::Bytes(sums), Fill::Zeros(len as usize - sums.len())];
        alloc::create(self, Kind::Body, len, &content)
    }

    /// Gives the extent `owner` a new holder, with room for all its blocks, that starts with `sums`.
    pub(crate) fn set_sums(&mut self, owner: Target, sums: &[u32]) -> Result<()> {
        let index = self.touch(owner)?;
        let (owner, earlier) = (self.cx.writes.objects[index].object, self.cover(owner.at)?);
        let holder = self.new_holder(sums, owner.len.div_ceil(BLOCK))?;
        if let Some(earlier) = earlier.holder() {
            alloc::free(self, Target::of(&earlier))?;
        }
        self.cx.writes.note_change(index);
        self.set_cover(owner.at, Cover::All(holder));
        Ok(())
    }

    /// Marks the extent `owner`, which has no sums, as one that needs none.
    pub(crate) fn mark_unlogged(&mut self, owner: Target) -> Result<()> {
        self.touch(owner).map(|_| self.set_cover(owner.at, Cover::Unlogged))
    }

    /// Gives the extent `owner`, if all its blocks have sums, a holder in another place.
    pub(crate) fn move_sums(&mut self, owner: Target) -> Result<()> {
        let count = self.lock_for_writing(owner)?.len.div_ceil(BLOCK);
        let Cover::All(holder) = self.cover(owner.at)? else { return Ok(()) };
        let part = Part::new(..(count * SUM).min(holder.len) as usize);
        let sums = bytes::load(self, Target::of(&holder), part)?;
        self.set_sums(owner, &bytemuck::pod_collect_to_vec(&sums))
    }

    /// As [`Session::set_sums`] for a new extent, which it frees if that fails. A full store of format
    /// 1 has never had room for sums, so there the object waits for them with the others.
    pub(crate) fn set_first_sums(&mut self, owner: &Object, sums: Result<&[u32]>) -> Result<()> {
        let target = Target::of(owner);
        match sums.and_then(|sums| self.set_sums(target, sums)) {
            Err(full)
                if full.kind() == ErrorKind::Full && self.engine.header.upgrade_at().is_some() =>
            {
                Ok(())
            }
            outcome => outcome.inspect_err(|_| drop(alloc::free(self, target))),
        }
    }

    /// Makes an unnamed object that holds `content`, with its sums.
    #[inline]
    pub(crate) fn create_unnamed(&mut self, content: &[Fill<'_>]) -> Result<RawRef> {
        let len = content.iter().map(|fill| fill.len() as u64).fold(0, u64::saturating_add);
        let object = alloc::create(self, Kind::User, len, content)?;
        if !object.is_small() {
            let summer = Fill::sum(content);
            self.set_first_sums(
                &object,
                summer.as_ref().map(|it| &it.sums[..]).map_err(Clone::clone),
            )?;
        }
        Ok(RawRef::to(&object))
    }

    /// Gives sums to the objects in the plain slab of `witness`, if that is still live, and so keeps
    /// the slab from being given up.
    pub(crate) fn sum_slab(&mut self, witness: &Object) -> Result<()> {
        let (slab, class) = (witness.at.round_down(SLAB), witness.class());
        if self.object(Target::of(witness))?.class() != class {
            return Ok(());
        }
        (0..class.slots()).try_for_each(|slot| self.lock_place(class.slot_at(slab, slot)))?;
        if self.cover(slab)? != Cover::None {
            return Ok(());
        }
        let (map, mut bytes) = (self.cx.committed.map(self.engine), 0);
        map.probe(slab.span(SLAB))?;
        let sum = |slot| {
            let object = map.slot(slab, Kind::User, class, slot).ok()??;
            bytes += object.len as i64;
            Some(object.sum_for(map.crc(object.span())))
        };
        let sums = Vec::from_iter((0..class.slots()).map(sum).map(Option::unwrap_or_default));
        let holder = self.new_holder(&sums, class.slots())?;
        self.set_cover(slab, Cover::All(holder));
        self.count(Counter::UnsummedBytes, -bytes);
        Ok(())
    }

    /// Gives sums to up to `most` more blocks of the unnamed extent `owner`, and says whether any are
    /// left without.
    pub(crate) fn sum_blocks(&mut self, owner: Target, most: u64) -> Result<bool> {
        let owner = self.lock_for_writing(owner)?;
        let (holder, first) = match self.cover(owner.at)? {
            Cover::None => (None, 0),
            Cover::First(holder, done) => (Some(holder), done),
            Cover::All(_) | Cover::Unlogged => return Ok(false),
        };
        let (map, all) = (self.cx.committed.map(self.engine), owner.len.div_ceil(BLOCK));
        let blocks = first.min(all)..all.min(first.saturating_add(most));
        let sum = |block| {
            let span = owner.at.part(&bytes_of(block, owner.len));
            // A block that cannot be read is lost, whatever the medium shows there later.
            map.probe(span).map_or(0, |()| map.crc(span))
        };
        let span = (owner.at + blocks.start * BLOCK).span((blocks.end - blocks.start) * BLOCK);
        let is_readable = map.probe(span).is_ok();
        let sums = Vec::from_iter(blocks.clone().map(sum));
        // It may have been unlogged, and hold stores that its program never made durable.
        if is_readable && self.engine.home.medium.kind() == pvmem_media::Kind::Direct {
            self.engine.home.medium.flush(sites::IN_PLACE_FLUSH, span.range());
            self.cx.heap.wrote_home = true;
        }
        if holder.is_none() && blocks.end == all {
            return self.set_sums(Target::of(&owner), &sums).map(|()| false);
        }
        let holder = holder.map_or_else(|| self.new_holder(&[], all + 8 / SUM), Ok)?;
        let count = Cover::count_at(&holder);
        let word = TableWord::Number(blocks.end).encode(count);
        for (at, bytes) in
            [(blocks.start * SUM, bytemuck::cast_slice(&sums)), (count - holder.at, &word[..])]
        {
            bytes::overwrite(self, Target::of(&holder), at as usize, bytes)?;
        }
        let is_partial = blocks.end < all;
        self.set_cover(
            owner.at,
            if is_partial { Cover::First(holder, blocks.end) } else { Cover::All(holder) },
        );
        Ok(is_partial)
    }
}

impl Fill<'_> {
    /// The sums of `content`.
    pub(crate) fn sum(content: &[Self]) -> Result<Summer> {
        let mut summer = Summer::default();
        for fill in content {
            match *fill {
                Fill::Bytes(bytes) => summer.push(bytes)?,
                Fill::Zeros(len) => summer.push_zeros(len as u64)?,
            }
        }
        Ok(summer)
    }
}
