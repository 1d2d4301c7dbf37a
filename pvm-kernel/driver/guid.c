// SPDX-License-Identifier: GPL-2.0
/* The calls that name a gUID, and who may make them. IDs are stored as the host sees them. */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/nospec.h>

#include "pvmem.h"

#define MODE_BITS 0666

static kuid_t uid_of(const struct pvm_proc *proc)
{
	return make_kuid(&init_user_ns, proc->access.uid);
}

static kgid_t gid_of(const struct pvm_proc *proc)
{
	return make_kgid(&init_user_ns, proc->access.gid);
}

static bool is_owner(const struct pvm_proc *proc)
{
	return uid_eq(current_fsuid(), uid_of(proc));
}

static bool may(const struct pvm_proc *proc, int mask)
{
	u16 mode = proc->access.mode;

	if (is_owner(proc))
		mode >>= 6;
	else if (in_group_p(gid_of(proc)))
		mode >>= 3;
	return !(mask & ~mode) || ns_capable_noaudit(&init_user_ns, CAP_DAC_OVERRIDE);
}

static int admit(const struct pvm_proc *proc, int mask)
{
	if (!proc)
		return -ENOENT;
	if (!may(proc, mask))
		return -EACCES;
	return proc->quarantined ? -EUCLEAN : 0;
}

static int admit_owner(const struct pvm_proc *proc)
{
	if (!proc)
		return -ENOENT;
	return is_owner(proc) || capable(CAP_FOWNER) ? 0 : -EPERM;
}

static bool is_zero(const void *bytes, size_t length)
{
	return !memchr_inv(bytes, 0, length);
}

static bool open_is_valid(const struct pvmem_open_args *args)
{
	const u32 persist = PVMEM_OPEN_PERSIST, writing = persist | PVMEM_OPEN_WRITE;
	const u32 creating = writing | PVMEM_OPEN_CREATE;
	bool unnamed = is_zero(args->guid, sizeof(args->guid));

	if (!is_zero(args->reserved, sizeof(args->reserved)))
		return false;
	if ((args->flags & ~PVMEM_OPEN_WRITE) == PVMEM_OPEN_NOPERSIST)
		return unnamed && !args->vmaid && !args->quota && !args->mode && !args->name[0];
	if (args->flags != persist && args->flags != writing &&
	    (args->flags & ~PVMEM_OPEN_EXCL) != creating)
		return false;
	return !unnamed && !(args->mode & ~MODE_BITS) && memchr(args->name, 0, sizeof(args->name));
}

static int create_guid(struct pvm_pool *pool, const struct pvmem_open_args *args,
		       struct pvm_region **region)
{
	struct pvm_access access = {
		.quota = args->quota,
		.uid = from_kuid(&init_user_ns, current_fsuid()),
		.gid = from_kgid(&init_user_ns, current_fsgid()),
		.mode = args->mode,
	};
	struct pvm_proc *proc;
	int err = pvm_proc_create(pool, args->guid, args->name, &access, &proc);

	if (err)
		return err;
	err = pvm_region_create(pool, proc, args->vmaid, args->length, region);
	if (err)
		pvm_proc_delete(pool, proc);
	return err;
}

/* Finds or creates the region that @args asks for. */
int pvmem_find_region(struct pvmem *pvmem, const struct pvmem_open_args *args,
		      struct pvm_region **region)
{
	bool create = args->flags & PVMEM_OPEN_CREATE;
	struct pvm_pool *pool = &pvmem->pool;
	struct pvm_proc *proc;
	int err;

	if (!open_is_valid(args))
		return -EINVAL;
	if (args->length > PVM_MAX_LENGTH)
		return -EFBIG;
	if (args->flags & PVMEM_OPEN_NOPERSIST) {
		*region = pvm_region_volatile(pool, from_kuid(&init_user_ns, current_fsuid()),
					      args->length);
		return *region ? 0 : -ENOMEM;
	}

	proc = pvm_proc_find(pool, args->guid);
	if (!proc && create)
		return create_guid(pool, args, region);
	err = admit(proc, MAY_READ | (args->flags & PVMEM_OPEN_WRITE ? MAY_WRITE : 0));
	if (err)
		return err;
	*region = pvm_region_find(pool, proc, args->vmaid);
	if (*region)
		return args->flags & PVMEM_OPEN_EXCL ? -EEXIST : 0;
	return create ? pvm_region_create(pool, proc, args->vmaid, args->length, region) : -ENOENT;
}

int pvmem_delete(struct pvmem *pvmem, const struct pvmem_delete_args *args)
{
	struct pvm_proc *proc = pvm_proc_find(&pvmem->pool, args->guid);
	struct pvm_region *region;
	int err;

	if (args->reserved || args->flags & ~PVMEM_DELETE_GUID || (args->flags && args->vmaid))
		return -EINVAL;
	err = args->flags ? admit_owner(proc) : admit(proc, MAY_WRITE);
	if (err)
		return err;
	if (args->flags) {
		pvm_proc_delete(&pvmem->pool, proc);
	} else {
		region = pvm_region_find(&pvmem->pool, proc, args->vmaid);
		if (!region)
			return -ENOENT;
		pvm_region_delete(region);
	}
	pvmem_refresh_inodes(pvmem);
	return 0;
}

/* By the rules of chown(). */
static int change_owner(const struct pvm_proc *proc, struct pvm_access *access,
			const struct pvmem_access *args)
{
	struct user_namespace *ns = current_user_ns();
	kuid_t uid = args->uid == PVMEM_SAME_ID ? uid_of(proc) : make_kuid(ns, args->uid);
	kgid_t gid = args->gid == PVMEM_SAME_ID ? gid_of(proc) : make_kgid(ns, args->gid);
	bool owner_may = is_owner(proc) && uid_eq(uid, uid_of(proc)) &&
			 (gid_eq(gid, gid_of(proc)) || in_group_p(gid));

	if (!uid_valid(uid) || !gid_valid(gid))
		return -EINVAL;
	if (!owner_may && !capable(CAP_CHOWN))
		return -EPERM;
	access->uid = from_kuid(&init_user_ns, uid);
	access->gid = from_kgid(&init_user_ns, gid);
	return 0;
}

static int change_access(const struct pvm_proc *proc, struct pvm_access *access,
			 const struct pvmem_access *args)
{
	if (args->flags & PVMEM_ACCESS_MODE) {
		if (args->mode & ~MODE_BITS)
			return -EINVAL;
		access->mode = args->mode;
	}
	if (args->flags & PVMEM_ACCESS_QUOTA) {
		if ((args->quota ?: U64_MAX) > (access->quota ?: U64_MAX) &&
		    !capable(CAP_SYS_RESOURCE))
			return -EPERM;
		access->quota = args->quota;
	}
	return args->flags & PVMEM_ACCESS_OWNER ? change_owner(proc, access, args) : 0;
}

int pvmem_set_access(struct pvmem *pvmem, const struct pvmem_access *args)
{
	struct pvm_proc *proc = pvm_proc_find(&pvmem->pool, args->guid);
	struct pvm_access access;
	int err;

	if (args->flags & ~(PVMEM_ACCESS_MODE | PVMEM_ACCESS_OWNER | PVMEM_ACCESS_QUOTA))
		return -EINVAL;
	err = admit_owner(proc) ?: admit(proc, 0);
	if (err)
		return err;
	access = proc->access;
	err = change_access(proc, &access, args)
		      ?: pvm_proc_set_access(&pvmem->pool, proc, &access);
	if (err)
		return err;
	pvmem_refresh_inodes(pvmem);
	return 0;
}

static u32 count_named_regions(struct pvm_pool *pool, struct pvm_proc *proc)
{
	struct pvm_region *region;
	u32 count = 0;

	pvm_for_each_region(pool, proc, region, 0)
		count += pvm_region_is_named(region);
	return count;
}

int pvmem_next_guid(struct pvmem *pvmem, struct pvmem_guid_info *info)
{
	struct pvm_pool *pool = &pvmem->pool;
	u64 slot;

	for (slot = info->cursor; slot < pool->max_procs; slot++) {
		struct pvm_proc *proc = &pool->procs[array_index_nospec(slot, pool->max_procs)];

		if (proc->state != PVM_LIVE || !(is_owner(proc) || may(proc, MAY_READ)))
			continue;
		*info = (struct pvmem_guid_info){
			.cursor = slot + 1,
			.quota = proc->access.quota,
			.allocated = PFN_PHYS(READ_ONCE(proc->pages)),
			.flags = proc->quarantined ? PVMEM_GUID_QUARANTINED : 0,
			.mode = proc->access.mode,
			.uid = from_kuid_munged(current_user_ns(), uid_of(proc)),
			.gid = from_kgid_munged(current_user_ns(), gid_of(proc)),
			.regions = count_named_regions(pool, proc),
		};
		memcpy(info->guid, proc->guid, sizeof(info->guid));
		memcpy(info->name, proc->name, sizeof(info->name));
		return 0;
	}
	return -ENOENT;
}

int pvmem_next_region(struct pvmem *pvmem, struct pvmem_region_info *info)
{
	struct pvm_pool *pool = &pvmem->pool;
	struct pvm_proc *proc = pvm_proc_find(pool, info->guid);
	struct pvm_region *region;
	int err = proc ? admit(proc, MAY_READ) : -ESRCH;

	if (err)
		return err;
	pvm_for_each_region(pool, proc, region, info->cursor) {
		u64 index = 0;

		if (!pvm_region_is_named(region))
			continue;
		info->cursor = region->slot + 1;
		info->vmaid = region->vmaid;
		info->length = READ_ONCE(region->length);
		info->allocated = PFN_PHYS(READ_ONCE(region->pages));
		info->flags = (region->user ? PVMEM_REGION_OPEN : 0) |
			      (region->suspect ? PVMEM_REGION_SUSPECT : 0) |
			      (pvm_next_lost(region, &index) ? PVMEM_REGION_LOST : 0);
		info->reserved = 0;
		return 0;
	}
	return -ENOENT;
}

int pvmem_check(struct pvmem *pvmem, const struct pvmem_check_args *args)
{
	struct pvm_proc *proc;

	if (args->flags || args->reserved)
		return -EINVAL;
	if (is_zero(args->guid, sizeof(args->guid)))
		return pvm_check_pool(&pvmem->pool);
	proc = pvm_proc_find(&pvmem->pool, args->guid);
	return admit(proc, MAY_READ) ?: pvm_check_proc(&pvmem->pool, proc);
}
