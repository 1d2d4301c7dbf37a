//! The sizes and rates of a run, which are the same for every side.

use serde::{Deserialize, Serialize};

#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[group(conflicts_with = "publish")]
pub struct Plan {
    /// The guest's DRAM, of which its kernel takes about 150 MiB
    #[arg(long, value_name = "MIB", default_value_t = 320)]
    pub dram: u64,
    /// The NVM that a side may swap to
    #[arg(long, value_name = "MIB", default_value_t = 128)]
    pub nvm: u64,
    /// What dm-delay adds to each read and write of the disk
    #[arg(long, value_name = "MS", default_value_t = 4)]
    pub delay: u64,
    /// The service's bound on the 99th percentile of its page-ins
    #[arg(long, value_name = "MICROSECONDS", default_value_t = 1000)]
    pub bound: u64,
    /// How many records of 1,000 bytes the service holds
    #[arg(long, default_value_t = 160_000, value_parser = clap::value_parser!(u64).range(1..1_000_000))]
    pub records: u64,
    /// The most requests that the client makes in a second
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    pub rate: u32,
    /// The memory that the hog sweeps
    #[arg(long, value_name = "MIB", default_value_t = 256, value_parser = clap::value_parser!(u64).range(1..))]
    pub hog: u64,
    /// The most pages that the hog sweeps in a second
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    pub hog_rate: u32,
    /// How long the load runs before it is measured
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    pub warm_up: u64,
    /// How long it is measured
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    pub seconds: u64,
}

impl Plan {
    /// As the guest's programs are given it.
    pub fn from_words(words: &[std::ffi::OsString]) -> anyhow::Result<Self> {
        let [json] = words else { anyhow::bail!("it takes one argument") };
        Ok(serde_json::from_slice(json.as_encoded_bytes())?)
    }
}
