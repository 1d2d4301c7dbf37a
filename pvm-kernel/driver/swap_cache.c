// SPDX-License-Identifier: GPL-2.0
/* The compressed cache: LZ4 in zsmalloc. Whatever it cannot take at once goes to the buffer. */
#include <linux/atomic.h>
#include <linux/lz4.h>

#include "swap_device.h"

/* A page that shrinks less is not worth its DRAM. */
#define MOST_BYTES (PAGE_SIZE * 3 / 4)

/* Reclaim's reserves are for those who have no other way. */
#define GFP_CACHE (GFP_NOWAIT | __GFP_NOWARN | __GFP_NOMEMALLOC)

#define SPILLS_A_COMPACTION 32U

struct pvmem_compressor {
	u8 state[LZ4_MEM_COMPRESS] __aligned(8);
	/* For a load too, to which some kernels give an object's whole size class. */
	u8 output[PAGE_SIZE];
};

int pvmem_cache_init(struct pvmem_swap *swap)
{
	swap->zpool = zs_create_pool(swap->status.name);
	swap->compressors = alloc_percpu(struct pvmem_compressor);
	return swap->zpool && swap->compressors ? 0 : -ENOMEM;
}

/* It must be empty. */
void pvmem_cache_exit(struct pvmem_swap *swap)
{
	free_percpu(swap->compressors);
	if (swap->zpool)
		zs_destroy_pool(swap->zpool);
}

static u64 overhead(const struct pvmem_swap *swap)
{
	return READ_ONCE(swap->tables.cached.count) * sizeof(struct pvm_copy);
}

u64 pvmem_cache_used(struct pvmem_swap *swap)
{
	return PFN_PHYS(zs_get_total_pages(swap->zpool)) + overhead(swap);
}

static bool is_too_large(struct pvmem_swap *swap)
{
	return pvmem_cache_used(swap) > READ_ONCE(swap->status.settings.cache_size);
}

void pvm_free_cached(struct pvm_swap *tables, struct pvm_copy *copy)
{
	zs_free(container_of(tables, struct pvmem_swap, tables)->zpool, copy->where);
	kfree(copy);
}

static struct pvm_copy *keep(struct pvmem_swap *swap, void *bytes, size_t length)
{
	unsigned long handle = pvmem_zs_malloc(swap->zpool, length, GFP_CACHE);
	struct pvm_copy *copy;

	if (!handle || IS_ERR_VALUE(handle))
		return NULL;
	copy = is_too_large(swap) ? NULL : kmalloc(sizeof(*copy), GFP_CACHE);
	if (!copy) {
		zs_free(swap->zpool, handle);
		return NULL;
	}
	*copy = (struct pvm_copy){ .where = handle, .refs = 1 };
	zs_obj_write(swap->zpool, handle, bytes, length);
	return copy;
}

bool pvmem_cache_store(struct pvmem_swap *swap, const void *page, struct pvm_slot *contents)
{
	struct pvmem_compressor *compressor;
	struct pvm_copy *copy = NULL;
	int length;

	if (!READ_ONCE(swap->status.settings.cache_size))
		return false;
	compressor = get_cpu_ptr(swap->compressors);
	length = LZ4_compress_default(page, compressor->output, PAGE_SIZE, MOST_BYTES,
				      compressor->state);
	if (length)
		copy = keep(swap, compressor->output, length);
	put_cpu_ptr(swap->compressors);
	if (copy) {
		contents->tier = PVMEM_TIER_CACHE;
		contents->copy = copy;
		contents->length = length;
		return true;
	}
	spin_lock(&swap->lock);
	/* The newer page is the likelier to be wanted, so an old one makes way for the next. */
	if (length)
		swap->spills_owed = min(swap->spills_owed + 1, swap->tables.cached.count);
	else
		swap->status.incompressible++;
	spin_unlock(&swap->lock);
	return false;
}

bool pvmem_cache_load(struct pvmem_swap *swap, const struct pvm_slot *held, void *page)
{
	void *spare = get_cpu_ptr(swap->compressors)->output;
	void *bytes = pvmem_zs_read(swap->zpool, held->copy->where, held->length, spare);
	int length = LZ4_decompress_safe(bytes, page, held->length, PAGE_SIZE);

	pvmem_zs_end_read(swap->zpool, held->copy->where, held->length, bytes);
	put_cpu_ptr(swap->compressors);
	return length == PAGE_SIZE;
}

/* Under the lock. It starts at seven eighths, so that new pages keep finding room. */
static bool should_spill(struct pvmem_swap *swap)
{
	u64 held = swap->tables.cached_bytes + overhead(swap);

	if (!swap->tables.cached.count)
		swap->spills_owed = 0;
	return swap->spills_owed || held > swap->status.settings.cache_size / 8 * 7;
}

/* Under the lock. */
bool pvmem_cache_has_work(struct pvmem_swap *swap)
{
	return should_spill(swap) || is_too_large(swap);
}

/* Gaps count towards the size too. If closing them is not enough, more pages must go. */
static bool compact(struct pvmem_swap *swap)
{
	u32 owed;

	if (is_too_large(swap))
		zs_compact(swap->zpool);
	spin_lock(&swap->lock);
	owed = is_too_large(swap) ? min(swap->tables.cached.count, SPILLS_A_COMPACTION) : 0;
	swap->spills_owed = max(swap->spills_owed, owed);
	spin_unlock(&swap->lock);
	return owed;
}

/* The worker's: moves the oldest page to the buffer if it should. Returns whether to call again. */
bool pvmem_cache_spill(struct pvmem_swap *swap)
{
	struct pvm_copy *frame = NULL;
	struct pvm_slot held;
	bool wanted, loaded;

	spin_lock(&swap->lock);
	wanted = should_spill(swap);
	if (wanted)
		frame = pvm_spill_start(&swap->tables, &held);
	spin_unlock(&swap->lock);
	if (!frame)
		return !wanted && compact(swap);
	loaded = pvmem_cache_load(swap, &held, pvmem_frame_address(swap, frame->where));

	spin_lock(&swap->lock);
	if (WARN_ON_ONCE(!loaded)) {
		pvm_frame_put(&swap->tables, frame);
		pvm_slot_release(&swap->tables, &held);
	} else {
		pvm_spill_finish(&swap->tables, &held, frame);
		swap->spills_owed -= !!swap->spills_owed;
		swap->status.spilled++;
		swap->status.nvm_written += PAGE_SIZE;
	}
	spin_unlock(&swap->lock);
	return loaded;
}
