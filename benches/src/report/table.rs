//! Rows as a Markdown table.

use crate::row::{Figure, Row, Target, Unit};

pub fn markdown(rows: &[&Row]) -> String {
    let mut text = String::from("| Row | pVM | Peer | Floor | Ratio | Target | Result |\n");
    text += "|---|--:|--:|--:|--:|--:|---|\n";
    for row in rows {
        let value = |figure: &Figure| quantity(figure.value, row.unit);
        let peers = row.peers.iter().map(|peer| format!("{} {}", peer.side, value(peer)));
        let cells = [
            row.title.clone(),
            row.ours.as_ref().map(value).unwrap_or_default(),
            peers.collect::<Vec<_>>().join(", "),
            row.floor.as_ref().map(value).unwrap_or_default(),
            row.ratio().map(|ratio| format!("{ratio:.2}")).unwrap_or_default(),
            target(row),
            row.met().map_or("", |met| if met { "met" } else { "**missed**" }).into(),
        ];
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}

fn target(row: &Row) -> String {
    match row.target {
        Target::Times(least) => format!("≥ {least}"),
        Target::Ahead => "> 1".into(),
        Target::Within(most) => format!("≤ {most}"),
        Target::Under(limit) => format!("< {}", quantity(limit, row.unit)),
        Target::AtLeast(least) => format!("≥ {}", quantity(least, row.unit)),
    }
}

fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds => time(value),
        Unit::Bytes => bytes(value),
        Unit::Percent => format!("{value:.1}%"),
    }
}

pub fn time(nanoseconds: f64) -> String {
    scaled(nanoseconds, 1000.0, ["ns", "µs", "ms", "s"])
}

pub fn bytes(count: f64) -> String {
    scaled(count, 1024.0, ["B", "KiB", "MiB", "GiB"])
}

/// Three digits, in the largest unit that keeps the number at 1 or more.
fn scaled(value: f64, step: f64, units: [&str; 4]) -> String {
    let power = (1..units.len()).take_while(|&power| value >= step.powi(power as i32)).count();
    let value = value / step.powi(power as i32);
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {}", units[power])
}
