//! Counts its own runs in `counter.pvm`: `cargo run --example counter`.

fn main() -> pvmem::Result<()> {
    let store = pvmem::Store::open("counter.pvm")?;
    let runs = store.write(|tx| {
        let counter = tx.root::<u64>("runs")?;
        *tx.write(counter)? += 1;
        tx.read(counter).copied()
    })?;
    println!("run number {runs}");
    Ok(())
}
