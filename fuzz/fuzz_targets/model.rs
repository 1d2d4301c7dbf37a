//! Runs transactions, crashes and snapshots, and compares every answer with a model's.

#![no_main]

use std::collections::BTreeMap;
use std::ops::Range;

use arbitrary::Arbitrary;
use pvmem::{
    Durability, ErrorKind, Logging, Pinned, RawRef, ReadTx, Result, Snapshot, Store, Tx, TxOptions,
};
use pvmem_fuzz::image::{EMPTY, IMAGES, OLD};
use pvmem_fuzz::input::{Name, Size, few, rest};
use pvmem_fuzz::tables::{self, Table, Tables};
use pvmem_fuzz::{Scratch, options};

#[derive(Arbitrary, Debug)]
struct Input {
    direct: bool,
    /// Whether the store starts as a sample of format 1, and so gains its sums meanwhile.
    old: u8,
    bounded: bool,
    #[arbitrary(with = rest)]
    steps: Vec<Step>,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Transaction {
        undo: bool,
        durability: u8,
        end: End,
        #[arbitrary(with = few)]
        calls: Vec<Call>,
    },
    Pin(Name),
    Unpin,
    OpenReader,
    CloseReader,
    ToggleSnapshot,
    Checkpoint,
    Compact,
    Backup,
    Reopen,
}

#[derive(Arbitrary, Debug)]
enum End {
    Commit,
    Abort,
    /// Copies the file before the commit, as `kill -9` would leave it.
    CrashBefore,
    CrashAfter,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Call {
    Put(Name, Size),
    Stream(Name, Size, Option<Size>),
    Append(Name, Size),
    WriteAt(Name, Size, Size),
    Rename(Name, Name),
    Delete(Name),
    Get(Name),
    GetRange(Name, Size, Size),
    List(Name),
    Alloc(Size),
    AllocFrom(Size),
    Load(u8, Size, Size),
    Edit(u8, Size, Size),
    Overwrite(u8, Size, Size),
    Free(u8),
    LoadAnything(u64),
    Table(Table, tables::Call),
    /// Several calls on one table, so that inputs reach its deeper states as often as the rest.
    Tables(Table, [tables::Call; 4]),
}

#[derive(Clone, Default)]
struct Model {
    named: BTreeMap<Vec<u8>, Vec<u8>>,
    unnamed: Vec<(RawRef, Vec<u8>)>,
    /// How many other unnamed objects the store came with.
    strangers: u64,
    tables: Tables,
}

fn part(len: usize, start: Size, most: Size) -> Range<usize> {
    let start = start.get() % (len + 1);
    start..len.min(start + most.get())
}

impl Model {
    /// That of a store which has `objects`, no tables, and names that refuse no change.
    fn of(store: &Store, objects: &[RawRef]) -> Result<Self> {
        let names = store.read(|tx| tx.list("").map(|name| Ok(name?.to_vec())).collect())?;
        let (named, tx) = (Vec::<_>::into_iter(names), store.snapshot()?);
        let with_bytes = |name: Vec<u8>| Ok((name.clone(), tx.get(name)?.unwrap().to_vec()));
        let unnamed = objects.iter().map(|&object| Ok((object, tx.load(object, ..)?.to_vec())));
        Ok(Self {
            named: named.map(with_bytes).collect::<Result<_>>()?,
            unnamed: unnamed.collect::<Result<_>>()?,
            strangers: store.stat()?.unnamed_objects - objects.len() as u64,
            tables: Tables::default(),
        })
    }

    fn call(&mut self, tx: &mut Tx<'_>, call: Call) -> Result<()> {
        let count = self.unnamed.len();
        match call {
            Call::Put(name, size) => {
                tx.put(name.bytes(), size.bytes())?;
                self.named.insert(name.bytes(), size.bytes());
            }
            Call::Stream(name, size, hint) => {
                tx.put_stream(name.bytes(), &size.bytes()[..], hint.map(|hint| hint.get() as u64))?;
                self.named.insert(name.bytes(), size.bytes());
            }
            Call::Append(name, size) => {
                tx.append(name.bytes(), size.bytes())?;
                self.named.entry(name.bytes()).or_default().extend(size.bytes());
            }
            Call::WriteAt(name, at, size) => {
                let outcome = tx.write_at(name.bytes(), at.get() as u64, size.bytes());
                let Some(bytes) = self.named.get_mut(&name.bytes()) else {
                    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::NotFound);
                    return Ok(());
                };
                outcome?;
                bytes.resize(bytes.len().max(at.get() + size.get()), 0);
                bytes[at.get()..][..size.get()].copy_from_slice(&size.bytes());
            }
            Call::Rename(from, to) => match tx.rename(from.bytes(), to.bytes()) {
                Err(error) if !self.named.contains_key(&from.bytes()) => {
                    assert_eq!(error.kind(), ErrorKind::NotFound);
                }
                outcome => {
                    outcome?;
                    let bytes = self.named.remove(&from.bytes()).unwrap();
                    self.named.insert(to.bytes(), bytes);
                }
            },
            Call::Delete(name) => {
                let existed = tx.delete(name.bytes()).unwrap();
                assert_eq!(existed, self.named.remove(&name.bytes()).is_some());
            }
            Call::Get(name) => {
                assert!(tx.get(name.bytes())? == self.named.get(&name.bytes()).map(Vec::as_slice));
            }
            Call::GetRange(name, start, most) => {
                let Some(bytes) = self.named.get(&name.bytes()) else { return Ok(()) };
                let (range, pin) = (part(bytes.len(), start, most), tx.pin_lazily(name.bytes())?);
                assert!(*pin.unwrap().get(range.clone())? == bytes[range.clone()]);
                assert!(tx.get_range(name.bytes(), range.clone())? == Some(&bytes[range]));
            }
            Call::List(first) => {
                let expected = self.named.range(first.bytes()..).map(|(name, _)| name);
                assert!(tx.list_from("", first.bytes()).map(Result::unwrap).eq(expected));
            }
            Call::Alloc(size) => self.unnamed.push((tx.alloc(size.get())?, vec![0; size.get()])),
            Call::AllocFrom(size) => {
                self.unnamed.push((tx.alloc_from(&size.bytes())?, size.bytes()))
            }
            Call::Load(..) | Call::Edit(..) | Call::Overwrite(..) | Call::Free(_) if count == 0 => {
            }
            Call::Overwrite(n, start, most) => {
                let (object, bytes) = &mut self.unnamed[usize::from(n) % count];
                let range = part(bytes.len(), start, most);
                let new = &most.bytes()[..range.len()];
                tx.overwrite(*object, range.start, new)?;
                bytes[range].copy_from_slice(new);
            }
            Call::Load(n, start, most) => {
                let (object, bytes) = &self.unnamed[usize::from(n) % count];
                let range = part(bytes.len(), start, most);
                assert!(*tx.load(*object, range.clone())? == bytes[range]);
            }
            Call::Edit(n, start, most) => {
                let (object, bytes) = &mut self.unnamed[usize::from(n) % count];
                let range = part(bytes.len(), start, most);
                let (edited, bytes) = (tx.edit(*object, range.clone())?, &mut bytes[range]);
                assert!(edited == bytes);
                edited.copy_from_slice(&most.bytes()[..bytes.len()]);
                bytes.copy_from_slice(edited);
            }
            Call::Free(n) => {
                let (object, _) = self.unnamed.swap_remove(usize::from(n) % count);
                tx.free(object).unwrap();
                assert_eq!(tx.free(object).unwrap_err().kind(), ErrorKind::BadRef);
            }
            Call::LoadAnything(bits) => {
                let object = RawRef::from_bits(bits);
                let expected = match self.unnamed.iter().find(|(live, _)| *live == object) {
                    Some((_, bytes)) => Ok(&bytes[..]),
                    None if self.strangers > 0 => return Ok(()),
                    None => Err(ErrorKind::BadRef),
                };
                assert!(tx.load(object, ..).map_err(|error| error.kind()) == expected);
            }
            Call::Table(table, call) => match self.tables.call(tx, table, call) {
                Err(error) if !call.needs_no_space() => return Err(error),
                agrees => assert!(agrees.unwrap(), "{call:?}"),
            },
            Call::Tables(table, calls) => {
                calls.into_iter().try_for_each(|call| self.call(tx, Call::Table(table, call)))?
            }
        }
        Ok(())
    }

    fn compare(&self, store: &Store) {
        let report = store.check().unwrap();
        assert_eq!(report.problems, []);
        assert_eq!(report.unnamed_objects, self.unnamed.len() as u64 + self.strangers);
        self.compare_with(&store.snapshot().unwrap());
    }

    fn compare_with(&self, tx: &ReadTx<'_>) {
        assert!(tx.list("").map(Result::unwrap).eq(self.named.keys()));
        for (name, bytes) in &self.named {
            assert!(tx.get(name).unwrap() == Some(bytes));
        }
        for (object, bytes) in &self.unnamed {
            assert!(tx.load(*object, ..).unwrap() == bytes);
        }
        self.tables.compare(tx);
    }

    fn compare_after_crash(&self, store: &Store, direct: bool) {
        let scratch = Scratch::default();
        let copy = scratch.path("copy");
        std::fs::copy(store.path(), &copy).unwrap();
        for read_only in [true, false] {
            self.compare(&options(direct).read_only(read_only).open(&copy).unwrap());
        }
    }
}

/// A read-only handle, with a snapshot from its open and what that must show.
struct Reader(Snapshot, Model, Store);

impl Reader {
    fn new(handle: Store, seen: Model) -> Self {
        Self(handle.snapshot().unwrap(), seen, handle)
    }

    /// A new read has every commit of `writer`, which has made `now`.
    fn close(self, writer: &Store, now: &Model) {
        let Self(snapshot, seen, handle) = self;
        writer.sync().unwrap();
        now.compare(&handle);
        seen.compare_with(&snapshot);
    }
}

/// Whether `outcome` is a success. Only a full store, or a reader that has filled the log, may fail.
fn succeeds(outcome: Result<()>) -> bool {
    let is_expected = |kind| matches!(kind, ErrorKind::Full | ErrorKind::InUse);
    outcome.inspect_err(|error| assert!(is_expected(error.kind()), "{error}")).is_ok()
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let Input { direct, old, bounded, steps } = input;
    let (scratch, image) = (Scratch::default(), &IMAGES[if old % 8 == 7 { OLD } else { EMPTY }]);
    image.write(&scratch.path("store"));
    let options = options(direct).max_size(if bounded { 1 << 20 } else { 16 << 20 });
    let open =
        |read_only| options.clone().read_only(read_only).open(scratch.path("store")).unwrap();
    let mut store = open(false);
    let mut model = Model::of(&store, &image.objects).unwrap();
    let mut snapshot: Option<(Snapshot, Model)> = None;
    let end_snapshot = |(snapshot, seen): (Snapshot, Model)| seen.compare_with(&snapshot);
    let mut pins: Vec<(Pinned, Vec<u8>)> = Vec::new();
    let mut reader: Option<Reader> = None;
    let unpin = |(pinned, bytes): (Pinned, Vec<u8>)| assert!(*pinned == bytes);

    for step in steps {
        match step {
            Step::Transaction { undo, durability, end, calls } => {
                use Durability::{Buffered, Durable, Relaxed};
                let how = TxOptions::new()
                    .logging(if undo { Logging::Undo } else { Logging::Wal })
                    .durability([Durable, Buffered, Relaxed][usize::from(durability % 3)]);
                if matches!(end, End::CrashBefore) {
                    store.sync().unwrap();
                }
                let (mut tx, mut next) = (store.begin(how).unwrap(), model.clone());
                calls.into_iter().for_each(|call| _ = succeeds(next.call(&mut tx, call)));
                if matches!(end, End::CrashBefore) {
                    model.compare_after_crash(&store, direct);
                }
                if !matches!(end, End::Abort) && succeeds(tx.commit()) {
                    model = next;
                }
                if matches!(end, End::CrashAfter) {
                    store.sync().unwrap();
                    model.compare_after_crash(&store, direct);
                }
            }
            Step::Pin(name) => {
                let pinned = store.read(|tx| tx.pin(name.bytes())).unwrap();
                assert_eq!(pinned.is_some(), model.named.contains_key(&name.bytes()));
                pins.extend(pinned.zip(model.named.get(&name.bytes()).cloned()));
            }
            Step::Unpin => pins.pop().into_iter().for_each(unpin),
            Step::ToggleSnapshot => match snapshot.take() {
                Some(open) => end_snapshot(open),
                None => snapshot = Some((store.snapshot().unwrap(), model.clone())),
            },
            Step::OpenReader => {
                store.sync().unwrap();
                let new = Reader::new(open(true), model.clone());
                reader.replace(new).into_iter().for_each(|it| it.close(&store, &model))
            }
            Step::CloseReader => reader.take().into_iter().for_each(|it| it.close(&store, &model)),
            Step::Checkpoint => _ = succeeds(store.checkpoint()),
            Step::Compact => {
                // It would wait for the readers, which may show what it has to erase.
                snapshot.take().into_iter().for_each(end_snapshot);
                reader.take().into_iter().for_each(|it| it.close(&store, &model));
                succeeds(store.compact());
            }
            Step::Backup => {
                let copy = scratch.path("backup");
                store.backup(&copy).unwrap();
                model.compare(&options.clone().read_only(true).open(&copy).unwrap());
                std::fs::remove_file(copy).unwrap();
            }
            Step::Reopen => {
                pins.drain(..).for_each(unpin);
                snapshot.take().into_iter().for_each(end_snapshot);
                succeeds(store.close());
                store = open(false);
            }
        }
    }
    pins.into_iter().for_each(unpin);
    snapshot.into_iter().for_each(end_snapshot);
    reader.into_iter().for_each(|it| it.close(&store, &model));
    model.compare(&store);
});
