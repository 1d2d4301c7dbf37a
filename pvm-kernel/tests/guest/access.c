// SPDX-License-Identifier: GPL-2.0
/* What one user can do to another's regions. */
#include <grp.h>
#include <sched.h>

#include "harness.h"

#define ALICE 1001
#define BOB 1002

static int set_mode(uint32_t mode)
{
	return control(SET_ACCESS, pvmem_access, .guid = "diary", .flags = PVMEM_ACCESS_MODE,
		       .mode = mode);
}

static int set_quota(uint64_t quota)
{
	return control(SET_ACCESS, pvmem_access, .guid = "diary", .flags = PVMEM_ACCESS_QUOTA,
		       .quota = quota);
}

static void alice_writes(void)
{
	become(ALICE);
	stamp(map(create("diary", PAGE), PAGE), PAGE, 1);
}

static void bob_can_change_nothing(void)
{
	become(BOB);
	refused(EACCES, open_region("diary", 0, WRITING, 0));
	refused(EACCES, open_region("diary", 1, CREATING, 0));
	refused(EACCES, control(DELETE, pvmem_delete_args, .guid = "diary"));
	refused(EPERM,
		control(DELETE, pvmem_delete_args, .guid = "diary", .flags = PVMEM_DELETE_GUID));
	refused(EPERM, set_mode(0666));
	refused(EPERM, control(FORMAT, pvmem_format, .flags = PVMEM_FORMAT_FORCE));
	refused(EPERM, control(SET_ZONES, pvmem_zones, .storage_floor = 0));
	refused(EPERM, control(LEND, pvmem_lend, .index = PVMEM_ANY_BLOCK));
	refused(EPERM, control(TAKE_BACK, pvmem_lend, .index = PVMEM_ANY_BLOCK));
}

static void bob_is_shut_out(void)
{
	bob_can_change_nothing();
	refused(EACCES, open_region("diary", 0, READING, 0));
	refused(EACCES, control(NEXT_REGION, pvmem_region_info, .guid = "diary"));
	refused(EACCES, control(CHECK, pvmem_check_args, .guid = "diary"));
	refused(ENOENT, control(NEXT_GUID, pvmem_guid_info, .cursor = 0));
}

static void bob_can_only_read(void)
{
	char path[32];
	int region;

	bob_can_change_nothing();
	region = ok(open_region("diary", 0, READING, 0));
	check(is_stamped(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, region, 0), PAGE, 1));
	refused(EACCES, (long)mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, region, 0));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", region);
	ok(open(path, O_RDONLY));
	refused(EACCES, open(path, O_RDWR));
	refused(EACCES, truncate(path, 0));
	refused(EPERM, fchmod(region, 0666));
}

TEST(a_second_user_cannot_map_list_or_delete_what_the_first_made)
{
	in_child(alice_writes);
	in_child(bob_is_shut_out);
	rebind();
	in_child(bob_is_shut_out);
	same(PAGE, status().persistent);
}

TEST(the_mode_lets_others_and_the_group_in)
{
	in_child(alice_writes);
	ok(set_mode(0604));
	in_child(bob_can_only_read);
	ok(set_mode(0640));
	in_child(bob_is_shut_out);
	ok(control(SET_ACCESS, pvmem_access, .guid = "diary", .flags = PVMEM_ACCESS_OWNER,
		   .uid = ALICE, .gid = BOB));
	in_child(bob_can_only_read);
}

static void alice_reads_in_a_user_namespace(void)
{
	become(ALICE);
	ok(unshare(CLONE_NEWUSER));
	check(is_stamped(map(ok(open_region("diary", 0, WRITING, 0)), PAGE), PAGE, 1));
}

static void bob_gains_nothing_in_a_user_namespace(void)
{
	become(BOB);
	ok(unshare(CLONE_NEWUSER));
	refused(EACCES, open_region("diary", 0, READING, 0));
	refused(EPERM, set_mode(0666));
}

TEST(a_user_namespace_neither_costs_nor_gives_access)
{
	in_child(alice_writes);
	in_child(alice_reads_in_a_user_namespace);
	ok(open_region("diary", 0, READING, 0));
	in_child(alice_reads_in_a_user_namespace);
	in_child(bob_gains_nothing_in_a_user_namespace);
}

TEST(an_owner_can_lower_a_quota_but_not_raise_it_or_give_the_guid_away)
{
	alice_writes();
	ok(set_quota(MIB));
	refused(EPERM, set_quota(2 * MIB));
	refused(EPERM, set_quota(0));
	refused(EPERM, control(SET_ACCESS, pvmem_access, .guid = "diary",
			       .flags = PVMEM_ACCESS_OWNER, .uid = BOB, .gid = BOB));
	ok(control(DELETE, pvmem_delete_args, .guid = "diary", .flags = PVMEM_DELETE_GUID));
}

static int set_group(uint32_t gid)
{
	return control(SET_ACCESS, pvmem_access, .guid = "diary", .flags = PVMEM_ACCESS_OWNER,
		       .uid = PVMEM_SAME_ID, .gid = gid);
}

static void alice_shares_with_a_group_of_hers(void)
{
	ok(setgroups(1, (gid_t[]){ BOB }));
	ok(setresuid(ALICE, ALICE, ALICE));
	refused(EPERM, set_group(BOB + 1));
	ok(set_group(BOB));
	ok(set_mode(0640));
}

TEST(an_owner_can_choose_any_of_their_own_groups)
{
	in_child(alice_writes);
	in_child(alice_shares_with_a_group_of_hers);
	in_child(bob_can_only_read);
}
