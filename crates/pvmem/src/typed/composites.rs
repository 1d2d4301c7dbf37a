//! `Persist` for the standard library's types that have fields. Each is stored as the struct or the
//! enum that a user would write for it.

use std::time::{Duration, SystemTime};

use super::description::{Describer, Kind, Variant};
use super::field::Search;
use super::form::{Cursor, Form, Reader, Writer};
use super::layout::ByValue;
use super::persist::NotTuple;
use crate::{Persist, RawRef, Result, Tx};

impl<T> NotTuple for Option<T> {}

impl<T: Persist> Persist for Option<T> {
    type Layout = ByValue;
    const FORM: Form = Form { starts_as_zeros: true, ..u8::FORM.then(T::FORM).padded() };

    fn plain_name() -> Option<String> {
        Some(format!("Option<{}>", T::plain_name()?))
    }

    fn describe(types: &mut Describer) -> Kind {
        let some = vec![types.member::<T>("0", &mut Cursor(1))];
        let variants = vec![Variant::new("None", 0, vec![]), Variant::new("Some", 1, some)];
        Kind::Enum(types.id::<u8>(), variants)
    }

    #[inline]
    fn write_fields(&self, mut to: Writer<'_>) {
        if let Some(value) = self {
            to.put(&true);
            to.put(value);
        }
    }

    #[inline]
    fn read_fields(mut from: Reader<'_>) -> Option<Self> {
        if from.take()? { from.take().map(Some) } else { Some(None) }
    }
}

macro_rules! tuples {
    () => {};
    ($($index:tt $part:ident)+) => {
        impl<$($part: Persist),+> Persist for ($($part,)+) {
            type Layout = ByValue;
            const FORM: Form = Form::empty(1)$(.then($part::FORM))+.padded();

            fn describe(types: &mut Describer) -> Kind {
                let mut at = Cursor(0);
                Kind::Struct(vec![$(types.member::<$part>(stringify!($index), &mut at)),+])
            }

            #[inline]
            fn write_fields(&self, mut to: Writer<'_>) {
                $(to.put(&self.$index);)+
            }

            #[inline]
            fn read_fields(mut from: Reader<'_>) -> Option<Self> {
                Some(($(from.take::<$part>()?,)+))
            }

            fn initialize(tx: &mut Tx<'_>, object: RawRef, offset: usize) -> Result<()> {
                let mut at = Cursor(offset);
                $($part::initialize(tx, object, at.pass::<$part>())?;)+
                Ok(())
            }

            #[inline]
            fn locate(search: &mut Search) {
                $(search.field::<$part>(std::mem::offset_of!(Self, $index));)+
            }
        }
    };
}

tuples!(0 A);
tuples!(0 A 1 B);
tuples!(0 A 1 B 2 C);
tuples!(0 A 1 B 2 C 3 D);
tuples!(0 A 1 B 2 C 3 D 4 E);
tuples!(0 A 1 B 2 C 3 D 4 E 5 F);
tuples!(0 A 1 B 2 C 3 D 4 E 5 F 6 G);
tuples!(0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H);

const NANOS: u32 = 1_000_000_000;

/// Whole seconds, and the nanoseconds after them.
macro_rules! time {
    ($ty:ty, $secs:ty, [$secs_name:literal, $nanos_name:literal], $split:expr, $join:expr) => {
        impl NotTuple for $ty {}

        impl Persist for $ty {
            type Layout = ByValue;
            const FORM: Form = <($secs, u32)>::FORM;

            fn plain_name() -> Option<String> {
                Some(stringify!($ty).into())
            }

            fn describe(types: &mut Describer) -> Kind {
                let mut at = Cursor(0);
                let secs = types.member::<$secs>($secs_name, &mut at);
                Kind::Struct(vec![secs, types.member::<u32>($nanos_name, &mut at)])
            }

            #[inline]
            fn write_fields(&self, to: Writer<'_>) {
                <($secs, u32)>::write_fields(&$split(*self), to)
            }

            #[inline]
            fn read_fields(from: Reader<'_>) -> Option<Self> {
                <($secs, u32)>::read_fields(from)
                    .filter(|&(_, nanos)| nanos < NANOS)
                    .and_then($join)
            }
        }
    };
}

time!(
    Duration,
    u64,
    ["secs", "nanos"],
    |duration: Duration| (duration.as_secs(), duration.subsec_nanos()),
    |(secs, nanos)| Some(Duration::new(secs, nanos))
);

time!(SystemTime, i64, ["secs_since_epoch", "nanos_since_epoch"], since_epoch, from_epoch);

fn since_epoch(time: SystemTime) -> (i64, u32) {
    let nanos = match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    (nanos.div_euclid(NANOS.into()) as i64, nanos.rem_euclid(NANOS.into()) as u32)
}

fn from_epoch((secs, nanos): (i64, u32)) -> Option<SystemTime> {
    let (epoch, whole) = (SystemTime::UNIX_EPOCH, Duration::from_secs(secs.unsigned_abs()));
    let time = if secs < 0 { epoch.checked_sub(whole) } else { epoch.checked_add(whole) };
    time?.checked_add(Duration::new(0, nanos))
}
