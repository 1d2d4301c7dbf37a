// SPDX-License-Identifier: GPL-2.0
/* What the kernel and other threads can do to a mapping. */
#include <linux/futex.h>
#include <sys/uio.h>
#include <time.h>

#include "harness.h"

#define THREADS 4
#define LENGTH (8 * CHUNK)

static int region;
static char *bytes, *other;

static void write_as_child(void)
{
	check(is_stamped(bytes, 2 * CHUNK, 1));
	stamp(bytes, 3 * CHUNK, 2);
	same(9, other[0]);
	other[0] = 10;
}

TEST(a_forked_child_shares_a_shared_mapping_and_copies_a_private_one)
{
	int i;

	for (i = 0; i < 2; i++) {
		region = i ? create_volatile(3 * CHUNK) : create("a", 3 * CHUNK);
		bytes = map(region, 3 * CHUNK);
		other = mmap(NULL, CHUNK, PROT_READ | PROT_WRITE, MAP_PRIVATE, region, 0);
		ok(madvise(bytes, CHUNK, MADV_NOHUGEPAGE));
		stamp(bytes, 2 * CHUNK, 1);
		other[0] = 9;
		in_child(write_as_child);
		check(is_stamped(bytes, 3 * CHUNK, 2));
		same(9, other[0]);
	}
}

static void write_into_parent(void)
{
	struct iovec from = { "xx", 2 }, to[] = { { other, 1 }, { other + PAGE, 1 } };

	ok(munmap(other, 2 * PAGE));
	same(2, process_vm_writev(getppid(), &from, 1, to, 2, 0));
}

TEST(a_debugger_that_writes_to_a_private_mapping_copies_the_right_bytes)
{
	region = create("a", 2 * PAGE);
	bytes = memset(map(region, 2 * PAGE), 7, 2 * PAGE);
	other = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, region, 0);
	same(7, other[0]);
	in_child(write_into_parent);
	check(other[0] == 'x' && is_all(other + 1, PAGE - 1, 7) && is_all(bytes, 2 * PAGE, 7));
	check(other[PAGE] == 'x' && is_all(other + PAGE + 1, PAGE - 1, 7));
}

TEST(a_chunk_that_was_advised_cold_is_out_of_reach_once_punched)
{
	region = create("a", CHUNK);
	bytes = map(region, CHUNK);
	other = map(create("b", CHUNK), CHUNK);
	bytes[0] = 1;
	ok(madvise(bytes, CHUNK, MADV_COLD));
	ok(punch(region, 0, CHUNK));
	other[0] = 2;
	same(0, bytes[0]);
}

TEST(part_of_a_2_mib_mapping_can_be_unmapped_or_protected)
{
	region = create_volatile(2 * CHUNK);
	bytes = map(region, 2 * CHUNK);
	stamp(bytes, 2 * CHUNK, 1);
	ok(close(region));
	ok(munmap(bytes + MIB, PAGE));
	ok(mprotect(bytes + CHUNK, CHUNK, PROT_READ));
	check(is_stamped(bytes, MIB, 1) && is_stamped(bytes + CHUNK, CHUNK, 1 + CHUNK));
	ok(mprotect(bytes + CHUNK, CHUNK, PROT_READ | PROT_WRITE));
	stamp(bytes + CHUNK, CHUNK, 2);
	ok(mprotect(bytes + CHUNK + MIB, PAGE, PROT_READ));
	ok(munmap(bytes, CHUNK));
	check(is_stamped(bytes + CHUNK, CHUNK, 2));
	ok(munmap(bytes + CHUNK, CHUNK));
	same(0, status().capacity);
}

TEST(mremap_moves_and_grows_a_mapping)
{
	char *space = mmap(NULL, 16 * CHUNK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *aligned = space + -(uintptr_t)space % CHUNK, *askew = aligned + 8 * CHUNK + PAGE;
	const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;

	region = create("a", 4 * CHUNK);
	bytes = map(region, 2 * CHUNK);
	stamp(bytes, 2 * CHUNK, 1);
	check(mremap(bytes, 2 * CHUNK, 3 * CHUNK, flags, aligned) == aligned);
	check(is_stamped(aligned, 2 * CHUNK, 1));
	stamp(aligned, 3 * CHUNK, 2);
	check(mremap(aligned, 3 * CHUNK, 4 * CHUNK, flags, askew) == askew);
	check(is_stamped(askew, 3 * CHUNK, 2));
	stamp(askew, 4 * CHUNK, 3);
	check(is_stamped(map(region, 4 * CHUNK), 4 * CHUNK, 3));
	ok(punch(region, 0, PAGE));
	same(0, askew[0]);
}

static void *add_to_every_page(void *number)
{
	char *view = (long)number % 2 ? bytes : other;
	size_t at;

	if ((long)number == THREADS - 1)
		ok(fallocate(region, 0, LENGTH / 2 + PAGE, LENGTH / 4));
	for (at = 0; at < LENGTH; at += PAGE)
		__atomic_add_fetch(view + at, 1, __ATOMIC_RELAXED);
	return NULL;
}

TEST(racing_faults_agree_on_every_page)
{
	size_t at;
	int round;

	for (round = 0; round < 4; round++) {
		region = round % 2 ? create_volatile(LENGTH)
				   : ok(open_region("a", round, CREATING, LENGTH));
		bytes = map(region, LENGTH);
		other = round < 2 ? map_small(region, LENGTH) : bytes;
		on_threads(THREADS, add_to_every_page);
		for (at = 0; at < LENGTH; at += PAGE)
			same(THREADS, bytes[at]);
		same((round + 1) * LENGTH, status().persistent + status().capacity);
	}
	ok(control(CHECK, pvmem_check_args, .guid = "a"));
}

/* A page that stayed mapped after its punch would show, or spoil, the next owner's bytes. */
static void *punch_or_touch(void *number)
{
	unsigned int seed = (long)number;
	int i;

	for (i = 0; i < 300; i++) {
		size_t at = rand_r(&seed) % (2 * CHUNK / PAGE) * PAGE;

		if (!number) {
			ok(punch(region, i % 16 ? at : 0, i % 16 ? 64 * PAGE : 2 * CHUNK));
		} else if ((long)number == 1) {
			same(0, __atomic_exchange_n(other + i * PAGE, 2, __ATOMIC_RELAXED));
		} else {
			check(bytes[at] < 2);
			bytes[at] = 1;
		}
	}
	return NULL;
}

TEST(faults_that_race_a_punch_never_reach_another_region)
{
	int i;

	region = create("a", 2 * CHUNK);
	bytes = map(region, 2 * CHUNK);
	other = map_small(create("b", CHUNK), CHUNK);
	on_threads(THREADS, punch_or_touch);
	for (i = 0; i < 300; i++)
		same(2, other[i * PAGE]);
	ok(control(CHECK, pvmem_check_args, .guid = "a"));
	same(allocated(region) + 300 * PAGE, status().persistent);
	/* Nor did a write land in the page that stands in for every hole. */
	check(is_all(map(create("c", PAGE), PAGE), PAGE, 0));
}

static void *open_and_close(void *number)
{
	int i;

	for (i = 0; i < 40; i++) {
		int file = ok(open_region("a", 0, CREATING, PAGE));

		ok(fallocate(file, 0, 0, PAGE));
		if (!number && i % 4 == 3)
			ok(control(DELETE, pvmem_delete_args, .guid = "a", .flags = i % 8 == 3));
		ok(close(file));
	}
	return NULL;
}

TEST(opens_that_race_the_last_close_or_a_deletion_leak_nothing)
{
	on_threads(THREADS, open_and_close);
	ok(control(DELETE, pvmem_delete_args, .guid = "a", .flags = PVMEM_DELETE_GUID));
	same(0, status().persistent + status().regions + status().guids);
}

TEST(a_region_deleted_while_mapped_lasts_until_it_is_unmapped)
{
	struct stat about;
	uint32_t flags;

	for (flags = 0; flags <= PVMEM_DELETE_GUID; flags++) {
		region = create("a", 2 * CHUNK);
		bytes = map(region, 2 * CHUNK);
		stamp(bytes, CHUNK, 1);
		ok(control(DELETE, pvmem_delete_args, .guid = "a", .flags = flags));
		ok(fstat(region, &about));
		same(0, about.st_nlink);
		ok(close(region));
		refused(ENOENT, open_region("a", 0, READING, 0));

		region = create("a", PAGE);
		ok(fallocate(region, 0, 0, PAGE));
		ok(close(region));
		stamp(bytes + CHUNK, CHUNK, 1 + CHUNK);
		check(is_stamped(bytes, 2 * CHUNK, 1));
		same(2 * CHUNK + PAGE, status().persistent);
		ok(munmap(bytes, 2 * CHUNK));
		same(PAGE, status().persistent);
		ok(control(DELETE, pvmem_delete_args, .guid = "a"));
	}
}

TEST(direct_io_goes_into_and_out_of_a_region)
{
	int disk = ok(open("/dev/vda", O_RDWR | O_DIRECT));

	bytes = map(create("a", 3 * MIB), 3 * MIB);
	stamp(bytes, 3 * MIB, 1);
	same(3 * MIB, pwrite(disk, bytes, 3 * MIB, 0));
	other = map(create("b", 3 * MIB), 3 * MIB);
	same(3 * MIB, pread(disk, other, 3 * MIB, 0));
	check(is_stamped(other, 3 * MIB, 1));
}

TEST(a_page_is_not_reused_while_io_holds_it)
{
	char buffer[PAGE];
	int held, waited;

	region = create("a", CHUNK);
	ok(fallocate(region, 0, 0, CHUNK));
	bytes = map_small(region, CHUNK);
	memset(bytes + MIB, 7, PAGE);
	held = pin(bytes + MIB);
	ok(munmap(bytes, CHUNK));
	ok(close(region));
	ok(control(DELETE, pvmem_delete_args, .guid = "a"));
	refused(EBUSY, control(FORMAT, pvmem_format, .flags = PVMEM_FORMAT_FORCE));
	stamp(map_small(create("b", CHUNK), CHUNK), CHUNK, 1);
	same(PAGE, status().draining);
	same(PAGE, read(held, buffer, PAGE));
	check(is_all(buffer, PAGE, 7));
	for (waited = 0; status().draining; waited++) {
		check(waited < 1000);
		usleep(10000);
	}
}

static void *wait_or_wake(void *number)
{
	struct timespec limit = { .tv_sec = 30 };

	if (number)
		ok(syscall(SYS_futex, bytes + 5 * PAGE, FUTEX_WAIT, 0, &limit));
	else
		while (!ok(syscall(SYS_futex, other + 5 * PAGE, FUTEX_WAKE, 1)))
			usleep(1000);
	return NULL;
}

TEST(a_futex_is_shared_between_mappings)
{
	region = create("a", CHUNK);
	bytes = map(region, CHUNK);
	other = map_small(region, CHUNK);
	on_threads(2, wait_or_wake);
}

/* Some kernels count the references to all pages of a 2 MiB mapping together. */
TEST(a_held_page_of_a_2_mib_mapping_outlasts_a_punch_and_the_rest_goes_on)
{
	uint64_t huge_faults = status().huge_faults;
	char buffer[PAGE];
	int held;

	region = create("a", CHUNK);
	bytes = map(region, CHUNK);
	stamp(bytes, MIB, 1);
	same(huge_faults + 1, status().huge_faults);
	memset(bytes + MIB, 7, PAGE);
	held = pin(bytes + MIB);
	ok(punch(region, MIB, MIB));
	check(status().draining >= PAGE && status().draining <= MIB);
	check(is_stamped(bytes, MIB, 1) && is_all(bytes + MIB, MIB, 0));
	other = map_small(region, CHUNK);
	on_threads(2, wait_or_wake);

	memset(map_small(create("b", CHUNK), CHUNK), 9, CHUNK);
	same(PAGE, read(held, buffer, PAGE));
	check(is_all(buffer, PAGE, 7));
	eventually(!status().draining);
	same(MIB + CHUNK, status().persistent);
	check(is_stamped(other, MIB, 1));
	on_threads(2, wait_or_wake);
}

TEST(a_2_mib_mapping_that_io_holds_can_be_closed_opened_and_deleted)
{
	char buffer[PAGE];
	int held;

	region = create("a", CHUNK);
	bytes = memset(map(region, CHUNK), 7, CHUNK);
	held = pin(bytes + MIB);
	ok(munmap(bytes, CHUNK));
	ok(close(region));

	region = ok(open_region("a", 0, WRITING, 0));
	bytes = memset(map(region, CHUNK), 0, MIB);
	other = map_small(region, CHUNK);
	on_threads(2, wait_or_wake);
	ok(ftruncate(region, 0));
	ok(munmap(bytes, CHUNK) | munmap(other, CHUNK) | close(region));
	ok(control(DELETE, pvmem_delete_args, .guid = "a"));

	memset(map(create("b", CHUNK), CHUNK), 9, CHUNK);
	same(PAGE, read(held, buffer, PAGE));
	check(is_all(buffer, PAGE, 7));
	eventually(!status().draining);
	same(CHUNK, status().persistent);
}
