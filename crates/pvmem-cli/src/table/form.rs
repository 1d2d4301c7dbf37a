//! How the keys and values of each type are typed and shown.

use std::borrow::Cow;

use pvmem::__shared::Shape;
use pvmem::{Error, ErrorKind, Result};

use super::compound;
use crate::report::{excerpt, plain};

/// The name of the type that any bytes have.
pub const BYTES: &str = "bytes";

/// Which half of a pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}

impl Part {
    fn noun(self) -> &'static str {
        if self == Self::Key { "key" } else { "value" }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Bytes,
    Str,
    /// A number or the like, with its conversions from text and to it.
    Scalar(fn(&str) -> Option<Vec<u8>>, fn(&[u8]) -> Option<String>),
    /// A tuple, an array, or a program's own type.
    Other,
}

/// A scalar that is stored as its bytes in memory.
macro_rules! in_memory {
    ($ty:ty) => {
        Kind::Scalar(
            |text| Some(text.parse::<$ty>().ok()?.to_ne_bytes().into()),
            |bytes| Some(<$ty>::from_ne_bytes(bytes.try_into().ok()?).to_string()),
        )
    };
}

/// An integer key, which is big-endian with its sign bit flipped.
macro_rules! ordered {
    ($ty:ty) => {
        Kind::Scalar(
            |text| Some((text.parse::<$ty>().ok()? ^ <$ty>::MIN).to_be_bytes().into()),
            |bytes| Some((<$ty>::from_be_bytes(bytes.try_into().ok()?) ^ <$ty>::MIN).to_string()),
        )
    };
}

impl Kind {
    pub(super) fn of(part: Part, name: &str) -> Self {
        macro_rules! integers {
            ($($ty:ty),*) => {$(
                if name == stringify!($ty) {
                    return if part == Part::Key { ordered!($ty) } else { in_memory!($ty) };
                }
            )*};
        }
        integers!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);
        match name {
            BYTES => Self::Bytes,
            "str" => Self::Str,
            "f32" => in_memory!(f32),
            "f64" => in_memory!(f64),
            "bool" => Self::Scalar(
                |text| Some(vec![text.parse::<bool>().ok()?.into()]),
                |bytes| matches!(bytes, [0 | 1]).then(|| (bytes == [1]).to_string()),
            ),
            "unit" => Self::Scalar(
                |text| text.is_empty().then(Vec::new),
                |bytes| bytes.is_empty().then(String::new),
            ),
            _ => Self::Other,
        }
    }
}

/// The keys, or the values, of one table.
pub struct Form {
    part: Part,
    type_name: String,
    kind: Kind,
    /// Absent if only its program knows which bytes are valid.
    shape: Option<Shape>,
    is_hex: bool,
}

impl Form {
    /// A type that has no other text is in hex, whatever `is_hex` says.
    pub fn new(part: Part, type_name: &str, is_hex: bool) -> Self {
        let shape = match part {
            Part::Key => Shape::of_keys(type_name),
            Part::Value => Shape::of_values(type_name),
        };
        let is_hex = is_hex || shape.is_none() || type_name.starts_with("[u8;");
        let (kind, type_name) = (Kind::of(part, type_name), plain(type_name.as_bytes()).into());
        Self { part, type_name, kind, shape, is_hex }
    }

    /// Its shape, if its text is an array of its parts.
    fn compound(&self) -> Option<&Shape> {
        self.shape.as_ref().filter(|_| !self.is_hex && matches!(self.kind, Kind::Other))
    }

    fn parse_parts(
        &self,
        shape: &Shape,
        text: &[u8],
        is_prefix: bool,
    ) -> Result<Cow<'static, [u8]>> {
        compound::parse(self.part, shape, text, is_prefix).map(Cow::Owned).ok_or_else(|| {
            self.not_valid(text)
                .with_help(r#"write its parts as a JSON array, such as '["attic",7]'"#)
        })
    }

    /// Whether the text is the stored bytes themselves.
    pub fn is_verbatim(&self) -> bool {
        !self.is_hex && matches!(self.kind, Kind::Bytes | Kind::Str)
    }

    /// The bytes that `text` stands for.
    pub fn parse<'a>(&self, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let (noun, type_name) = (self.part.noun(), &self.type_name);
        if let Some(shape) = self.compound() {
            return self.parse_parts(shape, text, false);
        }
        match self.kind {
            _ if self.is_hex => {
                let digits =
                    Vec::from_iter(text.iter().copied().filter(|c| !c.is_ascii_whitespace()));
                hex::decode(digits).map(Cow::Owned).map_err(|_| {
                    invalid(format!("the {noun} {} is not in hex", excerpt(text))).with_help(
                        format!(
                            "write two digits for each byte of the stored {type_name}, such as 00ff"
                        ),
                    )
                })
            }
            Kind::Scalar(parse, _) => {
                let bytes = str::from_utf8(text.trim_ascii()).ok().and_then(parse);
                bytes.map(Cow::Owned).ok_or_else(|| self.not_valid(text))
            }
            _ => Ok(text.into()),
        }
    }

    /// The bytes that the keys whose text starts with `text` start with.
    pub fn parse_prefix<'a>(&self, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if let Some(shape) = self.compound() {
            return self.parse_parts(shape, text, true);
        }
        if !self.is_hex && !self.is_verbatim() {
            return Err(invalid(format!(
                "a {} {} has no prefix",
                self.type_name,
                self.part.noun()
            ))
            .with_help("with `--hex-keys`, the prefix is one of the stored bytes"));
        }
        self.parse(text)
    }

    /// The text of the stored `bytes`.
    pub fn show<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let text = match (self.kind, self.compound()) {
            _ if self.is_hex => Some(hex::encode(bytes)),
            (_, Some(shape)) => compound::show(self.part, shape, bytes),
            (Kind::Scalar(_, show), _) => show(bytes),
            _ => return Ok(bytes.into()),
        };
        text.map(|text| text.into_bytes().into()).ok_or_else(|| {
            self.not_valid(bytes)
                .with_help(format!("`--hex-{}s` shows its bytes", self.part.noun()))
        })
    }

    /// Fails if `bytes` are known not to be of this type.
    pub fn check(&self, bytes: &[u8]) -> Result<()> {
        let is_valid = self.shape.as_ref().is_none_or(|shape| shape.split(bytes, |_| {}));
        if is_valid { Ok(()) } else { Err(self.not_valid(bytes).with_help(UNCHECKED)) }
    }

    /// Fails unless `bytes` are known to be of this type.
    pub fn prove(&self, bytes: &[u8]) -> Result<()> {
        let (noun, type_name) = (self.part.noun(), &self.type_name);
        match self.shape {
            Some(_) => self.check(bytes),
            None => Err(invalid(format!("cannot check that the {noun} is a valid {type_name}"))
                .with_help(UNCHECKED)),
        }
    }

    fn not_valid(&self, text: &[u8]) -> Error {
        invalid(format!(
            "the {} {} is not a valid {}",
            self.part.noun(),
            excerpt(text),
            self.type_name
        ))
    }
}

const UNCHECKED: &str =
    "`--unchecked` stores it, though the table's program may then fail to read it";

fn invalid(cause: String) -> Error {
    Error::new(ErrorKind::InvalidInput, cause)
}
