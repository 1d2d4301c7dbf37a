// SPDX-License-Identifier: GPL-2.0
/* The buddy allocator and the zones, against a plain array of owners. */
#include "sim.h"

#define FIRST 13
#define FREE PVM_ZONES

static struct pvm_zones zones;
static u8 owner[PAGES];
static bool bad[PAGES];

static u64 count_owned(enum pvm_zone zone, u64 first, u64 count)
{
	u64 found = 0, i;

	for (i = first; i < first + count; i++)
		found += owner[i] == zone;
	return found;
}

static bool has_free_block(u64 count)
{
	u64 page;

	for (page = 0; page < PAGES; page += count)
		if (count_owned(FREE, page, count) == count)
			return true;
	return false;
}

static bool is_allowed(enum pvm_zone zone, u64 count)
{
	u64 stored = count_owned(PVM_PERSISTENT, 0, PAGES), free = count_owned(FREE, 0, PAGES);
	u64 memory = count_owned(PVM_CAPACITY, 0, PAGES) + count_owned(PVM_LENT, 0, PAGES);

	if (zone == PVM_PERSISTENT)
		return (stored + count) * PVM_PAGE_SIZE <= zones.limits.persistent_limit;
	return (memory + count) * PVM_PAGE_SIZE <= zones.limits.capacity_limit &&
	       (stored + free) * PVM_PAGE_SIZE >=
		       zones.limits.storage_floor + count * PVM_PAGE_SIZE;
}

static void allocate(void)
{
	unsigned int order = below(2) ? 0 : below(PVM_CHUNK_ORDER + 1);
	enum pvm_zone zone = below(2) ? PVM_PERSISTENT : PVM_CAPACITY;
	u64 count = 1ULL << order, page;
	bool possible = is_allowed(zone, count) && has_free_block(count);

	/* A single page must be found even on another CPU's list. */
	if (order)
		pvm_zones_drain(&zones);
	expect(pvm_zone_alloc(&zones, zone, order, &page) == possible);
	if (!possible)
		return;
	expect(!(page % count) && count_owned(FREE, page, count) == count);
	memset(owner + page, zone, count);
}

static void free_some(void)
{
	u64 page = FIRST + below(PAGES - FIRST), count = 0, most = 1 + below(700);
	enum pvm_zone zone = owner[page];

	if (zone == FREE || zone == PVM_RETIRED)
		return;
	for (; count < most && page + count < PAGES && owner[page + count] == zone; count++)
		owner[page + count] = bad[page + count] ? PVM_RETIRED : FREE;
	pvm_zone_free(&zones, zone, page, count);
}

static void allocate_lowest(void)
{
	u64 count = 1 + below(below(2) ? 8 : PVM_CHUNK_PAGES), end = below(PAGES), span = 1;
	u64 lowest = 0, page;

	while (span < count)
		span *= 2;
	while (lowest < end && count_owned(FREE, lowest, span) < span)
		lowest += span;
	pvm_zones_drain(&zones);
	expect(pvm_zone_alloc_below(&zones, PVM_PERSISTENT, count, end, &page) == (lowest < end));
	if (lowest >= end)
		return;
	expect(page == lowest);
	memset(owner + page, PVM_PERSISTENT, count);
}

static void spoil(void)
{
	u64 page = FIRST + below(PAGES - FIRST);

	pvm_zones_mark_bad(&zones, page, page + 1);
	bad[page] = true;
	if (owner[page] == FREE)
		owner[page] = PVM_RETIRED;
}

static void lend(void)
{
	u64 count = PVM_CHUNK_PAGES, page = below(PAGES / count) * count;
	bool possible = is_allowed(PVM_LENT, count) && count_owned(FREE, page, count) == count;

	expect(pvm_zones_free_in(&zones, page, count) == count_owned(FREE, page, count));
	expect(!pvm_zone_lend(&zones, page, count) == possible);
	if (possible)
		memset(owner + page, PVM_LENT, count);
}

void the_allocator_agrees_with_a_bitmap(void)
{
	static void (*const steps[])(void) = { allocate,  allocate, allocate,
					       free_some, lend,	    allocate_lowest };
	const struct pvmem_zones limits = {
		.persistent_limit = 1100 * PVM_PAGE_SIZE,
		.capacity_limit = 900 * PVM_PAGE_SIZE,
		.storage_floor = 700 * PVM_PAGE_SIZE,
	};
	u64 held[PVM_ZONES];
	int i, zone;

	memset(owner, PVM_SWAP, FIRST);
	memset(owner + FIRST, FREE, PAGES - FIRST);
	expect(!pvm_zones_init(&zones, PAGES, PAGES - FIRST));
	pvm_zone_free(&zones, PVM_PERSISTENT, FIRST, PAGES - FIRST);
	for (i = 0; i < 20000; i++) {
		if (!(i % 1000))
			pvm_zones_set_limits(&zones, i % 2000 ? &limits : &no_limits);
		if (i > 15000 && !(i % 100))
			spoil();
		steps[i % 500 < 100 ? 3 : below(6)]();
	}
	expect(pvm_zones_count(&zones, held) == count_owned(FREE, 0, PAGES));
	expect(zones.stale.count == zones.buddy.free);
	for (zone = 0; zone < PVM_ZONES; zone++)
		expect(held[zone] == count_owned(zone, FIRST, PAGES - FIRST));
	pvm_zones_destroy(&zones);
}
