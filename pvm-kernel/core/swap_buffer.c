// SPDX-License-Identifier: GPL-2.0
/*
 * The paging buffer: who gets a frame, who is destaged to make room, and resizing.
 *
 * A destaged page keeps its frame, clean, until another page needs it. So the headroom
 * that spares page-outs a wait for the disk goes on serving page-ins.
 */
#include "swap.h"

struct pvm_chunk *pvm_chunk_new(u64 page)
{
	struct pvm_chunk *chunk = pvm_alloc(sizeof(*chunk));
	u32 i;

	for (i = 0; chunk && i < PVM_CHUNK_PAGES; i++)
		chunk->frames[i] = (struct pvm_copy){ .where = page + i, .slot = PVM_NONE };
	return chunk;
}

void pvm_buffer_add(struct pvm_swap *swap, struct pvm_chunk *chunk)
{
	struct pvm_link *after = swap->chunks.ends.prev;
	u32 i;

	while (after != &swap->chunks.ends &&
	       ((struct pvm_chunk *)after)->frames->where > chunk->frames->where)
		after = after->prev;
	pvm_list_insert(&swap->chunks, after, &chunk->link);
	for (i = 0; i < PVM_CHUNK_PAGES; i++)
		pvm_list_append(&swap->free, &chunk->frames[i].link);
}

/* How many frames are kept ready to be taken: a 16th, within 1 and 16 MiB. */
u32 pvm_buffer_headroom(const struct pvm_swap *swap)
{
	return pvm_min(pvm_max(swap->chunks.count * PVM_CHUNK_PAGES / 16, 256), 4096);
}

struct pvm_list *pvm_frame_list(struct pvm_swap *swap, const struct pvm_slot *slot)
{
	struct pvm_group *group = pvm_group_of(swap, slot);

	return slot->disk == PVM_NONE ? &group->dirty : &group->clean;
}

/* Freed frames are reused last, which spreads the wear. */
void pvm_frame_put(struct pvm_swap *swap, struct pvm_copy *frame)
{
	if (--frame->refs)
		return;
	swap->frames_used--;
	if (!swap->leaving || frame->where - swap->leaving->frames->where >= PVM_CHUNK_PAGES)
		pvm_list_append(&swap->free, &frame->link);
}

static void evict_clean(struct pvm_swap *swap, struct pvm_group *group)
{
	struct pvm_copy *frame = pvm_list_first(&group->clean);

	pvm_list_remove(&group->clean, &frame->link);
	pvm_slot_set_tier(swap, &swap->slots[frame->slot], PVMEM_TIER_DISK);
	frame->slot = PVM_NONE;
	pvm_frame_put(swap, frame);
}

/* Whether a good frame now heads the free list. */
static bool has_free_frame(struct pvm_swap *swap)
{
	struct pvm_copy *frame;

	while ((frame = pvm_list_first(&swap->free)) && pvm_frame_is_bad(swap, frame)) {
		pvm_list_remove(&swap->free, &frame->link);
		swap->frames_bad++;
	}
	return frame;
}

/* Whether every frame is bad, so that waiting for one is in vain. */
bool pvm_buffer_is_dead(const struct pvm_swap *swap)
{
	return swap->frames_bad && swap->frames_bad == swap->chunks.count * PVM_CHUNK_PAGES;
}

/*
 * Returns a frame for a page of @group, or NULL until more is destaged. It takes a tighter
 * group's clean frame only while the looser ones hold less than the headroom. With @spare,
 * it takes none but a looser group's.
 */
struct pvm_copy *pvm_frame_take(struct pvm_swap *swap, const struct pvm_group *group, bool spare)
{
	struct pvm_copy *frame;
	u32 held = 0, i;

	for (i = 0; i < swap->group_count && !has_free_frame(swap); i++) {
		struct pvm_group *other = swap->order[i];

		if (spare ? !pvm_is_looser(other, group)
			  : held >= pvm_buffer_headroom(swap) && pvm_is_looser(group, other))
			break;
		while (other->clean.count && !has_free_frame(swap))
			evict_clean(swap, other);
		held += other->dirty.count + other->busy;
	}
	frame = has_free_frame(swap) ? pvm_list_first(&swap->free) : NULL;
	if (frame) {
		pvm_list_remove(&swap->free, &frame->link);
		frame->refs = 1;
		swap->frames_used++;
	}
	return frame;
}

/* The loosest group with a dirty page, if fewer than @wanted frames are or will be ready. */
static struct pvm_group *short_of_room(struct pvm_swap *swap, u32 wanted)
{
	u32 room = swap->free.count, dirty = 0, i;
	struct pvm_group *loosest = NULL;

	/* A tighter group's clean frames count only until the looser ones can fill a cluster. */
	for (i = 0; i < swap->group_count && dirty < PVM_CLUSTER_PAGES; i++) {
		struct pvm_group *group = swap->order[i];

		room += group->clean.count + group->busy;
		if (room >= wanted)
			return NULL;
		if (!dirty && group->dirty.count)
			loosest = group;
		dirty += group->dirty.count;
	}
	return loosest;
}

/* It starts a cluster short of the headroom and then restores it all, so that requests are full. */
struct pvm_group *pvm_next_to_destage(struct pvm_swap *swap)
{
	u32 slack = swap->making_room ? 0 : PVM_CLUSTER_PAGES - 1, i;
	struct pvm_group *group;

	for (i = 0; i < swap->group_count; i++) {
		group = swap->order[i];
		if (group->flags & PVMEM_GROUP_BUFFERED)
			break;
		if (group->dirty.count >= PVM_CLUSTER_PAGES)
			return group;
	}
	group = short_of_room(swap, pvm_buffer_headroom(swap) - slack);
	swap->making_room = group;
	return group;
}

bool pvm_buffer_is_shrinking(const struct pvm_swap *swap)
{
	return swap->leaving || swap->chunks.count > swap->wanted_chunks;
}

/* The highest, since the pool lends from the top. */
static void choose_leaving(struct pvm_swap *swap)
{
	struct pvm_chunk *chunk = (struct pvm_chunk *)swap->chunks.ends.prev;
	u32 i;

	pvm_list_remove(&swap->chunks, &chunk->link);
	for (i = 0; i < PVM_CHUNK_PAGES; i++) {
		if (chunk->frames[i].refs)
			continue;
		if (chunk->frames[i].link.next)
			pvm_list_remove(&swap->free, &chunk->frames[i].link);
		else
			swap->frames_bad--;
	}
	swap->leaving = chunk;
}

static struct pvm_copy *next_to_move(struct pvm_chunk *chunk)
{
	u32 i;

	for (i = 0; i < PVM_CHUNK_PAGES; i++)
		if (chunk->frames[i].link.next)
			return &chunk->frames[i];
	return NULL;
}

/*
 * Moves a page out of the chunk that is leaving, and returns its new frame. The caller
 * copies it before it unlocks.
 */
struct pvm_copy *pvm_shrink_move(struct pvm_swap *swap, u64 *from)
{
	struct pvm_copy *old, *frame;
	struct pvm_slot *slot;

	if (!pvm_buffer_is_shrinking(swap))
		return NULL;
	if (!swap->leaving)
		choose_leaving(swap);
	while ((old = next_to_move(swap->leaving))) {
		if (pvm_slot_leave_bad_frame(swap, old->slot))
			continue;
		slot = &swap->slots[old->slot];
		frame = pvm_frame_take(swap, pvm_group_of(swap, slot), false);
		if (!frame)
			return NULL;
		if (old->slot != PVM_NONE)
			break;
		/* It was clean, and has just been evicted. */
		pvm_frame_put(swap, frame);
	}
	if (!old)
		return NULL;
	*from = old->where;
	pvm_list_insert(pvm_frame_list(swap, slot), &old->link, &frame->link);
	pvm_list_remove(pvm_frame_list(swap, slot), &old->link);
	frame->slot = old->slot;
	slot->copy = frame;
	old->slot = PVM_NONE;
	pvm_frame_put(swap, old);
	return frame;
}

/* Hands the caller the chunk that is leaving, once it is empty. */
struct pvm_chunk *pvm_shrink_finish(struct pvm_swap *swap)
{
	struct pvm_chunk *chunk = swap->leaving;
	u32 i;

	for (i = 0; chunk && i < PVM_CHUNK_PAGES; i++)
		if (chunk->frames[i].refs)
			return NULL;
	swap->leaving = NULL;
	return chunk;
}
