//! `pvmem::sim` catches its users' mistakes.

use pvmem::sim::{CrashTest, Progress};
use pvmem::{Durability, Error, ErrorKind, Medium, Options, Result, Store};

fn two_puts(store: &Store, progress: &Progress) -> Result<()> {
    for name in ["debit", "credit"] {
        store.write(|tx| tx.put(name, "5"))?;
        progress.acknowledge();
    }
    Ok(())
}

fn count(store: &Store) -> Result<usize> {
    store.read(|tx| Ok(tx.list("").count()))
}

fn nothing_lost(store: &Store, acknowledged: usize) -> Result<()> {
    if count(store)? < acknowledged { Err(Error::new(ErrorKind::NotFound, "lost")) } else { Ok(()) }
}

#[test]
fn an_update_split_over_two_transactions_is_caught_and_located() {
    let outcome = CrashTest::new().medium(Medium::Direct).run(two_puts, |store, _| {
        assert!(count(store)? != 1, "money vanished");
        Ok(())
    });
    let message = outcome.unwrap_err().to_string();
    assert!(
        message.contains("on the direct medium") && message.ends_with("money vanished"),
        "{message}"
    );
}

#[test]
fn acknowledging_a_buffered_commit_is_caught_on_a_file() {
    let durable = CrashTest::new().run(two_puts, nothing_lost).unwrap();
    assert!(durable.cuts >= 6 && durable.images > durable.cuts);
    let buffered = CrashTest::new().options(Options::new().durability(Durability::Buffered));
    let error = buffered.run(two_puts, nothing_lost).unwrap_err();
    assert!(
        error.kind() == ErrorKind::NotFound && error.to_string().contains("file medium"),
        "{error}"
    );
}
