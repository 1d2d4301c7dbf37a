// SPDX-License-Identifier: GPL-2.0
/* Sends a batch to the disk, and takes in its outcome. */
#include "swap_device.h"

#define PAUSE (HZ / 20)

static struct bio *bio_at(struct pvmem_job *job, unsigned int index)
{
	return (struct bio *)job->bios[index];
}

static void job_put(struct pvmem_job *job)
{
	if (atomic_dec_and_test(&job->pending)) {
		job->ended = ktime_get_ns();
		queue_work(job->swap->workqueue, &job->done);
	}
}

static void job_bio_ended(struct bio *bio)
{
	struct pvmem_job *job = bio->bi_private;

	if (bio->bi_status)
		WRITE_ONCE(job->failed, true);
	job_put(job);
}

static u8 *staged(const struct pvmem_job *job, unsigned int bit)
{
	return job->staging + bit * PAGE_SIZE;
}

static u32 disk_page_of(const struct pvmem_job *job, unsigned int bit)
{
	return job->batch.cluster * PVM_CLUSTER_PAGES + bit;
}

static void stage_page(struct pvmem_swap *swap, struct pvmem_job *job, unsigned int bit)
{
	u64 frame = job->batch.frames[bit]->where;

	if (copy_mc_to_kernel(staged(job, bit), pvmem_frame_address(swap, frame), PAGE_SIZE)) {
		pvmem_found_bad_frame(swap->pvmem, frame);
		job->unreadable |= 1ULL << bit;
	}
	job->batch.checksums[bit] = pvmem_checksum(staged(job, bit));
	pvmem_crypt(swap, staged(job, bit), disk_page_of(job, bit), job->batch.checksums[bit]);
}

/* Makes a bio of each run of the batch's pages. */
static void job_prepare(struct pvmem_swap *swap, struct pvmem_job *job)
{
	struct pvm_batch *batch = &job->batch;
	blk_opf_t operation = batch->write ? REQ_OP_WRITE | REQ_SWAP : REQ_OP_READ;
	u64 starts = batch->mask & ~(batch->mask << 1);
	struct bio *bio = NULL;
	unsigned int bit;

	job->bio_count = 0;
	job->unreadable = 0;
	pvm_for_each_bit(bit, batch->mask) {
		if (starts >> bit & 1) {
			bio = bio_at(job, job->bio_count++);
			bio_init(bio, swap->claim.bdev, &job->vectors[bit],
				 pvm_next_bit(~batch->mask, bit) - bit, operation);
			bio->bi_iter.bi_sector = pvmem_sector_of(swap, disk_page_of(job, bit));
			bio->bi_private = job;
			bio->bi_end_io = job_bio_ended;
		}
		__bio_add_page(bio, vmalloc_to_page(staged(job, bit)), PAGE_SIZE, 0);
		if (batch->write)
			stage_page(swap, job, bit);
	}
}

void pvmem_job_submit(struct pvmem_swap *swap, struct pvmem_job *job)
{
	struct blk_plug plug;
	unsigned int i;

	job_prepare(swap, job);
	job->failed = false;
	atomic_set(&job->pending, job->bio_count + 1);
	job->started = ktime_get_ns();
	blk_start_plug(&plug);
	for (i = 0; i < job->bio_count; i++)
		submit_bio(bio_at(job, i));
	blk_finish_plug(&plug);
	job_put(job);
}

/* Copies the pages that were read right to their frames, and returns which they are. */
static u64 job_unstage(struct pvmem_swap *swap, const struct pvmem_job *job)
{
	const struct pvm_batch *batch = &job->batch;
	unsigned int bit;
	u64 good = 0;

	pvm_for_each_bit(bit, batch->mask) {
		pvmem_crypt(swap, staged(job, bit), disk_page_of(job, bit), batch->checksums[bit]);
		if (pvmem_checksum(staged(job, bit)) != batch->checksums[bit])
			continue;
		good |= 1ULL << bit;
		/* A frame that has gone bad meanwhile is passed over by whoever wants its page. */
		if (!pvm_frame_is_bad(&swap->tables, batch->frames[bit]))
			pvm_nv_write(pvmem_frame_address(swap, batch->frames[bit]->where),
				     staged(job, bit), PAGE_SIZE);
	}
	wmb(); /* A lock does not order streaming stores. */
	return good;
}

static void count_write(struct pvmem_swap *swap, const struct pvmem_job *job, u64 good)
{
	struct pvmem_swap_status *status = &swap->status;
	u64 took = job->ended - job->started;

	swap->writes_out--;
	pvm_histogram_add(&status->write_service, took);
	status->nvm_read += PFN_PHYS(hweight64(job->batch.mask));
	status->disk_written += PFN_PHYS(hweight64(good));
	status->write_errors += job->failed;
	/* Time in which no write was tried says nothing of the disk. */
	swap->failing_ns = job->failed ? swap->failing_ns + took + jiffies_to_nsecs(PAUSE) : 0;
	if (job->failed && !swap->stopping) {
		swap->paused = true;
		queue_delayed_work(swap->workqueue, &swap->resume, PAUSE);
	}
}

static void count_read(struct pvmem_swap_status *status, const struct pvmem_job *job, u64 good)
{
	u64 read = job->failed ? 0 : hweight64(job->batch.mask);

	status->disk_read += PFN_PHYS(read);
	status->nvm_written += PFN_PHYS(read);
	status->prefetched += hweight64(good);
	status->read_errors += job->failed;
	status->checksum_errors += read - hweight64(good);
}

static void job_done(struct work_struct *work)
{
	struct pvmem_job *job = container_of(work, struct pvmem_job, done);
	struct pvmem_swap *swap = job->swap;
	u64 good = 0;

	while (job->bio_count)
		bio_uninit(bio_at(job, --job->bio_count));
	if (!job->failed)
		good = job->batch.write ? job->batch.mask & ~job->unreadable
					: job_unstage(swap, job);
	else if (job->batch.write)
		dev_err_ratelimited(swap->pvmem->dev,
				    "a write to %pg failed: its pages stay in NVM\n",
				    swap->claim.bdev);

	spin_lock(&swap->lock);
	pvm_batch_finish(&swap->tables, &job->batch, good);
	if (job->batch.write)
		count_write(swap, job, good);
	else
		count_read(&swap->status, job, good);
	swap->status.in_flight--;
	list_add(&job->link, &swap->idle_jobs);
	if (!--swap->jobs_out)
		wake_up(&swap->idle);
	pvmem_swap_unlock(swap);
}

static void resume(struct work_struct *work)
{
	struct pvmem_swap *swap = container_of(to_delayed_work(work), struct pvmem_swap, resume);

	spin_lock(&swap->lock);
	swap->paused = false;
	pvmem_swap_unlock(swap);
}

int pvmem_jobs_init(struct pvmem_swap *swap)
{
	struct pvmem_job *job;

	INIT_LIST_HEAD(&swap->idle_jobs);
	INIT_DELAYED_WORK(&swap->resume, resume);
	for (job = swap->jobs; job < swap->jobs + PVMEM_SWAP_JOBS; job++) {
		job->swap = swap;
		INIT_WORK(&job->done, job_done);
		list_add(&job->link, &swap->idle_jobs);
		job->staging = vmalloc(PVM_CLUSTER_PAGES * PAGE_SIZE);
		if (!job->staging)
			return -ENOMEM;
	}
	return 0;
}

/* Also after a failed start. */
void pvmem_jobs_exit(struct pvmem_swap *swap)
{
	unsigned int i;

	for (i = 0; i < PVMEM_SWAP_JOBS; i++)
		vfree(swap->jobs[i].staging);
}
