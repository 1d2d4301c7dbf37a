//! `pvmem stat`.

use indicatif::HumanBytes;
use pvmem::{Result, Stat, User, Users};

use crate::store::StoreArgs;
use crate::{output, report};

/// Show a store's medium, what it holds, the space it takes and who has it open
///
/// With --json, `medium` is "file", "direct" or "kernel", and `format_version` is the version of
/// the store's format. `named_objects` and `named_bytes` are the count and total size of named
/// objects, and `unnamed_objects` and `unnamed_bytes` those of the objects that programs allocated.
/// `unsummed_bytes` is how much of those has no checksum yet. `tables` and `table_pairs` count the
/// tables and all their pairs.
///
/// `used_bytes` is the allocated space, and `max_size` is the limit on that, or null. `log_bytes`
/// is the size of the log, `file_bytes` the file's length, and `disk_bytes` the disk space that it
/// takes. `dropped_records` counts the partial log records that were dropped by the last recovery
/// that dropped any.
///
/// `processes` lists each other handle that has the store open, with its `id`, its `role`, and
/// whether it is `in_another_container`. `oldest_snapshot_seconds` is the age of the oldest
/// snapshot of a reader or a shared writer, or null.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// Print one JSON object, with sizes in bytes
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let store = args.store.open_read_only()?;
    let (stat, users) = (store.stat()?, store.users()?);
    output::print(
        &args.store.path,
        &if args.json { json(&stat, &users) } else { table(&stat, &users) },
    )
}

fn role(user: &User) -> &'static str {
    match (user.is_read_only(), user.is_shared()) {
        (true, _) => "reader",
        (_, true) => "shared writer",
        _ => "writer",
    }
}

fn json(stat: &Stat, users: &Users) -> String {
    let process = |user: &User| {
        serde_json::json!({
            "id": user.process_id(),
            "in_another_container": user.is_in_another_container(),
            "role": role(user),
        })
    };
    let object = serde_json::json!({
        "medium": stat.medium.to_string(),
        "format_version": stat.format_version,
        "named_objects": stat.named_objects,
        "named_bytes": stat.named_bytes,
        "unnamed_objects": stat.unnamed_objects,
        "unnamed_bytes": stat.unnamed_bytes,
        "unsummed_bytes": stat.unsummed_bytes,
        "tables": stat.tables,
        "table_pairs": stat.table_pairs,
        "used_bytes": stat.used_bytes,
        "max_size": stat.max_size,
        "log_bytes": stat.log_bytes,
        "file_bytes": stat.file_bytes,
        "disk_bytes": stat.disk_bytes,
        "dropped_records": stat.dropped_records,
        "processes": Vec::from_iter(users.handles.iter().map(process)),
        "oldest_snapshot_seconds": users.oldest_snapshot.map(|age| age.as_secs_f64()),
    });
    format!("{object:#}\n")
}

fn table(stat: &Stat, users: &Users) -> String {
    let size = |bytes| HumanBytes(bytes).to_string();
    let objects = |count, bytes| format!("{count} ({})", size(bytes));
    let rows = [
        ("medium", stat.medium.to_string()),
        ("format version", stat.format_version.to_string()),
        ("named objects", objects(stat.named_objects, stat.named_bytes)),
        ("unnamed objects", objects(stat.unnamed_objects, stat.unnamed_bytes)),
        ("tables", format!("{} ({})", stat.tables, report::count(stat.table_pairs, "pair"))),
        ("used", size(stat.used_bytes)),
        ("maximum size", stat.max_size.map_or("none".into(), size)),
        ("log", size(stat.log_bytes)),
        ("file length", size(stat.file_bytes)),
        ("on disk", size(stat.disk_bytes)),
    ];
    let dropped = format!("{} dropped after a crash", stat.dropped_records);
    let dropped = (stat.dropped_records > 0).then_some(("partial records", dropped));
    let unsummed =
        (stat.unsummed_bytes > 0).then(|| ("no checksum yet", size(stat.unsummed_bytes)));
    rows.into_iter()
        .chain(unsummed)
        .chain(dropped)
        .chain(users.handles.iter().map(|user| (role(user), user.to_string())))
        .chain(
            users
                .oldest_snapshot
                .map(|age| ("oldest snapshot", format!("{:.1} s", age.as_secs_f64()))),
        )
        .map(|(label, value)| format!("{label:<17}{value}\n"))
        .collect()
}
