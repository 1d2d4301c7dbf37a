// SPDX-License-Identifier: GPL-2.0
/* A region's pages. Each extent comes or goes in one transaction, which needs no space. */
#include "pool.h"

/* An extent's page and count share one word of the map. */
#define COUNT_BITS (PVM_CHUNK_ORDER + 1)

static struct pvm_mutex *lock_of(struct pvm_region *region)
{
	return region->proc ? &region->proc->lock : &region->volatile_lock;
}

static u64 end_of(const struct pvm_extent *extent)
{
	return extent->index + extent->count;
}

/* Only in DRAM, and not counted. */
void pvm_extent_insert(struct pvm_region *region, const struct pvm_extent *extent)
{
	pvm_map_set(&region->extents, end_of(extent) - 1,
		    extent->page << COUNT_BITS | extent->count);
}

/* Finds the extent that holds @index, or else the next. */
bool pvm_extent_from(struct pvm_region *region, u64 index, struct pvm_extent *extent)
{
	u64 value;

	if (!pvm_map_from(&region->extents, &index, &value))
		return false;
	extent->page = value >> COUNT_BITS;
	extent->count = value & ((1U << COUNT_BITS) - 1);
	extent->index = index + 1 - extent->count;
	return true;
}

bool pvm_extent_at(struct pvm_region *region, u64 index, struct pvm_extent *extent)
{
	return pvm_extent_from(region, index, extent) && extent->index <= index;
}

static bool within_quota(struct pvm_region *region, u64 more)
{
	struct pvm_proc *proc = region->proc;
	u64 quota;

	if (!proc)
		return true;
	quota = READ_ONCE(proc->access.quota);
	return !quota || READ_ONCE(proc->pages) + more <= quota >> PVM_PAGE_SHIFT;
}

static bool may_take(struct pvm_region *region, u64 more)
{
	return within_quota(region, more) &&
	       pvm_account_allows(region->pool, pvm_payer_of(region), pvm_zone_of(region), more);
}

static int add_extent(struct pvm_region *region, const struct pvm_extent *extent)
{
	struct pvm_proc *proc = region->proc;
	struct pvm_tx tx;

	if (!within_quota(region, extent->count) ||
	    !pvm_account_charge(region->pool, pvm_payer_of(region), pvm_zone_of(region),
				extent->count))
		return -EDQUOT;
	pvm_extent_insert(region, extent);
	region->pages += extent->count;
	if (!proc)
		return 0;
	proc->pages += extent->count;
	pvm_tx_begin(&tx, &proc->journal);
	pvm_put_extent(&tx, region, extent);
	pvm_put_nvma(&tx, region);
	pvm_tx_commit(&tx);
	return 0;
}

/*
 * Fills an aligned hole with one block. Pages are zeroed here, wiped or not, so it
 * does not matter who had them last, nor how that ended.
 */
int pvm_fill(struct pvm_region *region, u64 index, unsigned int order, struct pvm_extent *extent)
{
	struct pvm_pool *pool = region->pool;
	enum pvm_zone zone = pvm_zone_of(region);
	int err;

	extent->index = index;
	extent->count = 1ULL << order;
	/* The test that counts is made under the lock. This one saves zeroing in vain. */
	if (!may_take(region, extent->count))
		return -EDQUOT;
	if (!pvm_zone_alloc(&pool->zones, zone, order, &extent->page))
		return -ENOSPC;
	if (region->proc)
		pvm_nv_zero(pvm_page_address(pool, extent->page), PVM_PAGE_SIZE << order);
	else
		pvm_zero_pages(pvm_page_address(pool, extent->page), extent->count);

	pvm_mutex_lock(lock_of(region));
	err = add_extent(region, extent);
	pvm_mutex_unlock(lock_of(region));
	if (err) {
		/* The zeros must not land after the next owner's data. */
		pvm_nv_fence(PVM_FENCE_ZEROED);
		pvm_zone_free(&pool->zones, zone, extent->page, extent->count);
	}
	return err;
}

u64 pvm_holes_in(struct pvm_region *region, u64 first, u64 end)
{
	struct pvm_extent extent;
	u64 holes = end - first;

	pvm_for_each_extent(region, &extent, first) {
		if (extent.index >= end)
			break;
		holes -= pvm_min(end_of(&extent), end) - pvm_max(extent.index, first);
		pvm_yield();
	}
	return holes;
}

/* Whether the holes of [@first, @end) could be filled now: -EDQUOT, or as pvm_zone_room(). */
int pvm_room_for(struct pvm_region *region, u64 first, u64 end)
{
	u64 holes = pvm_holes_in(region, first, end);

	if (!holes)
		return 0;
	if (!may_take(region, holes))
		return -EDQUOT;
	return pvm_zone_room(&region->pool->zones, pvm_zone_of(region), holes);
}

/* Fills the holes of [@first, @end), with the largest blocks that fit. */
int pvm_reserve(struct pvm_region *region, u64 first, u64 end)
{
	struct pvm_extent extent;

	for (; first < end; first = end_of(&extent)) {
		u64 hole_end = end;
		unsigned int order;
		int err;

		if (pvm_extent_from(region, first, &extent)) {
			if (extent.index <= first)
				continue;
			hole_end = pvm_min(end, extent.index);
		}
		order = pvm_order_at(first, hole_end - first);
		while ((err = pvm_fill(region, first, order, &extent)))
			if (!order--)
				return err;
	}
	return 0;
}

/* Cuts [@first, @end) out of @whole, which may leave a piece on either side. */
static void cut(struct pvm_region *region, const struct pvm_extent *whole, u64 first, u64 end)
{
	struct pvm_extent left = { whole->index, whole->page, first - whole->index };
	struct pvm_extent right = { end, whole->page + (end - whole->index), end_of(whole) - end };
	struct pvm_proc *proc = region->proc;
	struct pvm_tx tx;

	if (left.count)
		pvm_extent_insert(region, &left);
	if (right.count)
		pvm_extent_insert(region, &right);
	else
		pvm_map_remove(&region->extents, end_of(whole) - 1);
	region->pages -= end - first;
	pvm_account_add(pvm_payer_of(region), pvm_zone_of(region), -(s64)(end - first));
	if (!proc)
		return;
	proc->pages -= end - first;

	pvm_tx_begin(&tx, &proc->journal);
	if (left.count)
		pvm_put_extent(&tx, region, &left);
	else
		pvm_clear_extent(&tx, region->pool, whole->page);
	if (right.count)
		pvm_put_extent(&tx, region, &right);
	pvm_put_nvma(&tx, region);
	pvm_tx_commit(&tx);
}

/* The caller has unmapped the pages. */
void pvm_free_pages(struct pvm_region *region, u64 first, u64 end)
{
	struct pvm_extent extent;

	while (first < end && pvm_extent_from(region, first, &extent) && extent.index < end) {
		u64 from = pvm_max(first, extent.index), to = pvm_min(end, end_of(&extent));

		pvm_mutex_lock(lock_of(region));
		cut(region, &extent, from, to);
		pvm_mutex_unlock(lock_of(region));
		pvm_release_pages(region, extent.page + (from - extent.index), to - from);
		first = to;
		pvm_yield();
	}
}

/*
 * Moves an unmapped extent to the lowest free pages, if those are below @end. It is
 * -EIO, with nothing changed, if the medium cannot be read.
 */
int pvm_move_below(struct pvm_region *region, const struct pvm_extent *extent, u64 end)
{
	enum pvm_zone zone = pvm_zone_of(region);
	struct pvm_pool *pool = region->pool;
	struct pvm_extent moved = *extent;
	struct pvm_tx tx;
	bool copied;

	if (pvm_any_bad(&pool->zones, extent->page, extent->count))
		return -EIO;
	if (!pvm_zone_alloc_below(&pool->zones, zone, moved.count, end, &moved.page))
		return -ENOSPC;
	copied = pvm_nv_copy(pvm_page_address(pool, moved.page),
			     pvm_page_address(pool, extent->page), moved.count << PVM_PAGE_SHIFT);
	if (!copied) {
		pvm_zone_free(&pool->zones, zone, moved.page, moved.count);
		return -EIO;
	}
	pvm_mutex_lock(lock_of(region));
	pvm_extent_insert(region, &moved);
	if (region->proc) {
		pvm_tx_begin(&tx, &region->proc->journal);
		pvm_clear_extent(&tx, pool, extent->page);
		pvm_put_extent(&tx, region, &moved);
		pvm_tx_commit(&tx);
	}
	pvm_mutex_unlock(lock_of(region));
	pvm_release_pages(region, extent->page, extent->count);
	return 0;
}

/* A page whose frame is bad stays lost until all of it is freed. */
static void zero_within_page(struct pvm_region *region, u64 from, u64 to)
{
	struct pvm_extent extent;
	u64 page;

	if (from >= to || !pvm_extent_at(region, from >> PVM_PAGE_SHIFT, &extent))
		return;
	page = extent.page + ((from >> PVM_PAGE_SHIFT) - extent.index);
	if (pvm_any_bad(&region->pool->zones, page, 1))
		return;
	pvm_nv_zero(pvm_page_address(region->pool, page) + from % PVM_PAGE_SIZE, to - from);
	pvm_nv_fence(PVM_FENCE_ZEROED);
}

/* Makes the bytes [@from, @to) zero, and frees the whole pages among them. */
void pvm_punch(struct pvm_region *region, u64 from, u64 to)
{
	u64 first = pvm_pages_for(from), end = to >> PVM_PAGE_SHIFT;

	zero_within_page(region, from, pvm_min(to, first << PVM_PAGE_SHIFT));
	if (first <= end)
		zero_within_page(region, end << PVM_PAGE_SHIFT, to);
	pvm_free_pages(region, first, end);
}

/* The new length is the commit point: recovery frees whatever still lies beyond it. */
void pvm_resize(struct pvm_region *region, u64 length)
{
	u64 old = region->length;
	struct pvm_tx tx;

	if (length == old)
		return;
	/* A mapping can write past the length, as far as the end of its page. */
	if (length > old)
		zero_within_page(region, old, pvm_pages_for(old) << PVM_PAGE_SHIFT);

	pvm_mutex_lock(lock_of(region));
	region->length = length;
	if (region->proc) {
		pvm_tx_begin(&tx, &region->proc->journal);
		pvm_put_nvma(&tx, region);
		pvm_tx_commit(&tx);
	}
	pvm_mutex_unlock(lock_of(region));

	if (length < old)
		pvm_punch(region, length, PVM_MAX_LENGTH);
}
