// SPDX-License-Identifier: GPL-2.0
/*
 * Whether the machine can do without some lent memory.
 *
 * The kernel would move pages out of a block until memory ran out, and the next program to
 * want some would bring the OOM killer.
 */
#include <linux/memcontrol.h>
#include <linux/memory_hotplug.h>
#include <linux/swap.h>

#include "pvmem.h"

/* Whether @folio may go to swap, in a cgroup that may send @pages there in all. */
static bool may_swap(struct folio *folio, unsigned long pages)
{
	bool may = folio_test_lru(folio) && folio_test_swapbacked(folio) &&
		   !folio_test_unevictable(folio) && !folio_maybe_dma_pinned(folio);
	struct mem_cgroup *memcg;

	rcu_read_lock();
	for (memcg = may ? folio_memcg(folio) : NULL; may && memcg;
	     memcg = parent_mem_cgroup(memcg))
		may = page_counter_read(&memcg->swap) + pages <= READ_ONCE(memcg->swap.max);
	rcu_read_unlock();
	return may;
}

static bool page_may_swap(unsigned long pfn, unsigned long pages)
{
	struct page *page = pfn_to_online_page(pfn);
	struct folio *folio;
	bool may;

	if (!page)
		return false;
	folio = page_folio(page);
	if (!folio_test_lru(folio) || !folio_try_get(folio))
		return false;
	may = page_folio(page) == folio && may_swap(folio, pages);
	folio_put(folio);
	return may;
}

/* Free swap is of use only to pages that may go there. Those in DRAM are left out of account. */
static bool swap_can_take(struct pvmem *pvmem, unsigned long pages)
{
	unsigned long found = 0, pfn;
	u32 i;

	if (get_nr_swap_pages() < (long)pages)
		return false;
	for (i = 0; i < pvmem->block_count && found < pages; i++) {
		const struct pvmem_block_map *block = &pvmem->blocks[i];
		unsigned long first = pvmem->first_pfn + block->page;

		for (pfn = first; block->added && pfn < first + block->count; pfn++)
			found += page_may_swap(pfn, pages);
		cond_resched();
	}
	return found >= pages;
}

/* Under pvmem.lend_lock. What is available includes the lent blocks' free and cached pages. */
bool pvmem_can_do_without(struct pvmem *pvmem, unsigned long pages)
{
	unsigned long available = si_mem_available();

	return available >= pages || swap_can_take(pvmem, pages - available);
}
