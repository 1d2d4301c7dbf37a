// SPDX-License-Identifier: GPL-2.0
/* The records that replicate what DRAM holds: writing them, and checking that they still do. */
#include "pool.h"

static struct pvm_nvproc nvproc_for(const struct pvm_proc *proc)
{
	struct pvm_nvproc record = {
		.quota = cpu_to_le64(proc->access.quota),
		.uid = cpu_to_le32(proc->access.uid),
		.gid = cpu_to_le32(proc->access.gid),
		.regions = cpu_to_le32(proc->regions),
		.mode = cpu_to_le16(proc->access.mode),
		.state = cpu_to_le16(proc->state),
	};

	memcpy(record.guid, proc->guid, sizeof(record.guid));
	return record;
}

static struct pvm_nvma nvma_for(const struct pvm_region *region)
{
	return (struct pvm_nvma){
		.vmaid = cpu_to_le64(region->vmaid),
		.length = cpu_to_le64(region->length),
		.pages = cpu_to_le64(region->pages),
		.proc = cpu_to_le16(region->proc - region->pool->procs),
		.state = cpu_to_le16(region->state | (region->suspect ? PVM_SUSPECT : 0)),
	};
}

static struct pvm_nvpage nvpage_for(const struct pvm_region *region,
				    const struct pvm_extent *extent)
{
	return (struct pvm_nvpage){
		.index = cpu_to_le64(extent->index),
		.count = cpu_to_le16(extent->count),
		.nvma = cpu_to_le16(region->slot),
	};
}

static struct pvm_owner owner_for(const struct pvm_region *region, const struct pvm_extent *extent)
{
	return (struct pvm_owner){
		.proc = cpu_to_le16(region->proc - region->pool->procs),
		.count = cpu_to_le16(extent->count),
	};
}

void pvm_put_nvproc(struct pvm_tx *tx, struct pvm_pool *pool, const struct pvm_proc *proc)
{
	struct pvm_nvproc record = nvproc_for(proc);

	pvm_tx_put(tx, &pool->nvprocs[proc - pool->procs], &record, sizeof(record));
}

void pvm_put_label(struct pvm_tx *tx, const struct pvm_proc *proc)
{
	struct pvm_label record = {};

	memcpy(record.guid, proc->guid, sizeof(record.guid));
	memcpy(record.name, proc->name, sizeof(record.name));
	pvm_tx_put(tx, &proc->journal.nv->label, &record, sizeof(record));
}

void pvm_put_nvma(struct pvm_tx *tx, const struct pvm_region *region)
{
	struct pvm_nvma record = nvma_for(region);

	pvm_tx_put(tx, &region->pool->nvmas[region->slot], &record, sizeof(record));
}

void pvm_put_extent(struct pvm_tx *tx, const struct pvm_region *region,
		    const struct pvm_extent *extent)
{
	struct pvm_nvpage nvpage = nvpage_for(region, extent);
	struct pvm_owner owner = owner_for(region, extent);

	pvm_tx_put(tx, &region->pool->nvpages[extent->page], &nvpage, sizeof(nvpage));
	pvm_tx_put(tx, &region->pool->owners[extent->page], &owner, sizeof(owner));
}

void pvm_clear_extent(struct pvm_tx *tx, struct pvm_pool *pool, u64 page)
{
	pvm_tx_clear(tx, &pool->nvpages[page], sizeof(*pool->nvpages));
	pvm_tx_clear(tx, &pool->owners[page], sizeof(*pool->owners));
}

static bool holds(const struct pvm_pool *pool, const void *home, void *record, size_t length)
{
	pvm_seal(pool->base, home, record, length);
	return !memcmp(home, record, length);
}

static bool region_is_sound(struct pvm_pool *pool, struct pvm_region *region)
{
	struct pvm_nvma nvma = nvma_for(region);
	struct pvm_extent extent;

	pvm_for_each_extent(region, &extent, 0) {
		struct pvm_nvpage nvpage = nvpage_for(region, &extent);
		struct pvm_owner owner = owner_for(region, &extent);

		if (!holds(pool, &pool->nvpages[extent.page], &nvpage, sizeof(nvpage)) ||
		    !holds(pool, &pool->owners[extent.page], &owner, sizeof(owner)))
			return false;
		pvm_yield();
	}
	return holds(pool, &pool->nvmas[region->slot], &nvma, sizeof(nvma));
}

int pvm_check_proc(struct pvm_pool *pool, struct pvm_proc *proc)
{
	const struct pvm_label *label = &proc->journal.nv->label;
	const struct pvm_nvproc *home = &pool->nvprocs[proc - pool->procs];
	struct pvm_nvproc nvproc = nvproc_for(proc);
	struct pvm_region *region;
	bool sound;

	/* A later module may have used them. The checksum still covers them. */
	memcpy(nvproc.reserved, home->reserved, sizeof(nvproc.reserved));
	pvm_mutex_lock(&proc->lock);
	sound = !proc->quarantined && pvm_journal_is_sound(&proc->journal) &&
		pvm_inspect(pool->base, label, sizeof(*label)) == PVM_SOUND &&
		holds(pool, home, &nvproc, sizeof(nvproc));
	pvm_for_each_region(pool, proc, region, 0)
		sound = sound && region_is_sound(pool, region);
	pvm_mutex_unlock(&proc->lock);
	return sound ? 0 : -EUCLEAN;
}

int pvm_check_pool(struct pvm_pool *pool)
{
	struct pvmem_zones limits;

	if (pvm_super_verify(pool) || pvm_settings_read(pool, &limits))
		return -EUCLEAN;
	return pvm_journal_is_sound(&pool->master) ? 0 : -EUCLEAN;
}
