//! Typed objects and fields, and every way to name one wrongly.

use pvmem::{ErrorKind, Logging, Persist, RawRef, Ref, Result, field};

use crate::support::{Scratch, kind, objects};

#[derive(Clone, Copy, Debug, PartialEq, Persist)]
#[repr(i16)]
enum Sign {
    Minus = -300,
    Plus = 300,
}

#[derive(Clone, Copy, Debug, PartialEq, Persist)]
#[repr(C)]
struct Checked {
    letter: char,
    sign: Sign,
    flags: [bool; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Persist)]
#[repr(C)]
struct Link<T, const N: usize> {
    wide: u128,
    next: Ref<Link<T, N>>,
    items: [T; N],
}

const CHECKED: Checked = Checked { letter: 'é', sign: Sign::Plus, flags: [true, false] };

#[test]
fn a_linked_list_of_generic_structs_survives_reopening() -> Result<()> {
    let store = Scratch::new();
    let head = store.write(|tx| {
        (0..5).try_fold(Ref::NULL, |next, wide| tx.create(Link { wide, next, items: [CHECKED] }))
    })?;
    store.reopen().read(|tx| {
        let (mut link, mut seen) = (head, Vec::new());
        while !link.is_null() {
            let Link { wide, next, items } = *tx.read(link)?;
            assert_eq!(items, [CHECKED]);
            seen.push(wide);
            link = next;
        }
        assert_eq!(seen, [4, 3, 2, 1, 0]);
        Ok(())
    })
}

#[test]
fn fields_are_written_aligned_and_in_place_under_both_loggings() -> Result<()> {
    type Big = Link<Checked, 99>;
    let store = Scratch::new();
    for logging in [Logging::Wal, Logging::Undo] {
        store.set_logging(logging);
        let mut expected = Big { wide: 1, next: Ref::NULL, items: [CHECKED; 99] };
        let big = store.write(|tx| tx.create(expected))?;
        let (wide, item) = (field!(big, Big.wide), field!(big, Big.items).at(98)?);
        (expected.wide, expected.items[98].flags[1]) = (2, true);
        store.write(|tx| {
            *tx.write(field!(item, Checked.flags).at(1)?)? = true;
            *tx.write(wide)? += 1;
            assert_eq!((tx.read(wide)?, tx.read(big)?), (&2, &expected));
            Ok(())
        })?;
        assert_eq!(store.read(|tx| tx.read(big).copied())?, expected);
        assert_eq!(kind(field!(big, Big.items).at(99)), ErrorKind::OutOfRange);
    }
    Ok(())
}

#[test]
fn null_stale_and_foreign_references_are_bad_and_so_is_a_double_free() -> Result<()> {
    let (store, other) = (Scratch::seeded(1), Scratch::seeded(2));
    let foreign = other.write(|tx| tx.create([1u64; 2]))?;
    let stale = store.write(|tx| tx.create([2u64; 2]))?;
    store.write(|tx| {
        tx.destroy(stale)?;
        assert_eq!(kind(tx.read(stale)), ErrorKind::BadRef);
        assert_eq!(kind(tx.destroy(stale)), ErrorKind::BadRef);
        Ok(())
    })?;
    let live = store.write(|tx| tx.create([3u64; 2]))?;
    let inside = Ref::from_raw(RawRef::from_bits(live.raw().to_bits() + 1));
    store.write(|tx| {
        for bad in [Ref::NULL, stale, foreign, inside, Ref::from_raw(RawRef::from_bits(!0))] {
            assert_eq!(kind(tx.read(bad)), ErrorKind::BadRef);
            assert_eq!(kind(tx.write(bad.at(1)?)), ErrorKind::BadRef);
            assert_eq!(kind(tx.destroy(bad)), ErrorKind::BadRef);
            assert_eq!(kind(tx.set_root("bad", bad)), ErrorKind::BadRef);
        }
        assert_eq!(tx.read(live)?, &[3; 2]);
        Ok(())
    })?;
    assert_eq!(objects(&store), 1);
    Ok(())
}

#[test]
fn an_object_of_another_size_is_the_wrong_type() -> Result<()> {
    Scratch::new().write(|tx| {
        for size in [0, 7, 9, 10_000] {
            let wrong = Ref::<Checked>::from_raw(tx.alloc(size)?);
            assert_eq!(kind(tx.read(wrong)), ErrorKind::WrongType);
            assert_eq!(kind(tx.read(field!(wrong, Checked.letter))), ErrorKind::WrongType);
            assert_eq!(kind(tx.write(wrong)), ErrorKind::WrongType);
            assert_eq!(kind(tx.destroy(wrong)), ErrorKind::WrongType);
        }
        Ok(())
    })
}

#[test]
fn bytes_that_are_no_value_are_refused_at_every_access() -> Result<()> {
    Scratch::new().write(|tx| {
        let cases: [(usize, &[u8]); 4] = [(0, &[0, 0xD8]), (3, &[1]), (4, &[0, 0]), (7, &[2])];
        for (offset, bytes) in cases {
            let pair = tx.create([CHECKED; 2])?;
            assert_eq!(tx.read(pair)?, &[CHECKED; 2]);
            tx.edit(pair.raw(), 8 + offset..)?[..bytes.len()].copy_from_slice(bytes);
            assert_eq!(kind(tx.read(pair)), ErrorKind::Damaged);
            assert_eq!(kind(tx.write(pair.at(1)?)), ErrorKind::Damaged);
            assert_eq!(tx.read(pair.at(0)?)?, &CHECKED);
        }
        Ok(())
    })
}

#[test]
fn a_nested_transaction_is_refused_and_the_outer_one_goes_on() -> Result<()> {
    let store = Scratch::new();
    let number = store.write(|tx| {
        assert_eq!(kind(store.write(|inner| inner.root::<u8>("n"))), ErrorKind::Nested);
        tx.create(1u8)
    })?;
    assert_eq!(store.read(|tx| tx.read(number).copied())?, 1);
    Ok(())
}
