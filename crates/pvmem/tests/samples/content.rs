//! What every sample holds: one of each thing that format 1 can store.
//!
//! The committed samples were filled by this code, so what it expects must never change. New content
//! belongs to new samples, with functions of their own.

use pvmem::collections::{BTreeMap, HashMap, String, Vec};
use pvmem::{Logging, Names, Persist, RawRef, ReadTx, Ref, Result, Store, Tx, TxOptions};

use crate::added_in_2;

#[derive(Clone, Copy, Debug, PartialEq, Persist)]
#[repr(u32)]
enum Colour {
    Red,
    Green = 7,
}

#[derive(Clone, Copy, Persist)]
#[repr(C)]
struct Link {
    next: Ref<Link>,
    weight: f64,
    colour: Colour,
    letter: char,
}

#[derive(Clone, Copy, Persist)]
#[repr(C)]
struct Root {
    links: Ref<Link>,
    title: String,
    squares: Vec<u64>,
    by_word: HashMap<str, u32>,
    by_number: HashMap<u32, u64>,
    ordered: BTreeMap<i32, u64>,
    ordered_bytes: BTreeMap<[u8], u32>,
}

const KEYS: u32 = 600;
const NAMES: u32 = 400;
/// Empty, in a slab of each step, the last that shares its entry, and in extents.
const SIZES: [usize; 7] = [0, 1, 300, 2000, 8000, 9000, 200_000];
const TITLE: &str = "größe 大小";
const C_TYPE: u64 = 0xC0FFEE;
const ODD_NAME: &[u8] = b"\xff\xfe/not UTF-8";

pub fn bytes(seed: usize, len: usize) -> std::vec::Vec<u8> {
    (0..len).map(|at| (at + at / 4093 + seed * 31) as u8).collect()
}

pub fn word(n: u32) -> std::string::String {
    format!("word {n}{}", "!".repeat(n as usize % 40))
}

fn name(n: u32) -> std::string::String {
    format!("directory/{n:04}")
}

/// The root that C would make: the reference to an unnamed object of `len` bytes.
pub fn unnamed(tx: &ReadTx<'_>, len: usize) -> Result<RawRef> {
    let (object, kind) = tx.get_raw_root(format!("unnamed {len}"))?.expect("a root");
    assert_eq!(kind, C_TYPE);
    Ok(object)
}

/// Every other key and name, from `first`.
fn add_half(tx: &mut Tx<'_>, first: u32) -> Result<()> {
    let root = tx.root::<Root>("typed")?;
    let root = *tx.read(root)?;
    for n in (first..KEYS).step_by(2) {
        root.by_word.insert(tx, &word(n), n)?;
        root.by_number.insert(tx, n, u64::from(n) << 33)?;
        root.ordered.insert(tx, n as i32 - 300, n.into())?;
        root.ordered_bytes.insert(tx, word(n).as_bytes(), n)?;
    }
    (first..NAMES).step_by(2).try_for_each(|n| tx.put(name(n), word(n)))
}

fn fill_home(tx: &mut Tx<'_>) -> Result<()> {
    add_half(tx, 0)?;
    for len in SIZES {
        tx.put(format!("named {len}"), bytes(len, len))?;
        let object = tx.alloc(len.max(1))?;
        tx.set_raw_root(format!("unnamed {len}"), object, C_TYPE)?;
    }
    tx.put("deleted", bytes(1, 50_000))?;
    tx.put("moving", "moved")?;
    tx.put("growing", bytes(2, 5000))?;
    tx.put("history", "version 1")?;
    tx.keep_versions("history", 2)
}

fn fill_typed(tx: &mut Tx<'_>) -> Result<()> {
    let root = tx.root::<Root>("typed")?;
    for (weight, colour, letter) in [(-0.5, Colour::Red, 'ß'), (1e300, Colour::Green, '大')] {
        let next = tx.read(root)?.links;
        tx.write(root)?.links = tx.create(Link { next, weight, colour, letter })?;
    }
    let Root { title, squares, .. } = *tx.read(root)?;
    title.push_str(tx, TITLE)?;
    (0..2000).try_for_each(|n| squares.push(tx, n * n))
}

fn fill_named(tx: &mut Tx<'_>) -> Result<()> {
    tx.delete("deleted")?;
    tx.rename("moving", ODD_NAME)?;
    tx.append("growing", &bytes(2, 12_000)[5000..])?;
    tx.put([b'n'; 4096], "the longest name")?;
    tx.set_protected([b'n'; 4096], true)
}

fn fill_unnamed(tx: &mut Tx<'_>) -> Result<()> {
    for len in SIZES {
        let object = unnamed(tx, len)?;
        tx.edit(object, ..len.min(9000))?.copy_from_slice(&bytes(len, len.min(9000)));
    }
    Ok(())
}

/// What comes before a checkpoint, and so lies at home in a crashed sample.
pub fn fill_first(store: &Store) -> Result<()> {
    store.write(fill_home)
}

/// What stays in the log, from several threads and under both kinds of logging.
pub fn fill_rest(store: &Store) -> Result<()> {
    store.write(|tx| add_half(tx, 1))?;
    std::thread::scope(|scope| scope.spawn(|| store.write(fill_typed)).join().unwrap())?;
    store.write_with(TxOptions::new().logging(Logging::Undo), fill_unnamed)?;
    store.write(fill_named)?;
    (2..5).try_for_each(|n| store.write(|tx| tx.put("history", format!("version {n}"))))
}

/// Leaves out the names that later formats add.
fn ours(names: Names<'_>) -> Result<std::vec::Vec<&[u8]>> {
    names.filter(|name| !name.as_ref().is_ok_and(|it| it.starts_with(added_in_2::PREFIX))).collect()
}

fn verify_named(tx: &ReadTx<'_>) -> Result<()> {
    let mut expected: std::collections::BTreeMap<std::vec::Vec<u8>, std::vec::Vec<u8>> = [
        (ODD_NAME.into(), "moved".into()),
        ("growing".into(), bytes(2, 12_000)),
        ("history".into(), "version 4".into()),
        ([b'n'; 4096].into(), "the longest name".into()),
    ]
    .into();
    expected.extend(SIZES.map(|len| (format!("named {len}").into(), bytes(len, len))));
    expected.extend((0..NAMES).map(|n| (name(n).into(), word(n).into())));
    assert!(ours(tx.list(""))?.iter().eq(expected.keys()));
    for (name, bytes) in &expected {
        assert!(tx.get(name)? == Some(bytes), "{}", name.escape_ascii());
    }

    assert!(tx.metadata([b'n'; 4096])?.unwrap().protected);
    let history = tx.metadata("history")?.unwrap();
    assert_eq!((history.version, history.keep_versions, history.protected), (4, 2, false));
    let year = 1970
        + history.modified.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs() / 31_556_952;
    assert!((2026..2200).contains(&year));
    assert_eq!(tx.get_version("history", 1)?, None);
    assert_eq!(tx.get_version("history", 2)?, Some(&b"version 2"[..]));
    assert_eq!(tx.get_version("history", 3)?, Some(&b"version 3"[..]));
    Ok(())
}

fn verify_typed(tx: &ReadTx<'_>) -> Result<()> {
    let root = *tx.read(tx.get_root::<Root>("typed")?.expect("a root"))?;
    let first = tx.read(root.links)?;
    let second = tx.read(first.next)?;
    assert_eq!((first.weight, first.colour, first.letter), (1e300, Colour::Green, '大'));
    assert_eq!((second.weight, second.colour, second.letter), (-0.5, Colour::Red, 'ß'));
    assert!(second.next.is_null());
    assert_eq!(root.title.as_str(tx)?, TITLE);
    assert!(root.squares.iter(tx)?.copied().eq((0..2000).map(|n| n * n)));

    for n in 0..KEYS {
        assert_eq!(root.by_word.get(tx, &word(n))?, Some(&n));
        assert_eq!(root.by_number.get(tx, &n)?, Some(&(u64::from(n) << 33)));
        assert_eq!(root.ordered_bytes.get(tx, word(n).as_bytes())?, Some(&n));
    }
    let lengths = [root.by_word.len(tx)?, root.by_number.len(tx)?, root.ordered_bytes.len(tx)?];
    assert_eq!(lengths, [KEYS as usize; 3]);
    let ordered = root.ordered.iter(tx)?.map(|pair| pair.map(|(&key, &value)| (key, value)));
    let ordered = ordered.collect::<Result<std::vec::Vec<_>>>()?;
    assert!(ordered.into_iter().eq((0..KEYS).map(|n| (n as i32 - 300, n.into()))));
    Ok(())
}

/// Reads everything.
pub fn verify(tx: &ReadTx<'_>) -> Result<()> {
    verify_named(tx)?;
    verify_typed(tx)?;
    assert_eq!(ours(tx.list_roots(""))?.len(), SIZES.len() + 1);
    for len in SIZES {
        let mut expected = bytes(len, len.min(9000));
        expected.resize(len.max(1), 0);
        assert!(tx.load(unnamed(tx, len)?, ..)? == expected, "the unnamed object of {len} bytes");
    }
    Ok(())
}
