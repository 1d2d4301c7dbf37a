//! The example's three processes, under load.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::cluster::{Cluster, patiently};
use crate::wire::{PAIRS, store_path};

#[track_caller]
fn until(what: &str, holds: impl Fn() -> bool) {
    patiently(|| if holds() { Ok(()) } else { Err(io::Error::other(what)) }).unwrap();
}

/// Stops the writers even if the test panics.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn every_acknowledged_write_outlives_the_leader_and_its_store() {
    let dir = tempfile::tempdir().unwrap();
    let program = std::env::current_exe().unwrap().with_file_name("../examples/cluster");
    let mut cluster = Cluster::open(program, dir.path()).expect("`cargo test` builds the example");
    let (client, acknowledged) = (cluster.client(), Mutex::new(Vec::new()));
    let count = || acknowledged.lock().unwrap().len();
    let write_more = |more| {
        let goal = count() + more;
        until("writes go on", || count() >= goal);
    };
    let leader = |cluster: &Cluster| {
        let leads = |&id: &u64| client.status(id).is_ok_and(|it| it.leader == Some(id));
        patiently(|| cluster.members().into_iter().find(leads).ok_or(io::Error::other("no leader")))
    };

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(&is_over);
        for writer in 0..4 {
            let (client, acknowledged, is_over) = (&client, &acknowledged, &is_over);
            scope.spawn(move || {
                for number in (0..).take_while(|_| !is_over.load(Relaxed)) {
                    let key = format!("{writer}/{number}");
                    client.put(&key, &key.repeat(20)).unwrap();
                    acknowledged.lock().unwrap().push(key);
                }
            });
        }
        write_more(30);
        let first = leader(&cluster).unwrap();
        cluster.kill(first).unwrap();
        write_more(30);
        cluster.start(first).unwrap();

        let has_purged = |id| client.status(id).unwrap().purged.is_some();
        until("the log is purged", || cluster.members().into_iter().all(has_purged));
        let second = leader(&cluster).unwrap();
        let new = cluster.replace(second).unwrap();
        assert!(!store_path(dir.path(), second).exists());
        until("a snapshot comes", || client.status(new).unwrap().snapshots_received > 0);
        write_more(30);
    });

    client.put("last", "write").unwrap();
    assert_eq!(client.get("last").unwrap().as_deref(), Some("write"));
    let members = cluster.members();
    let applied = |&id: &u64| client.status(id).unwrap().applied;
    let end = members.iter().map(applied).max();
    until("all catch up", || members.iter().map(applied).min() >= end);
    drop(cluster);

    assert_eq!(members.len(), 3);
    for id in members {
        let store = pvmem::Options::new().create(false).open(store_path(dir.path(), id)).unwrap();
        assert!(store.check().unwrap().is_sound());
        let now = store.snapshot().unwrap();
        for key in acknowledged.lock().unwrap().iter() {
            assert_eq!(PAIRS.get(&now, key).unwrap(), Some(&*key.repeat(20)), "on node {id}");
        }
    }
}
