// SPDX-License-Identifier: GPL-2.0
/*
 * The regular zone: its clusters, and the requests that destage to it and prefetch from it.
 *
 * A request takes the emptiest cluster. On a nearly full disk that has only holes, which
 * are filled as they are, so that no page is ever copied from disk to disk.
 */
#include "swap.h"

/* Pulling looks at this many clusters in one call. */
#define PULL_STRIDE 16
#define WRITES_A_RETRY 256

static void unlist(struct pvm_swap *swap, struct pvm_cluster *cluster)
{
	if (cluster->link.next)
		pvm_list_remove(&swap->by_holes[cluster->list], &cluster->link);
}

static void relist(struct pvm_swap *swap, struct pvm_cluster *cluster, bool failed)
{
	unsigned int holes = pvm_count_bits(~cluster->used);

	unlist(swap, cluster);
	if (cluster->pins || !holes)
		return;
	cluster->list = failed ? 0 : holes;
	pvm_list_append(&swap->by_holes[cluster->list], &cluster->link);
}

void pvm_disk_init(struct pvm_swap *swap)
{
	u32 i;

	for (i = 0; i <= PVM_CLUSTER_PAGES; i++)
		pvm_list_init(&swap->by_holes[i]);
	for (i = 0; i < swap->cluster_count; i++) {
		relist(swap, &swap->clusters[i], false);
		pvm_yield();
	}
	memset(swap->missed, 0xff, sizeof(swap->missed));
}

void pvm_disk_free(struct pvm_swap *swap, u32 page)
{
	struct pvm_cluster *cluster = &swap->clusters[page / PVM_CLUSTER_PAGES];

	cluster->used &= ~(1ULL << page % PVM_CLUSTER_PAGES);
	swap->disk_used--;
	relist(swap, cluster, false);
}

void pvm_cluster_pin(struct pvm_swap *swap, u32 cluster)
{
	swap->clusters[cluster].pins++;
	unlist(swap, &swap->clusters[cluster]);
}

void pvm_cluster_unpin(struct pvm_swap *swap, u32 cluster)
{
	swap->clusters[cluster].pins--;
	relist(swap, &swap->clusters[cluster], false);
}

static struct pvm_disk_page *disk_page(struct pvm_swap *swap, u32 cluster, unsigned int bit)
{
	return &swap->disk_pages[cluster * PVM_CLUSTER_PAGES + bit];
}

/* The slot whose page is here and nowhere faster, or NULL. */
static struct pvm_slot *only_on_disk(struct pvm_swap *swap, u32 cluster, unsigned int bit)
{
	struct pvm_slot *slot = &swap->slots[disk_page(swap, cluster, bit)->slot];

	return swap->clusters[cluster].used >> bit & 1 && slot->tier == PVMEM_TIER_DISK ? slot
											: NULL;
}

static void begin(struct pvm_swap *swap, struct pvm_batch *batch)
{
	batch->group->busy += pvm_count_bits(batch->mask);
	pvm_cluster_pin(swap, batch->cluster);
}

static struct pvm_copy *oldest_dirty(struct pvm_swap *swap, struct pvm_group *group)
{
	struct pvm_copy *frame;

	do
		frame = pvm_list_first(&group->dirty);
	while (frame && pvm_slot_leave_bad_frame(swap, frame->slot));
	return frame;
}

bool pvm_destage_start(struct pvm_swap *swap, struct pvm_batch *batch)
{
	struct pvm_cluster *cluster = NULL;
	unsigned int holes, bit;

	pvm_groups_sort(swap);
	do
		batch->group = pvm_next_to_destage(swap);
	while (batch->group && !oldest_dirty(swap, batch->group));
	for (holes = PVM_CLUSTER_PAGES + 1; holes-- && !cluster;)
		cluster = pvm_list_first(&swap->by_holes[holes]);
	if (!batch->group || !cluster)
		return false;
	batch->write = true;
	batch->cluster = cluster - swap->clusters;
	batch->mask = 0;
	pvm_for_each_bit(bit, ~cluster->used) {
		struct pvm_copy *frame = oldest_dirty(swap, batch->group);

		if (!frame)
			break;
		pvm_list_remove(&batch->group->dirty, &frame->link);
		frame->refs++;
		batch->frames[bit] = frame;
		batch->mask |= 1ULL << bit;
	}
	begin(swap, batch);
	return true;
}

/* For a page-in from the disk. */
void pvm_note_miss(struct pvm_swap *swap, const struct pvm_slot *held)
{
	bool wanted = pvm_group_of(swap, held)->flags & PVMEM_GROUP_PREFETCH;
	u32 at = swap->next_miss++ % PVM_MISSES, i;

	for (i = 0; i < PVM_MISSES; i++)
		wanted |= swap->missed[i] != held->disk &&
			  swap->missed[i] / PVM_CLUSTER_PAGES == held->disk / PVM_CLUSTER_PAGES;
	swap->missed[at] = held->disk;
	swap->missed_group[at] = held->group;
	swap->to_prefetch = (swap->to_prefetch & ~(1U << at)) | wanted << at;
}

bool pvm_wants_prefetch(const struct pvm_swap *swap)
{
	u32 i;

	for (i = 0; i < swap->group_count; i++)
		if (swap->groups[i].to_pull)
			return true;
	return swap->to_prefetch;
}

/* Takes frames for the group's pages among @bits of the cluster. False if it ran out. */
static bool gather(struct pvm_swap *swap, struct pvm_batch *batch, u64 bits, bool spare)
{
	unsigned int bit;

	if (swap->clusters[batch->cluster].prefetching)
		return true;
	pvm_for_each_bit(bit, bits) {
		struct pvm_slot *slot = only_on_disk(swap, batch->cluster, bit);

		if (!slot || pvm_group_of(swap, slot) != batch->group)
			continue;
		batch->frames[bit] = pvm_frame_take(swap, batch->group, spare);
		if (!batch->frames[bit])
			return false;
		batch->checksums[bit] = disk_page(swap, batch->cluster, bit)->checksum;
		batch->mask |= 1ULL << bit;
	}
	return true;
}

static void gather_missed(struct pvm_swap *swap, struct pvm_batch *batch)
{
	while (swap->to_prefetch && !batch->mask) {
		unsigned int at = __builtin_ctz(swap->to_prefetch);

		swap->to_prefetch &= ~(1U << at);
		batch->cluster = swap->missed[at] / PVM_CLUSTER_PAGES;
		batch->group = &swap->groups[swap->missed_group[at]];
		gather(swap, batch, ~(1ULL << swap->missed[at] % PVM_CLUSTER_PAGES), false);
	}
}

/* The tightest group first. */
static void gather_pulled(struct pvm_swap *swap, struct pvm_batch *batch)
{
	u32 i = swap->group_count, looked = 0;

	while (i && !batch->mask && looked < PULL_STRIDE) {
		struct pvm_group *group = swap->order[i - 1];

		if (!group->to_pull) {
			i--;
			continue;
		}
		looked++;
		batch->cluster = --group->to_pull;
		batch->group = group;
		if (!group->pages[PVMEM_TIER_DISK] ||
		    !gather(swap, batch, swap->clusters[batch->cluster].used, true))
			group->to_pull = 0;
	}
}

/* It may find nothing while pvm_wants_prefetch() still holds, but each call gets further. */
bool pvm_prefetch_start(struct pvm_swap *swap, struct pvm_batch *batch)
{
	batch->write = false;
	batch->mask = 0;
	gather_missed(swap, batch);
	gather_pulled(swap, batch);
	if (!batch->mask)
		return false;
	swap->clusters[batch->cluster].prefetching = true;
	begin(swap, batch);
	return true;
}

static void finish_write(struct pvm_swap *swap, struct pvm_batch *batch, unsigned int bit,
			 bool good)
{
	struct pvm_copy *frame = batch->frames[bit];
	struct pvm_group *group = batch->group;

	if (frame->slot == PVM_NONE)
		return;
	if (!good) {
		pvm_list_prepend(&group->dirty, &frame->link);
		return;
	}
	swap->slots[frame->slot].disk = batch->cluster * PVM_CLUSTER_PAGES + bit;
	disk_page(swap, batch->cluster, bit)->slot = frame->slot;
	disk_page(swap, batch->cluster, bit)->checksum = batch->checksums[bit];
	swap->clusters[batch->cluster].used |= 1ULL << bit;
	swap->disk_used++;
	/* What only passes through must not push out what was prefetched. */
	if (group->flags & PVMEM_GROUP_BUFFERED)
		pvm_list_append(&group->clean, &frame->link);
	else
		pvm_list_prepend(&group->clean, &frame->link);
}

/* The cluster was pinned, so a page that is still there is the one that was read. */
static void finish_read(struct pvm_swap *swap, struct pvm_batch *batch, unsigned int bit)
{
	struct pvm_slot *slot = only_on_disk(swap, batch->cluster, bit);

	if (!slot)
		return;
	slot->copy = batch->frames[bit];
	slot->copy->slot = slot - swap->slots;
	slot->copy->refs++;
	pvm_slot_set_tier(swap, slot, PVMEM_TIER_BUFFER);
	pvm_list_append(&batch->group->clean, &slot->copy->link);
}

/* @good has the pages that the disk took, or gave back right. The others stay where they were. */
void pvm_batch_finish(struct pvm_swap *swap, struct pvm_batch *batch, u64 good)
{
	struct pvm_cluster *cluster = &swap->clusters[batch->cluster], *suspect;
	unsigned int bit;

	pvm_for_each_bit(bit, batch->mask) {
		if (batch->write)
			finish_write(swap, batch, bit, good >> bit & 1);
		else if (good >> bit & 1)
			finish_read(swap, batch, bit);
		pvm_frame_put(swap, batch->frames[bit]);
		batch->group->busy--;
	}
	cluster->prefetching &= batch->write;
	cluster->pins--;
	/* A cluster that fails is the last choice, until many writes elsewhere have worked. */
	relist(swap, cluster, batch->write && !good);
	suspect = pvm_list_first(&swap->by_holes[0]);
	if (batch->write && good && suspect && !(++swap->good_writes % WRITES_A_RETRY))
		relist(swap, suspect, false);
}
