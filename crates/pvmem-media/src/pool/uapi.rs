//! The module's interface, as the headers in `pvm-kernel/include/uapi/` define and document it.
//! Names are the headers', without `pvmem_`. A test holds the two together.

#![allow(missing_docs, reason = "the header is the reference")]

use bytemuck::{Pod, Zeroable};
use rustix::ioctl::{Opcode, opcode};

use super::Guid;

macro_rules! interface {
    (
        $(const $constant:ident: $constant_type:ty = $value:expr;)*
        $(struct $name:ident = $c_name:ident { $($field:ident: $type:ty,)* })*
    ) => {
        $(pub const $constant: $constant_type = $value;)*
        $(
            #[doc = concat!("`struct ", stringify!($c_name), "`.")]
            #[derive(Clone, Copy, Debug, Pod, Zeroable)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type,)* }
        )*

        /// C expressions, and the value that each has here.
        #[cfg(test)]
        fn facts() -> Vec<(&'static str, u64)> {
            vec![
                $((concat!("PVMEM_", stringify!($constant)), $constant as u64),)*
                $(
                    (concat!("sizeof(struct ", stringify!($c_name), ")"), size_of::<$name>() as u64),
                    $((
                        concat!("offsetof(struct ", stringify!($c_name), ",", stringify!($field), ")"),
                        std::mem::offset_of!($name, $field) as u64,
                    ),)*
                )*
            ]
        }
    };
}

/// `PVMEM_POOL_MAGIC`.
pub const POOL_MAGIC: &[u8] = b"PVMEMPL\n";

interface! {
    const UUID_LEN: usize = 16;
    const NAME_LEN: usize = 64;
    const UNLIMITED: u64 = u64::MAX;
    const STATE_READY: u32 = 0;
    const STATE_BLANK: u32 = 1;
    const STATE_DAMAGED: u32 = 2;
    const STATE_TOO_NEW: u32 = 3;
    const STATE_WRONG_SIZE: u32 = 4;
    const STATE_BAD_MEDIA: u32 = 5;
    const FORMAT_FORCE: u32 = 1;
    const OPEN_PERSIST: u32 = 1;
    const OPEN_NOPERSIST: u32 = 2;
    const OPEN_WRITE: u32 = 4;
    const OPEN_CREATE: u32 = 8;
    const OPEN_EXCL: u32 = 16;
    const DELETE_GUID: u32 = 1;
    const SAME_ID: u32 = u32::MAX;
    const ACCESS_MODE: u32 = 1;
    const ACCESS_OWNER: u32 = 2;
    const ACCESS_QUOTA: u32 = 4;
    const GUID_QUARANTINED: u32 = 1;
    const REGION_OPEN: u32 = 1;
    const REGION_SUSPECT: u32 = 2;
    const REGION_LOST: u32 = 4;
    const EVERY_USER: u32 = u32::MAX;
    const NO_OWN_LIMIT: u64 = u64::MAX - 1;
    const USER_OWN_LIMIT: u32 = 1;
    const UNNAMED_DELETED: u32 = 1;
    const COMMAND_LEN: usize = 16;
    const BLOCK_FIXED: u32 = 0;
    const BLOCK_FREE: u32 = 1;
    const BLOCK_USED: u32 = 2;
    const BLOCK_LENT: u32 = 3;
    const BLOCK_BAD: u32 = 4;
    const ANY_BLOCK: u32 = u32::MAX;
    const SWAP_BUFFER_UNIT: u64 = 2 << 20;
    const SWAP_MAX_DEPTH: u32 = 4096;
    const SWAP_MAX_GROUPS: usize = 64;
    const TIER_FILLED: usize = 0;
    const TIER_CACHE: usize = 1;
    const TIER_BUFFER: usize = 2;
    const TIER_DISK: usize = 3;
    const TIERS: usize = 4;
    const BUCKETS: usize = 192;
    const SWAP_SET_BUFFER: u32 = 1;
    const SWAP_SET_CACHE: u32 = 2;
    const SWAP_SET_DEPTH: u32 = 4;
    const SWAP_SET_POLL: u32 = 8;
    const GROUP_CRITICAL: u32 = 1;
    const GROUP_BUFFERED: u32 = 2;
    const GROUP_PREFETCH: u32 = 4;
    const GROUP_SET_BOUND: u32 = 1 << 16;
    const GROUP_CREATE: u32 = 1 << 17;
    const GROUP_DELETE: u32 = 1 << 18;
    const GROUP_PULL: u32 = 1 << 19;

    const IOC_TYPE: u8 = 0xBE;
    const IOC_STATUS: Opcode = opcode::read::<Status>(IOC_TYPE, 0x40);
    const IOC_FORMAT: Opcode = opcode::write::<Format>(IOC_TYPE, 0x41);
    const IOC_SET_ZONES: Opcode = opcode::write::<Zones>(IOC_TYPE, 0x42);
    const IOC_OPEN: Opcode = opcode::write::<Open>(IOC_TYPE, 0x43);
    const IOC_DELETE: Opcode = opcode::write::<Delete>(IOC_TYPE, 0x44);
    const IOC_SET_ACCESS: Opcode = opcode::write::<Access>(IOC_TYPE, 0x45);
    const IOC_NEXT_GUID: Opcode = opcode::read_write::<GuidInfo>(IOC_TYPE, 0x46);
    const IOC_NEXT_REGION: Opcode = opcode::read_write::<RegionInfo>(IOC_TYPE, 0x47);
    const IOC_CHECK: Opcode = opcode::write::<Check>(IOC_TYPE, 0x48);
    const IOC_BLOCK: Opcode = opcode::read_write::<Block>(IOC_TYPE, 0x49);
    const IOC_LEND: Opcode = opcode::read_write::<Lend>(IOC_TYPE, 0x4a);
    const IOC_TAKE_BACK: Opcode = opcode::read_write::<Lend>(IOC_TYPE, 0x4b);
    const IOC_SET_LIMIT: Opcode = opcode::write::<UserLimit>(IOC_TYPE, 0x4c);
    const IOC_NEXT_USER: Opcode = opcode::read_write::<UserInfo>(IOC_TYPE, 0x4d);
    const IOC_NEXT_UNNAMED: Opcode = opcode::read_write::<UnnamedInfo>(IOC_TYPE, 0x4e);
    const IOC_HEALTH: Opcode = opcode::read_write::<Health>(IOC_TYPE, 0x60);
    const IOC_TRUST: Opcode = opcode::none(IOC_TYPE, 0x61);
    const IOC_SWAP_CREATE: Opcode = opcode::write::<SwapCreate>(IOC_TYPE, 0x50);
    const IOC_SWAP_DESTROY: Opcode = opcode::none(IOC_TYPE, 0x51);
    const IOC_SWAP_SET: Opcode = opcode::write::<SwapSettings>(IOC_TYPE, 0x52);
    const IOC_SWAP_STATUS: Opcode = opcode::read::<SwapStatus>(IOC_TYPE, 0x53);
    const IOC_SWAP_SET_GROUP: Opcode = opcode::write::<SwapGroup>(IOC_TYPE, 0x54);
    const IOC_SWAP_NEXT_GROUP: Opcode = opcode::read_write::<SwapGroupInfo>(IOC_TYPE, 0x55);

    struct Zones = pvmem_zones {
        persistent_limit: u64, capacity_limit: u64, storage_floor: u64, reserved: [u64; 5],
    }
    struct Status = pvmem_status {
        abi_version: u32, state: u32, node: i32, blocks: u32, block_size: u64,
        size: u64, metadata: u64, persistent: u64, capacity: u64, swap: u64, lent: u64,
        draining: u64, free: u64, uuid: [u8; UUID_LEN], zones: Zones,
        guids: u32, max_guids: u32, regions: u32, max_regions: u32, quarantined: u32,
        stray_records: u32,
        journal_entries: u64, transactions: u64, rollbacks: u64, small_faults: u64,
        huge_faults: u64, lends: u64, take_backs: u64, failed_take_backs: u64,
        retired: u64, lost: u64, unwiped: u64, unsafe_shutdowns: u32, suspect_regions: u32,
        reserved: [u64; 12],
    }
    struct Format = pvmem_format { flags: u32, reserved: u32, zones: Zones, }
    struct Open = pvmem_open_args {
        guid: Guid, vmaid: u64, length: u64, quota: u64, flags: u32, mode: u32,
        name: [u8; NAME_LEN], reserved: [u64; 2],
    }
    struct Delete = pvmem_delete_args { guid: Guid, vmaid: u64, flags: u32, reserved: u32, }
    struct Access = pvmem_access {
        guid: Guid, quota: u64, flags: u32, mode: u32, uid: u32, gid: u32,
    }
    struct GuidInfo = pvmem_guid_info {
        cursor: u64, guid: Guid, quota: u64, allocated: u64, flags: u32, mode: u32, uid: u32,
        gid: u32, regions: u32, reserved: u32, name: [u8; NAME_LEN],
    }
    struct RegionInfo = pvmem_region_info {
        cursor: u64, guid: Guid, vmaid: u64, length: u64, allocated: u64, flags: u32, reserved: u32,
    }
    struct Health = pvmem_health { offset: u64, flags: u32, reserved: u32, }
    struct UserLimit = pvmem_user_limit { limit: u64, uid: u32, reserved: u32, }
    struct UserInfo = pvmem_user_info {
        cursor: u64, limit: u64, persistent: u64, capacity: u64, draining: u64, uid: u32,
        flags: u32, reserved: [u64; 2],
    }
    struct UnnamedInfo = pvmem_unnamed_info {
        cursor: u64, inode: u64, length: u64, allocated: u64, flags: u32, uid: u32, pid: u32,
        reserved: u32, command: [u8; COMMAND_LEN],
    }
    struct Check = pvmem_check_args { guid: Guid, flags: u32, reserved: u32, }
    struct Block = pvmem_block {
        index: u32, state: u32, address: u64, size: u64, free: u64, reserved: [u64; 2],
    }
    struct Lend = pvmem_lend { index: u32, timeout_ms: u32, flags: u32, reserved: u32, }

    struct Histogram = pvmem_histogram { count: u64, total_ns: u64, buckets: [u64; BUCKETS], }
    struct SwapSettings = pvmem_swap_settings {
        set: u32, queue_depth: u32, buffer_size: u64, cache_size: u64, poll: u32,
        reserved: [u32; 9],
    }
    struct SwapCreate = pvmem_swap_create {
        disk: i32, flags: u32, offset: u64, size: u64, settings: SwapSettings, reserved: [u64; 4],
    }
    struct SwapStatus = pvmem_swap_status {
        name: [u8; 32], major: u32, minor: u32, disk_major: u32, disk_minor: u32, size: u64,
        settings: SwapSettings, buffer_held: u64, buffer_used: u64, cache_used: u64, disk_used: u64,
        pages: [u64; TIERS], can_poll: u32, in_flight: u32, reads_waiting: u32, most_in_flight: u32,
        nvm_read: u64, nvm_written: u64, disk_read: u64, disk_written: u64, spilled: u64,
        incompressible: u64, prefetched: u64, polled: u64, stalls: u64, refused: u64,
        write_errors: u64, read_errors: u64, checksum_errors: u64, reserved: [u64; 16],
        read_latency: Histogram, read_service: Histogram, write_service: Histogram,
    }
    struct SwapGroup = pvmem_swap_group {
        cgroup: u64, bound_ns: u64, percentile: u32, flags: u32, set: u32, reserved: [u32; 9],
    }
    struct SwapGroupInfo = pvmem_swap_group_info {
        cursor: u64, group: SwapGroup, pages: [u64; TIERS], page_outs: [u64; TIERS],
        reserved: [u64; 8], page_ins: [Histogram; TIERS],
    }
}

/// `PVMEM_BUCKET_START`.
pub fn bucket_start(bucket: usize) -> u64 {
    let bucket = bucket as u64;
    if bucket < 8 { bucket << 8 } else { (8 + bucket % 8) << (7 + bucket / 8) }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn every_constant_and_field_is_where_the_header_has_it() {
        let mut source = String::from("#include <stddef.h>\n#include <pvmem_swap.h>\n");
        for (expression, value) in super::facts() {
            source += &format!("_Static_assert({expression} == {value}ull, \"{expression}\");\n");
        }
        for bucket in 0..super::BUCKETS {
            let start = super::bucket_start(bucket);
            source += &format!("_Static_assert(PVMEM_BUCKET_START({bucket}) == {start}, \"\");\n");
        }
        let magic = super::POOL_MAGIC.escape_ascii();
        source +=
            &format!("_Static_assert(!__builtin_strcmp(PVMEM_POOL_MAGIC, \"{magic}\"), \"\");");
        let file = tempfile::NamedTempFile::with_suffix(".c").unwrap();
        std::fs::write(&file, source).unwrap();
        let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../../pvm-kernel/include/uapi");
        let status = Command::new("cc").args(["-fsyntax-only", include]).arg(file.path()).status();
        assert!(status.unwrap().success());
    }
}
