/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The driver: a namespace, its pool, and the regions that are open.
 *
 * Locks are taken in this order, and user memory is touched under none of them:
 *
 *   inode_lock          changes to a region's length, and fallocate
 *   pvmem.swap_lock     making, changing and destroying the swap device
 *   pvmem.lend_lock     lending and taking back
 *   pvmem.lock          the tables of gUIDs and regions, and the open regions
 *   pvmem_inode.sem     shared to find or add pages, exclusive to remove them
 *   pvmem_inode.chunks  finding or adding a page, together with mapping it
 *   pvmem.frame_locks   joining and splitting a chunk's pages
 *   pvm_proc.lock, and then the zones' locks
 *
 * The kernel reports poison with a block's pagemap pinned, and that takes pvmem.lock. So
 * no block is unmapped under pvmem.lock.
 */
#ifndef PVMEM_H
#define PVMEM_H

#include <linux/kref.h>
#include <linux/memremap.h>
#include <linux/miscdevice.h>
#include <linux/nd.h>
#include <linux/notifier.h>
#include <linux/percpu_counter.h>
#include <linux/workqueue.h>

#include "compat.h"
#include "pool.h"

/* The part of one of the kernel's memory blocks that lies in the namespace. */
struct pvmem_block_map {
	struct dev_pagemap pgmap;
	struct pvmem *pvmem;
	u64 page;
	u64 count;
	bool mapped; /* the driver has it */
	bool lent; /* it is in the lent zone */
	bool added; /* the kernel has it */
};

/* How long the OOM killer has been kept waiting. Times are in jiffies. */
struct pvmem_patience {
	struct notifier_block notifier;
	u64 lends; /* when the wait began */
	u64 until;
	u64 last_short;
};

#define PVMEM_FRAME_LOCKS 64

struct pvmem {
	struct kref ref;
	struct device *dev;
	struct miscdevice misc;
	char name[32];
	struct resource *resource;
	unsigned long first_pfn;
	u64 pages;

	struct mutex lock; /* see above */
	/* 0 while the pool can be used, or else why not. It changes under all three locks. */
	int error;
	struct pvm_pool pool;
	bool unreadable; /* the metadata has gone bad since it was loaded */
	struct xarray inodes;
	struct mutex frame_locks[PVMEM_FRAME_LOCKS]; /* see above */

	struct mutex lend_lock; /* see above */
	struct pvmem_block_map *blocks;
	u32 block_count;
	struct pvmem_patience patience;
	u32 next_to_take_back;
	atomic_t claims; /* reservations that have taken blocks back, and are under way */
	int node;
	struct notifier_block memory_notifier;

	struct mutex swap_lock; /* see above */
	struct pvmem_swap *swap;

	spinlock_t drain_lock; /* guards @draining */
	struct list_head draining;
	struct delayed_work drain_work;

	bool wiping; /* whether @wipe_work may run */
	struct delayed_work wipe_work;

	struct notifier_block reboot_notifier;
	struct notifier_block sleep_notifier;
	bool shut_down;
	struct list_head down_link;
	struct pvm_bits doomed; /* in use until the power goes, and wiped just before */

	struct percpu_counter small_faults;
	struct percpu_counter huge_faults;
	u64 lends;
	u64 take_backs;
	u64 failed_take_backs;
};

#define PVMEM_CHUNK_LOCKS 16

/* An open region. It is that region's user, and lives as long as its inode. */
struct pvmem_inode {
	struct pvmem *pvmem;
	struct inode *inode;
	u32 id; /* in pvmem.inodes */
	/* Who opened it last. They change under pvmem.lock. */
	struct pid *opener;
	char command[PVMEM_COMMAND_LEN];
	struct rw_semaphore sem;
	/* NULL once the namespace is unbound. It changes under pvmem.lock and @sem. */
	struct pvm_region *region;
	bool maps_zero_page;
	bool maps_chunks;
	struct mutex chunks[PVMEM_CHUNK_LOCKS]; /* see above */
};

static inline struct pvmem_inode *pvmem_inode_of(const struct file *file)
{
	return file_inode(file)->i_private;
}

static inline struct mutex *pvmem_chunk_lock(struct pvmem_inode *pi, u64 index)
{
	return &pi->chunks[(index >> PVM_CHUNK_ORDER) % PVMEM_CHUNK_LOCKS];
}

static inline struct page *pvmem_page(const struct pvmem *pvmem, u64 page)
{
	return pfn_to_page(pvmem->first_pfn + page);
}

/* Under any of the three locks. It can be, and yet be stopped or fenced off. */
static inline bool pvmem_is_loaded(const struct pvmem *pvmem)
{
	return pvmem->pool.procs;
}

static inline void pvmem_lock_all(struct pvmem *pvmem)
{
	mutex_lock(&pvmem->swap_lock);
	mutex_lock(&pvmem->lend_lock);
	mutex_lock(&pvmem->lock);
}

static inline void pvmem_unlock_all(struct pvmem *pvmem)
{
	mutex_unlock(&pvmem->lock);
	mutex_unlock(&pvmem->lend_lock);
	mutex_unlock(&pvmem->swap_lock);
}

typedef void pvmem_visit_pages(struct pvmem *pvmem, u64 page, u64 count);

/* bus.c */
void pvmem_put(struct pvmem *pvmem);
int pvmem_load(struct pvmem *pvmem, bool is_new);

/* format.c */
int pvmem_format(struct pvmem *pvmem, const struct pvmem_format *args);

/* stop.c */
bool pvmem_stop(struct pvmem *pvmem, unsigned int wait_ms);
void pvmem_watch_power(struct pvmem *pvmem);
void pvmem_unwatch_power(struct pvmem *pvmem);

/* wiper.c */
void pvmem_wiper_init(struct pvmem *pvmem);
void pvmem_wiper_start(struct pvmem *pvmem);
void pvmem_wiper_stop(struct pvmem *pvmem);
int pvmem_wipe(struct pvmem *pvmem, bool killable);

/* dimm.c: each takes the namespace */
bool pvmem_is_read_only(struct device *dev);
struct pvm_shutdown pvmem_last_shutdown(struct device *dev);
int pvmem_visit_bad_runs(struct device *dev, u64 from, u64 to,
			 int (*visit)(void *context, u64 from, u64 to), void *context);

/* poison.c */
extern const struct dev_pagemap_ops pvmem_pagemap_ops;
int pvmem_peek(struct device *dev, u64 pages, bool *is_reused);
int pvmem_repair_metadata(struct pvmem *pvmem);
int pvmem_retire_listed(struct pvmem *pvmem);
void pvmem_retire_poisoned(struct pvmem *pvmem, unsigned long pfn, unsigned long count);
void pvmem_found_bad_frame(struct pvmem *pvmem, u64 page);
void pvmem_notify(struct device *dev, enum nvdimm_event event);

/* users.c */
int pvmem_set_limit(struct pvmem *pvmem, const struct pvmem_user_limit *args);
int pvmem_next_user(struct pvmem *pvmem, struct pvmem_user_info *info);
int pvmem_next_unnamed(struct pvmem *pvmem, struct pvmem_unnamed_info *info);

/* compact.c */
int pvmem_compact(struct pvmem *pvmem, u32 *index);

/* control.c */
extern const struct file_operations pvmem_control_fops;

/* guid.c: under pvmem.lock, with the pool loaded */
int pvmem_find_region(struct pvmem *pvmem, const struct pvmem_open_args *args,
		      struct pvm_region **region);
int pvmem_delete(struct pvmem *pvmem, const struct pvmem_delete_args *args);
int pvmem_set_access(struct pvmem *pvmem, const struct pvmem_access *args);
int pvmem_next_guid(struct pvmem *pvmem, struct pvmem_guid_info *info);
int pvmem_next_region(struct pvmem *pvmem, struct pvmem_region_info *info);
int pvmem_check(struct pvmem *pvmem, const struct pvmem_check_args *args);

/* inode.c */
int pvmem_open_region(struct pvmem *pvmem, const struct pvmem_open_args *args);
void pvmem_refresh_inodes(struct pvmem *pvmem);
void pvmem_revoke_inodes(struct pvmem *pvmem);

/* file.c */
extern const struct file_operations pvmem_region_fops;
extern const struct inode_operations pvmem_region_iops;
void pvmem_reserve_page(struct pvmem_inode *pi, u64 index);

/* fault.c */
int pvmem_mmap(struct file *file, struct vm_area_struct *vma);
void pvmem_unmap(struct pvmem_inode *pi, u64 from, u64 length, bool even_copies);
void pvmem_unmap_zero_pages(struct pvmem_inode *pi, u64 index, u64 count);

/* folios.c */
void pvmem_lock_frames(struct pvmem *pvmem, u64 page);
void pvmem_unlock_frames(struct pvmem *pvmem, u64 page);
bool pvmem_join(struct pvmem *pvmem, u64 first);
bool pvmem_split(struct pvmem *pvmem, u64 page);

/* pages.c */
int pvmem_map_block(struct pvmem *pvmem, struct pvmem_block_map *block);
void pvmem_unmap_block(struct pvmem_block_map *block);
int pvmem_map_blocks(struct pvmem *pvmem);
struct pvmem_block_map *pvmem_block_of(struct pvmem *pvmem, u64 page);
void pvmem_unmap_blocks(struct pvmem *pvmem);
void pvmem_abandon_blocks(struct pvmem *pvmem);
void pvmem_tag_pages(struct pvmem_inode *pi, const struct pvm_extent *extent);
void pvmem_untag_pages(struct pvmem *pvmem, u64 page, u64 count);
bool pvmem_run_is_idle(struct pvmem *pvmem, u64 first, u64 count);
bool pvmem_is_idle(struct pvmem *pvmem);
void pvmem_drain_init(struct pvmem *pvmem);
void pvmem_drain_stop(struct pvmem *pvmem);
void pvmem_drain_forget(struct pvmem *pvmem);
void pvmem_visit_draining(struct pvmem *pvmem, pvmem_visit_pages *visit);

/* lend.c */
void pvmem_lending_init(struct pvmem *pvmem);
void pvmem_lending_exit(struct pvmem *pvmem);
bool pvmem_can_lend(const struct pvmem *pvmem, const struct pvmem_block_map *block);
int pvmem_describe_block(struct pvmem *pvmem, struct pvmem_block *info);
int pvmem_lend(struct pvmem *pvmem, struct pvmem_lend *args);
int pvmem_take_back(struct pvmem *pvmem, struct pvmem_lend *args);
int pvmem_claim_block(struct pvmem *pvmem, u64 wanted, bool *claimed);
void pvmem_end_claim(struct pvmem *pvmem, bool claimed);

/* hotplug.c */
int pvmem_memory_event(struct notifier_block *notifier, unsigned long action, void *data);
int pvmem_remove_memory(struct pvmem *pvmem, unsigned long pfn, unsigned long count, u32 timeout_ms,
			bool patient);

/* headroom.c */
bool pvmem_can_do_without(struct pvmem *pvmem, unsigned long pages);

/* patience.c */
void pvmem_patience_init(struct pvmem *pvmem);
void pvmem_patience_exit(struct pvmem *pvmem);

/* swap_control.c, swap_setup.c and swap_worker.c */
int pvmem_swap_ioctl(struct pvmem *pvmem, const struct file *file, unsigned int command,
		     void __user *user);
int pvmem_swap_destroy(struct pvmem *pvmem, unsigned int wait_ms);
void pvmem_visit_buffer(struct pvmem *pvmem, pvmem_visit_pages *visit);

/* status.c */
extern const struct attribute_group *pvmem_groups[];
int pvmem_status(struct pvmem *pvmem, struct pvmem_status *status);

#endif
