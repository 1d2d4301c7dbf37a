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
 *   pvm_proc.lock, and then the zones' locks
 */
#ifndef PVMEM_H
#define PVMEM_H

#include <linux/kref.h>
#include <linux/memremap.h>
#include <linux/miscdevice.h>
#include <linux/notifier.h>
#include <linux/percpu_counter.h>
#include <linux/workqueue.h>

#include "compat.h"
#include "pool.h"

/* The part of one of the kernel's memory blocks that lies in the namespace. */
struct pvmem_block_map {
	struct dev_pagemap pgmap;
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

struct pvmem {
	struct kref ref;
	struct device *dev;
	struct miscdevice misc;
	char name[32];
	struct resource *resource;
	unsigned long first_pfn;
	u64 pages;

	struct mutex lock; /* see above */
	/* 0 while the pool is loaded, or else why not. It changes under all three locks. */
	int error;
	struct pvm_pool pool;
	struct list_head inodes;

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
	struct list_head link;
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

/* bus.c */
void pvmem_put(struct pvmem *pvmem);
int pvmem_load(struct pvmem *pvmem);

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

/* fault.c */
int pvmem_mmap(struct file *file, struct vm_area_struct *vma);
void pvmem_unmap(struct pvmem_inode *pi, u64 from, u64 length, bool even_copies);
void pvmem_unmap_zero_pages(struct pvmem_inode *pi, u64 index, u64 count);

/* pages.c */
int pvmem_map_block(struct pvmem *pvmem, struct pvmem_block_map *block);
void pvmem_unmap_block(struct pvmem_block_map *block);
int pvmem_map_blocks(struct pvmem *pvmem);
void pvmem_unmap_blocks(struct pvmem *pvmem);
void pvmem_abandon_blocks(struct pvmem *pvmem);
void pvmem_tag_pages(struct pvmem_inode *pi, const struct pvm_extent *extent);
void pvmem_untag_pages(struct pvmem *pvmem, u64 page, u64 count);
bool pvmem_is_idle(struct pvmem *pvmem);
void pvmem_drain_init(struct pvmem *pvmem);
void pvmem_drain_stop(struct pvmem *pvmem);

/* lend.c */
void pvmem_lending_init(struct pvmem *pvmem);
void pvmem_lending_exit(struct pvmem *pvmem);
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

/* swap_control.c and swap_setup.c */
int pvmem_swap_ioctl(struct pvmem *pvmem, const struct file *file, unsigned int command,
		     void __user *user);
int pvmem_swap_destroy(struct pvmem *pvmem, unsigned int wait_ms);

/* status.c */
extern const struct attribute_group *pvmem_groups[];
int pvmem_status(struct pvmem *pvmem, struct pvmem_status *status);

#endif
