//! What a store reports about its energy.

use std::fmt;

use super::{Meter, Usage};

/// How hard a store saves energy. A greater level gives up more for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// The store as it is with no policy.
    #[default]
    Acid,
    /// Every promise still holds, and the store spends space to do less work.
    EapAcid,
    /// As `EapAcid`, and [large](super::Policy::large_bytes) commits are relaxed. So are the others
    /// for one epoch after such a commit, since each would close that epoch.
    AciRdLarge,
    /// As `EapAcid`, and all commits are relaxed. Those whose transaction chose its own durability
    /// keep it, at every level.
    AciRd,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Acid => "ACID",
            Self::EapAcid => "EAP-ACID",
            Self::AciRdLarge => "ACI-RD for large commits",
            Self::AciRd => "ACI-RD",
        })
    }
}

/// Why a store took its level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// It has not switched since it was opened.
    #[default]
    Opened,
    /// The application called [`Store::set_energy_level`](crate::Store::set_energy_level).
    Stated,
    /// An epoch with commits used more than the budget.
    #[non_exhaustive]
    OverBudget {
        /// The mean power of that epoch.
        watts: f64,
        /// In watts.
        budget: f64,
    },
    /// Several epochs in a row used well under the budget.
    #[non_exhaustive]
    UnderBudget {
        /// The mean power of the last.
        watts: f64,
        /// In watts.
        budget: f64,
    },
    /// The battery was discharging, and had fallen to one of the policy's thresholds.
    #[non_exhaustive]
    Battery {
        /// The charge that was left.
        percent: f64,
    },
    /// For several epochs nothing showed a shortage: the machine was on mains power, or there was
    /// no budget, or the meter could not be read.
    NoShortage,
    /// The meter did not show that relaxing commits saves energy for each of them.
    NoSaving,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Opened => f.write_str("the store was opened"),
            Self::Stated => f.write_str("the application said so"),
            Self::OverBudget { watts, budget } => {
                write!(f, "{watts:.3} W was over the budget of {budget:.3} W")
            }
            Self::UnderBudget { watts, budget } => {
                write!(f, "{watts:.3} W was well under the budget of {budget:.3} W")
            }
            Self::Battery { percent } => write!(f, "the battery was down to {percent:.0}%"),
            Self::NoSaving => f.write_str("relaxed commits showed no saving"),
            Self::NoShortage => f.write_str("nothing showed a shortage of energy"),
        }
    }
}

/// The result of [`Store::energy`](crate::Store::energy).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The level now.
    pub level: Level,
    /// Why the store last switched.
    pub reason: Reason,
    /// How often it has switched.
    pub switches: u64,
    /// The meter in use, which is never [`Meter::Auto`].
    pub meter: Meter,
    /// How many epochs the governor has seen end.
    pub epochs: u64,
    /// The mean power of the last one, if the meter gave it.
    pub watts: Option<f64>,
    /// The energy of them all.
    pub joules: f64,
    /// What [`Meter::Model`] has counted, from the open until now. Other meters count nothing.
    pub usage: Usage,
}
