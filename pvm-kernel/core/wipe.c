// SPDX-License-Identifier: GPL-2.0
/*
 * Zeroing the free pages that may still hold somebody's bytes.
 *
 * A page is zeroed where it lies, under the zones' lock. So it never leaves the allocator,
 * and wiping cannot make a pool look fuller than it is.
 */
#include "pool.h"

/* How long an allocation can be held up. */
#define PAGES_A_LOCK 8

/* Zeroes the stale pages of [@first, @end), durably. */
void pvm_wipe(struct pvm_pool *pool, u64 first, u64 end)
{
	struct pvm_zones *zones = &pool->zones;

	while ((first = pvm_bits_next(&zones->stale, first, end)) < end) {
		u64 stop = pvm_min(first + PAGES_A_LOCK, end), page;

		pvm_spin_lock(&zones->lock);
		for (page = first; page < stop; page++)
			if (pvm_bits_any(&zones->stale, page, 1))
				pvm_nv_zero(pvm_page_address(pool, page), PVM_PAGE_SIZE);
		pvm_nv_fence(PVM_FENCE_ZEROED);
		pvm_bits_assign(&zones->stale, first, stop, false);
		pvm_spin_unlock(&zones->lock);
		first = stop;
		pvm_yield();
	}
}

/* For free pages that are known to be zero. */
void pvm_spare_wipe(struct pvm_pool *pool, u64 first, u64 end)
{
	for (; first < end; first += PVM_CHUNK_PAGES) {
		pvm_spin_lock(&pool->zones.lock);
		pvm_bits_assign(&pool->zones.stale, first, pvm_min(first + PVM_CHUNK_PAGES, end),
				false);
		pvm_spin_unlock(&pool->zones.lock);
		pvm_yield();
	}
}

/* Whether all of the chunk at @page is free, and zero. */
bool pvm_chunk_is_blank(struct pvm_pool *pool, u64 page)
{
	struct pvm_zones *zones = &pool->zones;
	bool blank;

	pvm_spin_lock(&zones->lock);
	blank = pvm_buddy_free_in_chunk(&zones->buddy, page) == PVM_CHUNK_PAGES &&
		!pvm_bits_any(&zones->stale, page, PVM_CHUNK_PAGES);
	pvm_spin_unlock(&zones->lock);
	return blank;
}
