// SPDX-License-Identifier: GPL-2.0
/* Page faults. Pages are allocated, recorded and mapped at first write. */
#include <linux/mm.h>

#include "pvmem.h"

/* The page could be had by taking a lent block back. The kernel never sees this. */
#define NEEDS_LENT_MEMORY VM_FAULT_RETRY

/* Afterwards no CPU can reach the pages through a mapping. A @length of 0 runs to the end. */
void pvmem_unmap(struct pvmem_inode *pi, u64 from, u64 length, bool even_copies)
{
	unmap_mapping_range(pi->inode->i_mapping, from, length, even_copies);
	if (READ_ONCE(pi->maps_chunks))
		pvmem_flush_lost_huge_entries();
}

/* Call it before filling a hole, with its chunk locked. Private copies are left alone. */
void pvmem_unmap_zero_pages(struct pvmem_inode *pi, u64 index, u64 count)
{
	if (READ_ONCE(pi->maps_zero_page))
		unmap_mapping_range(pi->inode->i_mapping, PFN_PHYS(index), PFN_PHYS(count), 0);
}

static int fill_hole(struct pvmem_inode *pi, u64 index, unsigned int order,
		     struct pvm_extent *extent)
{
	pvmem_unmap_zero_pages(pi, index, 1ULL << order);
	return pvm_fill(pi->region, index, order, extent);
}

/* There is room already if another thread has just taken a block back. */
static vm_fault_t no_page(struct pvmem_inode *pi, u64 index)
{
	int err = pvm_room_for(pi->region, index, index + 1);

	return !err || err == -EAGAIN ? NEEDS_LENT_MEMORY : VM_FAULT_SIGBUS;
}

static bool is_shared_write(const struct vm_fault *vmf)
{
	return vmf->flags & FAULT_FLAG_WRITE && vmf->vma->vm_flags & VM_SHARED;
}

/* A write to a private mapping gets the page read-only. The kernel then copies it. */
static vm_fault_t map_page(struct pvmem_inode *pi, struct vm_fault *vmf)
{
	struct pvm_extent extent;
	vm_fault_t ret;

	/* Another thread mapped the whole chunk meanwhile. */
	if (pvmem_is_huge(READ_ONCE(*vmf->pmd)))
		return VM_FAULT_NOPAGE;
	if (!pvm_extent_at(pi->region, vmf->pgoff, &extent)) {
		if (!is_shared_write(vmf)) {
			WRITE_ONCE(pi->maps_zero_page, true);
			return vmf_insert_mixed(vmf->vma, vmf->address,
						pfn_to_pfn_t(page_to_pfn(ZERO_PAGE(0))));
		}
		if (fill_hole(pi, vmf->pgoff, 0, &extent))
			return no_page(pi, vmf->pgoff);
	}
	if (pvm_is_lost(pi->region, &extent, vmf->pgoff))
		return VM_FAULT_HWPOISON;
	percpu_counter_inc(&pi->pvmem->small_faults);
	pvmem_lock_frames(pi->pvmem, extent.page);
	pvmem_tag_pages(pi, &extent);
	ret = pvmem_insert_page(vmf,
				pvmem_page(pi->pvmem, extent.page + vmf->pgoff - extent.index));
	pvmem_unlock_frames(pi->pvmem, extent.page);
	return ret;
}

static vm_fault_t map_chunk(struct pvmem_inode *pi, struct vm_fault *vmf, u64 index)
{
	pmd_t pmd = READ_ONCE(*vmf->pmd);
	vm_fault_t ret = VM_FAULT_FALLBACK;
	struct pvm_extent extent;

	/* Another thread mapped a single page meanwhile. */
	if (!pmd_none(pmd) && !pvmem_is_huge(pmd))
		return VM_FAULT_NOPAGE;
	if (!pvm_extent_from(pi->region, index, &extent) ||
	    extent.index >= index + PVM_CHUNK_PAGES) {
		if (!is_shared_write(vmf) || fill_hole(pi, index, PVM_CHUNK_ORDER, &extent))
			return VM_FAULT_FALLBACK;
	}
	if (extent.count != PVM_CHUNK_PAGES ||
	    pvm_any_bad(&pi->region->pool->zones, extent.page, extent.count))
		return VM_FAULT_FALLBACK;
	pvmem_lock_frames(pi->pvmem, extent.page);
	if (pvmem_join(pi->pvmem, extent.page)) {
		pvmem_tag_pages(pi, &extent);
		WRITE_ONCE(pi->maps_chunks, true);
		percpu_counter_inc(&pi->pvmem->huge_faults);
		ret = pvmem_insert_chunk(vmf, pvmem_page(pi->pvmem, extent.page));
	}
	pvmem_unlock_frames(pi->pvmem, extent.page);
	return ret;
}

static bool reaches(struct pvmem_inode *pi, u64 end)
{
	return pi->region && end <= pvm_pages_for(pi->region->length);
}

static vm_fault_t try_fault(struct vm_fault *vmf)
{
	struct pvmem_inode *pi = pvmem_inode_of(vmf->vma->vm_file);
	struct mutex *chunk = pvmem_chunk_lock(pi, vmf->pgoff);
	vm_fault_t ret = VM_FAULT_SIGBUS;

	down_read(&pi->sem);
	if (vmf->pgoff != ULONG_MAX && reaches(pi, vmf->pgoff + 1)) {
		mutex_lock(chunk);
		ret = map_page(pi, vmf);
		mutex_unlock(chunk);
	}
	up_read(&pi->sem);
	return ret;
}

/* Taking a block back needs the faulting process's address space, so its lock is dropped. */
static vm_fault_t pvmem_fault(struct vm_fault *vmf)
{
	vm_fault_t ret = try_fault(vmf);
	struct file *file;

	if (ret != NEEDS_LENT_MEMORY)
		return ret;
	if (!fault_flag_allow_retry_first(vmf->flags))
		return VM_FAULT_SIGBUS;
	if (vmf->flags & FAULT_FLAG_RETRY_NOWAIT)
		return VM_FAULT_RETRY;
	file = get_file(vmf->vma->vm_file);
	release_fault_lock(vmf);
	/* The second try finds the page, or else fails. */
	pvmem_reserve_page(pvmem_inode_of(file), vmf->pgoff);
	fput(file);
	return VM_FAULT_RETRY;
}

static vm_fault_t pvmem_huge_fault(struct vm_fault *vmf, pvmem_fault_size size)
{
	struct vm_area_struct *vma = vmf->vma;
	struct pvmem_inode *pi = pvmem_inode_of(vma->vm_file);
	unsigned long address = vmf->address & PMD_MASK;
	u64 index = vmf->pgoff - PHYS_PFN(vmf->address - address);
	struct mutex *chunk = pvmem_chunk_lock(pi, index);
	vm_fault_t ret = VM_FAULT_FALLBACK;

	if (size != PVMEM_FAULT_PMD || pvmem_is_cow(vma) || address < vma->vm_start ||
	    address + PMD_SIZE > vma->vm_end || index % PVM_CHUNK_PAGES ||
	    index >= pvm_pages_for(PVM_MAX_LENGTH))
		return ret;
	down_read(&pi->sem);
	if (reaches(pi, index + PVM_CHUNK_PAGES)) {
		mutex_lock(chunk);
		ret = map_chunk(pi, vmf, index);
		mutex_unlock(chunk);
	}
	up_read(&pi->sem);
	return ret;
}

/* A real page is read-only only after mprotect(), and the kernel can simply make it writable. */
static vm_fault_t pvmem_pfn_mkwrite(struct vm_fault *vmf)
{
	vm_fault_t ret = is_zero_pfn(pte_pfn(vmf->orig_pte)) ? try_fault(vmf) : 0;

	/* This one cannot be retried. But the zero page has gone, so pvmem_fault() comes next. */
	return ret == NEEDS_LENT_MEMORY ? VM_FAULT_NOPAGE : ret;
}

/* It maps nothing ahead. Having it tells the kernel that faults here need no mmap_lock. */
static vm_fault_t pvmem_map_pages(struct vm_fault *vmf, pgoff_t first, pgoff_t last)
{
	return 0;
}

static const struct vm_operations_struct pvmem_vm_ops = {
	.fault = pvmem_fault,
	.huge_fault = pvmem_huge_fault,
	.map_pages = pvmem_map_pages,
	.pfn_mkwrite = pvmem_pfn_mkwrite,
};

int pvmem_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (!READ_ONCE(pvmem_inode_of(file)->region))
		return -ENODEV;
	vma->vm_ops = &pvmem_vm_ops;
	/* VM_PFNMAP would shut direct I/O out. */
	vm_flags_set(vma, VM_MIXEDMAP | VM_HUGEPAGE);
	return 0;
}
