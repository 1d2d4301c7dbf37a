// SPDX-License-Identifier: GPL-2.0
/* What the raw namespace still shows of programs' memory. */
#include "swapping.h"

TEST(unbinding_wipes_all_that_was_not_stored)
{
	int swap;

	fill_with_secrets(map(create("kept", 3 * PAGE), 3 * PAGE), 3 * PAGE);
	fill_with_secrets(map(create("deleted", MIB), MIB), MIB);
	ok(control(DELETE, pvmem_delete_args, .guid = "deleted"));
	swap = put_secrets_in_memory();
	ok(close(swap));
	same(3, count_raw_secrets());
	rebind();
	same(0, status().unwiped);
}

TEST(a_freed_page_is_wiped_in_the_background)
{
	int region = create("a", 4 * MIB);

	fill_with_secrets(map(region, 4 * MIB), 4 * MIB);
	ok(punch(region, PAGE, 4 * MIB));
	eventually(!status().unwiped);
	same(1, count_raw_secrets());
	rebind();
}

TEST(a_format_leaves_nothing)
{
	int region = create("a", 5 * MIB), raw;
	char *bytes = map(region, 5 * MIB);

	fill_with_secrets(bytes, 5 * MIB);
	ok(munmap(bytes, 5 * MIB));
	ok(close(region));
	format();
	same(0, status().unwiped);
	same(0, count_raw_secrets());

	/* Nor of what the namespace held before it had a pool. */
	raw = open_raw_disk();
	bytes = aligned_alloc(PAGE, PAGE);
	fill_with_secrets(bytes, PAGE);
	same(PAGE, pwrite(raw, bytes, PAGE, 0));
	same(PAGE, pwrite(raw, bytes, PAGE, lseek(raw, -PAGE, SEEK_END)));
	close_raw_disk(raw);
	claim();
	format();
	same(0, status().unwiped);
	same(0, count_raw_secrets());
	rebind();
}

TEST(the_swap_disk_shows_nothing_of_the_pages_that_it_holds)
{
	char *pages = map_anonymous(4 * MIB), *seen = map_anonymous(PAGE);
	int disk = ok(open("/dev/vda", O_RDWR | O_DIRECT)), swap, written = 0, i;

	same(4 * MIB, pwrite(disk, pages, 4 * MIB, 0));
	ok(create_swap(disk, 0, CHUNK));
	swap = ok(open(SWAP, O_RDWR | O_DIRECT));
	fill_with_secrets(pages, 4 * MIB);
	same(4 * MIB, pwrite(swap, pages, 4 * MIB, 0));
	wait_until_idle();
	/* The pages are alike, and not even that shows. */
	for (i = 0; i < 64; i++) {
		same(PAGE, pread(disk, seen, PAGE, i * PAGE));
		written += !is_all(seen, PAGE, 0);
		check(memcmp(seen, pages, 16) && memcmp(seen, pages + PAGE, 16));
		memcpy(pages + PAGE, seen, 16);
	}
	same(64, written);
	same(PAGE, pread(swap, seen, PAGE, 0));
	check(!memcmp(seen, pages, PAGE));
	destroy_swap(swap);
}

TEST(hibernation_is_refused)
{
	refused(EBUSY, write_file("/sys/power/state", "disk"));
}
