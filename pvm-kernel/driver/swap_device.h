/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The swap device.
 *
 * A page-in or a page-out runs to its end in the caller, who may be reclaiming. It takes
 * no mutex and never waits for memory. It may wait for the disk, or for the worker, which
 * has a rescuer and all that it needs beforehand.
 *
 * pvmem_swap.lock is never taken in an interrupt, and only zsmalloc's come after it.
 */
#ifndef PVMEM_SWAP_DEVICE_H
#define PVMEM_SWAP_DEVICE_H

#include <linux/blkdev.h>
#include <linux/wait.h>
#include <linux/xxhash.h>

#include "compat_swap.h"
#include "pvmem.h"
#include "swap.h"

#define PVMEM_SWAP_JOBS 16

/* A batch at the disk. With every other page a hole, it takes 32 bios. */
struct pvmem_job {
	struct list_head link;
	struct pvmem_swap *swap;
	struct work_struct done;
	struct pvm_batch batch;
	atomic_t pending;
	bool failed;
	u64 started;
	u64 ended;
	unsigned int bio_count;
	/* As bytes, since a bio ends in a flexible array, and C has no arrays of those. */
	u8 bios[PVM_CLUSTER_PAGES / 2][sizeof(struct bio)] __aligned(8);
	struct bio_vec vectors[PVM_CLUSTER_PAGES];
	u8 *staging; /* the cluster as the disk has it */
	u64 unreadable; /* pages of a write whose frames turned out to be bad */
};

struct pvmem_group_counts {
	u64 page_outs[PVMEM_TIERS];
	struct pvmem_histogram page_ins[PVMEM_TIERS];
};

struct pvmem_swap {
	struct pvmem *pvmem;
	struct gendisk *gendisk;
	bool closing; /* under the gendisk's open_mutex */

	struct pvmem_claim claim;
	sector_t first_sector;
	/* Random, and only ever in DRAM. So the disk is noise once the device has gone. */
	u32 key[CHACHA_KEY_SIZE / sizeof(u32)];

	struct zs_pool *zpool;
	struct pvmem_compressor __percpu *compressors;

	struct workqueue_struct *workqueue;
	struct work_struct work;
	struct delayed_work resume;
	wait_queue_head_t room; /* page-outs that wait for a frame */
	wait_queue_head_t idle;

	spinlock_t lock; /* guards all below */
	struct pvm_swap tables;
	/* The settings, the queue's length and the counts are kept as they are reported. */
	struct pvmem_swap_status status;
	struct pvmem_group_counts counts[PVMEM_SWAP_MAX_GROUPS];
	u32 spills_owed;
	u32 stalled;
	bool stopping;

	struct list_head readers; /* that wait for a place in the queue */
	u32 reads_ahead; /* that have ended while page-outs were stalled and nothing was destaged */
	bool paused; /* destaging, after a failure */
	u64 failing_ns; /* spent on writes that failed, since the last that worked */
	u32 jobs_out;
	u32 writes_out;
	struct list_head idle_jobs;
	struct pvmem_job jobs[PVMEM_SWAP_JOBS];
};

static inline void *pvmem_frame_address(struct pvmem_swap *swap, u64 page)
{
	return pvm_page_address(&swap->pvmem->pool, page);
}

static inline u32 pvmem_checksum(const void *page)
{
	return xxh64(page, PAGE_SIZE, 0);
}

/* Encrypts or decrypts. The checksum, of the plain page, tells a place's versions apart. */
static inline void pvmem_crypt(const struct pvmem_swap *swap, void *page, u32 disk_page,
			       u32 checksum)
{
	const u32 counter_and_nonce[] = { 0, disk_page, checksum, 0 };
	pvmem_chacha_part state[CHACHA_BLOCK_SIZE / sizeof(pvmem_chacha_part)];

	chacha_init(state, swap->key, (const u8 *)counter_and_nonce);
	chacha20_crypt(state, page, page, PAGE_SIZE);
}

static inline sector_t pvmem_sector_of(const struct pvmem_swap *swap, u64 disk_page)
{
	return swap->first_sector + (disk_page << PAGE_SECTORS_SHIFT);
}

/* swap_io.c */
extern const struct block_device_operations pvmem_swap_fops;

/* swap_cache.c */
int pvmem_cache_init(struct pvmem_swap *swap);
void pvmem_cache_exit(struct pvmem_swap *swap);
u64 pvmem_cache_used(struct pvmem_swap *swap);
bool pvmem_cache_store(struct pvmem_swap *swap, const void *page, struct pvm_slot *contents);
bool pvmem_cache_load(struct pvmem_swap *swap, const struct pvm_slot *held, void *page);
bool pvmem_cache_has_work(struct pvmem_swap *swap);
bool pvmem_cache_spill(struct pvmem_swap *swap);

/* swap_queue.c */
void pvmem_queue_admit(struct pvmem_swap *swap);
bool pvmem_queue_has_work(struct pvmem_swap *swap);
bool pvmem_queue_start_job(struct pvmem_swap *swap);
bool pvmem_disk_read(struct pvmem_swap *swap, u32 disk_page, struct page *page);

/* swap_jobs.c */
int pvmem_jobs_init(struct pvmem_swap *swap);
void pvmem_jobs_exit(struct pvmem_swap *swap);
void pvmem_job_submit(struct pvmem_swap *swap, struct pvmem_job *job);

/* swap_worker.c */
int pvmem_worker_start(struct pvmem_swap *swap);
void pvmem_worker_stop(struct pvmem_swap *swap);
void pvmem_swap_wake(struct pvmem_swap *swap);
int pvmem_buffer_resize(struct pvmem_swap *swap, u64 size);
void pvmem_buffer_release(struct pvmem_swap *swap, struct pvm_list *chunks);

/* swap_setup.c */
int pvmem_swap_create(struct pvmem *pvmem, const struct pvmem_swap_create *args);
int pvmem_swap_set(struct pvmem_swap *swap, const struct pvmem_swap_settings *args);

/* After any change. */
static inline void pvmem_swap_unlock(struct pvmem_swap *swap)
{
	pvmem_swap_wake(swap);
	spin_unlock(&swap->lock);
}

#endif
