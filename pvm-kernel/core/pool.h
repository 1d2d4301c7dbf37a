/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A pool in DRAM. The core reaches the system only through port.h, which the driver
 * and user/ each supply.
 *
 * The caller runs one at a time of the calls that create, delete, find, change or check
 * a gUID or a region, or the settings: they share the master journal and the tables.
 * Calls on a region's pages run beside those and each other, as far as said below.
 */
#ifndef PVM_POOL_H
#define PVM_POOL_H

#include "journal.h"
#include "zones.h"

struct pvm_access {
	u64 quota;
	u32 uid;
	u32 gid;
	u16 mode;
};

/* A user: the owner of gUIDs, or the maker of NOPERSIST regions. */
struct pvm_account {
	struct pvm_account *next; /* by @uid */
	struct pvm_spin lock; /* guards changes to @held; no other comes after it */
	u32 uid;
	u64 limit; /* in bytes, or PVMEM_NO_OWN_LIMIT */
	u64 held[PVM_ZONES];
};

/* What the NVDIMMs say of the last time that they lost power. */
struct pvm_shutdown {
	u64 count; /* of unsafe shutdowns, ever */
	bool flush_failed; /* the latest writes may be lost */
	bool save_failed; /* any may be */
};

/* A gUID: an nvproc and its journal. */
struct pvm_proc {
	/* Guards the journal, @account, @pages, and changes to the regions' extents and lengths. */
	struct pvm_mutex lock;
	struct pvm_journal journal;
	u8 guid[PVMEM_GUID_LEN];
	char name[PVMEM_NAME_LEN]; /* empty if its label was damaged */
	struct pvm_access access;
	struct pvm_account *account;
	u64 pages;
	u32 regions;
	u16 state; /* 0 if the slot is unused */
	bool quarantined;
	/* Another gUID claims some of its pages, so deleting it frees none until the next load. */
	bool entangled;
	/* Quarantined extents that fit no region: first page to count. */
	struct pvm_map disputed;
};

/* An nvma, or with no @proc a NOPERSIST region. */
struct pvm_region {
	struct pvm_pool *pool;
	struct pvm_proc *proc;
	struct pvm_mutex volatile_lock; /* stands in for the gUID's */
	struct pvm_account *volatile_account; /* likewise */
	struct pvm_map extents; /* by last index, so that one search finds a page or the next */
	u64 vmaid;
	u64 length;
	u64 pages;
	u16 slot;
	u16 state;
	bool suspect; /* an unsafe shutdown may have lost some of its writes */
	void *user; /* the caller's; while it is set, deletion keeps the pages */
};

struct pvm_extent {
	u64 index; /* in the region */
	u64 page; /* in the pool */
	u64 count;
};

/* How far the extents that a scan has seen reach, and whose reaches that far. */
struct pvm_frontier {
	u64 page;
	struct pvm_proc *proc;
};

struct pvm_pool {
	u8 *base;
	struct pvm_super super; /* a copy, in case the medium loses it */
	u64 pages;
	u64 first_data_page;
	u32 max_procs;
	u32 max_regions;
	bool only_read; /* it has no @zones and no @accounts, so nothing may change it */

	struct pvm_nvjournal *nvjournals;
	struct pvm_nvproc *nvprocs;
	struct pvm_nvma *nvmas;
	struct pvm_nvpage *nvpages;
	struct pvm_owner *owners;

	struct pvm_journal master;
	struct pvm_zones zones;
	struct pvm_proc *procs;
	struct pvm_region **regions;
	/* Fills the slots of @regions that damage makes unsafe to reuse. */
	struct pvm_region withheld;
	struct pvm_account *accounts;
	struct pvm_account *everyone; /* holds nothing, and has the limit of those with none */
	u32 strays;
	u32 rollbacks;
	u64 shutdown_count;
	u32 unsafe_shutdowns;
};

#define pvm_for_each_region(pool, owner, region, from)            \
	for (region = pvm_region_next(pool, owner, from); region; \
	     region = pvm_region_next(pool, owner, region->slot + 1))

#define pvm_for_each_extent(region, extent, from)           \
	for ((extent)->index = (from), (extent)->count = 0; \
	     pvm_extent_from(region, (extent)->index + (extent)->count, extent);)

static inline u64 pvm_pages_for(u64 bytes)
{
	return (bytes + PVM_PAGE_SIZE - 1) >> PVM_PAGE_SHIFT;
}

static inline u8 *pvm_page_address(const struct pvm_pool *pool, u64 page)
{
	return pool->base + (page << PVM_PAGE_SHIFT);
}

static inline const struct pvm_super *pvm_super_of(const struct pvm_pool *pool)
{
	return (const struct pvm_super *)pool->base;
}

static inline enum pvm_zone pvm_zone_of(const struct pvm_region *region)
{
	return region->proc ? PVM_PERSISTENT : PVM_CAPACITY;
}

static inline struct pvm_account *pvm_payer_of(const struct pvm_region *region)
{
	return region->proc ? READ_ONCE(region->proc->account) : region->volatile_account;
}

static inline bool pvm_is_lost(const struct pvm_region *region, const struct pvm_extent *extent,
			       u64 index)
{
	return pvm_any_bad(&region->pool->zones, extent->page + (index - extent->index), 1);
}

/*
 * The port's: these pages have left @region, durably. It calls pvm_zone_free() once
 * nothing else refers to them.
 */
void pvm_release_pages(struct pvm_region *region, u64 page, u64 count);

/* super.c */
bool pvm_has_magic(const u8 *base);
bool pvm_is_reused(const u8 *base);
void pvm_lay_out(struct pvm_pool *pool, u8 *base, u64 pages);
bool pvm_limits_are_valid(const struct pvmem_zones *limits);
void pvm_format(struct pvm_pool *pool, const u8 *uuid, const struct pvmem_zones *limits);
int pvm_super_verify(const struct pvm_pool *pool);
void pvm_upgrade_version(struct pvm_pool *pool);
void pvm_upgrade_seal(struct pvm_pool *pool);
int pvm_settings_read(const struct pvm_pool *pool, struct pvmem_zones *limits);
void pvm_settings_write(struct pvm_pool *pool, const struct pvmem_zones *limits);

/* load.c and scan.c */
int pvm_recover(struct pvm_pool *pool, struct pvm_frontier *frontier);
int pvm_load(struct pvm_pool *pool, u8 *base, u64 pages);
void pvm_unload(struct pvm_pool *pool);
int pvm_scan_begin(struct pvm_pool *pool, struct pvm_frontier *frontier);
void pvm_scan_pages(struct pvm_pool *pool, struct pvm_frontier *frontier, u64 first, u64 end);
void pvm_scan_end(struct pvm_pool *pool, const struct pvm_frontier *frontier);
void pvm_sweep(struct pvm_pool *pool);

/* run.c */
void pvm_write_run(struct pvm_pool *pool, u32 flags);
u32 pvm_last_run(const struct pvm_pool *pool);
bool pvm_start(struct pvm_pool *pool, const struct pvm_shutdown *shutdown);
void pvm_stop(struct pvm_pool *pool);

/* rewrite.c */
void pvm_rewrite(struct pvm_pool *pool, u64 from, u64 to);

/* wipe.c: these run beside any other call */
void pvm_wipe(struct pvm_pool *pool, u64 first, u64 end);
void pvm_spare_wipe(struct pvm_pool *pool, u64 first, u64 end);
bool pvm_chunk_is_blank(struct pvm_pool *pool, u64 page);

/* retired.c */
bool pvm_retired_at(const struct pvm_pool *pool, u32 slot, u64 *first, u64 *end);
void pvm_retired_format(struct pvm_pool *pool);
void pvm_retired_load(struct pvm_pool *pool);
int pvm_retired_add(struct pvm_pool *pool, u64 first, u64 end);
bool pvm_next_lost(struct pvm_region *region, u64 *index);

/* account.c. The last four run beside any other call. */
struct pvm_account *pvm_account_of(struct pvm_pool *pool, u32 uid);
int pvm_accounts_load(struct pvm_pool *pool);
void pvm_accounts_unload(struct pvm_pool *pool);
int pvm_set_limit(struct pvm_pool *pool, u32 uid, u64 bytes);
int pvm_account_admit(struct pvm_pool *pool, const struct pvm_account *account, bool guid);
u64 pvm_limit_of(const struct pvm_pool *pool, const struct pvm_account *account);
bool pvm_account_allows(struct pvm_pool *pool, const struct pvm_account *account,
			enum pvm_zone zone, u64 more);
bool pvm_account_charge(struct pvm_pool *pool, struct pvm_account *account, enum pvm_zone zone,
			u64 count);
void pvm_account_add(struct pvm_account *account, enum pvm_zone zone, s64 count);

/* records.c */
void pvm_put_nvproc(struct pvm_tx *tx, struct pvm_pool *pool, const struct pvm_proc *proc);
void pvm_put_label(struct pvm_tx *tx, const struct pvm_proc *proc);
void pvm_put_nvma(struct pvm_tx *tx, const struct pvm_region *region);
void pvm_put_extent(struct pvm_tx *tx, const struct pvm_region *region,
		    const struct pvm_extent *extent);
void pvm_clear_extent(struct pvm_tx *tx, struct pvm_pool *pool, u64 page);
int pvm_check_pool(struct pvm_pool *pool);
int pvm_check_proc(struct pvm_pool *pool, struct pvm_proc *proc);

/* proc.c */
struct pvm_proc *pvm_proc_find(struct pvm_pool *pool, const u8 *guid);
int pvm_proc_create(struct pvm_pool *pool, const u8 *guid, const char *name,
		    const struct pvm_access *access, struct pvm_proc **created);
int pvm_proc_set_access(struct pvm_pool *pool, struct pvm_proc *proc,
			const struct pvm_access *access);
void pvm_proc_delete(struct pvm_pool *pool, struct pvm_proc *proc);
void pvm_proc_reap(struct pvm_pool *pool, struct pvm_proc *proc);

/* region.c */
struct pvm_region *pvm_region_new(struct pvm_pool *pool, struct pvm_proc *proc, u64 length);
struct pvm_region *pvm_region_volatile(struct pvm_pool *pool, u32 uid, u64 length);
void pvm_region_forget(struct pvm_region *region);
struct pvm_region *pvm_region_next(struct pvm_pool *pool, const struct pvm_proc *proc, u64 slot);
struct pvm_region *pvm_region_find(struct pvm_pool *pool, const struct pvm_proc *proc, u64 vmaid);
int pvm_region_create(struct pvm_pool *pool, struct pvm_proc *proc, u64 vmaid, u64 length,
		      struct pvm_region **created);
bool pvm_region_is_named(const struct pvm_region *region);
void pvm_region_set_suspect(struct pvm_region *region, bool suspect);
void pvm_region_delete(struct pvm_region *region);
void pvm_region_destroy(struct pvm_region *region);
void pvm_region_release(struct pvm_region *region);

/*
 * extent.c. A punch, a resize or a move needs the region to itself. Filling needs that only
 * of the chunk, and an extent that is found during a fill of its chunk may not be durable yet.
 */
void pvm_extent_insert(struct pvm_region *region, const struct pvm_extent *extent);
bool pvm_extent_from(struct pvm_region *region, u64 index, struct pvm_extent *extent);
bool pvm_extent_at(struct pvm_region *region, u64 index, struct pvm_extent *extent);
int pvm_fill(struct pvm_region *region, u64 index, unsigned int order, struct pvm_extent *extent);
u64 pvm_holes_in(struct pvm_region *region, u64 first, u64 end);
int pvm_room_for(struct pvm_region *region, u64 first, u64 end);
int pvm_reserve(struct pvm_region *region, u64 first, u64 end);
void pvm_free_pages(struct pvm_region *region, u64 first, u64 end);
int pvm_move_below(struct pvm_region *region, const struct pvm_extent *extent, u64 end);
void pvm_punch(struct pvm_region *region, u64 from, u64 to);
void pvm_resize(struct pvm_region *region, u64 length);

#endif
