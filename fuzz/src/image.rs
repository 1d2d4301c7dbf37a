//! Valid stores for an input to corrupt. Raw bytes would seldom get past the header.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use pvmem::{Logging, RawRef, Result, Store, TxOptions};

use crate::input::Name;
use crate::tables::{Key, Table};
use crate::{Scratch, options};

const PAGE: usize = 4096;

/// The file of a store.
#[derive(Default)]
pub struct Image {
    len: u64,
    /// The pages that are not all zeros, with their offsets.
    pages: Vec<(u64, Vec<u8>)>,
    /// The offsets of the 64-byte lines that hold structures.
    pub lines: Vec<u64>,
    /// Every unnamed object that it has held.
    pub objects: Vec<RawRef>,
}

/// The place of the empty file in [`IMAGES`].
pub const EMPTY: usize = 3;
/// That of the store of format 1.
pub const OLD: usize = 4;

/// A closed store, a crashed one from each medium, an empty file, and a crashed store of format 1.
pub static IMAGES: LazyLock<[Image; 5]> = LazyLock::new(|| {
    let build = |direct, close| Image::build(direct, close).unwrap();
    [build(false, true), build(false, false), build(true, false), Image::default(), Image::old()]
});

impl Image {
    /// A sample that release 1 wrote.
    fn old() -> Self {
        let packed = &include_bytes!("../../tests/samples/format-1/crashed-undo.pvm.gz")[..];
        let (mut bytes, scratch) = (Vec::new(), Scratch::default());
        flate2::read::GzDecoder::new(packed).read_to_end(&mut bytes).unwrap();
        let image = Self::of(&bytes, Vec::new());
        image.write(&scratch.path("store"));
        let store = options(false).read_only(true).open(scratch.path("store")).unwrap();
        let tx = store.snapshot().unwrap();
        let roots = tx.list_roots("unnamed").map(|name| tx.get_raw_root(name.unwrap()).unwrap());
        Self { objects: roots.flatten().map(|(object, _)| object).collect(), ..image }
    }

    /// Objects hold zeros, so whatever else is in the file is a structure.
    fn build(direct: bool, close: bool) -> Result<Self> {
        let scratch = Scratch::default();
        let (path, mut objects) = (scratch.path("store"), Vec::new());
        let store = options(direct).open(&path)?;
        store.exclusive(|tx| {
            for name in 0..24 {
                let len = [0, 20, 20, 9000, 20][name as usize % 5];
                tx.put(Name(name).bytes(), vec![0; len])?;
            }
            for len in [1000, 1000, 1000, 10_000, 270_000] {
                objects.push(tx.alloc(len)?);
            }
            // One table has values in its leaves, in slabs, in a page and in an extent. The long
            // keys of the other make three levels.
            for number in 0..14 {
                let len = [0, 20, 1024, 1025, 4096, 9000, 1000][usize::from(number) % 7];
                Table(0).raw().insert(tx, &Key(0, number).bytes(), &vec![0; len])?;
            }
            for number in 1..10 {
                Table(1).raw().insert(tx, &Key(6, number).bytes(), &[0; 20])?;
            }
            tx.keep_versions(Name(1).bytes(), 2)?;
            tx.put(Name(1).bytes(), [0; 20])?;
            tx.set_raw_root("root", objects[0], 1)
        })?;
        store.checkpoint()?;
        Self::log_every_operation(&store, &mut objects)?;
        if close {
            store.close()?;
        }
        Ok(Self::of(&std::fs::read(path)?, objects))
    }

    fn of(bytes: &[u8], objects: Vec<RawRef>) -> Self {
        let in_use = |unit| {
            let parts = (0..).step_by(unit).zip(bytes.chunks(unit));
            parts.filter(|(_, part)| part.iter().any(|&byte| byte != 0))
        };
        Self {
            len: bytes.len() as u64,
            pages: in_use(PAGE).map(|(at, page)| (at, page.to_vec())).collect(),
            lines: in_use(64).filter(|(_, line)| !is_padding(line)).map(|(at, _)| at).collect(),
            objects,
        }
    }

    fn log_every_operation(store: &Store, objects: &mut Vec<RawRef>) -> Result<()> {
        store.write(|tx| tx.put(Name(32).bytes(), [0; 20]))?;
        let new = store.write(|tx| Ok([tx.alloc(5000)?, tx.alloc(130_000)?]))?;
        objects.extend(new);
        store.write_with(TxOptions::new().logging(Logging::Undo), |tx| {
            tx.edit(objects[1], ..16).map(|bytes| bytes.fill(1))
        })?;
        store.write(|tx| Table(0).raw().insert(tx, &Key(0, 20).bytes(), &[0; 2000]))?;
        store.write(|tx| Table(1).raw().remove(tx, &Key(6, 1).bytes()))?;
        store.write(|tx| tx.delete(Name(3).bytes()))?;
        store.write(|tx| tx.free(objects[2]))
    }

    /// Writes the image to a new sparse file.
    pub fn write(&self, path: &Path) -> File {
        let file = File::create_new(path).unwrap();
        file.set_len(self.len).unwrap();
        self.pages.iter().for_each(|(at, page)| file.write_all_at(page, *at).unwrap());
        file
    }
}

/// Whether `line` is from the middle of a long name or key.
fn is_padding(line: &[u8]) -> bool {
    line.iter().all(|&byte| byte == line[0])
}
