/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PVM_BUDDY_H
#define PVM_BUDDY_H

#include "format.h"

/*
 * A buddy allocator of orders 0 to PVM_CHUNK_ORDER, kept as a binary tree in DRAM.
 * Bit k of a node is set if a free block of order k lies at or below it. The nodes
 * below a free block are zero. The caller locks.
 */
struct pvm_buddy {
	u16 *tree;
	unsigned int height;
	u64 free;
};

int pvm_buddy_init(struct pvm_buddy *buddy, u64 pages);
void pvm_buddy_destroy(struct pvm_buddy *buddy);
bool pvm_buddy_alloc(struct pvm_buddy *buddy, unsigned int order, u64 *page);
void pvm_buddy_free(struct pvm_buddy *buddy, u64 page, u64 count);
bool pvm_buddy_lowest(const struct pvm_buddy *buddy, unsigned int order, u64 *page);
bool pvm_buddy_take(struct pvm_buddy *buddy, u64 page, unsigned int order);
bool pvm_buddy_take_chunks(struct pvm_buddy *buddy, u64 page, u64 count);
u64 pvm_buddy_free_in_chunk(const struct pvm_buddy *buddy, u64 page);

/* The order of the largest aligned block that starts at @page and has at most @count pages. */
static inline unsigned int pvm_order_at(u64 page, u64 count)
{
	unsigned int order = __builtin_ctzll(page | PVM_CHUNK_PAGES);

	while (count < 1ULL << order)
		order--;
	return order;
}

#endif
