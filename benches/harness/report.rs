//! A suite's results: as Markdown, JSON and SVG files, and as a part of the manual.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Curves, Host, Table, chart};

const END: &str = "<!-- end of results -->\n";

#[derive(Default)]
pub struct Report {
    /// What the figures were measured on, a sentence or two each.
    facts: Vec<String>,
    tables: Vec<Table>,
    /// Each one's file name, caption and SVG.
    charts: Vec<(String, String, String)>,
    curves: Vec<Value>,
    /// It stands before the other tables, and in the README.
    pub headline: Option<Table>,
    /// The page that it is published in, if that is not the suite's own.
    pub page: Option<&'static str>,
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.tables().next().is_none() && self.charts.is_empty()
    }

    /// Says, once, something that holds for all the figures.
    pub fn fact(&mut self, fact: impl Into<String>) {
        let fact = fact.into();
        self.facts.extend((!self.facts.contains(&fact)).then_some(fact));
    }

    pub(super) fn describe(&mut self, host: &Host, is_tiny: bool) {
        let host =
            [format!("Hardware: {}.", host.hardware), format!("Software: {}.", host.software)];
        self.facts.splice(..0, host);
        self.facts
            .extend(is_tiny.then(|| "These are tiny sizes: the figures mean nothing.".into()));
    }

    /// The table with this title, which is new the first time.
    pub fn table(&mut self, title: &str) -> &mut Table {
        let found = self.tables.iter().position(|table| table.title == title);
        self.tables.extend(found.is_none().then(|| Table::new(title)));
        let index = found.unwrap_or(self.tables.len() - 1);
        &mut self.tables[index]
    }

    /// Draws `NAME.svg`, with a group of bars for each row.
    pub fn bars(&mut self, name: &str, table: &Table) -> Result<()> {
        self.charts.push((format!("{name}.svg"), table.title.clone(), chart::bars(table)?));
        Ok(())
    }

    /// Draws `NAME.svg`, and keeps its points for the JSON.
    pub fn curves(&mut self, name: &str, curves: &Curves<'_>) -> Result<()> {
        self.charts.push((format!("{name}.svg"), curves.title.into(), chart::lines(curves)?));
        self.curves.push(serde_json::to_value(curves)?);
        Ok(())
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        self.headline.iter().chain(&self.tables).filter(|table| !table.rows.is_empty())
    }

    pub(super) fn markdown(&self) -> String {
        self.markdown_with(None, Table::to_string)
    }

    /// It shows the charts if it is told the path to them.
    fn markdown_with(&self, charts: Option<&str>, show: fn(&Table) -> String) -> String {
        let mut text: String = self.facts.iter().map(|fact| format!("- {fact}\n")).collect();
        for table @ Table { title, note, .. } in self.tables() {
            let heading = format!("### {title}\n\n{note}");
            text += &format!("\n{}\n\n{}", heading.trim_end(), show(table));
        }
        for (file, caption, _) in &self.charts {
            text.extend(charts.map(|path| format!("\n![{caption}]({path}{file})\n")));
        }
        text
    }

    /// One figure a line, with all its rounds.
    fn json(&self) -> Result<String> {
        let short = |value: f64| format!("{value:.4e}").parse::<f64>().ok();
        let figures = self.tables().flat_map(|table| {
            table.figures().map(move |(row, column, figure)| {
                let rounds: Vec<_> = figure.rounds.iter().copied().map(short).collect();
                json!({
                    "table": table.title, "row": row, "column": column, "unit": figure.unit,
                    "median": short(figure.median()), "spread": short(figure.spread()),
                    "rounds": rounds, "target": figure.target, "met": figure.met(),
                })
            })
        });
        let figures = figures.map(|figure| figure.to_string()).collect::<Vec<_>>().join(",\n");
        let (facts, curves) = (json!(self.facts), serde_json::to_string(&self.curves)?);
        Ok(format!(
            "{{\"facts\": {facts},\n\"figures\": [\n{figures}\n],\n\"curves\": {curves}}}\n"
        ))
    }

    fn write_data(&self, dir: &Path) -> Result<()> {
        fs::write(dir.join("results.json"), self.json()?)?;
        Ok(self.charts.iter().try_for_each(|(file, _, svg)| fs::write(dir.join(file), svg))?)
    }

    pub(super) fn write(&self, dir: &Path) -> Result<()> {
        self.write_data(dir)?;
        Ok(fs::write(dir.join("results.md"), self.markdown_with(Some(""), Table::to_string))?)
    }

    /// Rewrites the marked parts of `docs/results/SUITE.md` and the README, and the files beside the
    /// first. Our targets are of no use to a reader there.
    pub(super) fn publish(&self, root: &Path, suite: &str) -> Result<()> {
        let page = self.page.unwrap_or(suite);
        let dir = root.join("docs/results").join(page);
        let results = self.markdown_with(Some(&format!("{page}/")), |table| format!("{table:#}"));
        replace(&dir.with_extension("md"), suite, &results)?;
        if let Some(headline) = &self.headline {
            replace(&root.join("README.md"), suite, &headline.to_string())?;
        }
        fs::create_dir_all(&dir)?;
        self.write_data(&dir)
    }
}

fn replace(page: &Path, suite: &str, results: &str) -> Result<()> {
    let begin =
        format!("<!-- results: `cargo xtask bench {suite} --publish` rewrites this part -->\n");
    let old = fs::read_to_string(page).with_context(|| page.display().to_string())?;
    let lost = || format!("{} lacks these lines around its results:\n{begin}{END}", page.display());
    let (before, rest) = old.split_once(&begin).with_context(lost)?;
    let (_, after) = rest.split_once(END).with_context(lost)?;
    Ok(fs::write(page, format!("{before}{begin}\n{results}\n{END}{after}"))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::{Target, Unit};

    #[test]
    fn publishing_replaces_only_the_part_of_its_own_suite() {
        let block = |suite, inside| {
            let command = format!("`cargo xtask bench {suite} --publish`");
            format!("<!-- results: {command} rewrites this part -->\n{inside}{END}")
        };
        let around = |b| format!("top\n{}middle\n{}end\n", block("a", "kept\n"), block("b", b));
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("docs/results");
        let page = dir.join("b.md");
        fs::create_dir_all(&dir).unwrap();
        fs::write(&page, around("old\n")).unwrap();

        let mut report = Report::default();
        let figure = Unit::Nanoseconds.of(1500.0).aiming(Target::Below(1.0));
        report.table("T").add("put", "ours", figure);
        let table = report.table("T").clone();
        report.bars("c", &table).unwrap();
        report.publish(root.path(), "b").unwrap();
        let new = "\n\n### T\n\n| | ours |\n|---|--:|\n| put | 1.50 µs |\n\n![T](b/c.svg)\n\n";
        assert_eq!(fs::read_to_string(&page).unwrap(), around(new));
        assert!(fs::read_to_string(dir.join("b/c.svg")).unwrap().contains("1.50 µs"));

        fs::copy(page, dir.join("absent.md")).unwrap();
        let error = report.publish(root.path(), "absent").unwrap_err();
        assert!(error.to_string().contains(&block("absent", "")), "{error}");
    }
}
