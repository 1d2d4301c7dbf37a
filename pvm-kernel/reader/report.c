// SPDX-License-Identifier: GPL-2.0
/*
 * Writes out what a binding would leave of a pool. So whatever was deleted is left out, as is
 * what lies beyond a region's length, and all but the name of a quarantined gUID.
 */
#include <err.h>
#include <stdio.h>

#include "reader.h"

/* Frames that hold nothing: those that are retired, and those beyond the image's end. */
static struct gap {
	u64 first;
	u64 end;
} gaps[PVM_RETIRED_RUNS + 1];
static size_t gap_count;

static void put(const void *record, size_t length)
{
	if (fwrite(record, length, 1, stdout) != 1)
		err(1, "cannot write");
}

static void find_gaps(const struct pvm_pool *pool, u64 present)
{
	u32 slot;

	for (slot = 0; slot < PVM_RETIRED_RUNS; slot++)
		gap_count +=
			pvm_retired_at(pool, slot, &gaps[gap_count].first, &gaps[gap_count].end);
	gaps[gap_count++] = (struct gap){ present >> PVM_PAGE_SHIFT, pool->pages };
}

/* Whether the frame @page is lost. It lowers *@end so that all before that are alike. */
static bool is_lost(u64 page, u64 *end)
{
	const struct gap *gap;

	for (gap = gaps; gap < gaps + gap_count; gap++) {
		if (gap->first > page) {
			*end = pvm_min(*end, gap->first);
		} else if (gap->end > page) {
			*end = pvm_min(*end, gap->end);
			return true;
		}
	}
	return false;
}

/* Finds the span after @span, which is zeros at first. */
static bool next_span(struct pvm_region *region, struct span *span)
{
	u64 index = pvm_pages_for(span->offset + span->length), page, end;
	struct pvm_extent extent;

	if (!pvm_extent_from(region, index, &extent))
		return false;
	index = pvm_max(index, extent.index);
	if (index >= pvm_pages_for(region->length))
		return false;
	page = extent.page + (index - extent.index);
	end = extent.page + extent.count;
	span->region = region->slot;
	span->offset = index << PVM_PAGE_SHIFT;
	span->place = is_lost(page, &end) ? SPAN_LOST : page << PVM_PAGE_SHIFT;
	span->length = pvm_min((end - page) << PVM_PAGE_SHIFT, region->length - span->offset);
	return true;
}

static struct pvmem_region_info describe(struct pvm_region *region)
{
	struct pvmem_region_info info = {
		.cursor = region->slot,
		.vmaid = region->vmaid,
		.length = region->length,
		.flags = region->suspect ? PVMEM_REGION_SUSPECT : 0,
	};
	struct span span = {};

	memcpy(info.guid, region->proc->guid, sizeof(info.guid));
	while (next_span(region, &span)) {
		info.allocated += pvm_pages_for(span.length) << PVM_PAGE_SHIFT;
		info.flags |= span.place == SPAN_LOST ? PVMEM_REGION_LOST : 0;
	}
	return info;
}

static void put_guid(const struct pvm_proc *proc, const struct pvmem_region_info *regions,
		     u32 count)
{
	struct pvmem_guid_info info = {
		.quota = proc->access.quota,
		.allocated = proc->quarantined ? proc->pages << PVM_PAGE_SHIFT : 0,
		.flags = proc->quarantined ? PVMEM_GUID_QUARANTINED : 0,
		.mode = proc->access.mode,
		.uid = proc->access.uid,
		.gid = proc->access.gid,
		.regions = count,
	};
	u32 i;

	memcpy(info.guid, proc->guid, sizeof(info.guid));
	memcpy(info.name, proc->name, sizeof(info.name));
	for (i = 0; i < count; i++)
		info.allocated += regions[i].allocated;
	put(&info, sizeof(info));
	for (i = 0; i < count; i++)
		put(&regions[i], sizeof(regions[i]));
}

static bool is_listed(const struct pvm_region *region)
{
	return region && pvm_region_is_named(region) && !region->proc->quarantined;
}

static int by_guid_and_slot(const void *one, const void *other)
{
	const struct pvm_region *a = *(struct pvm_region *const *)one;
	const struct pvm_region *b = *(struct pvm_region *const *)other;

	return (a->proc > b->proc) - (a->proc < b->proc) ?: a->slot - b->slot;
}

static void put_contents(struct pvm_pool *pool)
{
	struct pvm_region **regions = calloc(pool->max_regions + 1, sizeof(*regions)), **next;
	struct pvmem_region_info *infos = calloc(pool->max_regions, sizeof(*infos));
	const struct pvm_proc *proc;
	struct span span;
	u32 count = 0, i;

	if (!regions || !infos)
		err(1, "cannot list the regions");
	for (i = 0; i < pool->max_regions; i++)
		if (is_listed(pool->regions[i]))
			regions[count++] = pool->regions[i];
	qsort(regions, count, sizeof(*regions), by_guid_and_slot);

	for (next = regions, proc = pool->procs; proc < pool->procs + pool->max_procs; proc++) {
		for (count = 0; *next && (*next)->proc == proc; next++)
			infos[count++] = describe(*next);
		if (proc->state == PVM_LIVE)
			put_guid(proc, infos, count);
	}
	for (next = regions; *next; next++)
		for (span = (struct span){}; next_span(*next, &span);)
			put(&span, sizeof(span));
	put(&(struct span){}, sizeof(span));
	free(regions);
	free(infos);
}

void report(struct pvm_pool *pool, struct summary *summary)
{
	bool ready = summary->state == PVMEM_STATE_READY;
	u32 i;

	for (i = 0; ready && i < pool->max_procs; i++)
		summary->guids += pool->procs[i].state == PVM_LIVE;
	put(summary, sizeof(*summary));
	if (ready) {
		find_gaps(pool, summary->present);
		put_contents(pool);
	}
	if (fflush(stdout))
		err(1, "cannot write");
}
