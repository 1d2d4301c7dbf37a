// SPDX-License-Identifier: GPL-2.0
/* Recovery: undo what was unfinished, read the tables, and finish what was committed. */
#include "pool.h"

static u64 offset_of(const struct pvm_pool *pool, const void *home)
{
	return (const u8 *)home - pool->base;
}

static int undo(struct pvm_pool *pool, struct pvm_journal *journal, u64 first)
{
	int found = pvm_journal_undo(journal, first, pool->first_data_page << PVM_PAGE_SHIFT);

	if (found < 0)
		return found;
	pool->rollbacks += found;
	return 0;
}

/* The master journal goes first: the settings, and the other journals' heads, are in its care. */
static int open_master(struct pvm_pool *pool, struct pvmem_zones *limits)
{
	struct pvm_nvjournal *nv = (struct pvm_nvjournal *)(pool->base + PVM_MASTER_AT);
	int err = pvm_super_verify(pool);

	if (err)
		return err;
	if (!pvm_journal_open(&pool->master, pool->base, nv))
		return -EUCLEAN;
	return undo(pool, &pool->master, PVM_SETTINGS_AT) ?: pvm_settings_read(pool, limits);
}

static void roll_back(struct pvm_pool *pool)
{
	struct pvm_proc *proc, *end = pool->procs + pool->max_procs;

	for (proc = pool->procs; proc < end; proc++) {
		struct pvm_journal *journal = &proc->journal;

		if (pvm_journal_open(journal, pool->base, &pool->nvjournals[proc - pool->procs]) &&
		    undo(pool, journal, offset_of(pool, pool->nvprocs)))
			journal->sequence = 0;
	}
	pvm_upgrade_version(pool);
	pvm_nv_fence(PVM_FENCE_UNDONE);

	/* Even an idle journal may hold part of an entry, which must never be completed. */
	pvm_journal_advance(&pool->master);
	for (proc = pool->procs; proc < end; proc++)
		if (proc->journal.sequence)
			pvm_journal_advance(&proc->journal);
	pvm_upgrade_seal(pool);
	pvm_nv_fence(PVM_FENCE_RECOVERED);
}

static bool has_quarantine(const struct pvm_pool *pool)
{
	u32 i;

	for (i = 0; i < pool->max_procs; i++)
		if (pool->procs[i].quarantined)
			return true;
	return false;
}

static void roll_forward(struct pvm_pool *pool)
{
	u32 i;

	for (i = 0; i < pool->max_regions; i++) {
		struct pvm_region *region = pool->regions[i];

		if (!region || !region->proc || region->proc->quarantined)
			continue;
		if (pvm_region_is_named(region))
			pvm_free_pages(region, pvm_pages_for(region->length),
				       pvm_pages_for(PVM_MAX_LENGTH));
		else
			pvm_region_destroy(region);
	}
	for (i = 0; i < pool->max_procs; i++)
		if (pool->procs[i].state == PVM_DELETED)
			pvm_proc_reap(pool, &pool->procs[i]);
	/* A stray record may be the remains of a quarantined gUID, so it stays while any does. */
	if (pool->strays && !has_quarantine(pool))
		pvm_sweep(pool);
}

static int allocate(struct pvm_pool *pool, const struct pvmem_zones *limits)
{
	u32 i;

	pool->procs = pvm_alloc(pool->max_procs * sizeof(*pool->procs));
	if (!pool->procs)
		return -ENOMEM;
	for (i = 0; i < pool->max_procs; i++) {
		pvm_mutex_init(&pool->procs[i].lock);
		pvm_map_init(&pool->procs[i].disputed);
	}
	pool->regions = pvm_alloc(pool->max_regions * sizeof(*pool->regions));
	if (!pool->regions)
		return -ENOMEM;
	if (pool->only_read)
		return 0;
	if (pvm_zones_init(&pool->zones, pool->pages, pool->pages - pool->first_data_page))
		return -ENOMEM;
	pvm_zones_set_limits(&pool->zones, limits);
	return 0;
}

/* Undoes the journals of a pool that is laid out, and begins its scan. It fails as pvm_load(). */
int pvm_recover(struct pvm_pool *pool, struct pvm_frontier *frontier)
{
	struct pvmem_zones limits;
	int err = open_master(pool, &limits) ?: allocate(pool, &limits);

	if (err)
		return err;
	roll_back(pool);
	pool->super = *pvm_super_of(pool);
	return pvm_scan_begin(pool, frontier);
}

/*
 * -ENOMEDIUM: there is no pool. -EUCLEAN: its superblock is damaged. -EPROTONOSUPPORT: it
 * is too new. -EMEDIUMTYPE: it has another size. After a failure the pool is laid out, and
 * holds no memory.
 */
int pvm_load(struct pvm_pool *pool, u8 *base, u64 pages)
{
	struct pvm_frontier frontier;
	int err;

	pvm_lay_out(pool, base, pages);
	err = pvm_recover(pool, &frontier);
	if (err)
		goto unload;
	pvm_scan_pages(pool, &frontier, 0, pages);
	pvm_scan_end(pool, &frontier);
	err = pvm_accounts_load(pool);
	if (err)
		goto unload;
	pvm_retired_load(pool);
	/* Damage can make a page free that was in use at the stop. */
	if (pvm_last_run(pool) & PVM_RUN_WIPED && !pool->strays && !has_quarantine(pool))
		pvm_spare_wipe(pool, 0, pool->pages);
	roll_forward(pool);
	return 0;

unload:
	pvm_unload(pool);
	return err;
}

/* There is nothing to write: every call left the medium up to date. */
void pvm_unload(struct pvm_pool *pool)
{
	u32 i;

	for (i = 0; pool->regions && i < pool->max_regions; i++)
		if (pool->regions[i] && pool->regions[i] != &pool->withheld)
			pvm_region_forget(pool->regions[i]);
	for (i = 0; pool->procs && i < pool->max_procs; i++)
		pvm_map_clear(&pool->procs[i].disputed);
	pvm_accounts_unload(pool);
	pvm_zones_destroy(&pool->zones);
	pvm_free(pool->regions);
	pvm_free(pool->procs);
	pool->regions = NULL;
	pool->procs = NULL;
}
