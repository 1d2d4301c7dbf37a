//! Writes the samples of the current format.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzEncoder;
use pvmem::{FORMAT_VERSION, Logging, Options, Result, Store, Tx, TxOptions};

use crate::{added_in_2, content, sample, scratch, unpack, upgrade};

/// A copy of an idle store that is still open is what a crash would leave.
fn keep(path: &Path, name: &str) -> Result<()> {
    let to = sample(FORMAT_VERSION, name);
    fs::create_dir_all(to.parent().unwrap())?;
    let mut packed = GzEncoder::new(File::open(path)?, Compression::best());
    io::copy(&mut packed, &mut File::create_new(to)?)?;
    Ok(())
}

fn fill_first(store: &Store) -> Result<()> {
    content::fill_first(store)?;
    added_in_2::fill_first(store)?;
    store.checkpoint()
}

fn fill_rest(store: &Store) -> Result<()> {
    added_in_2::fill_rest(store)?;
    content::fill_rest(store)
}

/// Begins an edit that the sample must not show.
fn spoil(store: &Store, options: TxOptions) -> Result<Tx<'_>> {
    let mut tx = store.begin(options)?;
    tx.edit(content::unnamed(&tx, 2000)?, ..)?.fill(0xEE);
    Ok(tx)
}

fn write(name: &str) -> Result<()> {
    let (_dir, path) = scratch()?;
    let options =
        Options::new().force_pmem(!name.ends_with("file")).shared(name.contains("shared"));
    let options = options.epoch(Duration::from_secs(3600));
    let store = options.open(&path)?;
    fill_first(&store)?;
    match name {
        "closed" => fill_rest(&store).and_then(|()| store.close())?,
        "crashed-file" => fill_rest(&store)?,
        "crashed-undo" => {
            fill_rest(&store)?;
            let _open = spoil(&store, TxOptions::new().logging(Logging::Undo))?;
            return keep(&path, name);
        }
        "crashed-epoch" => {
            store.set_savings(false, Some(0));
            fill_rest(&store).and_then(|()| store.sync())?;
            spoil(&store, TxOptions::new())?.commit()?;
        }
        "crashed-shared" | "crashed-shared-file" => {
            let (other, reader) = (options.open(&path)?, options.read_only(true).open(&path)?);
            let _old = reader.snapshot()?;
            added_in_2::fill_rest(&other)?;
            store.checkpoint()?;
            content::fill_rest(&store)?;
            return keep(&path, name);
        }
        _ => unreachable!("{name} has no recipe"),
    }
    keep(&path, name)
}

#[test]
#[ignore = "it adds the samples of a new format"]
fn write_samples() -> Result<()> {
    crate::names(FORMAT_VERSION).iter().copied().try_for_each(write)?;

    let (_dir, path) = unpack(1, "closed")?;
    let store = upgrade::slowly(true).open(&path)?;
    while store.stat()?.unsummed_bytes > 150_000 {
        store.write(|tx| tx.put("new", "x").and_then(|()| tx.delete("new")))?;
    }
    keep(&path, "crashed-upgrade")
}
