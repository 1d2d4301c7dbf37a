// SPDX-License-Identifier: GPL-2.0
/* The rest of the port, for a pool that is only read. pvm_nv_write() is in image.c. */
#include "reader.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

void *pvm_alloc(size_t size)
{
	return calloc(1, size);
}

/* Nothing is to be made durable. */
void pvm_nv_fence(enum pvm_fence site)
{
}

/* The core calls these only to allocate, free or move pages. */
unsigned int pvm_cpu(void)
{
	abort();
}

void pvm_nv_zero(u8 *to, size_t length)
{
	abort();
}

bool pvm_nv_copy(void *to, const void *from, size_t length)
{
	abort();
}

void pvm_zero_pages(u8 *to, u64 count)
{
	abort();
}

void pvm_release_pages(struct pvm_region *region, u64 page, u64 count)
{
	abort();
}

void pvm_wake_wiper(struct pvm_zones *zones)
{
	abort();
}
