// SPDX-License-Identifier: GPL-2.0
/* Making, changing and destroying the swap device, under pvmem.swap_lock. */
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/random.h>

#include "swap_device.h"

#define DEFAULT_DEPTH 32
/* The tables then take at most an eighth of it. */
#define MOST_TIMES_DRAM 16
#define ALL_SETTINGS \
	(PVMEM_SWAP_SET_BUFFER | PVMEM_SWAP_SET_CACHE | PVMEM_SWAP_SET_DEPTH | PVMEM_SWAP_SET_POLL)

/* Lent blocks count as RAM, and are not DRAM. */
static u64 dram_pages(void)
{
	u64 pages = 0;
	int node;

	for_each_node_state(node, N_CPU)
		pages += node_present_pages(node);
	return min_t(u64, pages, totalram_pages());
}

static int check_settings(const struct pvmem_swap *swap, const struct pvmem_swap_settings *args)
{
	if (args->set & ~ALL_SETTINGS || memchr_inv(args->reserved, 0, sizeof(args->reserved)))
		return -EINVAL;
	if (args->set & PVMEM_SWAP_SET_DEPTH &&
	    (!args->queue_depth || args->queue_depth > PVMEM_SWAP_MAX_DEPTH))
		return -EINVAL;
	if (args->set & PVMEM_SWAP_SET_CACHE && args->cache_size > PFN_PHYS(dram_pages()))
		return -EINVAL;
	if (args->set & PVMEM_SWAP_SET_POLL && args->poll > swap->status.can_poll)
		return args->poll > 1 ? -EINVAL : -EOPNOTSUPP;
	if (!(args->set & PVMEM_SWAP_SET_BUFFER))
		return 0;
	if (!args->buffer_size || args->buffer_size % PVMEM_SWAP_BUFFER_UNIT)
		return -EINVAL;
	return args->buffer_size > PFN_PHYS(swap->pvmem->pages) ? -ENOSPC : 0;
}

int pvmem_swap_set(struct pvmem_swap *swap, const struct pvmem_swap_settings *args)
{
	struct pvmem_swap_settings *settings = &swap->status.settings;
	int err = check_settings(swap, args);

	if (!err && args->set & PVMEM_SWAP_SET_BUFFER)
		err = pvmem_buffer_resize(swap, args->buffer_size);
	if (err)
		return err;
	spin_lock(&swap->lock);
	if (args->set & PVMEM_SWAP_SET_CACHE)
		WRITE_ONCE(settings->cache_size, args->cache_size);
	if (args->set & PVMEM_SWAP_SET_DEPTH)
		settings->queue_depth = args->queue_depth;
	if (args->set & PVMEM_SWAP_SET_POLL)
		settings->poll = args->poll;
	pvmem_swap_unlock(swap);
	return 0;
}

static int claim_disk(struct pvmem_swap *swap, int descriptor)
{
	struct file *file = fget(descriptor);
	struct block_device *bdev;
	int err;

	if (!file)
		return -EBADF;
	if (!S_ISBLK(file_inode(file)->i_mode))
		err = -ENOTBLK;
	else if (!(file->f_mode & FMODE_WRITE))
		err = -EBADF;
	else
		err = pvmem_claim_disk(&swap->claim, file_inode(file)->i_rdev);
	fput(file);
	if (err)
		return err;
	bdev = swap->claim.bdev;
	if (bdev_read_only(bdev))
		return -EROFS;
	if (bdev_is_zoned(bdev) || bdev_logical_block_size(bdev) > PAGE_SIZE ||
	    bdev->bd_disk->fops == &pvmem_swap_fops)
		return -EOPNOTSUPP;
	swap->status.disk_major = MAJOR(bdev->bd_dev);
	swap->status.disk_minor = MINOR(bdev->bd_dev);
	swap->status.can_poll = pvmem_can_poll(bdev_get_queue(bdev));
	/* Or earlier writes, still in the page cache, would land on destaged pages. */
	return sync_blockdev(bdev);
}

static int make_tables(struct pvmem_swap *swap, const struct pvmem_swap_create *args)
{
	u64 bytes = bdev_nr_bytes(swap->claim.bdev), room, slots;
	u64 most = MOST_TIMES_DRAM * dram_pages();

	room = min_t(u64, PHYS_PFN(bytes - min(bytes, args->offset)), PVM_MAX_PAGES);
	room = round_down(room, PVM_CLUSTER_PAGES);
	slots = PHYS_PFN(args->size) ?: min(room, most);
	if (!room || slots > room)
		return -EFBIG;
	if (slots > most)
		return -ENOMEM;
	swap->first_sector = args->offset >> SECTOR_SHIFT;
	swap->status.size = PFN_PHYS(slots);
	/* With twice the room, half of some cluster is free. More would mostly cost DRAM. */
	return pvm_swap_init(&swap->tables, slots, min(room, 2 * slots) / PVM_CLUSTER_PAGES);
}

static int add_gendisk(struct pvmem_swap *swap)
{
	struct gendisk *gendisk = pvmem_alloc_synchronous_disk();
	int err;

	if (IS_ERR(gendisk))
		return PTR_ERR(gendisk);
	gendisk->fops = &pvmem_swap_fops;
	gendisk->flags |= GENHD_FL_NO_PART;
	gendisk->private_data = swap;
	strscpy(gendisk->disk_name, swap->status.name, sizeof(gendisk->disk_name));
	set_capacity(gendisk, swap->tables.slot_count * (sector_t)PAGE_SECTORS);
	/* With no parent, since it can outlive the binding. */
	err = add_disk(gendisk);
	if (err) {
		put_disk(gendisk);
		return err;
	}
	swap->gendisk = gendisk;
	swap->status.major = MAJOR(disk_devt(gendisk));
	swap->status.minor = MINOR(disk_devt(gendisk));
	return 0;
}

/* Undoes as much as was done. */
static void dismantle(struct pvmem_swap *swap)
{
	if (swap->gendisk) {
		del_gendisk(swap->gendisk);
		put_disk(swap->gendisk);
	}
	pvmem_worker_stop(swap);
	pvmem_jobs_exit(swap);
	pvm_swap_destroy(&swap->tables);
	pvmem_buffer_release(swap, &swap->tables.chunks);
	pvmem_cache_exit(swap);
	if (swap->claim.bdev)
		pvmem_release_disk(&swap->claim);
	memzero_explicit(swap->key, sizeof(swap->key));
	vfree(swap);
}

static bool is_valid_creation(const struct pvmem_swap_create *args)
{
	u64 slots = PHYS_PFN(args->size);

	return !args->flags && !memchr_inv(args->reserved, 0, sizeof(args->reserved)) &&
	       PAGE_ALIGNED(args->offset | args->size) && slots <= PVM_MAX_PAGES &&
	       (!slots || slots >= PVM_CLUSTER_PAGES) && args->settings.set & PVMEM_SWAP_SET_BUFFER;
}

int pvmem_swap_create(struct pvmem *pvmem, const struct pvmem_swap_create *args)
{
	struct pvmem_swap *swap;
	int err;

	if (!is_valid_creation(args))
		return -EINVAL;
	if (pvmem->swap)
		return -EEXIST;
	swap = vzalloc(sizeof(*swap));
	if (!swap)
		return -ENOMEM;
	swap->pvmem = pvmem;
	spin_lock_init(&swap->lock);
	snprintf(swap->status.name, sizeof(swap->status.name), "pvswap%.24s",
		 pvmem->name + strlen("pvmem"));
	swap->status.settings.queue_depth = DEFAULT_DEPTH;
	swap->status.settings.cache_size = PFN_PHYS(dram_pages() / 10);

	err = claim_disk(swap, args->disk) ?: check_settings(swap, &args->settings);
	if (!err)
		err = get_random_bytes_wait(swap->key, sizeof(swap->key));
	if (!err)
		err = make_tables(swap, args) ?: pvmem_cache_init(swap);
	if (!err)
		err = pvmem_worker_start(swap) ?: pvmem_swap_set(swap, &args->settings);
	if (!err)
		err = add_gendisk(swap);
	if (err) {
		dismantle(swap);
		return err;
	}
	__module_get(THIS_MODULE);
	pvmem->swap = swap;
	return 0;
}

static bool try_closing(struct pvmem_swap *swap)
{
	mutex_lock(&swap->gendisk->open_mutex);
	swap->closing = !disk_openers(swap->gendisk);
	mutex_unlock(&swap->gendisk->open_mutex);
	return swap->closing;
}

/* It waits, because udev opens a disk for a moment whenever a writer has closed it. */
int pvmem_swap_destroy(struct pvmem *pvmem, unsigned int wait_ms)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(wait_ms);

	while (!try_closing(pvmem->swap)) {
		if (time_after(jiffies, deadline))
			return -EBUSY;
		msleep(20);
	}
	dismantle(pvmem->swap);
	pvmem->swap = NULL;
	module_put(THIS_MODULE);
	return 0;
}
