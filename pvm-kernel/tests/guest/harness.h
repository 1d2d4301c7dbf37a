/* SPDX-License-Identifier: GPL-2.0 */
/* Tests of the loaded module. Each runs in a process of its own, on a new pool. */
#ifndef HARNESS_H
#define HARNESS_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pvmem_ioctl.h"

#define PAGE 4096UL
#define MIB (1UL << 20)
#define CHUNK (2 * MIB)
#define BLOCK (128 * MIB)

#define DEVICE "/dev/pvmem0"
#define TAKE_BACK_MS "/sys/module/pvmem/parameters/take_back_ms"
#define READING PVMEM_OPEN_PERSIST
#define WRITING (READING | PVMEM_OPEN_WRITE)
#define CREATING (WRITING | PVMEM_OPEN_CREATE)

struct test {
	const char *file;
	const char *name;
	void (*run)(void);
};

#define TEST(name)                                                                             \
	static void name(void);                                                                \
	static const struct test *const name##_entry __attribute__((used, section("tests"))) = \
		&(const struct test){ __FILE__, #name, name };                                 \
	static void name(void)

#define same(expected, actual) check_same(expected, actual, #actual, __FILE__, __LINE__)
#define check(condition) check_same(true, !!(condition), #condition, __FILE__, __LINE__)
#define ok(call) check_ok(call, #call, __FILE__, __LINE__)
#define refused(error, call) same(error, (call) < 0 ? errno : 0)
#define control(command, type, ...) \
	ioctl(device, PVMEM_IOC_##command, &(struct type){ __VA_ARGS__ })

/* Fails after two minutes. */
#define eventually(condition)                            \
	for (int tries = 0; !(condition); usleep(10000)) \
	check_same(true, ++tries < 12000, #condition, __FILE__, __LINE__)

/* /dev/pvmem0 */
extern int device;

void check_same(long expected, long actual, const char *text, const char *file, int line);
long check_ok(long result, const char *text, const char *file, int line);

/* Runs @body in a child, and fails if that does. */
void in_child(void (*body)(void));
void wait_for(pid_t child);
/* For good, and with the group of the same number. */
void become(int user);
/* Runs @body on several threads at once, giving each its number. */
void on_threads(long count, void *(*body)(void *));

int write_file(const char *path, const char *text);
int tell_driver(const char *driver, const char *file);
/* Unbinds and binds, so that the pool is recovered from the medium. */
void rebind(void);
/* Binds a namespace that has no driver, whatever it holds. */
void claim(void);
void format(void);
void set_zones(uint64_t persistent_limit, uint64_t capacity_limit, uint64_t storage_floor);
struct pvmem_status status(void);
struct pvmem_block block_at(uint32_t index);

/* A test's gUID is its name, padded with zeros. */
struct pvmem_open_args open_args(const char *name, uint64_t vmaid, uint32_t flags, uint64_t length);
int open_region(const char *name, uint64_t vmaid, uint32_t flags, uint64_t length);
int create(const char *name, uint64_t length);
int create_volatile(uint64_t length);
uint64_t allocated(int region);
int punch(int region, uint64_t offset, uint64_t length);

char *map(int region, size_t length);
/* Likewise, with only 4 KiB faults. */
char *map_small(int region, size_t length);
/* Whether a write does. It leaves the byte as it was. */
bool raises_sigbus(char *address);
bool is_all(const char *bytes, size_t length, char value);
/* Marks each page with its number and @seed, and checks such marks. */
void stamp(char *bytes, size_t length, uint64_t seed);
bool is_stamped(const char *bytes, size_t length, uint64_t seed);
/* Holds a reference to the page at @address until the descriptor is closed. */
int pin(void *address);

/* Lends any block, brings it online, and returns its index. */
uint32_t lend(void);
char *map_on_lent_node(size_t length);

#endif
