// SPDX-License-Identifier: GPL-2.0
/* Writing records again from DRAM, after the medium has lost them under a loaded pool. */
#include "pool.h"

struct span {
	const u8 *from;
	const u8 *to;
};

static bool is_in(const struct span *lost, const void *home, size_t length)
{
	return (const u8 *)home < lost->to && (const u8 *)home + length > lost->from;
}

/* Every transaction needs its journal's head, so that is written by itself. */
static void rewrite_head(const struct span *lost, struct pvm_journal *journal)
{
	if (!journal->sequence || !is_in(lost, journal->nv, sizeof(*journal->nv)))
		return;
	pvm_journal_advance(journal);
	pvm_nv_fence(PVM_FENCE_COMMITTED);
}

static void rewrite_first_pages(struct pvm_pool *pool, const struct span *lost)
{
	struct pvmem_zones limits = pool->zones.limits;
	const struct pvm_account *account;
	u64 first, end;

	if (!is_in(lost, pool->base, PVM_TABLES_AT))
		return;
	pvm_nv_write(pool->base, &pool->super, sizeof(pool->super));
	rewrite_head(lost, &pool->master);
	pvm_settings_write(pool, &limits);
	pvm_write_run(pool, 0);
	for (account = pool->accounts; account; account = account->next)
		if (account->limit != PVMEM_NO_OWN_LIMIT)
			pvm_set_limit(pool, account->uid, account->limit);
	for (end = 0; (first = pvm_bits_next(&pool->zones.bad, end, pool->pages)) < pool->pages;) {
		for (end = first + 1; end < pool->pages && pvm_any_bad(&pool->zones, end, 1);)
			end++;
		pvm_retired_add(pool, first, end);
		pvm_yield();
	}
}

static void rewrite_proc(struct pvm_pool *pool, const struct span *lost, struct pvm_proc *proc)
{
	struct pvm_tx tx;

	rewrite_head(lost, &proc->journal);
	if (!proc->state)
		return;
	pvm_tx_begin(&tx, &pool->master);
	if (is_in(lost, &pool->nvprocs[proc - pool->procs], sizeof(*pool->nvprocs)))
		pvm_put_nvproc(&tx, pool, proc);
	if (is_in(lost, proc->journal.nv, sizeof(*proc->journal.nv)))
		pvm_put_label(&tx, proc);
	if (tx.count)
		pvm_tx_commit(&tx);
}

static void rewrite_region(const struct span *lost, struct pvm_region *region)
{
	struct pvm_pool *pool = region->pool;
	struct pvm_extent extent;
	struct pvm_tx tx;

	if (is_in(lost, &pool->nvmas[region->slot], sizeof(*pool->nvmas))) {
		pvm_tx_begin(&tx, &region->proc->journal);
		pvm_put_nvma(&tx, region);
		pvm_tx_commit(&tx);
	}
	pvm_for_each_extent(region, &extent, 0) {
		if (is_in(lost, &pool->nvpages[extent.page], sizeof(*pool->nvpages)) ||
		    is_in(lost, &pool->owners[extent.page], sizeof(*pool->owners))) {
			pvm_tx_begin(&tx, &region->proc->journal);
			pvm_put_extent(&tx, region, &extent);
			pvm_tx_commit(&tx);
		}
		pvm_yield();
	}
}

/*
 * Some of the bytes [@from, @to) of the metadata have been zeroed. A transaction that ran
 * beside that has ended once its gUID's lock is had. A quarantined gUID is left as it is.
 */
void pvm_rewrite(struct pvm_pool *pool, u64 from, u64 to)
{
	const struct span lost = { pool->base + from, pool->base + to };
	struct pvm_proc *proc;
	u32 i;

	rewrite_first_pages(pool, &lost);
	for (proc = pool->procs; proc < pool->procs + pool->max_procs; proc++) {
		pvm_mutex_lock(&proc->lock);
		if (!proc->quarantined)
			rewrite_proc(pool, &lost, proc);
		pvm_mutex_unlock(&proc->lock);
	}
	for (i = 0; i < pool->max_regions; i++) {
		proc = pool->regions[i] ? pool->regions[i]->proc : NULL;
		if (!proc || proc->quarantined)
			continue;
		pvm_mutex_lock(&proc->lock);
		rewrite_region(&lost, pool->regions[i]);
		pvm_mutex_unlock(&proc->lock);
	}
}
