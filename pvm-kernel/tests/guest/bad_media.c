// SPDX-License-Identifier: GPL-2.0
/* Poison, bad blocks and unsafe shutdowns. The namespace is mock_nvdimm.ko's. */
#include <setjmp.h>
#include <signal.h>

#include "swapping.h"

#define MOCK "/sys/module/mock_nvdimm/parameters/"
#define SECTOR 512UL
#define RETIRED_LIST_AT 8704

static void report_bad(uint64_t offset, uint64_t length)
{
	char text[48];

	snprintf(text, sizeof(text), "%lu %lu", offset, length);
	ok(write_file(MOCK "bad", text));
}

/* Where in the namespace the page at @address lies. */
static uint64_t offset_of(volatile char *address)
{
	int pagemap = ok(open("/proc/self/pagemap", O_RDONLY));
	uint64_t entry;

	*address = *address;
	same(sizeof(entry), pread(pagemap, &entry, sizeof(entry), (uintptr_t)address / PAGE * 8));
	ok(close(pagemap));
	return (entry & ((1UL << 55) - 1)) * PAGE - block_at(0).address;
}

static void load_mock(uint64_t start, uint64_t size)
{
	int module = ok(open(getenv("MOCK_NVDIMM_KO"), O_RDONLY));
	char settings[64];

	snprintf(settings, sizeof(settings), "start=%lu size=%lu", start, size);
	ok(syscall(SYS_finit_module, module, settings, 0));
	/* Either driver may get it first. */
	eventually(!access(DEVICE, F_OK) || !access("/dev/pmem0", F_OK));
	if (access(DEVICE, F_OK)) {
		ok(tell_driver("nd_pmem", "unbind"));
		ok(tell_driver("pvmem", "bind"));
	}
	device = ok(open(DEVICE, O_RDWR));
}

/* The NVDIMM forgets its bad blocks, and the pool is bound again. */
static void forget_bad_blocks(void)
{
	uint64_t start = block_at(0).address, size = status().size;

	ok(close(device));
	ok(syscall(SYS_delete_module, "mock_nvdimm", 0));
	load_mock(start, size);
}

/* So does the pool, which nothing but a write to the raw namespace achieves. */
static void mend_everything(void)
{
	int raw;

	forget_bad_blocks();
	raw = open_raw_disk();
	ok(pwrite(raw, map_anonymous(PAGE), 3 * PAGE - RETIRED_LIST_AT, RETIRED_LIST_AT));
	close_raw_disk(raw);
	rebind();
	same(PVMEM_STATE_READY, status().state);
	same(0, status().retired);
}

static sigjmp_buf escape;
static siginfo_t reported;

static void on_sigbus(int signal, siginfo_t *info, void *context)
{
	(void)context;
	reported = *info;
	siglongjmp(escape, signal);
}

/* Returns the address in the signal, which is that of any mapping of the page. */
static char *poison(char *address)
{
	struct sigaction action = { .sa_sigaction = on_sigbus, .sa_flags = SA_SIGINFO };

	ok(sigaction(SIGBUS, &action, NULL));
	if (!sigsetjmp(escape, true)) {
		ok(madvise(address, PAGE, MADV_HWPOISON));
		/* Linux 6.12 has it sent at once, and 6.1 at the next touch. */
		*(volatile char *)address = 1;
		check(!"no signal");
	}
	same(BUS_MCEERR_AR, reported.si_code);
	return reported.si_addr;
}

static struct pvmem_health health(int region, uint64_t from)
{
	struct pvmem_health found = { .offset = from };

	ok(ioctl(region, PVMEM_IOC_HEALTH, &found));
	return found;
}

/* Whatever is free can be written. */
static void use_all_that_is_free(void)
{
	uint64_t room = status().free;
	int region = create_volatile(room);

	ok(fallocate(region, 0, 0, room));
	same(0, health(region, 0).flags);
	ok(close(region));
}

TEST(a_poisoned_page_gives_sigbus_and_its_frame_is_retired_for_good)
{
	const uint64_t lost = 5 * PAGE, room = status().free;
	int region = create("a", CHUNK), scratch = create_volatile(PAGE);
	char *bytes = map(region, CHUNK), *again = map(region, CHUNK), *other = map(scratch, PAGE);
	char *private = mmap(NULL, CHUNK, PROT_READ | PROT_WRITE, MAP_PRIVATE, region, 0), byte;

	stamp(bytes, CHUNK, 1);
	check(is_stamped(again, CHUNK, 1) && is_stamped(private, CHUNK, 1));
	poison(bytes + lost);
	check(raises_sigbus(bytes + lost) && raises_sigbus(again + lost));
	check(raises_sigbus(private + lost));
	check(is_stamped(again, lost, 1) && !raises_sigbus(again + lost + PAGE));
	refused(EIO, pread(region, &byte, 1, lost));
	ok(fsync(region));
	other[0] = 1;
	check(poison(other) == other);
	ok(munmap(other, PAGE));
	ok(close(scratch));
	check(status().retired == PAGE && status().lost == PAGE);

	rebind();
	region = ok(open_region("a", 0, WRITING, 0));
	bytes = map(region, CHUNK);
	check(raises_sigbus(bytes + lost) && is_stamped(bytes, lost, 1));
	same(PVMEM_REGION_LOST, health(region, 0).flags);
	same(lost, health(region, 0).offset);
	same(0, health(region, lost + PAGE).flags);
	ok(punch(region, lost, PAGE));
	check(!raises_sigbus(bytes + lost));
	ok(munmap(bytes, CHUNK));
	ok(close(region));

	format();
	check(status().retired == 2 * PAGE && status().free == room - 2 * PAGE);
	use_all_that_is_free();
	mend_everything();
}

TEST(bad_frames_of_a_lent_block_are_retired_and_it_is_not_lent_again)
{
	uint32_t index = lend();
	char *bytes = map_on_lent_node(3 * PAGE);

	stamp(bytes, 3 * PAGE, 1);
	poison(bytes + PAGE);
	report_bad(offset_of(bytes + 2 * PAGE), SECTOR);
	check(raises_sigbus(bytes + 2 * PAGE));
	ok(control(TAKE_BACK, pvmem_lend, .index = index));
	check(is_stamped(bytes, PAGE, 1));
	forget_bad_blocks();
	same(2 * PAGE, status().retired);
	same(PVMEM_BLOCK_BAD, block_at(index).state);
	refused(EBUSY, control(LEND, pvmem_lend, .index = index));
	mend_everything();
}

TEST(known_bad_blocks_are_never_allocated_read_or_wiped)
{
	const uint64_t idle = status().size - CHUNK, many = 600;
	int region = create("a", 3 * PAGE), raw;
	char *bytes = map(region, 3 * PAGE), *page = map_anonymous(PAGE);
	uint64_t stored = offset_of(bytes + PAGE), i;

	stamp(bytes, 3 * PAGE, 1);
	/* One is found while the pool is in use, and the others before it is bound. */
	report_bad(offset_of(bytes + 2 * PAGE) + SECTOR, SECTOR);
	check(raises_sigbus(bytes + 2 * PAGE));
	raw = open_raw_disk();
	fill_with_secrets(page, PAGE);
	same(PAGE, pwrite(raw, page, PAGE, idle));
	close_raw_disk(raw);
	report_bad(stored, 1);
	/* More than libnvdimm's list for a namespace holds. */
	for (i = 0; i < many; i++)
		report_bad(idle + i * PAGE / 2, SECTOR);
	rebind();

	same(many / 2 * PAGE, status().retired);
	same(2 * PAGE, status().lost);
	region = ok(open_region("a", 0, WRITING, 0));
	bytes = map(region, 3 * PAGE);
	check(is_stamped(bytes, PAGE, 1) && raises_sigbus(bytes + PAGE));
	use_all_that_is_free();
	ok(munmap(bytes, 3 * PAGE));
	ok(close(region));
	format();
	mend_everything();
	raw = open_raw_disk();
	same(PAGE, pread(raw, page, PAGE, idle));
	check(!is_all(page, PAGE, 0));
	close_raw_disk(raw);
	rebind();
}

TEST(a_bad_block_of_the_metadata_costs_only_the_guids_that_it_describes)
{
	const uint64_t journals = 3 * PAGE, unused = status().metadata - 2 * PAGE;
	char *bytes = map(create("hurt", PAGE), PAGE);

	stamp(map(create("whole", PAGE), PAGE), PAGE, 1);
	report_bad(unused, SECTOR);
	check(!raises_sigbus(bytes));
	ok(control(CHECK, pvmem_check_args, .guid = "hurt"));

	/* Until the NVDIMM can repair it, nothing of the metadata is read. */
	ok(write_file(MOCK "clears", "N"));
	report_bad(journals, SECTOR);
	check(raises_sigbus(bytes));
	refused(EHWPOISON, open_region("whole", 0, READING, 0));
	rebind();
	same(PVMEM_STATE_BAD_MEDIA, status().state);
	refused(EHWPOISON, control(FORMAT, pvmem_format, .flags = PVMEM_FORMAT_FORCE));
	ok(write_file(MOCK "clears", "Y"));
	rebind();
	refused(EUCLEAN, open_region("hurt", 0, READING, 0));
	check(is_stamped(map(ok(open_region("whole", 0, WRITING, 0)), PAGE), PAGE, 1));
}

TEST(metadata_that_goes_bad_while_the_pool_is_bound_is_written_again)
{
	stamp(map(create("a", 3 * MIB), 3 * MIB), 3 * MIB, 1);
	report_bad(0, status().metadata);
	rebind();
	same(0, status().quarantined + status().stray_records);
	check(is_stamped(map(ok(open_region("a", 0, WRITING, 0)), 3 * MIB), 3 * MIB, 1));
}

TEST(a_pool_that_is_refused_is_not_repaired)
{
	char *page = map_anonymous(PAGE);
	int raw = open_raw_disk();

	same(PAGE, pread(raw, page, PAGE, 0));
	page[20] ^= 1;
	same(PAGE, pwrite(raw, page, PAGE, 0));
	close_raw_disk(raw);
	report_bad(3 * PAGE, SECTOR);
	rebind();
	same(PVMEM_STATE_DAMAGED, status().state);
	raw = open_raw_disk();
	refused(EIO, pread(raw, page, PAGE, 3 * PAGE));
	close_raw_disk(raw);
	rebind();
}

TEST(a_bad_frame_of_the_swap_buffer_costs_only_its_page)
{
	int disk = ok(open("/dev/vda", O_RDWR)), swap;

	ok(create_swap(disk, 0, CHUNK));
	swap = ok(open(SWAP, O_RDWR | O_DIRECT));
	same(8, write_pages(swap, 0, 8, RANDOM));
	/* The buffer is the first whole chunk, and its frames are first used in order. */
	report_bad((status().metadata + CHUNK - 1) / CHUNK * CHUNK + 7 * PAGE, 2 * PAGE);
	same(2 * PAGE, status().lost);
	same(7, read_pages(swap, 0, 8, RANDOM));
	same(1024, write_pages(swap, 7, 1024, RANDOM));
	same(1031, read_pages(swap, 0, 1031, RANDOM));
	destroy_swap(swap);
	same(2 * PAGE, status().retired);
	mend_everything();
}

TEST(an_unsafe_shutdown_makes_a_region_suspect_until_a_writer_trusts_it)
{
	int region;

	create("a", PAGE);
	create("b", PAGE);
	/* The pool was stopped, so nothing was on its way to the medium. */
	ok(write_file(MOCK "shutdowns", "1"));
	rebind();
	same(0, status().suspect_regions);
	ok(write_file(MOCK "save_failed", "Y"));
	rebind();
	ok(write_file(MOCK "save_failed", "N"));
	region = ok(open_region("a", 0, READING, 0));
	same(PVMEM_REGION_SUSPECT, health(region, 0).flags);
	refused(EBADF, ioctl(region, PVMEM_IOC_TRUST));
	ok(ioctl(ok(open_region("a", 0, WRITING, 0)), PVMEM_IOC_TRUST));
	same(0, health(region, 0).flags);
	same(0, health(create("new", 0), 0).flags);
	rebind();
	same(1, status().suspect_regions);
	same(1, status().unsafe_shutdowns);
}
