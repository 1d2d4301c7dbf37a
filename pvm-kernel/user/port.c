// SPDX-License-Identifier: GPL-2.0
/* The checksum and the ordered map, for every program that runs the core in user space. */
#include <err.h>
#include <search.h>

#include "port.h"

/* @key comes first, so that a key alone can stand for a pair in a comparison. */
struct pair {
	u64 key;
	u64 value;
};

/* A search for @key passes the first pair that is not below it, and leaves that in @found. */
struct search {
	u64 key;
	const struct pair **found;
};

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

static int compare(const void *one, const void *other)
{
	u64 a = *(const u64 *)one, b = *(const u64 *)other;

	return (a > b) - (a < b);
}

static int compare_and_note(const void *wanted, const void *pair)
{
	const struct search *search = wanted;
	int order = compare(&search->key, pair);

	if (order <= 0)
		*search->found = pair;
	return order;
}

void pvm_map_init(struct pvm_map *map)
{
	map->root = NULL;
}

void pvm_map_clear(struct pvm_map *map)
{
	tdestroy(map->root, free);
	pvm_map_init(map);
}

/* The core has no way to hear of a failure. */
void pvm_map_set(struct pvm_map *map, u64 key, u64 value)
{
	struct pair *pair = malloc(sizeof(*pair)), **node = NULL;

	if (pair) {
		pair->key = key;
		node = tsearch(pair, &map->root, compare);
	}
	if (!node)
		errx(1, "out of memory for the pool's extents");
	if (*node != pair)
		free(pair);
	(*node)->value = value;
}

void pvm_map_remove(struct pvm_map *map, u64 key)
{
	struct pair **node = tfind(&key, &map->root, compare), *pair;

	assert(node);
	pair = *node;
	tdelete(&key, &map->root, compare);
	free(pair);
}

bool pvm_map_from(struct pvm_map *map, u64 *key, u64 *value)
{
	const struct pair *found = NULL;
	struct search search = { *key, &found };

	tfind(&search, &map->root, compare_and_note);
	if (!found)
		return false;
	*key = found->key;
	*value = found->value;
	return true;
}
