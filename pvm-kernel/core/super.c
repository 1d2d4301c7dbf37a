// SPDX-License-Identifier: GPL-2.0
/* The layout of the metadata zone, the superblock and the settings, and formatting. */
#include "pool.h"

#define MAGIC_LEN (sizeof(PVMEM_POOL_MAGIC) - 1)

static struct pvm_settings *settings_of(const struct pvm_pool *pool)
{
	return (struct pvm_settings *)(pool->base + PVM_SETTINGS_AT);
}

/* It reads only the first page. */
bool pvm_has_magic(const u8 *base)
{
	return !memcmp(base, PVMEM_POOL_MAGIC, MAGIC_LEN) ||
	       !memcmp(base + PVM_SETTINGS_AT, PVMEM_POOL_MAGIC, MAGIC_LEN);
}

/* Tools that make a RAID member or a volume of a namespace spare its magic, but not this page. */
bool pvm_is_reused(const u8 *base)
{
	const u64 *words = (const u64 *)(base + PVM_PAGE_SIZE);
	unsigned int i;

	for (i = 0; i < PVM_PAGE_SIZE / sizeof(*words); i++)
		if (words[i])
			return true;
	return false;
}

static void *place(u8 **next, u64 bytes)
{
	u8 *table = *next;

	*next += pvm_pages_for(bytes) << PVM_PAGE_SHIFT;
	return table;
}

/* Everything follows from the size, so no stored offset has to be trusted. */
void pvm_lay_out(struct pvm_pool *pool, u8 *base, u64 pages)
{
	u8 *next = base + PVM_TABLES_AT;

	memset(pool, 0, sizeof(*pool));
	pool->base = base;
	pool->pages = pages;
	pool->max_procs = pvm_min(pvm_max(pages / 256, 16), 16384);
	pool->max_regions = 4 * pool->max_procs;
	pool->nvjournals = place(&next, pool->max_procs * sizeof(*pool->nvjournals));
	pool->nvprocs = place(&next, pool->max_procs * sizeof(*pool->nvprocs));
	pool->nvmas = place(&next, pool->max_regions * sizeof(*pool->nvmas));
	pool->nvpages = place(&next, pages * sizeof(*pool->nvpages));
	pool->owners = place(&next, pages * sizeof(*pool->owners));
	pool->first_data_page = (next - base) >> PVM_PAGE_SHIFT;
}

static bool is_limit(u64 bytes)
{
	return bytes == PVMEM_UNLIMITED || !(bytes % PVM_PAGE_SIZE);
}

bool pvm_limits_are_valid(const struct pvmem_zones *limits)
{
	const __u64 *reserved = limits->reserved;

	return is_limit(limits->persistent_limit) && is_limit(limits->capacity_limit) &&
	       !(limits->storage_floor % PVM_PAGE_SIZE) &&
	       !(reserved[0] | reserved[1] | reserved[2] | reserved[3] | reserved[4]);
}

static struct pvm_settings settings_for(const struct pvmem_zones *limits)
{
	struct pvm_settings settings = {
		.persistent_limit = cpu_to_le64(limits->persistent_limit),
		.capacity_limit = cpu_to_le64(limits->capacity_limit),
		.storage_floor = cpu_to_le64(limits->storage_floor),
	};

	memcpy(settings.magic, PVMEM_POOL_MAGIC, MAGIC_LEN);
	return settings;
}

/* Takes a pool that is laid out and not loaded. A crash leaves the old pool, the new, or none. */
void pvm_format(struct pvm_pool *pool, const u8 *uuid, const struct pvmem_zones *limits)
{
	struct pvm_settings settings = settings_for(limits);
	struct pvm_super super = {
		.version = cpu_to_le32(PVM_FORMAT_VERSION),
		.pages = cpu_to_le64(pool->pages),
	};
	u8 *base = pool->base;
	u64 i;

	pvm_nv_zero(base, PVM_PAGE_SIZE);
	pvm_nv_fence(PVM_FENCE_ERASED);

	pvm_nv_zero(base + PVM_PAGE_SIZE, PVM_RETIRED_AT - PVM_PAGE_SIZE);
	pvm_retired_format(pool);
	for (i = PVM_TABLES_AT >> PVM_PAGE_SHIFT; i < pool->first_data_page; i++) {
		pvm_nv_zero(pvm_page_address(pool, i), PVM_PAGE_SIZE);
		pvm_yield();
	}
	pvm_journal_format(base, (struct pvm_nvjournal *)(base + PVM_MASTER_AT));
	for (i = 0; i < pool->max_procs; i++)
		pvm_journal_format(base, &pool->nvjournals[i]);
	pvm_nv_fence(PVM_FENCE_BUILT);

	memcpy(super.magic, PVMEM_POOL_MAGIC, MAGIC_LEN);
	memcpy(super.uuid, uuid, sizeof(super.uuid));
	pvm_seal(base, base, &super, sizeof(super));
	pvm_seal(base, settings_of(pool), &settings, sizeof(settings));
	pvm_nv_write(settings_of(pool), &settings, sizeof(settings));
	pvm_nv_write(base, &super, sizeof(super));
	pvm_nv_fence(PVM_FENCE_FORMATTED);
}

/* The superblock as it would be sealed with @version in it. */
static struct pvm_super super_as(const struct pvm_pool *pool, u32 version)
{
	struct pvm_super super = *pvm_super_of(pool);

	super.version = cpu_to_le32(version);
	pvm_seal(pool->base, pool->base, &super, sizeof(super));
	return super;
}

/*
 * Version 2 uses bytes that are zero in version 1, so an upgrade changes the superblock
 * alone: first its version and then, after the caller's fence, its checksum.
 */
void pvm_upgrade_version(struct pvm_pool *pool)
{
	struct pvm_super super = super_as(pool, PVM_FORMAT_VERSION);

	if (super.version != pvm_super_of(pool)->version)
		pvm_nv_write(pool->base + MAGIC_LEN, (u8 *)&super + MAGIC_LEN, sizeof(u64));
}

void pvm_upgrade_seal(struct pvm_pool *pool)
{
	struct pvm_super super = super_as(pool, PVM_FORMAT_VERSION);
	const size_t last_word = sizeof(super) - sizeof(u64);

	if (super.crc != pvm_super_of(pool)->crc)
		pvm_nv_write(pool->base + last_word, (u8 *)&super + last_word, sizeof(u64));
}

int pvm_super_verify(const struct pvm_pool *pool)
{
	const struct pvm_super *super = pvm_super_of(pool);
	u32 version = le32_to_cpu(super->version);
	bool upgrading = version == PVM_FORMAT_VERSION && super->crc == super_as(pool, 1).crc;

	if (!pvm_has_magic(pool->base))
		return -ENOMEDIUM;
	if (!upgrading && pvm_inspect(pool->base, super, sizeof(*super)) != PVM_SOUND)
		return -EUCLEAN;
	if (!version || version > PVM_FORMAT_VERSION ||
	    le32_to_cpu(super->features) & PVM_BINDING_FEATURES)
		return -EPROTONOSUPPORT;
	return le64_to_cpu(super->pages) == pool->pages ? 0 : -EMEDIUMTYPE;
}

int pvm_settings_read(const struct pvm_pool *pool, struct pvmem_zones *limits)
{
	const struct pvm_settings *settings = settings_of(pool);

	*limits = (struct pvmem_zones){
		.persistent_limit = le64_to_cpu(settings->persistent_limit),
		.capacity_limit = le64_to_cpu(settings->capacity_limit),
		.storage_floor = le64_to_cpu(settings->storage_floor),
	};
	if (pvm_inspect(pool->base, settings, sizeof(*settings)) != PVM_SOUND)
		return -EUCLEAN;
	return pvm_limits_are_valid(limits) ? 0 : -EUCLEAN;
}

void pvm_settings_write(struct pvm_pool *pool, const struct pvmem_zones *limits)
{
	struct pvm_settings settings = settings_for(limits);
	struct pvm_tx tx;

	pvm_tx_begin(&tx, &pool->master);
	pvm_tx_put(&tx, settings_of(pool), &settings, sizeof(settings));
	pvm_tx_commit(&tx);
	pvm_zones_set_limits(&pool->zones, limits);
}
