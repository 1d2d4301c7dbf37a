// SPDX-License-Identifier: GPL-2.0
/* /dev/pvmemN: copies each ioctl's argument in and out, and sends it on. */
#include <linux/capability.h>
#include <linux/compat.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "pvmem.h"
#include "uapi/pvmem_swap.h"

union argument {
	struct pvmem_status status;
	struct pvmem_format format;
	struct pvmem_zones zones;
	struct pvmem_open_args open;
	struct pvmem_delete_args delete;
	struct pvmem_access access;
	struct pvmem_guid_info guid;
	struct pvmem_region_info region;
	struct pvmem_check_args check;
	struct pvmem_block block;
	struct pvmem_lend lend;
	struct pvmem_user_limit limit;
	struct pvmem_user_info user;
	struct pvmem_unnamed_info unnamed;
};

static int set_zones(struct pvmem *pvmem, const struct pvmem_zones *zones)
{
	if (!pvm_limits_are_valid(zones))
		return -EINVAL;
	pvm_settings_write(&pvmem->pool, zones);
	return 0;
}

static int run_locked(struct pvmem *pvmem, unsigned int command, union argument *arg)
{
	switch (command) {
	case PVMEM_IOC_SET_ZONES:
		return set_zones(pvmem, &arg->zones);
	case PVMEM_IOC_DELETE:
		return pvmem_delete(pvmem, &arg->delete);
	case PVMEM_IOC_SET_ACCESS:
		return pvmem_set_access(pvmem, &arg->access);
	case PVMEM_IOC_NEXT_GUID:
		return pvmem_next_guid(pvmem, &arg->guid);
	case PVMEM_IOC_NEXT_REGION:
		return pvmem_next_region(pvmem, &arg->region);
	case PVMEM_IOC_CHECK:
		return pvmem_check(pvmem, &arg->check);
	case PVMEM_IOC_BLOCK:
		return pvmem_describe_block(pvmem, &arg->block);
	case PVMEM_IOC_SET_LIMIT:
		return pvmem_set_limit(pvmem, &arg->limit);
	case PVMEM_IOC_NEXT_USER:
		return pvmem_next_user(pvmem, &arg->user);
	case PVMEM_IOC_NEXT_UNNAMED:
		return pvmem_next_unnamed(pvmem, &arg->unnamed);
	}
	return -ENOTTY;
}

static int run(struct pvmem *pvmem, unsigned int command, union argument *arg)
{
	int err;

	switch (command) {
	case PVMEM_IOC_STATUS:
		return pvmem_status(pvmem, &arg->status);
	case PVMEM_IOC_FORMAT:
		return pvmem_format(pvmem, &arg->format);
	case PVMEM_IOC_OPEN:
		return pvmem_open_region(pvmem, &arg->open);
	case PVMEM_IOC_LEND:
		return pvmem_lend(pvmem, &arg->lend);
	case PVMEM_IOC_TAKE_BACK:
		return pvmem_take_back(pvmem, &arg->lend);
	}
	if (mutex_lock_killable(&pvmem->lock))
		return -EINTR;
	err = pvmem->error ?: run_locked(pvmem, command, arg);
	mutex_unlock(&pvmem->lock);
	return err;
}

static int permit(const struct file *file, unsigned int command, const union argument *arg)
{
	int writable = file->f_mode & FMODE_WRITE ? 0 : -EBADF;

	switch (command) {
	case PVMEM_IOC_FORMAT:
	case PVMEM_IOC_SET_ZONES:
	case PVMEM_IOC_SET_LIMIT:
	case PVMEM_IOC_LEND:
	case PVMEM_IOC_TAKE_BACK:
		return capable(CAP_SYS_ADMIN) ? writable : -EPERM;
	case PVMEM_IOC_DELETE:
	case PVMEM_IOC_SET_ACCESS:
		return writable;
	case PVMEM_IOC_OPEN:
		return arg->open.flags & (PVMEM_OPEN_WRITE | PVMEM_OPEN_NOPERSIST) ? writable : 0;
	case PVMEM_IOC_STATUS:
	case PVMEM_IOC_NEXT_GUID:
	case PVMEM_IOC_NEXT_REGION:
	case PVMEM_IOC_CHECK:
	case PVMEM_IOC_BLOCK:
	case PVMEM_IOC_NEXT_USER:
	case PVMEM_IOC_NEXT_UNNAMED:
		return 0;
	}
	return -ENOTTY;
}

static long pvmem_ioctl(struct file *file, unsigned int command, unsigned long address)
{
	struct pvmem *pvmem = container_of(file->private_data, struct pvmem, misc);
	void __user *user = (void __user *)address;
	size_t size = _IOC_SIZE(command);
	union argument arg;
	int ret;

	if (_IOC_NR(command) >> 4 == _IOC_NR(PVMEM_IOC_SWAP_CREATE) >> 4)
		return pvmem_swap_ioctl(pvmem, file, command, user);
	if (_IOC_TYPE(command) != PVMEM_IOC_TYPE || size > sizeof(arg))
		return -ENOTTY;
	memset(&arg, 0, sizeof(arg));
	if (_IOC_DIR(command) & _IOC_WRITE && copy_from_user(&arg, user, size))
		return -EFAULT;
	ret = permit(file, command, &arg) ?: run(pvmem, command, &arg);
	if (!ret && _IOC_DIR(command) & _IOC_READ && copy_to_user(user, &arg, size))
		return -EFAULT;
	return ret;
}

/* misc_deregister() cannot return while this runs. */
static int pvmem_control_open(struct inode *inode, struct file *file)
{
	kref_get(&container_of(file->private_data, struct pvmem, misc)->ref);
	return nonseekable_open(inode, file);
}

static int pvmem_control_release(struct inode *inode, struct file *file)
{
	pvmem_put(container_of(file->private_data, struct pvmem, misc));
	return 0;
}

const struct file_operations pvmem_control_fops = {
	.owner = THIS_MODULE,
	.open = pvmem_control_open,
	.release = pvmem_control_release,
	.unlocked_ioctl = pvmem_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};
