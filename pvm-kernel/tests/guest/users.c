// SPDX-License-Identifier: GPL-2.0
/* Who holds the pool's pages, and how many each user may. */
#include <sys/fsuid.h>

#include "harness.h"

#define ALICE 1001
#define BOB 1002

static struct pvmem_user_info user_info(uint32_t uid)
{
	struct pvmem_user_info info = {};

	while (!ioctl(device, PVMEM_IOC_NEXT_USER, &info))
		if (info.uid == uid)
			return info;
	same(ENOENT, errno);
	return (struct pvmem_user_info){};
}

static void set_limit(uint32_t uid, uint64_t limit)
{
	ok(control(SET_LIMIT, pvmem_user_limit, .uid = uid, .limit = limit));
}

/* Root takes all but @room, so that filling the rest is quick. */
static void leave(uint64_t room)
{
	ok(fallocate(create("ballast", 0), 0, 0, status().free - room));
}

/* Grows a region until the user may have no more. */
static uint64_t hoard(int region)
{
	uint64_t step;

	for (step = 8 * MIB; step >= PAGE; step /= 2)
		while (!fallocate(region, 0, allocated(region), step))
			continue;
	same(EDQUOT, errno);
	return allocated(region);
}

TEST(by_default_one_user_cannot_starve_the_stores_of_another)
{
	int scratch;

	leave(32 * MIB);
	setfsuid(ALICE);
	scratch = create_volatile(32 * MIB);
	refused(EDQUOT, fallocate(scratch, 0, 0, 32 * MIB));
	same(0, allocated(scratch));
	same(16 * MIB, hoard(scratch));
	check(raises_sigbus(map(scratch, 32 * MIB) + 16 * MIB));
	same(15 * MIB, hoard(create("hoard", 0)));
	setfsuid(BOB);
	same(15 * MIB / 16, hoard(create("late", 0)));
}

TEST(by_default_one_user_cannot_take_every_guid_or_region)
{
	char name[16];
	int count, region;

	setfsuid(ALICE);
	for (count = 0;
	     sprintf(name, "%d", count), (region = open_region(name, 0, CREATING, 0)) >= 0; count++)
		ok(close(region));
	same(EDQUOT, errno);
	same(status().max_guids * 15 / 16, count);
	for (; (region = open_region("0", count, CREATING, 0)) >= 0; count++)
		ok(close(region));
	same(EDQUOT, errno);
	same(status().max_regions * 15 / 16, count);
	setfsuid(BOB);
	create("late", 0);
}

TEST(a_limit_covers_all_that_a_user_holds_and_lasts)
{
	int scratch, held;

	set_limit(PVMEM_EVERY_USER, MIB);
	set_limit(ALICE, 3 * MIB);
	refused(EINVAL, control(SET_LIMIT, pvmem_user_limit, .uid = BOB, .limit = 1));
	setfsuid(ALICE);
	ok(fallocate(create("one", 0), 0, 0, MIB));
	ok(fallocate(create("two", 0), 0, 0, MIB));
	setfsuid(0);
	rebind();
	ok(fallocate(create("root's", 0), 0, 0, 4 * MIB));
	setfsuid(BOB);
	same(MIB, hoard(create_volatile(0)));
	setfsuid(ALICE);
	scratch = create_volatile(0);
	same(MIB, hoard(scratch));

	/* A page that a pipe keeps from being freed still counts. */
	held = pin(map(scratch, PAGE));
	ok(ftruncate(scratch, 0));
	same(MIB - PAGE, hoard(scratch));
	same(PAGE, user_info(ALICE).draining);
	ok(close(held));
	eventually(!user_info(ALICE).draining);

	setfsuid(0);
	ok(control(SET_ACCESS, pvmem_access, .guid = "two", .flags = PVMEM_ACCESS_OWNER, .uid = BOB,
		   .gid = PVMEM_SAME_ID));
	same(MIB, user_info(BOB).persistent);
	same(2 * MIB, hoard(scratch));
	set_limit(ALICE, PVMEM_NO_OWN_LIMIT);
	same(MIB, user_info(ALICE).limit);
	set_limit(ALICE, PVMEM_UNLIMITED);
	ok(fallocate(scratch, 0, 0, 4 * MIB));
	become(ALICE);
	refused(EPERM, control(SET_LIMIT, pvmem_user_limit, .uid = ALICE, .limit = 0));
}

TEST(root_sees_who_holds_every_page_and_a_user_sees_only_their_own)
{
	struct pvmem_unnamed_info info = {};
	struct stat about;
	int scratch;

	setfsuid(ALICE);
	scratch = create_volatile(5 * MIB);
	stamp(map(scratch, 5 * MIB), 2 * MIB, 1);
	ok(fallocate(create("named", 0), 0, 0, PAGE));
	setfsuid(BOB);
	ok(fallocate(create("deleted", 0), 0, 0, MIB));
	ok(control(DELETE, pvmem_delete_args, .guid = "deleted", .flags = PVMEM_DELETE_GUID));
	same(0, user_info(ALICE).capacity);
	ok(ioctl(device, PVMEM_IOC_NEXT_UNNAMED, &info));
	check(info.uid == BOB && info.flags == PVMEM_UNNAMED_DELETED && info.allocated == MIB);
	refused(ENOENT, ioctl(device, PVMEM_IOC_NEXT_UNNAMED, &info));

	setfsuid(0);
	same(status().capacity, user_info(ALICE).capacity);
	same(status().persistent, user_info(ALICE).persistent + user_info(BOB).persistent);
	info.cursor = 0;
	ok(ioctl(device, PVMEM_IOC_NEXT_UNNAMED, &info));
	ok(fstat(scratch, &about));
	check(info.uid == ALICE && !info.flags && info.inode == about.st_ino);
	check(info.length == 5 * MIB && info.allocated == 2 * MIB);
	check(info.pid == (uint32_t)getpid() && !strcmp(info.command, "guest"));
}
