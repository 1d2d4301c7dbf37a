// SPDX-License-Identifier: GPL-2.0
/* Which pages are free. Nothing here is stored: recovery rebuilds it from the owners. */
#include "buddy.h"

/* It starts with nothing free. */
int pvm_buddy_init(struct pvm_buddy *buddy, u64 pages)
{
	buddy->free = 0;
	buddy->height = PVM_CHUNK_ORDER;
	while (pages > 1ULL << buddy->height)
		buddy->height++;
	buddy->tree = pvm_alloc(sizeof(*buddy->tree) << (buddy->height + 1));
	return buddy->tree ? 0 : -ENOMEM;
}

void pvm_buddy_destroy(struct pvm_buddy *buddy)
{
	pvm_free(buddy->tree);
	buddy->tree = NULL;
}

static u64 node_of(const struct pvm_buddy *buddy, u64 page, unsigned int order)
{
	return ((1ULL << buddy->height) + page) >> order;
}

static void set_node(struct pvm_buddy *buddy, u64 node, u16 orders)
{
	u16 *tree = buddy->tree;

	tree[node] = orders;
	for (; node > 1; node >>= 1) {
		orders = tree[node] | tree[node ^ 1];
		if (tree[node >> 1] == orders)
			break;
		tree[node >> 1] = orders;
	}
}

/*
 * Splits the smallest block that is large enough, and of those the lowest, which
 * keeps chunks whole for 2 MiB faults and the top of the pool free for lending.
 */
bool pvm_buddy_alloc(struct pvm_buddy *buddy, unsigned int order, u64 *page)
{
	u16 *tree = buddy->tree;
	unsigned int found, level;
	u64 node = 1;

	if (!(tree[1] >> order))
		return false;
	found = order + __builtin_ctz(tree[1] >> order);
	for (level = buddy->height; level > found; level--)
		node = 2 * node + !(tree[2 * node] & (1U << found));
	for (; level > order; level--) {
		node *= 2;
		tree[node + 1] = 1U << (level - 1);
	}
	set_node(buddy, node, 0);
	buddy->free -= 1ULL << order;
	*page = (node << order) - (1ULL << buddy->height);
	return true;
}

static void free_block(struct pvm_buddy *buddy, u64 page, unsigned int order)
{
	u64 node = node_of(buddy, page, order);

	while (order < PVM_CHUNK_ORDER && buddy->tree[node ^ 1] == 1U << order) {
		buddy->tree[node] = 0;
		buddy->tree[node ^ 1] = 0;
		node >>= 1;
		order++;
	}
	set_node(buddy, node, 1U << order);
}

/* Any run of allocated pages can be freed, however it was allocated. */
void pvm_buddy_free(struct pvm_buddy *buddy, u64 page, u64 count)
{
	buddy->free += count;
	while (count) {
		unsigned int order = pvm_order_at(page, count);

		free_block(buddy, page, order);
		page += 1ULL << order;
		count -= 1ULL << order;
	}
}

/* Finds the lowest free block of @order, be it part of a larger one. */
bool pvm_buddy_lowest(const struct pvm_buddy *buddy, unsigned int order, u64 *page)
{
	const u16 *tree = buddy->tree;
	unsigned int level = buddy->height;
	u64 node = 1;

	if (!(tree[1] >> order))
		return false;
	for (; level > PVM_CHUNK_ORDER || tree[node] != 1U << level; level--)
		node = 2 * node + !(tree[2 * node] >> order);
	*page = (node << level) - (1ULL << buddy->height);
	return true;
}

/* Allocates this very block, if it is free. */
bool pvm_buddy_take(struct pvm_buddy *buddy, u64 page, unsigned int order)
{
	unsigned int level = order;

	while (buddy->tree[node_of(buddy, page, level)] != 1U << level)
		if (++level > PVM_CHUNK_ORDER)
			return false;
	while (level-- > order)
		buddy->tree[node_of(buddy, page, level) ^ 1] = 1U << level;
	set_node(buddy, node_of(buddy, page, order), 0);
	buddy->free -= 1ULL << order;
	return true;
}

/* Allocates this very run of whole chunks, if all of it is free. */
bool pvm_buddy_take_chunks(struct pvm_buddy *buddy, u64 page, u64 count)
{
	u64 first = node_of(buddy, page, PVM_CHUNK_ORDER);
	u64 end = first + (count >> PVM_CHUNK_ORDER);
	u64 node;

	for (node = first; node < end; node++)
		if (buddy->tree[node] != 1U << PVM_CHUNK_ORDER)
			return false;
	for (node = first; node < end; node++)
		set_node(buddy, node, 0);
	buddy->free -= count;
	return true;
}

static u64 free_below(const struct pvm_buddy *buddy, u64 node, unsigned int order)
{
	if (!buddy->tree[node])
		return 0;
	if (buddy->tree[node] == 1U << order)
		return 1ULL << order;
	return free_below(buddy, 2 * node, order - 1) + free_below(buddy, 2 * node + 1, order - 1);
}

u64 pvm_buddy_free_in_chunk(const struct pvm_buddy *buddy, u64 page)
{
	return free_below(buddy, node_of(buddy, page, PVM_CHUNK_ORDER), PVM_CHUNK_ORDER);
}
