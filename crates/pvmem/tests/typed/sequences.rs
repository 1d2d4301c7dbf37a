//! `Vec` and `String` against the standard library's.

use fastrand::Rng;
use pvmem::{ErrorKind, ReadTx, Result, Tx, collections};

use crate::model::{Subject, matches_its_model};
use crate::support::{Scratch, kind};

/// Its size is no power of two.
pub type Element = [u32; 3];

impl Subject for collections::Vec<Element> {
    type Model = Vec<Element>;

    fn step(
        self,
        tx: &mut Tx,
        model: &mut Self::Model,
        rng: &mut Rng,
        target: usize,
    ) -> Result<()> {
        let (len, value) = (model.len(), [rng.u32(..), 1, rng.u32(..)]);
        let (a, b, few) = (rng.usize(..=len), rng.usize(..=len), rng.usize(..8));
        let range = a.min(b)..a.max(b);
        match (rng.u8(..16), len < target) {
            (0..3, true) => self.push(tx, value).map(|()| model.push(value))?,
            (3..5, true) => self.insert(tx, a, value).map(|()| model.insert(a, value))?,
            (5..7, true) => {
                self.extend_from_slice(tx, &[value; 8][..few])?;
                model.extend_from_slice(&[value; 8][..few]);
            }
            (7, _) => {
                let len = (len + few).saturating_sub(4);
                self.resize(tx, len, value).map(|()| model.resize(len, value))?;
            }
            (0..3, false) => assert_eq!(self.pop(tx)?, model.pop()),
            (3, false) if a < len => assert_eq!(self.remove(tx, a)?, model.remove(a)),
            (4, false) if a < len => assert_eq!(self.swap_remove(tx, a)?, model.swap_remove(a)),
            (5, false) => {
                self.retain(tx, |v| v[0] % 256 != value[0] % 256)?;
                model.retain(|v| v[0] % 256 != value[0] % 256);
            }
            (6, false) if len < 20 => self.clear(tx).map(|()| model.clear())?,
            (8, _) => self.truncate(tx, len + few / 4).map(|()| model.truncate(len + few / 4))?,
            (9, false) => {
                self.truncate(tx, len - len / 50).map(|()| model.truncate(len - len / 50))?
            }
            (10, _) if range.end < len => self.swap(tx, a, b).map(|()| model.swap(a, b))?,
            (11, _) => assert_eq!(
                self.get_mut(tx, a)?.map(|old| std::mem::replace(old, value)),
                model.get_mut(a).map(|old| std::mem::replace(old, value))
            ),
            (12, _) if few == 0 => {
                self.slice_mut(tx, range.clone())?.reverse();
                model[range].reverse();
            }
            (13, _) if value[0] % 32 == 0 => {
                self.shrink_to_fit(tx)?;
                assert_eq!(self.capacity(tx)?, len);
            }
            (14, _) => {
                self.reserve(tx, few)?;
                assert!(self.capacity(tx)? >= len + few);
            }
            _ => {
                assert_eq!((self.len(tx)?, self.is_empty(tx)?), (len, len == 0));
                assert_eq!((self.first(tx)?, self.last(tx)?), (model.first(), model.last()));
                assert_eq!(self.get(tx, a)?, model.get(a));
                assert_eq!(self.slice(tx, range.clone())?, &model[range]);
            }
        }
        Ok(())
    }

    fn contents(self, tx: &ReadTx) -> Result<Self::Model> {
        Ok(self.iter(tx)?.copied().collect())
    }
}

impl Subject for collections::String {
    type Model = String;

    fn step(self, tx: &mut Tx, model: &mut String, rng: &mut Rng, target: usize) -> Result<()> {
        let len = model.len();
        let character = rng.choice(['a', 'z', 'é', '語', '🦀']).unwrap();
        let text = character.to_string().repeat(rng.usize(..6));
        let start = model.floor_char_boundary(rng.usize(..=len));
        let end = model.floor_char_boundary(start + rng.usize(..20));
        let near_end = model.floor_char_boundary(len - len / 50);
        match (rng.u8(..6), len < target) {
            (0, true) => self.push(tx, character).map(|()| model.push(character))?,
            (1, true) => self.push_str(tx, &text).map(|()| model.push_str(&text))?,
            (2, true) => {
                self.insert(tx, start, character).map(|()| model.insert(start, character))?
            }
            (3, true) => {
                self.insert_str(tx, start, &text).map(|()| model.insert_str(start, &text))?
            }
            (0, false) => assert_eq!(self.pop(tx)?, model.pop()),
            (1, false) if start < len => assert_eq!(self.remove(tx, start)?, model.remove(start)),
            (2, false) => self.truncate(tx, near_end).map(|()| model.truncate(near_end))?,
            (3, false) if len < 20 => self.clear(tx).map(|()| model.clear())?,
            (4, _) => {
                self.replace_range(tx, start..end, &text)?;
                model.replace_range(start..end, &text);
            }
            _ => assert_eq!((self.as_str(tx)?, self.len(tx)?), (model.as_str(), len)),
        }
        Ok(())
    }

    fn contents(self, tx: &ReadTx) -> Result<String> {
        Ok(self.chars(tx)?.collect())
    }
}

#[test]
fn a_vector_matches_its_model() {
    matches_its_model::<collections::Vec<Element>>(1500);
}

#[test]
fn a_string_matches_its_model() {
    matches_its_model::<collections::String>(1500);
}

#[test]
fn a_large_vector_keeps_its_elements_as_it_grows() -> Result<()> {
    let store = Scratch::new();
    let vec = store.write(collections::Vec::new)?;
    for batch in 0..10u64 {
        let values = Vec::from_iter(batch * 30_000..(batch + 1) * 30_000);
        store.write(|tx| vec.extend_from_slice(tx, &values))?;
    }
    store.write(|tx| vec.iter_mut(tx).map(|values| values.for_each(|value| *value += 1)))?;
    assert!(store.reopen().read(|tx| Ok(vec.iter(tx)?.copied().eq(1..=300_000)))?);
    Ok(())
}

#[test]
fn what_would_panic_in_std_is_an_error_that_changes_nothing() -> Result<()> {
    let store = Scratch::new();
    let (vec, text) = store.write(|tx| {
        let vec = collections::Vec::from_slice(tx, &[1u16, 2])?;
        let text = collections::String::from_str(tx, "né")?;
        for index in [3, usize::MAX] {
            assert_eq!(kind(vec.insert(tx, index, 0)), ErrorKind::OutOfRange);
            assert_eq!(kind(vec.remove(tx, index)), ErrorKind::OutOfRange);
            assert_eq!(kind(vec.swap_remove(tx, index)), ErrorKind::OutOfRange);
            assert_eq!(kind(vec.swap(tx, 0, index)), ErrorKind::OutOfRange);
            assert_eq!(kind(vec.slice(tx, ..=index)), ErrorKind::OutOfRange);
            assert_eq!(kind(text.remove(tx, index)), ErrorKind::OutOfRange);
        }
        assert_eq!(kind(vec.reserve(tx, usize::MAX)), ErrorKind::TooLarge);
        assert_eq!(kind(vec.resize(tx, usize::MAX, 0)), ErrorKind::TooLarge);
        assert_eq!(kind(text.insert(tx, 2, 'x')), ErrorKind::InvalidInput);
        assert_eq!(kind(text.truncate(tx, 2)), ErrorKind::InvalidInput);
        assert_eq!(kind(text.replace_range(tx, ..2, "")), ErrorKind::InvalidInput);
        Ok((vec, text))
    })?;
    store.read(|tx| {
        assert_eq!((vec.as_slice(tx)?, text.as_str(tx)?), (&[1, 2][..], "né"));
        Ok(())
    })
}
