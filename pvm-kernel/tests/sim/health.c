// SPDX-License-Identifier: GPL-2.0
/* Bad frames, unsafe shutdowns and the upgrade from version 1, with power cuts. */
#include "sim.h"

static struct model whole;
static struct pvm_pool pool;

static void load_sample(void)
{
	make_sample_pool();
	expect(!pvm_load(&pool, medium, PAGES));
	observe(&pool, &whole);
}

static void reload(void)
{
	pvm_unload(&pool);
	expect(!pvm_load(&pool, medium, PAGES));
}

static void (*inspect)(struct pvm_pool *recovered);

static void check_image(void)
{
	void (*cut)(void) = before_fence;
	static struct model seen;
	struct pvm_pool recovered;

	before_fence = NULL;
	expect(!pvm_load(&recovered, medium, PAGES));
	observe(&recovered, &seen);
	expect(!memcmp(&seen, &whole, sizeof(seen)));
	inspect(&recovered);
	pvm_unload(&recovered);
	before_fence = cut;
}

static void cut(void)
{
	medium_cut(20, check_image);
}

static void expect_version_2(struct pvm_pool *recovered)
{
	expect(pvm_super_of(recovered)->version == 2);
	expect(pvm_inspect(medium, medium, sizeof(struct pvm_super)) == PVM_SOUND);
}

void a_power_cut_in_the_upgrade_from_version_1_loses_nothing(void)
{
	struct pvm_super *super;

	load_sample();
	super = (struct pvm_super *)medium;
	super->version = 1;
	pvm_seal(medium, super, super, sizeof(*super));
	inspect = expect_version_2;
	before_fence = cut;
	reload();
	before_fence = NULL;
	expect_version_2(&pool);
	pvm_unload(&pool);
}

static unsigned int count_suspects(const struct pvm_pool *loaded)
{
	unsigned int i, count = 0;

	for (i = 0; i < loaded->max_regions; i++)
		count += loaded->regions[i] && loaded->regions[i]->suspect;
	return count;
}

static void expect_all_suspect(struct pvm_pool *recovered)
{
	pvm_start(recovered, &(struct pvm_shutdown){ .count = 8 });
	expect(count_suspects(recovered) == GUIDS * REGIONS && recovered->unsafe_shutdowns == 1);
}

static bool is_unsafe(bool stopped, struct pvm_shutdown shutdown)
{
	bool unsafe;

	load_sample();
	/* A pool that has stored no count yet cannot tell that it rose. */
	expect(!pvm_start(&pool, &(struct pvm_shutdown){ .count = 7 }));
	if (stopped)
		pvm_stop(&pool);
	reload();
	unsafe = pvm_start(&pool, &shutdown);
	expect(count_suspects(&pool) == (unsafe ? GUIDS * REGIONS : 0));
	pvm_unload(&pool);
	return unsafe;
}

void an_unsafe_shutdown_makes_each_region_suspect_until_it_is_trusted(void)
{
	expect(!is_unsafe(false, (struct pvm_shutdown){ .count = 7 }));
	expect(is_unsafe(false, (struct pvm_shutdown){ .count = 8 }));
	expect(is_unsafe(false, (struct pvm_shutdown){ .count = 7, .flush_failed = true }));
	expect(!is_unsafe(true, (struct pvm_shutdown){ .count = 8, .flush_failed = true }));
	expect(is_unsafe(true, (struct pvm_shutdown){ .count = 7, .save_failed = true }));

	load_sample();
	pvm_start(&pool, &(struct pvm_shutdown){ .count = 7 });
	reload();
	inspect = expect_all_suspect;
	before_fence = cut;
	expect(pvm_start(&pool, &(struct pvm_shutdown){ .count = 8 }));
	before_fence = NULL;
	pvm_region_set_suspect(pool.regions[0], false);
	reload();
	expect(!pvm_start(&pool, &(struct pvm_shutdown){ .count = 8 }));
	expect(count_suspects(&pool) == GUIDS * REGIONS - 1 && !pvm_check_proc(&pool, pool.procs));
	pvm_unload(&pool);
}

#define UNTOUCHED 0xbad

static void retire(u64 page)
{
	medium_store(medium + word_offset(page, 1), UNTOUCHED);
	pvm_zones_mark_bad(&pool.zones, page, page + 1);
	expect(!pvm_retired_add(&pool, page, page + 1));
}

/* Wipes, and then takes, all that is free. */
static void expect_retired(u64 count, u64 first, u64 second)
{
	struct pvm_region *all = pvm_region_volatile(&pool, 0, PVM_MAX_LENGTH);
	u64 held[PVM_ZONES], free = pvm_zones_count(&pool.zones, held), index = 0;

	expect(held[PVM_RETIRED] == count);
	pvm_wipe(&pool, 0, PAGES);
	expect(!pvm_reserve(all, 0, free) && !pvm_next_lost(all, &index));
	pvm_region_release(all);
	expect(*(u64 *)(medium + word_offset(first, 1)) == UNTOUCHED);
	expect(*(u64 *)(medium + word_offset(second, 1)) == UNTOUCHED);
}

void a_bad_frame_is_never_touched_again_even_after_a_format(void)
{
	const u64 lost = PVM_CHUNK_PAGES + 5, idle = PAGES - 9;
	struct pvm_extent extent;
	u64 index = 0, page;

	load_sample();
	expect(pvm_extent_at(pool.regions[0], lost, &extent));
	page = extent.page + 5;
	retire(page);
	retire(idle);
	reload();
	expect(pvm_next_lost(pool.regions[0], &index) && index++ == lost);
	expect(!pvm_next_lost(pool.regions[0], &index));
	expect(pvm_move_below(pool.regions[0], &extent, PAGES) == -EIO);
	pvm_punch(pool.regions[0], word_offset(lost, 0) + 8, word_offset(lost + 1, 0));
	expect_retired(1, page, idle);
	pvm_punch(pool.regions[0], word_offset(lost - 1, 0), word_offset(lost + 2, 0));
	expect_retired(2, page, idle);

	pvm_unload(&pool);
	pvm_format(&pool, guid_of(0), &no_limits);
	expect(!pvm_load(&pool, medium, PAGES));
	expect_retired(2, page, idle);

	/* Neighbours share a run, even once the list is full. */
	for (index = 0; index < PVM_RETIRED_RUNS - 2; index++)
		expect(!pvm_retired_add(&pool, 40 + 2 * index, 41 + 2 * index));
	expect(pvm_retired_add(&pool, idle + 2, idle + 3) == -ENOSPC);
	expect(!pvm_retired_add(&pool, idle + 1, idle + 3));
	reload();
	expect_retired(PVM_RETIRED_RUNS + 2, page, idle);
	pvm_unload(&pool);
}

void records_that_a_loaded_pool_loses_are_written_again(void)
{
	static struct model seen;
	u64 at;

	load_sample();
	pvm_start(&pool, &(struct pvm_shutdown){ .count = 7 });
	expect(!pvm_set_limit(&pool, 1000, 1 << 30));
	retire(PAGES - 1);
	for (at = 0; at < pool.first_data_page * PVM_PAGE_SIZE; at += 512) {
		pvm_nv_zero(medium + at, 512);
		pvm_rewrite(&pool, at, at + 512);
		reload();
		observe(&pool, &seen);
		expect(!memcmp(&seen, &whole, sizeof(seen)) && !count_quarantined(&pool));
		expect(!pool.strays && !strcmp(pool.procs[0].name, "sample"));
		expect(pool.zones.bad.count == 1 && pvm_account_of(&pool, 1000)->limit == 1 << 30);
		expect(!pvm_start(&pool, &(struct pvm_shutdown){ .count = 7 }));
	}
	pvm_unload(&pool);
}
