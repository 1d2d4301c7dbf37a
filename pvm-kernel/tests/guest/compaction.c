// SPDX-License-Identifier: GPL-2.0
/* Small regions that were made while the pool was crowded, and so lie in every block. */
#include "harness.h"

#define SMALL (536 * 1024UL)
#define STORES 8

static int stores[STORES];

/* Spreads the stores over the two blocks that could be lent. */
static void scatter(void)
{
	int crowd = create_volatile(0), i;
	char name[] = "0";

	for (i = 0; i < STORES; i++, name[0]++) {
		uint64_t more = status().free - (i < STORES / 2 ? BLOCK + 8 * MIB : 8 * MIB);

		if (i % (STORES / 2) == 0)
			ok(fallocate(crowd, 0, allocated(crowd), more));
		stores[i] = create(name, SMALL);
		ok(fallocate(stores[i], 0, 0, SMALL));
	}
	ok(close(crowd));
	same(PVMEM_BLOCK_USED, block_at(1).state);
	same(PVMEM_BLOCK_USED, block_at(2).state);
}

static volatile uint64_t *counters;
static bool done;

/* It never stops writing to a store that is being moved. */
static void *count_up(void *unused)
{
	uint64_t rounds, at;

	for (rounds = 0; !__atomic_load_n(&done, __ATOMIC_RELAXED); rounds++)
		for (at = 0; at < SMALL / 8; at += PAGE / 8)
			same(rounds, counters[at]++);
	return unused;
}

TEST(small_regions_move_together_so_that_every_block_can_be_lent)
{
	char *bytes[STORES], name[] = "0";
	pthread_t writer;
	int held, held_closed, i;

	scatter();
	for (i = 0; i < STORES - 1; i++) {
		bytes[i] = map(stores[i], SMALL);
		stamp(bytes[i], SMALL, i);
	}
	/* I/O could be writing to a page of an open one, and to one of a closed one. */
	held = pin(bytes[1]);
	held_closed = pin(bytes[0]);
	ok(munmap(bytes[0], SMALL));
	ok(close(stores[0]));
	counters = (uint64_t *)map(stores[STORES - 1], SMALL);
	same(0, pthread_create(&writer, NULL, count_up, NULL));
	eventually(counters[0]);

	same(2, lend());
	refused(ENOSPC, control(LEND, pvmem_lend, .index = PVMEM_ANY_BLOCK));
	ok(close(held));
	refused(ENOSPC, control(LEND, pvmem_lend, .index = PVMEM_ANY_BLOCK));
	ok(close(held_closed));
	same(1, lend());
	__atomic_store_n(&done, true, __ATOMIC_RELAXED);
	same(0, pthread_join(writer, NULL));
	for (i = 1; i < STORES - 1; i++)
		check(is_stamped(bytes[i], SMALL, i));

	rebind();
	same(STORES * SMALL, status().persistent);
	for (i = 0; i < STORES - 1; i++, name[0]++)
		check(is_stamped(map(ok(open_region(name, 0, WRITING, 0)), SMALL), SMALL, i));
}
