/* SPDX-License-Identifier: GPL-2.0 */
/* All that the core needs of a system, from the kernel. */
#ifndef PVM_PORT_H
#define PVM_PORT_H

#include <linux/crc32.h>
#include <linux/libnvdimm.h>
#include <linux/maple_tree.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#include <linux/string.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>
#include <linux/xarray.h>

#include "fence.h"
#include "probed.h"

#define pvm_warn(condition) WARN_ON_ONCE(condition)
#define pvm_min(a, b) min_t(u64, a, b)
#define pvm_max(a, b) max_t(u64, a, b)
#define pvm_count_bits hweight64

/* The bytes are durable after this thread's next fence, and may be sooner. */
static inline void pvm_nv_write(void *to, const void *from, size_t length)
{
	memcpy_flushcache(to, from, length);
}

/* The kernel has no zeroing that bypasses the cache, and copying zeros doubles the work. */
static inline void pvm_nv_zero(u8 *to, size_t length)
{
	size_t done = 0;

#ifdef CONFIG_X86_64
	for (; IS_ALIGNED((unsigned long)to, 64) && done + 64 <= length; done += 64)
		asm volatile(".irp at, 0, 8, 16, 24, 32, 40, 48, 56\n"
			     "movnti %1, \\at(%0)\n"
			     ".endr"
			     :
			     : "r"(to + done), "r"(0UL)
			     : "memory");
#endif
	for (; done < length; done += PAGE_SIZE)
		pvm_nv_write(to + done, page_address(ZERO_PAGE(0)),
			     pvm_min(length - done, PAGE_SIZE));
}

/* From the medium, which may fail. It is durable as pvm_nv_write() is, and visible at once. */
static inline bool pvm_nv_copy(void *to, const void *from, size_t length)
{
	if (copy_mc_to_kernel(to, from, length))
		return false;
	arch_wb_cache_pmem(to, length);
	return true;
}

static inline void pvm_nv_fence(enum pvm_fence site)
{
	pmem_wmb();
}

/* Not durably. One page is about to be used, but many would only empty the cache. */
static inline void pvm_zero_pages(u8 *to, u64 count)
{
	if (count == 1) {
		memset64((u64 *)to, 0, PAGE_SIZE / sizeof(u64));
		return;
	}
	pvm_nv_zero(to, count * PAGE_SIZE);
	wmb(); /* Streaming stores could land after the mapping's first. */
}

/* The library's own routine: for a few bytes it beats a trip through the crypto API. */
static inline u32 pvm_crc32c(u32 seed, const void *bytes, size_t length)
{
#ifdef PVMEM_HAS_CRC32C_LE
	return __crc32c_le(seed, bytes, length);
#else
	return crc32c(seed, bytes, length);
#endif
}

/* Zeroed. Unlike kvzalloc(), vzalloc() takes the 2 GiB and more that a large pool needs. */
static inline void *pvm_alloc(size_t size)
{
	return size > PAGE_SIZE ? vzalloc(size) : kzalloc(roundup_pow_of_two(size), GFP_KERNEL);
}

static inline void pvm_free(void *memory)
{
	kvfree(memory);
}

static inline void pvm_yield(void)
{
	cond_resched();
}

static inline unsigned int pvm_cpus(void)
{
	return nr_cpu_ids;
}

/* Only a hint: the thread may move. */
static inline unsigned int pvm_cpu(void)
{
	return raw_smp_processor_id();
}

struct pvm_mutex {
	struct mutex inner; /* the core says what each guards */
};

struct pvm_spin {
	spinlock_t inner; /* likewise */
};

#define pvm_mutex_init(lock) mutex_init(&(lock)->inner)
#define pvm_mutex_lock(lock) mutex_lock(&(lock)->inner)
#define pvm_mutex_unlock(lock) mutex_unlock(&(lock)->inner)
#define pvm_spin_init(lock) spin_lock_init(&(lock)->inner)
#define pvm_spin_lock(lock) spin_lock(&(lock)->inner)
#define pvm_spin_unlock(lock) spin_unlock(&(lock)->inner)

/*
 * An ordered map of numbers below 2^63. One thread at a time changes it, and a search is safe
 * beside any change but clearing, though it may miss an entry that is added meanwhile. Unlike an
 * xarray's, its size has a small bound for each key, however far apart users choose them.
 */
struct pvm_map {
	struct maple_tree tree;
};

void pvm_map_init(struct pvm_map *map);
void pvm_map_clear(struct pvm_map *map);
/* It cannot fail, because freeing part of an extent must not. */
void pvm_map_set(struct pvm_map *map, u64 key, u64 value);
void pvm_map_remove(struct pvm_map *map, u64 key);
/* Finds the first entry at or after *@key. */
bool pvm_map_from(struct pvm_map *map, u64 *key, u64 *value);

#endif
