//! Bar and line charts, as SVG.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde::Serialize;

use super::{Table, Unit};

const FONT: (&str, u32) = ("sans-serif", 16);
const TITLE: (&str, u32) = (FONT.0, 20);

/// Colour-blind readers can tell these apart.
fn colour(series: usize) -> RGBColor {
    const COLOURS: [u32; 7] =
        [0x0072b2, 0xd55e00, 0x787878, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9];
    let [_, red, green, blue] = COLOURS[series % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

/// No font is loaded, so this is an estimate.
fn width(text: &str) -> u32 {
    8 * text.chars().count() as u32
}

/// What `draw` puts on a white area, with the series named along the bottom.
fn svg<'a>(
    size: (u32, u32),
    series: impl Iterator<Item = &'a String>,
    draw: impl FnOnce(&DrawingArea<SVGBackend<'_>, Shift>) -> Result<()>,
) -> Result<String> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    area.fill(&WHITE)?;
    draw(&area)?;
    let (mut x, y) = (30, size.1 as i32 - 22);
    for (index, name) in series.enumerate() {
        area.draw(&Rectangle::new([(x, y), (x + 12, y + 12)], colour(index).filled()))?;
        area.draw_text(name, &FONT.into(), (x + 17, y))?;
        x += 35 + width(name) as i32;
    }
    area.present()?;
    drop(area);
    Ok(svg)
}

/// A group for each row, and in it a bar for each column, labelled with its median.
pub fn bars(table: &Table) -> Result<String> {
    let figures = || table.figures().map(|cell| cell.2).filter(|it| it.median().is_finite());
    let unit = figures().next().map_or(Unit::Ratio, |figure| figure.unit);
    let longest = figures().map(|figure| figure.median()).fold(f64::MIN_POSITIVE, f64::max);
    // In bars. One is left empty between groups.
    let pitch = table.columns.len() + 1;
    let height = (pitch * table.rows.len().max(1)) as f64;
    let names = table.rows.iter().map(|name| width(name)).max().unwrap_or(0) + 25;
    svg((900.max(names + 500), 110 + 16 * height as u32), table.columns.iter(), |area| {
        let mut chart = ChartBuilder::on(area);
        chart.caption(&table.title, TITLE).margin(12).margin_left(names).margin_bottom(35);
        let mut chart =
            chart.x_label_area_size(30).build_cartesian_2d(0.0..longest * 1.15, 0.0..height)?;
        let (label, mut mesh) = (|&value: &f64| unit.show(value), chart.configure_mesh());
        mesh.disable_y_mesh().max_light_lines(0).x_labels(6).x_label_formatter(&label);
        mesh.label_style(FONT).draw()?;
        let text = |side| TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
        for (group, row) in table.rows.iter().enumerate() {
            let top = height - (group * pitch) as f64;
            let (start, middle) = chart.backend_coord(&(0.0, top - pitch as f64 / 2.0));
            area.draw_text(&row.replace('`', ""), &text(HPos::Right), (start - 8, middle))?;
            for (index, column) in table.columns.iter().enumerate() {
                let median = table.get(row, column).map(|figure| figure.median());
                let Some(x) = median.filter(|x| x.is_finite()) else { continue };
                let y = top - 1.0 - index as f64;
                let corners = [(0.0, y - 0.45), (x, y + 0.45)];
                chart.draw_series([Rectangle::new(corners, colour(index).filled())])?;
                let (end, middle) = chart.backend_coord(&(x, y));
                area.draw_text(&unit.show(x), &text(HPos::Left), (end + 5, middle))?;
            }
        }
        Ok(())
    })
}

/// Named lines over shared axes, each of which has a name and a unit.
#[derive(Serialize)]
pub struct Curves<'a> {
    pub title: &'a str,
    pub x: (&'a str, Unit),
    pub y: (&'a str, Unit),
    pub lines: Vec<(String, Vec<(f64, f64)>)>,
}

pub fn lines(Curves { title, x, y, lines }: &Curves<'_>) -> Result<String> {
    let points = || lines.iter().flat_map(|line| &line.1);
    let end = |of: fn(&(f64, f64)) -> f64| points().map(of).fold(1e-9, f64::max);
    svg((900, 440), lines.iter().map(|line| &line.0), |area| {
        let mut chart = ChartBuilder::on(area);
        chart.caption(title, TITLE).margin(20).margin_right(35).margin_bottom(35);
        chart.x_label_area_size(45).y_label_area_size(95);
        let mut chart =
            chart.build_cartesian_2d(0.0..end(|it| it.0), 0.0..1.05 * end(|it| it.1))?;
        let (along, up) = (|&at: &f64| x.1.show(at), |&at: &f64| y.1.show(at));
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).x_label_formatter(&along).y_label_formatter(&up);
        mesh.x_desc(x.0).y_desc(y.0).label_style(FONT).draw()?;
        for (index, (_, points)) in lines.iter().enumerate() {
            chart.draw_series([PathElement::new(&points[..], colour(index).stroke_width(2))])?;
        }
        Ok(())
    })
}
