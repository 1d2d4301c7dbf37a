// SPDX-License-Identifier: GPL-2.0
/*
 * Random operations beside a model. Each says what it will do in @after, and then does
 * it. Wherever power is cut, recovery must give @before or @after, and leak nothing.
 */
#include "sim.h"

#define IMAGES 7
#define NESTED_IMAGES 4
/* A run formats over a pool only once, and few images keep all of the old first page. */
#define REFORMAT_IMAGES 100

u64 images_checked;

static struct pvm_pool pool;
static struct model before, after;
static enum {
	WHOLE,
	PAGE_BY_PAGE,
	WHOLE_OR_REFUSED
} promise;
static unsigned int depth;

/* What the operation works on. */
static struct model_guid *guid;
static struct model_region *expected;
static struct pvm_proc *proc;
static struct pvm_region *region;
static unsigned int guid_number, vmaid;

/* Regions that a process has open: any one, and a NOPERSIST one. */
static struct pvm_region *held, *scratch;

static bool each_word_is_old_or_new(const struct model *seen)
{
	const u64 *old = (u64 *)&before, *new = (u64 *)&after, *word = (const u64 *)seen;
	size_t i;

	for (i = 0; i < sizeof(*seen) / sizeof(u64); i++)
		if (word[i] != old[i] && word[i] != new[i])
			return false;
	return true;
}

/* Each user is charged for its gUIDs, and a free page that is not to be wiped is zero. */
static void audit(struct pvm_pool *loaded)
{
	const struct pvm_account *account;
	u64 page, i;

	for (account = loaded->accounts; account; account = account->next) {
		u64 pages = 0;

		for (i = 0; i < loaded->max_procs; i++)
			if (loaded->procs[i].access.uid == account->uid)
				pages += loaded->procs[i].pages;
		expect(account->held[PVM_PERSISTENT] == pages);
	}
	if (loaded->zones.stale.count == loaded->zones.buddy.free)
		return;
	while (pvm_buddy_alloc(&loaded->zones.buddy, 0, &page))
		expect(pvm_bits_any(&loaded->zones.stale, page, 1) ||
		       !(*(u64 *)(medium + word_offset(page, 0)) |
			 *(u64 *)(medium + word_offset(page, 1))));
}

static void check_image(void)
{
	static struct model seen;
	struct pvm_pool recovered;
	unsigned int i;
	int err;

	images_checked++;
	depth++;
	err = pvm_load(&recovered, medium, PAGES);
	depth--;
	if (err) {
		expect(promise == WHOLE_OR_REFUSED && (err == -ENOMEDIUM || err == -EUCLEAN));
		return;
	}
	expect(!count_quarantined(&recovered) && !recovered.strays);
	expect(observe(&recovered, &seen) == pages_in_use(&recovered));
	expect(!memcmp(&seen, &before, sizeof(seen)) || !memcmp(&seen, &after, sizeof(seen)) ||
	       (promise == PAGE_BY_PAGE && each_word_is_old_or_new(&seen)));
	for (i = 0; i < recovered.max_procs; i++)
		expect(recovered.procs[i].state != PVM_DELETED);
	audit(&recovered);
	pvm_unload(&recovered);
}

/* Power is cut at every fence of an operation, and at some of the recoveries that follow. */
static unsigned int images;

static void cut(void)
{
	if (!depth)
		medium_cut(images, check_image);
	else if (depth == 1 && !below(16))
		medium_cut(NESTED_IMAGES, check_image);
}

/* Near the edges of chunks, where most can go wrong. */
static u64 some_page(void)
{
	u64 page = below(3) * PVM_CHUNK_PAGES + (below(2) ? 0 : below(24));

	return pvm_min(page > 12 && below(2) ? page - 12 : page, REGION_PAGES);
}

static u64 some_offset(void)
{
	return pvm_min(some_page() * PVM_PAGE_SIZE + (below(2) ? 0 : 8 * below(512)),
		       REGION_PAGES * PVM_PAGE_SIZE);
}

static void create_guid(void)
{
	struct pvm_access access = { .uid = below(1000), .mode = 0600 };
	char name[PVMEM_NAME_LEN] = "a name that is long enough to need all the label's entries";

	guid->exists = true;
	guid->uid = access.uid;
	expect(!pvm_proc_create(&pool, guid_of(guid_number), name, &access, &proc));
}

static void create_region(void)
{
	expected->exists = true;
	expected->length = below(3) ? REGION_PAGES * PVM_PAGE_SIZE : some_offset();
	expect(!pvm_region_create(&pool, proc, vmaid, expected->length, &region));
}

static void delete_guid(void)
{
	memset(guid, 0, sizeof(*guid));
	pvm_proc_delete(&pool, proc);
}

static void delete_region(void)
{
	memset(expected, 0, sizeof(*expected));
	pvm_region_delete(region);
}

static void set_access(void)
{
	struct pvm_access access = { .uid = below(1000), .mode = 0644 };

	access.quota = below(2) * (600 + below(100)) * PVM_PAGE_SIZE;
	guid->quota = access.quota;
	guid->uid = access.uid;
	expect(!pvm_proc_set_access(&pool, proc, &access));
}

static void set_floor(void)
{
	struct pvmem_zones limits = no_limits;

	limits.storage_floor = below(100) * PVM_PAGE_SIZE;
	after.storage_floor = limits.storage_floor;
	pvm_settings_write(&pool, &limits);
}

static void reserve(void)
{
	u64 first = some_page(), end = first + (below(4) ? 1 + below(12) : PVM_CHUNK_PAGES), i;

	end = pvm_min(end, pvm_pages_for(expected->length));
	if (first >= end || pvm_room_for(region, first, end))
		return;
	promise = PAGE_BY_PAGE;
	for (i = first; i < end; i++)
		expected->pages[i].allocated = true;
	expect(!pvm_reserve(region, first, end));
}

/* As a mapping can, it writes past the length in the last page. */
static void write_all_over(void)
{
	u64 i, value;

	for (i = 0; i < 2 * REGION_PAGES; i++) {
		if (!expected->pages[i / 2].allocated)
			continue;
		value = 1 + below(1 << 30);
		medium_store(word_at(region, i / 2, i % 2), value);
		if (word_offset(i / 2, i % 2) < expected->length)
			expected->pages[i / 2].words[i % 2] = value;
	}
}

static void expect_hole(u64 from, u64 to)
{
	u64 i;

	for (i = 0; i < 2 * REGION_PAGES; i++)
		if (from <= word_offset(i / 2, i % 2) && word_offset(i / 2, i % 2) < to)
			expected->pages[i / 2].words[i % 2] = 0;
	for (i = pvm_pages_for(from); i < REGION_PAGES && i < to / PVM_PAGE_SIZE; i++)
		expected->pages[i].allocated = false;
}

static void punch(void)
{
	u64 from = some_offset(), to = from + 8 * (1 + below(below(8) ? 2048 : 400000));

	promise = PAGE_BY_PAGE;
	expect_hole(from, to);
	pvm_punch(region, from, to);
}

static void resize(void)
{
	expected->length = below(2) ? REGION_PAGES * PVM_PAGE_SIZE : some_offset();
	expect_hole(expected->length, PVM_MAX_LENGTH);
	pvm_resize(region, expected->length);
}

static void move(void)
{
	struct pvm_extent extent;

	if (pvm_extent_from(region, some_page(), &extent))
		pvm_move_below(region, &extent, PAGES);
}

static void open_or_close(void)
{
	if (held)
		pvm_region_release(held);
	held = held ? NULL : region;
	if (held)
		held->user = &held;
}

static void scribble(u64 page, u64 count)
{
	u64 i;

	for (i = 2 * page; i < 2 * (page + count); i++)
		medium_store(medium + word_offset(i / 2, i % 2), ~i);
}

/* Neither NOPERSIST pages nor lent ones leave a trace, apart from their rubbish. */
static void use_as_memory(void)
{
	const u64 top = PAGES - PVM_CHUNK_PAGES, commits = fences_passed[PVM_FENCE_COMMITTED];
	struct pvm_extent extent;

	if (!pvm_zone_lend(&pool.zones, top, PVM_CHUNK_PAGES)) {
		scribble(top, PVM_CHUNK_PAGES);
		pvm_zone_free(&pool.zones, PVM_LENT, top, PVM_CHUNK_PAGES);
	}
	if (scratch)
		pvm_region_release(scratch);
	scratch = pvm_region_volatile(&pool, 0, PVM_MAX_LENGTH);
	pvm_reserve(scratch, 1, below(64));
	pvm_for_each_extent(scratch, &extent, 0)
		scribble(extent.page, extent.count);
	expect(commits == fences_passed[PVM_FENCE_COMMITTED]);
}

static void drop_pool(void)
{
	if (scratch)
		pvm_region_forget(scratch);
	scratch = NULL;
	held = NULL;
	pvm_unload(&pool);
}

static void load(void)
{
	expect(!pvm_load(&pool, medium, PAGES));
	medium_switch_thread();
	expect(!pvm_start(&pool, &(struct pvm_shutdown){}));
}

/* Half the time after a clean stop, which must leave nothing to wipe. */
static void restart(void)
{
	bool clean = below(2);

	if (clean) {
		if (scratch)
			pvm_region_release(scratch);
		if (held)
			pvm_region_release(held);
		scratch = NULL;
		pvm_zones_drain(&pool.zones);
		/* A cut in the middle of it would only find the pool not stopped. */
		before_fence = NULL;
		pvm_wipe(&pool, 0, PAGES);
		before_fence = cut;
		pvm_stop(&pool);
	}
	audit(&pool);
	drop_pool();
	load();
	expect(pool.zones.stale.count == (clean ? 0 : pool.zones.buddy.free));
}

static void settle_operation(void)
{
	medium_switch_thread();
	before = after;
	promise = WHOLE;
	cut();
}

static void format(void)
{
	drop_pool();
	promise = WHOLE_OR_REFUSED;
	memset(&after, 0, sizeof(after));
	pvm_format(&pool, guid_of(0), &no_limits);
	settle_operation();
	load();
}

void workload_start(void)
{
	medium_init();
	memset(&before, 0, sizeof(before));
	pvm_lay_out(&pool, medium, PAGES);
	before_fence = cut;
	images = IMAGES;
	format();
	settle_operation();
}

void workload_step(void)
{
	static void (*const common[])(void) = {
		reserve, reserve, reserve, write_all_over, write_all_over,
		punch,	 punch,	  resize,  move,
	};
	static void (*const rare[])(void) = {
		delete_guid,   delete_region, set_access, set_floor, open_or_close,
		open_or_close, use_as_memory, restart,	  restart,
	};

	guid_number = below(GUIDS);
	vmaid = below(REGIONS);
	guid = &after.guids[guid_number];
	expected = &guid->regions[vmaid];
	proc = pvm_proc_find(&pool, guid_of(guid_number));
	region = proc ? pvm_region_find(&pool, proc, vmaid) : NULL;

	if (!proc)
		create_guid();
	else if (!region)
		create_region();
	else
		(below(4) ? common : rare)[below(9)]();
	settle_operation();
}

/* It ends by formatting over all that it made. */
void workload_finish(void)
{
	images = REFORMAT_IMAGES;
	format();
	drop_pool();
	before_fence = NULL;
}
