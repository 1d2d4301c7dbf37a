// SPDX-License-Identifier: GPL-2.0
/* The calls that show who holds the pool's pages, and bound each user. Under pvmem.lock. */
#include <linux/capability.h>
#include <linux/cred.h>

#include "pvmem.h"

static kuid_t user_of(const struct pvm_account *account)
{
	return make_kuid(&init_user_ns, account->uid);
}

static bool may_see(const struct pvm_account *account)
{
	return uid_eq(current_fsuid(), user_of(account)) ||
	       ns_capable_noaudit(&init_user_ns, CAP_DAC_OVERRIDE);
}

int pvmem_set_limit(struct pvmem *pvmem, const struct pvmem_user_limit *args)
{
	bool is_size = args->limit != PVMEM_UNLIMITED && args->limit != PVMEM_NO_OWN_LIMIT;

	if (args->reserved || (is_size && !PAGE_ALIGNED(args->limit)))
		return -EINVAL;
	/* CAP_SYS_ADMIN puts the caller in the host's user namespace. */
	return pvm_set_limit(&pvmem->pool, args->uid, args->limit);
}

int pvmem_next_user(struct pvmem *pvmem, struct pvmem_user_info *info)
{
	struct pvm_pool *pool = &pvmem->pool;
	struct pvm_account *account;

	for (account = pool->accounts; account; account = account->next) {
		bool everyone = account == pool->everyone;
		struct pvmem_user_info found = {
			.cursor = account->uid + 1ULL,
			.limit = pvm_limit_of(pool, account),
			.persistent = PFN_PHYS(READ_ONCE(account->held[PVM_PERSISTENT])),
			.capacity = PFN_PHYS(READ_ONCE(account->held[PVM_CAPACITY])),
			.draining = PFN_PHYS(READ_ONCE(account->held[PVM_DRAINING])),
			.flags = account->limit != PVMEM_NO_OWN_LIMIT ? PVMEM_USER_OWN_LIMIT : 0,
		};

		if (account->uid < info->cursor || !(everyone || may_see(account)) ||
		    !(found.persistent | found.capacity | found.draining | found.flags))
			continue;
		found.uid = everyone ? PVMEM_EVERY_USER
				     : from_kuid_munged(current_user_ns(), user_of(account));
		*info = found;
		return 0;
	}
	return -ENOENT;
}

int pvmem_next_unnamed(struct pvmem *pvmem, struct pvmem_unnamed_info *info)
{
	struct pvmem_inode *pi;
	unsigned long id;

	xa_for_each_start(&pvmem->inodes, id, pi, info->cursor) {
		struct pvm_region *region = pi->region;

		cond_resched();
		if (pvm_region_is_named(region) || !may_see(pvm_payer_of(region)))
			continue;
		*info = (struct pvmem_unnamed_info){
			.cursor = id + 1,
			.inode = pi->inode->i_ino,
			.length = READ_ONCE(region->length),
			.allocated = PFN_PHYS(READ_ONCE(region->pages)),
			.flags = region->proc ? PVMEM_UNNAMED_DELETED : 0,
			.uid = from_kuid_munged(current_user_ns(), user_of(pvm_payer_of(region))),
			.pid = pid_has_task(pi->opener, PIDTYPE_TGID) ? pid_vnr(pi->opener) : 0,
		};
		memcpy(info->command, pi->command, sizeof(info->command));
		return 0;
	}
	return -ENOENT;
}
