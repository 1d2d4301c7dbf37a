/* SPDX-License-Identifier: GPL-2.0 */
/* What the swap device's tests share. Its disk is dm-delay, over a layer that can fail. */
#ifndef SWAPPING_H
#define SWAPPING_H

#include "harness.h"
#include "pvmem_swap.h"

#define SWAP "/dev/pvswap0"
#define PATIENCE_MS "/sys/module/pvmem/parameters/swap_patience_ms"
#define MS 1000000UL

/* Tables for the lower layer. */
#define SOUND "linear /dev/vda 0"
#define FAILING_WRITES "flakey /dev/vda 0 0 1 1 error_writes"
#define FAILING "flakey /dev/vda 0 0 1"

#define settings(...) control(SWAP_SET, pvmem_swap_settings, __VA_ARGS__)
#define change_group(...) control(SWAP_SET_GROUP, pvmem_swap_group, __VA_ARGS__)

/* disk.c */
/* Makes the disk sound, with a delay of 1 ms, and opens it. */
int slow_disk(void);
void set_faults(const char *table);
void set_top_layer(const char *table);
/* It first lets through whatever is being delayed. */
void set_delays(unsigned int read_ms, unsigned int write_ms);

/* swapping.c */
int create_swap(int disk, uint64_t size, uint64_t buffer_size);
/* Makes the device on the slow disk, and opens it for direct I/O. */
int open_swap(uint64_t size, uint64_t buffer_size);
void destroy_swap(int swap);
void swap_on(uint64_t size, uint64_t buffer_size);
/* Also checks that nothing has leaked, and destroys the device. */
void swap_off(void);
struct pvmem_swap_status swap_status(void);
void wait_until_idle(void);

/* Makes the cgroup if need be, and returns its id. */
uint64_t cgroup(const char *name);
void set_cgroup(const char *name, const char *file, const char *text);
void join(const char *name);
uint64_t make_group(const char *name, uint64_t bound_ns, uint32_t flags);
struct pvmem_swap_group_info group_info(uint64_t id);

enum kind {
	FILLED,
	COMPRESSIBLE,
	RANDOM,
	MIXED
};

/* Every word of a page depends on @number, which stands for its place and its version. */
void fill_page(void *page, enum kind kind, uint64_t number);
bool is_page(const void *page, enum kind kind, uint64_t number);
/* Mixed pages, numbered from @first. */
void fill_pages(char *bytes, size_t length, uint64_t first);
void verify_pages(const char *bytes, size_t length, uint64_t first);
char *map_anonymous(size_t length);

/* Direct I/O, from memory that is charged to the caller's cgroup. It returns the pages moved. */
long write_pages(int swap, uint64_t first, uint64_t count, enum kind kind);
/* One page at a time. It returns how many were read before an error, and checks those. */
long read_pages(int swap, uint64_t first, uint64_t count, enum kind kind);

/* raw.c */
/* Hands the namespace to the block driver. Closing leaves it with none. */
int open_raw_disk(void);
void close_raw_disk(int raw);
/* Starts each page with a mark, and counts such pages in the namespace, which it unbinds. */
void fill_with_secrets(char *bytes, size_t length);
long count_raw_secrets(void);
/* In a NOPERSIST region, the swap buffer and a lent block. It returns the open swap device. */
int put_secrets_in_memory(void);

#endif
