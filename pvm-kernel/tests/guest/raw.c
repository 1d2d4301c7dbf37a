// SPDX-License-Identifier: GPL-2.0
/* Looking at the namespace behind the module's back. */
#include "swapping.h"

/* crates/pvmem-guest/tests/guest/module.rs looks for it too. */
#define SECRET "a secret of 16 B"

int open_raw_disk(void)
{
	if (!access(DEVICE, F_OK))
		ok(tell_driver("pvmem", "unbind"));
	ok(tell_driver("nd_pmem", "bind"));
	return ok(open("/dev/pmem0", O_RDWR | O_DIRECT));
}

void close_raw_disk(int raw)
{
	ok(close(raw));
	ok(tell_driver("nd_pmem", "unbind"));
}

void fill_with_secrets(char *bytes, size_t length)
{
	size_t at;

	for (at = 0; at < length; at += PAGE)
		memcpy(bytes + at, SECRET, strlen(SECRET));
}

int put_secrets_in_memory(void)
{
	char *pages = map_anonymous(MIB);
	int disk = ok(open("/dev/vda", O_RDWR)), swap;

	fill_with_secrets(map(create_volatile(3 * MIB), 3 * MIB), 3 * MIB);
	ok(create_swap(disk, 0, 2 * CHUNK));
	ok(close(disk));
	swap = ok(open(SWAP, O_RDWR | O_DIRECT));
	fill_with_secrets(pages, MIB);
	same(MIB, pwrite(swap, pages, MIB, 0));
	ok(munmap(pages, MIB));
	lend();
	fill_with_secrets(map_on_lent_node(MIB), MIB);
	return swap;
}

/* Reading all of it through the block driver would take the emulator seconds. */
long count_raw_secrets(void)
{
	uint64_t start = block_at(0).address, size = status().size, at;
	int memory = ok(open("/dev/mem", O_RDONLY));
	long count = 0;
	char *bytes;

	ok(tell_driver("pvmem", "unbind"));
	bytes = (char *)ok((long)mmap(NULL, size, PROT_READ, MAP_SHARED, memory, start));
	for (at = 0; at < size; at += PAGE)
		count += !memcmp(bytes + at, SECRET, strlen(SECRET));
	ok(munmap(bytes, size));
	ok(close(memory));
	return count;
}
