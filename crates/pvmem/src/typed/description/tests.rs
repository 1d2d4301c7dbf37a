//! The bytes of a description.

use super::Description;
use crate::collections;

#[test]
fn a_description_is_stored_as_the_manual_says() {
    let expected: &[&[u8]] = &[
        b"\x03\x0fOption<Vec<u8>>\x10\x08\x04enum\x02\x02",
        b"\x04None\x00\x00\x04Some\x01\x01\x010\x08\x01",
        b"\x07Vec<u8>\x08\x08\x03vec\x02",
        b"\x02u8\x01\x01\x02u8",
    ];
    assert_eq!(Description::of::<Option<collections::Vec<u8>>>().to_bytes(), expected.concat());
}

#[test]
fn a_uuid_is_stored_as_its_bytes() {
    let id = uuid::Uuid::from_u128(0x0123_4567_89ab_cdef_0011_2233_4455_6677);
    assert_eq!(crate::typed::cast::value(id.as_bytes()).ok(), Some(&id));
    assert_eq!(Description::of::<uuid::Uuid>().to_bytes(), b"\x01\x04Uuid\x10\x01\x04uuid");
}
