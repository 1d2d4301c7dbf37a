//! `pvmem roots`.

use pvmem::__shared::root_type;
use pvmem::Result;

use crate::output;
use crate::report::plain;
use crate::store::StoreArgs;

/// List the roots of typed data: the type, and the name
///
/// The type is `-` if the root has no description of it. A name that is not plain text is quoted and
/// escaped.
///
/// Roots that C or release 1 made have no description. With --json, each object has `name`, which
/// is null unless it is UTF-8, `name_hex` and `type`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// Print one JSON array, with an object for each root
    #[arg(long)]
    json: bool,
}

type Root<'t> = (&'t [u8], Option<String>);

pub fn run(args: &Args) -> Result<()> {
    let listing = args.store.read(|_, tx| {
        let roots = tx.list_roots("").map(|name| name.and_then(|it| Ok((it, root_type(tx, it)?))));
        let roots = roots.collect::<Result<Vec<_>>>()?;
        Ok(if args.json { json(&roots) } else { columns(&roots) })
    })?;
    output::print(&args.store.path, &listing)
}

fn json(roots: &[Root<'_>]) -> String {
    let objects = roots.iter().map(|&(name, ref ty)| {
        serde_json::json!({ "name": str::from_utf8(name).ok(), "name_hex": hex::encode(name), "type": ty })
    });
    format!("{:#}\n", serde_json::Value::from_iter(objects))
}

fn columns(roots: &[Root<'_>]) -> String {
    /// A longer type pushes only its own name aside.
    const WIDEST: usize = 60;
    let types =
        Vec::from_iter(roots.iter().map(|(_, ty)| plain(ty.as_deref().unwrap_or("-").as_bytes())));
    let width = types.iter().map(|ty| ty.chars().count()).max().unwrap_or(0).min(WIDEST);
    types
        .iter()
        .zip(roots)
        .map(|(ty, (name, _))| format!("{ty:width$}  {}\n", plain(name)))
        .collect()
}
