//! Converting a table to other types.

use super::{Key, RawTable, Table, Value, key, value};
use crate::{Error, ErrorKind, Result, Tx, memory};

pub(super) fn migrate<OldK: Key + ?Sized, OldV: Value + ?Sized>(
    tx: &mut Tx<'_>,
    new: RawTable<'_>,
    mut convert: impl FnMut(&mut Tx<'_>, OldK::Ref<'_>, OldV::Out<'_>) -> Result<()>,
) -> Result<bool> {
    let old = RawTable { name: new.name, types: Table::<OldK, OldV>::TYPES };
    if old.types.hash() == new.types.hash() {
        let [key, value] = old.types.names();
        let message = format!("a table cannot tell the types <{key}, {value}> from its new ones");
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .with_help("rename a field; a serde type changes by serde's attributes instead"));
    }
    match old.exists(tx) {
        Ok(true) => {}
        Err(error) if error.kind() != ErrorKind::WrongType => return Err(error),
        _ => return Ok(false),
    }
    let aside = format!("pvmem/migrating/{:016x}", tx.engine().header.random());
    let aside = RawTable::new(aside.as_bytes());
    tx.atomic(|tx| {
        old.rename(tx, aside.name)?;
        new.create(tx)?;
        let mut cursor = aside.cursor(tx);
        while let Some((key, value)) = cursor.next()? {
            // `convert` changes the transaction, so it cannot borrow from it.
            let (key, value) = (key.to_vec(), memory::concat(&[value])?);
            convert(cursor.tx(), key::decode::<OldK>(&key)?, value::decode::<OldV>(&value)?)?;
        }
        aside.delete(tx)
    })
}
