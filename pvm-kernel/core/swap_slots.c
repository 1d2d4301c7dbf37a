// SPDX-License-Identifier: GPL-2.0
/* The shadow mapping table, and the order of the cache. */
#include "swap.h"

static const struct pvm_slot empty_slot = { .disk = PVM_NONE, .tier = PVM_TIER_EMPTY };

/* @swap is zeroed. The clusters hold every slot, so a dirty page always has a hole to go to. */
int pvm_swap_init(struct pvm_swap *swap, u32 slots, u32 clusters)
{
	struct pvm_group *others;
	u32 i;

	pvm_list_init(&swap->cached);
	pvm_list_init(&swap->chunks);
	pvm_list_init(&swap->free);
	swap->slots = pvm_alloc(slots * sizeof(*swap->slots));
	swap->clusters = pvm_alloc(clusters * sizeof(*swap->clusters));
	swap->disk_pages = pvm_alloc(clusters * sizeof(*swap->disk_pages) * PVM_CLUSTER_PAGES);
	if (!swap->slots || !swap->clusters || !swap->disk_pages)
		return -ENOMEM;
	swap->slot_count = slots;
	swap->cluster_count = clusters;
	for (i = 0; i < slots; i++) {
		swap->slots[i] = empty_slot;
		if (!(i % PVM_CHUNK_PAGES))
			pvm_yield();
	}
	pvm_disk_init(swap);
	return pvm_group_create(swap, 0, &others);
}

/* Also after a failed start. Nothing may be held. It leaves the chunks, listed, to the caller. */
void pvm_swap_destroy(struct pvm_swap *swap)
{
	while (swap->cached.count) {
		pvm_slot_drop(swap, ((struct pvm_copy *)pvm_list_first(&swap->cached))->slot);
		pvm_yield();
	}
	if (swap->leaving)
		pvm_list_append(&swap->chunks, &swap->leaving->link);
	pvm_free(swap->slots);
	pvm_free(swap->clusters);
	pvm_free(swap->disk_pages);
}

void pvm_slot_set_tier(struct pvm_swap *swap, struct pvm_slot *slot, u8 tier)
{
	u64 *pages = pvm_group_of(swap, slot)->pages;

	pages[slot->tier]--;
	pages[tier]++;
	slot->tier = tier;
}

static void put_cached(struct pvm_swap *swap, struct pvm_copy *copy)
{
	if (!--copy->refs)
		pvm_free_cached(swap, copy);
}

void pvm_slot_drop(struct pvm_swap *swap, u32 index)
{
	struct pvm_slot *slot = &swap->slots[index];
	struct pvm_copy *copy = slot->copy;

	switch (slot->tier) {
	case PVM_TIER_EMPTY:
		*slot = empty_slot;
		return;
	case PVMEM_TIER_CACHE:
		pvm_list_remove(&swap->cached, &copy->link);
		swap->cached_bytes -= slot->length;
		copy->slot = PVM_NONE;
		put_cached(swap, copy);
		break;
	case PVMEM_TIER_BUFFER:
		if (copy->link.next)
			pvm_list_remove(pvm_frame_list(swap, slot), &copy->link);
		copy->slot = PVM_NONE;
		pvm_frame_put(swap, copy);
		break;
	}
	if (slot->disk != PVM_NONE)
		pvm_disk_free(swap, slot->disk);
	pvm_group_of(swap, slot)->pages[slot->tier]--;
	*slot = empty_slot;
}

/* Replaces what the slot holds. It takes over the one reference to a copy, already filled. */
void pvm_slot_store(struct pvm_swap *swap, u32 index, const struct pvm_slot *contents)
{
	struct pvm_slot *slot = &swap->slots[index];

	pvm_slot_drop(swap, index);
	*slot = *contents;
	slot->disk = PVM_NONE;
	pvm_group_of(swap, slot)->pages[slot->tier]++;
	if (slot->tier == PVMEM_TIER_FILLED)
		return;
	slot->copy->slot = index;
	if (slot->tier == PVMEM_TIER_CACHE) {
		pvm_list_append(&swap->cached, &slot->copy->link);
		swap->cached_bytes += slot->length;
	} else {
		pvm_list_append(pvm_frame_list(swap, slot), &slot->copy->link);
	}
}

/* The slot's frame does not hold its page, which is now the one on the disk, or else lost. */
void pvm_slot_leave_frame(struct pvm_swap *swap, u32 index)
{
	struct pvm_slot *slot = &swap->slots[index];
	struct pvm_copy *frame = slot->copy;

	if (slot->disk == PVM_NONE) {
		pvm_slot_drop(swap, index);
		slot->length = PVM_LOST;
		return;
	}
	pvm_list_remove(pvm_frame_list(swap, slot), &frame->link);
	pvm_slot_set_tier(swap, slot, PVMEM_TIER_DISK);
	frame->slot = PVM_NONE;
	pvm_frame_put(swap, frame);
}

/* Returns whether the slot had one. */
bool pvm_slot_leave_bad_frame(struct pvm_swap *swap, u32 index)
{
	const struct pvm_slot *slot = &swap->slots[index];
	bool bad = slot->tier == PVMEM_TIER_BUFFER && pvm_frame_is_bad(swap, slot->copy);

	if (bad)
		pvm_slot_leave_frame(swap, index);
	return bad;
}

/* Says where a page is. Its bytes stay there until the release, whatever becomes of the slot. */
struct pvm_slot pvm_slot_hold(struct pvm_swap *swap, u32 index)
{
	struct pvm_slot held;

	pvm_slot_leave_bad_frame(swap, index);
	held = swap->slots[index];
	if (held.tier == PVMEM_TIER_CACHE || held.tier == PVMEM_TIER_BUFFER)
		held.copy->refs++;
	else if (held.tier == PVMEM_TIER_DISK)
		pvm_cluster_pin(swap, held.disk / PVM_CLUSTER_PAGES);
	return held;
}

void pvm_slot_release(struct pvm_swap *swap, const struct pvm_slot *held)
{
	if (held->tier == PVMEM_TIER_CACHE)
		put_cached(swap, held->copy);
	else if (held->tier == PVMEM_TIER_BUFFER)
		pvm_frame_put(swap, held->copy);
	else if (held->tier == PVMEM_TIER_DISK)
		pvm_cluster_unpin(swap, held->disk / PVM_CLUSTER_PAGES);
}

/* Holds the cache's oldest page, and returns a frame to expand it into, if there is room. */
struct pvm_copy *pvm_spill_start(struct pvm_swap *swap, struct pvm_slot *held)
{
	struct pvm_copy *oldest = pvm_list_first(&swap->cached), *frame;

	if (!oldest)
		return NULL;
	frame = pvm_frame_take(swap, pvm_group_of(swap, &swap->slots[oldest->slot]), false);
	if (frame)
		*held = pvm_slot_hold(swap, oldest->slot);
	return frame;
}

void pvm_spill_finish(struct pvm_swap *swap, const struct pvm_slot *held, struct pvm_copy *frame)
{
	struct pvm_slot moved = { .copy = frame, .tier = PVMEM_TIER_BUFFER, .group = held->group };

	if (held->copy->slot == PVM_NONE)
		pvm_frame_put(swap, frame);
	else
		pvm_slot_store(swap, held->copy->slot, &moved);
	pvm_slot_release(swap, held);
}
