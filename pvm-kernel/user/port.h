/* SPDX-License-Identifier: GPL-2.0 */
/* All that the core needs of a system, in one thread of a little-endian process. */
#ifndef PVM_PORT_H
#define PVM_PORT_H

#include <assert.h>
#include <errno.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "fence.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "this port swaps no bytes");

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s64 s64;

#define cpu_to_le16(value) ((u16)(value))
#define cpu_to_le32(value) ((u32)(value))
#define cpu_to_le64(value) ((u64)(value))
#define le16_to_cpu cpu_to_le16
#define le32_to_cpu cpu_to_le32
#define le64_to_cpu cpu_to_le64

#define __aligned(bytes) __attribute__((aligned(bytes)))
#define READ_ONCE(value) (value)
#define WRITE_ONCE(place, value) ((place) = (value))
#define pvm_count_bits __builtin_popcountll

static inline bool pvm_warn(bool condition)
{
	assert(!condition);
	return false;
}

static inline u64 pvm_min(u64 a, u64 b)
{
	return a < b ? a : b;
}

static inline u64 pvm_max(u64 a, u64 b)
{
	return a > b ? a : b;
}

/* Each program has its own of these. */
void pvm_nv_write(void *to, const void *from, size_t length);
void pvm_nv_zero(u8 *to, size_t length);
bool pvm_nv_copy(void *to, const void *from, size_t length);
void pvm_nv_fence(enum pvm_fence site);
void pvm_zero_pages(u8 *to, u64 count);
void *pvm_alloc(size_t size);
unsigned int pvm_cpu(void);

u32 pvm_crc32c(u32 seed, const void *bytes, size_t length);

#define pvm_free free
#define pvm_cpus() 2U
#define pvm_yield() ((void)0)

/* They catch a lock that is taken twice, or left taken. */
struct pvm_mutex {
	bool held;
};

struct pvm_spin {
	bool held;
};

static inline void pvm_flip(bool *held, bool to)
{
	assert(*held != to);
	*held = to;
}

#define pvm_mutex_init(lock) ((lock)->held = false)
#define pvm_mutex_lock(lock) pvm_flip(&(lock)->held, true)
#define pvm_mutex_unlock(lock) pvm_flip(&(lock)->held, false)
#define pvm_spin_init pvm_mutex_init
#define pvm_spin_lock pvm_mutex_lock
#define pvm_spin_unlock pvm_mutex_unlock

/* A balanced tree, from the C library. */
struct pvm_map {
	void *root;
};

void pvm_map_init(struct pvm_map *map);
void pvm_map_clear(struct pvm_map *map);
void pvm_map_set(struct pvm_map *map, u64 key, u64 value);
void pvm_map_remove(struct pvm_map *map, u64 key);
bool pvm_map_from(struct pvm_map *map, u64 *key, u64 *value);

#endif
