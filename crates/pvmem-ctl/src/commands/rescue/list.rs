//! `pvmemctl rescue list`.

use anyhow::Result;
use serde_json::{Value, json};

use super::SourceArgs;
use crate::commands::regions;
use crate::rescue::{Contents, Source};
use crate::text;

/// List a pool's applications and their regions, as `regions` does
///
/// An application whose records are damaged is shown as quarantined, with no regions.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pool: SourceArgs,
    /// Print one JSON object, with sizes in bytes
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let source = Source::open(&args.pool.source)?;
    let Contents { apps, .. } = Contents::read(&source)?;
    source.ensure_unchanged()?;
    text::print(if args.json {
        let applications = Value::from_iter(apps.iter().map(regions::json));
        format!("{:#}\n", json!({ "applications": applications }))
    } else {
        regions::table(&apps)
    })
}
