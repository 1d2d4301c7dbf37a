//! Opening, closing and steering a store.

use std::ffi::{c_int, c_uint};
use std::time::Duration;

use super::energy;
use crate::args::{Extensible, Out, Text, Versioned};
use crate::boundary::boundary;
use crate::debug;
use crate::error::Result;
use crate::flags::{CREATE_NEW, FORCE_PMEM, Flags, NO_CREATE, READ_ONLY, SHARED};
use crate::handle::StoreHandle;
use crate::lookup::{insert_store, remove_store, with_store};
use crate::stores::Store;

pub const NO_LIMIT: u64 = u64::MAX;

#[derive(Default)]
#[repr(C)]
struct Options {
    struct_size: usize,
    flags: u32,
    wait_ms: u32,
    max_size: u64,
    address_space: u64,
    epoch_ms: u64,
    energy: Versioned<energy::Policy>,
    mode: u64,
}

// SAFETY: see the definition.
unsafe impl Extensible for Options {
    const NAME: &str = "pvmem_options";
    const FIRST_SIZE: usize = 48;
}

impl Options {
    fn for_engine(&self) -> Result<pvmem::Options> {
        let flags =
            Flags::new(self.flags, READ_ONLY | NO_CREATE | CREATE_NEW | FORCE_PMEM | SHARED)?;
        let mut options = pvmem::Options::new()
            .read_only(flags.has(READ_ONLY))
            .shared(flags.has(SHARED))
            .create(!flags.has(NO_CREATE))
            .create_new(flags.has(CREATE_NEW))
            .wait(Duration::from_millis(self.wait_ms.into()));
        if flags.has(FORCE_PMEM) {
            options = options.force_pmem(true);
        }
        if let Some(durability) = flags.durability() {
            options = options.durability(durability);
        }
        if let Some(logging) = flags.logging() {
            options = options.logging(logging);
        }
        if self.address_space != 0 {
            options = options.address_space(self.address_space);
        }
        if self.mode != 0 {
            options = options.mode(self.mode.try_into().unwrap_or(u32::MAX));
        }
        if self.epoch_ms != 0 {
            options = options.epoch(Duration::from_millis(self.epoch_ms));
        }
        if let Some(policy) = self.energy.or_null() {
            options = options.energy(policy.read()?.for_engine()?);
        }
        Ok(match self.max_size {
            0 => options,
            NO_LIMIT => options.max_size(None),
            bytes => options.max_size(bytes),
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_open(path: Text, options: Versioned<Options>, out: Out<StoreHandle>) -> c_int {
    boundary(|| {
        let out = out.get("out")?;
        let (path, options) = (path.path("path")?, options.read()?);
        out.set(insert_store(Store {
            engine: options.for_engine()?.open(path)?,
            copies: Default::default(),
            debug: debug::is_requested(),
        })?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_close(store: StoreHandle) -> c_int {
    boundary(|| {
        let Store { copies, engine, debug, .. } = *remove_store(store)?;
        drop(copies);
        engine.close()?;
        if debug { debug::check_all() } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_set_defaults(store: StoreHandle, flags: c_uint) -> c_int {
    with_store(store, |store| {
        let flags = Flags::new(flags, 0)?;
        if let Some(durability) = flags.durability() {
            store.engine.set_durability(durability);
        }
        if let Some(logging) = flags.logging() {
            store.engine.set_logging(logging);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_set_write_timeout(store: StoreHandle, ms: u64) -> c_int {
    with_store(store, |store| {
        store.engine.set_write_timeout(Duration::from_millis(ms));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_claim(store: StoreHandle, name: Text) -> c_int {
    with_store(store, |store| Ok(store.engine.claim(name.get("name")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_unclaim(store: StoreHandle, name: Text) -> c_int {
    with_store(store, |store| Ok(store.engine.unclaim(name.get("name")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_sync(store: StoreHandle) -> c_int {
    with_store(store, |store| Ok(store.engine.sync()?))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_checkpoint(store: StoreHandle) -> c_int {
    with_store(store, |store| Ok(store.engine.checkpoint()?))
}
