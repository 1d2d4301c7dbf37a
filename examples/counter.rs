//! Counts its own runs in `counter.pvm`: `cargo run --example counter`.

use pvmem::{Store, Table};

const COUNTS: Table<str, u64> = Table::new("counts");

fn main() -> pvmem::Result<()> {
    let store = Store::open("counter.pvm")?;
    let runs = store.write(|tx| {
        let runs = COUNTS.get(tx, "runs")?.unwrap_or(0) + 1;
        COUNTS.insert(tx, "runs", runs)?;
        Ok(runs)
    })?;
    println!("run number {runs}");
    Ok(())
}
