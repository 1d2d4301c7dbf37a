//! A row of the table: figures, and the target that they meet or miss.

use serde::{Deserialize, Serialize};

/// What one side measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Figure {
    pub side: String,
    /// In the row's unit.
    pub value: f64,
    /// Nanoseconds an operation, in each round.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<f64>,
    /// Bytes an operation that went to a block device during the rounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<f64>,
    /// Quantiles, each with its nanoseconds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quantiles: Vec<(f64, u64)>,
}

impl Figure {
    pub fn new(side: &str, value: f64) -> Self {
        Self { side: side.into(), value, ..Self::default() }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Nanoseconds,
    Bytes,
    Percent,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The best peer takes at least this many times as long as we do.
    Times(f64),
    /// Every peer takes longer.
    Ahead,
    /// We take at most this many times as long as the best peer.
    Within(f64),
    /// Our own figure is below this.
    Under(f64),
    /// Our own figure is this or more.
    AtLeast(f64),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub id: String,
    pub title: String,
    pub unit: Unit,
    pub target: Target,
    pub ours: Option<Figure>,
    /// The best first.
    pub peers: Vec<Figure>,
    pub floor: Option<Figure>,
}

impl Row {
    /// A row of times, with no figures yet.
    pub fn new(id: impl Into<String>, title: impl Into<String>, target: Target) -> Self {
        let (id, title, unit) = (id.into(), title.into(), Unit::Nanoseconds);
        Self { id, title, unit, target, ours: None, peers: Vec::new(), floor: None }
    }

    pub fn unit(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    /// Takes the named sides' figures, and the floor's.
    pub fn with(self, figures: &[Figure], ours: &str, peers: &[&str]) -> Self {
        let find = |side: &str| figures.iter().find(|figure| figure.side == side).cloned();
        let mut peers: Vec<_> = peers.iter().filter_map(|peer| find(peer)).collect();
        peers.sort_by(|a, b| a.value.total_cmp(&b.value));
        Self { ours: find(ours), peers, floor: find("floor"), ..self }
    }

    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.ours.iter().chain(&self.peers).chain(&self.floor)
    }

    /// The ratio that the target is about, if it is about one.
    pub fn ratio(&self) -> Option<f64> {
        let (ours, peer) = (self.ours.as_ref()?.value, self.peers.first()?.value);
        match self.target {
            Target::Times(_) | Target::Ahead => Some(peer / ours),
            Target::Within(_) => Some(ours / peer),
            Target::Under(_) | Target::AtLeast(_) => None,
        }
    }

    /// How many times better than its target the row is: below 1 is a miss.
    pub fn margin(&self) -> Option<f64> {
        Some(match self.target {
            Target::Times(least) => self.ratio()? / least,
            Target::Ahead => self.ratio()?,
            Target::Within(most) => most / self.ratio()?,
            Target::Under(limit) => limit / self.ours.as_ref()?.value,
            Target::AtLeast(least) => self.ours.as_ref()?.value / least,
        })
    }

    /// `None` if a side that the target needs did not run.
    pub fn met(&self) -> Option<bool> {
        let strict = matches!(self.target, Target::Ahead | Target::Under(_));
        self.margin().map(|margin| if strict { margin > 1.0 } else { margin >= 1.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn met(target: Target, ours: f64, peers: &[&str]) -> Option<bool> {
        let figures = [("us", ours), ("slow", 900.0), ("fast", 300.0)];
        let figures = figures.map(|(side, value)| Figure::new(side, value));
        Row::new("", "", target).with(&figures, "us", peers).met()
    }

    #[test]
    fn a_target_is_judged_against_the_best_peer_at_its_edge() {
        for (target, meets, misses) in [
            (Target::Times(3.0), 100.0, 101.0),
            (Target::Ahead, 299.0, 300.0),
            (Target::Within(1.5), 450.0, 451.0),
            (Target::Under(64.0), 63.0, 64.0),
            (Target::AtLeast(90.0), 90.0, 89.0),
        ] {
            assert_eq!(met(target, meets, &["slow", "fast"]), Some(true));
            assert_eq!(met(target, misses, &["slow", "fast"]), Some(false));
        }
    }

    #[test]
    fn a_row_without_its_peer_has_no_verdict() {
        assert_eq!(met(Target::Times(3.0), 1.0, &["absent"]), None);
    }
}
