// SPDX-License-Identifier: GPL-2.0
/*
 * Bad media: what the NVDIMM has listed, and what a machine check has just found.
 *
 * A bad frame is never touched again. A region that holds one has lost that page, and
 * keeps the rest. The metadata cannot move, so a bad sector of it is repaired as zeros.
 * A loaded pool then writes its records again. At binding they are lost, which their second
 * copies expose like any other damage.
 */
#include <linux/io.h>
#include <linux/libnvdimm.h>
#include <linux/memory_hotplug.h>
#include <linux/nd.h>
#include <linux/sched/signal.h>

#include "pvmem.h"

#define START_SECTORS (2 * PAGE_SIZE / SECTOR_SIZE)

static int note_sectors(void *bad, u64 from, u64 to)
{
	bitmap_set(bad, from >> SECTOR_SHIFT, (to - from) >> SECTOR_SHIFT);
	return 0;
}

/* As pvm_super_verify() for a pool of @pages, with the bad sectors left unread. */
int pvmem_peek(struct device *dev, u64 pages, bool *is_reused)
{
	u8 *start = memremap(to_nd_namespace_io(dev)->res.start, 2 * PAGE_SIZE, MEMREMAP_WB);
	u8 *copy = kzalloc(2 * PAGE_SIZE, GFP_KERNEL);
	unsigned long bad = 0, sector;
	struct pvm_pool layout;
	int err = -ENOMEM;

	if (start && copy)
		err = pvmem_visit_bad_runs(dev, 0, 2 * PAGE_SIZE, note_sectors, &bad);
	if (!err) {
		for_each_clear_bit(sector, &bad, START_SECTORS)
			memcpy(copy + sector * SECTOR_SIZE, start + sector * SECTOR_SIZE,
			       SECTOR_SIZE);
		pvm_lay_out(&layout, copy, pages);
		err = pvm_super_verify(&layout);
		*is_reused = pvm_is_reused(copy);
	}
	kfree(copy);
	if (start)
		memunmap(start);
	return err;
}

/* The bytes that span all the runs that were cleared. */
struct cleared {
	struct pvmem *pvmem;
	u64 from;
	u64 to;
};

static int clear_run(void *context, u64 from, u64 to)
{
	struct cleared *cleared = context;
	struct pvmem *pvmem = cleared->pvmem;

	if (nvdimm_clear_poison(pvmem->dev, PFN_PHYS(pvmem->first_pfn) + from, to - from) !=
	    to - from) {
		dev_err(pvmem->dev, "bytes %llu to %llu, of the metadata, are bad beyond repair\n",
			from, to - 1);
		return -EHWPOISON;
	}
	arch_invalidate_pmem(pvmem->pool.base + from, to - from);
	pvm_nv_zero(pvmem->pool.base + from, to - from);
	pmem_wmb();
	cleared->from = min(cleared->from, from);
	cleared->to = max(cleared->to, to);
	dev_err(pvmem->dev, "bytes %llu to %llu, of the metadata, were bad and are now cleared\n",
		from, to - 1);
	return 0;
}

/* For a pool that is laid out. After -EHWPOISON the metadata must not be read. */
int pvmem_repair_metadata(struct pvmem *pvmem)
{
	struct cleared cleared = { .pvmem = pvmem, .from = U64_MAX };
	u64 size = PFN_PHYS(pvmem->pool.first_data_page);
	int err = pvmem_visit_bad_runs(pvmem->dev, 0, size, clear_run, &cleared);

	/* Only now, since a transaction reads what it replaces. */
	if (!err && cleared.to && pvmem_is_loaded(pvmem))
		pvm_rewrite(&pvmem->pool, cleared.from, cleared.to);
	return err;
}

/* Faults refuse a bad frame, and the semaphore waits for those that looked too early. */
static void unmap_lost_pages(struct pvmem *pvmem)
{
	struct pvmem_inode *pi;
	unsigned long id;
	u64 index;

	xa_for_each(&pvmem->inodes, id, pi) {
		down_write(&pi->sem);
		for (index = 0; pi->region && pvm_next_lost(pi->region, &index); index++)
			pvmem_unmap(pi, PFN_PHYS(index), PAGE_SIZE, false);
		up_write(&pi->sem);
		cond_resched();
	}
}

/* Under pvmem.lock. The caller unmaps what is lost. */
static void retire(struct pvmem *pvmem, u64 first, u64 end)
{
	struct pvm_pool *pool = &pvmem->pool;
	u64 known = READ_ONCE(pool->zones.bad.count);
	bool stored;

	pvm_zones_mark_bad(&pool->zones, first, end);
	stored = !pvmem->unreadable && !pvm_retired_add(pool, first, end);
	if (READ_ONCE(pool->zones.bad.count) != known)
		dev_err_ratelimited(pvmem->dev, "frames %llu to %llu are bad, and %s\n", first,
				    end - 1, stored ? "retired" : "that cannot be stored");
}

/* For the swap device, which must not read it twice, nor wait for pvmem.lock. */
void pvmem_found_bad_frame(struct pvmem *pvmem, u64 page)
{
	pvm_zones_mark_bad(&pvmem->pool.zones, page, page + 1);
	memory_failure_queue(pvmem->first_pfn + page, 0);
}

static int retire_run(void *pvmem, u64 from, u64 to)
{
	retire(pvmem, PFN_DOWN(from), PFN_UP(to));
	return 0;
}

static int visit_bad_data(struct pvmem *pvmem, int (*visit)(void *, u64, u64))
{
	return pvmem_visit_bad_runs(pvmem->dev, PFN_PHYS(pvmem->pool.first_data_page),
				    PFN_PHYS(pvmem->pages), visit, pvmem);
}

/* Under pvmem.lock, or before anyone else knows of the pool. */
int pvmem_retire_listed(struct pvmem *pvmem)
{
	u64 known = pvmem->pool.zones.bad.count;
	int err = visit_bad_data(pvmem, retire_run);

	if (pvmem->pool.zones.bad.count != known)
		unmap_lost_pages(pvmem);
	return err;
}

/* The kernel handles poison in a lent block alone, and forgets it with the block. */
void pvmem_retire_poisoned(struct pvmem *pvmem, unsigned long pfn, unsigned long count)
{
	for (; count; pfn++, count--) {
		if (!PageHWPoison(pfn_to_page(pfn)))
			continue;
		mutex_lock(&pvmem->lock);
		retire(pvmem, pfn - pvmem->first_pfn, pfn - pvmem->first_pfn + 1);
		mutex_unlock(&pvmem->lock);
	}
}

/* Under pvmem.lend_lock. */
static int tell_the_borrower(void *context, u64 from, u64 to)
{
	struct pvmem *pvmem = context;
	unsigned long pfn;

	for (pfn = pvmem->first_pfn + PFN_DOWN(from); pfn < pvmem->first_pfn + PFN_UP(to); pfn++) {
		struct page *page = pfn_to_online_page(pfn);

		if (page && !PageHWPoison(page))
			memory_failure(pfn, 0);
	}
	return 0;
}

/* Any call might read the bad records, so none is made any more. Swap and loans go on. */
static void fence_off(struct pvmem *pvmem)
{
	pvmem_lock_all(pvmem);
	if (!pvmem->error) {
		pvmem->error = -EHWPOISON;
		pvmem->unreadable = true;
		pvmem_revoke_inodes(pvmem);
	}
	pvmem_unlock_all(pvmem);
}

/* The NVDIMM's list has grown. Unbinding waits for this. */
void pvmem_notify(struct device *dev, enum nvdimm_event event)
{
	struct pvmem *pvmem = dev_get_drvdata(dev);
	int metadata = 0, data = 0;

	if (event != NVDIMM_REVALIDATE_POISON)
		return;
	mutex_lock(&pvmem->lock);
	if (!pvmem->error) {
		metadata = pvmem_repair_metadata(pvmem);
		pvmem->unreadable = metadata == -EHWPOISON;
	}
	if (pvmem_is_loaded(pvmem))
		data = pvmem_retire_listed(pvmem);
	mutex_unlock(&pvmem->lock);
	if (metadata == -EHWPOISON)
		fence_off(pvmem);

	mutex_lock(&pvmem->lend_lock);
	data = visit_bad_data(pvmem, tell_the_borrower) ?: data;
	mutex_unlock(&pvmem->lend_lock);
	if (metadata == -ENOMEM || data)
		dev_err(dev, "out of memory to read the list of bad blocks\n");
}

/* As the kernel does for its own pages. Any other process learns of it when it touches the page. */
static void signal_the_finder(const struct address_space *mapping, pgoff_t index, int flags)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;

	VMA_ITERATOR(vmi, mm, 0);

	mmap_read_lock(mm);
	for_each_vma(vmi, vma) {
		unsigned long address = vma->vm_start + ((index - vma->vm_pgoff) << PAGE_SHIFT);

		if (!vma->vm_file || vma->vm_file->f_mapping != mapping ||
		    index - vma->vm_pgoff >= vma_pages(vma))
			continue;
		send_sig_mceerr(BUS_MCEERR_AR, (void __user *)address, PAGE_SHIFT, current);
		break;
	}
	mmap_read_unlock(mm);
	/* It cannot run the instruction again, so it may not ignore this. */
	if (flags & MF_MUST_KILL)
		force_sig(SIGBUS);
}

/*
 * The kernel's own handler needs the page cache entries of a DAX file system, and hangs
 * without them. After a success it takes the frame out of its direct map.
 */
static int pvmem_memory_failure(struct dev_pagemap *pgmap, unsigned long pfn, unsigned long count,
				int flags)
{
	struct pvmem *pvmem = container_of(pgmap, struct pvmem_block_map, pgmap)->pvmem;
	u64 page = pfn - pvmem->first_pfn;
	struct address_space *mapping;
	struct folio *folio;
	int err = -EBUSY;
	pgoff_t index;

	pvmem_lock_frames(pvmem, page);
	folio = page_folio(pfn_to_page(pfn));
	mapping = READ_ONCE(folio->mapping);
	index = READ_ONCE(folio->index) + (pfn - folio_pfn(folio));
	pvmem_unlock_frames(pvmem, page);

	mutex_lock(&pvmem->lock);
	if (pvmem_is_loaded(pvmem) && page >= pvmem->pool.first_data_page) {
		retire(pvmem, page, page + count);
		unmap_lost_pages(pvmem);
		err = 0;
	}
	mutex_unlock(&pvmem->lock);
	if (!err && flags & MF_ACTION_REQUIRED && !(current->flags & PF_KTHREAD) && current->mm)
		signal_the_finder(mapping, index, flags);
	return err;
}

const struct dev_pagemap_ops pvmem_pagemap_ops = { .memory_failure = pvmem_memory_failure };
