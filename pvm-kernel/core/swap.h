/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The swap device's tables: where each page is, and which should move next.
 *
 * They are in DRAM only, and never touch a page's bytes. The caller holds one lock over
 * every call, and moves the bytes between calls, while a reference or a pin keeps their
 * place from being reused. Only pvm_swap_init() and pvm_chunk_new() allocate.
 */
#ifndef PVM_SWAP_H
#define PVM_SWAP_H

#include "format.h"
#include "list.h"
#include "uapi/pvmem_swap.h"

#define PVM_NONE (~0U)
#define PVM_TIER_EMPTY PVMEM_TIERS
#define PVM_LOST 1
#define PVM_GROUP_FLAGS (PVMEM_GROUP_CRITICAL | PVMEM_GROUP_BUFFERED | PVMEM_GROUP_PREFETCH)

/* The disk is written a cluster at a time. One holds what NVSwap calls a latency group. */
#define PVM_CLUSTER_PAGES 64

/* How many misses are remembered, and how many may wait for their prefetch. */
#define PVM_MISSES 8

/*
 * A frame of the buffer, or a page in the cache. A frame is in the free list, in its
 * group's dirty or clean list, or in none while it is filled, destaged or only read.
 * A bad one leaves its list for good when it is next wanted.
 */
struct pvm_copy {
	struct pvm_link link;
	u64 where; /* a frame's page of the pool, or the caller's handle of a cached page */
	u32 slot; /* or PVM_NONE */
	u32 refs; /* the slot's, and one for each who moves its bytes */
};

/* An entry of the shadow mapping table, which has one for each page of the device. */
struct pvm_slot {
	union {
		u64 word; /* PVMEM_TIER_FILLED */
		struct pvm_copy *copy; /* PVMEM_TIER_CACHE and PVMEM_TIER_BUFFER */
	};
	u32 disk; /* its page of the disk, or PVM_NONE. A frame that has one is clean. */
	u16 length; /* in the cache; in an empty slot, PVM_LOST if its frame went bad */
	u8 tier;
	u8 group;
};

/* 2 MiB of the buffer. */
struct pvm_chunk {
	struct pvm_link link;
	struct pvm_copy frames[PVM_CHUNK_PAGES];
};

/* It is listed by its number of holes, unless it is full or pinned. */
struct pvm_cluster {
	struct pvm_link link;
	u64 used;
	u32 pins; /* requests at the disk, during which no hole is given out */
	u8 list;
	bool prefetching;
};

struct pvm_disk_page {
	u32 slot;
	u32 checksum;
};

struct pvm_group {
	u64 cgroup;
	u64 bound_ns;
	u32 percentile;
	u32 flags;
	bool live;
	u32 to_pull; /* clusters that are still to be looked at */
	u32 busy; /* frames on their way to or from the disk */
	struct pvm_list dirty; /* in the order of eviction from DRAM */
	struct pvm_list clean; /* in the order in which they give up their frames */
	u64 pages[PVMEM_TIERS];
};

/* One request that destages or prefetches. Bit i of @mask is page i of the cluster. */
struct pvm_batch {
	bool write;
	u32 cluster;
	u64 mask;
	struct pvm_group *group;
	struct pvm_copy *frames[PVM_CLUSTER_PAGES];
	/* The caller fills them for a write, and checks them after a read. */
	u32 checksums[PVM_CLUSTER_PAGES];
};

struct pvm_swap {
	u32 slot_count;
	struct pvm_slot *slots;

	struct pvm_list cached; /* oldest first */
	u64 cached_bytes;

	struct pvm_list chunks; /* by address */
	u32 wanted_chunks;
	struct pvm_chunk *leaving; /* in no list, as are its free frames */
	struct pvm_list free;
	u32 frames_used;
	u32 frames_bad; /* that have left the free list */
	bool making_room;

	u32 cluster_count;
	struct pvm_cluster *clusters;
	struct pvm_disk_page *disk_pages;
	/* By holes. The first has those whose last write failed. */
	struct pvm_list by_holes[PVM_CLUSTER_PAGES + 1];
	u32 good_writes;
	u64 disk_used;
	u32 missed[PVM_MISSES]; /* pages of the disk */
	u8 missed_group[PVM_MISSES];
	u32 next_miss;
	u8 to_prefetch; /* bits of @missed */

	u32 group_count; /* that have ever been used */
	struct pvm_group groups[PVMEM_SWAP_MAX_GROUPS];
	struct pvm_group *order[PVMEM_SWAP_MAX_GROUPS]; /* loosest first */
};

/* The lowest bit of @mask from @from on, or 64. */
static inline unsigned int pvm_next_bit(u64 mask, unsigned int from)
{
	return from < 64 && mask >> from ? from + __builtin_ctzll(mask >> from) : 64;
}

#define pvm_for_each_bit(bit, mask) \
	for (bit = pvm_next_bit(mask, 0); (bit) < 64; bit = pvm_next_bit(mask, (bit) + 1))

/* The port's: nothing refers to this page of the cache any more. */
void pvm_free_cached(struct pvm_swap *swap, struct pvm_copy *copy);
/* The port's: whether the frame must not be touched. */
bool pvm_frame_is_bad(struct pvm_swap *swap, const struct pvm_copy *frame);

/* swap_slots.c */
int pvm_swap_init(struct pvm_swap *swap, u32 slots, u32 clusters);
void pvm_swap_destroy(struct pvm_swap *swap);
void pvm_slot_store(struct pvm_swap *swap, u32 index, const struct pvm_slot *contents);
void pvm_slot_drop(struct pvm_swap *swap, u32 index);
void pvm_slot_set_tier(struct pvm_swap *swap, struct pvm_slot *slot, u8 tier);
void pvm_slot_leave_frame(struct pvm_swap *swap, u32 index);
bool pvm_slot_leave_bad_frame(struct pvm_swap *swap, u32 index);
struct pvm_slot pvm_slot_hold(struct pvm_swap *swap, u32 index);
void pvm_slot_release(struct pvm_swap *swap, const struct pvm_slot *held);
struct pvm_copy *pvm_spill_start(struct pvm_swap *swap, struct pvm_slot *held);
void pvm_spill_finish(struct pvm_swap *swap, const struct pvm_slot *held, struct pvm_copy *frame);

/* swap_groups.c */
struct pvm_group *pvm_group_find(struct pvm_swap *swap, u64 cgroup);
int pvm_group_create(struct pvm_swap *swap, u64 cgroup, struct pvm_group **created);
void pvm_group_change(struct pvm_swap *swap, struct pvm_group *group,
		      const struct pvmem_swap_group *args);
bool pvm_is_looser(const struct pvm_group *group, const struct pvm_group *than);
void pvm_groups_sort(struct pvm_swap *swap);

/* swap_buffer.c */
struct pvm_chunk *pvm_chunk_new(u64 page);
void pvm_buffer_add(struct pvm_swap *swap, struct pvm_chunk *chunk);
u32 pvm_buffer_headroom(const struct pvm_swap *swap);
bool pvm_buffer_is_dead(const struct pvm_swap *swap);
struct pvm_copy *pvm_frame_take(struct pvm_swap *swap, const struct pvm_group *group, bool spare);
void pvm_frame_put(struct pvm_swap *swap, struct pvm_copy *frame);
struct pvm_list *pvm_frame_list(struct pvm_swap *swap, const struct pvm_slot *slot);
struct pvm_group *pvm_next_to_destage(struct pvm_swap *swap);
bool pvm_buffer_is_shrinking(const struct pvm_swap *swap);
struct pvm_copy *pvm_shrink_move(struct pvm_swap *swap, u64 *from);
struct pvm_chunk *pvm_shrink_finish(struct pvm_swap *swap);

/* swap_disk.c */
void pvm_disk_init(struct pvm_swap *swap);
void pvm_disk_free(struct pvm_swap *swap, u32 page);
void pvm_cluster_pin(struct pvm_swap *swap, u32 cluster);
void pvm_cluster_unpin(struct pvm_swap *swap, u32 cluster);
void pvm_note_miss(struct pvm_swap *swap, const struct pvm_slot *held);
bool pvm_wants_prefetch(const struct pvm_swap *swap);
bool pvm_destage_start(struct pvm_swap *swap, struct pvm_batch *batch);
bool pvm_prefetch_start(struct pvm_swap *swap, struct pvm_batch *batch);
void pvm_batch_finish(struct pvm_swap *swap, struct pvm_batch *batch, u64 good);

static inline struct pvm_group *pvm_group_of(struct pvm_swap *swap, const struct pvm_slot *slot)
{
	return &swap->groups[slot->group];
}

static inline unsigned int pvm_bucket_of(u64 ns)
{
	unsigned int shift;

	if (ns < PVMEM_BUCKET_START(8))
		return ns >> 8;
	shift = 60 - __builtin_clzll(ns);
	return pvm_min(8 * (shift - 8) + (ns >> shift), PVMEM_BUCKETS - 1);
}

static inline void pvm_histogram_add(struct pvmem_histogram *histogram, u64 ns)
{
	histogram->count++;
	histogram->total_ns += ns;
	histogram->buckets[pvm_bucket_of(ns)]++;
}

#endif
