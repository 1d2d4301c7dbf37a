// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the tables, and trusts none of them.
 *
 * Each fact is stored twice: an nvproc has a label, an nvpage has an owner, and each
 * parent counts its children. So one record that is damaged, or even zeroed, is noticed,
 * and its gUID is known. That gUID is quarantined, and keeps its pages.
 */
#include "pool.h"

#define verdict_on(pool, record) pvm_inspect((pool)->base, record, sizeof(*(record)))

static bool is_state(u16 state)
{
	return state == PVM_LIVE || state == PVM_DELETED;
}

/* If nothing is known of the gUID, it becomes root's, under a made-up name. */
static void quarantine(struct pvm_pool *pool, struct pvm_proc *proc)
{
	u32 slot = proc - pool->procs;

	proc->quarantined = true;
	if (proc->state)
		return;
	proc->state = PVM_LIVE;
	proc->access.mode = 0600;
	memset(proc->guid, 0xff, sizeof(proc->guid));
	proc->guid[PVMEM_GUID_LEN - 2] = slot >> 8;
	proc->guid[PVMEM_GUID_LEN - 1] = slot;
}

static bool read_nvproc(struct pvm_pool *pool, struct pvm_proc *proc, const struct pvm_nvproc *nv)
{
	static const u8 no_guid[PVMEM_GUID_LEN];

	if (verdict_on(pool, nv) != PVM_SOUND || !is_state(le16_to_cpu(nv->state)) ||
	    le16_to_cpu(nv->mode) & ~0666 || !memcmp(nv->guid, no_guid, sizeof(no_guid)) ||
	    le32_to_cpu(nv->uid) == ~0U || le32_to_cpu(nv->gid) == ~0U)
		return false;
	memcpy(proc->guid, nv->guid, sizeof(proc->guid));
	proc->state = le16_to_cpu(nv->state);
	proc->access.quota = le64_to_cpu(nv->quota);
	proc->access.uid = le32_to_cpu(nv->uid);
	proc->access.gid = le32_to_cpu(nv->gid);
	proc->access.mode = le16_to_cpu(nv->mode);
	return true;
}

static void scan_proc(struct pvm_pool *pool, u32 slot)
{
	const struct pvm_label *label = &pool->nvjournals[slot].label;
	const struct pvm_nvproc *nv = &pool->nvprocs[slot];
	enum pvm_verdict labelled = verdict_on(pool, label);
	struct pvm_proc *proc = &pool->procs[slot];

	if (labelled == PVM_SOUND)
		memcpy(proc->name, label->name, sizeof(proc->name) - 1);
	if (read_nvproc(pool, proc, nv)) {
		if (labelled != PVM_SOUND || memcmp(label->guid, nv->guid, sizeof(nv->guid)))
			quarantine(pool, proc);
	} else if (labelled != PVM_UNUSED || verdict_on(pool, nv) != PVM_UNUSED) {
		quarantine(pool, proc);
		if (labelled == PVM_SOUND)
			memcpy(proc->guid, label->guid, sizeof(proc->guid));
	}
	if (!proc->journal.sequence)
		quarantine(pool, proc);
}

static int scan_nvma(struct pvm_pool *pool, u32 slot)
{
	const struct pvm_nvma *nv = &pool->nvmas[slot];
	enum pvm_verdict verdict = verdict_on(pool, nv);
	u16 state = le16_to_cpu(nv->state) & ~PVM_SUSPECT;
	struct pvm_region *region;
	struct pvm_proc *proc;

	if (verdict == PVM_UNUSED)
		return 0;
	if (verdict == PVM_DAMAGED || le16_to_cpu(nv->proc) >= pool->max_procs ||
	    !is_state(state) || le64_to_cpu(nv->length) > PVM_MAX_LENGTH) {
		pool->regions[slot] = &pool->withheld;
		pool->strays++;
		return 0;
	}
	proc = &pool->procs[le16_to_cpu(nv->proc)];
	if (!proc->state)
		quarantine(pool, proc);
	region = pvm_region_new(pool, proc, le64_to_cpu(nv->length));
	if (!region)
		return -ENOMEM;
	region->vmaid = le64_to_cpu(nv->vmaid);
	region->state = state;
	region->suspect = le16_to_cpu(nv->state) & PVM_SUSPECT;
	region->slot = slot;
	pool->regions[slot] = region;
	proc->regions++;
	return 0;
}

static bool fits_chunk(u64 first, u64 count)
{
	return count && first % PVM_CHUNK_PAGES + count <= PVM_CHUNK_PAGES;
}

/* The gUID that the owner's record of @page names, if that record is valid. */
static struct pvm_proc *owner_of(struct pvm_pool *pool, u64 page)
{
	const struct pvm_owner *nv = &pool->owners[page];

	if (verdict_on(pool, nv) != PVM_SOUND || le16_to_cpu(nv->proc) >= pool->max_procs ||
	    !fits_chunk(page, le16_to_cpu(nv->count)))
		return NULL;
	return &pool->procs[le16_to_cpu(nv->proc)];
}

/* The slot that the nvpage of @page names, if that record is valid. */
static struct pvm_region **slot_of(struct pvm_pool *pool, u64 page)
{
	const struct pvm_nvpage *nv = &pool->nvpages[page];
	u64 index = le64_to_cpu(nv->index), count = le16_to_cpu(nv->count);

	if (verdict_on(pool, nv) != PVM_SOUND || le16_to_cpu(nv->nvma) >= pool->max_regions ||
	    index >= pvm_pages_for(PVM_MAX_LENGTH) || !fits_chunk(page, count) ||
	    !fits_chunk(index, count))
		return NULL;
	return &pool->regions[le16_to_cpu(nv->nvma)];
}

static bool has_records(const struct pvm_pool *pool, u64 page)
{
	const struct pvm_nvpage *nvpage = &pool->nvpages[page];
	const struct pvm_owner *owner = &pool->owners[page];

	return nvpage->index || nvpage->count || nvpage->nvma || nvpage->crc || owner->proc ||
	       owner->count || owner->crc;
}

static bool try_insert(struct pvm_region *region, const struct pvm_extent *extent)
{
	struct pvm_extent next;

	if (pvm_extent_from(region, extent->index, &next) &&
	    next.index < extent->index + extent->count)
		return false;
	pvm_extent_insert(region, extent);
	region->pages += extent->count;
	return true;
}

static void free_gap(struct pvm_pool *pool, const struct pvm_frontier *frontier, u64 end)
{
	if (!pool->only_read)
		pvm_zone_free(&pool->zones, PVM_PERSISTENT, frontier->page, end - frontier->page);
}

/* Frees the gap before @extent, which belongs to @proc. */
static void advance(struct pvm_pool *pool, struct pvm_frontier *frontier, struct pvm_proc *proc,
		    const struct pvm_extent *extent)
{
	if (extent->page < frontier->page) {
		quarantine(pool, proc);
		quarantine(pool, frontier->proc);
		proc->entangled = true;
		frontier->proc->entangled = true;
	} else {
		free_gap(pool, frontier, extent->page);
	}
	if (extent->page + extent->count > frontier->page)
		*frontier = (struct pvm_frontier){ extent->page + extent->count, proc };
	proc->pages += extent->count;
}

static void scan_page(struct pvm_pool *pool, struct pvm_frontier *frontier, u64 page)
{
	const struct pvm_nvpage *nv = &pool->nvpages[page];
	struct pvm_extent extent = { le64_to_cpu(nv->index), page, le16_to_cpu(nv->count) };
	struct pvm_region **slot = slot_of(pool, page);
	struct pvm_proc *owner = owner_of(pool, page);
	struct pvm_proc *user = slot && *slot ? (*slot)->proc : NULL;
	struct pvm_proc *proc = owner ?: user;

	/* A new region in that slot would seem to hold this extent. */
	if (slot && !*slot)
		*slot = &pool->withheld;
	if (!proc) {
		pool->strays++;
		return;
	}
	if (owner != user || pool->owners[page].count != nv->count || !try_insert(*slot, &extent)) {
		if (owner)
			extent.count = le16_to_cpu(pool->owners[page].count);
		quarantine(pool, proc);
		pvm_map_set(&proc->disputed, page, extent.count);
	}
	advance(pool, frontier, proc, &extent);
}

static void compare_counts(struct pvm_pool *pool)
{
	u32 i;

	for (i = 0; i < pool->max_regions; i++) {
		struct pvm_region *region = pool->regions[i];

		if (region && region->proc && region->pages != le64_to_cpu(pool->nvmas[i].pages))
			quarantine(pool, region->proc);
	}
	for (i = 0; i < pool->max_procs; i++)
		if (pool->procs[i].regions != le32_to_cpu(pool->nvprocs[i].regions))
			quarantine(pool, &pool->procs[i]);
}

/* Builds the gUIDs and the regions. No step of the scan writes. */
int pvm_scan_begin(struct pvm_pool *pool, struct pvm_frontier *frontier)
{
	u32 i;

	*frontier = (struct pvm_frontier){ .page = pool->first_data_page };
	for (i = 0; i < pool->max_procs; i++)
		scan_proc(pool, i);
	for (i = 0; i < pool->max_regions; i++)
		if (scan_nvma(pool, i))
			return -ENOMEM;
	return 0;
}

/*
 * Builds the extents that start in [@first, @end), and the free pages before them. The caller
 * covers the pool in order. No other step reads nvpages or owners, and this one only those.
 */
void pvm_scan_pages(struct pvm_pool *pool, struct pvm_frontier *frontier, u64 first, u64 end)
{
	u64 page;

	for (page = pvm_max(first, pool->first_data_page); page < end; page++) {
		if (has_records(pool, page))
			scan_page(pool, frontier, page);
		if (!(page % PVM_CHUNK_PAGES))
			pvm_yield();
	}
}

void pvm_scan_end(struct pvm_pool *pool, const struct pvm_frontier *frontier)
{
	free_gap(pool, frontier, pool->pages);
	compare_counts(pool);
}

/* Clears the stray records. With nothing quarantined, every extent has a valid owner. */
void pvm_sweep(struct pvm_pool *pool)
{
	struct pvm_tx tx;
	u64 i;

	for (i = pool->first_data_page; i < pool->pages; i++) {
		if (has_records(pool, i) && !owner_of(pool, i)) {
			pvm_tx_begin(&tx, &pool->master);
			pvm_clear_extent(&tx, pool, i);
			pvm_tx_commit(&tx);
		}
		if (!(i % PVM_CHUNK_PAGES))
			pvm_yield();
	}
	for (i = 0; i < pool->max_regions; i++) {
		if (pool->regions[i] != &pool->withheld)
			continue;
		pvm_tx_begin(&tx, &pool->master);
		pvm_tx_clear(&tx, &pool->nvmas[i], sizeof(*pool->nvmas));
		pvm_tx_commit(&tx);
		pool->regions[i] = NULL;
	}
}
