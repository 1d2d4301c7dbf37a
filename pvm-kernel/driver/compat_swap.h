/* SPDX-License-Identifier: GPL-2.0 */
/* The differences between kernels that only the swap device meets. */
#ifndef PVMEM_COMPAT_SWAP_H
#define PVMEM_COMPAT_SWAP_H

#include <crypto/chacha.h>
#include <linux/blk-mq.h>
#include <linux/file.h>
#include <linux/zsmalloc.h>

#include "probed.h"

#ifdef PVMEM_HAS_BLK_MODE
#define pvmem_opened gendisk
#define pvmem_opened_disk(opened) (opened)
#else
#define blk_mode_t fmode_t
#define pvmem_opened block_device
#define pvmem_opened_disk(opened) ((opened)->bd_disk)
#endif

/* A disk that is open exclusively. */
struct pvmem_claim {
	struct block_device *bdev;
	void *handle;
};

#if defined(PVMEM_HAS_BDEV_FILE)
#define pvmem_open_bdev bdev_file_open_by_dev
#define pvmem_bdev_of file_bdev
#define pvmem_release_disk(claim) bdev_fput((claim)->handle)
#elif defined(PVMEM_HAS_BDEV_HANDLE)
#define pvmem_open_bdev bdev_open_by_dev
#define pvmem_bdev_of(handle) (((struct bdev_handle *)(handle))->bdev)
#define pvmem_release_disk(claim) bdev_release((claim)->handle)
#endif

#ifdef pvmem_open_bdev
static inline int pvmem_claim_disk(struct pvmem_claim *claim, dev_t number)
{
	claim->handle = pvmem_open_bdev(number, BLK_OPEN_READ | BLK_OPEN_WRITE, claim, NULL);
	if (!IS_ERR(claim->handle))
		claim->bdev = pvmem_bdev_of(claim->handle);
	return PTR_ERR_OR_ZERO(claim->handle);
}
#else
#ifdef PVMEM_HAS_BLK_MODE
#define pvmem_get_bdev(number, holder) \
	blkdev_get_by_dev(number, BLK_OPEN_READ | BLK_OPEN_WRITE, holder, NULL)
#define pvmem_release_disk(claim) blkdev_put((claim)->bdev, claim)
#else
#define PVMEM_CLAIM_MODE (FMODE_READ | FMODE_WRITE | FMODE_EXCL)
#define pvmem_get_bdev(number, holder) blkdev_get_by_dev(number, PVMEM_CLAIM_MODE, holder)
#define pvmem_release_disk(claim) blkdev_put((claim)->bdev, PVMEM_CLAIM_MODE)
#endif

static inline int pvmem_claim_disk(struct pvmem_claim *claim, dev_t number)
{
	struct block_device *bdev = pvmem_get_bdev(number, claim);

	if (!IS_ERR(bdev))
		claim->bdev = bdev;
	return PTR_ERR_OR_ZERO(bdev);
}
#endif

#ifdef PVMEM_HAS_RW_PAGE
/* To have this call is what makes a disk synchronous. When it declines, a bio follows. */
static inline int pvmem_decline_page(struct block_device *bdev, sector_t sector, struct page *page,
				     enum req_op op)
{
	return -EOPNOTSUPP;
}

#define PVMEM_BDOP_SYNCHRONOUS .rw_page = pvmem_decline_page,
#else
#define PVMEM_BDOP_SYNCHRONOUS
#endif

#ifdef PVMEM_HAS_QUEUE_FEATURES
static inline struct gendisk *pvmem_alloc_synchronous_disk(void)
{
	struct queue_limits limits = {
		.logical_block_size = PAGE_SIZE,
		.dma_alignment = PAGE_SIZE - 1,
		.features = BLK_FEAT_SYNCHRONOUS,
	};

	return blk_alloc_disk(&limits, NUMA_NO_NODE);
}

static inline bool pvmem_can_poll(struct request_queue *queue)
{
	return queue->limits.features & BLK_FEAT_POLL &&
	       (!queue_is_mq(queue) || queue->tag_set->map[HCTX_TYPE_POLL].nr_queues);
}
#else
static inline struct gendisk *pvmem_alloc_synchronous_disk(void)
{
#ifdef PVMEM_HAS_ALLOC_DISK_LIMITS
	struct gendisk *disk = blk_alloc_disk(NULL, NUMA_NO_NODE);
#else
	struct gendisk *disk = blk_alloc_disk(NUMA_NO_NODE);
#endif

	if (IS_ERR_OR_NULL(disk))
		return disk ?: ERR_PTR(-ENOMEM);
	blk_queue_logical_block_size(disk->queue, PAGE_SIZE);
	blk_queue_dma_alignment(disk->queue, PAGE_SIZE - 1);
	blk_queue_flag_set(QUEUE_FLAG_NONROT, disk->queue);
#ifndef PVMEM_HAS_RW_PAGE
	blk_queue_flag_set(QUEUE_FLAG_SYNCHRONOUS, disk->queue);
#endif
	return disk;
}

static inline bool pvmem_can_poll(struct request_queue *queue)
{
	return test_bit(QUEUE_FLAG_POLL, &queue->queue_flags);
}
#endif

#ifdef PVMEM_HAS_ZS_MALLOC_NODE
#define pvmem_zs_malloc(pool, length, flags) zs_malloc(pool, length, flags, NUMA_NO_NODE)
#else
#define pvmem_zs_malloc zs_malloc
#endif

/* A read may put the object together in @spare. Nothing may sleep until it ends. */
#if defined(PVMEM_HAS_ZS_OBJ_WRITE) && defined(PVMEM_HAS_ZS_READ_LENGTH)
#define pvmem_zs_read zs_obj_read_begin
#define pvmem_zs_end_read zs_obj_read_end
#elif defined(PVMEM_HAS_ZS_OBJ_WRITE)
#define pvmem_zs_read(pool, handle, length, spare) zs_obj_read_begin(pool, handle, spare)
#define pvmem_zs_end_read(pool, handle, length, bytes) zs_obj_read_end(pool, handle, bytes)
#else
static inline void *pvmem_zs_read(struct zs_pool *pool, unsigned long handle, size_t length,
				  void *spare)
{
	return zs_map_object(pool, handle, ZS_MM_RO);
}

static inline void pvmem_zs_end_read(struct zs_pool *pool, unsigned long handle, size_t length,
				     void *bytes)
{
	zs_unmap_object(pool, handle);
}

static inline void zs_obj_write(struct zs_pool *pool, unsigned long handle, void *bytes,
				size_t length)
{
	memcpy(zs_map_object(pool, handle, ZS_MM_WO), bytes, length);
	zs_unmap_object(pool, handle);
}
#endif

/* An array of them is what the cipher's calls take. */
#ifdef PVMEM_HAS_CHACHA_STATE
#define pvmem_chacha_part struct chacha_state
#else
#define pvmem_chacha_part u32
#endif

#endif
