//! Collections shared by threads.

use std::sync::{Barrier, mpsc};
use std::thread;

use pvmem::collections::{BTreeMap, HashMap};
use pvmem::{ErrorKind, Result, Tx, TxOptions};

use crate::support::{INTERLEAVED, Scratch, kind, objects};

#[test]
fn threads_keep_two_maps_in_step() -> Result<()> {
    let store = Scratch::new();
    let (hash, tree) = store.write(|tx| Ok((HashMap::new(tx)?, BTreeMap::new(tx)?)))?;
    let work = |thread: u32| -> Result<()> {
        let options = TxOptions::new().logging(INTERLEAVED[thread as usize % 2]);
        for n in 0..300 {
            store.write_with(options, |tx| {
                let key = n * 10 + thread;
                assert_eq!((hash.insert(tx, key, n)?, tree.insert(tx, key, n)?), (None, None));
                if n % 3 == 2 {
                    assert_eq!(hash.remove(tx, &(key - 10))?, tree.remove(tx, &(key - 10))?);
                }
                if n % 50 == 0 {
                    assert_eq!(hash.len(tx)?, tree.iter(tx)?.try_fold(0, |n, p| p.map(|_| n + 1))?);
                }
                Result::<()>::Ok(())
            })?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..10).map(|thread| scope.spawn(move || work(thread))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(store.read(|tx| Ok((hash.len(tx)?, tree.len(tx)?)))?, (2000, 2000));
    store.write(|tx| hash.free(tx).and_then(|()| tree.free(tx)))?;
    assert_eq!(objects(&store), 0);
    Ok(())
}

/// Locks are hashed and counters are shared among threads, so any one pair may collide by chance.
#[test]
fn writers_of_different_keys_commit_while_another_is_open() -> Result<()> {
    let store = Scratch::new();
    let (hash, tree) =
        store.write(|tx| Ok((HashMap::<u32, u32>::new(tx)?, BTreeMap::<u32, u32>::new(tx)?)))?;
    let insert = |tx: &mut Tx, n: u32| hash.insert(tx, n, n).and(tree.insert(tx, n, n)).map(drop);
    store.write(|tx| (0..2000).try_for_each(|n| insert(tx, n * 2)))?;
    // Splits these keys' leaves now, as a split locks the node above.
    store.write(|tx| (0..32).try_for_each(|n| insert(tx, 3995 - n / 2 * 200 - n % 2 * 2)))?;
    let mut open = store.begin(TxOptions::new())?;
    insert(&mut open, 3999)?;
    let other = |n: u32| {
        let mut tx = store.begin(TxOptions::new())?;
        insert(&mut tx, 3997 - n * 200)?;
        tx.commit()
    };
    // They run in turn but end together: a thread that inherited another's lost conflicts would
    // wait for `open`.
    let (end, (done, results)) = (Barrier::new(17), mpsc::channel());
    let mut results = thread::scope(|scope| {
        let results = Vec::from_iter((0..16).map(|n| {
            let (end, done, other) = (&end, &done, &other);
            scope.spawn(move || (done.send(other(n)), end.wait()));
            results.recv().unwrap()
        }));
        end.wait();
        results
    });
    assert_eq!(kind(results.remove(0)), ErrorKind::Conflict, "the same leaf");
    assert!(results.iter().flatten().count() >= 4, "{results:?}");
    open.commit()
}
