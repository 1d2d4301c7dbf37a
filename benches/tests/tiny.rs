//! The benchmark itself, at its tiny size.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

fn bench(args: &[&str], out: &Path) -> Output {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_pvmem-bench"));
    bench.args(args).arg("--out").arg(out).output().unwrap()
}

fn rows(args: &[&str], out: &Path) -> Vec<Value> {
    let output = bench(args, out);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let results = std::fs::read(out.join("results.json")).unwrap();
    serde_json::from_slice::<Value>(&results).unwrap()["rows"].as_array().unwrap().clone()
}

#[test]
fn every_row_runs_and_gets_a_verdict() {
    let out = tempfile::tempdir().unwrap();
    let rows = rows(&["--tiny"], out.path());
    let count = |suite| rows.iter().filter(|row| row["suite"] == suite).count();
    assert_eq!(["direct", "file", "scale"].map(count), [37, 13, 8]);
    let table = std::fs::read_to_string(out.path().join("results.md")).unwrap();
    assert!(table.contains("### Direct medium (emulated)"));
    for row in &rows {
        assert!(row["met"].is_boolean(), "{row}");
        assert!(row["row"]["ours"]["value"].as_f64().unwrap() > 0.0, "{row}");
        assert!(table.contains(row["row"]["title"].as_str().unwrap()), "{row}");
    }
    for chart in ["direct", "file", "scale", "tail"] {
        let svg = std::fs::read_to_string(out.path().join(format!("{chart}.svg"))).unwrap();
        assert!(svg.starts_with("<svg") && table.contains(&format!("({chart}.svg)")));
    }
}

#[test]
fn one_side_of_one_contest_runs_alone_under_criterion() {
    let out = tempfile::tempdir().unwrap();
    let rows = rows(&["relink", "--ours", "--seconds", "1"], out.path());
    assert_eq!(rows.len(), 1);
    assert_eq!(rows[0]["row"]["ours"]["rounds"].as_array().unwrap().len(), 10);
    assert_eq!(rows[0]["row"]["peers"], Value::Array(Vec::new()));
    assert!(rows[0]["met"].is_null());
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let out = tempfile::tempdir().unwrap();
    let missing = out.path().join("missing");
    for (args, cause) in [
        (&["nonsense"][..], "no suite or contest is named nonsense"),
        (&["empty", "--side", "nobody"], "no side of these contests is named nobody"),
        (&["empty", "--dir", missing.to_str().unwrap()], "cannot put stores in"),
        (&["--publish", "--tiny"], "cannot be used with"),
    ] {
        let output = bench(args, out.path());
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(cause), "{args:?}: {stderr}");
    }
}
