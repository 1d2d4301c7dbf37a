// SPDX-License-Identifier: GPL-2.0
/* The bounded queue to the disk: page-ins in their order, then destaging, then prefetch. */
#include <linux/blk-cgroup.h>

#include "swap_device.h"

/* After this many page-ins, stalled page-outs get one place in the queue. */
#define MOST_READS_AHEAD 16
#define MOST_PREFETCHES 4

struct reader {
	struct list_head link;
	struct completion admitted;
};

static void take_place(struct pvmem_swap_status *status)
{
	status->most_in_flight = max(status->most_in_flight, ++status->in_flight);
}

static bool owes_write(const struct pvmem_swap *swap)
{
	return swap->reads_ahead >= MOST_READS_AHEAD;
}

/* Under the lock: gives the free places to page-ins that wait. */
void pvmem_queue_admit(struct pvmem_swap *swap)
{
	struct pvmem_swap_status *status = &swap->status;

	while (status->reads_waiting &&
	       status->in_flight + owes_write(swap) < status->settings.queue_depth) {
		struct reader *reader = list_first_entry(&swap->readers, struct reader, link);

		list_del(&reader->link);
		status->reads_waiting--;
		take_place(status);
		complete(&reader->admitted);
	}
}

/*
 * Inside ->submit_bio(), a bio is only noted in current->bio_list until that returns, and then
 * may sit in the caller's plug. This one is waited for here, so it must pass both. That is one
 * more level of stack and no more, since the disk is never a device of this kind.
 */
static void submit_now(struct bio *bio)
{
	struct bio_list *deferred = current->bio_list;
	struct blk_plug *plug = current->plug;

	current->bio_list = NULL;
	submit_bio(bio);
	if (plug) {
		blk_finish_plug(plug);
		blk_start_plug(plug);
	}
	current->bio_list = deferred;
}

static void read_ended(struct bio *bio)
{
	complete(bio->bi_private);
}

static bool read_page(struct pvmem_swap *swap, u32 disk_page, struct page *page, bool poll)
{
	DECLARE_COMPLETION_ONSTACK(done);
	struct bio_vec vector;
	struct bio bio;

	bio_init(&bio, swap->claim.bdev, &vector, 1, REQ_OP_READ | REQ_SYNC);
	/* A request that starts with another's bio would never be polled. */
	if (poll)
		bio.bi_opf |= REQ_POLLED | REQ_NOMERGE;
	/* A cgroup's own limit must not hold it up while it has a place in the queue. */
	bio_associate_blkg_from_css(&bio, blkcg_root_css);
	bio.bi_iter.bi_sector = pvmem_sector_of(swap, disk_page);
	bio.bi_private = &done;
	bio.bi_end_io = read_ended;
	__bio_add_page(&bio, page, PAGE_SIZE, 0);
	submit_now(&bio);
	while (poll && !completion_done(&done))
		if (!bio_poll(&bio, NULL, 0))
			cond_resched();
	wait_for_completion_io(&done);
	bio_uninit(&bio);
	return !bio.bi_status;
}

/* The caller holds the page of the disk, so its checksum stays. */
bool pvmem_disk_read(struct pvmem_swap *swap, u32 disk_page, struct page *page)
{
	struct pvmem_swap_status *status = &swap->status;
	u32 checksum = swap->tables.disk_pages[disk_page].checksum;
	struct reader reader;
	bool poll, read, right;
	u64 start, took;

	init_completion(&reader.admitted);
	spin_lock(&swap->lock);
	poll = status->settings.poll;
	list_add_tail(&reader.link, &swap->readers);
	status->reads_waiting++;
	pvmem_swap_unlock(swap);
	wait_for_completion_io(&reader.admitted);

	start = ktime_get_ns();
	/* A reset or a new table can leave a disk unable to poll, and it then fails such reads. */
	poll = poll && read_page(swap, disk_page, page, true);
	read = poll || read_page(swap, disk_page, page, false);
	took = ktime_get_ns() - start;
	pvmem_crypt(swap, page_address(page), disk_page, checksum);
	right = read && pvmem_checksum(page_address(page)) == checksum;
	if (read && !right)
		dev_err_ratelimited(swap->pvmem->dev, "%pg returned wrong data at sector %llu\n",
				    swap->claim.bdev, pvmem_sector_of(swap, disk_page));

	spin_lock(&swap->lock);
	status->in_flight--;
	swap->reads_ahead += swap->stalled && !swap->writes_out;
	pvm_histogram_add(&status->read_service, took);
	status->disk_read += read * PAGE_SIZE;
	status->polled += poll;
	status->read_errors += !read;
	status->checksum_errors += read && !right;
	pvmem_swap_unlock(swap);
	return right;
}

/* Jobs never fill a queue of more than one, so that a page-in can start at once. */
static bool may_start_job(const struct pvmem_swap *swap)
{
	const struct pvmem_swap_status *status = &swap->status;
	u32 depth = status->settings.queue_depth;

	return !swap->stopping && status->in_flight < depth &&
	       (!status->reads_waiting || owes_write(swap)) &&
	       swap->jobs_out < clamp_t(u32, depth - 1, 1, PVMEM_SWAP_JOBS);
}

static bool may_destage(const struct pvmem_swap *swap)
{
	return may_start_job(swap) && !swap->paused && !(swap->failing_ns && swap->writes_out);
}

static bool may_prefetch(const struct pvmem_swap *swap)
{
	return may_start_job(swap) && !swap->status.reads_waiting && !swap->stalled &&
	       swap->jobs_out - swap->writes_out < MOST_PREFETCHES &&
	       pvm_wants_prefetch(&swap->tables);
}

/* Under the lock. */
bool pvmem_queue_has_work(struct pvmem_swap *swap)
{
	return owes_write(swap) || may_prefetch(swap) ||
	       (may_destage(swap) && pvm_next_to_destage(&swap->tables));
}

/* The worker's. Returns whether to call it again. */
bool pvmem_queue_start_job(struct pvmem_swap *swap)
{
	struct pvmem_job *job;
	bool started, again;

	spin_lock(&swap->lock);
	job = list_first_entry_or_null(&swap->idle_jobs, struct pvmem_job, link);
	started = (may_destage(swap) && pvm_destage_start(&swap->tables, &job->batch)) ||
		  (may_prefetch(swap) && pvm_prefetch_start(&swap->tables, &job->batch));
	if (started) {
		list_del(&job->link);
		take_place(&swap->status);
		swap->jobs_out++;
		swap->writes_out += job->batch.write;
	}
	if (swap->writes_out || owes_write(swap))
		swap->reads_ahead = 0;
	pvmem_queue_admit(swap);
	again = started || may_prefetch(swap);
	spin_unlock(&swap->lock);
	if (started)
		pvmem_job_submit(swap, job);
	return again;
}
