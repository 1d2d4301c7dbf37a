// SPDX-License-Identifier: GPL-2.0
/* What goes on in the background, and the buffer's share of the pool. */
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "swap_device.h"

static void wake_stalled(struct pvmem_swap *swap)
{
	if (swap->stalled)
		wake_up_all(&swap->room);
}

/* Under the lock: wakes whoever a change may let go on. */
void pvmem_swap_wake(struct pvmem_swap *swap)
{
	pvmem_queue_admit(swap);
	wake_stalled(swap);
	if (!swap->stopping && (pvmem_queue_has_work(swap) || pvmem_cache_has_work(swap) ||
				pvm_buffer_is_shrinking(&swap->tables)))
		queue_work(swap->workqueue, &swap->work);
}

bool pvm_frame_is_bad(struct pvm_swap *tables, const struct pvm_copy *frame)
{
	struct pvmem *pvmem = container_of(tables, struct pvmem_swap, tables)->pvmem;

	return pvm_any_bad(&pvmem->pool.zones, frame->where, 1);
}

void pvmem_visit_buffer(struct pvmem *pvmem, pvmem_visit_pages *visit)
{
	struct pvm_swap *tables = &pvmem->swap->tables;
	struct pvm_link *link;

	spin_lock(&pvmem->swap->lock);
	for (link = tables->chunks.ends.next; link != &tables->chunks.ends; link = link->next)
		visit(pvmem, ((struct pvm_chunk *)link)->frames->where, PVM_CHUNK_PAGES);
	if (tables->leaving)
		visit(pvmem, tables->leaving->frames->where, PVM_CHUNK_PAGES);
	spin_unlock(&pvmem->swap->lock);
}

static void release_chunk(struct pvmem_swap *swap, struct pvm_chunk *chunk)
{
	pvm_zone_free(&swap->pvmem->pool.zones, PVM_SWAP, chunk->frames->where, PVM_CHUNK_PAGES);
	pvm_free(chunk);
}

void pvmem_buffer_release(struct pvmem_swap *swap, struct pvm_list *chunks)
{
	struct pvm_chunk *chunk;

	while ((chunk = pvm_list_first(chunks))) {
		pvm_list_remove(chunks, &chunk->link);
		release_chunk(swap, chunk);
		cond_resched();
	}
}

static bool shrink(struct pvmem_swap *swap)
{
	struct pvm_chunk *empty = NULL;
	struct pvm_copy *moved;
	bool failed = false;
	u64 from;

	spin_lock(&swap->lock);
	moved = pvm_shrink_move(&swap->tables, &from);
	if (moved) {
		failed = copy_mc_to_kernel(pvmem_frame_address(swap, moved->where),
					   pvmem_frame_address(swap, from), PAGE_SIZE);
		if (failed)
			pvm_slot_leave_frame(&swap->tables, moved->slot);
		swap->status.nvm_read += PAGE_SIZE;
		swap->status.nvm_written += PAGE_SIZE;
	} else {
		empty = pvm_shrink_finish(&swap->tables);
	}
	spin_unlock(&swap->lock);
	if (failed)
		pvmem_found_bad_frame(swap->pvmem, from);
	if (!empty)
		return moved;
	release_chunk(swap, empty);
	spin_lock(&swap->lock);
	swap->status.buffer_held -= PVMEM_SWAP_BUFFER_UNIT;
	spin_unlock(&swap->lock);
	return true;
}

static int take_chunk(struct pvmem *pvmem, u64 missing, bool *claimed, u64 *page)
{
	struct pvm_zones *zones = &pvmem->pool.zones;

	while (!pvm_zone_alloc(zones, PVM_SWAP, PVM_CHUNK_ORDER, page)) {
		int err = pvmem_claim_block(pvmem, missing * PVM_CHUNK_PAGES, claimed);

		if (err)
			return err == -EINTR ? err : -ENOSPC;
	}
	return 0;
}

static int take_chunks(struct pvmem *pvmem, u64 count, bool *claimed, struct pvm_list *chunks)
{
	struct pvm_zones *zones = &pvmem->pool.zones;

	if (count && pvm_zone_room(zones, PVM_SWAP, count * PVM_CHUNK_PAGES) == -ENOSPC)
		return -ENOSPC;
	pvm_zones_drain(zones);
	while (chunks->count < count) {
		struct pvm_chunk *chunk;
		u64 page;
		int err;

		if (fatal_signal_pending(current))
			return -EINTR;
		err = take_chunk(pvmem, count - chunks->count, claimed, &page);
		if (err)
			return err;
		chunk = pvm_chunk_new(page);
		if (!chunk) {
			pvm_zone_free(zones, PVM_SWAP, page, PVM_CHUNK_PAGES);
			return -ENOMEM;
		}
		pvm_list_append(chunks, &chunk->link);
		cond_resched();
	}
	return 0;
}

/* Under pvmem.swap_lock. */
int pvmem_buffer_resize(struct pvmem_swap *swap, u64 size)
{
	u32 wanted = size / PVMEM_SWAP_BUFFER_UNIT, missing;
	struct pvm_swap *tables = &swap->tables;
	struct pvm_chunk *chunk;
	struct pvm_list chunks;
	bool claimed = false;
	int err;

	/* First, so that no more chunks leave while the missing ones are found. */
	spin_lock(&swap->lock);
	tables->wanted_chunks = wanted;
	missing = wanted - min(wanted, tables->chunks.count);
	spin_unlock(&swap->lock);

	pvm_list_init(&chunks);
	err = take_chunks(swap->pvmem, missing, &claimed, &chunks);
	pvmem_end_claim(swap->pvmem, claimed);
	if (err)
		pvmem_buffer_release(swap, &chunks);
	while ((chunk = pvm_list_first(&chunks))) {
		pvm_list_remove(&chunks, &chunk->link);
		spin_lock(&swap->lock);
		pvm_buffer_add(tables, chunk);
		swap->status.buffer_held += PVMEM_SWAP_BUFFER_UNIT;
		spin_unlock(&swap->lock);
		cond_resched();
	}

	spin_lock(&swap->lock);
	if (!err)
		swap->status.settings.buffer_size = size;
	tables->wanted_chunks = swap->status.settings.buffer_size / PVMEM_SWAP_BUFFER_UNIT;
	pvmem_swap_unlock(swap);
	return err;
}

/* It takes one turn at a time, so that a rescuer also gets to the jobs that have ended. */
static void work(struct work_struct *item)
{
	struct pvmem_swap *swap = container_of(item, struct pvmem_swap, work);
	unsigned int flags = memalloc_noio_save(), steps = PVM_CLUSTER_PAGES;
	bool again, progressed = false;

	do {
		again = pvmem_cache_spill(swap);
		again |= shrink(swap);
		/* Last, since those two can use up the room even when they get nowhere. */
		again |= pvmem_queue_start_job(swap);
		progressed |= again;
		cond_resched();
	} while (again && --steps);
	memalloc_noio_restore(flags);

	spin_lock(&swap->lock);
	if (progressed)
		wake_stalled(swap);
	if (again && !swap->stopping)
		queue_work(swap->workqueue, &swap->work);
	spin_unlock(&swap->lock);
}

int pvmem_worker_start(struct pvmem_swap *swap)
{
	init_waitqueue_head(&swap->room);
	init_waitqueue_head(&swap->idle);
	INIT_WORK(&swap->work, work);
	INIT_LIST_HEAD(&swap->readers);
	if (pvmem_jobs_init(swap))
		return -ENOMEM;
	swap->workqueue = alloc_workqueue("%s", WQ_MEM_RECLAIM | WQ_UNBOUND | WQ_HIGHPRI, 0,
					  swap->status.name);
	return swap->workqueue ? 0 : -ENOMEM;
}

/* Nobody has the device open. */
void pvmem_worker_stop(struct pvmem_swap *swap)
{
	if (!swap->workqueue)
		return;
	spin_lock(&swap->lock);
	swap->stopping = true;
	spin_unlock(&swap->lock);
	wait_event(swap->idle, !READ_ONCE(swap->jobs_out));
	cancel_delayed_work_sync(&swap->resume);
	destroy_workqueue(swap->workqueue);
}
