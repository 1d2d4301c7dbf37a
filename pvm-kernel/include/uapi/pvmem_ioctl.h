/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The interface of pvmem.ko. Its swap device has pvmem_swap.h.
 *
 * All ioctls here but two are made on /dev/pvmemN. PVMEM_IOC_OPEN returns a
 * descriptor of one region, and the two-step "open, then mmap" is nvmmap. A region
 * has an inode of its own and takes the calls of a sparse regular file:
 *
 *   mmap       MAP_SHARED, with or without MAP_SYNC, or MAP_PRIVATE; it may
 *              reach past the length, where a touch raises SIGBUS
 *   ftruncate  sets the length
 *   fallocate  mode 0 reserves: faults in the range then cannot fail. It takes
 *              lent memory back if it must, and else fails with ENOSPC or
 *              EDQUOT. FALLOC_FL_PUNCH_HOLE frees. FALLOC_FL_KEEP_SIZE cannot
 *              reserve past the length.
 *   fstat      st_size, st_blocks, and st_nlink: 0 once deleted
 *   lseek      also SEEK_DATA and SEEK_HOLE
 *   read       also pread and sendfile; there is no write
 *   fcntl      byte-range locks, and flock, between all who open the region
 *   fsync      and msync: write the CPU's caches back, over the whole range
 *   ioctl      PVMEM_IOC_HEALTH and PVMEM_IOC_TRUST
 *
 * A change of length, a reservation, a hole and a faulted page are all durable
 * when the call or the fault returns, with no fsync.
 *
 * Writing to a hole through a shared mapping allocates it: 2 MiB where that fits,
 * unless MADV_NOHUGEPAGE is set, and else 4 KiB. It takes lent memory back if it must,
 * and with no space it raises SIGBUS. Reading a hole gives zeros, and allocates nothing.
 *
 * A page whose frame has gone bad is lost: a touch raises SIGBUS, and a read is EIO,
 * until the whole page is punched out or cut off.
 *
 * O_DIRECT and shared futexes work on a mapping. Punching a hole needs no space, and
 * a reservation that cannot fit takes nothing.
 *
 * A gUID stands for an application. It belongs to the user and the group that made it,
 * has a mode like a file's, and outlives its last region. Mapping its regions needs
 * read permission, and writing or creating one needs write permission as well. Every
 * page is charged to a user, and to no cgroup, until it is free again.
 *
 * /sys/class/misc/pvmemN/pool has a file for each field of struct pvmem_status, and
 * for each of its zones' settings. There the state is a word: ready, blank, damaged,
 * too-new, wrong-size or bad-media.
 *
 * Sizes are in bytes. Unknown flags are EINVAL, as is a reserved field that is
 * described as "zero" and is not. One that is "set to zero" is only an output. No
 * struct has implicit padding. Errors that any call can return:
 *
 *   ENOTTY           this module has no such call, whatever the pool's state
 *   ENOMEDIUM        the namespace is not formatted
 *   EUCLEAN          the superblock is damaged, or the gUID is quarantined
 *   EPROTONOSUPPORT  the pool has a newer format than this module reads
 *   EMEDIUMTYPE      the pool was formatted for a namespace of another size
 *   EHWPOISON        the metadata has a bad block that cannot be repaired
 *   ENODEV           the namespace was unbound
 *   EBADF            the call changes something, and the device is open read-only
 */
#ifndef _UAPI_PVMEM_IOCTL_H
#define _UAPI_PVMEM_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* Raised when calls, flags or fields are added. None is ever changed or removed. */
#define PVMEM_ABI_VERSION 2

/* The first 8 bytes of a namespace that holds a pool. */
#define PVMEM_POOL_MAGIC "PVMEMPL\n"

#define PVMEM_UUID_LEN 16
#define PVMEM_GUID_LEN 16
#define PVMEM_NAME_LEN 64

/* A limit that does not limit. */
#define PVMEM_UNLIMITED (~(__u64)0)

/**
 * struct pvmem_zones - How the pool is shared out. Each is a multiple of 4096.
 * @persistent_limit: the most that PERSIST regions hold, or PVMEM_UNLIMITED
 * @capacity_limit: the most that NOPERSIST regions and lent blocks hold
 *	together, or PVMEM_UNLIMITED
 * @storage_floor: this much is kept for PERSIST regions, used or not: it is
 *	never lent, nor given to NOPERSIST regions or to swap
 * @reserved: zero
 *
 * A limit below what is in use stops growth, and takes nothing away. The swap
 * zone's size is set as pvmem_swap.h says.
 */
struct pvmem_zones {
	__u64 persistent_limit;
	__u64 capacity_limit;
	__u64 storage_floor;
	__u64 reserved[5];
};

/* pvmem_status.state. Any other that is added will also mean that the pool is refused. */
#define PVMEM_STATE_READY 0
#define PVMEM_STATE_BLANK 1 /* claimed, and not yet formatted */
#define PVMEM_STATE_DAMAGED 2 /* refused: the superblock is damaged */
#define PVMEM_STATE_TOO_NEW 3 /* refused: a newer format */
#define PVMEM_STATE_WRONG_SIZE 4 /* refused: the namespace's size has changed */
#define PVMEM_STATE_BAD_MEDIA 5 /* refused: the metadata has a bad block beyond repair */

/**
 * struct pvmem_status - The pool now. Unless it is ready, only the fields down
 *	to @size are set.
 * @abi_version: the module's PVMEM_ABI_VERSION
 * @state: PVMEM_STATE_*
 * @node: the NUMA node that lent blocks join, or -1 if none can be lent
 * @blocks: how many blocks PVMEM_IOC_BLOCK describes
 * @block_size: the unit of lending: the kernel's memory block size
 * @size: the sum of the next seven, and @retired
 * @metadata: the metadata zone
 * @persistent: held by PERSIST regions, quarantined ones included
 * @capacity: held by NOPERSIST regions
 * @swap: held by the swap zone
 * @lent: lent to the kernel
 * @draining: given up by a region, and free once I/O in flight lets go of it
 * @free: the rest
 * @uuid: the pool's identity: random, and new at each format
 * @zones: the settings
 * @guids: gUIDs, quarantined ones included
 * @max_guids: how many there can be
 * @regions: PERSIST regions
 * @max_regions: how many there can be
 * @quarantined: quarantined gUIDs
 * @stray_records: damaged records, found at binding, that name no gUID
 * @journal_entries: written since the pool was bound or formatted, as are the next two
 * @transactions: committed
 * @rollbacks: transactions that recovery undid
 * @small_faults: 4 KiB mappings made since the namespace was bound, as are all below
 * @huge_faults: 2 MiB mappings made
 * @lends: blocks lent
 * @take_backs: blocks taken back, on request or by a reservation
 * @failed_take_backs: attempts on a block that gave up
 * @retired: bad frames that nothing holds, and nothing ever will
 * @lost: bad frames that a region, the swap zone or a lent block still holds
 * @unwiped: the part of @free that may still hold old bytes
 * @unsafe_shutdowns: since the pool was formatted
 * @suspect_regions: those with PVMEM_REGION_SUSPECT
 * @reserved: set to zero
 */
struct pvmem_status {
	__u32 abi_version;
	__u32 state;
	__s32 node;
	__u32 blocks;
	__u64 block_size;
	__u64 size;
	__u64 metadata;
	__u64 persistent;
	__u64 capacity;
	__u64 swap;
	__u64 lent;
	__u64 draining;
	__u64 free;
	__u8 uuid[PVMEM_UUID_LEN];
	struct pvmem_zones zones;
	__u32 guids;
	__u32 max_guids;
	__u32 regions;
	__u32 max_regions;
	__u32 quarantined;
	__u32 stray_records;
	__u64 journal_entries;
	__u64 transactions;
	__u64 rollbacks;
	__u64 small_faults;
	__u64 huge_faults;
	__u64 lends;
	__u64 take_backs;
	__u64 failed_take_backs;
	__u64 retired;
	__u64 lost;
	__u64 unwiped;
	__u32 unsafe_shutdowns;
	__u32 suspect_regions;
	__u64 reserved[12];
};

/* pvmem_format.flags: replace a pool, whether sound or refused */
#define PVMEM_FORMAT_FORCE (1U << 0)

/**
 * struct pvmem_format - Make an empty pool. Needs CAP_SYS_ADMIN.
 * @flags: PVMEM_FORMAT_*
 * @reserved: zero
 * @zones: its settings
 *
 * It returns once all of the namespace is zero, but for the new metadata and the
 * bad frames. If the caller is killed, the pool stands and that goes on unattended.
 *
 * EEXIST: there is a pool. EBUSY, forced or not: a region is open, a block is
 * lent, or there is a swap device.
 */
struct pvmem_format {
	__u32 flags;
	__u32 reserved;
	struct pvmem_zones zones;
};

/* pvmem_open_args.flags: exactly one of the first two */
#define PVMEM_OPEN_PERSIST (1U << 0)
#define PVMEM_OPEN_NOPERSIST (1U << 1)
#define PVMEM_OPEN_WRITE (1U << 2) /* else the descriptor is read-only */
#define PVMEM_OPEN_CREATE (1U << 3) /* the gUID and the region; needs WRITE */
#define PVMEM_OPEN_EXCL (1U << 4) /* with CREATE: EEXIST if the region exists */

/**
 * struct pvmem_open_args - Open a region. The ioctl returns a close-on-exec descriptor.
 * @guid: the application's identity; not all zeros
 * @vmaid: any number, which names the region within the gUID
 * @length: of a region that this call creates; nothing is allocated
 * @quota: of a gUID that this call creates, or 0 for none
 * @flags: PVMEM_OPEN_*
 * @mode: of a gUID that this call creates, within 0666; no umask applies
 * @name: of a gUID that this call creates, for listings; ends in NUL
 * @reserved: zero
 *
 * A NOPERSIST region is always new and writable. It has no name, so only
 * @length and @flags may be set, and it dies with its last descriptor and mapping.
 *
 * ENOENT, EEXIST, EACCES and EFBIG are as for files. ENOSPC: the table of gUIDs,
 * or of regions, is full. EDQUOT: the owner has used up a share of it.
 */
struct pvmem_open_args {
	__u8 guid[PVMEM_GUID_LEN];
	__u64 vmaid;
	__u64 length;
	__u64 quota;
	__u32 flags;
	__u32 mode;
	char name[PVMEM_NAME_LEN];
	__u64 reserved[2];
};

/* pvmem_delete_args.flags: the gUID itself and all its regions; vmaid must be 0 */
#define PVMEM_DELETE_GUID (1U << 0)

/**
 * struct pvmem_delete_args - Delete a region, or a gUID.
 * @guid: the gUID
 * @vmaid: the region
 * @flags: PVMEM_DELETE_*
 * @reserved: zero
 *
 * As with unlink, the name goes at once, and the pages when the last descriptor
 * and mapping do. Deleting a region needs write permission. Deleting a gUID,
 * the only thing that can be done with a quarantined one, is for its owner or
 * CAP_FOWNER.
 */
struct pvmem_delete_args {
	__u8 guid[PVMEM_GUID_LEN];
	__u64 vmaid;
	__u32 flags;
	__u32 reserved;
};

#define PVMEM_SAME_ID (~(__u32)0)

/* pvmem_access.flags: which fields to set */
#define PVMEM_ACCESS_MODE (1U << 0)
#define PVMEM_ACCESS_OWNER (1U << 1) /* uid and gid, as chown allows them */
#define PVMEM_ACCESS_QUOTA (1U << 2) /* raising it needs CAP_SYS_RESOURCE */

/**
 * struct pvmem_access - Change a gUID. For its owner or CAP_FOWNER.
 * @guid: the gUID
 * @quota: the most that its regions hold, or 0 for no limit
 * @flags: PVMEM_ACCESS_*
 * @mode: within 0666
 * @uid: the owner, or PVMEM_SAME_ID. Changing it needs CAP_CHOWN.
 * @gid: the group, or PVMEM_SAME_ID. The owner may choose any group that it is in.
 */
struct pvmem_access {
	__u8 guid[PVMEM_GUID_LEN];
	__u64 quota;
	__u32 flags;
	__u32 mode;
	__u32 uid;
	__u32 gid;
};

/* pvmem_guid_info.flags */
#define PVMEM_GUID_QUARANTINED (1U << 0)

/**
 * struct pvmem_guid_info - The next gUID that the caller owns or may read.
 * @cursor: in and out: 0 at first, then as the last call left it. ENOENT ends the list.
 * @guid: made up by the module if damage has destroyed every copy of it
 * @quota: or 0 for none
 * @allocated: held by its regions
 * @flags: PVMEM_GUID_*
 * @mode: its permissions
 * @uid: its owner; root if damage has destroyed that
 * @gid: its group
 * @regions: how many it has
 * @reserved: set to zero
 * @name: as given when it was created
 */
struct pvmem_guid_info {
	__u64 cursor;
	__u8 guid[PVMEM_GUID_LEN];
	__u64 quota;
	__u64 allocated;
	__u32 flags;
	__u32 mode;
	__u32 uid;
	__u32 gid;
	__u32 regions;
	__u32 reserved;
	char name[PVMEM_NAME_LEN];
};

/* pvmem_region_info.flags and pvmem_health.flags */
#define PVMEM_REGION_OPEN (1U << 0) /* some process has it open or mapped */
#define PVMEM_REGION_SUSPECT (1U << 1) /* an unsafe shutdown may have lost writes to it */
#define PVMEM_REGION_LOST (1U << 2) /* it has lost a page to bad media */

/**
 * struct pvmem_region_info - The next region of a gUID. Needs read permission.
 * @cursor: in and out: 0 at first, then as the last call left it. ENOENT ends the list.
 * @guid: in: the gUID; ESRCH if there is none
 * @vmaid: its number
 * @length: its length
 * @allocated: what it holds
 * @flags: PVMEM_REGION_*
 * @reserved: set to zero
 */
struct pvmem_region_info {
	__u64 cursor;
	__u8 guid[PVMEM_GUID_LEN];
	__u64 vmaid;
	__u64 length;
	__u64 allocated;
	__u32 flags;
	__u32 reserved;
};

/**
 * struct pvmem_health - Whether a region's bytes can be relied on. On its own descriptor.
 * @offset: in: where to look from; out: the next lost page, if PVMEM_REGION_LOST is set
 * @flags: PVMEM_REGION_SUSPECT, and PVMEM_REGION_LOST if a page from @offset on is lost
 * @reserved: set to zero
 *
 * A region stays suspect, through reboots, until a writer has verified its contents
 * and made the call PVMEM_IOC_TRUST. It can be read and written meanwhile.
 */
struct pvmem_health {
	__u64 offset;
	__u32 flags;
	__u32 reserved;
};

/* pvmem_user_limit.uid: every user but root who has no limit of their own */
#define PVMEM_EVERY_USER (~(__u32)0)

/* pvmem_user_limit.limit: remove it */
#define PVMEM_NO_OWN_LIMIT (~(__u64)1)

/**
 * struct pvmem_user_limit - Bound a user. Durable. Needs CAP_SYS_ADMIN.
 * @limit: the most that the user holds: a multiple of 4096, PVMEM_UNLIMITED, or
 *	PVMEM_NO_OWN_LIMIT
 * @uid: the user, or PVMEM_EVERY_USER
 * @reserved: zero
 *
 * A user holds the pages of the gUIDs that it owns, and of the NOPERSIST regions that
 * it made. With no limit, any but root has a share: of NOPERSIST pages as many as it
 * leaves free or lent, and of PERSIST pages, gUIDs and regions 15 times what it leaves.
 * Beyond either a reservation is EDQUOT. ENOSPC: 120 limits are set already.
 */
struct pvmem_user_limit {
	__u64 limit;
	__u32 uid;
	__u32 reserved;
};

/* pvmem_user_info.flags: the limit was set for this very uid */
#define PVMEM_USER_OWN_LIMIT (1U << 0)

/**
 * struct pvmem_user_info - The next user who holds pages or has a limit of their own.
 *	Without CAP_DAC_OVERRIDE those are the caller and PVMEM_EVERY_USER.
 * @cursor: in and out: 0 at first, then as the last call left it. ENOENT ends the list.
 * @limit: the one that applies, or PVMEM_NO_OWN_LIMIT if the user has a share
 * @persistent: the user's part of pvmem_status.persistent
 * @capacity: and of pvmem_status.capacity
 * @draining: and of pvmem_status.draining
 * @uid: the user, or PVMEM_EVERY_USER
 * @flags: PVMEM_USER_*
 * @reserved: set to zero
 */
struct pvmem_user_info {
	__u64 cursor;
	__u64 limit;
	__u64 persistent;
	__u64 capacity;
	__u64 draining;
	__u32 uid;
	__u32 flags;
	__u64 reserved[2];
};

/* pvmem_unnamed_info.flags: it is a PERSIST region that was deleted, and not NOPERSIST */
#define PVMEM_UNNAMED_DELETED (1U << 0)

#define PVMEM_COMMAND_LEN 16

/**
 * struct pvmem_unnamed_info - The next region that is open and has no name. Without
 *	CAP_DAC_OVERRIDE, only those that the caller is charged for.
 * @cursor: in and out: 0 at first, then as the last call left it. ENOENT ends the list.
 * @inode: its number, as in /proc/PID/maps
 * @length: its length
 * @allocated: what it holds
 * @flags: PVMEM_UNNAMED_*
 * @uid: who is charged for it
 * @pid: the process that last opened it, or 0 if that has ended or cannot be seen
 * @reserved: set to zero
 * @command: that process's name then; ends in NUL
 */
struct pvmem_unnamed_info {
	__u64 cursor;
	__u64 inode;
	__u64 length;
	__u64 allocated;
	__u32 flags;
	__u32 uid;
	__u32 pid;
	__u32 reserved;
	char command[PVMEM_COMMAND_LEN];
};

/**
 * struct pvmem_check_args - Read records from the medium again, and verify them.
 * @guid: whose records, which needs read permission; all zeros for the superblock
 * @flags: zero
 * @reserved: zero
 *
 * EUCLEAN if any is damaged. Nothing is changed.
 */
struct pvmem_check_args {
	__u8 guid[PVMEM_GUID_LEN];
	__u32 flags;
	__u32 reserved;
};

/* pvmem_block.state */
#define PVMEM_BLOCK_FIXED 0 /* never lent: it holds metadata, or is not whole */
#define PVMEM_BLOCK_FREE 1
#define PVMEM_BLOCK_USED 2 /* regions hold some of it */
#define PVMEM_BLOCK_LENT 3
#define PVMEM_BLOCK_BAD 4 /* never lent: it has a bad frame */

/**
 * struct pvmem_block - One block of the namespace.
 * @index: in: below pvmem_status.blocks, else ENOENT
 * @state: PVMEM_BLOCK_*
 * @address: physical. When lent, the block is
 *	/sys/devices/system/memory/memory<address / block_size>.
 * @size: less than the block size only at either end of the namespace
 * @free: how much of it the pool could hand out; 0 when lent
 * @reserved: set to zero
 */
struct pvmem_block {
	__u32 index;
	__u32 state;
	__u64 address;
	__u64 size;
	__u64 free;
	__u64 reserved[2];
};

/* pvmem_lend.index: the module chooses */
#define PVMEM_ANY_BLOCK (~(__u32)0)

/**
 * struct pvmem_lend - Lend one block, or take one back. Needs CAP_SYS_ADMIN.
 * @index: in: a block, or PVMEM_ANY_BLOCK; out: the block that moved
 * @timeout_ms: taking back: how long to try each block, at most 60000. With 0,
 *	until no page has left it for the module's take_back_ms. Lending: 0.
 * @flags: zero
 * @reserved: zero
 *
 * A module cannot bring memory online. Unless the kernel's policy has done so,
 * the caller writes "online_movable" to the lent block's state file. The module
 * refuses any other way of bringing it online, since it might never come back.
 *
 * If no block is free, lending PVMEM_ANY_BLOCK first moves the regions' pages out of
 * one that is at most a quarter used.
 *
 * Lending fails with ENOENT if there is no such block, EBUSY if it is not free,
 * ENOSPC if none is or the zones forbid it, and EOPNOTSUPP if pvmem_status.node is -1.
 * It fails with EAGAIN while a reservation is taking blocks back.
 * Taking back moves the block's pages elsewhere. It fails with ENOENT if the block,
 * or any, is not lent, and EBUSY if no block that it tried could be emptied in time.
 */
struct pvmem_lend {
	__u32 index;
	__u32 timeout_ms;
	__u32 flags;
	__u32 reserved;
};

#define PVMEM_IOC_TYPE 0xBE

#define PVMEM_IOC_STATUS _IOR(PVMEM_IOC_TYPE, 0x40, struct pvmem_status)
#define PVMEM_IOC_FORMAT _IOW(PVMEM_IOC_TYPE, 0x41, struct pvmem_format)
/* Durable. Needs CAP_SYS_ADMIN. */
#define PVMEM_IOC_SET_ZONES _IOW(PVMEM_IOC_TYPE, 0x42, struct pvmem_zones)
#define PVMEM_IOC_OPEN _IOW(PVMEM_IOC_TYPE, 0x43, struct pvmem_open_args)
#define PVMEM_IOC_DELETE _IOW(PVMEM_IOC_TYPE, 0x44, struct pvmem_delete_args)
#define PVMEM_IOC_SET_ACCESS _IOW(PVMEM_IOC_TYPE, 0x45, struct pvmem_access)
#define PVMEM_IOC_NEXT_GUID _IOWR(PVMEM_IOC_TYPE, 0x46, struct pvmem_guid_info)
#define PVMEM_IOC_NEXT_REGION _IOWR(PVMEM_IOC_TYPE, 0x47, struct pvmem_region_info)
#define PVMEM_IOC_CHECK _IOW(PVMEM_IOC_TYPE, 0x48, struct pvmem_check_args)
#define PVMEM_IOC_BLOCK _IOWR(PVMEM_IOC_TYPE, 0x49, struct pvmem_block)
#define PVMEM_IOC_LEND _IOWR(PVMEM_IOC_TYPE, 0x4a, struct pvmem_lend)
#define PVMEM_IOC_TAKE_BACK _IOWR(PVMEM_IOC_TYPE, 0x4b, struct pvmem_lend)
#define PVMEM_IOC_SET_LIMIT _IOW(PVMEM_IOC_TYPE, 0x4c, struct pvmem_user_limit)
#define PVMEM_IOC_NEXT_USER _IOWR(PVMEM_IOC_TYPE, 0x4d, struct pvmem_user_info)
#define PVMEM_IOC_NEXT_UNNAMED _IOWR(PVMEM_IOC_TYPE, 0x4e, struct pvmem_unnamed_info)

/* On a region's descriptor. */
#define PVMEM_IOC_HEALTH _IOWR(PVMEM_IOC_TYPE, 0x60, struct pvmem_health)
/* Durable. EBADF unless the region is open for writing. */
#define PVMEM_IOC_TRUST _IO(PVMEM_IOC_TYPE, 0x61)

#endif /* _UAPI_PVMEM_IOCTL_H */
