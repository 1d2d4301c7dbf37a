//! Ranges of keys.

use std::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use super::{Key, key};

/// What can stand for a key of type `K` at the end of a range: a [`Key::Ref`], and for bytes and text
/// anything that can be borrowed as those.
pub trait AsKey<K: ?Sized> {
    #[doc(hidden)]
    fn to_key_bytes(&self) -> Vec<u8>;
}

macro_rules! strings {
    ($($ty:ty),* => $borrowed:ty) => {$(
        impl<T: AsRef<$borrowed> + ?Sized> AsKey<$ty> for T {
            #[inline]
            fn to_key_bytes(&self) -> Vec<u8> {
                key::encode::<$ty>(self.as_ref()).into_owned()
            }
        }
    )*};
}

strings!([u8], &'static [u8] => [u8]);
strings!(str, &'static str => str);

macro_rules! scalars {
    ($($ty:ty),*) => {$(
        impl AsKey<$ty> for $ty {
            #[inline]
            fn to_key_bytes(&self) -> Vec<u8> {
                key::encode::<$ty>(*self).into_owned()
            }
        }
    )*};
}

scalars!(bool, u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

impl<'a, K: Key<Ref<'a> = T>, T: Copy, const N: usize> AsKey<[K; N]> for [T; N] {
    fn to_key_bytes(&self) -> Vec<u8> {
        key::encode::<[K; N]>(*self).into_owned()
    }
}

macro_rules! tuples {
    ($(($($key:ident $passed:ident),*; $last:ident $last_passed:ident))*) => {$(
        impl<'a, $($key: Key<Ref<'a> = $passed>, $passed: Copy,)* $last, $last_passed: Copy>
            AsKey<($($key,)* $last)> for ($($passed,)* $last_passed)
        where
            $last: Key<Ref<'a> = $last_passed> + ?Sized,
        {
            fn to_key_bytes(&self) -> Vec<u8> {
                key::encode::<($($key,)* $last)>(*self).into_owned()
            }
        }
    )*};
}

tuples! {
    (A P; B Q)
    (A P, B Q; C R)
    (A P, B Q, C R; D S)
    (A P, B Q, C R, D S; E T)
    (A P, B Q, C R, D S, E T; F U)
}

/// A range of keys of type `K`: `..`, `a..b` and the like, or a pair of [`Bound`]s.
pub trait KeyRange<K: ?Sized> {
    #[doc(hidden)]
    fn encode(self) -> (Bound<Vec<u8>>, Bound<Vec<u8>>);
}

impl<K: ?Sized> KeyRange<K> for RangeFull {
    #[inline]
    fn encode(self) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        (Bound::Unbounded, Bound::Unbounded)
    }
}

macro_rules! ranges {
    ($($range:ty),*) => {$(
        impl<K: Key + ?Sized, T: AsKey<K>> KeyRange<K> for $range {
            #[inline]
            fn encode(self) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
                let encode = |bound: Bound<&T>| bound.map(T::to_key_bytes);
                (encode(self.start_bound()), encode(self.end_bound()))
            }
        }
    )*};
}

ranges!(
    Range<T>,
    RangeFrom<T>,
    RangeInclusive<T>,
    RangeTo<T>,
    RangeToInclusive<T>,
    (Bound<T>, Bound<T>)
);
