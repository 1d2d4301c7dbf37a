//! Opens arbitrary bytes and uses whatever opens. Any error will do, and no panic, hang or wild
//! access. Here every checksum passes, as it would in a file made to do harm.

#![no_main]

use std::fs::File;
use std::hint::black_box;
use std::os::unix::fs::FileExt;

use arbitrary::Arbitrary;
use pvmem::{ErrorKind, Logging, RawRef, RawTable, Result, Store, Tx, TxOptions};
use pvmem_fuzz::image::{IMAGES, Image};
use pvmem_fuzz::input::{Name, Size, rest};
use pvmem_fuzz::tables::{Call, Table, Tables};
use pvmem_fuzz::{Scratch, options};

const _: () = assert!(pvmem::__shared::ACCEPTS_FORGERIES);

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    image: u8,
    direct: bool,
    salvage: bool,
    backup: bool,
    #[arbitrary(with = rest)]
    steps: Vec<Step<'a>>,
}

/// All changes to the file come before the first open, and all writes after it.
#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Set(Place, u8),
    SetWord(Place, u64),
    Add(Place, i16),
    Copy { from: Place, to: Place, len: u8 },
    Raw(u16, &'a [u8]),
    Resize(u16),
    Write(Write),
}

/// A byte in or just after a structure.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Place(u16, u8);

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Write {
    Put(Name, Size),
    Append(Name, Size),
    Overwrite(Name, Size, Size),
    Rename(Name, Name),
    Delete(Name),
    Alloc(Size),
    Edit(u8, bool),
    Replace(u8, Size, Size),
    Upgrade,
    Free(u8),
    KeepVersions(Name, u8),
    Restore(Name, u8),
    Checkpoint,
    Compact,
    DeleteAll,
    Table(Table, Call),
}

impl Step<'_> {
    fn corrupt(&self, image: &Image, file: &File) {
        let at = |Place(line, byte)| {
            let line = image.lines.get(usize::from(line) % image.lines.len().max(1));
            line.unwrap_or(&0) + u64::from(byte % 128)
        };
        let read = |from, bytes: &mut [u8]| file.read_at(bytes, from).map(drop);
        match *self {
            Self::Set(place, byte) => file.write_all_at(&[byte], at(place)),
            Self::SetWord(place, word) => file.write_all_at(&word.to_le_bytes(), at(place) & !7),
            Self::Add(place, amount) => {
                let mut word = [0; 8];
                read(at(place), &mut word).unwrap();
                let sum = i64::from_le_bytes(word).wrapping_add(amount.into());
                file.write_all_at(&sum.to_le_bytes(), at(place))
            }
            Self::Copy { from, to, len } => {
                let mut bytes = vec![0; usize::from(len % 16 + 1) * 8];
                read(at(from) & !7, &mut bytes).unwrap();
                file.write_all_at(&bytes, at(to) & !7)
            }
            Self::Raw(offset, bytes) => file.write_all_at(bytes, u64::from(offset) * 8),
            Self::Resize(len) => file.set_len(33 * u64::from(len)),
            Self::Write(_) => Ok(()),
        }
        .unwrap();
    }
}

impl Write {
    fn run(self, store: &Store, objects: &[RawRef]) -> Result<()> {
        let object = |n| objects.get(usize::from(n) % objects.len().max(1)).copied();
        let write = |body: &dyn Fn(&mut Tx<'_>) -> Result<()>| store.write(body);
        match self {
            Self::Put(name, size) => write(&|tx| tx.put(name.bytes(), size.bytes())),
            Self::Append(name, size) => write(&|tx| tx.append(name.bytes(), size.bytes())),
            Self::Overwrite(name, at, size) => {
                write(&|tx| tx.write_at(name.bytes(), at.get() as u64, size.bytes()))
            }
            Self::Rename(from, to) => write(&|tx| tx.rename(from.bytes(), to.bytes())),
            Self::Delete(name) => write(&|tx| tx.delete(name.bytes()).map(drop)),
            Self::Alloc(size) => write(&|tx| tx.alloc(size.get()).map(drop)),
            Self::Edit(n, undo) => {
                let logging = if undo { Logging::Undo } else { Logging::Wal };
                store.write_with(TxOptions::new().logging(logging), |tx| {
                    tx.edit(object(n).unwrap_or_default(), ..).map(|bytes| bytes.fill(n))
                })
            }
            Self::Replace(n, at, size) => {
                write(&|tx| tx.overwrite(object(n).unwrap_or_default(), at.get(), &size.bytes()))
            }
            Self::Upgrade => store.upgrade(),
            Self::Free(n) => write(&|tx| tx.free(object(n).unwrap_or_default())),
            Self::KeepVersions(name, n) => write(&|tx| tx.keep_versions(name.bytes(), n.into())),
            Self::Restore(name, n) => write(&|tx| tx.restore(name.bytes(), (n % 4).into())),
            Self::Table(table, call) => {
                write(&|tx| Tables::default().call(tx, table, call).map(drop))
            }
            Self::Compact => store.compact(),
            Self::Checkpoint => store.checkpoint(),
            Self::DeleteAll => write(&|tx| {
                let names: Vec<_> = tx.list("").flatten().map(<[u8]>::to_vec).collect();
                names.iter().try_for_each(|name| tx.delete(name).map(drop))
            }),
        }
    }
}

/// Reads everything, and holds `check` to finding whatever damage a read meets.
fn read_all(store: &Store, objects: &[RawRef]) {
    let touch = |bytes: &[u8]| _ = black_box(bytes.iter().step_by(4096).chain(bytes.last()).max());
    let (tx, mut outcomes) = (store.begin(TxOptions::new().read_only(true)).unwrap(), Vec::new());
    for name in tx.list("").past_damage() {
        outcomes.push(name.and_then(|name| {
            tx.versions(name)?;
            if let Some(pin) = tx.pin_lazily(name)? {
                touch(pin.get(pin.len() / 2..)?);
                touch(tx.get_range(name, ..pin.len() / 2)?.unwrap_or_default());
            }
            tx.pin(name).map(|bytes| touch(bytes.as_deref().unwrap_or_default()))
        }));
    }
    for name in tx.list_roots("") {
        outcomes.push(name.and_then(|name| tx.get_raw_root(name)).map(drop));
    }
    for table in RawTable::list(&tx) {
        outcomes.push(table.and_then(|table| {
            let table = RawTable::new(table.name);
            table.range(&tx, ..)?.chain(table.range(&tx, ..)?.rev()).try_for_each(|pair| {
                let (key, value) = pair?;
                touch(value);
                table.get(&tx, key).map(drop)
            })
        }));
    }
    outcomes.extend(objects.iter().map(|&object| tx.load(object, ..).map(touch)));
    drop(tx);
    outcomes.push(store.stat().map(drop));
    if store.check().unwrap().is_sound() {
        let mut errors = outcomes.into_iter().filter_map(Result::err);
        let missed = errors.find(|error| error.kind() != ErrorKind::BadRef);
        assert!(missed.is_none(), "check missed {missed:?}");
    }
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let (scratch, image) = (Scratch::default(), &IMAGES[usize::from(input.image) % IMAGES.len()]);
    let (path, options) = (scratch.path("store"), options(input.direct));
    let file = image.write(&path);
    input.steps.iter().for_each(|step| step.corrupt(image, &file));
    let assert_sound = |copy| {
        let copy = options.clone().read_only(true).open(scratch.path(copy)).unwrap();
        assert_eq!(copy.check().unwrap().problems, []);
    };

    if let Ok(store) = options.clone().read_only(true).open(&path) {
        read_all(&store, &image.objects);
        if input.backup && store.backup(scratch.path("backup")).is_ok() {
            assert_sound("backup");
        }
    }
    if input.salvage && pvmem::salvage(&path, scratch.path("salvaged")).is_ok() {
        assert_sound("salvaged");
    }
    if let Ok(store) = options.open(&path) {
        for step in &input.steps {
            if let Step::Write(write) = step {
                let _ = write.run(&store, &image.objects);
            }
        }
        read_all(&store, &image.objects);
    }
});
