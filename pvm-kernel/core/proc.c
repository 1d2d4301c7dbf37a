// SPDX-License-Identifier: GPL-2.0
/* gUIDs. They come and go through the master journal, since their own may be damaged. */
#include "pool.h"

struct pvm_proc *pvm_proc_find(struct pvm_pool *pool, const u8 *guid)
{
	struct pvm_proc *proc, *found = NULL;

	/* Damage can bring back the name of a deleted gUID, which must not hide its successor. */
	for (proc = pool->procs; proc < pool->procs + pool->max_procs; proc++) {
		if (proc->state != PVM_LIVE || memcmp(proc->guid, guid, sizeof(proc->guid)))
			continue;
		if (!proc->quarantined)
			return proc;
		found = proc;
	}
	return found;
}

/* @name has PVMEM_NAME_LEN bytes. */
int pvm_proc_create(struct pvm_pool *pool, const u8 *guid, const char *name,
		    const struct pvm_access *access, struct pvm_proc **created)
{
	struct pvm_account *account = pvm_account_of(pool, access->uid);
	int err = account ? pvm_account_admit(pool, account, true) : -ENOMEM;
	struct pvm_proc *proc = pool->procs;
	struct pvm_tx tx;

	if (err)
		return err;
	while (proc->state)
		proc++;
	proc->account = account;
	memcpy(proc->guid, guid, sizeof(proc->guid));
	proc->access = *access;
	proc->state = PVM_LIVE;
	memcpy(proc->name, name, strnlen(name, sizeof(proc->name) - 1));

	pvm_tx_begin(&tx, &pool->master);
	pvm_put_nvproc(&tx, pool, proc);
	pvm_put_label(&tx, proc);
	pvm_tx_commit(&tx);
	*created = proc;
	return 0;
}

/* A new owner is charged for the gUID's pages, whatever that user's limit. */
int pvm_proc_set_access(struct pvm_pool *pool, struct pvm_proc *proc,
			const struct pvm_access *access)
{
	struct pvm_account *account = pvm_account_of(pool, access->uid);
	struct pvm_tx tx;

	if (!account)
		return -ENOMEM;
	pvm_mutex_lock(&proc->lock);
	pvm_account_add(proc->account, PVM_PERSISTENT, -(s64)proc->pages);
	pvm_account_add(account, PVM_PERSISTENT, proc->pages);
	WRITE_ONCE(proc->account, account);
	proc->access = *access;
	pvm_tx_begin(&tx, &proc->journal);
	pvm_put_nvproc(&tx, pool, proc);
	pvm_tx_commit(&tx);
	pvm_mutex_unlock(&proc->lock);
	return 0;
}

static void purge_extent(struct pvm_pool *pool, struct pvm_proc *proc, u64 page, u64 count)
{
	struct pvm_tx tx;

	pvm_tx_begin(&tx, &pool->master);
	pvm_clear_extent(&tx, pool, page);
	pvm_tx_commit(&tx);
	if (!proc->entangled)
		pvm_zone_free(&pool->zones, PVM_PERSISTENT, page, count);
	pvm_yield();
}

/* Removes all that a quarantined gUID holds. None of it has been mapped since the load. */
static void purge(struct pvm_pool *pool, struct pvm_proc *proc)
{
	struct pvm_region *region;
	struct pvm_extent extent;
	struct pvm_tx tx;
	u64 page, count;

	for (page = 0; pvm_map_from(&proc->disputed, &page, &count); page++)
		purge_extent(pool, proc, page, count);
	pvm_map_clear(&proc->disputed);

	while ((region = pvm_region_next(pool, proc, 0))) {
		pvm_for_each_extent(region, &extent, 0)
			purge_extent(pool, proc, extent.page, extent.count);
		pvm_tx_begin(&tx, &pool->master);
		pvm_tx_clear(&tx, &pool->nvmas[region->slot], sizeof(*pool->nvmas));
		pvm_tx_commit(&tx);
		pvm_region_forget(region);
	}
	pvm_account_add(proc->account, PVM_PERSISTENT, -(s64)proc->pages);
	proc->regions = 0;
	proc->pages = 0;
}

/* Removes whatever of a gUID is deleted and has no user. */
void pvm_proc_reap(struct pvm_pool *pool, struct pvm_proc *proc)
{
	struct pvm_region *region;
	struct pvm_tx tx;
	u64 slot = 0;

	if (proc->quarantined && proc->state != PVM_DELETED)
		return;
	if (proc->quarantined)
		purge(pool, proc);
	while ((region = pvm_region_next(pool, proc, slot))) {
		slot = region->slot + 1;
		if (!region->user && !pvm_region_is_named(region))
			pvm_region_destroy(region);
	}
	if (proc->state != PVM_DELETED || proc->regions)
		return;

	pvm_tx_begin(&tx, &pool->master);
	pvm_tx_clear(&tx, &pool->nvprocs[proc - pool->procs], sizeof(*pool->nvprocs));
	pvm_tx_clear(&tx, &proc->journal.nv->label, sizeof(struct pvm_label));
	pvm_tx_reset_journal(&tx, &proc->journal);
	pvm_tx_commit(&tx);
	memset(proc->name, 0, sizeof(proc->name));
	proc->state = 0;
	proc->quarantined = false;
	proc->entangled = false;
}

void pvm_proc_delete(struct pvm_pool *pool, struct pvm_proc *proc)
{
	struct pvm_tx tx;

	proc->state = PVM_DELETED;
	pvm_tx_begin(&tx, &pool->master);
	pvm_put_nvproc(&tx, pool, proc);
	pvm_tx_commit(&tx);
	pvm_proc_reap(pool, proc);
}
