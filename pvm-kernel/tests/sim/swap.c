// SPDX-License-Identifier: GPL-2.0
/*
 * The swap tables against an array. A page's bytes are one word. Whatever the driver does
 * with the lock dropped is an operation that starts at one step and ends at a later one.
 */
#include "sim.h"
#include "swap.h"

#define SLOTS 3072
#define CHUNKS 4
#define GROUPS 5
#define OPERATIONS 12

static struct pvm_swap *swap;
static u64 model[SLOTS], nvm[CHUNKS * PVM_CHUNK_PAGES], disk[2 * SLOTS], last_word;
static bool chunk_taken[CHUNKS];
/* Bad frames, and the slots whose pages have lain in one. */
static bool bad[CHUNKS * PVM_CHUNK_PAGES], at_risk[SLOTS];

static struct operation {
	enum {
		IDLE,
		PAGE_OUT,
		PAGE_IN,
		SPILL,
		BATCH
	} kind;
	u32 index;
	u64 word;
	struct pvm_slot slot;
	struct pvm_copy *frame;
	struct pvm_batch batch;
} operations[OPERATIONS];

/* So that the test fails if it stops reaching a case. */
static struct {
	u64 page_ins[PVMEM_TIERS], stalls, spills, moves, prefetches, failures, holes, losses;
} seen;

void pvm_free_cached(struct pvm_swap *tables, struct pvm_copy *copy)
{
	expect(tables == swap && copy->slot == PVM_NONE);
	free(copy);
}

bool pvm_frame_is_bad(struct pvm_swap *tables, const struct pvm_copy *frame)
{
	expect(tables == swap);
	return bad[frame->where];
}

/* Only a page that lay in a bad frame may be lost, and no bad frame is read. */
static struct pvm_slot hold(u32 index)
{
	struct pvm_slot held = pvm_slot_hold(swap, index);

	if (held.tier == PVM_TIER_EMPTY && held.length == PVM_LOST) {
		expect(at_risk[index]);
		model[index] = 0;
		seen.losses++;
	}
	expect(held.tier != PVMEM_TIER_BUFFER || !bad[held.copy->where]);
	return held;
}

static u64 bytes_of(const struct pvm_slot *held)
{
	switch (held->tier) {
	case PVMEM_TIER_CACHE:
		return held->copy->where;
	case PVMEM_TIER_BUFFER:
		return nvm[held->copy->where];
	case PVMEM_TIER_DISK:
		expect(swap->disk_pages[held->disk].checksum == (u32)disk[held->disk]);
		return disk[held->disk];
	}
	return held->word;
}

static bool any_is_running(void)
{
	unsigned int i;

	for (i = 0; i < OPERATIONS; i++)
		if (operations[i].kind)
			return true;
	return false;
}

static void start_page_out(struct operation *op)
{
	struct pvm_group *group = pvm_group_find(swap, below(GROUPS)) ?: swap->groups;
	u8 tier = below(10);

	op->index = below(SLOTS);
	op->word = ++last_word;
	op->slot = (struct pvm_slot){ .tier = pvm_min(tier, PVMEM_TIER_BUFFER),
				      .group = group - swap->groups,
				      .word = op->word };
	if (tier == PVMEM_TIER_CACHE) {
		op->slot.copy = malloc(sizeof(*op->slot.copy));
		*op->slot.copy = (struct pvm_copy){ .where = op->word, .refs = 1 };
		op->slot.length = 1 + below(3000);
	} else if (tier >= PVMEM_TIER_BUFFER) {
		op->slot.copy = pvm_frame_take(swap, group, false);
		if (!op->slot.copy) {
			/* Whoever waits must have something to wait for. */
			expect(any_is_running() || pvm_next_to_destage(swap));
			seen.stalls++;
			return;
		}
		expect(!bad[op->slot.copy->where]);
		nvm[op->slot.copy->where] = op->word;
	}
	op->kind = PAGE_OUT;
}

static void start_page_in(struct operation *op)
{
	op->index = below(SLOTS);
	op->slot = hold(op->index);
	op->word = model[op->index];
	if (op->slot.tier == PVMEM_TIER_DISK)
		pvm_note_miss(swap, &op->slot);
	op->kind = PAGE_IN;
}

static void start_destaging(struct operation *op)
{
	struct pvm_batch *batch = &op->batch;
	unsigned int i;

	if (!pvm_destage_start(swap, batch)) {
		expect(any_is_running() || !pvm_next_to_destage(swap));
		return;
	}
	expect(batch->mask && !(batch->mask & swap->clusters[batch->cluster].used));
	for (i = 0; i < swap->group_count && batch->group->flags & PVMEM_GROUP_BUFFERED; i++)
		expect(!pvm_is_looser(&swap->groups[i], batch->group) ||
		       !swap->groups[i].dirty.count);
	seen.holes += !!swap->clusters[batch->cluster].used;
	/* Until it ends, the disk may hold anything there. */
	pvm_for_each_bit(i, batch->mask) {
		expect(!bad[batch->frames[i]->where]);
		disk[batch->cluster * PVM_CLUSTER_PAGES + i] = 0;
	}
	op->kind = BATCH;
}

static void finish_batch(struct pvm_batch *batch)
{
	u64 good = below(8) ? batch->mask : batch->write ? 0 : batch->mask & below(~0ULL);
	unsigned int bit;

	pvm_for_each_bit(bit, batch->mask) {
		u64 *there = &disk[batch->cluster * PVM_CLUSTER_PAGES + bit];
		u64 *frame = &nvm[batch->frames[bit]->where];

		if (batch->write) {
			*there = good ? *frame : 0;
			batch->checksums[bit] = *frame;
		} else {
			expect(batch->checksums[bit] == (u32)*there);
			*frame = good >> bit & 1 ? *there : 0;
		}
	}
	seen.failures += !good;
	seen.prefetches += !batch->write;
	pvm_batch_finish(swap, batch, good);
}

static void finish(struct operation *op)
{
	switch (op->kind) {
	case IDLE:
		return;
	case PAGE_OUT:
		pvm_slot_store(swap, op->index, &op->slot);
		model[op->index] = op->word;
		at_risk[op->index] = false;
		break;
	case PAGE_IN:
		expect(bytes_of(&op->slot) == op->word);
		if (op->slot.tier != PVM_TIER_EMPTY)
			seen.page_ins[op->slot.tier]++;
		pvm_slot_release(swap, &op->slot);
		break;
	case SPILL:
		nvm[op->frame->where] = bytes_of(&op->slot);
		pvm_spill_finish(swap, &op->slot, op->frame);
		seen.spills++;
		break;
	case BATCH:
		finish_batch(&op->batch);
		break;
	}
	op->kind = IDLE;
}

static void resize(u32 wanted)
{
	unsigned int i;

	for (i = 0; i < CHUNKS && swap->chunks.count < wanted; i++) {
		if (!chunk_taken[i])
			pvm_buffer_add(swap, pvm_chunk_new(i * PVM_CHUNK_PAGES));
		chunk_taken[i] = true;
	}
	swap->wanted_chunks = pvm_min(wanted, swap->chunks.count);
}

static void spoil_frames(void)
{
	u32 i, first = below(CHUNKS * PVM_CHUNK_PAGES - 4);

	for (i = 0; i < OPERATIONS; i++)
		finish(&operations[i]);
	memset(bad + first, true, 4);
	for (i = 0; i < SLOTS; i++)
		at_risk[i] |= swap->slots[i].tier == PVMEM_TIER_BUFFER &&
			      bad[swap->slots[i].copy->where] && swap->slots[i].disk == PVM_NONE;
}

static void release(struct pvm_chunk *chunk)
{
	chunk_taken[chunk->frames->where / PVM_CHUNK_PAGES] = false;
	memset(&nvm[chunk->frames->where], 0, PVM_CHUNK_PAGES * sizeof(*nvm));
	pvm_free(chunk);
}

static void shrink(void)
{
	struct pvm_chunk *empty;
	struct pvm_copy *to;
	u64 from;

	if ((to = pvm_shrink_move(swap, &from))) {
		expect(!bad[from] && !bad[to->where]);
		nvm[to->where] = nvm[from];
		seen.moves++;
	} else if ((empty = pvm_shrink_finish(swap))) {
		release(empty);
	} else if (pvm_buffer_is_shrinking(swap)) {
		expect(any_is_running() || pvm_next_to_destage(swap));
	}
}

static void change_group(void)
{
	struct pvmem_swap_group args = { .cgroup = below(GROUPS), .bound_ns = below(4) };
	struct pvm_group *group = pvm_group_find(swap, args.cgroup);

	args.flags = below(8);
	args.set = below(8) | PVMEM_GROUP_SET_BOUND | (below(3) ? 0 : PVMEM_GROUP_PULL);
	if (args.cgroup && !below(5))
		args.set = PVMEM_GROUP_DELETE;
	if (group || !pvm_group_create(swap, args.cgroup, &group))
		pvm_group_change(swap, group, &args);
}

/* The disk is slow: at some times a batch is left running far longer than the rest. */
static void step(u64 slowness)
{
	struct operation *op = &operations[below(OPERATIONS)];
	u64 choice = below(1000);
	u32 index = below(SLOTS);

	if (op->kind) {
		if (op->kind != BATCH || !below(slowness))
			finish(op);
	} else if (choice < 450) {
		start_page_out(op);
	} else if (choice < 650) {
		start_page_in(op);
	} else if (choice < 690) {
		pvm_slot_drop(swap, index);
		model[index] = 0;
	} else if (choice < 720) {
		op->frame = pvm_spill_start(swap, &op->slot);
		op->kind = op->frame ? SPILL : IDLE;
	} else if (choice < 800) {
		if (op < operations + OPERATIONS / 2 && !below(slowness))
			start_destaging(op);
	} else if (choice < 820) {
		if (op < operations + OPERATIONS / 2 && pvm_prefetch_start(swap, &op->batch))
			op->kind = BATCH;
	} else if (choice < 999) {
		shrink();
	} else {
		change_group();
	}
}

static void empty_and_destroy(void)
{
	struct pvm_chunk *chunk;
	u32 i;

	for (i = 0; i < OPERATIONS; i++)
		finish(&operations[i]);
	for (i = 0; i < SLOTS; i++) {
		struct pvm_slot held = hold(i);

		expect(bytes_of(&held) == model[i]);
		pvm_slot_release(swap, &held);
		/* Destroying frees what is cached. */
		if (held.tier != PVMEM_TIER_CACHE)
			pvm_slot_drop(swap, i);
		model[i] = 0;
	}
	audit_swap(swap);
	expect(!swap->frames_used && !swap->disk_used);
	for (i = 0; i < swap->cluster_count; i++)
		expect(!swap->clusters[i].pins && !swap->clusters[i].prefetching);
	for (i = 0; i < swap->group_count; i++)
		expect(!swap->groups[i].busy);
	pvm_swap_destroy(swap);
	while ((chunk = pvm_list_first(&swap->chunks))) {
		pvm_list_remove(&swap->chunks, &chunk->link);
		release(chunk);
	}
	free(swap);
}

/* Once on a disk with no spare room, and once on one with much. */
void swap_keeps_every_page_and_leaks_nothing(void)
{
	unsigned int spare, phase, i;

	memset(&seen, 0, sizeof(seen));
	for (spare = 1; spare <= 2; spare++) {
		swap = calloc(1, sizeof(*swap));
		expect(!pvm_swap_init(swap, SLOTS, spare * SLOTS / PVM_CLUSTER_PAGES));
		for (phase = 0; phase < 40; phase++) {
			u64 slowness = below(2) ? 1 : 30;

			resize(1 + below(CHUNKS));
			spoil_frames();
			for (i = 1; i <= 10000; i++) {
				step(slowness);
				if (!(i % 500))
					audit_swap(swap);
			}
		}
		empty_and_destroy();
	}
	for (i = 0; i < PVMEM_TIERS; i++)
		expect(seen.page_ins[i]);
	expect(seen.stalls && seen.spills && seen.moves && seen.prefetches && seen.failures &&
	       seen.holes && seen.losses);
}
