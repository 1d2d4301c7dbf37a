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
/// attributes allow, and one that does not fit fails when a value is read.
///
/// That failure is a [`WrongType`](crate::ErrorKind::WrongType) error.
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
        // The reader has a limit on nesting, and what it would refuse must not be stored.
        ciborium::from_reader::<serde::de::IgnoredAny, _>(&bytes[..]).map_err(|error| {
            Error::new(ErrorKind::TooLarge, format!("the value could not be read back: {error}"))
        })?;
        write_bytes(&bytes, is_last, to)
    }

    fn read(from: &mut &[u8], is_last: bool) -> Result<T> {
        ciborium::from_reader(read_bytes(from, is_last).unwrap_or_default()).map_err(|error| {
            let name = std::any::type_name::<T>();
            Error::new(
                ErrorKind::WrongType,
                format!("a stored value is not a valid {name}: {error}"),
            )
        })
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
}
