//! Sets of NUMA nodes, and which nodes are NVM.

use std::fmt::{self, Debug, Display};
use std::fs;
use std::path::Path;
use std::str::FromStr;

use crate::{Error, Result};

/// The most that a kernel can be built for.
const MOST: usize = 1024;
const DEVICES: &str = "/sys/devices";

/// A set of NUMA nodes. As text it is a list such as `1` or `2,4-5`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Nodes([u64; MOST / 64]);

impl Nodes {
    /// The nodes that have memory, and are below the kernel's top memory tier or have no processor.
    pub fn nvm() -> Result<Self> {
        Self::nvm_under(Path::new(DEVICES))
    }

    /// The nodes that have memory.
    pub fn with_memory() -> Result<Self> {
        Self::read(&Path::new(DEVICES).join("system/node/has_memory"))
    }

    fn nvm_under(devices: &Path) -> Result<Self> {
        // A kernel without NUMA has no such directory.
        if !devices.join("system/node").exists() {
            return Ok(Self::default());
        }
        let memory = Self::read(&devices.join("system/node/has_memory"))?;
        let processors = Self::read(&devices.join("system/node/has_cpu"))?;
        let tiers = Self::tiers(devices)?;
        let rank = |node| tiers.iter().find(|tier| tier.1.contains(node)).map(|tier| tier.0);
        let dram = memory.iter().filter(|&node| processors.contains(node)).map(rank).min();
        // A node without processors that ranks above DRAM is high-bandwidth memory.
        let is_nvm = |&node: &usize| {
            dram.is_some_and(|dram| {
                rank(node) > dram || (rank(node) == dram && !processors.contains(node))
            })
        };
        Ok(memory.iter().filter(is_nvm).fold(Self::default(), Self::and))
    }

    /// The nodes that have no processor, and that the kernel takes to be as fast as DRAM. It
    /// demotes no page to them.
    #[doc(hidden)]
    pub fn in_drams_tier() -> Result<Self> {
        Self::in_drams_tier_under(Path::new(DEVICES))
    }

    fn in_drams_tier_under(devices: &Path) -> Result<Self> {
        let processors = Self::read(&devices.join("system/node/has_cpu"))?;
        let tiers = Self::tiers(devices)?.into_iter().map(|tier| tier.1);
        let drams = tiers.filter(|tier| processors.iter().any(|node| tier.contains(node)));
        let drams: Vec<_> = drams.collect();
        let is_level = |&node: &usize| drams.iter().any(|tier| tier.contains(node));
        Ok(Self::nvm_under(devices)?.iter().filter(is_level).fold(Self::default(), Self::and))
    }

    /// Each memory tier's rank, which is lower for faster memory, and its nodes.
    fn tiers(devices: &Path) -> Result<Vec<(u32, Self)>> {
        let mut tiers = Vec::new();
        for entry in fs::read_dir(devices.join("virtual/memory_tiering")).into_iter().flatten() {
            let Ok(entry) = entry else { continue };
            let rank = entry.file_name().to_str().and_then(|name| {
                name.strip_prefix("memory_tier").and_then(|rank| rank.parse::<u32>().ok())
            });
            if let Some(rank) = rank {
                tiers.push((rank, Self::read(&entry.path().join("nodelist"))?));
            }
        }
        Ok(tiers)
    }

    fn read(path: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(path).map_err(|error| Error::Unreadable(path.into(), error))?;
        if text.trim().is_empty() { Ok(Self::default()) } else { text.parse() }
    }

    fn and(mut self, node: usize) -> Self {
        self.0[node / 64] |= 1 << (node % 64);
        self
    }

    /// Whether `node` is one of them.
    pub fn contains(&self, node: usize) -> bool {
        node < MOST && self.0[node / 64] >> (node % 64) & 1 == 1
    }

    /// Their numbers, in order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..MOST).filter(|&node| self.contains(node))
    }

    /// The mode that binds to exactly these nodes. Without `MPOL_F_STATIC_NODES`, a lent node that
    /// went offline would be replaced with DRAM for good.
    #[doc(hidden)]
    pub const BIND: i32 = libc::MPOL_BIND | 1 << 15;
    /// `MPOL_PREFERRED_MANY`.
    #[doc(hidden)]
    pub const PREFER: i32 = 5;

    /// The mask and the `maxnode` that the kernel's memory policy calls take.
    #[doc(hidden)]
    pub fn mask(&self) -> (*const u64, u64) {
        (self.0.as_ptr(), MOST as u64 + 1)
    }
}

impl FromStr for Nodes {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse().ok().filter(|&node| node < MOST);
        let add = |nodes, range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let range = number(first)?..=number(last)?;
            (!range.is_empty()).then(|| range.fold(nodes, Self::and))
        };
        list.split(',').try_fold(Self::default(), add).ok_or_else(|| Error::Nodes(list.into()))
    }
}

impl Display for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.iter().map(|node| node.to_string()).collect::<Vec<_>>().join(","))
    }
}

impl Debug for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(memory: &str, processors: &str, tiers: &[(u32, &str)]) -> tempfile::TempDir {
        let devices = tempfile::tempdir().unwrap();
        let write = |path: &str, list: &str| {
            let path = devices.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{list}\n")).unwrap();
        };
        write("system/node/has_memory", memory);
        write("system/node/has_cpu", processors);
        for (rank, list) in tiers {
            write(&format!("virtual/memory_tiering/memory_tier{rank}/nodelist"), list);
        }
        devices
    }

    fn nvm(memory: &str, processors: &str, tiers: &[(u32, &str)]) -> String {
        Nodes::nvm_under(machine(memory, processors, tiers).path()).unwrap().to_string()
    }

    #[test]
    fn a_node_without_processors_may_share_drams_tier() {
        let level = |tiers| {
            Nodes::in_drams_tier_under(machine("0-2", "0", tiers).path()).unwrap().to_string()
        };
        assert_eq!(level(&[(4, "0-1"), (22, "2")]), "1");
        assert_eq!(level(&[(4, "0"), (22, "1-2")]), "");
        assert_eq!(level(&[]), "");
    }

    #[test]
    fn nvm_is_what_is_slower_than_dram_or_has_no_processor() {
        assert_eq!(nvm("0-1", "0-1", &[(4, "0-1")]), "");
        assert_eq!(nvm("0-3", "0-1", &[(4, "0-1"), (22, "2-3")]), "2,3");
        assert_eq!(nvm("0-1", "0", &[(4, "0-1")]), "1");
        assert_eq!(nvm("0-1", "0", &[]), "1");
        assert_eq!(nvm("0-2", "0", &[(1, "1"), (4, "0"), (22, "2")]), "2");
        assert_eq!(nvm("0", "0", &[(4, "0"), (22, "")]), "");
    }

    #[test]
    fn a_list_is_read_whole_or_refused() {
        assert_eq!("1023, 2-4,0".parse::<Nodes>().unwrap().to_string(), "0,2,3,4,1023");
        for bad in ["", "1024", "3-1", "1,", "-1", "one", "1-2-3"] {
            assert!(bad.parse::<Nodes>().is_err(), "{bad}");
        }
    }
}
