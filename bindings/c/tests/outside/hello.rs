//! Prints how many times it has run.

fn main() -> pvmem::Result<()> {
    let store = pvmem::Store::open("hello.pvm")?;
    store.write(|tx| tx.append("runs", "+"))?;
    println!("{}", store.read(|tx| Ok(tx.get("runs")?.map_or(0, <[u8]>::len)))?);
    store.close()
}
