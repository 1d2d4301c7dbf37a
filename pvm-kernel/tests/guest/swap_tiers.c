// SPDX-License-Identifier: GPL-2.0
/* Where pages go, and what becomes of them when the disk fails. Direct I/O makes counts exact. */
#include "swapping.h"

#define BUFFERED PVMEM_GROUP_BUFFERED
#define CRITICAL (PVMEM_GROUP_CRITICAL | BUFFERED)

static int swap;

TEST(each_kind_of_page_goes_to_its_tier_and_is_counted)
{
	struct pvmem_swap_group_info info;
	uint64_t id, counted = 0;
	char *page = map_anonymous(PAGE);
	int i;

	swap = open_swap(16 * MIB, 4 * MIB);
	id = make_group("critical", MS, CRITICAL);
	join("critical");
	same(10, write_pages(swap, 0, 10, FILLED));
	same(20, write_pages(swap, 10, 20, COMPRESSIBLE));
	same(30, write_pages(swap, 30, 30, RANDOM));
	same(10, read_pages(swap, 0, 10, FILLED));
	same(20, read_pages(swap, 10, 20, COMPRESSIBLE));
	same(30, read_pages(swap, 30, 30, RANDOM));
	memset(page, 1, PAGE);
	same(PAGE, pread(swap, page, PAGE, 60 * PAGE));
	check(is_all(page, PAGE, 0));

	info = group_info(id);
	for (i = 0; i < PVMEM_TIER_DISK; i++) {
		same(10 + 10 * i, info.pages[i]);
		same(10 + 10 * i, info.page_outs[i]);
		same(10 + 10 * i, info.page_ins[i].count);
	}
	for (i = 0; i < PVMEM_BUCKETS; i++)
		counted += info.page_ins[PVMEM_TIER_BUFFER].buckets[i];
	same(30, counted);
	same(30, swap_status().incompressible);
	same(30 * PAGE, swap_status().nvm_written);
	same(0, swap_status().disk_written);
	destroy_swap(swap);
}

TEST(the_cache_spills_its_oldest_pages_and_keeps_to_its_size)
{
	uint64_t id;

	swap = open_swap(16 * MIB, 16 * MIB);
	id = make_group("critical", MS, CRITICAL);
	join("critical");
	same(2048, write_pages(swap, 0, 2048, COMPRESSIBLE));
	same(2048, group_info(id).pages[PVMEM_TIER_CACHE]);
	ok(settings(.set = PVMEM_SWAP_SET_CACHE, .cache_size = 3 * MIB / 2));
	eventually(swap_status().cache_used <= 3 * MIB / 2);
	same(100, read_pages(swap, 0, 100, COMPRESSIBLE));
	same(100, group_info(id).page_ins[PVMEM_TIER_BUFFER].count);
	same(100, read_pages(swap, 1948, 100, COMPRESSIBLE));
	same(100, group_info(id).page_ins[PVMEM_TIER_CACHE].count);
	ok(settings(.set = PVMEM_SWAP_SET_CACHE, .cache_size = 0));
	eventually(!swap_status().cache_used && swap_status().spilled == 2048);
	same(2048, read_pages(swap, 0, 2048, COMPRESSIBLE));
	destroy_swap(swap);
}

TEST(the_loosest_bound_is_destaged_first_and_children_follow_their_parent)
{
	uint64_t tight, loose;

	swap = open_swap(32 * MIB, 4 * MIB);
	tight = make_group("tight", MS, BUFFERED);
	loose = make_group("loose", 10 * MS, BUFFERED);
	set_cgroup("tight", "cgroup.subtree_control", "+memory");
	join("tight/child");
	same(512, write_pages(swap, 0, 512, RANDOM));
	join("loose");
	same(2048, write_pages(swap, 512, 2048, RANDOM));
	wait_until_idle();
	same(512, group_info(tight).pages[PVMEM_TIER_BUFFER]);
	check(group_info(loose).pages[PVMEM_TIER_DISK] >= 2048 - 512);
	same(64 * PAGE * swap_status().write_service.count, swap_status().disk_written);

	ok(change_group(.cgroup = tight, .set = PVMEM_GROUP_SET_BOUND, .bound_ns = 20 * MS));
	same(768, write_pages(swap, 2560, 768, RANDOM));
	wait_until_idle();
	same(256, write_pages(swap, 3328, 256, RANDOM));
	same(0, group_info(tight).pages[PVMEM_TIER_BUFFER]);
	ok(change_group(.cgroup = tight, .set = PVMEM_GROUP_DELETE));
	same(3584, read_pages(swap, 0, 3584, RANDOM));
	destroy_swap(swap);
}

/* A 2 MiB buffer is at rest when under 320 of its pages are dirty. */
static void wait_for_headroom(uint64_t written)
{
	eventually(swap_status().disk_used / PAGE + 320 > written && !swap_status().in_flight);
}

/* Leaves the first @count pages on the disk alone, in their order, as the caller's group's. */
static void push_to_disk(uint64_t count)
{
	ok(change_group(.set = BUFFERED, .flags = BUFFERED));
	same(count + 512, write_pages(swap, 0, count + 512, RANDOM));
	wait_for_headroom(count + 512);
	same(512, write_pages(swap, count + 512, 512, RANDOM));
	wait_for_headroom(count + 1024);
}

TEST(a_page_in_prefetches_its_group_into_the_buffer)
{
	uint64_t id, on_disk;

	swap = open_swap(16 * MIB, 2 * MIB);
	id = make_group("loose", MS, BUFFERED);
	join("loose");
	push_to_disk(256);
	/* Without the flag, it takes a second miss. */
	same(1, read_pages(swap, 0, 1, RANDOM));
	same(PAGE, swap_status().disk_read);
	same(1, read_pages(swap, 1, 1, RANDOM));
	eventually(swap_status().prefetched == 63);

	ok(change_group(.cgroup = id, .set = PVMEM_GROUP_PREFETCH, .flags = PVMEM_GROUP_PREFETCH));
	same(1, read_pages(swap, 64, 1, RANDOM));
	eventually(swap_status().prefetched == 2 * 63);
	same(63, read_pages(swap, 65, 63, RANDOM));
	same(3, group_info(id).page_ins[PVMEM_TIER_DISK].count);
	same(63, group_info(id).page_ins[PVMEM_TIER_BUFFER].count);
	check(swap_status().read_latency.total_ns >= swap_status().read_service.total_ns);
	check(swap_status().read_service.total_ns);

	ok(settings(.set = PVMEM_SWAP_SET_BUFFER, .buffer_size = 8 * MIB));
	on_disk = group_info(id).pages[PVMEM_TIER_DISK];
	check(on_disk >= 768);
	ok(change_group(.cgroup = id, .set = PVMEM_GROUP_PULL));
	eventually(!group_info(id).pages[PVMEM_TIER_DISK]);
	same(1280, read_pages(swap, 0, 1280, RANDOM));
	same(3, group_info(id).page_ins[PVMEM_TIER_DISK].count);
	destroy_swap(swap);
}

static void *write_more(void *unused)
{
	same(1024, write_pages(swap, 2048, 1024, RANDOM));
	return unused;
}

static void *read_some(void *number)
{
	same(6, read_pages(swap, (long)number * 32, 6, RANDOM));
	return NULL;
}

TEST(page_ins_go_ahead_of_stalled_writes_within_the_queue)
{
	struct pvmem_swap_status before;
	pthread_t writer;

	swap = open_swap(16 * MIB, 2 * MIB);
	ok(settings(.set = PVMEM_SWAP_SET_DEPTH, .queue_depth = 3));
	push_to_disk(256);
	set_delays(1, 600000);
	before = swap_status();
	same(0, pthread_create(&writer, NULL, write_more, NULL));
	eventually(swap_status().stalls > before.stalls && swap_status().in_flight == 2);
	on_threads(8, read_some);
	check(swap_status().read_latency.count);
	/* Only a write that had started before the disk slowed down can have ended. */
	check(swap_status().write_service.count <= before.write_service.count + 2);
	same(3, swap_status().most_in_flight);

	ok(settings(.set = PVMEM_SWAP_SET_DEPTH, .queue_depth = 1));
	set_delays(1, 1);
	on_threads(8, read_some);
	same(0, pthread_join(writer, NULL));
	same(256, read_pages(swap, 2048, 256, RANDOM));
	destroy_swap(swap);
}

TEST(a_failed_write_keeps_its_pages_in_nvm_and_a_full_buffer_then_refuses_more)
{
	swap = open_swap(16 * MIB, 2 * MIB);
	set_faults(FAILING_WRITES);
	ok(write_file(PATIENCE_MS, "200"));
	same(512, write_pages(swap, 0, 1024, RANDOM));
	check(swap_status().write_errors && swap_status().refused);
	same(0, swap_status().disk_used);
	same(512, read_pages(swap, 0, 512, RANDOM));

	ok(write_file(PATIENCE_MS, "10000"));
	set_faults(SOUND);
	eventually(swap_status().disk_used);
	same(1024, write_pages(swap, 512, 1024, RANDOM));
	same(1536, read_pages(swap, 0, 1536, RANDOM));
	destroy_swap(swap);
}

TEST(a_failed_or_wrong_read_is_an_error_and_is_never_prefetched)
{
	int raw = ok(open("/dev/vda", O_RDWR | O_DIRECT));
	char *page = map_anonymous(PAGE);

	swap = open_swap(16 * MIB, 2 * MIB);
	push_to_disk(128);
	ok(change_group(.set = PVMEM_GROUP_PREFETCH, .flags = PVMEM_GROUP_PREFETCH));
	set_faults(FAILING);
	refused(EIO, pread(swap, page, PAGE, 0));
	eventually(swap_status().read_errors == 2);
	same(0, swap_status().prefetched);
	set_faults(SOUND);

	same(PAGE, pread(raw, page, PAGE, 5 * PAGE));
	page[4000] ^= 1;
	same(PAGE, pwrite(raw, page, PAGE, 5 * PAGE));
	same(1, read_pages(swap, 0, 1, RANDOM));
	eventually(swap_status().prefetched == 62);
	same(5, read_pages(swap, 0, 64, RANDOM));
	check(swap_status().checksum_errors >= 2);
	same(122, read_pages(swap, 6, 122, RANDOM));
	destroy_swap(swap);
}

TEST(a_disk_with_no_spare_room_is_rewritten_through_its_holes)
{
	int disk = slow_disk(), round;
	uint64_t at;

	ok(control(SWAP_CREATE, pvmem_swap_create, .disk = disk,
		   .offset = lseek(disk, 0, SEEK_END) - 4 * MIB,
		   .settings = { .set = PVMEM_SWAP_SET_BUFFER, .buffer_size = 2 * MIB }));
	same(4 * MIB, swap_status().size);
	swap = ok(open(SWAP, O_RDWR | O_DIRECT));
	same(1024, write_pages(swap, 0, 1024, RANDOM));
	for (round = 0; round < 2; round++)
		for (at = round; at < 1024; at += 2)
			same(1, write_pages(swap, at, 1, COMPRESSIBLE));
	same(1024, read_pages(swap, 0, 1024, COMPRESSIBLE));
	destroy_swap(swap);
}

TEST(page_ins_poll_a_disk_that_can_be_polled)
{
	int disk = ok(open("/dev/nullb0", O_RDWR));

	ok(create_swap(disk, 8 * MIB, 2 * MIB));
	swap = ok(open(SWAP, O_RDWR | O_DIRECT));
	same(1, swap_status().can_poll);
	ok(settings(.set = PVMEM_SWAP_SET_POLL, .poll = 1));
	push_to_disk(128);
	same(128, read_pages(swap, 0, 128, RANDOM));
	check(swap_status().polled);
	same(swap_status().read_service.count, swap_status().polled);
	destroy_swap(swap);
}

TEST(page_ins_go_on_when_the_disk_can_no_longer_be_polled)
{
	int disk = slow_disk();

	set_top_layer("linear /dev/nullb0 0");
	ok(create_swap(disk, 8 * MIB, 2 * MIB));
	swap = ok(open(SWAP, O_RDWR | O_DIRECT));
	ok(settings(.set = PVMEM_SWAP_SET_POLL, .poll = 1));
	push_to_disk(128);
	same(64, read_pages(swap, 0, 64, RANDOM));
	set_top_layer("delay /dev/nullb0 0 0");
	same(64, read_pages(swap, 64, 64, RANDOM));
	destroy_swap(swap);
	set_delays(1, 1);
}
