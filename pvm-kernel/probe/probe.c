// SPDX-License-Identifier: GPL-2.0
/*
 * Asks which interfaces a kernel has, whatever it calls its version. Nothing here is linked.
 *
 * Each function that compiles without a complaint becomes a macro: has_x() gives PVMEM_HAS_X. All
 * are tried in one run of the compiler, which reports an unknown name only once. So a name that a
 * kernel may lack stands in only one of them. Each comment has the version that brought the change.
 */
#include <crypto/chacha.h>
#include <linux/blkdev.h>
#include <linux/crc32.h>
#include <linux/fs.h>
#include <linux/memory-tiers.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/workqueue.h>
#include <linux/zsmalloc.h>

/* Every kernel has this, and none has the next. They show that the answers can be trusted. */
static inline void has_pages(struct page *page)
{
	get_page(page);
}

static inline void has_nonsense(struct page *page)
{
	get_page(page, page);
}

/* 6.3 */
static inline void has_vm_flags_set(struct vm_area_struct *vma)
{
	vm_flags_set(vma, VM_MIXEDMAP);
}

/* 6.3 */
static inline void has_setattr_idmap(struct mnt_idmap *idmap)
{
	setattr_prepare(idmap, NULL, NULL);
}

/* Until 6.3 */
static inline void has_rw_page(const struct block_device_operations *operations)
{
	operations->rw_page(NULL, 0, NULL, REQ_OP_READ);
}

/* 6.5 */
static inline void has_copy_splice_read(struct file *file)
{
	copy_splice_read(file, NULL, NULL, 0, 0);
}

/* 6.5 */
static inline void has_blk_mode(const struct block_device_operations *operations,
				struct gendisk *disk)
{
	operations->open(disk, BLK_OPEN_READ);
}

/* 6.5 */
static inline void has_failing_pte_map(pmd_t *pmd)
{
	__pte_offset_map(pmd, 0, NULL);
}

/* Until 6.6 */
static inline void has_page_entry_size(const struct vm_operations_struct *operations)
{
	operations->huge_fault(NULL, PE_SIZE_PMD);
}

/* 6.6 */
static inline void has_release_fault_lock(struct vm_fault *vmf)
{
	release_fault_lock(vmf);
}

/* 6.6 */
static inline void has_put_memory_type(struct memory_dev_type *type)
{
	put_memory_type(type);
}

/* 6.6 */
static inline void has_fillattr_mask(struct inode *inode, struct kstat *stat)
{
	generic_fillattr(NULL, 0, inode, stat);
}

/* 6.7 and 6.8 */
static inline void has_bdev_handle(void)
{
	bdev_open_by_dev(0, 0, NULL, NULL);
}

/* 6.9 */
static inline void has_bdev_file(struct file *file)
{
	bdev_fput(file);
}

/* 6.9 */
static inline void has_alloc_disk_limits(struct queue_limits *limits)
{
	blk_alloc_disk(limits, NUMA_NO_NODE);
}

/* 6.10 */
static inline bool has_fop_flags(const struct file_operations *operations)
{
	return operations->fop_flags & FOP_MMAP_SYNC;
}

/* 6.11 */
static inline void has_queue_features(struct queue_limits *limits)
{
	limits->features = BLK_FEAT_SYNCHRONOUS | BLK_FEAT_POLL;
}

/* Until 6.15 */
static inline u32 has_crc32c_le(void)
{
	return __crc32c_le(0, NULL, 0);
}

/* 6.15, from which on the mappings of a DAX file hold references to its pages. */
static inline void has_counted_dax(struct vm_fault *vmf, struct page *page)
{
	vmf_insert_page_mkwrite(vmf, page, true);
}

/* 6.15 */
static inline void has_zs_obj_write(struct zs_pool *pool)
{
	zs_obj_write(pool, 0, NULL, 0);
}

/* 6.16 */
static inline void has_zs_malloc_node(struct zs_pool *pool)
{
	zs_malloc(pool, 0, GFP_NOWAIT, NUMA_NO_NODE);
}

/* 6.16 */
static inline size_t has_chacha_state(void)
{
	return sizeof(struct chacha_state);
}

/* Until 6.17 */
static inline void has_pfn_t(struct vm_area_struct *vma)
{
	vmf_insert_mixed(vma, 0, (pfn_t){});
}

/* 6.17 */
static inline void *has_default_workqueue(void)
{
	return system_dfl_wq;
}

/* 6.19 */
static inline void has_large_device_folios(struct page *page, struct dev_pagemap *pgmap)
{
	zone_device_page_init(page, pgmap, 0);
}

/* 7.0 */
static inline void has_zs_read_length(struct zs_pool *pool)
{
	zs_obj_read_begin(pool, 0, 0, NULL);
}
