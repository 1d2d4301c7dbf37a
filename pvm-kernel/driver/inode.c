// SPDX-License-Identifier: GPL-2.0
/*
 * One inode for each open region, shared by all who open it, so that they share its
 * mappings and its locks. The inodes live in a file system that nobody can mount.
 */
#include <linux/cred.h>
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/fs_context.h>
#include <linux/module.h>
#include <linux/mount.h>
#include <linux/pagemap.h>

#include "pvmem.h"

#define PVMEM_FS_MAGIC 0x70764d6d

static const struct address_space_operations pvmem_aops = {
	.dirty_folio = noop_dirty_folio,
};

static void let_go(struct pvmem_inode *pi)
{
	struct pvm_extent extent;

	pvmem_unmap(pi, 0, 0, false);
	pvm_for_each_extent(pi->region, &extent, 0) {
		pvmem_untag_pages(pi->pvmem, extent.page, extent.count);
		cond_resched();
	}
	/* Releasing a deleted region would read its records. The next binding finishes with it. */
	if (pi->pvmem->unreadable && pi->region->proc)
		pi->region->user = NULL;
	else
		pvm_region_release(pi->region);
}

static void pvmem_evict_inode(struct inode *inode)
{
	struct pvmem_inode *pi = inode->i_private;

	if (pi) {
		struct pvmem *pvmem = pi->pvmem;

		mutex_lock(&pvmem->lock);
		if (pi->region)
			let_go(pi);
		xa_erase(&pvmem->inodes, pi->id);
		mutex_unlock(&pvmem->lock);
		put_pid(pi->opener);
		kfree(pi);
		pvmem_put(pvmem);
	}
	truncate_inode_pages_final(inode->i_mapping);
	clear_inode(inode);
}

static const struct super_operations pvmem_sops = {
	.statfs = simple_statfs,
	.evict_inode = pvmem_evict_inode,
};

static int pvmem_fill_super(struct super_block *sb, struct fs_context *fc)
{
	static const struct tree_descr no_files[] = { { "" } };
	int err = simple_fill_super(sb, PVMEM_FS_MAGIC, no_files);

	sb->s_op = &pvmem_sops;
	sb->s_maxbytes = PVM_MAX_LENGTH;
	sb->s_flags |= SB_NOUSER;
	sb->s_iflags |= SB_I_NOEXEC | SB_I_NODEV;
	return err;
}

static int pvmem_get_tree(struct fs_context *fc)
{
	return get_tree_single(fc, pvmem_fill_super);
}

static int pvmem_init_fs_context(struct fs_context *fc)
{
	static const struct fs_context_operations ops = { .get_tree = pvmem_get_tree };

	fc->ops = &ops;
	/* The superblock is the host's, whichever user namespace opens a region first. */
	fc->global = true;
	return 0;
}

/*
 * Each open mounts the one superblock anew. So the superblock, which pins the module,
 * lasts exactly as long as anything can reach an inode, even an O_PATH descriptor.
 */
static struct file_system_type pvmem_fs_type = {
	.owner = THIS_MODULE,
	.name = KBUILD_MODNAME,
	.init_fs_context = pvmem_init_fs_context,
	.kill_sb = kill_anon_super,
};

/* The kernel consults these when a region is opened again through /proc. */
static void copy_attributes(struct inode *inode, const struct pvm_region *region)
{
	const struct pvm_proc *proc = region->proc;

	if (proc) {
		inode->i_uid = make_kuid(&init_user_ns, proc->access.uid);
		inode->i_gid = make_kgid(&init_user_ns, proc->access.gid);
		inode->i_mode = S_IFREG | proc->access.mode;
	}
	if (!pvm_region_is_named(region))
		clear_nlink(inode);
}

/* After a deletion, or a change of access. Under pvmem.lock. */
void pvmem_refresh_inodes(struct pvmem *pvmem)
{
	struct pvmem_inode *pi;
	unsigned long id;

	xa_for_each(&pvmem->inodes, id, pi)
		copy_attributes(pi->inode, pi->region);
}

/* Cuts every open region off from the pool. Under pvmem.lock. */
void pvmem_revoke_inodes(struct pvmem *pvmem)
{
	struct pvmem_inode *pi;
	unsigned long id;

	xa_for_each(&pvmem->inodes, id, pi) {
		down_write(&pi->sem);
		if (pi->region)
			let_go(pi);
		WRITE_ONCE(pi->region, NULL);
		up_write(&pi->sem);
	}
}

static struct inode *make_inode(struct pvmem *pvmem, struct super_block *sb,
				struct pvm_region *region)
{
	struct pvmem_inode *pi = kzalloc(sizeof(*pi), GFP_KERNEL_ACCOUNT);
	struct inode *inode = pi ? new_inode(sb) : NULL;
	int i;

	if (!inode || xa_alloc(&pvmem->inodes, &pi->id, pi, xa_limit_31b, GFP_KERNEL)) {
		iput(inode);
		kfree(pi);
		pvm_region_release(region);
		return ERR_PTR(-ENOMEM);
	}
	inode->i_ino = get_next_ino();
	inode->i_uid = current_fsuid();
	inode->i_gid = current_fsgid();
	inode->i_mode = S_IFREG | 0600;
	/* It brings 2 MiB faults, and has the kernel refuse to pin pages for good. */
	inode->i_flags |= S_DAX;
	/* A region has no times for a write fault to change. */
	inode->i_flags |= S_NOCMTIME;
	inode->i_op = &pvmem_region_iops;
	inode->i_fop = &pvmem_region_fops;
	inode->i_mapping->a_ops = &pvmem_aops;
	inode->i_private = pi;
	i_size_write(inode, region->length);
	copy_attributes(inode, region);

	kref_get(&pvmem->ref);
	pi->pvmem = pvmem;
	pi->inode = inode;
	pi->region = region;
	init_rwsem(&pi->sem);
	for (i = 0; i < PVMEM_CHUNK_LOCKS; i++)
		mutex_init(&pi->chunks[i]);
	region->user = pi;
	return inode;
}

static void note_opener(struct pvmem_inode *pi)
{
	put_pid(pi->opener);
	pi->opener = get_pid(task_tgid(current));
	get_task_comm(pi->command, current->group_leader);
}

/* Returns NULL if the region's last inode is still being evicted. */
static struct inode *try_get_inode(struct pvmem *pvmem, struct super_block *sb,
				   const struct pvmem_open_args *args)
{
	struct pvm_region *region;
	struct inode *inode;
	int err;

	mutex_lock(&pvmem->lock);
	err = pvmem->error ?: pvmem_find_region(pvmem, args, &region);
	if (err)
		inode = ERR_PTR(err);
	else if (region->user)
		inode = igrab(((struct pvmem_inode *)region->user)->inode);
	else
		inode = make_inode(pvmem, sb, region);
	if (!IS_ERR_OR_NULL(inode))
		note_opener(inode->i_private);
	mutex_unlock(&pvmem->lock);
	return inode;
}

static struct file *open_file(struct pvmem *pvmem, struct vfsmount *mount,
			      const struct pvmem_open_args *args)
{
	bool writable = args->flags & (PVMEM_OPEN_WRITE | PVMEM_OPEN_NOPERSIST);
	struct inode *inode;
	struct file *file;

	while (!(inode = try_get_inode(pvmem, mount->mnt_sb, args)))
		usleep_range(100, 200);
	if (IS_ERR(inode))
		return ERR_CAST(inode);
	file = alloc_file_pseudo(inode, mount, pvmem->name,
				 (writable ? O_RDWR : O_RDONLY) | O_LARGEFILE, &pvmem_region_fops);
	if (IS_ERR(file)) {
		iput(inode);
		return file;
	}
	/* Closing the file drops this. */
	__module_get(THIS_MODULE);
	file->f_mode |= FMODE_PREAD;
	return file;
}

/* Returns a descriptor. */
int pvmem_open_region(struct pvmem *pvmem, const struct pvmem_open_args *args)
{
	int fd = get_unused_fd_flags(O_CLOEXEC);
	struct vfsmount *mount;
	struct file *file;

	if (fd < 0)
		return fd;
	mount = vfs_kern_mount(&pvmem_fs_type, SB_KERNMOUNT, pvmem_fs_type.name, NULL);
	if (IS_ERR(mount)) {
		put_unused_fd(fd);
		return PTR_ERR(mount);
	}
	file = open_file(pvmem, mount, args);
	mntput(mount);
	if (IS_ERR(file)) {
		put_unused_fd(fd);
		return PTR_ERR(file);
	}
	fd_install(fd, file);
	return fd;
}
