/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PVM_ZONES_H
#define PVM_ZONES_H

#include "bits.h"
#include "buddy.h"

/* Who holds a page. A zone is a share of the pool, and not a range, so its edge moves freely. */
enum pvm_zone {
	PVM_PERSISTENT,
	PVM_CAPACITY,
	PVM_SWAP,
	PVM_LENT,
	PVM_DRAINING,
	PVM_RETIRED,
	PVM_ZONES,
};

/* The zones that allocate single pages. */
#define PVM_LISTED_ZONES (PVM_CAPACITY + 1)
#define PVM_LIST_PAGES 32

/* One CPU's single pages, already charged to their zones. Its lock comes before the zones'. */
struct pvm_cpu_lists {
	struct pvm_spin lock;
	u32 count[PVM_LISTED_ZONES];
	u32 pages[PVM_LISTED_ZONES][PVM_LIST_PAGES];
} __aligned(64);

/* The free pages and the sum of @held are always the whole pool, less its metadata. */
struct pvm_zones {
	struct pvm_spin lock;
	struct pvm_buddy buddy;
	struct pvmem_zones limits;
	u64 held[PVM_ZONES];
	struct pvm_cpu_lists *lists;
	/* Free pages that may still hold somebody's bytes. */
	struct pvm_bits stale;
	/* Frames that are never touched. Each is retired as soon as no other zone holds it. */
	struct pvm_bits bad;
};

/* The port's: some pages have become stale. It must not sleep. */
void pvm_wake_wiper(struct pvm_zones *zones);

static inline bool pvm_any_bad(const struct pvm_zones *zones, u64 page, u64 count)
{
	return pvm_bits_any(&zones->bad, page, count);
}

int pvm_zones_init(struct pvm_zones *zones, u64 pages, u64 data_pages);
void pvm_zones_destroy(struct pvm_zones *zones);
void pvm_zones_set_limits(struct pvm_zones *zones, const struct pvmem_zones *limits);
void pvm_zones_drain(struct pvm_zones *zones);
u64 pvm_zones_count(struct pvm_zones *zones, u64 held[PVM_ZONES]);
u64 pvm_zones_free_in(struct pvm_zones *zones, u64 page, u64 count);
u64 pvm_zones_left(const struct pvm_zones *zones, enum pvm_zone zone);
void pvm_zones_mark_bad(struct pvm_zones *zones, u64 first, u64 end);

bool pvm_zone_alloc(struct pvm_zones *zones, enum pvm_zone zone, unsigned int order, u64 *page);
bool pvm_zone_alloc_below(struct pvm_zones *zones, enum pvm_zone zone, u64 count, u64 end,
			  u64 *page);
void pvm_zone_free(struct pvm_zones *zones, enum pvm_zone zone, u64 page, u64 count);
void pvm_zone_move(struct pvm_zones *zones, enum pvm_zone from, enum pvm_zone to, u64 count);
int pvm_zone_room(struct pvm_zones *zones, enum pvm_zone zone, u64 count);
int pvm_zone_lend(struct pvm_zones *zones, u64 page, u64 count);

#endif
