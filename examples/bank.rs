//! Threads move money between accounts in `bank.pvm` while an auditor adds them up:
//! `cargo run --example bank`. Kill it at any moment and run it again; the total never changes.

use std::thread;

use pvmem::collections::BTreeMap;
use pvmem::{Persist, ReadTx, Result, Store, Tx};

const NAMES: [&str; 6] = ["food", "gifts", "rent", "savings", "tax", "travel"];
const OPENING_BALANCE: u64 = 1000;
const TELLERS: usize = 4;
const TRANSFERS: usize = 100;

#[derive(Clone, Copy, Persist)]
#[repr(C)]
struct Account {
    balance: u64,
    payments: u64,
}

type Accounts = BTreeMap<str, Account>;

fn open_accounts(tx: &mut Tx<'_>) -> Result<Accounts> {
    let accounts = Accounts::new(tx)?;
    for name in NAMES {
        accounts.insert(tx, name, Account { balance: OPENING_BALANCE, payments: 0 })?;
    }
    Ok(accounts)
}

/// Pays `amount`, or as much of it as `from` holds.
fn transfer(tx: &mut Tx<'_>, accounts: Accounts, from: &str, to: &str, amount: u64) -> Result<()> {
    let payer = accounts.get_mut(tx, from)?.expect("accounts are never closed");
    let amount = amount.min(payer.balance);
    payer.balance -= amount;
    payer.payments += 1;
    accounts.get_mut(tx, to)?.expect("accounts are never closed").balance += amount;
    Ok(())
}

fn sum(tx: &ReadTx<'_>, accounts: Accounts, part: fn(&Account) -> u64) -> Result<u64> {
    accounts.values(tx)?.map(|account| account.map(part)).sum()
}

fn main() -> Result<()> {
    let store = Store::open("bank.pvm")?;
    let accounts = store.write(|tx| {
        let root = tx.root_with("accounts", open_accounts)?;
        tx.read(root).copied()
    })?;

    let teller = || -> Result<()> {
        for _ in 0..TRANSFERS {
            // Chosen outside the closure, which runs again after a conflict.
            let [from, to] = [(); 2].map(|()| NAMES[fastrand::usize(..NAMES.len())]);
            let amount = fastrand::u64(1..200);
            store.write(|tx| transfer(tx, accounts, from, to, amount))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let tellers = [(); TELLERS].map(|()| scope.spawn(teller));
        while !tellers.iter().all(|teller| teller.is_finished()) {
            let total = store.read(|tx| sum(tx, accounts, |account| account.balance))?;
            assert_eq!(total, OPENING_BALANCE * NAMES.len() as u64);
        }
        tellers.into_iter().try_for_each(|teller| teller.join().expect("a teller panicked"))
    })?;

    let (total, payments) = store
        .read(|tx| Ok((sum(tx, accounts, |a| a.balance)?, sum(tx, accounts, |a| a.payments)?)))?;
    println!("{total} in the bank after {payments} payments");
    Ok(())
}
