//! What roots lead to, found from their stored descriptions, without the program's types.

mod events;
mod objects;
pub(crate) mod reach;
mod search;

pub use self::events::{Event, walk_root};
use crate::names::roots;
use crate::typed::description::{Description, Id};
use crate::{ReadTx, Result};

/// The name of the type of the root `name`, if there is such a root and it has a description.
pub fn root_type(tx: &ReadTx<'_>, name: &[u8]) -> Result<Option<String>> {
    let types = roots::get(tx, name)?.and_then(|root| Description::parse(root.description));
    Ok(types.map(|types| types[Id::ROOT].name.clone()))
}
