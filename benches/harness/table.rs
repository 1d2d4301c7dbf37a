//! Figures by row and column, which display as Markdown.

use std::collections::HashMap;
use std::fmt::{self, Display};

use super::Figure;

/// Rows and columns stand in the order of their first use, and a cell may stay empty.
#[derive(Clone, Default)]
pub struct Table {
    pub title: String,
    /// A paragraph between the title and the table.
    pub note: String,
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    figures: HashMap<(usize, usize), Figure>,
    texts: HashMap<(usize, usize), String>,
}

fn position(names: &[String], name: &str) -> Option<usize> {
    names.iter().position(|known| known == name)
}

impl Table {
    pub fn new(title: &str) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    fn cell(&mut self, row: &str, column: &str) -> (usize, usize) {
        let index = |names: &mut Vec<String>, name: &str| {
            names.extend(position(names, name).is_none().then(|| name.into()));
            position(names, name).unwrap_or_default()
        };
        (index(&mut self.rows, row), index(&mut self.columns, column))
    }

    /// Adds the rounds of `figure`, if there is one, to those that the cell has.
    pub fn add(&mut self, row: &str, column: &str, figure: impl Into<Option<Figure>>) {
        let Some(figure) = figure.into() else { return };
        let cell = self.cell(row, column);
        let empty = Figure { rounds: Vec::new(), ..figure };
        self.figures.entry(cell).or_insert(empty).rounds.extend(figure.rounds);
    }

    pub fn text(&mut self, row: &str, column: &str, text: impl Display) {
        let cell = self.cell(row, column);
        self.texts.insert(cell, text.to_string());
    }

    pub fn get(&self, row: &str, column: &str) -> Option<&Figure> {
        self.figures.get(&(position(&self.rows, row)?, position(&self.columns, column)?))
    }

    /// One cell over another, if both were measured.
    pub fn ratio(&self, above: (&str, &str), below: (&str, &str)) -> Option<Figure> {
        Some(self.get(above.0, above.1)?.over(self.get(below.0, below.1)?))
    }

    /// Each figure with its row and column, row by row.
    pub fn figures(&self) -> impl Iterator<Item = (&str, &str, &Figure)> {
        self.rows.iter().flat_map(move |row| {
            self.columns.iter().filter_map(move |it| Some((&**row, &**it, self.get(row, it)?)))
        })
    }

    /// A copy of some columns, as for a chart.
    pub fn only(&self, columns: &[&str]) -> Self {
        let mut copy = Self::new(&self.title);
        for (row, column, figure) in self.figures().filter(|cell| columns.contains(&cell.1)) {
            copy.add(row, column, figure.clone());
        }
        copy
    }
}

/// The alternate form, `{:#}`, leaves out the targets.
impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = 0..self.columns.len();
        let is_text = |column| self.figures.keys().all(|cell| cell.1 != column);
        let rules = columns.clone().map(|column| if is_text(column) { "---|" } else { "--:|" });
        writeln!(f, "| | {} |\n|---|{}", self.columns.join(" | "), rules.collect::<String>())?;
        for (row, name) in self.rows.iter().enumerate() {
            let cells = columns.clone().map(|column| {
                let figure = self.figures.get(&(row, column)).map(|figure| match f.alternate() {
                    true => figure.clone().aiming(None).to_string(),
                    false => figure.to_string(),
                });
                figure.or_else(|| self.texts.get(&(row, column)).cloned()).unwrap_or_default()
            });
            writeln!(f, "| {name} | {} |", cells.collect::<Vec<_>>().join(" | "))?;
        }
        Ok(())
    }
}
