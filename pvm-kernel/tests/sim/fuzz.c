// SPDX-License-Identifier: GPL-2.0
/*
 * The fuzz target. Each 6 bytes of input damage one record of a sound pool, and most
 * mend its checksum, so that the checks behind the checksums are reached. The pool must
 * then be refused, or be safe to use and possible to empty.
 */
#include "sim.h"

struct edit {
	u8 table;
	u8 record;
	u8 byte;
	u8 value;
	u8 action;
	u8 source;
};

static const struct edit *edits;
static size_t edit_count;

/* Extents are few and far apart, so most numbers choose among them. */
static u64 some_page(const struct pvm_pool *layout, u8 number)
{
	u64 page, skip = number % 48;

	for (page = 0; number < 192 && page < PAGES; page++)
		if (layout->owners[page].count && !skip--)
			return page;
	return number * 11 % PAGES;
}

static u8 *some_record(const struct pvm_pool *layout, u8 table, u8 number, size_t *length)
{
	struct pvm_nvjournal *journal = &layout->nvjournals[number % 4];

	if (number % 5 == 4)
		journal = (struct pvm_nvjournal *)(medium + PVM_MASTER_AT);
	switch (table % 16) {
	case 0:
		*length = sizeof(struct pvm_super);
		if (number % 8 < 4)
			return medium + number % 2 * PVM_SETTINGS_AT;
		*length = number % 8 == 4 ? sizeof(struct pvm_run) : sizeof(struct pvm_limit);
		return medium + (number % 8 == 4 ? PVM_RUN_AT : PVM_LIMITS_AT);
	case 1:
		*length = sizeof(journal->head);
		return (u8 *)&journal->head;
	case 2:
		*length = sizeof(journal->label);
		return (u8 *)&journal->label;
	case 3 ... 4:
		*length = sizeof(struct pvm_undo);
		return (u8 *)&journal->entries[number / 32 % PVM_UNDO_ENTRIES];
	case 5 ... 6:
		*length = sizeof(struct pvm_nvproc);
		return (u8 *)&layout->nvprocs[number % 4];
	case 7 ... 9:
		*length = sizeof(struct pvm_nvma);
		return (u8 *)&layout->nvmas[number % 8];
	case 10 ... 12:
		*length = sizeof(struct pvm_nvpage);
		return (u8 *)&layout->nvpages[some_page(layout, number)];
	default:
		*length = sizeof(struct pvm_owner);
		return (u8 *)&layout->owners[some_page(layout, number)];
	}
}

static void apply(const struct pvm_pool *layout, const struct edit *edit)
{
	u64 words[sizeof(struct pvm_label) / sizeof(u64)];
	size_t length, i;
	u8 *home = some_record(layout, edit->table, edit->record, &length), *bytes = (u8 *)words;

	memcpy(words, home, length);
	if (edit->action % 8 == 0)
		memset(words, 0, length);
	else if (edit->action % 8 == 1)
		memcpy(words, some_record(layout, edit->table, edit->source, &length), length);
	else if (edit->action % 8 < 5)
		bytes[edit->byte % length] += edit->value % 5 - 2;
	else
		bytes[edit->byte % length] = edit->value;
	/* Has the entry belong to the open transaction, so that recovery acts on it. */
	if (edit->table % 16 == 3)
		words[0] = *(u64 *)(medium + (home - medium) / 512 * 512) >> 16;
	if (edit->action % 8 && edit->action < 192)
		pvm_seal(medium, home, words, length);
	for (i = 0; i < length / sizeof(u64); i++)
		medium_store((u64 *)home + i, words[i]);
}

static void claim(const struct pvm_pool *pool, bool *taken, u64 page, u64 count)
{
	expect(page >= pool->first_data_page && page + count <= PAGES);
	for (; count--; page++) {
		expect(!taken[page]);
		taken[page] = true;
	}
}

/* No page that can be mapped is metadata, or free, or in two places. */
static void expect_no_shared_page(struct pvm_pool *pool)
{
	bool taken[PAGES] = {}, free[PAGES] = {};
	struct pvm_region *region;
	struct pvm_extent extent;
	u64 i, page;

	for (i = 0; i < pool->max_procs; i++)
		if (!pool->procs[i].quarantined)
			pvm_for_each_region(pool, &pool->procs[i], region, 0)
				pvm_for_each_extent(region, &extent, 0)
					claim(pool, taken, extent.page, extent.count);
	pvm_zones_drain(&pool->zones);
	while (pvm_buddy_alloc(&pool->zones.buddy, 0, &page)) {
		claim(pool, taken, page, 1);
		free[page] = true;
	}
	for (page = 0; page < PAGES; page++)
		if (free[page])
			pvm_buddy_free(&pool->zones.buddy, page, 1);
}

static void use(struct pvm_pool *pool, struct pvm_proc *proc)
{
	struct pvm_region *region;

	expect(!proc->name[PVMEM_NAME_LEN - 1]);
	pvm_check_proc(pool, proc);
	if (proc->quarantined)
		return;
	pvm_region_create(pool, proc, 77, 0, &region);
	pvm_for_each_region(pool, proc, region, 0) {
		pvm_resize(region, 600 * PVM_PAGE_SIZE + 8);
		pvm_reserve(region, 0, 12);
		pvm_punch(region, 17 * PVM_PAGE_SIZE + 8, 20 * PVM_PAGE_SIZE);
	}
}

static void try_image(void)
{
	struct pvm_pool pool;
	size_t i;

	pvm_lay_out(&pool, medium, PAGES);
	for (i = 0; i < edit_count; i++)
		apply(&pool, &edits[i]);
	if (pvm_load(&pool, medium, PAGES))
		return;
	for (i = 0; i < pool.max_procs; i++)
		if (pool.procs[i].state)
			use(&pool, &pool.procs[i]);
	expect_no_shared_page(&pool);
	for (i = 0; i < pool.max_procs; i++)
		if (pool.procs[i].state)
			pvm_proc_delete(&pool, &pool.procs[i]);
	expect_no_shared_page(&pool);
	pvm_unload(&pool);

	expect(!pvm_load(&pool, medium, PAGES));
	expect(!count_quarantined(&pool) && !pages_in_use(&pool));
	pvm_unload(&pool);
}

int LLVMFuzzerTestOneInput(const u8 *input, size_t length)
{
	static bool ready;

	if (!ready)
		make_sample_pool();
	ready = true;
	seed(0);
	edits = (const struct edit *)input;
	edit_count = length / sizeof(*edits);
	medium_try(try_image);
	return 0;
}
