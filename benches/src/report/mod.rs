//! The results as JSON, Markdown and SVG.

mod chart;
mod machine;
mod table;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

pub use self::machine::Machine;
pub use self::table::bytes;
use crate::contests::Suite;
use crate::row::Row;

const BEGIN: &str = "<!-- results: `cargo xtask bench --publish` rewrites this part -->\n";
const END: &str = "<!-- end of results -->\n";

pub struct Results {
    machine: Machine,
    tiny: bool,
    rows: Vec<(Suite, Row)>,
}

impl Results {
    pub fn new(machine: Machine, tiny: bool, mut rows: Vec<(Suite, Row)>) -> Self {
        rows.retain(|(_, row)| row.figures().next().is_some());
        Self { machine, tiny, rows }
    }

    pub fn markdown(&self) -> String {
        let mut text = self.machine.markdown();
        if self.tiny {
            text += "\nThese are tiny sizes: the figures mean nothing.\n";
        }
        for (suite, rows) in self.suites() {
            text += &format!("\n### {}\n\n{}", self.heading(suite), table::markdown(&rows));
        }
        text
    }

    /// Writes `results.json`, `results.md` and the charts.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let charts = self.write_data(dir, "")?;
        Ok(fs::write(dir.join("results.md"), self.markdown() + &charts)?)
    }

    /// Rewrites the marked part of `performance.md`, and the directory `performance` beside it.
    pub fn publish(&self, docs: &Path) -> Result<()> {
        let page = docs.join("performance.md");
        let old = fs::read_to_string(&page).with_context(|| page.display().to_string())?;
        let lost = || format!("{} has lost the comments around its results", page.display());
        let (before, rest) = old.split_once(BEGIN).with_context(lost)?;
        let (_, after) = rest.split_once(END).with_context(lost)?;
        let charts = self.write_data(&docs.join("performance"), "performance/")?;
        Ok(fs::write(page, format!("{before}{BEGIN}\n{}{charts}\n{END}{after}", self.markdown()))?)
    }

    fn suites(&self) -> impl Iterator<Item = (Suite, Vec<&Row>)> {
        let rows = |suite| self.rows.iter().filter(|r| r.0 == suite).map(|r| &r.1).collect();
        Suite::ALL
            .map(|suite| (suite, rows(suite)))
            .into_iter()
            .filter(|s: &(_, Vec<_>)| !s.1.is_empty())
    }

    fn heading(&self, suite: Suite) -> &'static str {
        match (suite, self.machine.emulated) {
            (Suite::Direct, true) => "Direct medium (emulated)",
            (Suite::Direct, false) => "Direct medium",
            (Suite::File, _) => "File medium",
            (Suite::Scale, true) => "Scale and space (tenfold and churn on emulated NVM)",
            (Suite::Scale, false) => "Scale and space",
        }
    }

    /// Writes the JSON and the charts, and returns Markdown that shows the charts.
    fn write_data(&self, dir: &Path, link: &str) -> Result<String> {
        fs::create_dir_all(dir)?;
        let rows = self.rows.iter().map(|(suite, row)| {
            json!({ "suite": suite, "row": row, "ratio": row.ratio(), "met": row.met() })
        });
        let rows: Vec<_> = rows.collect();
        let all = json!({ "machine": self.machine, "tiny": self.tiny, "rows": rows });
        fs::write(dir.join("results.json"), format!("{all:#}\n"))?;

        let mut charts = Vec::new();
        for (suite, rows) in self.suites() {
            let heading = self.heading(suite);
            charts.push((suite.name(), heading, chart::margins(heading, &rows)?));
            for row in rows.iter().filter(|row| row.id == "tail") {
                charts.push(("tail", "Latency by percentile", chart::tails(heading, row)?));
            }
        }
        let mut text = String::from("\n### Charts\n");
        for (name, caption, svg) in charts {
            fs::write(dir.join(format!("{name}.svg")), svg)?;
            text += &format!("\n![{caption}]({link}{name}.svg)\n");
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::{Figure, Target};

    #[test]
    fn publishing_replaces_the_results_and_keeps_the_prose() {
        let docs = tempfile::tempdir().unwrap();
        let page = docs.path().join("performance.md");
        let original = include_str!("../../../docs/performance.md");
        fs::write(&page, original).unwrap();
        for ours in [100.0, 250.0] {
            let figures = [Figure::new("pvmem", ours), Figure::new("lmdb", 1500.0)];
            let row =
                Row::new("x", "a trial", Target::Times(7.0)).with(&figures, "pvmem", &["lmdb"]);
            let results = Results::new(Machine::default(), false, vec![(Suite::File, row)]);
            results.publish(docs.path()).unwrap();
        }
        let new = fs::read_to_string(page).unwrap();
        let rows: Vec<_> = new.lines().filter(|line| line.contains("a trial")).collect();
        assert_eq!(rows, ["| a trial | 250 ns | lmdb 1.50 µs |  | 6.00 | ≥ 7 | **missed** |"]);
        assert_eq!(new.split(BEGIN).next(), original.split(BEGIN).next());
        assert_eq!(new.split(END).last(), original.split(END).last());
        assert!(docs.path().join("performance/file.svg").exists());
    }
}
