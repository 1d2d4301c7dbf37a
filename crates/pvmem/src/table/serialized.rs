//! Values of any serde type, as CBOR.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::value::{Value, explain, read_bytes, sealed, write_bytes};
use crate::{Error, ErrorKind, Result};

/// Makes any serde type a table's value, as in `Table<u64, Serde<Job>>`. It is passed as `&Job`, and
/// returned as `Job`.
///
/// It is stored as CBOR, with the names of its fields. So the type can change as far as serde's own
/// attributes allow, and a table does not tell one serde type from another. Reading a value that does
/// not fit the type is a [`WrongType`](crate::ErrorKind::WrongType) error.
///
/// An insert reads its value back first, and refuses one that would not come back. As in JSON,
/// `Some(None)` and `Some(())` come back as `None`.
pub struct Serde<T>(PhantomData<fn() -> T>);

impl<T> sealed::Sealed for Serde<T> {}

impl<T: Serialize + DeserializeOwned + 'static> Value for Serde<T> {
    type In<'a> = &'a T;
    type Out<'a> = T;

    fn name() -> String {
        format!("{}cbor", explain::<T>())
    }

    fn write(value: &&T, is_last: bool, to: &mut Vec<u8>) -> Result<()> {
        let mut bytes = Vec::new();
        ciborium::into_writer(value, &mut bytes).map_err(|error| {
            Error::new(ErrorKind::InvalidInput, format!("cannot serialize the value: {error}"))
        })?;
        // Serde can write what it cannot read: deep nesting, or a skipped field with no default.
        if let Err(error) = ciborium::from_reader::<T, _>(&bytes[..]) {
            let message = format!("the value could not be read back: {}", cause(error));
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        write_bytes(&bytes, is_last, to)
    }

    fn read(from: &mut &[u8], is_last: bool) -> Result<T> {
        ciborium::from_reader(read_bytes(from, is_last).unwrap_or_default()).map_err(|error| {
            let (name, cause) = (std::any::type_name::<T>(), cause(error));
            Error::new(
                ErrorKind::WrongType,
                format!("a stored value is not a valid {name}: {cause}"),
            )
        })
    }
}

/// The library's own text is that of `Debug`.
fn cause(error: ciborium::de::Error<std::io::Error>) -> String {
    match error {
        ciborium::de::Error::Semantic(_, cause) => cause,
        ciborium::de::Error::RecursionLimitExceeded => "it is nested too deeply".into(),
        _ => "it is not CBOR".into(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::table::value::{decode, encode};

    #[test]
    fn a_value_comes_back_and_one_of_another_shape_is_an_error() {
        type Both = (Serde<BTreeMap<String, Vec<Option<f64>>>>, u8);
        let map = BTreeMap::from([("a".to_owned(), vec![Some(1.5), None])]);
        let bytes = encode::<Both>(&(&map, 7)).unwrap().into_owned();
        assert_eq!(decode::<Both>(&bytes).unwrap(), (map, 7));
        assert_eq!(decode::<(Serde<u64>, u8)>(&bytes).unwrap_err().kind(), ErrorKind::WrongType);
        assert_eq!(Serde::<u64>::name(), "{u64}cbor");
    }

    #[test]
    fn a_value_that_its_own_type_cannot_read_is_not_stored() {
        struct Lopsided;
        impl Serialize for Lopsided {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str("text")
            }
        }
        impl<'de> serde::Deserialize<'de> for Lopsided {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                u8::deserialize(from).map(|_| Self)
            }
        }
        let refusal = encode::<Serde<Lopsided>>(&&Lopsided).unwrap_err().to_string();
        assert!(refusal.starts_with("the value could not be read back: invalid type"), "{refusal}");
    }
}
