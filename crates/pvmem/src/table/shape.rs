//! What the name of a type says about its bytes, for callers that do not have the type itself.

use super::{key, value};

/// The most parts in a type whose bytes are checked. No key has more.
const MAX_PARTS: usize = crate::MAX_KEY_LEN;

/// A type that is made of numbers, `bool`, `unit`, `bytes` and `str`, in tuples and arrays.
pub struct Shape {
    is_key: bool,
    parts: Vec<Part>,
    /// The last part is in no array, so it needs nothing to mark its end.
    ends_open: bool,
}

#[derive(Clone, Copy)]
struct Part {
    name: &'static str,
    /// `None` for bytes and text.
    size: Option<usize>,
}

impl Part {
    fn named(name: &str, is_key: bool) -> Option<Self> {
        const SIZES: [(&[&str], Option<usize>); 7] = [
            (&["bytes", "str"], None),
            (&["unit"], Some(0)),
            (&["u8", "i8", "bool"], Some(1)),
            (&["u16", "i16"], Some(2)),
            (&["u32", "i32", "f32"], Some(4)),
            (&["u64", "i64", "f64"], Some(8)),
            (&["u128", "i128"], Some(16)),
        ];
        let find = |&(names, size): &(&[&'static str], _)| {
            names.iter().find(|&&it| it == name).map(|&name| Self { name, size })
        };
        SIZES.iter().find_map(find).filter(|_| !(is_key && ["unit", "f32", "f64"].contains(&name)))
    }

    fn admits(self, bytes: &[u8]) -> bool {
        match self.name {
            "str" => str::from_utf8(bytes).is_ok(),
            "bool" => matches!(bytes, [0 | 1]),
            _ => true,
        }
    }
}

impl Shape {
    /// `None` unless a table's keys can have this type.
    pub fn of_keys(name: &str) -> Option<Self> {
        Self::parse(name, true)
    }

    /// `None` if only a program can tell which bytes are of this type.
    pub fn of_values(name: &str) -> Option<Self> {
        Self::parse(name, false)
    }

    fn parse(mut name: &str, is_key: bool) -> Option<Self> {
        let mut shape = Self { is_key, parts: Vec::new(), ends_open: true };
        // Its length bounds the recursion.
        (name.len() <= crate::format::table::MAX_TYPE_LEN).then_some(())?;
        shape.add(&mut name).filter(|()| name.is_empty()).map(|()| shape)
    }

    /// Takes a type from the start of `text`.
    fn add(&mut self, text: &mut &str) -> Option<()> {
        let first = self.parts.len();
        if let Some(rest) = text.strip_prefix('(') {
            *text = rest;
            self.add(text)?;
            while let Some(rest) = text.strip_prefix(", ") {
                *text = rest;
                self.add(text)?;
            }
            *text = text.strip_prefix(')')?;
        } else if let Some(rest) = text.strip_prefix('[') {
            *text = rest;
            self.add(text)?;
            let (count, rest) = text.strip_prefix("; ")?.split_once(']')?;
            let (count, element) = (count.parse::<usize>().ok()?, self.parts.split_off(first));
            (count.checked_mul(element.len())? <= MAX_PARTS.checked_sub(first)?).then_some(())?;
            self.parts.extend(element.repeat(count));
            (*text, self.ends_open) = (rest, false);
        } else {
            let end = text.find([',', ';', ')']).unwrap_or(text.len());
            self.parts.push(Part::named(&text[..end], self.is_key)?);
            (*text, self.ends_open) = (&text[end..], true);
        }
        Some(())
    }

    /// The names of the types of its parts, in order. Nesting leaves no trace.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.parts.iter().map(|part| part.name)
    }

    /// Whether `bytes` are of this type. If they are, `each` has been given the bytes of every part.
    pub fn split<'a>(&self, mut bytes: &'a [u8], mut each: impl FnMut(&'a [u8])) -> bool {
        let read = if self.is_key { key::read_bytes } else { value::read_bytes };
        let mut take = |(place, part): (usize, &Part)| {
            let own = match part.size {
                Some(size) => bytes.split_off(..size),
                None => read(&mut bytes, self.is_last(place)),
            };
            own.filter(|own| part.admits(own)).map(&mut each)
        };
        self.parts.iter().enumerate().try_for_each(&mut take).is_some() && bytes.is_empty()
    }

    /// The bytes that start with these `parts`, each as it would be stored alone.
    pub fn join(&self, parts: &[Vec<u8>]) -> crate::Result<Vec<u8>> {
        let mut whole = Vec::new();
        for (place, (bytes, part)) in parts.iter().zip(&self.parts).enumerate() {
            let is_bare = part.size.is_some() || self.is_last(place);
            match self.is_key {
                true => key::write_bytes(bytes, is_bare, &mut whole),
                false => value::write_bytes(bytes, is_bare, &mut whole)?,
            }
        }
        Ok(whole)
    }

    fn is_last(&self, place: usize) -> bool {
        self.ends_open && place + 1 == self.parts.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::{Key, Value};

    fn parts_of(shape: Option<Shape>, bytes: &[u8]) -> Vec<Vec<u8>> {
        let (shape, mut parts) = (shape.unwrap(), Vec::new());
        assert!(shape.split(bytes, |part| parts.push(part.to_vec())));
        assert_eq!(shape.join(&parts).unwrap(), bytes);
        parts
    }

    #[test]
    fn it_splits_and_joins_as_the_types_themselves_encode() {
        type Nested = ((&'static str, bool), [i8; 2], &'static [u8]);
        let key = key::encode::<Nested>((("a\0", true), [-1, 1], b"\0z"));
        let expected: [&[u8]; 5] = [b"a\0", &[1], &[0x7F], &[0x81], b"\0z"];
        assert_eq!(parts_of(Shape::of_keys(&<Nested as Key>::name()), &key), expected);

        let key = key::encode::<[&str; 2]>(["a", "b"]);
        assert_eq!(parts_of(Shape::of_keys("[str; 2]"), &key), [b"a", b"b"]);

        let value = value::encode::<Nested>(&(("a\0", true), [-1, 1], b"\0z")).unwrap().to_vec();
        let expected: [&[u8]; 5] = [b"a\0", &[1], &[0xFF], &[1], b"\0z"];
        assert_eq!(parts_of(Shape::of_values(&<Nested as Value>::name()), &value), expected);
    }

    #[test]
    fn other_bytes_and_other_names_are_refused() {
        let wrong: [(&str, &[u8]); 5] = [
            ("u16", b"1"),
            ("u16", b"123"),
            ("str", b"caf\xE9"),
            ("bool", &[2]),
            ("(str, u8)", b"no end"),
        ];
        for (name, bytes) in wrong {
            assert!(!Shape::of_keys(name).unwrap().split(bytes, |_| {}), "{name}");
        }
        for name in ["", "uint64_t", "f32", "(u8", "(u8,u8)", "u8)", "[u8; 4097]", "[u8; -1]"] {
            assert!(Shape::of_keys(name).is_none(), "{name}");
        }
        assert!(Shape::of_values("(u8, {Job}#0123)").is_none());
    }
}
