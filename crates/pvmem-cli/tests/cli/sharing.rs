//! The command beside a program that has the store open.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use pvmem::{Options, TxOptions};

use crate::support::Sandbox;

on_both_media!(
    every_command_that_reads_works_beside_a_busy_writer,
    every_command_that_writes_works_beside_a_busy_shared_writer,
    stat_lists_the_processes_and_the_oldest_snapshot,
    a_command_waits_for_its_turn_no_longer_than_it_is_told,
);

/// Runs each of `lines` while this process commits without a pause.
fn beside_a_writer(s: &Sandbox, shared: bool, lines: &[&str]) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    s.ok(
        "mkdir in; echo 1 >in/a; pvmem import S in; pvmem put S -t t k in/a; pvmem dump S t >dump",
    );
    let (store, is_done) = (s.open(Options::new().shared(shared)), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for count in (0..u64::MAX).take_while(|_| !is_done.load(SeqCst)) {
                store.write(|tx| tx.put("busy", count.to_le_bytes().repeat(100))).unwrap();
            }
        });
        let _stop = Stop(&is_done);
        lines.iter().for_each(|line| drop(s.ok(&format!("pvmem {line}"))));
    });
    assert_eq!(store.check().unwrap().problems, []);
}

fn every_command_that_reads_works_beside_a_busy_writer(s: &Sandbox) {
    let lines = [
        "get S a | cmp - in/a",
        "ls S",
        "stat S",
        "check S",
        "tables S",
        "history S a",
        "dump S t | cmp - dump",
        "export S out 2>warnings; cmp out/a in/a",
        "backup S copy; pvmem check copy",
        "salvage S saved; pvmem get saved a | cmp - in/a",
    ];
    beside_a_writer(s, false, &lines);
}

fn every_command_that_writes_works_beside_a_busy_shared_writer(s: &Sandbox) {
    let lines = [
        "put S b in/a",
        "mv S b c",
        "protect S c; pvmem protect --off S c",
        "rm S a",
        "drop S t",
        "load S dump",
        "import S in",
        "compact S",
        "upgrade S",
        "get S c | cmp - in/a; pvmem dump S t | cmp - dump",
    ];
    beside_a_writer(s, true, &lines);
}

fn stat_lists_the_processes_and_the_oldest_snapshot(s: &Sandbox) {
    let (_writer, reader) = (s.open(Options::new()), s.open(Options::new().read_only(true)));
    let (_snapshot, id) = (reader.snapshot().unwrap(), std::process::id());
    let shown = s.ok("pvmem stat S");
    for row in [
        format!("writer           process {id} ("),
        format!("reader           process {id} ("),
        "oldest snapshot".into(),
    ] {
        assert!(shown.contains(&row), "{shown}");
    }
    let json: serde_json::Value = serde_json::from_str(&s.ok("pvmem stat --json S")).unwrap();
    assert!(json["processes"][1]["id"] == id && json["oldest_snapshot_seconds"].is_f64(), "{json}");
}

fn a_command_waits_for_its_turn_no_longer_than_it_is_told(s: &Sandbox) {
    let store = s.open(Options::new().shared(true));
    let _open = store.begin(TxOptions::new()).unwrap();
    s.fails("pvmem put --wait 0.05 S a", &format!("is in use by process {}", std::process::id()));
}
