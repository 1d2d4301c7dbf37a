//! Runs the examples.

use std::process::Command;

/// What two runs in one directory print.
fn run_twice(example: &str) -> [String; 2] {
    let dir = tempfile::tempdir().unwrap();
    let this = std::env::current_exe().unwrap();
    let program = this.ancestors().nth(2).unwrap().join("examples").join(example);
    [(); 2].map(|()| {
        let output = Command::new(&program).current_dir(&dir).output();
        let output = output.expect("`cargo test` builds the examples, unless `--test` is given");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    })
}

#[test]
fn the_manuals_counter_counts_its_runs() {
    let (_comment, program) = include_str!("../counter.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../docs/store/rust.md").contains(program));
    assert_eq!(run_twice("counter"), ["run number 1\n", "run number 2\n"]);
}

#[test]
fn the_bank_keeps_its_total_and_every_payment() {
    let expected =
        [400, 800].map(|payments| format!("6000 in the bank after {payments} payments\n"));
    assert_eq!(run_twice("bank"), expected);
}

#[test]
fn the_job_queue_does_the_most_urgent_jobs_and_keeps_the_rest() {
    let expected = [
        "job 3: restart the mail server\njob 2: send invoices\n1 waiting\n",
        "job 7: restart the mail server\njob 6: send invoices\n2 waiting\n",
    ];
    assert_eq!(run_twice("job_queue"), expected);
}
