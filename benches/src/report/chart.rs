//! Rows as SVG charts.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::table::time;
use crate::row::Row;

const WIDTH: u32 = 900;
const FONT: (&str, u32) = ("sans-serif", 16);
const BLUE: RGBColor = RGBColor(0, 114, 178);
const ORANGE: RGBColor = RGBColor(213, 94, 0);
const GREY: RGBColor = RGBColor(120, 120, 120);

/// A bar for each row: how many times better, or worse, than its target it is.
pub fn margins(heading: &str, rows: &[&Row]) -> Result<String> {
    // In doublings. A longer bar is cut, and its label still tells the truth.
    const REACH: f64 = 3.0;
    let bars: Vec<_> = rows.iter().filter_map(|row| Some((row, row.margin()?))).collect();
    let count = bars.len().max(1) as f64;
    let mut svg = String::new();
    {
        let height = 100 + 22 * count as u32;
        let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(heading, (FONT.0, 20))
            .margin(12)
            .margin_left(420)
            .x_label_area_size(45)
            .build_cartesian_2d(-REACH - 0.4..REACH + 0.9, 0.0..count)?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .max_light_lines(0)
            .x_labels(8)
            .x_label_formatter(&|doublings| format!("{}", doublings.exp2()))
            .x_desc("result against its target (1 meets it; more is better)")
            .label_style(FONT)
            .draw()?;
        let text = |side| TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
        for (index, (row, margin)) in bars.into_iter().enumerate() {
            let (x, y) = (margin.log2().clamp(-REACH, REACH), count - index as f64 - 0.5);
            let colour = if row.met() == Some(true) { BLUE } else { ORANGE };
            chart
                .draw_series([Rectangle::new([(0.0, y - 0.35), (x, y + 0.35)], colour.filled())])?;
            let (end, middle) = chart.backend_coord(&(x.max(0.0), y));
            area.draw_text(&format!("{margin:.2}"), &text(HPos::Left), (end + 5, middle))?;
            area.draw_text(&row.title, &text(HPos::Right), (410, middle))?;
        }
        area.present()?;
    }
    Ok(svg)
}

/// Each side's latency at each of its quantiles.
pub fn tails(heading: &str, row: &Row) -> Result<String> {
    let lines =
        [(row.ours.as_ref(), BLUE), (row.peers.first(), ORANGE), (row.floor.as_ref(), GREY)];
    let lines: Vec<_> = lines.iter().filter_map(|&(side, colour)| Some((side?, colour))).collect();
    let quantiles = lines.first().map_or(&[][..], |line| &line.0.quantiles);
    let slowest = lines.iter().flat_map(|line| &line.0.quantiles).map(|point| point.1).max();
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH, 420)).into_drawing_area();
        area.fill(&WHITE)?;
        let nanoseconds = (50.0..2.0 * slowest.unwrap_or(100) as f64).log_scale();
        let mut chart = ChartBuilder::on(&area)
            .caption(format!("{heading}: updating 1 object"), (FONT.0, 20))
            .margin(20)
            .x_label_area_size(45)
            .y_label_area_size(70)
            .build_cartesian_2d(0..quantiles.len().saturating_sub(1), nanoseconds)?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .x_label_formatter(&|&index| format!("{}", (quantiles[index].0 * 100.0) as f32))
            .y_label_formatter(&|&nanoseconds| time(nanoseconds))
            .x_desc("percentile")
            .label_style(FONT)
            .draw()?;
        for (figure, colour) in lines {
            let points = figure.quantiles.iter().map(|point| point.1 as f64).enumerate();
            let style = colour.stroke_width(2);
            chart
                .draw_series([PathElement::new(points.collect::<Vec<_>>(), style)])?
                .label(&figure.side)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperLeft).label_font(FONT).draw()?;
        area.present()?;
    }
    Ok(svg)
}
