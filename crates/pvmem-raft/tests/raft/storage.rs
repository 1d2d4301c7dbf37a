//! The log and the state machine by themselves.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use openraft::entry::RaftEntry;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{ApplicationStoreBuilder, ApplicationSuite, StoreBuilder, Suite};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{EntryPayload, RaftLogReader, StorageError};
use pvmem::sim::CrashTest;
use pvmem::{Medium, RawTable, Store, Table, Tx};
use pvmem_raft::{Log, StateMachine};
use tempfile::TempDir;

openraft::declare_raft_types!(pub Types: D = String, R = u64);

pub const COUNTS: Table<str, u64> = Table::new("counts");

pub fn count(tx: &mut Tx<'_>, entry: &EntryOf<Types>) -> pvmem::Result<u64> {
    let EntryPayload::Normal(word) = &entry.payload else { return Ok(0) };
    let count = COUNTS.get(tx, word)?.unwrap_or(0) + 1;
    COUNTS.insert(tx, word, count).map(|()| count)
}

pub fn id(term: u64, index: u64) -> LogIdOf<Types> {
    openraft::testing::log_id::<Types>(term, 0, index)
}

pub fn entry(term: u64, index: u64, word: &str) -> EntryOf<Types> {
    RaftEntry::new_normal(id(term, index), word.into())
}

pub async fn apply(
    machine: &mut StateMachine<Types>,
    entries: Vec<EntryOf<Types>>,
) -> io::Result<()> {
    machine.apply(futures_util::stream::iter(entries.into_iter().map(|it| Ok((it, None))))).await
}

/// Makes stores on one medium. They are all in memory, where the suites' many syncs cost nothing.
pub struct On(pub Medium);

impl On {
    pub fn store(&self) -> (TempDir, Arc<Store>) {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let options = pvmem::Options::new().force_pmem(self.0 == Medium::Direct);
        let store = options.open(dir.path().join("node.pvm")).unwrap();
        assert_eq!(store.stat().unwrap().medium, self.0);
        (dir, store.into())
    }
}

type Parts = (TempDir, Log<Types>, StateMachine<Types>);

impl StoreBuilder<Types, Log<Types>, StateMachine<Types>, TempDir> for On {
    async fn build(&self) -> Result<Parts, StorageError<Types>> {
        let (dir, store) = self.store();
        Ok((dir, Log::new(store.clone()).unwrap(), StateMachine::new(store, count).unwrap()))
    }
}

const WORDS: [&str; 7] = ["to", "be", "or", "not", "to", "be", "to"];

impl ApplicationStoreBuilder<Types, Log<Types>, StateMachine<Types>, TempDir> for On {
    type State = Vec<(String, u64)>;

    fn entries(&self) -> Vec<EntryOf<Types>> {
        WORDS.iter().zip(1..).map(|(word, index)| entry(1, index, word)).collect()
    }

    fn expected_responses(&self) -> Vec<u64> {
        vec![1, 1, 1, 1, 2, 2, 3]
    }

    fn expected_state(&self) -> Self::State {
        [("be", 2), ("not", 1), ("or", 1), ("to", 3)].map(|(word, n)| (word.into(), n)).into()
    }

    /// Through a snapshot, in another store.
    async fn read_state(&self, machine: &mut StateMachine<Types>) -> io::Result<Self::State> {
        let ((_dir, store), sent) = (self.store(), machine.get_current_snapshot().await?.unwrap());
        let mut other = StateMachine::<Types>::new(store.clone(), count)?;
        other.install_snapshot(&sent.meta, sent.snapshot).await?;
        let own = |pair: pvmem::Result<(&str, u64)>| pair.map(|(word, n)| (word.into(), n));
        store.read(|tx| COUNTS.iter(tx)?.map(own).collect()).map_err(io::Error::other)
    }
}

fn passes_openrafts_suites(medium: Medium) {
    // The suite sleeps for seconds, which a paused clock skips.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        ApplicationSuite::test_all(&On(medium)).await.unwrap();
        Suite::test_all(On(medium)).await.unwrap();
    });
}

#[test]
fn openrafts_suites_pass_on_a_file() {
    passes_openrafts_suites(Medium::File);
}

#[test]
fn openrafts_suites_pass_on_the_direct_medium() {
    passes_openrafts_suites(Medium::Direct);
}

fn contents(store: &Store) -> Vec<String> {
    let now = store.snapshot().unwrap();
    let describe = |table: pvmem::Result<pvmem::table::TableInfo<'_>>| {
        let table = table.unwrap();
        let pairs = RawTable::new(table.name).range(&now, ..).unwrap();
        format!("{table:?} {:?}", pairs.map(Result::unwrap).collect::<Vec<_>>())
    };
    RawTable::list(&now).map(describe).collect()
}

#[test]
fn a_snapshot_is_of_one_moment_and_replaces_all_of_the_state_or_none() {
    Types::run(async {
        let ((_dir, from), (_other, to)) = (On(Medium::File).store(), On(Medium::File).store());
        let fill = |tx: &mut Tx<'_>, entry: &EntryOf<Types>| {
            Table::<u8, ()>::new("empty").create(tx)?;
            Table::<u64, [u8]>::new("large").insert(tx, entry.index(), &[7; 30_000])?;
            count(tx, entry)
        };
        let mut leader = StateMachine::<Types>::new(from.clone(), fill).unwrap();
        apply(&mut leader, (1..=6).map(|index| entry(2, index, "word")).collect()).await.unwrap();
        let (expected, mut bytes) = (contents(&from), Vec::new());
        let mut sent = leader.get_current_snapshot().await.unwrap().unwrap();
        apply(&mut leader, vec![entry(2, 7, "later")]).await.unwrap();
        sent.snapshot.read_to_end(&mut bytes).unwrap();

        let stale =
            |tx: &mut Tx<'_>, _: &_| Table::<u8, u8>::new("stale").create(tx).map(u64::from);
        let mut follower = StateMachine::<Types>::new(to.clone(), stale).unwrap();
        apply(&mut follower, vec![entry(1, 1, "old")]).await.unwrap();
        let mut log = Log::<Types>::new(to.clone()).unwrap();
        log.save_vote(&VoteOf::<Types>::new(5, 1)).await.unwrap();
        let before = contents(&to);
        for at in (0..40).chain([bytes.len() / 2]).chain(bytes.len() - 6..bytes.len()) {
            let mut flipped = bytes.clone();
            flipped[at] ^= 0x10;
            for bad in [flipped, bytes[..at].to_vec()] {
                assert!(pvmem_raft::verify(&*bad).is_err(), "{at}");
                let outcome = follower.install_snapshot(&sent.meta, Box::new(Cursor::new(bad)));
                assert!(outcome.await.is_err(), "{at}");
            }
        }
        let whole = || Box::new(Cursor::new(bytes.clone()));
        let mislabelled = follower.install_snapshot(&Default::default(), whole()).await;
        assert!(mislabelled.unwrap_err().to_string().contains("came as"));
        assert_eq!(contents(&to), before);

        pvmem_raft::verify(whole()).unwrap();
        follower.install_snapshot(&sent.meta, whole()).await.unwrap();
        let vote = RaftLogReader::<Types>::read_vote(&mut log.get_log_reader().await).await;
        assert_eq!(vote.unwrap(), Some(VoteOf::<Types>::new(5, 1)));
        to.write(|tx| RawTable::new(b"raft/log/vote").delete(tx)).unwrap();
        assert_eq!(contents(&to), expected);
    });
}

#[test]
fn state_that_would_not_reach_other_nodes_is_refused() {
    Types::run(async {
        let (_dir, store) = On(Medium::File).store();
        let put = |tx: &mut Tx<'_>, _: &_| tx.put("photo", "bytes").map(|()| 0);
        let mut machine = StateMachine::<Types>::new(store.clone(), put).unwrap();
        let refusal = apply(&mut machine, vec![entry(1, 1, "")]).await.unwrap_err().to_string();
        assert!(refusal.contains("\"photo\" is an object"), "{refusal}");
        assert_eq!(machine.applied_state().await.unwrap().0, None);

        store.write(|tx| COUNTS.insert(tx, "local", 1)).unwrap();
        let refusal = StateMachine::<Types>::new(store, count).err().unwrap().to_string();
        assert!(refusal.contains("\"counts\", which did not come through Raft"), "{refusal}");
    });
}

/// # Safety
/// All that is given the result is dropped before the store is.
unsafe fn unbounded(store: &Store) -> &'static Store {
    // SAFETY: the caller's promise.
    unsafe { &*std::ptr::from_ref(store) }
}

#[test]
fn a_power_cut_keeps_every_step_that_had_completed() {
    // After each step: the vote's term, the log's terms and indexes, and the last index applied.
    type State = (u64, Vec<(u64, u64)>, u64);
    let states: [State; 7] = [
        (0, vec![], 0),
        (2, vec![], 0),
        (2, vec![(1, 1), (1, 2), (1, 3)], 0),
        (2, vec![(1, 1), (1, 2)], 0),
        (2, vec![(1, 1), (1, 2), (2, 3)], 0),
        (2, vec![(1, 1), (1, 2), (2, 3)], 2),
        (2, vec![(2, 3)], 2),
    ];
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let workload = |store: &Store, progress: &pvmem::sim::Progress| {
        // SAFETY: the log and the machine end with the block, and every call of theirs is awaited.
        let store = unsafe { unbounded(store) };
        let entries =
            |term, indexes: &[u64]| Vec::from_iter(indexes.iter().map(|&i| entry(term, i, "a")));
        runtime.block_on(async {
            let mut log = Log::<Types>::new(store).unwrap();
            let mut machine = StateMachine::<Types>::new(store, count).unwrap();
            log.save_vote(&VoteOf::<Types>::new(2, 0)).await.unwrap();
            progress.acknowledge();
            log.blocking_append(entries(1, &[1, 2, 3])).await.unwrap();
            progress.acknowledge();
            log.truncate_after(Some(id(1, 2))).await.unwrap();
            progress.acknowledge();
            log.blocking_append(entries(2, &[3])).await.unwrap();
            progress.acknowledge();
            apply(&mut machine, entries(1, &[1, 2])).await.unwrap();
            progress.acknowledge();
            log.purge(id(1, 2)).await.unwrap();
            progress.acknowledge();
        });
        Ok(())
    };
    let verify = |store: &Store, acknowledged: usize| {
        // SAFETY: as above.
        let store = unsafe { unbounded(store) };
        let state = runtime.block_on(async {
            let mut reader = Log::<Types>::new(store).unwrap().get_log_reader().await;
            let vote = RaftLogReader::<Types>::read_vote(&mut reader).await.unwrap();
            let log = RaftLogReader::<Types>::try_get_log_entries(&mut reader, ..).await.unwrap();
            let log = log.iter().map(|it| (it.log_id.leader_id.term, it.index())).collect();
            let mut machine = StateMachine::<Types>::new(store, count).unwrap();
            let applied = machine.applied_state().await.unwrap().0.map_or(0, |id| id.index);
            (vote.map_or(0, |vote| vote.leader_id.term), log, applied)
        });
        assert!(states.iter().skip(acknowledged).take(2).any(|it| *it == state), "{state:?}");
        assert_eq!(store.read(|tx| COUNTS.get(tx, "a"))?.unwrap_or(0), state.2);
        Ok(())
    };
    // The store's own default must not matter.
    let options = pvmem::Options::new().durability(pvmem::Durability::Relaxed);
    CrashTest::new().options(options).images_per_cut(3).run(workload, verify).unwrap();
}
