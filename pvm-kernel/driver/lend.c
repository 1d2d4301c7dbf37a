// SPDX-License-Identifier: GPL-2.0
/*
 * Lending free blocks to the kernel as a NUMA node, and taking them back.
 *
 * The medium never learns of it. A lent block has no owner's record, so a crash frees
 * it, and what it held is wiped like any page that is freed.
 */
#include <linux/memory.h>
#include <linux/memory_hotplug.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/numa.h>
#include <linux/sched/signal.h>

#include "pvmem.h"

#define MAX_TIMEOUT_MS 60000

/* The distance that the kernel's own driver gives to persistent memory used as RAM. */
#define SLOW_TIER (MEMTIER_ADISTANCE_DRAM * 5)

static unsigned int take_back_ms = 2000;
module_param(take_back_ms, uint, 0644);
MODULE_PARM_DESC(take_back_ms, "Give up on a lent block when no page has left it for this long");

static u64 address_of(const struct pvmem *pvmem, const struct pvmem_block_map *block)
{
	return PFN_PHYS(pvmem->first_pfn + block->page);
}

static bool is_fixed(const struct pvmem *pvmem, const struct pvmem_block_map *block)
{
	return block->page < pvmem->pool.first_data_page ||
	       PFN_PHYS(block->count) != memory_block_size_bytes();
}

static bool is_bad(const struct pvmem *pvmem, const struct pvmem_block_map *block)
{
	return pvm_any_bad(&pvmem->pool.zones, block->page, block->count);
}

/* Once it is free. */
bool pvmem_can_lend(const struct pvmem *pvmem, const struct pvmem_block_map *block)
{
	return !block->lent && !is_fixed(pvmem, block) && !is_bad(pvmem, block);
}

static struct pvmem_block_map *block_at(struct pvmem *pvmem, u32 index)
{
	if (index >= pvmem->block_count)
		return NULL;
	return &pvmem->blocks[array_index_nospec(index, pvmem->block_count)];
}

int pvmem_describe_block(struct pvmem *pvmem, struct pvmem_block *info)
{
	struct pvmem_block_map *block = block_at(pvmem, info->index);

	if (!block)
		return -ENOENT;
	*info = (struct pvmem_block){
		.index = info->index,
		.address = address_of(pvmem, block),
		.size = PFN_PHYS(block->count),
		.free = PFN_PHYS(pvm_zones_free_in(&pvmem->pool.zones, block->page, block->count)),
	};
	if (READ_ONCE(block->lent))
		info->state = PVMEM_BLOCK_LENT;
	else if (is_fixed(pvmem, block))
		info->state = PVMEM_BLOCK_FIXED;
	else if (is_bad(pvmem, block))
		info->state = PVMEM_BLOCK_BAD;
	else
		info->state = info->free == info->size ? PVMEM_BLOCK_FREE : PVMEM_BLOCK_USED;
	return 0;
}

/* If the block cannot be mapped it stays in the lent zone, for a later take-back to try again. */
static int restore(struct pvmem *pvmem, struct pvmem_block_map *block)
{
	int err = pvmem_map_block(pvmem, block);

	if (err)
		return err;
	WRITE_ONCE(block->lent, false);
	pvm_zone_free(&pvmem->pool.zones, PVM_LENT, block->page, block->count);
	module_put(THIS_MODULE);
	return 0;
}

/*
 * A node has one type, its first, and keeps a reference to it. It is never cleared: other pools
 * may be on the node, and the kernel crashes if one whose type was not the first clears it.
 */
static int mark_node_slow(int node)
{
	struct memory_dev_type *type = alloc_memory_type(SLOW_TIER);

	if (IS_ERR(type))
		return PTR_ERR(type);
	init_node_memory_type(node, type);
	put_memory_type(type);
	return 0;
}

static int lend_block(struct pvmem *pvmem, struct pvmem_block_map *block)
{
	int err;

	if (!pvmem_can_lend(pvmem, block))
		return -EBUSY;
	err = mark_node_slow(pvmem->node);
	if (err)
		return err;
	err = pvm_zone_lend(&pvmem->pool.zones, block->page, block->count);
	if (err)
		return err;
	/* Unloading could not be sure of getting the block back, so it is refused. */
	__module_get(THIS_MODULE);
	WRITE_ONCE(block->lent, true);
	pvmem_unmap_block(block);
	err = add_memory_driver_managed(pvmem->node, address_of(pvmem, block),
					PFN_PHYS(block->count), "System RAM (pvmem)", MHP_NONE);
	if (err) {
		restore(pvmem, block);
		return err;
	}
	block->added = true;
	pvmem->lends++;
	return 0;
}

/* From the top, since regions fill the pool from the bottom. */
static int lend_any(struct pvmem *pvmem, u32 *index)
{
	int err;

	for (*index = pvmem->block_count; (*index)--;) {
		err = lend_block(pvmem, &pvmem->blocks[*index]);
		if (err != -EBUSY)
			return err;
	}
	err = pvmem_compact(pvmem, index) ?: lend_block(pvmem, &pvmem->blocks[*index]);
	return err == -EBUSY ? -ENOSPC : err;
}

static int lend_locked(struct pvmem *pvmem, struct pvmem_lend *args)
{
	struct pvmem_block_map *block = block_at(pvmem, args->index);

	if (pvmem->node == NUMA_NO_NODE)
		return -EOPNOTSUPP;
	if (atomic_read(&pvmem->claims))
		return -EAGAIN;
	if (args->index == PVMEM_ANY_BLOCK)
		return lend_any(pvmem, &args->index);
	return block ? lend_block(pvmem, block) : -ENOENT;
}

int pvmem_lend(struct pvmem *pvmem, struct pvmem_lend *args)
{
	int err;

	if (args->timeout_ms || args->flags || args->reserved)
		return -EINVAL;
	if (mutex_lock_killable(&pvmem->lend_lock))
		return -EINTR;
	err = pvmem->error ?: lend_locked(pvmem, args);
	mutex_unlock(&pvmem->lend_lock);
	return err;
}

static int take_back_block(struct pvmem *pvmem, struct pvmem_block_map *block, u32 timeout_ms)
{
	u32 patience = min_t(u32, READ_ONCE(take_back_ms), MAX_TIMEOUT_MS);
	int err = 0;

	if (!block || !block->lent)
		return -ENOENT;
	if (block->added)
		err = pvmem_remove_memory(pvmem, pvmem->first_pfn + block->page, block->count,
					  timeout_ms ?: patience, !timeout_ms);
	if (!err) {
		block->added = false;
		err = restore(pvmem, block);
	}
	if (err)
		pvmem->failed_take_backs++;
	else
		pvmem->take_backs++;
	return err;
}

/* Tries each lent block once. One that fails goes to the back of the line. */
static int take_back_any(struct pvmem *pvmem, struct pvmem_lend *args)
{
	u32 first = pvmem->next_to_take_back, i;
	int outcome = -ENOENT;

	for (i = 0; i < pvmem->block_count; i++) {
		int err;

		if (fatal_signal_pending(current))
			return -EINTR;
		args->index = (first + i) % pvmem->block_count;
		err = take_back_block(pvmem, &pvmem->blocks[args->index], args->timeout_ms);
		if (!err)
			return 0;
		if (err != -ENOENT) {
			pvmem->next_to_take_back = args->index + 1;
			outcome = err;
		}
	}
	return outcome;
}

int pvmem_take_back(struct pvmem *pvmem, struct pvmem_lend *args)
{
	int err;

	if (args->timeout_ms > MAX_TIMEOUT_MS || args->flags || args->reserved)
		return -EINVAL;
	if (mutex_lock_killable(&pvmem->lend_lock))
		return -EINTR;
	if (pvmem->error)
		err = pvmem->error;
	else if (args->index == PVMEM_ANY_BLOCK)
		err = take_back_any(pvmem, args);
	else
		err = take_back_block(pvmem, block_at(pvmem, args->index), args->timeout_ms);
	mutex_unlock(&pvmem->lend_lock);
	return err;
}

/* Whether programs would be left some room, if @wanted pages of the pool were free. */
static bool can_free(struct pvmem *pvmem, u64 wanted)
{
	unsigned long block = PHYS_PFN(memory_block_size_bytes());
	u64 held[PVM_ZONES], free = pvm_zones_count(&pvmem->pool.zones, held);
	unsigned long missing = round_up(wanted > free ? wanted - free : 1, block);

	return !held[PVM_LENT] ||
	       pvmem_can_do_without(pvmem, missing + min(totalram_pages() / 16, block));
}

/*
 * Takes one block back for a reservation of @wanted pages, unless the machine cannot spare all
 * that it needs. Once @claimed is set nothing is lent until pvmem_end_claim(), or the reservation
 * might never end.
 */
int pvmem_claim_block(struct pvmem *pvmem, u64 wanted, bool *claimed)
{
	struct pvmem_lend any = { .index = PVMEM_ANY_BLOCK };
	int err;

	if (mutex_lock_killable(&pvmem->lend_lock))
		return -EINTR;
	err = pvmem->error;
	if (!err && !can_free(pvmem, wanted)) {
		pvmem->failed_take_backs++;
		err = -EBUSY;
	}
	if (!err) {
		if (!*claimed)
			atomic_inc(&pvmem->claims);
		*claimed = true;
		err = take_back_any(pvmem, &any);
	}
	mutex_unlock(&pvmem->lend_lock);
	return err;
}

void pvmem_end_claim(struct pvmem *pvmem, bool claimed)
{
	if (claimed)
		atomic_dec(&pvmem->claims);
}

/* Lending needs the firmware to have given the namespace a node with no CPU. */
void pvmem_lending_init(struct pvmem *pvmem)
{
	int node = phys_to_target_node(PFN_PHYS(pvmem->first_pfn));

	pvmem->node = NUMA_NO_NODE;
	if (node < 0 || !node_possible(node) || node_state(node, N_CPU))
		return;
	pvmem->node = node;
	pvmem_patience_init(pvmem);
	pvmem->memory_notifier.notifier_call = pvmem_memory_event;
	register_memory_notifier(&pvmem->memory_notifier);
}

/* A block that will not come back keeps every driver off the namespace until the next boot. */
void pvmem_lending_exit(struct pvmem *pvmem)
{
	u32 i;

	if (pvmem->node == NUMA_NO_NODE)
		return;
	pvmem_patience_exit(pvmem);
	for (i = 0; i < pvmem->block_count; i++) {
		struct pvmem_block_map *block = &pvmem->blocks[i];
		unsigned long pfn = pvmem->first_pfn + block->page;

		if (!block->lent || !take_back_block(pvmem, block, 0))
			continue;
		dev_err(pvmem->dev, "block %u stays lent until the next boot\n", i);
		if (pfn_to_online_page(pfn))
			pvmem_retire_poisoned(pvmem, pfn, block->count);
	}
	unregister_memory_notifier(&pvmem->memory_notifier);
}
