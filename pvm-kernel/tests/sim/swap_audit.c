// SPDX-License-Identifier: GPL-2.0
/* Counts the swap tables again from the slots, and compares all that they keep count of. */
#include "sim.h"
#include "swap.h"

static u32 walk(struct pvm_list *list)
{
	struct pvm_link *link;
	u32 count = 0;

	for (link = list->ends.next; link != &list->ends; link = link->next, count++)
		expect(link->next->prev == link);
	expect(count == list->count);
	return count;
}

static void audit_frames(struct pvm_swap *swap, struct pvm_group *group, struct pvm_list *list)
{
	struct pvm_link *link;

	walk(list);
	for (link = list->ends.next; link != &list->ends; link = link->next) {
		struct pvm_slot *slot = &swap->slots[((struct pvm_copy *)link)->slot];

		expect(slot->tier == PVMEM_TIER_BUFFER && &slot->copy->link == link);
		expect(pvm_group_of(swap, slot) == group && pvm_frame_list(swap, slot) == list);
	}
}

static u32 frames_in_use(const struct pvm_chunk *chunk)
{
	u32 used = 0, i;

	for (i = 0; chunk && i < PVM_CHUNK_PAGES; i++)
		used += !!chunk->frames[i].refs;
	return used;
}

static void audit_buffer(struct pvm_swap *swap)
{
	struct pvm_link *link;
	u32 used = 0, i;

	for (link = swap->chunks.ends.next; link != &swap->chunks.ends; link = link->next)
		used += frames_in_use((struct pvm_chunk *)link);
	expect(used + walk(&swap->free) + swap->frames_bad ==
	       walk(&swap->chunks) * PVM_CHUNK_PAGES);
	expect(used + frames_in_use(swap->leaving) == swap->frames_used);
	for (i = 0; i < swap->group_count; i++) {
		audit_frames(swap, &swap->groups[i], &swap->groups[i].dirty);
		audit_frames(swap, &swap->groups[i], &swap->groups[i].clean);
		expect(!i || !pvm_is_looser(swap->order[i], swap->order[i - 1]));
	}
}

static void audit_disk(struct pvm_swap *swap)
{
	u32 used = 0, listed = 0, i;

	for (i = 0; i < swap->cluster_count; i++) {
		const struct pvm_cluster *cluster = &swap->clusters[i];

		used += pvm_count_bits(cluster->used);
		listed += !!cluster->link.next;
		expect(!cluster->link.next == (cluster->pins || !~cluster->used));
		expect(!cluster->link.next || !cluster->list ||
		       cluster->list == pvm_count_bits(~cluster->used));
	}
	for (i = 0; i <= PVM_CLUSTER_PAGES; i++)
		listed -= walk(&swap->by_holes[i]);
	expect(!listed && used == swap->disk_used);
}

void audit_swap(struct pvm_swap *swap)
{
	u64 pages[PVMEM_SWAP_MAX_GROUPS][PVMEM_TIERS + 1] = {}, on_disk = 0, bytes = 0, cached = 0;
	u32 i;

	for (i = 0; i < swap->slot_count; i++) {
		const struct pvm_slot *slot = &swap->slots[i];

		pages[slot->group][slot->tier]++;
		if (slot->tier == PVMEM_TIER_CACHE || slot->tier == PVMEM_TIER_BUFFER)
			expect(slot->copy->slot == i && slot->copy->refs);
		if (slot->tier == PVMEM_TIER_CACHE) {
			bytes += slot->length;
			cached++;
		}
		expect(slot->tier != PVMEM_TIER_DISK || slot->disk != PVM_NONE);
		if (slot->disk == PVM_NONE)
			continue;
		on_disk++;
		expect(swap->disk_pages[slot->disk].slot == i);
		expect(swap->clusters[slot->disk / 64].used >> slot->disk % 64 & 1);
	}
	for (i = 0; i < swap->group_count; i++)
		expect(!memcmp(pages[i], swap->groups[i].pages, sizeof(swap->groups[i].pages)));
	expect(on_disk == swap->disk_used && bytes == swap->cached_bytes);
	expect(cached == walk(&swap->cached));
	audit_buffer(swap);
	audit_disk(swap);
}

void each_time_falls_between_its_buckets_edges(void)
{
	unsigned int i;

	for (i = 0; i < PVMEM_BUCKETS; i++) {
		expect(pvm_bucket_of(PVMEM_BUCKET_START(i)) == i);
		expect(pvm_bucket_of(PVMEM_BUCKET_START(i + 1) - 1) == i);
	}
	expect(pvm_bucket_of(~0ULL) == PVMEM_BUCKETS - 1);
}
