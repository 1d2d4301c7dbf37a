//! A quantity that was measured in some rounds, and the target that it meets or misses.

use std::fmt::{self, Display};

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Nanoseconds,
    Bytes,
    BytesPerSecond,
    Joules,
    Watts,
    /// Of a whole that is 1. It is shown as a percentage.
    Share,
    Ratio,
    Count,
}

impl Unit {
    /// The figure of one round.
    pub fn of(self, value: f64) -> Figure {
        self.each([value])
    }

    /// The figure of several rounds, of which there is at least one.
    pub fn each(self, rounds: impl IntoIterator<Item = f64>) -> Figure {
        Figure { unit: self, rounds: rounds.into_iter().collect(), target: None }
    }

    /// `value` to three digits, such as `1.50 µs`.
    pub fn show(self, value: f64) -> String {
        let scaled = |step: f64, units: [&str; 4]| {
            let power = (1..4).take_while(|&power| value >= step.powi(power)).count();
            format!("{} {}", Self::Ratio.show(value / step.powi(power as i32)), units[power])
        };
        match self {
            Self::Nanoseconds => scaled(1000.0, ["ns", "µs", "ms", "s"]),
            Self::Bytes => scaled(1024.0, ["B", "KiB", "MiB", "GiB"]),
            Self::BytesPerSecond => Self::Bytes.show(value) + "/s",
            Self::Joules => Self::Ratio.show(value) + " J",
            Self::Watts => Self::Ratio.show(value) + " W",
            Self::Share => format!("{:.1}%", 100.0 * value),
            Self::Count => format!("{value:.0}"),
            Self::Ratio => {
                let limits = [100.0, 10.0, 0.1, 0.01, 0.001].into_iter();
                let decimals = limits.filter(|&limit| value != 0.0 && value.abs() < limit).count();
                format!("{value:.decimals$}")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Above(f64),
    Below(f64),
}

#[derive(Clone, Debug)]
pub struct Figure {
    pub unit: Unit,
    pub rounds: Vec<f64>,
    pub target: Option<Target>,
}

/// The value below which `share` of `sorted` lie. It is by nearest rank, so it is one of them.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() as f64 * share).ceil() as usize).clamp(1, sorted.len()) - 1]
}

impl Figure {
    pub fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.rounds.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }

    /// Half the distance between the quartiles, as a share of the median.
    pub fn spread(&self) -> f64 {
        let sorted = self.sorted();
        let distance = quantile(&sorted, 0.75) - quantile(&sorted, 0.25);
        if distance == 0.0 { 0.0 } else { distance / 2.0 / self.median() }
    }

    /// Each round over the same round of `other`, which cancels the drift between rounds.
    pub fn over(&self, other: &Self) -> Self {
        Unit::Ratio.each(self.rounds.iter().zip(other.rounds.iter().cycle()).map(|(a, b)| a / b))
    }

    /// The same, as a percentage.
    pub fn share_of(&self, whole: &Self) -> Self {
        Self { unit: Unit::Share, ..self.over(whole) }
    }

    /// The geometric mean of the medians, if there are any.
    pub fn geometric_mean<'a>(figures: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let figures: Vec<_> = figures.into_iter().collect();
        let logarithm: f64 = figures.iter().map(|figure| figure.median().ln()).sum();
        Some(figures.first()?.unit.of((logarithm / figures.len() as f64).exp()))
    }

    pub fn aiming(self, target: impl Into<Option<Target>>) -> Self {
        Self { target: target.into(), ..self }
    }

    pub fn met(&self) -> Option<bool> {
        Some(match self.target? {
            Target::AtLeast(least) => self.median() >= least,
            Target::AtMost(most) => self.median() <= most,
            Target::Above(limit) => self.median() > limit,
            Target::Below(limit) => self.median() < limit,
        })
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.unit.show(self.median()))?;
        if self.rounds.len() > 1 {
            write!(f, " ±{:.0}%", 100.0 * self.spread())?;
        }
        let (sign, limit) = match self.target {
            None => return Ok(()),
            Some(Target::AtLeast(limit)) => ('≥', limit),
            Some(Target::AtMost(limit)) => ('≤', limit),
            Some(Target::Above(limit)) => ('>', limit),
            Some(Target::Below(limit)) => ('<', limit),
        };
        let limit =
            if self.unit == Unit::Ratio { limit.to_string() } else { self.unit.show(limit) };
        let verdict = if self.met() == Some(true) { "met" } else { "**missed**" };
        write!(f, " ({sign} {limit}: {verdict})")
    }
}

#[cfg(test)]
mod tests {
    use super::Target::*;
    use super::Unit::*;
    use super::*;

    #[test]
    fn a_figure_is_its_median_with_a_spread_that_ignores_one_outlier() {
        let figure = Nanoseconds.each([1500.0, 9e9, 1350.0, 1650.0, 1000.0]);
        assert_eq!(
            figure.aiming(Below(1000.0)).to_string(),
            "1.50 µs ±10% (< 1.00 µs: **missed**)"
        );
        assert_eq!(Ratio.of(0.00412).to_string(), "0.0041");
    }

    #[test]
    fn a_ratio_pairs_the_rounds_and_a_mean_is_geometric() {
        assert_eq!(Bytes.each([2.0, 30.0, 8.0]).over(&Bytes.each([1.0, 10.0, 8.0])).median(), 2.0);
        let mean = Figure::geometric_mean(&[2.0, 4.0, 8.0].map(|times| Ratio.of(times)));
        assert_eq!(mean.unwrap().to_string(), "4.00");
    }

    #[test]
    fn a_target_is_judged_at_its_edge() {
        let met = |value| {
            [AtLeast, AtMost, Above, Below].map(|it| Ratio.of(value).aiming(it(3.0)).met().unwrap())
        };
        assert_eq!(met(2.9), [false, true, false, true]);
        assert_eq!(met(3.0), [true, true, false, false]);
        assert_eq!(met(3.1), [true, false, true, false]);
    }

    #[test]
    fn quantiles_are_by_nearest_rank() {
        let sorted: Vec<_> = (1..=250).map(f64::from).collect();
        let found = [0.5, 0.9, 0.99, 0.999].map(|share| quantile(&sorted, share));
        assert_eq!(found, [125.0, 225.0, 248.0, 250.0]);
    }
}
