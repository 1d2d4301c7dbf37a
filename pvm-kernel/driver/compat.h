/* SPDX-License-Identifier: GPL-2.0 */
/* The differences between kernels. probe/probe.c finds them, and says when each came. */
#ifndef PVMEM_COMPAT_H
#define PVMEM_COMPAT_H

#include <linux/device.h>
#include <linux/fs.h>
#include <linux/memory-tiers.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/smp.h>
#include <asm/tlbflush.h>

#include "probed.h"

/* libnvdimm exports these, and declares them only in a private header. */
struct badblocks;
struct nd_region;
struct nd_namespace_common *nvdimm_namespace_common_probe(struct device *dev);
void nvdimm_badblocks_populate(struct nd_region *region, struct badblocks *list,
			       const struct range *range);
long nvdimm_clear_poison(struct device *dev, phys_addr_t address, unsigned int length);

#ifndef PVMEM_HAS_SETATTR_IDMAP
#define mnt_idmap user_namespace
#endif

#ifndef PVMEM_HAS_COPY_SPLICE_READ
#define copy_splice_read generic_file_splice_read
#endif

#ifdef PVMEM_HAS_FILLATTR_MASK
#define pvmem_fillattr generic_fillattr
#else
#define pvmem_fillattr(idmap, mask, inode, stat) \
	((void)(mask), generic_fillattr(idmap, inode, stat))
#endif

#ifdef PVMEM_HAS_FOP_FLAGS
#define PVMEM_FOP_MAP_SYNC .fop_flags = FOP_MMAP_SYNC
#else
#define PVMEM_FOP_MAP_SYNC .mmap_supported_flags = MAP_SYNC
#endif

#ifndef PVMEM_HAS_PUT_MEMORY_TYPE
#define put_memory_type destroy_memory_type
#endif

#ifndef PVMEM_HAS_DEFAULT_WORKQUEUE
#define system_dfl_wq system_unbound_wq
#endif

#ifndef PVMEM_HAS_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#ifndef PVMEM_HAS_RELEASE_FAULT_LOCK
#define release_fault_lock(vmf) mmap_read_unlock((vmf)->vma->vm_mm)
#endif

#ifdef PVMEM_HAS_PAGE_ENTRY_SIZE
#define pvmem_fault_size enum page_entry_size
#define PVMEM_FAULT_PMD PE_SIZE_PMD
#else
#define pvmem_fault_size unsigned int
#define PVMEM_FAULT_PMD PMD_ORDER
#endif

#if defined(PVMEM_HAS_FAILING_PTE_MAP) || defined(PVMEM_HAS_COUNTED_DAX)
static inline void pvmem_flush_lost_huge_entries(void)
{
}
#else
static inline void pvmem_flush_own_tlb(void *unused)
{
	__flush_tlb_all();
}

/* MADV_COLD takes a device's 2 MiB entry for a corrupt one, and clears it with no flush. */
static inline void pvmem_flush_lost_huge_entries(void)
{
	on_each_cpu(pvmem_flush_own_tlb, NULL, true);
}
#endif

#ifdef PVMEM_HAS_PFN_T
#include <linux/pfn_t.h>
#else
#define pfn_to_pfn_t(pfn) (pfn)
#endif

/* Its name in the kernel changes more often than its meaning. */
static inline bool pvmem_is_cow(const struct vm_area_struct *vma)
{
	return (vma->vm_flags & (VM_SHARED | VM_MAYWRITE)) == VM_MAYWRITE;
}

/*
 * Putting a page or a chunk of the pool into a page table.
 *
 * Since there is a pfn_mkwrite, a mapping's own protection never allows writes, as the zero page
 * requires. A real page needs no notice of its first write, so it goes in writable at once.
 */
#ifdef PVMEM_HAS_COUNTED_DAX
#define PVMEM_COUNTS_MAPPINGS true
#define pvmem_is_huge pmd_trans_huge

static inline vm_fault_t pvmem_insert_page(struct vm_fault *vmf, struct page *page)
{
	bool writable = vmf->vma->vm_flags & VM_WRITE && !pvmem_is_cow(vmf->vma);

	return vmf_insert_page_mkwrite(vmf, page, writable);
}

static inline vm_fault_t pvmem_insert_chunk(struct vm_fault *vmf, struct page *first)
{
	return vmf_insert_folio_pmd(vmf, page_folio(first), vmf->vma->vm_flags & VM_WRITE);
}
#else
#define PVMEM_COUNTS_MAPPINGS false

static inline bool pvmem_is_huge(pmd_t pmd)
{
	return pmd_trans_huge(pmd) || pmd_devmap(pmd);
}

static inline pfn_t pvmem_device_pfn(struct page *page)
{
	return __pfn_to_pfn_t(page_to_pfn(page), PFN_DEV | PFN_MAP);
}

/* The call that makes it writable is not exported, so it goes in through a copy of the mapping. */
static inline vm_fault_t pvmem_insert_page(struct vm_fault *vmf, struct page *page)
{
	struct vm_area_struct unwatched = *vmf->vma;

	/* The kernel copies a bare frame from the writer's address space, be that another's. */
	if (pvmem_is_cow(vmf->vma))
		return vmf_insert_page(vmf->vma, vmf->address, page);
	unwatched.vm_page_prot = vm_get_page_prot(unwatched.vm_flags);
	return vmf_insert_mixed(&unwatched, vmf->address, pvmem_device_pfn(page));
}

static inline vm_fault_t pvmem_insert_chunk(struct vm_fault *vmf, struct page *first)
{
	return vmf_insert_pfn_pmd(vmf, pvmem_device_pfn(first), vmf->vma->vm_flags & VM_WRITE);
}
#endif

#if defined(PVMEM_HAS_COUNTED_DAX) && defined(PVMEM_HAS_LARGE_DEVICE_FOLIOS)
#define PVMEM_JOINS_PAGES true

/* Makes an idle folio, with no mapping, of pages whose counts are 0. */
static inline void pvmem_init_folio(struct page *page, struct dev_pagemap *pgmap,
				    unsigned int order)
{
	page->private = 0;
	zone_device_page_init(page, pgmap, order);
	unlock_page(page);
	/* That call expects them to be dropped when the count is 0, but the driver keeps one. */
	percpu_ref_put_many(&pgmap->ref, 1UL << order);
}
#else
#define PVMEM_JOINS_PAGES false

static inline void pvmem_init_folio(struct page *page, struct dev_pagemap *pgmap,
				    unsigned int order)
{
	BUILD_BUG();
}
#endif

#endif
