// SPDX-License-Identifier: GPL-2.0
/* The stored list of bad frames. It describes the hardware, so it outlives a format. */
#include "pool.h"

static struct pvm_retired *list_of(const struct pvm_pool *pool)
{
	return (struct pvm_retired *)(pool->base + PVM_RETIRED_AT);
}

static bool read_run(const struct pvm_pool *pool, const struct pvm_retired *nv, u64 *first,
		     u64 *end)
{
	*first = le32_to_cpu(nv->page);
	*end = *first + le32_to_cpu(nv->count);
	return pvm_inspect(pool->base, nv, sizeof(*nv)) == PVM_SOUND &&
	       *first >= pool->first_data_page && *end <= pool->pages;
}

/* Whether the list has a run at @slot, which is below PVM_RETIRED_RUNS. */
bool pvm_retired_at(const struct pvm_pool *pool, u32 slot, u64 *first, u64 *end)
{
	return read_run(pool, list_of(pool) + slot, first, end);
}

/* Zeroes whatever else lies in the list. The caller fences. */
void pvm_retired_format(struct pvm_pool *pool)
{
	struct pvm_retired *nv = list_of(pool);
	u64 first, end;

	for (; nv < list_of(pool) + PVM_RETIRED_RUNS; nv++)
		if (!read_run(pool, nv, &first, &end))
			pvm_nv_zero((u8 *)nv, sizeof(*nv));
}

void pvm_retired_load(struct pvm_pool *pool)
{
	const struct pvm_retired *nv = list_of(pool);
	u64 first, end;

	for (; nv < list_of(pool) + PVM_RETIRED_RUNS; nv++)
		if (read_run(pool, nv, &first, &end))
			pvm_zones_mark_bad(&pool->zones, first, end);
}

/* Stores that [@first, @end) are bad, as part of a run that they touch if there is one. */
int pvm_retired_add(struct pvm_pool *pool, u64 first, u64 end)
{
	struct pvm_retired *nv = list_of(pool), *home = NULL, record = {};
	struct pvm_tx tx;
	u64 from, to;

	for (; nv < list_of(pool) + PVM_RETIRED_RUNS; nv++) {
		if (!read_run(pool, nv, &from, &to)) {
			home = home ?: nv;
		} else if (from <= first && end <= to) {
			return 0;
		} else if (from <= end && first <= to) {
			first = pvm_min(first, from);
			end = pvm_max(end, to);
			home = nv;
			break;
		}
	}
	if (!home)
		return -ENOSPC;
	record.page = cpu_to_le32(first);
	record.count = cpu_to_le32(end - first);
	pvm_tx_begin(&tx, &pool->master);
	pvm_tx_put(&tx, home, &record, sizeof(record));
	pvm_tx_commit(&tx);
	return 0;
}

/* The index of the region's first page, at or after @index, whose frame is bad. */
bool pvm_next_lost(struct pvm_region *region, u64 *index)
{
	const struct pvm_bits *bad = &region->pool->zones.bad;
	struct pvm_extent extent;

	if (!READ_ONCE(bad->count))
		return false;
	pvm_for_each_extent(region, &extent, *index) {
		u64 skipped = pvm_max(*index, extent.index) - extent.index;
		u64 end = extent.page + extent.count;
		u64 page = pvm_bits_next(bad, extent.page + skipped, end);

		if (page < end) {
			*index = extent.index + (page - extent.page);
			return true;
		}
		pvm_yield();
	}
	return false;
}
