// SPDX-License-Identifier: GPL-2.0
/*
 * The pool's struct pages. The driver holds one reference to each, and a mapping that holds
 * another drops it when it is unmapped. So a count above 1 then means that somebody else,
 * such as direct I/O, is using the page.
 */
#include <linux/ioport.h>
#include <linux/memory.h>
#include <linux/pagemap.h>

#include "pvmem.h"

/* The kernel does not say when the last reference to such a page goes. */
#define DRAIN_POLL (HZ / 20)

struct draining_page {
	struct list_head link;
	struct pvm_account *payer;
	u64 page;
};

int pvmem_map_block(struct pvmem *pvmem, struct pvmem_block_map *block)
{
	u64 start = PFN_PHYS(pvmem->first_pfn + block->page), size = PFN_PHYS(block->count);
	void *address;

	memset(&block->pgmap, 0, sizeof(block->pgmap));
	block->pgmap.type = MEMORY_DEVICE_GENERIC;
	block->pgmap.ops = &pvmem_pagemap_ops;
	block->pgmap.nr_range = 1;
	block->pgmap.range = (struct range){ start, start + size - 1 };
	address = memremap_pages(&block->pgmap, dev_to_node(pvmem->dev));
	block->mapped = !IS_ERR(address);
	return PTR_ERR_OR_ZERO(address);
}

/* Its pages must be idle. */
void pvmem_unmap_block(struct pvmem_block_map *block)
{
	if (block->mapped)
		memunmap_pages(&block->pgmap);
	block->mapped = false;
}

/*
 * Makes sure that nobody has any of the namespace, and then keeps only its first page, which
 * every driver would need. That leaves the blocks free to be lent. Claiming each of them
 * would lengthen a list that the kernel walks at every fault.
 */
static int claim_range(struct pvmem *pvmem)
{
	u64 start = PFN_PHYS(pvmem->first_pfn);

	pvmem->resource = request_mem_region(start, PFN_PHYS(pvmem->pages), KBUILD_MODNAME);
	return pvmem->resource ? adjust_resource(pvmem->resource, start, PAGE_SIZE) : -EBUSY;
}

/* Each block is mapped apart, so that it can be lent apart. Unmap them even after a failure. */
int pvmem_map_blocks(struct pvmem *pvmem)
{
	u64 step = PHYS_PFN(memory_block_size_bytes()), skipped = pvmem->first_pfn % step;
	u32 count = DIV_ROUND_UP(skipped + pvmem->pages, step), i;
	u64 page = 0;
	int err = claim_range(pvmem);

	if (err)
		return err;
	pvmem->blocks = kvcalloc(count, sizeof(*pvmem->blocks), GFP_KERNEL);
	if (!pvmem->blocks)
		return -ENOMEM;
	pvmem->block_count = count;
	for (i = 0; i < count && !err; i++) {
		struct pvmem_block_map *block = &pvmem->blocks[i];

		block->pvmem = pvmem;
		block->page = page;
		page = min((i + 1) * step - skipped, pvmem->pages);
		block->count = page - block->page;
		err = pvmem_map_block(pvmem, block);
	}
	return err;
}

struct pvmem_block_map *pvmem_block_of(struct pvmem *pvmem, u64 page)
{
	u64 step = PHYS_PFN(memory_block_size_bytes());

	return &pvmem->blocks[(pvmem->first_pfn % step + page) / step];
}

void pvmem_unmap_blocks(struct pvmem *pvmem)
{
	u32 i;

	for (i = 0; i < pvmem->block_count; i++)
		pvmem_unmap_block(&pvmem->blocks[i]);
	kvfree(pvmem->blocks);
	if (pvmem->resource)
		release_mem_region(pvmem->resource->start, resource_size(pvmem->resource));
}

/* Leaves the blocks mapped and claimed until the next boot. Nothing points into the module. */
void pvmem_abandon_blocks(struct pvmem *pvmem)
{
	u32 i;

	for (i = 0; i < pvmem->block_count; i++)
		WRITE_ONCE(pvmem->blocks[i].pgmap.ops, NULL);
	pvmem->resource->name = kstrdup(KBUILD_MODNAME, GFP_KERNEL | __GFP_NOFAIL);
}

/*
 * A shared futex is known by its folio's mapping and index. An extent is tagged whole, under
 * pvmem_lock_frames().
 */
void pvmem_tag_pages(struct pvmem_inode *pi, const struct pvm_extent *extent)
{
	u64 i;

	if (page_folio(pvmem_page(pi->pvmem, extent->page))->mapping)
		return;
	for (i = 0; i < extent->count; i++) {
		struct page *page = pvmem_page(pi->pvmem, extent->page + i);
		struct folio *folio = page_folio(page);

		folio->index = extent->index + i - folio_page_idx(folio, page);
		folio->mapping = pi->inode->i_mapping;
		if (folio_test_large(folio))
			break;
	}
}

static bool is_held(struct page *page)
{
	return PageCompound(page) || page_ref_count(page) != 1;
}

static bool is_busy(struct pvmem *pvmem, u64 page)
{
	bool busy;

	if (!is_held(pvmem_page(pvmem, page)))
		return false;
	pvmem_lock_frames(pvmem, page);
	busy = !pvmem_split(pvmem, page) || is_held(pvmem_page(pvmem, page));
	pvmem_unlock_frames(pvmem, page);
	return busy;
}

/* Whoever holds a page reads its mapping under its lock. */
static void untag(struct pvmem *pvmem, u64 first, u64 count)
{
	u64 i;

	for (i = first; i < first + count; i++) {
		struct folio *folio = page_folio(pvmem_page(pvmem, i));
		bool busy = folio_ref_count(folio) > 1;

		if (!folio->mapping)
			break;
		if (busy)
			folio_lock(folio);
		folio->mapping = NULL;
		if (busy)
			folio_unlock(folio);
	}
}

/* For one extent of a region that is all unmapped. */
void pvmem_untag_pages(struct pvmem *pvmem, u64 first, u64 count)
{
	pvmem_lock_frames(pvmem, first);
	pvmem_split(pvmem, first);
	untag(pvmem, first, count);
	pvmem_unlock_frames(pvmem, first);
}

/* Whether @region still has a part of the large folio that @page is in. */
static bool has_part_of(struct pvmem *pvmem, struct pvm_region *region, u64 page)
{
	u64 index = page_folio(pvmem_page(pvmem, page))->index;
	struct pvm_extent extent;

	pvm_for_each_extent(region, &extent, index) {
		if (extent.index >= index + PVM_CHUNK_PAGES)
			break;
		if (extent.page >> PVM_CHUNK_ORDER == page >> PVM_CHUNK_ORDER)
			return true;
	}
	return false;
}

bool pvmem_run_is_idle(struct pvmem *pvmem, u64 first, u64 count)
{
	u64 i;

	for (i = first; i < first + count; i++)
		if (is_busy(pvmem, i))
			return false;
	return true;
}

/* Nothing may be mapped, and no block may move. */
bool pvmem_is_idle(struct pvmem *pvmem)
{
	struct pvmem_block_map *block;

	for (block = pvmem->blocks; block < pvmem->blocks + pvmem->block_count; block++) {
		if (block->mapped && !pvmem_run_is_idle(pvmem, block->page, block->count))
			return false;
		cond_resched();
	}
	return true;
}

static void start_draining(struct pvmem *pvmem, struct pvm_region *region, u64 page)
{
	struct draining_page *entry = kmalloc(sizeof(*entry), GFP_KERNEL | __GFP_NOFAIL);

	entry->page = page;
	entry->payer = pvm_payer_of(region);
	pvm_account_add(entry->payer, PVM_DRAINING, 1);
	pvm_zone_move(&pvmem->pool.zones, pvm_zone_of(region), PVM_DRAINING, 1);
	spin_lock(&pvmem->drain_lock);
	list_add_tail(&entry->link, &pvmem->draining);
	spin_unlock(&pvmem->drain_lock);
	schedule_delayed_work(&pvmem->drain_work, DRAIN_POLL);
}

/* For unmapped pages of one extent. Those that are busy wait, and stay charged to their user. */
void pvm_release_pages(struct pvm_region *region, u64 first, u64 count)
{
	enum pvm_zone zone = pvm_zone_of(region);
	struct pvm_pool *pool = region->pool;
	struct pvmem *pvmem = container_of(pool, struct pvmem, pool);
	u64 end = first + count, page;

	pvmem_lock_frames(pvmem, first);
	if (pvmem_split(pvmem, first) || !has_part_of(pvmem, region, first))
		untag(pvmem, first, count);
	pvmem_unlock_frames(pvmem, first);
	for (page = first; page < end; page++) {
		if (!is_busy(pvmem, page))
			continue;
		pvm_zone_free(&pool->zones, zone, first, page - first);
		start_draining(pvmem, region, page);
		first = page + 1;
	}
	pvm_zone_free(&pool->zones, zone, first, end - first);
}

/* Frees the pages that have fallen idle, and returns whether any is left. */
static bool drain(struct pvmem *pvmem)
{
	struct draining_page *entry, *next;
	LIST_HEAD(entries);
	bool left;

	spin_lock(&pvmem->drain_lock);
	list_splice_init(&pvmem->draining, &entries);
	spin_unlock(&pvmem->drain_lock);

	list_for_each_entry_safe(entry, next, &entries, link) {
		if (!is_busy(pvmem, entry->page)) {
			pvm_account_add(entry->payer, PVM_DRAINING, -1);
			pvm_zone_free(&pvmem->pool.zones, PVM_DRAINING, entry->page, 1);
			list_del(&entry->link);
			kfree(entry);
		}
		cond_resched();
	}
	left = !list_empty(&entries);

	spin_lock(&pvmem->drain_lock);
	list_splice(&entries, &pvmem->draining);
	spin_unlock(&pvmem->drain_lock);
	return left;
}

static void drain_work(struct work_struct *work)
{
	struct pvmem *pvmem = container_of(to_delayed_work(work), struct pvmem, drain_work);

	if (drain(pvmem))
		schedule_delayed_work(&pvmem->drain_work, DRAIN_POLL);
}

void pvmem_drain_init(struct pvmem *pvmem)
{
	spin_lock_init(&pvmem->drain_lock);
	INIT_LIST_HEAD(&pvmem->draining);
	INIT_DELAYED_WORK(&pvmem->drain_work, drain_work);
}

/* No region is left. The pages that are still busy stay listed. */
void pvmem_drain_stop(struct pvmem *pvmem)
{
	cancel_delayed_work_sync(&pvmem->drain_work);
	drain(pvmem);
}

/* After the stop, as is the next. */
void pvmem_visit_draining(struct pvmem *pvmem, pvmem_visit_pages *visit)
{
	struct draining_page *entry;

	list_for_each_entry(entry, &pvmem->draining, link)
		visit(pvmem, entry->page, 1);
}

/* For a pool that is about to be unloaded. */
void pvmem_drain_forget(struct pvmem *pvmem)
{
	struct draining_page *entry, *next;

	list_for_each_entry_safe(entry, next, &pvmem->draining, link)
		kfree(entry);
	INIT_LIST_HEAD(&pvmem->draining);
}
