// SPDX-License-Identifier: GPL-2.0
/* The calls that an open region shares with a sparse file. */
#include <linux/compat.h>
#include <linux/fs.h>
#include <linux/falloc.h>
#include <linux/libnvdimm.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/uio.h>

#include "pvmem.h"

static int set_length(struct pvmem_inode *pi, u64 length)
{
	int err = -ENODEV;

	down_write(&pi->sem);
	if (pi->region) {
		if (length < pi->region->length)
			pvmem_unmap(pi, PAGE_ALIGN(length), 0, true);
		pvm_resize(pi->region, length);
		i_size_write(pi->inode, length);
		err = 0;
	}
	up_write(&pi->sem);
	return err;
}

static int punch(struct pvmem_inode *pi, u64 from, u64 to)
{
	u64 first = PAGE_ALIGN(from), end = round_down(to, PAGE_SIZE);
	int err = -ENODEV;

	down_write(&pi->sem);
	if (pi->region) {
		if (first < end)
			pvmem_unmap(pi, first, end - first, false);
		pvm_punch(pi->region, from, to);
		err = 0;
	}
	up_write(&pi->sem);
	return err;
}

/* Takes lent blocks back until the holes of [@first, @end) would fit. */
static int make_room(struct pvmem_inode *pi, u64 first, u64 end, bool *claimed)
{
	for (;;) {
		u64 holes;
		int err;

		down_read(&pi->sem);
		err = pi->region ? pvm_room_for(pi->region, first, end) : -ENODEV;
		holes = err == -EAGAIN ? pvm_holes_in(pi->region, first, end) : 0;
		up_read(&pi->sem);
		if (err != -EAGAIN)
			return err;
		err = pvmem_claim_block(pi->pvmem, holes, claimed);
		/* With ENOENT, somebody else took the last one back. */
		if (err && err != -ENOENT)
			return err == -EBUSY ? -ENOSPC : err;
	}
}

static int fill_within_chunk(struct pvmem_inode *pi, u64 first, u64 end)
{
	struct mutex *chunk = pvmem_chunk_lock(pi, first);
	int err = -ENODEV;

	down_read(&pi->sem);
	if (pi->region) {
		mutex_lock(chunk);
		pvmem_unmap_zero_pages(pi, first, end - first);
		err = pvm_reserve(pi->region, first, end);
		mutex_unlock(chunk);
	}
	up_read(&pi->sem);
	return err;
}

static int fill(struct pvmem_inode *pi, u64 first, u64 end, bool *claimed)
{
	int err = 0;

	while (!err && first < end) {
		u64 stop = min(end, round_down(first, PVM_CHUNK_PAGES) + PVM_CHUNK_PAGES);

		err = fatal_signal_pending(current) ? -EINTR : fill_within_chunk(pi, first, stop);
		if (!err)
			first = stop;
		else if (err == -ENOSPC) /* Others took the room that there was. */
			err = make_room(pi, first, end, claimed);
		cond_resched();
	}
	return err;
}

/* For a fault, which holds no lock. It fills the page itself, before the room is lent again. */
void pvmem_reserve_page(struct pvmem_inode *pi, u64 index)
{
	bool claimed = false;

	inode_lock_shared(pi->inode);
	if (index < pvm_pages_for(i_size_read(pi->inode)))
		fill(pi, index, index + 1, &claimed);
	inode_unlock_shared(pi->inode);
	pvmem_end_claim(pi->pvmem, claimed);
}

/*
 * The room is found first, so that a request that is too large takes nothing. The length
 * is set last, so that nobody can have written to what a failure gives back.
 */
static int reserve(struct pvmem_inode *pi, u64 from, u64 to, bool keep_size)
{
	u64 first = PHYS_PFN(from), end = pvm_pages_for(to), length = i_size_read(pi->inode);
	bool claimed = false;
	int err;

	if (to > length && keep_size)
		return -EINVAL;
	err = inode_newsize_ok(pi->inode, max(to, length));
	if (err)
		return err;
	err = make_room(pi, first, end, &claimed);
	if (err) {
		pvmem_end_claim(pi->pvmem, claimed);
		return err;
	}
	err = fill(pi, first, end, &claimed);
	pvmem_end_claim(pi->pvmem, claimed);
	if (to <= length)
		return err;
	if (!err)
		return set_length(pi, to);
	punch(pi, PAGE_ALIGN(length), PAGE_ALIGN(to));
	return err;
}

static long pvmem_fallocate(struct file *file, int mode, loff_t offset, loff_t length)
{
	struct pvmem_inode *pi = pvmem_inode_of(file);
	int err;

	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
		return -EOPNOTSUPP;
	inode_lock(pi->inode);
	if (mode & FALLOC_FL_PUNCH_HOLE)
		err = punch(pi, offset, offset + length);
	else
		err = reserve(pi, offset, offset + length, mode & FALLOC_FL_KEEP_SIZE);
	inode_unlock(pi->inode);
	return err;
}

static loff_t find_data_or_hole(struct pvm_region *region, loff_t offset, bool data)
{
	struct pvm_extent extent;

	if (offset < 0 || offset >= region->length)
		return -ENXIO;
	if (data) {
		if (!pvm_extent_from(region, PHYS_PFN(offset), &extent) ||
		    PFN_PHYS(extent.index) >= region->length)
			return -ENXIO;
		return max_t(loff_t, offset, PFN_PHYS(extent.index));
	}
	while (pvm_extent_at(region, PHYS_PFN(offset), &extent)) {
		offset = PFN_PHYS(extent.index + extent.count);
		cond_resched();
	}
	return min_t(loff_t, offset, region->length);
}

static loff_t pvmem_llseek(struct file *file, loff_t offset, int whence)
{
	struct pvmem_inode *pi = pvmem_inode_of(file);

	if (whence != SEEK_DATA && whence != SEEK_HOLE)
		return generic_file_llseek(file, offset, whence);
	down_read(&pi->sem);
	offset = pi->region ? find_data_or_hole(pi->region, offset, whence == SEEK_DATA) : -ENODEV;
	up_read(&pi->sem);
	return offset < 0 ? offset : vfs_setpos(file, offset, PVM_MAX_LENGTH);
}

/* Returns the page with a reference, which keeps it from being reused, or NULL for a hole. */
static struct page *get_page_at(struct pvmem_inode *pi, u64 index)
{
	struct mutex *chunk = pvmem_chunk_lock(pi, index);
	struct page *page = ERR_PTR(-ENODEV);
	struct pvm_extent extent;

	down_read(&pi->sem);
	mutex_lock(chunk);
	if (pi->region && pvm_extent_at(pi->region, index, &extent)) {
		page = ERR_PTR(-EIO);
		if (!pvm_is_lost(pi->region, &extent, index)) {
			page = pvmem_page(pi->pvmem, extent.page + (index - extent.index));
			pvmem_lock_frames(pi->pvmem, extent.page);
			get_page(page);
			pvmem_unlock_frames(pi->pvmem, extent.page);
		}
	} else if (pi->region) {
		page = NULL;
	}
	mutex_unlock(chunk);
	up_read(&pi->sem);
	return page;
}

/* The buffer may be a mapping of this very region, so the copy is made under no lock. */
static ssize_t pvmem_read_iter(struct kiocb *iocb, struct iov_iter *to)
{
	struct pvmem_inode *pi = pvmem_inode_of(iocb->ki_filp);
	loff_t start = iocb->ki_pos, length = i_size_read(pi->inode);
	int err = 0;

	while (!err && iov_iter_count(to) && iocb->ki_pos < length) {
		size_t offset = offset_in_page(iocb->ki_pos), copied;
		size_t wanted = min_t(u64, PAGE_SIZE - offset, length - iocb->ki_pos);
		struct page *page = get_page_at(pi, PHYS_PFN(iocb->ki_pos));

		if (IS_ERR(page)) {
			err = PTR_ERR(page);
			break;
		}
		wanted = min(wanted, iov_iter_count(to));
		if (page) {
			copied = _copy_mc_to_iter(page_address(page) + offset, wanted, to);
			put_page(page);
		} else {
			copied = iov_iter_zero(wanted, to);
		}
		iocb->ki_pos += copied;
		if (copied < wanted)
			err = -EFAULT;
		else if (fatal_signal_pending(current))
			err = -EINTR;
		cond_resched();
	}
	return iocb->ki_pos - start ?: err;
}

/* A bad frame may have left the kernel's map. */
static void write_back(struct pvm_pool *pool, u64 page, u64 end)
{
	u64 bad;

	for (; page < end; page = bad + 1) {
		bad = pvm_bits_next(&pool->zones.bad, page, end);
		if (bad > page)
			arch_wb_cache_pmem(pvm_page_address(pool, page), PFN_PHYS(bad - page));
	}
}

/* Nothing records which pages are dirty, which is what keeps faults cheap. */
static int pvmem_fsync(struct file *file, loff_t from, loff_t last, int datasync)
{
	struct pvmem_inode *pi = pvmem_inode_of(file);
	u64 first = PHYS_PFN(from), end = PHYS_PFN(last) + 1;
	struct pvm_region *region;
	struct pvm_extent extent;

	down_read(&pi->sem);
	region = pi->region;
	if (region && region->proc) {
		pvm_for_each_extent(region, &extent, first) {
			u64 start = max(first, extent.index);
			u64 stop = min(end, extent.index + extent.count);
			u64 page = extent.page + (start - extent.index);

			if (start >= stop)
				break;
			write_back(region->pool, page, page + (stop - start));
			cond_resched();
		}
		pmem_wmb();
	}
	up_read(&pi->sem);
	return region ? 0 : -ENODEV;
}

static void describe_health(struct pvm_region *region, struct pvmem_health *health)
{
	u64 index = PHYS_PFN(min(health->offset, PVM_MAX_LENGTH));

	health->flags = region->suspect ? PVMEM_REGION_SUSPECT : 0;
	health->reserved = 0;
	if (pvm_next_lost(region, &index)) {
		health->flags |= PVMEM_REGION_LOST;
		health->offset = PFN_PHYS(index);
	}
}

static long pvmem_region_ioctl(struct file *file, unsigned int command, unsigned long address)
{
	struct pvmem_inode *pi = pvmem_inode_of(file);
	void __user *user = (void __user *)address;
	bool asks = command == PVMEM_IOC_HEALTH;
	struct pvmem_health health;
	int err;

	if (!asks && command != PVMEM_IOC_TRUST)
		return -ENOTTY;
	if (!asks && !(file->f_mode & FMODE_WRITE))
		return -EBADF;
	if (asks && copy_from_user(&health, user, sizeof(health)))
		return -EFAULT;
	if (mutex_lock_killable(&pi->pvmem->lock))
		return -EINTR;
	err = pi->region ? 0 : -ENODEV;
	if (!err && asks)
		describe_health(pi->region, &health);
	else if (!err)
		pvm_region_set_suspect(pi->region, false);
	mutex_unlock(&pi->pvmem->lock);
	return !err && asks && copy_to_user(user, &health, sizeof(health)) ? -EFAULT : err;
}

const struct file_operations pvmem_region_fops = {
	.owner = THIS_MODULE,
	.llseek = pvmem_llseek,
	.read_iter = pvmem_read_iter,
	.splice_read = copy_splice_read,
	.mmap = pvmem_mmap,
	.get_unmapped_area = thp_get_unmapped_area,
	.fallocate = pvmem_fallocate,
	.fsync = pvmem_fsync,
	.unlocked_ioctl = pvmem_region_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	PVMEM_FOP_MAP_SYNC,
};

/* The owner and the mode are the gUID's, and change through PVMEM_IOC_SET_ACCESS. */
static int pvmem_setattr(struct mnt_idmap *idmap, struct dentry *dentry, struct iattr *attr)
{
	int err;

	if (attr->ia_valid & (ATTR_MODE | ATTR_UID | ATTR_GID))
		return -EPERM;
	err = setattr_prepare(idmap, dentry, attr);
	if (err || !(attr->ia_valid & ATTR_SIZE))
		return err;
	return set_length(d_inode(dentry)->i_private, attr->ia_size);
}

static int pvmem_getattr(struct mnt_idmap *idmap, const struct path *path, struct kstat *stat,
			 u32 mask, unsigned int flags)
{
	struct pvmem_inode *pi = d_inode(path->dentry)->i_private;

	pvmem_fillattr(idmap, mask, pi->inode, stat);
	down_read(&pi->sem);
	if (pi->region)
		stat->blocks = PFN_PHYS(READ_ONCE(pi->region->pages)) / 512;
	up_read(&pi->sem);
	return 0;
}

const struct inode_operations pvmem_region_iops = {
	.setattr = pvmem_setattr,
	.getattr = pvmem_getattr,
};
