//! `pvmem check`.

use pvmem::{Error, ErrorKind, Result};

use crate::report::{self, count};
use crate::store::StoreArgs;
use crate::{output, progress};

/// Verify every structure and checksum, and account for all space
///
/// Writes nothing to the store. Reports each problem, naming damaged objects, and succeeds only if
/// there is none.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let store = args.store.open_read_only()?;
    // Damage that keeps the total from being known is for the check to report.
    let bar = progress::bar("check", store.stat().ok().map(|stat| stat.named_bytes));
    let found = store.check_with_progress(|verified| bar.set_position(verified))?;
    drop(bar);

    let path = args.store.path.display();
    if found.is_sound() {
        let named = count(found.named_objects, "named object");
        let mut summary = format!("{path} is sound: {named}, {} unnamed\n", found.unnamed_objects);
        if found.dropped_records > 0 {
            let dropped = count(found.dropped_records.into(), "partial record");
            summary += &format!("after a crash, recovery dropped {dropped} from its log\n");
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
