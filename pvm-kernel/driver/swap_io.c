// SPDX-License-Identifier: GPL-2.0
/* The block device: page-outs, page-ins and freed slots. */
#include <linux/cgroup.h>
#include <linux/highmem.h>
#include <linux/memcontrol.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "swap_device.h"

static unsigned int swap_patience_ms = 10000;
module_param(swap_patience_ms, uint, 0644);
MODULE_PARM_DESC(swap_patience_ms,
		 "With the buffer full, page-outs fail once the disk has failed for this long");

/* The bio's cgroup would do only with the io controller on. */
static u8 group_of(struct pvmem_swap *swap, struct page *page)
{
	struct folio *folio = page_folio(page);
	struct pvm_group *group = NULL;
	struct mem_cgroup *memcg;
	struct cgroup *cgroup;

	rcu_read_lock();
	memcg = folio_test_swapbacked(folio) ? folio_memcg(folio) : NULL;
	cgroup = memcg && memcg->css.cgroup->root == &cgrp_dfl_root ? memcg->css.cgroup : NULL;
	for (; cgroup && !group; cgroup = cgroup_parent(cgroup))
		group = pvm_group_find(&swap->tables, cgroup_id(cgroup));
	rcu_read_unlock();
	return group ? group - swap->tables.groups : 0;
}

static bool is_filled(const u64 *words)
{
	unsigned int i;

	for (i = PAGE_SIZE / sizeof(*words) - 1; i; i--)
		if (words[i] != words[0])
			return false;
	return true;
}

static bool has_given_up(const struct pvmem_swap *swap)
{
	return swap->failing_ns > (u64)READ_ONCE(swap_patience_ms) * NSEC_PER_MSEC ||
	       pvm_buffer_is_dead(&swap->tables);
}

/* Waiting here is what paces reclaim to the disk. */
static struct pvm_copy *wait_for_frame(struct pvmem_swap *swap, const struct pvm_group *group)
{
	struct pvm_copy *frame;
	DEFINE_WAIT(wait);

	spin_lock(&swap->lock);
	frame = pvm_frame_take(&swap->tables, group, false);
	swap->status.stalls += !frame;
	while (!frame && !has_given_up(swap)) {
		swap->stalled++;
		prepare_to_wait(&swap->room, &wait, TASK_UNINTERRUPTIBLE);
		/* Not pvmem_swap_unlock(), or those who wait would keep waking each other. */
		queue_work(swap->workqueue, &swap->work);
		spin_unlock(&swap->lock);
		io_schedule();
		finish_wait(&swap->room, &wait);
		spin_lock(&swap->lock);
		swap->stalled--;
		frame = pvm_frame_take(&swap->tables, group, false);
	}
	swap->status.refused += !frame;
	spin_unlock(&swap->lock);
	return frame;
}

/* After a failure the kernel keeps the page, dirty, in DRAM. */
static bool page_out(struct pvmem_swap *swap, u32 index, struct page *page)
{
	struct pvm_slot contents = { .group = group_of(swap, page) };
	const struct pvm_group *group = pvm_group_of(&swap->tables, &contents);
	u32 flags = READ_ONCE(group->flags);
	const u64 *words = page_address(page);
	bool passes = false;

	if (is_filled(words)) {
		contents.tier = PVMEM_TIER_FILLED;
		contents.word = words[0];
	} else if (!(flags & PVMEM_GROUP_CRITICAL) || !pvmem_cache_store(swap, words, &contents)) {
		contents.tier = PVMEM_TIER_BUFFER;
		contents.copy = wait_for_frame(swap, group);
		if (!contents.copy)
			return false;
		pvm_nv_write(pvmem_frame_address(swap, contents.copy->where), words, PAGE_SIZE);
		wmb(); /* A lock does not order streaming stores. */
		passes = !(flags & PVMEM_GROUP_BUFFERED);
	}
	spin_lock(&swap->lock);
	pvm_slot_store(&swap->tables, index, &contents);
	swap->counts[contents.group].page_outs[passes ? PVMEM_TIER_DISK : contents.tier]++;
	if (contents.tier == PVMEM_TIER_BUFFER)
		swap->status.nvm_written += PAGE_SIZE;
	pvmem_swap_unlock(swap);
	return true;
}

static bool load(struct pvmem_swap *swap, const struct pvm_slot *held, struct page *page)
{
	void *to = page_address(page);

	switch (held->tier) {
	case PVMEM_TIER_CACHE:
		return pvmem_cache_load(swap, held, to);
	case PVMEM_TIER_BUFFER:
		return !copy_mc_to_kernel(to, pvmem_frame_address(swap, held->copy->where),
					  PAGE_SIZE);
	case PVMEM_TIER_DISK:
		return pvmem_disk_read(swap, held->disk, page);
	}
	if (held->length == PVM_LOST)
		return false;
	/* An empty slot's word is zero. */
	memset64(to, held->word, PAGE_SIZE / sizeof(u64));
	return true;
}

static bool page_in(struct pvmem_swap *swap, u32 index, struct page *page)
{
	u64 start = ktime_get_ns(), took;
	u8 group = group_of(swap, page);
	struct pvm_slot held;
	bool loaded;

again:
	spin_lock(&swap->lock);
	held = pvm_slot_hold(&swap->tables, index);
	if (held.tier == PVMEM_TIER_DISK)
		pvm_note_miss(&swap->tables, &held);
	spin_unlock(&swap->lock);

	loaded = load(swap, &held, page);
	if (!loaded && held.tier == PVMEM_TIER_BUFFER) {
		/* The slot now leaves that frame, for the disk if its page is there too. */
		pvmem_found_bad_frame(swap->pvmem, held.copy->where);
		spin_lock(&swap->lock);
		pvm_slot_release(&swap->tables, &held);
		spin_unlock(&swap->lock);
		goto again;
	}
	took = ktime_get_ns() - start;

	spin_lock(&swap->lock);
	pvm_slot_release(&swap->tables, &held);
	if (held.tier != PVM_TIER_EMPTY)
		pvm_histogram_add(&swap->counts[group].page_ins[held.tier], took);
	if (held.tier == PVMEM_TIER_DISK)
		pvm_histogram_add(&swap->status.read_latency, took);
	if (held.tier == PVMEM_TIER_BUFFER)
		swap->status.nvm_read += PAGE_SIZE;
	pvmem_swap_unlock(swap);
	return loaded;
}

static bool transfer(struct pvmem_swap *swap, struct bio *bio)
{
	bool write = bio_op(bio) == REQ_OP_WRITE;
	struct bvec_iter at;
	struct bio_vec part;

	if (!write && bio_op(bio) != REQ_OP_READ)
		return false;
	bio_for_each_segment(part, bio, at) {
		u64 index = at.bi_sector >> PAGE_SECTORS_SHIFT;

		if (part.bv_len != PAGE_SIZE || at.bi_sector % PAGE_SECTORS ||
		    index >= swap->tables.slot_count)
			return false;
		if (!(write ? page_out : page_in)(swap, index, part.bv_page))
			return false;
		if (at.bi_size > PAGE_SIZE)
			cond_resched();
	}
	return true;
}

static void pvmem_submit_bio(struct bio *bio)
{
	if (transfer(bio->bi_bdev->bd_disk->private_data, bio))
		bio_endio(bio);
	else
		bio_io_error(bio);
}

/* In atomic context, and before the slot is used again. */
static void pvmem_slot_freed(struct block_device *bdev, unsigned long index)
{
	struct pvmem_swap *swap = bdev->bd_disk->private_data;

	if (WARN_ON_ONCE(index >= swap->tables.slot_count))
		return;
	spin_lock(&swap->lock);
	pvm_slot_drop(&swap->tables, index);
	pvmem_swap_unlock(swap);
}

static int pvmem_swap_open(struct pvmem_opened *opened, blk_mode_t mode)
{
	struct pvmem_swap *swap = pvmem_opened_disk(opened)->private_data;

	return swap->closing ? -ENXIO : 0;
}

const struct block_device_operations pvmem_swap_fops = { .owner = THIS_MODULE,
							 .open = pvmem_swap_open,
							 .submit_bio = pvmem_submit_bio,
							 .swap_slot_free_notify = pvmem_slot_freed,
							 PVMEM_BDOP_SYNCHRONOUS };
