// SPDX-License-Identifier: GPL-2.0
/*
 * Shows the core a copy of the image's metadata.
 *
 * The core finds records by address, so addresses are reserved for all of them. The tables of
 * gUIDs and regions, 11 MiB at most, stay in memory. The nvpages and the owners grow with the
 * pool, so they are read a window at a time, and what recovery wrote to them is applied to each.
 * The image is never mapped: a bad sector, or a file that shrinks, would then be a SIGBUS.
 */
#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "reader.h"

#define IMAGE STDIN_FILENO
#define SECTOR 512
#define WINDOW_PAGES (1ULL << 16)

/* A write that recovery made to an nvpage or an owner. Each comes from one journal entry. */
struct patch {
	u64 offset;
	u64 length;
	u8 bytes[PVM_UNDO_BYTES];
};

static u8 *base;
static u64 resident; /* the bytes before the nvpages */
static u64 unreadable;
static struct patch *patches;
static size_t patch_count;

static void apply(u64 offset, const u8 *bytes, u64 length, u64 from, u64 to)
{
	u64 first = pvm_max(offset, from), end = pvm_min(offset + length, to);

	if (first < end)
		memcpy(base + first, bytes + (first - offset), end - first);
}

void pvm_nv_write(void *to, const void *from, size_t length)
{
	u64 offset = (u8 *)to - base;

	apply(offset, from, length, 0, resident);
	if (offset + length > resident) {
		struct patch *patch = &patches[patch_count++];

		*patch = (struct patch){ offset, length, {} };
		memcpy(patch->bytes, from, length);
	}
}

/*
 * A sector that cannot be read becomes zeros, as it does when the module repairs it. Through
 * the page cache it would take the rest of its page with it.
 */
static void read_sectors(u8 *to, u64 offset, u64 length)
{
	int flags = fcntl(IMAGE, F_GETFL);
	u64 at;

	for (at = 0; at < length; at += SECTOR) {
		ssize_t got = pread(IMAGE, to + at, SECTOR, offset + at);

		if (got < 0 && !fcntl(IMAGE, F_SETFL, flags | O_DIRECT)) {
			got = pread(IMAGE, to + at, SECTOR, offset + at);
			fcntl(IMAGE, F_SETFL, flags);
		}
		if (got != SECTOR) {
			memset(to + at, 0, SECTOR);
			unreadable += SECTOR;
		}
	}
}

/* Whole pages of the pool. */
static void read_pages(u8 *to, u64 offset, u64 length)
{
	u64 at;

	if (pread(IMAGE, to, length, offset) == (ssize_t)length)
		return;
	for (at = 0; at < length; at += PVM_PAGE_SIZE)
		if (pread(IMAGE, to + at, PVM_PAGE_SIZE, offset + at) != PVM_PAGE_SIZE)
			read_sectors(to + at, offset + at, PVM_PAGE_SIZE);
}

/* The machine's pages may be larger than the pool's. */
static u64 round_up(u64 offset)
{
	return (offset + getpagesize() - 1) / getpagesize() * getpagesize();
}

static u8 *reserve(u8 *at, u64 length)
{
	at = mmap(at, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
	if (at == MAP_FAILED)
		err(1, "cannot reserve %llu bytes of address space", length);
	return at;
}

/* Brings in @length bytes of the table that starts at @records, as recovery has left them. */
static void show(const void *records, u64 length)
{
	u64 from = (const u8 *)records - base,
	    to = from + (pvm_pages_for(length) << PVM_PAGE_SHIFT);
	u64 edge = from - from % getpagesize();
	size_t i;

	if (mprotect(base + edge, round_up(to) - edge, PROT_READ | PROT_WRITE))
		err(1, "no memory for the pool's records");
	read_pages(base + from, from, to - from);
	for (i = 0; i < patch_count; i++)
		apply(patches[i].offset, patches[i].bytes, patches[i].length, from, to);
}

static void scan_in_windows(struct pvm_pool *pool, struct pvm_frontier *frontier)
{
	u64 kept = round_up(resident), all = round_up(pool->first_data_page << PVM_PAGE_SHIFT);
	u64 first, count;

	for (first = 0; first < pool->pages; first += count) {
		count = pvm_min(WINDOW_PAGES, pool->pages - first);
		show(&pool->nvpages[first], count * sizeof(*pool->nvpages));
		show(&pool->owners[first], count * sizeof(*pool->owners));
		pvm_scan_pages(pool, frontier, first, first + count);
		if (all > kept)
			reserve(base + kept, all - kept);
	}
	pvm_scan_end(pool, frontier);
}

/* Lays the pool out for the size that its superblock gives, since an image may have another. */
static int lay_out(struct pvm_pool *pool, u64 image_size)
{
	static u8 first_page[PVM_PAGE_SIZE] __aligned(PVM_PAGE_SIZE);
	u64 pages;
	int error;

	read_pages(first_page, 0, PVM_PAGE_SIZE);
	pool->base = first_page;
	pool->pages = pages = le64_to_cpu(pvm_super_of(pool)->pages);
	error = pvm_super_verify(pool);
	if (error)
		return error;
	if (pages < PVM_MIN_PAGES || pages > PVM_MAX_PAGES || pages % PVM_CHUNK_PAGES)
		return -EUCLEAN;
	/* Once to learn how many addresses it needs. */
	pvm_lay_out(pool, first_page, pages);
	if (pool->first_data_page > image_size >> PVM_PAGE_SHIFT)
		return -EMEDIUMTYPE;
	base = reserve(NULL, pool->first_data_page << PVM_PAGE_SHIFT);
	pvm_lay_out(pool, base, pages);
	pool->only_read = true;
	unreadable = 0; /* The first page is read again. */
	return 0;
}

static int recover(struct pvm_pool *pool)
{
	struct pvm_frontier frontier;
	int error;

	resident = (u8 *)pool->nvpages - base;
	patches = calloc((pool->max_procs + 1) * PVM_UNDO_ENTRIES, sizeof(*patches));
	if (!patches)
		return -ENOMEM;
	show(base, resident);
	error = pvm_recover(pool, &frontier);
	if (!error)
		scan_in_windows(pool, &frontier);
	return error;
}

static u32 state_after(int error)
{
	switch (error) {
	case 0:
		return PVMEM_STATE_READY;
	case -ENOMEDIUM:
		return PVMEM_STATE_BLANK;
	case -EUCLEAN:
		return PVMEM_STATE_DAMAGED;
	case -EPROTONOSUPPORT:
		return PVMEM_STATE_TOO_NEW;
	case -EMEDIUMTYPE:
		return PVMEM_STATE_WRONG_SIZE;
	}
	errno = -error;
	err(1, "cannot recover the pool");
}

/* A pool of version 1 has no run record, and so does not tell. */
static bool is_running(const struct pvm_pool *pool)
{
	return pvm_inspect(base, base + PVM_RUN_AT, sizeof(struct pvm_run)) != PVM_UNUSED &&
	       !(pvm_last_run(pool) & PVM_RUN_STOPPED);
}

void load_image(struct pvm_pool *pool, struct summary *summary)
{
	off_t size = lseek(IMAGE, 0, SEEK_END);
	int error = -ENOMEDIUM;

	if (size < 0)
		err(1, "cannot find the image's size");
	if ((u64)size >= PVM_PAGE_SIZE)
		error = lay_out(pool, size) ?: recover(pool);
	summary->state = state_after(error);
	summary->size = pool->pages << PVM_PAGE_SHIFT;
	summary->present = pvm_min(size, summary->size);
	summary->unreadable = unreadable;
	if (!error)
		summary->flags = (is_running(pool) ? SUMMARY_RUNNING : 0) |
				 (pvm_is_reused(base) ? SUMMARY_REUSED : 0);
}
