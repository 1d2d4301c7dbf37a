// SPDX-License-Identifier: GPL-2.0
/* Formatting a bound namespace, which leaves none of its old bytes. */
#include <linux/bitmap.h>
#include <linux/uuid.h>

#include "pvmem.h"

static bool is_in_use(struct pvmem *pvmem)
{
	u32 i;

	for (i = 0; i < pvmem->block_count; i++)
		if (pvmem->blocks[i].lent)
			return true;
	return pvmem->swap || !xa_empty(&pvmem->inodes) || !pvmem_is_idle(pvmem);
}

/* The chunks that the old pool knows to be zero, which need not be worn again. */
static void find_blank_chunks(struct pvmem *pvmem, unsigned long *blank)
{
	u64 page;

	if (pvmem->error || pvm_is_reused(pvmem->pool.base))
		return;
	for (page = 0; page < pvmem->pages; page += PVM_CHUNK_PAGES) {
		__assign_bit(page >> PVM_CHUNK_ORDER, blank,
			     pvm_chunk_is_blank(&pvmem->pool, page));
		cond_resched();
	}
}

static int replace_pool(struct pvmem *pvmem, const struct pvmem_format *args, unsigned long *blank)
{
	u8 uuid[PVMEM_UUID_LEN];
	unsigned long chunk;
	int err;

	if (pvmem->error == -ENODEV)
		return -ENODEV;
	if (pvmem->error != -ENOMEDIUM && !(args->flags & PVMEM_FORMAT_FORCE))
		return -EEXIST;
	if (is_in_use(pvmem))
		return -EBUSY;
	err = pvmem_repair_metadata(pvmem);
	if (err)
		return err;
	pvmem_drain_stop(pvmem);
	pvmem_wiper_stop(pvmem);
	find_blank_chunks(pvmem, blank);
	pvmem_drain_forget(pvmem);
	pvm_unload(&pvmem->pool);

	generate_random_uuid(uuid);
	pvm_format(&pvmem->pool, uuid, &args->zones);
	err = pvmem_load(pvmem, true) ?: pvmem->error;
	if (err)
		return err;
	for_each_set_bit(chunk, blank, pvmem->pages >> PVM_CHUNK_ORDER)
		pvm_spare_wipe(&pvmem->pool, chunk << PVM_CHUNK_ORDER,
			       (chunk + 1) << PVM_CHUNK_ORDER);
	return 0;
}

int pvmem_format(struct pvmem *pvmem, const struct pvmem_format *args)
{
	unsigned long *blank;
	int err;

	if (args->flags & ~PVMEM_FORMAT_FORCE || args->reserved ||
	    !pvm_limits_are_valid(&args->zones))
		return -EINVAL;
	blank = kvcalloc(BITS_TO_LONGS(pvmem->pages >> PVM_CHUNK_ORDER), sizeof(*blank),
			 GFP_KERNEL);
	if (!blank)
		return -ENOMEM;
	pvmem_lock_all(pvmem);
	err = replace_pool(pvmem, args, blank);
	mutex_unlock(&pvmem->lock);
	mutex_unlock(&pvmem->swap_lock);
	/* This can take long, and the new pool can be used meanwhile. */
	if (!err) {
		err = pvmem_wipe(pvmem, true);
		pvmem_wiper_start(pvmem);
	}
	mutex_unlock(&pvmem->lend_lock);
	kvfree(blank);
	return err;
}
