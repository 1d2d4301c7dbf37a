//! `pvmem tables`.

use pvmem::table::TableInfo;
use pvmem::{RawTable, Result};

use crate::output;
use crate::report::plain;
use crate::store::StoreArgs;

/// List tables: the number of pairs, the types of the keys and of the values, and the name
///
/// A name that is not plain text is quoted and escaped.
///
/// With --json, each object has `name`, which is null unless it is UTF-8, `name_hex`, `key_type`,
/// `value_type` and `pairs`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// Print one JSON array, with an object for each table
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let listing = args.store.read(|_, tx| {
        let tables = RawTable::list(tx).collect::<Result<Vec<_>>>()?;
        Ok(if args.json { json(&tables) } else { columns(&tables) })
    })?;
    output::print(&args.store.path, &listing)
}

fn json(tables: &[TableInfo<'_>]) -> String {
    let objects = tables.iter().map(|table| {
        serde_json::json!({
            "name": str::from_utf8(table.name).ok(),
            "name_hex": hex::encode(table.name),
            "key_type": table.key_type,
            "value_type": table.value_type,
            "pairs": table.len,
        })
    });
    format!("{:#}\n", serde_json::Value::from_iter(objects))
}

fn columns(tables: &[TableInfo<'_>]) -> String {
    let rows = Vec::from_iter(tables.iter().map(|table| {
        (table.len, [table.key_type.as_bytes(), table.value_type.as_bytes(), table.name].map(plain))
    }));
    let [keys, values] = [0, 1]
        .map(|column| rows.iter().map(|(_, row)| row[column].chars().count()).max().unwrap_or(0));
    rows.iter()
        .map(|(len, [key, value, name])| {
            format!("{len:>12}  {key:keys$}  {value:values$}  {name}\n")
        })
        .collect()
}
