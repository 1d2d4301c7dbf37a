//! What the paper's structures ask of persistent memory, so that one copy of each runs both in a
//! transaction and with no log at all.

use std::ops::Range;

use anyhow::Result;
use bytemuck::Pod;
use pvmem::{RawRef, Tx};

/// An object. 0 is null.
pub type Ref = u64;

pub trait Heap {
    fn alloc(&mut self, bytes: &[u8]) -> Result<Ref>;

    fn free(&mut self, object: Ref) -> Result<()>;

    fn whole(&self, object: Ref) -> Result<&[u8]>;

    fn part(&self, object: Ref, range: Range<usize>) -> Result<&[u8]>;

    fn write(&mut self, object: Ref, offset: usize, bytes: &[u8]) -> Result<()>;

    fn create(&mut self, value: &impl Pod) -> Result<Ref> {
        self.alloc(bytemuck::bytes_of(value))
    }

    fn get<T: Pod>(&self, object: Ref) -> Result<&T> {
        Ok(bytemuck::from_bytes(self.whole(object)?))
    }
}

/// A word in an object: the object, and the word's offset.
#[derive(Clone, Copy)]
pub struct Word(pub Ref, pub usize);

impl Word {
    pub fn get(self, heap: &impl Heap) -> Result<u64> {
        Ok(*bytemuck::from_bytes(heap.part(self.0, self.1..self.1 + 8)?))
    }

    pub fn set(self, heap: &mut impl Heap, value: u64) -> Result<()> {
        heap.write(self.0, self.1, &value.to_ne_bytes())
    }
}

impl Heap for Tx<'_> {
    fn alloc(&mut self, bytes: &[u8]) -> Result<Ref> {
        Ok(self.alloc_from(bytes)?.to_bits())
    }

    fn free(&mut self, object: Ref) -> Result<()> {
        Ok(Tx::free(self, RawRef::from_bits(object))?)
    }

    fn whole(&self, object: Ref) -> Result<&[u8]> {
        Ok(self.load(RawRef::from_bits(object), ..)?)
    }

    fn part(&self, object: Ref, range: Range<usize>) -> Result<&[u8]> {
        Ok(self.load(RawRef::from_bits(object), range)?)
    }

    fn write(&mut self, object: Ref, offset: usize, bytes: &[u8]) -> Result<()> {
        Ok(self.overwrite(RawRef::from_bits(object), offset, bytes)?)
    }
}
