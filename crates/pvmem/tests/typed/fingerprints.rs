//! Fingerprints are stored, so these values hold for good.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use pvmem::collections::{BTreeMap, HashMap, String, Vec};
use pvmem::{Persist, RawRef, Ref, fingerprint};

macro_rules! types {
    ($(#[$repr:meta] $item:item)*) => {$(
        #[derive(Clone, Copy, Persist)]
        #[$repr]
        $item
    )*};
}

types! {
    #[repr(C)] struct Point { x: u32, y: u32 }
    #[repr(C)] struct Renamed { x: u32, #[persist(name = "y")] height: u32 }
    #[repr(C)] struct Swapped { y: u32, x: u32 }
    #[repr(C)] struct Pair<T> { x: T, y: T }
    #[repr(C)] struct Tree<T> { left: Ref<Tree<T>>, right: Ref<Tree<T>>, value: T }
    #[repr(C)] struct Even { next: Ref<Odd> }
    #[repr(C)] struct Odd { next: Ref<Even> }
    #[repr(C)] struct Loop { next: Ref<Loop> }
    #[repr(u8)] enum Two { A, B }
    #[repr(u8)] enum Reordered { B, A }
    #[repr(u8)] enum Three { A, B, C }
    #[repr(i8)] enum Negative { A = -1, B }
    #[repr(Rust)] struct Ordinary { x: u32, y: u32 }
    #[repr(Rust)] enum Unsized { A, B }
    #[repr(Rust)] enum Shape { Dot, Line(u8, u64), Square { side: Option<u16> } }
}

macro_rules! fingerprints {
    ($($ty:ty),* $(,)?) => { [$((stringify!($ty), fingerprint::<$ty>())),*] };
}

#[test]
fn fingerprints_never_change() {
    let found = fingerprints![
        u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, f32, f64, bool, char, (), RawRef,
        [u8; 3], Point, Negative, Tree<u64>, Vec<u8>, String, HashMap<str, u8>, HashMap<u8, u8>,
        BTreeMap<[u8], u8>, Option<u32>, (u8, u64), Shape, Duration, SystemTime,
    ];
    let found = found.map(|(name, fingerprint)| format!("{fingerprint:016x} {name}\n")).concat();
    assert_eq!(found, include_str!("fingerprints.txt"));
}

#[test]
fn types_that_read_their_bytes_differently_are_told_apart() {
    let mut seen = HashSet::new();
    for (name, fingerprint) in fingerprints![
        u64, i64, f64, [u32; 2], [u8; 8], [[u8; 4]; 2], [[u8; 2]; 4], Point, Swapped, Pair<i32>,
        u8, bool, Two, Reordered, Three, Negative, RawRef, Ref<u64>, Ref<i64>, Ref<Ref<u64>>,
        Ref<Tree<u64>>, Ref<Tree<i64>>, Vec<Ref<Vec<Ref<Point>>>>, Vec<Ref<Vec<Ref<Swapped>>>>,
        Vec<u8>, String, HashMap<str, u8>, HashMap<[u8], u8>, HashMap<str, i8>, BTreeMap<str, u8>,
        HashMap<u8, u16>, HashMap<u16, u8>, Option<u32>, Option<i32>, (u32, u32), Duration,
        SystemTime, (u64, u32),
    ] {
        assert!(seen.insert(fingerprint), "{name}");
    }
}

#[test]
fn the_names_of_types_do_not_count() {
    assert_eq!(fingerprint::<Point>(), fingerprint::<Pair<u32>>());
    assert_eq!(fingerprint::<Point>(), fingerprint::<Renamed>());
    assert_eq!(fingerprint::<Even>(), fingerprint::<Loop>());
}

#[test]
fn a_repr_that_changes_no_stored_byte_does_not_count() {
    assert_eq!(fingerprint::<Point>(), fingerprint::<Ordinary>());
    assert_eq!(fingerprint::<Two>(), fingerprint::<Unsized>());
}
