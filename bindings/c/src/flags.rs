//! The header's flags, as the engine's options.

use std::ffi::c_uint;

use pvmem::{Durability, Logging};

use crate::error::{Code, Error, Result};

pub const READ_ONLY: c_uint = 0x001;
const DURABLE: c_uint = 0x002;
const BUFFERED: c_uint = 0x004;
const WAL: c_uint = 0x008;
const UNDO: c_uint = 0x010;
pub const EXCLUSIVE: c_uint = 0x020;
const RELAXED: c_uint = 0x040;
pub const NO_CREATE: c_uint = 0x100;
pub const CREATE_NEW: c_uint = 0x200;
pub const FORCE_PMEM: c_uint = 0x400;
pub const SHARED: c_uint = 0x800;

/// Flags that one call accepts, and that agree with each other.
#[derive(Clone, Copy)]
pub struct Flags(c_uint);

impl Flags {
    /// Accepts a durability, a logging and `others`.
    #[inline]
    pub fn new(bits: c_uint, others: c_uint) -> Result<Self> {
        const OPPOSITES: [(c_uint, &str); 6] = [
            (DURABLE | BUFFERED, "PVMEM_DURABLE and PVMEM_BUFFERED"),
            (DURABLE | RELAXED, "PVMEM_DURABLE and PVMEM_RELAXED"),
            (BUFFERED | RELAXED, "PVMEM_BUFFERED and PVMEM_RELAXED"),
            (WAL | UNDO, "PVMEM_WAL and PVMEM_UNDO"),
            (NO_CREATE | CREATE_NEW, "PVMEM_NO_CREATE and PVMEM_CREATE_NEW"),
            (READ_ONLY | CREATE_NEW, "PVMEM_READ_ONLY and PVMEM_CREATE_NEW"),
        ];
        #[cold]
        fn unknown(bits: c_uint) -> Error {
            Code::Invalid.because(format!("this call does not take the flags {bits:#x}"))
        }

        let rest = bits & !(DURABLE | BUFFERED | RELAXED | WAL | UNDO | others);
        if rest != 0 {
            return Err(unknown(rest));
        }
        match OPPOSITES.iter().find(|(both, _)| bits & both == *both) {
            Some((_, names)) => Err(Code::Invalid.because(format!("{names} exclude each other"))),
            None => Ok(Self(bits)),
        }
    }

    #[inline]
    pub fn has(self, flag: c_uint) -> bool {
        self.0 & flag != 0
    }

    #[inline]
    pub fn durability(self) -> Option<Durability> {
        match self.0 & (DURABLE | BUFFERED | RELAXED) {
            DURABLE => Some(Durability::Durable),
            BUFFERED => Some(Durability::Buffered),
            RELAXED => Some(Durability::Relaxed),
            _ => None,
        }
    }

    #[inline]
    pub fn logging(self) -> Option<Logging> {
        match self.0 & (WAL | UNDO) {
            WAL => Some(Logging::Wal),
            UNDO => Some(Logging::Undo),
            _ => None,
        }
    }
}
