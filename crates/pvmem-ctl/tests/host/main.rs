//! `pvmemctl host` with mock guests, which check the minimums and the budget at every request.

mod mock;

use std::fs;

use mock::{Fault, Rig, record};

/// The first guest has 60 MiB, and has since gone quiet.
fn first_holds_60() -> Rig {
    let mut rig = Rig::start();
    rig.change(0, |guest| guest.demand = Some(60));
    rig.settle([60, 10]);
    rig.change(0, |guest| guest.demand = None);
    rig
}

#[test]
fn a_lying_guest_gets_a_fair_share_and_a_silent_one_its_minimum() {
    let mut rig = Rig::start();
    rig.change(0, |guest| guest.demand = Some(u64::MAX));
    rig.settle([90, 10]);
    rig.change(1, |guest| guest.demand = Some(90));
    rig.settle([50, 50]);
    rig.change(0, |guest| guest.demand = None);
    rig.settle([10, 90]);
    rig.shows("silent", "stands still");
}

#[test]
fn what_a_hung_guest_holds_is_granted_only_once_it_is_back() {
    let mut rig = first_holds_60();
    rig.change(0, |guest| guest.fault = Fault::Hung);
    rig.change(1, |guest| guest.demand = Some(90));
    rig.shows("overdue", "");
    rig.settle([60, 40]);
    // This mock unplugs only when the request is repeated.
    rig.change(0, |guest| guest.fault = Fault::None);
    rig.settle([10, 90]);
}

#[test]
fn a_grant_that_was_never_answered_counts_even_after_a_restart() {
    let mut rig = Rig::start();
    rig.change(0, |guest| (guest.demand, guest.fault) = (Some(60), Fault::StallsOnGrant));
    rig.settle([60, 10]);
    rig.shows("unreachable", "does not answer");
    rig.change(1, |guest| guest.demand = Some(20));
    rig.settle([60, 20]);
    rig.restart_host();
    rig.change(1, |guest| guest.demand = Some(90));
    rig.settle([60, 40]);
    rig.change(0, |guest| (guest.demand, guest.fault) = (None, Fault::None));
    rig.settle([10, 90]);
}

#[test]
fn a_socket_that_sends_garbage_blocks_no_other() {
    let mut rig = first_holds_60();
    let device = r#"{"id": ID, "return": [{"type": "virtio-mem", "data":
        {"id": "x", "size": 0, "requested-size": 0, "max-size": 0, "block-size": 0}}]}"#;
    let garbage = [
        ("\0\u{1}HTTP/1.1 400".into(), "is not QMP"),
        (r#"{"event": "STOP"}"#.repeat(70_000), "on and on"),
        ("[".repeat(1000), "is not QMP"),
        (r#"{"id": ID, "error": {"desc": "no way"}}"#.into(), "no way"),
        (r#"{"id": ID, "return": 7}"#.into(), "no list"),
        (r#"{"id": ID, "return": []}"#.into(), "no virtio-mem device"),
        (device.into(), "impossible"),
        (r#"{"id": ID, "retu"#.into(), "does not answer"),
    ];
    for (round, (text, cause)) in (0..).zip(garbage) {
        rig.change(0, |guest| guest.fault = Fault::Sends(text));
        rig.shows("unreachable", cause);
        rig.change(1, |guest| guest.demand = Some(12 + 2 * round));
        rig.settle([60, 12 + 2 * round]);
    }
    rig.change(1, |guest| guest.demand = Some(90));
    rig.settle([60, 40]);
}

#[test]
fn a_dead_guest_leaves_all_but_its_minimum_and_resumes_when_it_starts_again() {
    let mut rig = first_holds_60();
    rig.kill_guest(0);
    rig.change(1, |guest| guest.demand = Some(100));
    rig.shows("down", "");
    rig.settle([0, 90]);
    rig.boot(0);
    rig.settle([10, 90]);
    rig.change(0, |guest| guest.demand = Some(30));
    rig.settle([30, 70]);
}

#[test]
fn a_guest_whose_socket_is_missing_keeps_its_share_until_its_process_ends() {
    type Loss = fn(&mut Rig);
    let losses: [(Loss, _); 3] = [
        (|rig| fs::remove_file(rig.file(0, "qmp")).unwrap(), "its QEMU, process"),
        (|rig| rig.reconfigure(|text| text.replace("a.qmp", "misspelt")), "its QEMU, process"),
        (|rig| rig.reconfigure(without_the_first_guest), "no longer in the file"),
    ];
    for (lose, cause) in losses {
        let mut rig = first_holds_60();
        lose(&mut rig);
        rig.restart_host();
        rig.change(1, |guest| guest.demand = Some(90));
        rig.shows("unreachable", cause);
        rig.settle([60, 40]);
        rig.kill_guest(0);
        rig.settle([0, 90]);
    }
}

fn without_the_first_guest(text: &str) -> String {
    let [first, second] = ["[guests.a]", "[guests.b]"].map(|head| text.find(head).unwrap());
    [&text[..first], &text[second..]].concat()
}

#[test]
fn a_guest_that_was_never_reached_counts_for_its_maximum_while_it_reports() {
    let mut rig = first_holds_60();
    rig.kill_host();
    fs::remove_file(rig.file(0, "qmp")).unwrap();
    fs::remove_file(rig.file(0, "qmp").with_file_name("state")).unwrap();
    rig.change(0, |guest| guest.demand = Some(60));
    rig.change(1, |guest| guest.demand = Some(90));
    rig.reconfigure(|text| text.replace("300ms", "1min"));
    rig.shows("unreachable", "reports through its page");
    rig.settle([60, 10]);
}

#[test]
fn a_bad_page_is_silence_and_is_never_written() {
    let mut rig = first_holds_60();
    rig.shows("silent", "");
    let page = rig.file(0, "page");
    let whole = |start: &[u8]| [start, &[0; 4096]].concat();
    let torn = [&record(1, 1, 1 << 40)[..16], &record(1, 2, 1 << 40)[16..]].concat();
    for (contents, cause) in [
        (Vec::new(), "4 KiB"),
        (whole(&torn), "checksum"),
        (record(1, 1, 1 << 40), "4 KiB"),
        (whole(&record(2, 1, 1 << 40)), "version 2"),
        (whole(b"someone's notes"), "nothing is reported"),
    ] {
        fs::write(page.with_extension("new"), &contents).unwrap();
        fs::rename(page.with_extension("new"), &page).unwrap();
        rig.shows("silent", cause);
        assert_eq!(fs::read(&page).unwrap(), contents);
    }
    fs::remove_file(&page).unwrap();
    rig.shows("silent", "a.page");
    rig.change(1, |guest| guest.demand = Some(90));
    rig.settle([10, 90]);
}

#[test]
fn only_one_host_runs_and_status_says_when_none_does() {
    let mut rig = first_holds_60();
    let says = |text: &[u8], part| String::from_utf8_lossy(text).contains(part);
    assert!(says(&rig.run(&[]).stderr, "another `pvmemctl host`"));
    rig.wait(|rig| says(&rig.run(&["status"]).stdout, "30.0 MiB of 100.0 MiB is free"));
    assert!(!says(&rig.run(&["status", "--json"]).stdout, "running"));
    assert!(says(&rig.run(&["--check", "status"]).stderr, "no subcommand"));
    rig.kill_host();
    rig.wait(|rig| says(&rig.run(&["status"]).stderr, "is not running"));
}
