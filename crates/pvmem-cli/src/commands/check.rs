//! `pvmem check`.

use indicatif::HumanBytes;
use pvmem::{Error, ErrorKind, Report, Result, Stat};

use crate::report::{self, count};
use crate::store::StoreArgs;
use crate::{output, progress};

/// Verify every structure and checksum, and account for all space
///
/// Writes nothing to the store. Reports each problem, naming damaged objects and tables, and succeeds only if
/// there is none. It also tells of two mistakes that a program may have made, which are no damage:
/// unnamed objects that nothing leads to, and a root that holds a freed collection or has no object.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let store = args.store.open_read_only()?;
    // Damage that keeps the total from being known is for the check to report.
    // No total is kept of the bytes in tables, so the space in use stands in for it.
    let total = |stat: Stat| {
        if stat.tables == 0 {
            stat.named_bytes + stat.unnamed_bytes
        } else {
            stat.used_bytes.saturating_sub(stat.log_bytes)
        }
    };
    let bar = progress::bar("check", store.stat().ok().map(total));
    let found = store.check_with_progress(|verified| bar.set_position(verified))?;
    drop(bar);

    let path = args.store.path.display();
    if found.is_sound() {
        let mut summary = format!("{path} is sound: {}\n", report::contents(&found));
        if found.dropped_records > 0 {
            let dropped = count(found.dropped_records.into(), "partial record");
            summary += &format!("after a crash, recovery dropped {dropped} from its log\n");
        }
        if found.unsummed_bytes > 0 {
            let unsummed = HumanBytes(found.unsummed_bytes);
            summary += &format!(
                "{unsummed} of unnamed objects have no checksum yet; `pvmem upgrade {path}` adds them\n"
            );
        }
        if found.unreached_objects > 0 {
            summary += &unreached(&found);
        }
        if let Some(root) = found.stale_root.as_deref().map(report::quoted) {
            summary += &format!("the root {root}, or a collection under it, was freed or lost\n");
        }
        return output::print(&args.store.path, &summary);
    }
    for problem in &found.problems {
        report::line(format_args!("error: {problem}"));
    }
    let problems = count(found.problems.len() as u64, "problem");
    Err(Error::new(ErrorKind::Damaged, format!("{path} is damaged: {problems} found"))
        .with_help(format!("`pvmem salvage {path} NEW` copies out what is still whole")))
}

fn unreached(found: &Report) -> String {
    let objects = count(found.unreached_objects, "unnamed object");
    let objects = format!("{objects} ({})", HumanBytes(found.unreached_bytes));
    match found.untyped_root.as_deref().map(report::quoted) {
        None => format!("nothing leads to {objects}, which `pvmem sweep` would free\n"),
        Some(root) => {
            format!(
                "nothing seems to lead to {objects}, but only its program can read the root {root}\n"
            )
        }
    }
}
