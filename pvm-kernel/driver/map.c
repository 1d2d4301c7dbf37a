// SPDX-License-Identifier: GPL-2.0
/*
 * The core's ordered map: a maple tree of groups of neighbouring keys. A store to the tree copies
 * a node, at the cost of a third of a page fault. So most changes store only a word of a group.
 */
#include "pvmem.h"

/* A group then takes 128 bytes. */
#define GROUP_KEYS 14

struct pvm_map_group {
	/* Each is one more than its value, or 0 where the key is absent. */
	u64 words[GROUP_KEYS];
	struct rcu_head rcu;
};

/*
 * Nothing searches for gaps. But without that flag an inner node with 15 children keeps its count
 * in the last slot, and mt_free_walk() follows that as a pointer when it frees a tall tree.
 */
void pvm_map_init(struct pvm_map *map)
{
	mt_init_flags(&map->tree, MT_FLAGS_USE_RCU | MT_FLAGS_ALLOC_RANGE);
}

void pvm_map_clear(struct pvm_map *map)
{
	struct pvm_map_group *group;
	unsigned long number = 0;

	mt_for_each(&map->tree, group, number, ULONG_MAX) {
		kfree(group);
		cond_resched();
	}
	mtree_destroy(&map->tree);
}

void pvm_map_set(struct pvm_map *map, u64 key, u64 value)
{
	struct pvm_map_group *group = mtree_load(&map->tree, key / GROUP_KEYS);

	if (group) {
		/* Whoever finds the entry sees what came before it, as with a store to the tree. */
		smp_store_release(&group->words[key % GROUP_KEYS], value + 1);
		return;
	}
	group = kzalloc(sizeof(*group), GFP_KERNEL | __GFP_NOFAIL);
	group->words[key % GROUP_KEYS] = value + 1;
	mtree_store(&map->tree, key / GROUP_KEYS, group, GFP_KERNEL | __GFP_NOFAIL);
}

void pvm_map_remove(struct pvm_map *map, u64 key)
{
	struct pvm_map_group *group = mtree_load(&map->tree, key / GROUP_KEYS);

	if (!group)
		return;
	WRITE_ONCE(group->words[key % GROUP_KEYS], 0);
	if (memchr_inv(group->words, 0, sizeof(group->words)))
		return;
	mtree_store(&map->tree, key / GROUP_KEYS, NULL, GFP_KERNEL | __GFP_NOFAIL);
	kfree_rcu(group, rcu);
}

bool pvm_map_from(struct pvm_map *map, u64 *key, u64 *value)
{
	unsigned long next = *key / GROUP_KEYS;
	struct pvm_map_group *group;
	u64 word = 0, first, at;

	rcu_read_lock();
	while (!word && (group = mt_find(&map->tree, &next, ULONG_MAX))) {
		/* The search leaves its index just past the entry. */
		first = (next - 1) * GROUP_KEYS;
		for (at = max(first, *key); !word && at < first + GROUP_KEYS; at++) {
			/* It pairs with pvm_map_set(). */
			word = smp_load_acquire(&group->words[at - first]);
		}
	}
	rcu_read_unlock();
	if (!word)
		return false;
	*key = at - 1;
	*value = word - 1;
	return true;
}
