//! The heap: chunks of pages, which hold slabs of small objects and extents for large ones.
//!
//! The medium records only what is allocated ([`map`]), and changes to that ride in transactions'
//! records ([`ops`]). What is free is worked out in DRAM, a chunk and a slab at a time, before
//! anything in that chunk or slab first changes. Everything that can fail for lack of room happens
//! here, before a commit point.
//!
//! Lock order: a cache of slots, the ledger.

#[expect(unsafe_code)]
mod blocks;
#[expect(unsafe_code)]
mod claim;
mod heap;
mod ledger;
pub(crate) mod map;
pub(crate) mod ops;
mod pages;
mod pins;
mod runs;
mod slabs;
mod slots;
pub(crate) mod sums;
mod unlogged;

use std::sync::Arc;

pub(crate) use self::blocks::punch;
pub(crate) use self::claim::Claim;
pub(crate) use self::ledger::{Ledger, committed};
pub(crate) use self::map::{Map, Object};
pub(crate) use self::pages::Pages;
use self::pins::Pins;
pub(crate) use self::slabs::Bin;
pub(crate) use self::slots::NewSlab;
use self::slots::Slots;
pub(crate) use self::sums::Cover;
use self::unlogged::Unlogged;
use crate::Result;

pub(crate) struct Space {
    pub pages: Arc<Pages>,
    pub slots: Slots,
    pub pins: Pins,
    pub unlogged: Unlogged,
}

impl Space {
    pub(crate) fn new(pages: Pages) -> Result<Self> {
        let pages = Arc::new(pages);
        let (slots, pins) = (Slots::new(pages.clone())?, Pins::new(pages.home.clone()));
        Ok(Self { pages, slots, pins, unlogged: Unlogged::default() })
    }

    /// Forgets all that it knew to be free, and starts from `ledger`. Nothing is claimed.
    pub(crate) fn restart(&self, ledger: Ledger) {
        self.slots.forget();
        self.pages.restart(ledger);
    }

    /// Reads the slab or the table that lists `object`, before a commit frees it.
    #[inline]
    pub(crate) fn prepare_to_free(&self, object: &Object) -> Result<()> {
        match object.is_small() {
            true => self.slots.read_slab_of(object),
            false => self.pages.read_table_of(object.at),
        }
    }
}
