//! The kinds of value in the daemon's file.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use pvmem_capacity::env::parse_size;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer};

/// `"256 MiB"`, or `"10%"` of a whole that the key names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Bytes(u64),
    Percent(f64),
}

impl Size {
    pub fn of(self, whole: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => (whole as f64 * percent / 100.0) as u64,
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(number) = text.trim().strip_suffix('%') {
            let percent = number.trim().parse().ok().filter(|p| (0.0..=100.0).contains(p));
            return percent
                .map(Self::Percent)
                .ok_or(format!("`{text}` is not a share from 0% to 100%"));
        }
        // Less than a page is no amount of memory: the unit was left out.
        if let Ok(number) = text.trim().parse::<f64>()
            && 0.0 < number
            && number < 4096.0
        {
            let share = if number <= 100.0 { format!(" or \"{number}%\"") } else { String::new() };
            return Err(format!("{number} has no unit: write \"{number} MiB\"{share}"));
        }
        parse_size(text).map(Self::Bytes).map_err(|error| error.to_string())
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bytes(bytes) => {
                let power = (bytes.trailing_zeros() / 10).min(3);
                write!(
                    f,
                    "{} {}",
                    bytes >> (10 * power),
                    ["B", "KiB", "MiB", "GiB"][power as usize]
                )
            }
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(from)? {
            toml::Value::String(text) => text.parse(),
            toml::Value::Integer(bytes) => bytes.to_string().parse(),
            _ => Err("expected a size in quotes, such as \"256 MiB\" or \"10%\"".into()),
        }
        .map_err(de::Error::custom)
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// `"50ms"` or `"10s"`: from a millisecond to a year.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let range = Duration::from_millis(1)..=Duration::from_secs(366 * 86_400);
        let toml::Value::String(text) = toml::Value::deserialize(from)? else {
            return Err(de::Error::custom(
                "expected a time in quotes, such as \"50ms\" or \"10s\"",
            ));
        };
        let time = humantime::parse_duration(&text).ok().filter(|time| range.contains(time));
        time.map(Self).ok_or_else(|| {
            de::Error::custom(format!(
                "`{text}` is not a time from \"1ms\" to \"1year\", such as \"10s\""
            ))
        })
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&humantime::format_duration(self.0))
    }
}
