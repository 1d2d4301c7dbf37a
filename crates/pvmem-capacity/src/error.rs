//! What can go wrong before the first allocation.

use std::io;
use std::path::PathBuf;

/// The result of choosing a policy or a source.
pub type Result<T> = std::result::Result<T, Error>;

/// A setting is wrong, or there is no NVM to use.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing was named, and nothing was found.
    #[error(
        "found no NVM: no NUMA node is slower than DRAM or without processors, and there is no \
         /dev/pvmem0\nhelp: set PVMEM_NVM to node:N, a /dev/pvmemN or a directory with DAX"
    )]
    NoNvm,
    /// No policy has this name.
    #[error("`{0}` is not a policy: choose nvmrevert, nvmpreferred or nvmbind")]
    #[non_exhaustive]
    Policy(String),
    /// The text is not a size.
    #[error("`{0}` is not a size, such as 512M or 2GiB")]
    #[non_exhaustive]
    Size(String),
    /// The text is not a list of nodes.
    #[error("`{0}` is not a list of nodes below 1024, such as 1 or 2,4-5")]
    #[non_exhaustive]
    Nodes(String),
    /// The node is absent or empty.
    #[error("node {0} has no memory; a pool's node has some only while `pvmemctl daemon` lends it")]
    #[non_exhaustive]
    EmptyNode(usize),
    /// A mapping of a file in the directory would be page cache, and so DRAM.
    #[error(
        "{0} is not on a file system with DAX\n\
         help: mount it with `-o dax`, or emulate NVM on tmpfs with PVMEM_FORCE_PMEM=1"
    )]
    #[non_exhaustive]
    NotDax(PathBuf),
    /// The device or the directory gave no memory.
    #[error("cannot take memory from {0}: {1}")]
    #[non_exhaustive]
    Unusable(PathBuf, io::Error),
    /// The kernel's description of its memory could not be read.
    #[error("cannot read {0}: {1}")]
    #[non_exhaustive]
    Unreadable(PathBuf, io::Error),
    /// An environment variable holds a bad value.
    #[error("{0}: {1}")]
    #[non_exhaustive]
    Variable(&'static str, Box<Error>),
    /// A process has one source, and has chosen another.
    #[error("NVM already comes from {0}")]
    #[non_exhaustive]
    Chosen(String),
}
