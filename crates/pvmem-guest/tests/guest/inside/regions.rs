//! `nvmmap` and the store, on a freshly formatted pool.

use std::io::ErrorKind as Io;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use pvmem::{ErrorKind, Options, RawRef, Region, RegionOptions, Store, nvmmap, nvmunlink};

const POOL: &str = "/dev/pvmem0";
const APP: &str = "/dev/pvmem0:app";
const MIB: usize = 1 << 20;

fn get(region: &Region, at: usize) -> u8 {
    assert!(at < region.len());
    // SAFETY: the byte is in the region, which only this thread uses.
    unsafe { region.as_ptr().add(at).read_volatile() }
}

fn set(region: &Region, at: usize, byte: u8) {
    assert!(at < region.len());
    // SAFETY: as above.
    unsafe { region.as_ptr().add(at).write_volatile(byte) };
    region.sync(at..at + 1);
}

fn allocated(region: &Region) -> usize {
    region.file().metadata().unwrap().blocks() as usize * 512
}

#[track_caller]
fn refused(path: &str, len: usize, options: RegionOptions, kind: Io) {
    let error = nvmmap(path, len, options).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(path), "{error:?}");
}

pub fn behave_as_documented() -> Result<()> {
    let seven = || RegionOptions::persist(7);
    refused(APP, MIB, seven().create(false), Io::NotFound);
    refused(APP, 0, seven(), Io::NotFound);
    refused(POOL, MIB, seven(), Io::InvalidInput);
    refused(APP, MIB, RegionOptions::nopersist(), Io::InvalidInput);
    refused("/dev/pvmem9:app", MIB, seven(), Io::NotFound);

    let region = nvmmap(APP, MIB, seven())?;
    assert_eq!(allocated(&region), 0);
    set(&region, 5000, 42);
    assert_eq!((get(&region, 5001), allocated(&region)), (0, 4096));
    drop(region);
    refused(APP, MIB, seven().create_new(true), Io::AlreadyExists);
    refused(APP, 2 * MIB, seven().read_only(true), Io::InvalidInput);

    let grown = nvmmap(APP, 8 * MIB, seven())?;
    let shorter = nvmmap(APP, 4096, seven())?;
    let whole = nvmmap(APP, 0, seven().read_only(true))?;
    assert_eq!((shorter.len(), whole.len(), get(&whole, 5000)), (4096, 8 * MIB, 42));
    grown.reserve(0..8 * MIB)?;
    set(&grown, 3 * MIB, 9);
    assert_eq!((get(&whole, 5000), get(&whole, 3 * MIB), allocated(&whole)), (42, 9, 8 * MIB));
    grown.punch(2 * MIB..4 * MIB)?;
    assert_eq!((get(&whole, 3 * MIB), allocated(&whole)), (0, 6 * MIB));

    assert_eq!(get(&nvmmap(APP, MIB, RegionOptions::persist(8))?, 5000), 0);
    nvmunlink(APP, 7)?;
    assert_eq!(get(&whole, 5000), 42);
    refused(APP, 0, seven(), Io::NotFound);
    assert_eq!(nvmunlink(APP, 7).unwrap_err().kind(), Io::NotFound);

    let volatile = [(); 2].map(|()| nvmmap(POOL, MIB, RegionOptions::nopersist()).unwrap());
    set(&volatile[0], 0, 1);
    assert_eq!((get(&volatile[0], 0), get(&volatile[1], 0)), (1, 0));
    Ok(())
}

/// Reserves `mib` for a region of the application at `path`, in one call.
pub fn reserve(path: &str, mib: &str) -> Result<()> {
    nvmmap(path, mib.parse::<usize>()? * MIB, RegionOptions::persist(1).reserve(true))?;
    Ok(())
}

/// The pool has a persistent limit of a few MiB.
pub fn a_full_pool_is_a_clean_error() -> Result<()> {
    let one = || RegionOptions::persist(1);
    refused(APP, 512 * MIB, one().reserve(true), Io::StorageFull);
    // Another process might have it open, so it stays. It is empty, so that less can be asked for.
    assert_eq!(one().create(false).open(APP, 0)?.metadata()?.len(), 0);

    let path = "/dev/pvmem0:full";
    let store = Store::open(path)?;
    let stale = store.write(|tx| tx.alloc(100_000))?;
    store.write(|tx| tx.free(stale))?;
    let mut names = Vec::new();
    for len in [MIB, 30_000, 2000, 40] {
        let error = loop {
            let name = names.len().to_string();
            match store.write(|tx| tx.put(&name, vec![7; len])) {
                Ok(()) => names.push(name),
                Err(error) => break error,
            }
        };
        assert_eq!(error.kind(), ErrorKind::Full, "{error}");
    }
    // Not one page is left, and references that lead into holes are still only errors.
    let rest = nvmmap(APP, 64 * MIB, one())?;
    (0..).step_by(4096).take_while(|&at| rest.reserve(at..at + 1).is_ok()).count();
    let guesses = (0..64 << 20).step_by(4096).map(|at| RawRef::from_bits(1 << 48 | at));
    let found = store.read(|tx| Ok(guesses.clone().chain([stale]).any(|r| tx.size_of(r).is_ok())));
    assert!(!found? && store.check()?.is_sound());
    assert_eq!(Store::open("/dev/pvmem0:another").unwrap_err().kind(), ErrorKind::Full);
    let leftover = Options::new().create(false).open("/dev/pvmem0:another").unwrap_err();
    assert_eq!(leftover.kind(), ErrorKind::NotFound);

    store.close()?;
    let store = Store::open(path)?;
    store.write(|tx| names.iter().try_for_each(|name| tx.delete(name).map(drop)))?;
    store.write(|tx| tx.put("again", vec![1; MIB]))?;
    assert!(names.len() > 5 && store.check()?.is_sound());
    Ok(())
}
