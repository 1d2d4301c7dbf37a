//! `Persist` for the types that have no fields, and for arrays.

use std::marker::PhantomData;

use super::Persist;
use super::cast::Plain;
use super::description::{Describer, Kind, Scalar};
use super::form::{Form, Reader, Writer};
use super::layout::InPlace;
use super::persist::NotTuple;
use crate::{RawRef, Result, Tx};

macro_rules! scalars {
    ($proof:ident: $($ty:ty => $scalar:ident),*) => {$(
        impl NotTuple for $ty {}

        impl Persist for $ty {
            type Layout = InPlace;
            const FORM: Form = Scalar::$scalar.form();
            const PLAIN: Option<Plain<Self>> = Plain::$proof();

            fn plain_name() -> Option<String> {
                Some(Scalar::$scalar.word().into())
            }

            fn describe(_: &mut Describer) -> Kind {
                Kind::Scalar(Scalar::$scalar)
            }
        }
    )*};
}

scalars!(of_pod: u8 => U8, u16 => U16, u32 => U32, u64 => U64, u128 => U128);
scalars!(of_pod: i8 => I8, i16 => I16, i32 => I32, i64 => I64, i128 => I128);
scalars!(of_pod: f32 => F32, f64 => F64, () => Unit);
scalars!(of_checked: bool => Bool, char => Char);
#[cfg(any(test, feature = "uuid"))]
scalars!(of_pod: uuid::Uuid => Uuid);

impl Persist for RawRef {
    type Layout = InPlace;
    const FORM: Form = Scalar::Raw.form();
    const PLAIN: Option<Plain<Self>> = Plain::RAW;

    fn describe(_: &mut Describer) -> Kind {
        Kind::Scalar(Scalar::Raw)
    }
}

impl<T: ?Sized> NotTuple for PhantomData<T> {}

impl<T: ?Sized + 'static> Persist for PhantomData<T> {
    type Layout = InPlace;
    const FORM: Form = Scalar::Unit.form();
    const PLAIN: Option<Plain<Self>> = Plain::of_pod();

    fn describe(_: &mut Describer) -> Kind {
        Kind::Scalar(Scalar::Unit)
    }
}

impl<T, const N: usize> NotTuple for [T; N] {}

impl<T: Persist, const N: usize> Persist for [T; N] {
    type Layout = T::Layout;
    const FORM: Form = Form { size: T::FORM.size * N, ..T::FORM };
    const PLAIN: Option<Plain<Self>> = Plain::ARRAY;

    fn plain_name() -> Option<String> {
        Some(format!("[{}; {N}]", T::plain_name()?))
    }

    fn describe(types: &mut Describer) -> Kind {
        Kind::Array(types.id::<T>(), N)
    }

    #[inline]
    fn write_fields(&self, mut to: Writer<'_>) {
        self.iter().for_each(|element| to.put(element));
    }

    #[inline]
    fn read_fields(mut from: Reader<'_>) -> Option<Self> {
        let elements: [Option<T>; N] = std::array::from_fn(|_| from.take());
        elements.iter().all(Option::is_some).then(|| elements.map(Option::unwrap))
    }

    fn initialize(tx: &mut Tx<'_>, object: RawRef, offset: usize) -> Result<()> {
        if T::FORM.starts_as_zeros {
            return Ok(());
        }
        (0..N).try_for_each(|index| T::initialize(tx, object, offset + index * T::FORM.size))
    }
}
