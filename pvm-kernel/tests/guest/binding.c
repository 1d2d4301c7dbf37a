// SPDX-License-Identifier: GPL-2.0
/* Binding, unbinding, loading, and pools that were damaged meanwhile. */
#include "swapping.h"

/* Hands the namespace to the block driver, and returns its first 4 MiB. */
static char *open_raw(int *raw)
{
	char *start = aligned_alloc(PAGE, 4 * MIB);

	*raw = open_raw_disk();
	same(4 * MIB, pread(*raw, start, 4 * MIB, 0));
	return start;
}

static void close_raw(int raw, const char *start)
{
	same(4 * MIB, pwrite(raw, start, 4 * MIB, 0));
	close_raw_disk(raw);
}

static void flip(size_t offset)
{
	int raw;
	char *start = open_raw(&raw);

	start[offset] ^= 1;
	close_raw(raw, start);
	rebind();
}

TEST(a_namespace_with_no_pool_is_left_alone_until_it_is_formatted)
{
	int raw;
	char *start = open_raw(&raw);

	memset(start, 0x5a, 4 * MIB);
	close_raw(raw, start);
	refused(ENODEV, tell_driver("pvmem", "bind"));
	claim();
	same(PVMEM_STATE_BLANK, status().state);
	refused(ENOMEDIUM, open_region("a", 0, CREATING, 0));
	start = open_raw(&raw);
	check(is_all(start, 4 * MIB, 0x5a));
	close_raw(raw, start);

	claim();
	ok(control(FORMAT, pvmem_format, .flags = 0));
	same(0, status().guids + status().persistent + status().stray_records);
}

TEST(a_damaged_superblock_refuses_the_device_and_loses_nothing)
{
	struct pvmem_status before = status();

	stamp(map(create("a", PAGE), PAGE), PAGE, 1);
	/* Even with its magic damaged, it is not taken for a blank namespace. */
	flip(0);
	same(PVMEM_STATE_DAMAGED, status().state);
	refused(EUCLEAN, open_region("a", 0, CREATING, 0));
	refused(EUCLEAN, control(LEND, pvmem_lend, .index = PVMEM_ANY_BLOCK));
	refused(EEXIST, control(FORMAT, pvmem_format, .flags = 0));
	refused(ENOTTY, ioctl(device, _IO(PVMEM_IOC_TYPE, 0x4f)));
	flip(0);
	check(is_stamped(map(ok(open_region("a", 0, WRITING, 0)), PAGE), PAGE, 1));
	check(!memcmp(before.uuid, status().uuid, PVMEM_UUID_LEN));
}

TEST(a_pool_that_another_tool_has_written_over_is_bound_only_by_a_claim)
{
	int raw;
	char *start = open_raw(&raw);

	start[2 * PAGE - 1] = 1;
	close_raw(raw, start);
	refused(ENODEV, tell_driver("pvmem", "bind"));
	claim();
	same(PVMEM_STATE_READY, status().state);
}

TEST(a_damaged_guid_is_quarantined_with_its_pages_and_the_others_open)
{
	const uint64_t vmaid = 0x1122334455667788;
	struct pvmem_guid_info info = {};
	char *start, *nvma;
	int raw;

	stamp(map(ok(open_region("hurt", vmaid, CREATING, 3 * MIB)), 3 * MIB), 3 * MIB, 1);
	stamp(map(create("whole", MIB), MIB), MIB, 2);
	start = open_raw(&raw);
	nvma = memrchr(start, 0x11, 4 * MIB);
	while (memcmp(nvma - 7, &vmaid, sizeof(vmaid)))
		nvma = memrchr(start, 0x11, nvma - start);
	*nvma ^= 1;
	close_raw(raw, start);
	rebind();

	same(1, status().quarantined);
	same(4 * MIB, status().persistent);
	refused(EUCLEAN, open_region("hurt", vmaid, CREATING, 0));
	refused(EUCLEAN, control(CHECK, pvmem_check_args, .guid = "hurt"));
	ok(ioctl(device, PVMEM_IOC_NEXT_GUID, &info));
	check(info.flags == PVMEM_GUID_QUARANTINED && !strcmp(info.name, "app hurt"));
	check(is_stamped(map(ok(open_region("whole", 0, WRITING, 0)), MIB), MIB, 2));
	stamp(map(create("new", 4 * MIB), 4 * MIB), 4 * MIB, 3);

	/* Mended, it has all its bytes. */
	flip(nvma - start);
	check(is_stamped(map(ok(open_region("hurt", vmaid, WRITING, 0)), 3 * MIB), 3 * MIB, 1));
	flip(nvma - start);
	ok(control(DELETE, pvmem_delete_args, .guid = "hurt", .flags = PVMEM_DELETE_GUID));
	same(0, status().quarantined);
	same(5 * MIB, status().persistent);
}

TEST(a_read_only_region_is_refused)
{
	ok(tell_driver("pvmem", "unbind"));
	ok(write_file("/sys/bus/nd/devices/region0/read_only", "1"));
	refused(EROFS, tell_driver("pvmem", "bind"));
	refused(EROFS, tell_driver("pvmem", "claim"));
	ok(write_file("/sys/bus/nd/devices/region0/read_only", "0"));
	rebind();
}

static int held;

static void *release_later(void *unused)
{
	usleep(300000);
	ok(close(held));
	return unused;
}

TEST(unbinding_cuts_off_those_who_use_the_pool_and_waits_for_io)
{
	int region = create("a", 2 * CHUNK), scratch = create_volatile(CHUNK);
	char *bytes = map(region, 2 * CHUNK), *other = map_small(scratch, CHUNK), byte;
	pthread_t thread;

	stamp(bytes, CHUNK, 1);
	stamp(other, MIB, 2);
	held = pin(bytes);
	same(0, pthread_create(&thread, NULL, release_later, NULL));
	ok(tell_driver("pvmem", "unbind"));
	refused(EBADF, fcntl(held, F_GETFD));
	check(raises_sigbus(bytes) && raises_sigbus(bytes + CHUNK) && raises_sigbus(other));
	refused(ENODEV, ftruncate(region, 0));
	refused(ENODEV, fallocate(scratch, 0, 0, CHUNK));
	refused(ENODEV, read(region, &byte, 1));
	refused(ENODEV, msync(bytes, PAGE, MS_SYNC));
	refused(ENODEV, open_region("a", 0, READING, 0));
	refused(ENODEV, control(FORMAT, pvmem_format, .flags = PVMEM_FORMAT_FORCE));
	rebind();
	check(is_stamped(map(ok(open_region("a", 0, WRITING, 0)), CHUNK), CHUNK, 1));
	check(raises_sigbus(bytes));
	same(0, status().capacity);
}

static int unload(void)
{
	return syscall(SYS_delete_module, "pvmem", O_NONBLOCK);
}

TEST(the_module_loads_and_unloads_20_times_but_not_while_in_use)
{
	int module = ok(open(getenv("PVMEM_KO"), O_RDONLY)), round;

	for (round = 0; round < 20; round++) {
		int region = ok(open_region("a", 0, CREATING, PAGE)), handle;
		char *bytes = map(region, PAGE), path[32];

		same(round, bytes[0]++);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", region);
		handle = ok(open(path, O_PATH));
		ok(close(region));
		ok(close(device));
		refused(EWOULDBLOCK, unload());
		ok(munmap(bytes, PAGE));
		refused(EWOULDBLOCK, unload());
		ok(close(handle));
		ok(unload());
		ok(syscall(SYS_finit_module, module, "", 0));
		device = ok(open(DEVICE, O_RDWR));
	}
}
