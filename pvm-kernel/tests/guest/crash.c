// SPDX-License-Identifier: GPL-2.0
/* Tests that need the machine to be killed, or restarted, and so are run by name. */
#include <sys/reboot.h>

#include "swapping.h"

#define STORED (5 * MIB)

TEST(before_a_crash_nopersist_lent_and_swapped_pages_hold_data)
{
	uint64_t scratch;

	stamp(map(create("kept", STORED), STORED), STORED, 1);
	fill_with_secrets(map(create("deleted", MIB), MIB), MIB);
	ok(control(DELETE, pvmem_delete_args, .guid = "deleted"));
	put_secrets_in_memory();
	scratch = status().free;
	fill_with_secrets(map(create_volatile(scratch), scratch), scratch);
	same(0, status().free);
	printf("ready to be killed\n");
	pause();
}

/* The NVDIMM has counted that crash as an unsafe shutdown. */
TEST(after_a_crash_the_stores_are_suspect_and_the_rest_is_wiped)
{
	same(1, status().unsafe_shutdowns);
	same(1, status().suspect_regions);
	eventually(!status().unwiped);
}

TEST(after_a_crash_they_are_free_and_zero)
{
	struct pvmem_status now = status();
	int region = create("all", now.free);

	same(STORED, now.persistent);
	same(now.size - now.metadata - STORED, now.free);
	ok(fallocate(region, 0, 0, now.free));
	check(is_all(map(region, now.free), now.free, 0));
	check(is_stamped(map(ok(open_region("kept", 0, WRITING, 0)), STORED), STORED, 1));
}

/* Nothing can be given back: swap is open, and pipes hold a lent page and a NOPERSIST one. */
TEST(power_goes_off_with_memory_in_use)
{
	char *lent, *scratch = map(create_volatile(PAGE), PAGE);

	fill_with_secrets(map(create("kept", 3 * PAGE), 3 * PAGE), 3 * PAGE);
	put_secrets_in_memory();
	lent = map_on_lent_node(PAGE);
	fill_with_secrets(lent, PAGE);
	fill_with_secrets(scratch, PAGE);
	pin(lent);
	pin(scratch);
	ok(write_file(TAKE_BACK_MS, "100"));
	ok(reboot(RB_POWER_OFF));
}

TEST(the_machine_restarts_with_memory_in_use)
{
	fill_with_secrets(map(create("kept", 3 * PAGE), 3 * PAGE), 3 * PAGE);
	ok(close(put_secrets_in_memory()));
	ok(reboot(RB_AUTOBOOT));
}

/* It leaves the namespace unusable, so it is the last test of its boot. */
TEST(unbinding_gives_up_on_pinned_pages_and_keeps_drivers_off)
{
	int region = create("a", PAGE), held;
	char *bytes = map(region, PAGE), buffer[PAGE];

	memset(bytes, 8, PAGE);
	held = pin(bytes);
	ok(munmap(bytes, PAGE));
	ok(close(region));
	ok(write_file("/sys/module/pvmem/parameters/unbind_ms", "100"));
	lend();
	bytes = map_on_lent_node(PAGE);
	memset(bytes, 7, PAGE);
	pin(bytes);
	ok(write_file(TAKE_BACK_MS, "100"));
	ok(close(device));
	ok(tell_driver("pvmem", "unbind"));
	refused(EBUSY, tell_driver("pvmem", "bind"));
	refused(EBUSY, tell_driver("nd_pmem", "bind"));
	refused(EWOULDBLOCK, syscall(SYS_delete_module, "pvmem", O_NONBLOCK));
	same(PAGE, read(held, buffer, PAGE));
	check(is_all(bytes, PAGE, 7) && is_all(buffer, PAGE, 8));
}
