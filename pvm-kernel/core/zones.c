// SPDX-License-Identifier: GPL-2.0
/* The zones' shares of the buddy allocator, and the per-CPU lists in front of it. */
#include "zones.h"

/* The persistent zone starts with every page, and recovery frees those that nothing owns. */
int pvm_zones_init(struct pvm_zones *zones, u64 pages, u64 data_pages)
{
	unsigned int cpu;

	pvm_spin_init(&zones->lock);
	zones->held[PVM_PERSISTENT] = data_pages;
	zones->lists = pvm_alloc(pvm_cpus() * sizeof(*zones->lists));
	if (!zones->lists)
		return -ENOMEM;
	for (cpu = 0; cpu < pvm_cpus(); cpu++)
		pvm_spin_init(&zones->lists[cpu].lock);
	if (pvm_bits_init(&zones->stale, pages) || pvm_bits_init(&zones->bad, pages))
		return -ENOMEM;
	return pvm_buddy_init(&zones->buddy, pages);
}

void pvm_zones_destroy(struct pvm_zones *zones)
{
	pvm_buddy_destroy(&zones->buddy);
	pvm_bits_destroy(&zones->stale);
	pvm_bits_destroy(&zones->bad);
	pvm_free(zones->lists);
	zones->lists = NULL;
}

static u64 pages_left(u64 limit_bytes, u64 used)
{
	u64 limit = limit_bytes >> PVM_PAGE_SHIFT;

	return limit > used ? limit - used : 0;
}

/* How many more pages @zone could hold, if @free were free. */
static u64 headroom(const struct pvm_zones *zones, enum pvm_zone zone, u64 free)
{
	const struct pvmem_zones *limits = &zones->limits;
	const u64 *held = zones->held;
	u64 kept, allowed;

	if (zone == PVM_PERSISTENT)
		return pvm_min(free, pages_left(limits->persistent_limit, held[zone]));
	kept = pages_left(limits->storage_floor, held[PVM_PERSISTENT]);
	free -= pvm_min(free, kept);
	allowed = pages_left(limits->capacity_limit, held[PVM_CAPACITY] + held[PVM_LENT]);
	return zone == PVM_SWAP ? free : pvm_min(free, allowed);
}

/* What is free or lent, and for storage within its limit. It takes no lock. */
u64 pvm_zones_left(const struct pvm_zones *zones, enum pvm_zone zone)
{
	u64 left = READ_ONCE(zones->buddy.free) + READ_ONCE(zones->held[PVM_LENT]);

	if (zone != PVM_PERSISTENT)
		return left;
	return pvm_min(left, pages_left(READ_ONCE(zones->limits.persistent_limit),
					READ_ONCE(zones->held[zone])));
}

/* For pages that have just left the buddy allocator. */
static void hold(struct pvm_zones *zones, enum pvm_zone zone, u64 page, u64 count)
{
	zones->held[zone] += count;
	pvm_bits_assign(&zones->stale, page, page + count, false);
}

static bool take(struct pvm_zones *zones, enum pvm_zone zone, unsigned int order, u64 *page)
{
	if (headroom(zones, zone, zones->buddy.free) < 1ULL << order ||
	    !pvm_buddy_alloc(&zones->buddy, order, page))
		return false;
	hold(zones, zone, *page, 1ULL << order);
	return true;
}

static bool alloc_shared(struct pvm_zones *zones, enum pvm_zone zone, unsigned int order, u64 *page)
{
	bool found;

	pvm_spin_lock(&zones->lock);
	found = take(zones, zone, order, page);
	pvm_spin_unlock(&zones->lock);
	return found;
}

/* Near the end of the space the lists stay empty, so that they hide no page from another CPU. */
static void refill(struct pvm_zones *zones, struct pvm_cpu_lists *lists, enum pvm_zone zone)
{
	u32 *pages = lists->pages[zone], *count = &lists->count[zone];
	u64 page;

	pvm_spin_lock(&zones->lock);
	if (headroom(zones, zone, zones->buddy.free) > 4ULL * PVM_LIST_PAGES * pvm_cpus())
		while (*count < PVM_LIST_PAGES && take(zones, zone, 0, &page))
			pages[(*count)++] = page;
	pvm_spin_unlock(&zones->lock);
}

static bool alloc_listed(struct pvm_zones *zones, enum pvm_zone zone, u64 *page)
{
	struct pvm_cpu_lists *lists = &zones->lists[pvm_cpu()];
	bool found;

	pvm_spin_lock(&lists->lock);
	if (!lists->count[zone])
		refill(zones, lists, zone);
	found = lists->count[zone];
	if (found)
		*page = lists->pages[zone][--lists->count[zone]];
	pvm_spin_unlock(&lists->lock);
	return found;
}

bool pvm_zone_alloc(struct pvm_zones *zones, enum pvm_zone zone, unsigned int order, u64 *page)
{
	if (!order && alloc_listed(zones, zone, page))
		return true;
	if (alloc_shared(zones, zone, order, page))
		return true;
	/* Whoever is refused a larger block asks for a smaller one next. */
	if (order)
		return false;
	pvm_zones_drain(zones);
	return alloc_shared(zones, zone, order, page);
}

/* The lowest run of @count pages within a chunk, to move pages to. So no limit applies. */
bool pvm_zone_alloc_below(struct pvm_zones *zones, enum pvm_zone zone, u64 count, u64 end,
			  u64 *page)
{
	unsigned int order = 0;
	bool found;

	while (count > 1ULL << order)
		order++;
	pvm_spin_lock(&zones->lock);
	found = pvm_buddy_lowest(&zones->buddy, order, page) && *page < end &&
		pvm_buddy_take(&zones->buddy, *page, order);
	if (found) {
		pvm_buddy_free(&zones->buddy, *page + count, (1ULL << order) - count);
		hold(zones, zone, *page, count);
	}
	pvm_spin_unlock(&zones->lock);
	return found;
}

void pvm_zone_free(struct pvm_zones *zones, enum pvm_zone zone, u64 page, u64 count)
{
	u64 end = page + count, bad;

	pvm_spin_lock(&zones->lock);
	zones->held[zone] -= count;
	for (; page < end; page = bad + 1) {
		bad = pvm_bits_next(&zones->bad, page, end);
		pvm_buddy_free(&zones->buddy, page, bad - page);
		pvm_bits_assign(&zones->stale, page, bad, true);
		zones->held[PVM_RETIRED] += bad < end;
	}
	pvm_spin_unlock(&zones->lock);
	pvm_wake_wiper(zones);
}

/* None of [@first, @end) is handed out after this. */
void pvm_zones_mark_bad(struct pvm_zones *zones, u64 first, u64 end)
{
	for (; first < end; first++) {
		pvm_spin_lock(&zones->lock);
		pvm_bits_assign(&zones->bad, first, first + 1, true);
		if (pvm_buddy_take(&zones->buddy, first, 0))
			hold(zones, PVM_RETIRED, first, 1);
		pvm_spin_unlock(&zones->lock);
		pvm_yield();
	}
	pvm_zones_drain(zones);
}

void pvm_zone_move(struct pvm_zones *zones, enum pvm_zone from, enum pvm_zone to, u64 count)
{
	pvm_spin_lock(&zones->lock);
	zones->held[from] -= count;
	zones->held[to] += count;
	pvm_spin_unlock(&zones->lock);
}

/* Empties every CPU's lists. */
void pvm_zones_drain(struct pvm_zones *zones)
{
	unsigned int cpu, zone;

	for (cpu = 0; cpu < pvm_cpus(); cpu++) {
		struct pvm_cpu_lists *lists = &zones->lists[cpu];

		pvm_spin_lock(&lists->lock);
		for (zone = 0; zone < PVM_LISTED_ZONES; zone++)
			while (lists->count[zone])
				pvm_zone_free(zones, zone, lists->pages[zone][--lists->count[zone]],
					      1);
		pvm_spin_unlock(&lists->lock);
	}
}

void pvm_zones_set_limits(struct pvm_zones *zones, const struct pvmem_zones *limits)
{
	pvm_spin_lock(&zones->lock);
	zones->limits = *limits;
	pvm_spin_unlock(&zones->lock);
	pvm_zones_drain(zones);
}

/* Returns the free pages, and fills @held, at one instant. */
u64 pvm_zones_count(struct pvm_zones *zones, u64 held[PVM_ZONES])
{
	u64 free;

	pvm_zones_drain(zones);
	pvm_spin_lock(&zones->lock);
	memcpy(held, zones->held, sizeof(zones->held));
	free = zones->buddy.free;
	pvm_spin_unlock(&zones->lock);
	return free;
}

/* The free pages in a run of whole chunks. */
u64 pvm_zones_free_in(struct pvm_zones *zones, u64 page, u64 count)
{
	u64 free = 0, at;

	pvm_zones_drain(zones);
	for (at = page; at < page + count; at += PVM_CHUNK_PAGES) {
		pvm_spin_lock(&zones->lock);
		free += pvm_buddy_free_in_chunk(&zones->buddy, at);
		pvm_spin_unlock(&zones->lock);
	}
	return free;
}

static int room(struct pvm_zones *zones, enum pvm_zone zone, u64 count)
{
	int err = -ENOSPC;

	pvm_spin_lock(&zones->lock);
	if (headroom(zones, zone, zones->buddy.free) >= count)
		err = 0;
	else if ((zone == PVM_PERSISTENT || zone == PVM_SWAP) &&
		 headroom(zones, zone, zones->buddy.free + zones->held[PVM_LENT]) >= count)
		err = -EAGAIN;
	pvm_spin_unlock(&zones->lock);
	return err;
}

/* Whether @zone could have @count more pages: 0, -ENOSPC, or -EAGAIN if lent ones came back. */
int pvm_zone_room(struct pvm_zones *zones, enum pvm_zone zone, u64 count)
{
	if (!room(zones, zone, count))
		return 0;
	pvm_zones_drain(zones);
	return room(zones, zone, count);
}

/* Moves a run of whole, free chunks to the lent zone. No record says so: a crash frees them. */
int pvm_zone_lend(struct pvm_zones *zones, u64 page, u64 count)
{
	int err = 0;

	pvm_zones_drain(zones);
	pvm_spin_lock(&zones->lock);
	if (headroom(zones, PVM_LENT, zones->buddy.free) < count)
		err = -ENOSPC;
	else if (!pvm_buddy_take_chunks(&zones->buddy, page, count))
		err = -EBUSY;
	else
		hold(zones, PVM_LENT, page, count);
	pvm_spin_unlock(&zones->lock);
	return err;
}
