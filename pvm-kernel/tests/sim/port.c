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

u32 pvm_crc32c(u32 crc, const void *bytes, size_t length)
{
	static u32 table[256];
	size_t i, bit;

	for (i = table[255] ? 256 : 0; i < 256; i++)
		for (table[i] = i, bit = 0; bit < 8; bit++)
			table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0x82f63b78 : 0);
	for (i = 0; i < length; i++)
		crc = crc >> 8 ^ table[(crc ^ ((const u8 *)bytes)[i]) & 0xff];
	return crc;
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

void pvm_map_init(struct pvm_map *map)
{
	*map = (struct pvm_map){};
}

void pvm_map_clear(struct pvm_map *map)
{
	free(map->pairs);
	pvm_map_init(map);
}

static size_t position(const struct pvm_map *map, u64 key)
{
	size_t low = 0, high = map->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (map->pairs[middle].key < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void pvm_map_set(struct pvm_map *map, u64 key, u64 value)
{
	size_t at = position(map, key), size = sizeof(*map->pairs);

	if (at == map->count || map->pairs[at].key != key) {
		map->pairs = reallocarray(map->pairs, map->count + 1, size);
		memmove(map->pairs + at + 1, map->pairs + at, (map->count++ - at) * size);
	}
	map->pairs[at] = (struct pvm_pair){ key, value };
}

void pvm_map_remove(struct pvm_map *map, u64 key)
{
	size_t at = position(map, key);

	expect(at < map->count && map->pairs[at].key == key);
	memmove(map->pairs + at, map->pairs + at + 1, (--map->count - at) * sizeof(*map->pairs));
}

bool pvm_map_from(struct pvm_map *map, u64 *key, u64 *value)
{
	size_t at = position(map, *key);

	if (at == map->count)
		return false;
	*key = map->pairs[at].key;
	*value = map->pairs[at].value;
	return true;
}
