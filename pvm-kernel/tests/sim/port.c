// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "sim.h"

unsigned int allocations_until_failure;

void violation(const char *text, const char *file, int line)
{
	if (omitted_fence != PVM_FENCES)
		_exit(VIOLATION);
	fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
	abort();
}

void seed(u64 value)
{
	srandom(value);
}

u64 below(u64 limit)
{
	return random() % limit;
}

unsigned int pvm_cpu(void)
{
	return below(pvm_cpus());
}

void *pvm_alloc(size_t size)
{
	void *memory;

	if (allocations_until_failure && !--allocations_until_failure)
		return NULL;
	return posix_memalign(&memory, 64, size) ? NULL : memset(memory, 0, size);
}

void pvm_release_pages(struct pvm_region *region, u64 page, u64 count)
{
	pvm_zone_free(&region->pool->zones, pvm_zone_of(region), page, count);
}

/* The tests wipe when they choose. */
void pvm_wake_wiper(struct pvm_zones *zones)
{
	expect(!zones->lock.held);
}
