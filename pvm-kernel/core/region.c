// SPDX-License-Identifier: GPL-2.0
/* The life of a region. Deletion marks it in one step, and frees it in many. */
#include "pool.h"

/* Only in DRAM, which with no @proc is all that a region has. */
struct pvm_region *pvm_region_new(struct pvm_pool *pool, struct pvm_proc *proc, u64 length)
{
	struct pvm_region *region = pvm_alloc(sizeof(*region));

	if (!region)
		return NULL;
	region->pool = pool;
	region->proc = proc;
	region->length = length;
	region->state = PVM_LIVE;
	pvm_mutex_init(&region->volatile_lock);
	pvm_map_init(&region->extents);
	return region;
}

/* A NOPERSIST region, whose pages are charged to @uid. */
struct pvm_region *pvm_region_volatile(struct pvm_pool *pool, u32 uid, u64 length)
{
	struct pvm_account *account = pvm_account_of(pool, uid);
	struct pvm_region *region = account ? pvm_region_new(pool, NULL, length) : NULL;

	if (region)
		region->volatile_account = account;
	return region;
}

/* Frees the DRAM, and leaves the medium and the pages alone. */
void pvm_region_forget(struct pvm_region *region)
{
	if (region->proc)
		region->pool->regions[region->slot] = NULL;
	pvm_map_clear(&region->extents);
	pvm_free(region);
}

/* The first region of @proc at or after @slot, deleted or not. */
struct pvm_region *pvm_region_next(struct pvm_pool *pool, const struct pvm_proc *proc, u64 slot)
{
	for (; slot < pool->max_regions; slot++)
		if (pool->regions[slot] && pool->regions[slot]->proc == proc)
			return pool->regions[slot];
	return NULL;
}

bool pvm_region_is_named(const struct pvm_region *region)
{
	return region->proc && region->proc->state == PVM_LIVE && region->state == PVM_LIVE;
}

struct pvm_region *pvm_region_find(struct pvm_pool *pool, const struct pvm_proc *proc, u64 vmaid)
{
	struct pvm_region *region;

	pvm_for_each_region(pool, proc, region, 0)
		if (region->vmaid == vmaid && pvm_region_is_named(region))
			break;
	return region;
}

int pvm_region_create(struct pvm_pool *pool, struct pvm_proc *proc, u64 vmaid, u64 length,
		      struct pvm_region **created)
{
	int err = pvm_account_admit(pool, proc->account, false);
	struct pvm_region *region;
	struct pvm_tx tx;
	u32 slot = 0;

	if (err)
		return err;
	while (pool->regions[slot])
		if (++slot == pool->max_regions)
			return -ENOSPC;
	region = pvm_region_new(pool, proc, length);
	if (!region)
		return -ENOMEM;
	region->vmaid = vmaid;
	region->slot = slot;
	pool->regions[slot] = region;

	pvm_mutex_lock(&proc->lock);
	proc->regions++;
	pvm_tx_begin(&tx, &proc->journal);
	pvm_put_nvma(&tx, region);
	pvm_put_nvproc(&tx, pool, proc);
	pvm_tx_commit(&tx);
	pvm_mutex_unlock(&proc->lock);
	*created = region;
	return 0;
}

/* For a region that has neither a name nor a user. */
void pvm_region_destroy(struct pvm_region *region)
{
	struct pvm_pool *pool = region->pool;
	struct pvm_proc *proc = region->proc;
	struct pvm_tx tx;

	pvm_free_pages(region, 0, pvm_pages_for(PVM_MAX_LENGTH));
	if (proc) {
		pvm_mutex_lock(&proc->lock);
		proc->regions--;
		pvm_tx_begin(&tx, &proc->journal);
		pvm_tx_clear(&tx, &pool->nvmas[region->slot], sizeof(*pool->nvmas));
		pvm_put_nvproc(&tx, pool, proc);
		pvm_tx_commit(&tx);
		pvm_mutex_unlock(&proc->lock);
	}
	pvm_region_forget(region);
}

void pvm_region_set_suspect(struct pvm_region *region, bool suspect)
{
	struct pvm_proc *proc = region->proc;
	struct pvm_tx tx;

	if (region->suspect == suspect)
		return;
	pvm_mutex_lock(&proc->lock);
	region->suspect = suspect;
	pvm_tx_begin(&tx, &proc->journal);
	pvm_put_nvma(&tx, region);
	pvm_tx_commit(&tx);
	pvm_mutex_unlock(&proc->lock);
}

void pvm_region_delete(struct pvm_region *region)
{
	struct pvm_proc *proc = region->proc;
	struct pvm_tx tx;

	pvm_mutex_lock(&proc->lock);
	region->state = PVM_DELETED;
	pvm_tx_begin(&tx, &proc->journal);
	pvm_put_nvma(&tx, region);
	pvm_tx_commit(&tx);
	pvm_mutex_unlock(&proc->lock);
	pvm_proc_reap(region->pool, proc);
}

/* The user has gone. A region with no name goes too. */
void pvm_region_release(struct pvm_region *region)
{
	region->user = NULL;
	if (!region->proc)
		pvm_region_destroy(region);
	else if (!pvm_region_is_named(region))
		pvm_proc_reap(region->pool, region->proc);
}
