/* SPDX-License-Identifier: GPL-2.0 */
/* The differences between Linux 6.1 and 6.12, the two that are tested. */
#ifndef PVMEM_COMPAT_H
#define PVMEM_COMPAT_H

#include <linux/blk-mq.h>
#include <linux/device.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/memory-tiers.h>
#include <linux/mm.h>
#include <linux/smp.h>
#include <linux/version.h>
#include <asm/tlbflush.h>

/* libnvdimm exports these, and declares them only in a private header. */
struct badblocks;
struct nd_region;
struct nd_namespace_common *nvdimm_namespace_common_probe(struct device *dev);
void nvdimm_badblocks_populate(struct nd_region *region, struct badblocks *list,
			       const struct range *range);
long nvdimm_clear_poison(struct device *dev, phys_addr_t address, unsigned int length);

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
#define mnt_idmap user_namespace

static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 5, 0)
#define copy_splice_read generic_file_splice_read

static inline void pvmem_flush_own_tlb(void *unused)
{
	__flush_tlb_all();
}

/* MADV_COLD takes a device's 2 MiB entry for a corrupt one, and clears it with no flush. */
static inline void pvmem_flush_lost_huge_entries(void)
{
	on_each_cpu(pvmem_flush_own_tlb, NULL, true);
}
#else
static inline void pvmem_flush_lost_huge_entries(void)
{
}
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 6, 0)
#define pvmem_fault_size enum page_entry_size
#define PVMEM_FAULT_PMD PE_SIZE_PMD
#define release_fault_lock(vmf) mmap_read_unlock((vmf)->vma->vm_mm)
#define put_memory_type destroy_memory_type
#define pvmem_fillattr(idmap, mask, inode, stat) \
	((void)(mask), generic_fillattr(idmap, inode, stat))
#else
#define pvmem_fault_size unsigned int
#define PVMEM_FAULT_PMD PMD_ORDER
#define pvmem_fillattr generic_fillattr
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
#define PVMEM_FOP_MAP_SYNC .mmap_supported_flags = MAP_SYNC
#else
#define PVMEM_FOP_MAP_SYNC .fop_flags = FOP_MMAP_SYNC
#endif

/* A disk that is open exclusively. */
struct pvmem_claim {
	struct block_device *bdev;
	struct file *file;
};

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
#define blk_mode_t fmode_t
#define pvmem_opened block_device
#define pvmem_opened_disk(opened) ((opened)->bd_disk)
#define PVMEM_CLAIM_MODE (FMODE_READ | FMODE_WRITE | FMODE_EXCL)

/* To have this call is what makes a disk synchronous. When it declines, a bio follows. */
static inline int pvmem_decline_page(struct block_device *bdev, sector_t sector, struct page *page,
				     enum req_op op)
{
	return -EOPNOTSUPP;
}

#define PVMEM_BDOP_SYNCHRONOUS .rw_page = pvmem_decline_page,

static inline struct gendisk *pvmem_alloc_synchronous_disk(void)
{
	struct gendisk *disk = blk_alloc_disk(NUMA_NO_NODE);

	if (!disk)
		return ERR_PTR(-ENOMEM);
	blk_queue_logical_block_size(disk->queue, PAGE_SIZE);
	blk_queue_dma_alignment(disk->queue, PAGE_SIZE - 1);
	blk_queue_flag_set(QUEUE_FLAG_NONROT, disk->queue);
	return disk;
}

static inline int pvmem_claim_disk(struct pvmem_claim *claim, dev_t number)
{
	struct block_device *bdev = blkdev_get_by_dev(number, PVMEM_CLAIM_MODE, claim);

	if (!IS_ERR(bdev))
		claim->bdev = bdev;
	return PTR_ERR_OR_ZERO(bdev);
}

static inline void pvmem_release_disk(struct pvmem_claim *claim)
{
	blkdev_put(claim->bdev, PVMEM_CLAIM_MODE);
}

static inline bool pvmem_can_poll(struct request_queue *queue)
{
	return test_bit(QUEUE_FLAG_POLL, &queue->queue_flags);
}
#else
#define pvmem_opened gendisk
#define pvmem_opened_disk(opened) (opened)
#define PVMEM_BDOP_SYNCHRONOUS

static inline struct gendisk *pvmem_alloc_synchronous_disk(void)
{
	struct queue_limits limits = {
		.logical_block_size = PAGE_SIZE,
		.dma_alignment = PAGE_SIZE - 1,
		.features = BLK_FEAT_SYNCHRONOUS,
	};

	return blk_alloc_disk(&limits, NUMA_NO_NODE);
}

static inline int pvmem_claim_disk(struct pvmem_claim *claim, dev_t number)
{
	claim->file = bdev_file_open_by_dev(number, BLK_OPEN_READ | BLK_OPEN_WRITE, claim, NULL);
	if (!IS_ERR(claim->file))
		claim->bdev = file_bdev(claim->file);
	return PTR_ERR_OR_ZERO(claim->file);
}

static inline void pvmem_release_disk(struct pvmem_claim *claim)
{
	bdev_fput(claim->file);
}

static inline bool pvmem_can_poll(struct request_queue *queue)
{
	return queue->limits.features & BLK_FEAT_POLL &&
	       (!queue_is_mq(queue) || queue->tag_set->map[HCTX_TYPE_POLL].nr_queues);
}
#endif

#endif
