//! Collections shared by threads.

use std::thread;

use pvmem::collections::{BTreeMap, HashMap};
use pvmem::{Result, TxOptions};

use crate::support::{INTERLEAVED, Scratch, objects};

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
fn writers_of_distant_keys_need_not_wait_for_each_other() -> Result<()> {
    let store = Scratch::new();
    let tree = store.write(BTreeMap::<u32, u32>::new)?;
    store.write(|tx| (0..1000).try_for_each(|n| tree.insert(tx, n, n).map(drop)))?;
    let mut overlapped = 0;
    for n in 0..8 {
        let mut open = store.begin(TxOptions::new())?;
        tree.remove(&mut open, &n)?;
        thread::scope(|scope| {
            let (done, finished) = std::sync::mpsc::channel();
            let store = &store;
            scope.spawn(move || done.send(store.write(|tx| tree.remove(tx, &(500 + n))).unwrap()));
            // The timeout only ends a wait that a collision would make endless.
            overlapped +=
                u32::from(finished.recv_timeout(std::time::Duration::from_secs(2)).is_ok());
            open.commit()
        })?;
        if overlapped > 0 {
            return Ok(());
        }
    }
    panic!("every second writer waited for the first");
}
