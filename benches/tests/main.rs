//! Each suite at its tiny size. The suites check their sides' answers themselves.

mod barriers;
mod instructions;
mod paper;

use std::process::Command;

use serde_json::Value;

/// What a run printed and wrote.
struct Results {
    printed: String,
    figures: Vec<Value>,
    out: tempfile::TempDir,
}

fn bench(words: &str) -> Result<Results, String> {
    let out = tempfile::tempdir().unwrap();
    let mut bench = Command::new(env!("CARGO_BIN_EXE_pvmem-bench"));
    let output = bench.args(words.split(' ')).arg("--out").arg(out.path()).output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let json = std::fs::read(out.path().join("results.json")).unwrap_or(b"{}".into());
    let json: Value = serde_json::from_slice(&json).unwrap();
    let figures = json["figures"].as_array().cloned().unwrap_or_default();
    Ok(Results { printed: String::from_utf8(output.stdout).unwrap(), figures, out })
}

impl Results {
    fn median(&self, row: &str, column: &str) -> f64 {
        let found = self.figures.iter().find(|it| it["row"] == row && it["column"] == column);
        found.unwrap_or_else(|| panic!("no {column} of {row}"))["median"].as_f64().unwrap()
    }

    /// Asserts how many targets were judged, and that these charts were drawn and are shown.
    #[track_caller]
    fn has(&self, verdicts: usize, charts: &[&str]) {
        assert_eq!(self.figures.iter().filter(|it| it["met"].is_boolean()).count(), verdicts);
        let read = |name: &str| std::fs::read_to_string(self.out.path().join(name)).unwrap();
        for chart in charts.iter().map(|name| format!("{name}.svg")) {
            assert!(read(&chart).starts_with("<svg") && !read(&chart).contains("NaN"), "{chart}");
            assert!(read("results.md").contains(&format!("({chart})")), "{chart}");
        }
    }
}

#[test]
fn every_row_of_the_store_runs() {
    let results = bench("--tiny --no-crates").unwrap();
    results.has(108, &["headline", "edits"]);
    assert!(results.printed.contains("**emulated**"));
    for figure in results.figures.iter().filter(|it| it["unit"] == "nanoseconds") {
        assert!(figure["median"].as_f64().unwrap() > 0.0, "{figure}");
    }
    assert!(results.median("cold: open and get 200", "pvmem") > 0.0);
}

#[test]
fn a_filter_runs_one_row_of_one_side() {
    let figures = bench("edit-cached-40x4/edit --side pvmem --seconds 0.01").unwrap().figures;
    assert_eq!(figures.len(), 1);
    assert_eq!(figures[0]["rounds"].as_array().unwrap().len(), 7);
}

#[test]
fn every_part_of_energy_runs() {
    let results = bench("energy --tiny --no-crates").unwrap();
    results.has(40, &["cpu", "nvm", "energy", "budget-direct", "budget-file", "epoch", "restart"]);
    assert!(results.printed.contains("**modelled**"));
    for structure in ["B-tree", "hash-table", "binary-tree"] {
        let count = |mode, column| results.median(&format!("{structure}-Zipfian, {mode}"), column);
        let [least, acid] = ["flush-only", "ACID"].map(|mode| count(mode, "NVM bytes written"));
        assert!(0.0 < least && least < acid, "{structure}");
        assert!(count("full EAP", "Barriers") < count("ACID", "Barriers"), "{structure}");
    }
    let lost = |case| results.median(&format!("400 transactions, {case}"), "Lost");
    assert!(lost("ACID") == 0.0 && lost("ACI-RD, 700 ms") > 0.0);
}

#[test]
fn a_trace_has_each_levels_power_for_each_epoch() {
    let trace = bench("energy --tiny --trace").unwrap().printed;
    let epochs = trace.lines().filter(|line| !line.starts_with('#'));
    assert_eq!(epochs.map(|line| line.split(' ').count()).collect::<Vec<_>>(), [5; 60]);
}

#[test]
fn every_row_of_the_allocator_gets_a_verdict() {
    bench("capacity allocator --tiny").unwrap().has(6, &[]);
}

#[test]
fn bad_arguments_are_refused_by_name() {
    for (words, cause) in [
        ("nonsense", "no workload of the store suite is named nonsense"),
        ("relink/nonsense --tiny", "no such row"),
        ("relink --side nobody", "invalid value 'nobody'"),
        ("relink --dir /missing", "cannot put stores in /missing"),
        ("relink --against nonsense", "there is no commit nonsense"),
        ("relink --seconds 0", "--seconds needs a number above 0"),
        ("--publish --tiny", "cannot be used with"),
        ("paper --pmfs main.rs", "--pmfs-kernel <DIR>"),
        ("paper --pmfs missing.ko --pmfs-kernel .", "missing.ko is not a file"),
        ("paper --pmfs main.rs --pmfs-kernel .", "has 0 files named boot/vmlinuz-RELEASE"),
        ("energy modes-Snappy --tree ../.ci", "has no file of 10 KB"),
    ] {
        let error = bench(words).map(drop).unwrap_err();
        assert!(error.contains(cause), "{words}: {error}");
    }
}

#[test]
#[ignore = "it builds LMDB, redb and fjall"]
fn full_size_every_peer_agrees_with_us() {
    bench("--tiny").unwrap().has(175, &[]);
    bench("energy puts --tiny").unwrap().has(2, &[]);
}

#[test]
#[ignore = "it builds another tree"]
fn full_size_another_commit_joins_as_a_side() {
    let results = bench("edit-cached-40x4/edit --tiny --against HEAD").unwrap();
    for column in ["Ratio to pvmem@HEAD", "Ratio to pvmem-c@HEAD"] {
        assert!(results.median("4 × 40 B, in cache", column) > 0.0);
    }
}

#[test]
#[ignore = "it boots many guests"]
fn full_size_every_suite_in_a_guest_runs() {
    bench("capacity spill boundary --tiny").unwrap().has(2, &["spill", "boundary"]);
    bench("pages --tiny").unwrap().has(4, &["4kib", "2mib"]);
    bench("paper --guest --tiny").unwrap().has(0, &["ext4-guest-speed", "xfs-guest-kernel"]);
    bench("swap --tiny").unwrap().has(7, &["tail"]);
    bench("tier --tiny").unwrap().has(19, &["shift"]);
}
