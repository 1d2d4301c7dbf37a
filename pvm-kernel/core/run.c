// SPDX-License-Identifier: GPL-2.0
/* How the last binding ended, and what this one must make of it. */
#include "pool.h"

static struct pvm_run *run_of(const struct pvm_pool *pool)
{
	return (struct pvm_run *)(pool->base + PVM_RUN_AT);
}

void pvm_write_run(struct pvm_pool *pool, u32 flags)
{
	struct pvm_run record = {
		.shutdown_count = cpu_to_le64(pool->shutdown_count),
		.unsafe_shutdowns = cpu_to_le32(pool->unsafe_shutdowns),
		.flags = cpu_to_le32(flags),
	};
	struct pvm_tx tx;

	pvm_tx_begin(&tx, &pool->master);
	pvm_tx_put(&tx, run_of(pool), &record, sizeof(record));
	pvm_tx_commit(&tx);
}

/* The flags of the last binding's record. */
u32 pvm_last_run(const struct pvm_pool *pool)
{
	const struct pvm_run *nv = run_of(pool);

	return pvm_inspect(pool->base, nv, sizeof(*nv)) == PVM_SOUND ? le32_to_cpu(nv->flags) : 0;
}

/*
 * Begins the use of a loaded pool, and returns whether its last shutdown was unsafe. The
 * regions are marked before the new count is stored, so a crash only repeats the marking.
 */
bool pvm_start(struct pvm_pool *pool, const struct pvm_shutdown *shutdown)
{
	const struct pvm_run *nv = run_of(pool);
	enum pvm_verdict verdict = pvm_inspect(pool->base, nv, sizeof(*nv));
	bool failed = shutdown->flush_failed, unsafe;
	u32 i;

	if (verdict == PVM_SOUND) {
		pool->unsafe_shutdowns = le32_to_cpu(nv->unsafe_shutdowns);
		failed |= shutdown->count != le64_to_cpu(nv->shutdown_count);
	} else if (verdict == PVM_DAMAGED) {
		failed |= shutdown->count != 0;
	}
	/* A pool that was stopped had nothing on its way to the medium. */
	unsafe = shutdown->save_failed || (failed && !(pvm_last_run(pool) & PVM_RUN_STOPPED));

	for (i = 0; unsafe && i < pool->max_regions; i++) {
		struct pvm_region *region = pool->regions[i];

		if (region && region->proc && !region->proc->quarantined)
			pvm_region_set_suspect(region, true);
		pvm_yield();
	}
	pool->unsafe_shutdowns += unsafe;
	pool->shutdown_count = shutdown->count;
	pvm_write_run(pool, 0);
	return unsafe;
}

/* Nothing is written to a region after this, and nothing is allocated. */
void pvm_stop(struct pvm_pool *pool)
{
	u64 held[PVM_ZONES];
	bool wiped;
	u32 i;

	pvm_zones_count(&pool->zones, held);
	/* Any that remain are an entangled gUID's, which the next load finds free. */
	for (i = 0; i < pool->max_procs; i++)
		held[PVM_PERSISTENT] -= pool->procs[i].pages;
	wiped = !(held[PVM_PERSISTENT] | held[PVM_CAPACITY] | held[PVM_SWAP] | held[PVM_LENT] |
		  held[PVM_DRAINING] | READ_ONCE(pool->zones.stale.count));
	pvm_write_run(pool, PVM_RUN_STOPPED | (wiped ? PVM_RUN_WIPED : 0));
}
