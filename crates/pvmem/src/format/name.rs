//! What a name can be.

use super::MAX_NAME_LEN;
use crate::error::quoted;
use crate::{Error, ErrorKind, Result};

/// Fails unless an object or a table can have this name.
#[inline]
pub fn check_name(name: &[u8]) -> Result<()> {
    let (kind, message) = match name.len() {
        0 => (ErrorKind::InvalidInput, "a name cannot be empty".to_owned()),
        len if len > MAX_NAME_LEN => (
            ErrorKind::TooLarge,
            format!("a name of {len} bytes is over the limit of {MAX_NAME_LEN}"),
        ),
        _ if name.contains(&0) => {
            (ErrorKind::InvalidInput, format!("the name {} contains a NUL byte", quoted(name)))
        }
        _ => return Ok(()),
    };
    Err(Error::new(kind, message))
}
