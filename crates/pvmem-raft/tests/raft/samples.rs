//! A node's store and a snapshot that a release wrote. `tests/samples/README.md` describes them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use openraft::entry::RaftEntry;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{EntryOf, VoteOf};
use openraft::{Membership, RaftLogReader};
use pvmem::{FORMAT_VERSION, Medium, Store};
use pvmem_raft::{Log, StateMachine};

use crate::storage::{COUNTS, On, Types, apply, count, entry, id};

fn sample(version: u32, name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    root.join(format!("tests/samples/format-{version}/{name}"))
}

fn gzip(option: &str, from: &Path, to: &Path) {
    let (from, to) = (File::open(from).unwrap(), File::create_new(to).unwrap());
    assert!(Command::new("gzip").arg(option).stdin(from).stdout(to).status().unwrap().success());
}

fn members() -> Membership<u64, openraft::BasicNode> {
    Membership::new_with_defaults(vec![BTreeSet::from([0, 1, 2])], [3])
}

/// The first is purged, and the last is not applied.
fn entries() -> Vec<EntryOf<Types>> {
    let (blank, change) =
        (RaftEntry::new_blank(id(2, 3)), RaftEntry::new_membership(id(1, 2), members()));
    vec![entry(1, 1, "word"), change, blank, entry(2, 4, "word"), entry(2, 5, "later")]
}

#[test]
fn a_crashed_node_of_format_2_has_its_vote_log_and_state_and_its_snapshot_installs() {
    Types::run(async {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = dir.path().join("node.pvm");
        gzip("-d", &sample(2, "crashed-raft.pvm.gz"), &path);
        let store = Arc::new(Store::open(path).unwrap());
        let mut log = Log::<Types>::new(store.clone()).unwrap();
        assert_eq!(log.get_log_state().await.unwrap().last_purged_log_id, Some(id(1, 1)));
        let mut reader = log.get_log_reader().await;
        let vote = RaftLogReader::<Types>::read_vote(&mut reader).await.unwrap();
        assert_eq!(vote, Some(VoteOf::<Types>::new_committed(2, 0)));
        let stored = RaftLogReader::<Types>::try_get_log_entries(&mut reader, ..).await.unwrap();
        assert_eq!(stored, entries()[1..]);

        let mut machine = StateMachine::<Types>::new(store.clone(), count).unwrap();
        let meta = machine.get_current_snapshot().await.unwrap().unwrap().meta;
        let (_dir, other) = On(Medium::File).store();
        let mut follower = StateMachine::<Types>::new(other.clone(), count).unwrap();
        let sent = File::open(sample(2, "raft-snapshot")).unwrap();
        follower.install_snapshot(&meta, Box::new(sent)).await.unwrap();
        for (mut machine, store) in [(machine, store), (follower, other)] {
            let (applied, membership) = machine.applied_state().await.unwrap();
            assert_eq!((applied, membership.membership()), (Some(id(2, 4)), &members()));
            assert_eq!(store.read(|tx| COUNTS.get(tx, "word")).unwrap(), Some(2));
        }
    });
}

#[test]
#[ignore = "it adds the samples of a new format"]
fn write_samples() {
    Types::run(async {
        let (_dir, store) = On(Medium::File).store();
        let mut log = Log::<Types>::new(store.clone()).unwrap();
        let mut machine = StateMachine::<Types>::new(store.clone(), count).unwrap();
        log.blocking_append(entries()).await.unwrap();
        apply(&mut machine, entries()[..4].into()).await.unwrap();
        log.purge(id(1, 1)).await.unwrap();
        log.save_vote(&VoteOf::<Types>::new_committed(2, 0)).await.unwrap();
        // A copy of an idle store that is still open is what a crash would leave.
        gzip("-9n", store.path(), &sample(FORMAT_VERSION, "crashed-raft.pvm.gz"));

        let mut sent = machine.get_current_snapshot().await.unwrap().unwrap().snapshot;
        let mut kept = File::create_new(sample(FORMAT_VERSION, "raft-snapshot")).unwrap();
        io::copy(&mut sent, &mut kept).unwrap();
    });
}
