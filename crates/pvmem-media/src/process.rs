//! Which process holds a lock, in few enough bits to be the lock's length.

use std::fmt;
use std::os::unix::fs::MetadataExt;

use crate::Uncancellable;

/// Linux gives no process an id of more bits.
const ID_BITS: u32 = 22;
const NAMESPACE_BITS: u32 = 17;

/// A process id, and a digest of the namespace in which it means that process. Zero is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Process {
    id: u32,
    namespace: u32,
}

impl Process {
    /// One on another host.
    pub(crate) const ELSEWHERE: Self = Self { id: 0, namespace: u32::MAX };

    /// Its id in its own namespace.
    pub fn id(self) -> u32 {
        self.id
    }

    /// Whether that namespace is not the caller's.
    pub fn is_in_another_container(self) -> bool {
        let own = Self::current().namespace;
        self.namespace != own && self.namespace != 0 && own != 0
    }

    /// Whether it is the caller's.
    pub fn is_this_one(self) -> bool {
        self == Self::current()
    }

    pub(crate) fn current() -> Self {
        let digest = |inode: u64| (inode % ((1 << NAMESPACE_BITS) - 1)) as u32 + 1;
        let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |ns| digest(ns.ino()));
        Self { id: std::process::id(), namespace }
    }

    /// A process that the kernel has named in the caller's own namespace.
    pub(crate) fn local(id: u32) -> Self {
        Self { id, namespace: 0 }
    }

    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.namespace) << ID_BITS | u64::from(self.id)
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { id: bits as u32 % (1 << ID_BITS), namespace: (bits >> ID_BITS) as u32 }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let _uncancellable = Uncancellable::begin();
        let (id, own) = (self.id, Self::current());
        if id == 0 {
            let is_elsewhere = *self == Self::ELSEWHERE;
            return f.write_str(if is_elsewhere {
                "a process on another host"
            } else {
                "another handle"
            });
        }
        if self.is_in_another_container() {
            return write!(f, "a process in another container (process {id} there)");
        }
        if id == own.id {
            return write!(f, "another handle in this process ({id})");
        }
        // A namespace can be left with the /proc of its parent, where the number is someone else's.
        let is_own_proc = std::fs::read_link("/proc/self").is_ok_and(|it| it == own.id.to_string());
        match std::fs::read_to_string(format!("/proc/{id}/comm")) {
            Ok(name) if is_own_proc => {
                write!(f, "process {id} ({})", name.trim_end().escape_debug())
            }
            _ => write!(f, "process {id}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_id_in_another_namespace_is_not_this_process() {
        let own = Process::from_bits(Process::current().to_bits());
        let other =
            Process::from_bits(Process { namespace: own.namespace % 9 + 1, ..own }.to_bits());
        assert!(own.to_string().contains("this process"), "{own}");
        assert!(other.to_string().contains("another container"), "{other}");
    }
}
