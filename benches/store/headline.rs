//! The table in the README: the geometric mean of each kind of row, beside its lowest row.

use super::row::{FJALL, OURS, Row};
use crate::harness::{Figure, Report, Table};

const MEAN: &str = "Times as fast";

/// Each line's name, and the table and title of a row in it.
#[derive(Default)]
pub struct Headline(Vec<(&'static str, String, String)>);

impl Headline {
    pub fn include(&mut self, table: &str, row: &Row) {
        let entry = row.headline.map(|line| (line, table.into(), row.title.clone()));
        self.0.extend(entry.filter(|entry| !self.0.contains(entry)));
    }

    pub fn present(&self, report: &mut Report) -> anyhow::Result<()> {
        let mut ratios = Vec::new();
        for (line, table, title) in &self.0 {
            let of = |column| report.table(table).get(title, column).cloned();
            let [rust, c, fjall] = [OURS[0].1, OURS[1].1, FJALL.1].map(of);
            let rust =
                rust.into_iter().chain(fjall).min_by(|a, b| a.median().total_cmp(&b.median()));
            let in_c = if rust.is_some() { format!("{title}, in C") } else { title.clone() };
            ratios.extend(rust.map(|ratio| (*line, title.clone(), ratio)));
            ratios.extend(c.map(|ratio| (*line, in_c, ratio)));
        }
        let mut table = Table::new("pVM beside the best peer of each row");
        for (line, ..) in &ratios {
            let rows = || ratios.iter().filter(|ratio| ratio.0 == *line);
            let lowest = rows().min_by(|a, b| a.2.median().total_cmp(&b.2.median()));
            if let (None, Some((_, title, ratio))) = (table.get(line, MEAN), lowest) {
                table.add(line, MEAN, Figure::geometric_mean(rows().map(|row| &row.2)));
                let ratio = ratio.unit.show(ratio.median());
                table.text(line, "Lowest row", format!("{ratio}: {title}"));
            }
        }
        if !table.rows.is_empty() {
            report.bars("headline", &table.only(&[MEAN]))?;
            report.headline = Some(table);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Unit;

    #[test]
    fn a_row_that_is_lost_to_any_peer_shows_beside_a_mean_that_wins() {
        let (mut headline, mut report) = (Headline::default(), Report::default());
        for (title, lmdb, fjall) in [("get", 8.0, 9.0), ("put", 3.0, 0.5)] {
            let costs = [("pvmem", 1.0), ("lmdb", lmdb), ("fjall", fjall)];
            let row = Row::new("", title).headline("maps");
            row.enter(report.table("T"), &costs.map(|it| (it.0.into(), Unit::Bytes.of(it.1))));
            headline.include("T", &row);
        }
        headline.present(&mut report).unwrap();
        assert!(report.headline.unwrap().to_string().ends_with("| maps | 2.00 | 0.50: put |\n"));
    }
}
