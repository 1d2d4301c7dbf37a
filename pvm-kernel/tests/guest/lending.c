// SPDX-License-Identifier: GPL-2.0
/* Lending blocks to the kernel, and taking them back. */
#include "harness.h"

#define POLICY "/sys/devices/system/memory/auto_online_blocks"

static int node_of(void *address)
{
	int node;

	ok(syscall(SYS_move_pages, 0, 1, &address, NULL, &node, 0));
	return node;
}

static int take_back(uint32_t index, uint32_t timeout_ms)
{
	struct pvmem_lend args = { .index = index, .timeout_ms = timeout_ms };

	return ioctl(device, PVMEM_IOC_TAKE_BACK, &args) ?: (int)args.index;
}

TEST(a_lent_block_is_a_node_and_its_pages_move_when_it_comes_back)
{
	struct pvmem_status before = status();
	uint32_t index = lend();
	char *bytes = map_on_lent_node(5 * MIB);

	same(before.blocks - 1, index);
	same(BLOCK, status().lent);
	stamp(bytes, 5 * MIB, 1);
	same(before.node, node_of(bytes));
	refused(EBUSY, control(LEND, pvmem_lend, .index = index));
	refused(EBUSY, control(FORMAT, pvmem_format, .flags = PVMEM_FORMAT_FORCE));
	same(index, take_back(PVMEM_ANY_BLOCK, 30000));
	check(node_of(bytes) != before.node && is_stamped(bytes, 5 * MIB, 1));
	same(PVMEM_BLOCK_FREE, block_at(index).state);
	same(before.free, status().free);
	same(before.journal_entries, status().journal_entries);
	refused(ENOENT, take_back(PVMEM_ANY_BLOCK, 0));
}

TEST(metadata_used_blocks_and_the_floor_are_never_lent)
{
	uint64_t room = status().free;

	ok(fallocate(create("a", 0), 0, 0, BLOCK));
	same(PVMEM_BLOCK_FIXED, block_at(0).state);
	same(PVMEM_BLOCK_USED, block_at(1).state);
	refused(EBUSY, control(LEND, pvmem_lend, .index = 0));
	refused(EBUSY, control(LEND, pvmem_lend, .index = 1));
	refused(ENOENT, control(LEND, pvmem_lend, .index = status().blocks));
	set_zones(PVMEM_UNLIMITED, BLOCK - PAGE, 0);
	refused(ENOSPC, control(LEND, pvmem_lend, .index = PVMEM_ANY_BLOCK));
	set_zones(PVMEM_UNLIMITED, PVMEM_UNLIMITED, room - BLOCK);
	lend();
	refused(ENOSPC, control(LEND, pvmem_lend, .index = PVMEM_ANY_BLOCK));
	/* Unbinding takes it back. */
	rebind();
	same(room - BLOCK, status().free);
}

TEST(a_pinned_page_makes_take_back_move_on_to_another_block)
{
	uint32_t stuck = status().blocks - 2, loose = lend();
	char *bytes;
	int held;

	/* The lower block, which is tried first, is alone when the page is placed. */
	same(stuck, lend());
	ok(take_back(loose, 30000));
	bytes = map_on_lent_node(PAGE);
	bytes[0] = 7;
	held = pin(bytes);
	same(loose, lend());

	same(loose, take_back(PVMEM_ANY_BLOCK, 2000));
	same(1, status().failed_take_backs);
	refused(EBUSY, take_back(stuck, 50));
	same(PVMEM_BLOCK_LENT, block_at(stuck).state);
	ok(close(held));
	ok(take_back(stuck, 30000));
	same(7, bytes[0]);
}

TEST(a_reservation_takes_lent_memory_back_and_so_does_a_fault)
{
	uint64_t room = status().free, kept = status().blocks * BLOCK - status().metadata;
	int region = create("a", room);
	char *stored = map(region, room), *bytes;

	for (; kept > BLOCK; kept -= BLOCK)
		lend();
	bytes = map_on_lent_node(5 * MIB);
	stamp(bytes, 5 * MIB, 1);
	ok(fallocate(region, 0, 0, kept));
	refused(ENOSPC, fallocate(region, 0, 0, room + PAGE));
	refused(ENOSPC, fallocate(create_volatile(0), 0, 0, PAGE));
	same(room - kept, status().lent);

	ok(fallocate(region, 0, kept, CHUNK));
	same(room - kept - BLOCK, status().lent);
	check(is_all(stored + kept, CHUNK, 0));
	stamp(stored + kept, CHUNK, 2);

	/* It is read first, so that the write finds the zero page in its way. */
	ok(fallocate(region, 0, 0, kept + BLOCK));
	same(0, stored[kept + BLOCK]);
	check(!raises_sigbus(stored + kept + BLOCK));
	same(0, status().lent);
	check(is_stamped(bytes, 5 * MIB, 1) && is_stamped(stored + kept, CHUNK, 2));
}

TEST(a_lent_block_comes_online_only_as_movable_memory)
{
	struct pvmem_lend args = { .index = PVMEM_ANY_BLOCK };
	char policy[32] = "", path[80];

	ok(read(ok(open(POLICY, O_RDONLY)), policy, sizeof(policy) - 1));
	ok(write_file(POLICY, "online_kernel"));
	ok(ioctl(device, PVMEM_IOC_LEND, &args));
	ok(write_file(POLICY, policy));
	snprintf(path, sizeof(path), "/sys/devices/system/memory/memory%llu/state",
		 block_at(args.index).address / BLOCK);
	refused(EINVAL, write_file(path, "online_kernel"));
	ok(write_file(path, "online_movable"));
	ok(take_back(args.index, 30000));
}
