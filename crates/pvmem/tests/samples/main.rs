//! Stores that a release wrote open, whole, in this one. `tests/samples/README.md` describes them.

mod added_in_2;
mod content;
mod upgrade;
mod write;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use pvmem::{ErrorKind, FORMAT_VERSION, Options, Result, Store};
use tempfile::TempDir;

/// The samples of `version` that hold one of each thing that it can store.
fn names(version: u32) -> &'static [&'static str] {
    const ALL: [&str; 6] = [
        "closed",
        "crashed-file",
        "crashed-undo",
        "crashed-epoch",
        "crashed-shared",
        "crashed-shared-file",
    ];
    if version == 1 { &ALL[..4] } else { &ALL }
}

fn sample(version: u32, name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    root.join(format!("tests/samples/format-{version}/{name}.pvm.gz"))
}

fn scratch() -> io::Result<(TempDir, PathBuf)> {
    let dir = tempfile::tempdir_in("/dev/shm")?;
    let path = dir.path().join("sample.pvm");
    Ok((dir, path))
}

fn unpack(version: u32, name: &str) -> io::Result<(TempDir, PathBuf)> {
    let (dir, path) = scratch()?;
    let mut stored = GzDecoder::new(File::open(sample(version, name))?);
    io::copy(&mut stored, &mut File::create(&path)?)?;
    Ok((dir, path))
}

/// The store has all that a sample of `version` was filled with.
fn is_whole(store: &Store, version: u32) -> Result<()> {
    let problems = store.check()?.problems;
    assert!(problems.is_empty(), "{problems:?}");
    store.read(content::verify)?;
    if version >= 2 { store.read(added_in_2::verify) } else { Ok(()) }
}

#[test]
fn every_sample_opens_whole_on_each_medium_and_can_be_written() -> Result<()> {
    for version in 1..=FORMAT_VERSION {
        for (name, direct) in names(version).iter().flat_map(|name| [(name, false), (name, true)]) {
            println!("format {version}, {name}, direct: {direct}");
            let (_dir, path) = unpack(version, name)?;
            let options = Options::new().create(false).force_pmem(direct);
            is_whole(&options.clone().read_only(true).open(&path)?, version)?;

            let store = options.open(&path)?;
            is_whole(&store, version)?;
            let stat = store.stat()?;
            assert_eq!((stat.format_version, stat.dropped_records), (FORMAT_VERSION, 0));
            store.write(|tx| tx.put("new", [1; 100_000]))?;
            store.write(|tx| tx.delete("new"))?;
            store.close()?;
            is_whole(&options.open(&path)?, version)?;
        }
    }
    Ok(())
}

/// LevelDB's log in the sample. Only its first 32 puts are in the object, and the rest in a tail.
const LOG: &str = "db/000003.log";

fn puts_in(store: &Store, name: &str) -> Result<usize> {
    store.read(|tx| {
        let log = tx.get(name)?.unwrap();
        assert_eq!(tx.metadata(name)?.unwrap().size, log.len() as u64);
        assert_eq!(*tx.pin(name)?.unwrap(), *log);
        Ok(memchr::memmem::find_iter(log, "value ").count())
    })
}

#[test]
fn a_tail_is_part_of_its_object_for_a_reader_a_writer_and_a_writer_with_no_room() -> Result<()> {
    for (read_only, max_size) in [(true, None), (false, None), (false, Some(1 << 20))] {
        let (_dir, path) = unpack(1, "crashed-leveldb")?;
        let options = Options::new().force_pmem(true);
        let store = options.clone().read_only(read_only).max_size(max_size).open(&path)?;
        assert_eq!((puts_in(&store, LOG)?, store.dropped_at_open()), (1000, 0));
        assert_eq!(store.stat()?.unnamed_objects, u64::from(read_only || max_size.is_some()));
        if max_size.is_some() {
            for refused in
                [store.write(|tx| tx.append(LOG, "!")), store.write(|tx| tx.rename(LOG, "b"))]
            {
                assert_eq!(refused.unwrap_err().kind(), ErrorKind::Full);
            }
            store.write(|tx| tx.set_protected(LOG, false))?;
        }
        assert!(store.check()?.is_sound());
        store.close()?;
        let store = options.max_size(None).open(&path)?;
        assert_eq!((puts_in(&store, LOG)?, store.stat()?.unnamed_objects), (1000, 0));
    }
    Ok(())
}

#[test]
fn a_damaged_frame_of_a_tail_is_reported_as_dropped() -> Result<()> {
    let (_dir, path) = unpack(1, "crashed-leveldb")?;
    let mut bytes = fs::read(&path)?;
    let at = memchr::memmem::find(&bytes, b"value 999").unwrap();
    bytes[at] ^= 1;
    fs::write(&path, bytes)?;
    for read_only in [true, false] {
        let store = Options::new().read_only(read_only).open(&path)?;
        assert_eq!((puts_in(&store, LOG)?, store.dropped_at_open()), (999, 1));
        assert_eq!(store.stat()?.dropped_records, 1);
    }
    Ok(())
}

#[test]
fn a_tail_whose_label_is_damaged_is_reported_as_dropped() -> Result<()> {
    // The size, the checksum and the name's length precede the name.
    for before_name in [24, 16, 8, 3, 0] {
        let (_dir, path) = unpack(1, "crashed-leveldb")?;
        // This leaves the label only at its home, and has no room to finish the tail.
        Options::new().force_pmem(true).max_size(Some(1 << 20)).open(&path)?.close()?;
        let mut bytes = fs::read(&path)?;
        let name = memchr::memmem::find_iter(&bytes, LOG).find(|at| at % 4096 == 32).unwrap();
        bytes[name - before_name] ^= 1;
        fs::write(&path, bytes)?;
        let store = Options::new().read_only(true).open(&path)?;
        assert_eq!((puts_in(&store, LOG)?, store.dropped_at_open()), (32, 1));
    }
    Ok(())
}
