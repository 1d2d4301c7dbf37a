// SPDX-License-Identifier: GPL-2.0
/*
 * Emptying a block that small regions keep from being lent.
 *
 * Pages only ever move to lower blocks, so none moves back and forth. A region that is
 * open is unmapped for a moment, and faults its pages in again at their new place.
 */
#include <linux/memory.h>
#include <linux/sched/signal.h>

#include "pvmem.h"

/* A fuller block costs more to copy than a loan of it is worth. */
#define MOST_USED_SHARE 4

struct compaction {
	struct pvmem *pvmem;
	u64 *movable; /* pages, for each block */
	struct pvmem_block_map *block;
};

static int visit_regions(struct compaction *job,
			 int (*visit)(struct compaction *job, struct pvm_region *region))
{
	struct pvm_pool *pool = &job->pvmem->pool;
	struct pvmem_inode *pi;
	unsigned long id;
	int err = 0;

	for (id = 0; !err && id < pool->max_regions; id++) {
		struct pvm_region *region = pool->regions[id];

		if (region && region->proc && !region->proc->quarantined)
			err = visit(job, region);
	}
	xa_for_each(&job->pvmem->inodes, id, pi)
		if (!err && !pi->region->proc)
			err = visit(job, pi->region);
	return err;
}

/* An open region may change meanwhile, which at worst makes this a poor guess. */
static int count_pages(struct compaction *job, struct pvm_region *region)
{
	struct pvm_extent extent;

	pvm_for_each_extent(region, &extent, 0) {
		job->movable[pvmem_block_of(job->pvmem, extent.page) - job->pvmem->blocks] +=
			extent.count;
		cond_resched();
	}
	return 0;
}

static bool is_inside(const struct compaction *job, const struct pvm_extent *extent)
{
	return extent->page - job->block->page < job->block->count;
}

/* It is unmapped. I/O that holds a page, even of a closed region, would use the old frame. */
static int move_extent(struct compaction *job, struct pvm_region *region,
		       const struct pvm_extent *extent)
{
	if (!pvmem_run_is_idle(job->pvmem, extent->page, extent->count))
		return -EBUSY;
	return pvm_move_below(region, extent, job->block->page);
}

static int move_open_extent(struct compaction *job, struct pvmem_inode *pi, u64 index)
{
	struct pvm_extent extent;
	int err = 0;

	down_write(&pi->sem);
	if (pvm_extent_at(pi->region, index, &extent) && is_inside(job, &extent)) {
		pvmem_unmap(pi, PFN_PHYS(extent.index), PFN_PHYS(extent.count), false);
		err = move_extent(job, pi->region, &extent);
	}
	up_write(&pi->sem);
	return err;
}

static int move_pages(struct compaction *job, struct pvm_region *region)
{
	struct pvm_extent extent;
	int err = 0;

	pvm_for_each_extent(region, &extent, 0) {
		if (fatal_signal_pending(current))
			return -EINTR;
		if (is_inside(job, &extent) && region->user)
			err = move_open_extent(job, region->user, extent.index);
		else if (is_inside(job, &extent))
			err = move_extent(job, region, &extent);
		if (err)
			break;
		cond_resched();
	}
	return err;
}

static int empty_if_sparse(struct compaction *job, u32 index, u64 free_below)
{
	struct pvmem_block_map *block = &job->pvmem->blocks[index];
	struct pvm_zones *zones = &job->pvmem->pool.zones;
	u64 used = block->count - pvm_zones_free_in(zones, block->page, block->count);
	int err;

	if (!pvmem_can_lend(job->pvmem, block) || used > block->count / MOST_USED_SHARE ||
	    used > free_below)
		return -EBUSY;
	if (!job->movable) {
		job->movable = kvcalloc(job->pvmem->block_count, sizeof(u64), GFP_KERNEL);
		if (!job->movable)
			return -ENOMEM;
		visit_regions(job, count_pages);
	}
	/* The rest is the swap buffer's, draining, or quarantined. */
	if (job->movable[index] < used)
		return -EBUSY;
	job->block = block;
	err = visit_regions(job, move_pages);
	return err && err != -EINTR ? -EBUSY : err;
}

/* Under pvmem.lend_lock. Empties the highest block that it can, or else it is -EBUSY. */
int pvmem_compact(struct pvmem *pvmem, u32 *index)
{
	struct pvm_zones *zones = &pvmem->pool.zones;
	struct compaction job = { .pvmem = pvmem };
	u64 held[PVM_ZONES], free_below;
	int err = -EBUSY;

	if (mutex_lock_killable(&pvmem->lock))
		return -EINTR;
	free_below = pvm_zones_count(zones, held);
	for (*index = pvmem->block_count; err == -EBUSY && *index > 0;) {
		struct pvmem_block_map *block = &pvmem->blocks[--*index];

		free_below -= min(free_below, pvm_zones_free_in(zones, block->page, block->count));
		err = empty_if_sparse(&job, *index, free_below);
		cond_resched();
	}
	mutex_unlock(&pvmem->lock);
	kvfree(job.movable);
	return err;
}
