// SPDX-License-Identifier: GPL-2.0
/*
 * What each user holds, and may hold.
 *
 * A user with no limit has a share, which is measured against what the user leaves to the
 * others. So it shrinks as the pool fills, and never reaches the last of it.
 */
#include "pool.h"

/* How many times what is left a user may have in stores, gUIDs and regions. */
#define STORAGE_SHARE 15

static struct pvm_limit *limits_of(const struct pvm_pool *pool)
{
	return (struct pvm_limit *)(pool->base + PVM_LIMITS_AT);
}

/* Finds or makes it. An account lasts until the pool is unloaded. */
struct pvm_account *pvm_account_of(struct pvm_pool *pool, u32 uid)
{
	struct pvm_account **link = &pool->accounts, *account;

	while (*link && (*link)->uid < uid)
		link = &(*link)->next;
	if (*link && (*link)->uid == uid)
		return *link;
	account = pvm_alloc(sizeof(*account));
	if (!account)
		return NULL;
	pvm_spin_init(&account->lock);
	account->uid = uid;
	account->limit = PVMEM_NO_OWN_LIMIT;
	account->next = *link;
	*link = account;
	return account;
}

/* After the scan. */
int pvm_accounts_load(struct pvm_pool *pool)
{
	const struct pvm_limit *nv = limits_of(pool);
	struct pvm_account *account;
	struct pvm_proc *proc;

	pool->everyone = pvm_account_of(pool, PVMEM_EVERY_USER);
	if (!pool->everyone)
		return -ENOMEM;
	for (; nv < limits_of(pool) + PVM_LIMITS; nv++) {
		if (pvm_inspect(pool->base, nv, sizeof(*nv)) != PVM_SOUND)
			continue;
		account = pvm_account_of(pool, le32_to_cpu(nv->uid));
		if (!account)
			return -ENOMEM;
		account->limit = le64_to_cpu(nv->bytes);
	}
	for (proc = pool->procs; proc < pool->procs + pool->max_procs; proc++) {
		if (!proc->state)
			continue;
		proc->account = pvm_account_of(pool, proc->access.uid);
		if (!proc->account)
			return -ENOMEM;
		proc->account->held[PVM_PERSISTENT] += proc->pages;
		pvm_yield();
	}
	return 0;
}

void pvm_accounts_unload(struct pvm_pool *pool)
{
	while (pool->accounts) {
		struct pvm_account *account = pool->accounts;

		pool->accounts = account->next;
		pvm_free(account);
	}
}

/* The user's record, or else an unused one. */
static struct pvm_limit *home_for(struct pvm_pool *pool, u32 uid)
{
	struct pvm_limit *nv = limits_of(pool), *unused = NULL;

	for (; nv < limits_of(pool) + PVM_LIMITS; nv++) {
		if (pvm_inspect(pool->base, nv, sizeof(*nv)) != PVM_SOUND)
			unused = unused ?: nv;
		else if (le32_to_cpu(nv->uid) == uid)
			return nv;
	}
	return unused;
}

int pvm_set_limit(struct pvm_pool *pool, u32 uid, u64 bytes)
{
	struct pvm_limit record = { .bytes = cpu_to_le64(bytes), .uid = cpu_to_le32(uid) };
	struct pvm_account *account = pvm_account_of(pool, uid);
	struct pvm_limit *home = home_for(pool, uid);
	struct pvm_tx tx;

	if (!account)
		return -ENOMEM;
	if (!home)
		return bytes == PVMEM_NO_OWN_LIMIT ? 0 : -ENOSPC;
	pvm_tx_begin(&tx, &pool->master);
	if (bytes == PVMEM_NO_OWN_LIMIT)
		pvm_tx_clear(&tx, home, sizeof(*home));
	else
		pvm_tx_put(&tx, home, &record, sizeof(record));
	pvm_tx_commit(&tx);
	WRITE_ONCE(account->limit, bytes);
	return 0;
}

/* The limit that applies, or PVMEM_NO_OWN_LIMIT for a share. */
u64 pvm_limit_of(const struct pvm_pool *pool, const struct pvm_account *account)
{
	u64 limit = READ_ONCE(account->limit);

	if (limit != PVMEM_NO_OWN_LIMIT)
		return limit;
	return account->uid ? READ_ONCE(pool->everyone->limit) : PVMEM_UNLIMITED;
}

/* Of the @more pages, @unallocated are still in the allocator. */
static bool allows(struct pvm_pool *pool, const struct pvm_account *account, enum pvm_zone zone,
		   u64 more, u64 unallocated)
{
	u64 memory =
		READ_ONCE(account->held[PVM_CAPACITY]) + READ_ONCE(account->held[PVM_DRAINING]);
	u64 stored = READ_ONCE(account->held[PVM_PERSISTENT]);
	u64 limit = pvm_limit_of(pool, account), left;

	if (limit != PVMEM_NO_OWN_LIMIT)
		return memory + stored + more <= limit >> PVM_PAGE_SHIFT;
	left = pvm_zones_left(&pool->zones, zone);
	left -= pvm_min(left, unallocated);
	return zone == PVM_PERSISTENT ? stored + more <= STORAGE_SHARE * left
				      : memory + more <= left;
}

/* Whether the user could have @more pages, which are yet to be allocated. */
bool pvm_account_allows(struct pvm_pool *pool, const struct pvm_account *account,
			enum pvm_zone zone, u64 more)
{
	if (allows(pool, account, zone, more, more))
		return true;
	pvm_zones_drain(&pool->zones);
	/* What nobody could have is for the allocator to refuse. */
	return pvm_zones_left(&pool->zones, zone) < more || allows(pool, account, zone, more, more);
}

static bool try_charge(struct pvm_pool *pool, struct pvm_account *account, enum pvm_zone zone,
		       u64 count)
{
	bool allowed;

	pvm_spin_lock(&account->lock);
	allowed = allows(pool, account, zone, count, 0);
	if (allowed)
		WRITE_ONCE(account->held[zone], account->held[zone] + count);
	pvm_spin_unlock(&account->lock);
	return allowed;
}

/* Counts @count pages that have just been allocated, if the user may have them. */
bool pvm_account_charge(struct pvm_pool *pool, struct pvm_account *account, enum pvm_zone zone,
			u64 count)
{
	if (try_charge(pool, account, zone, count))
		return true;
	pvm_zones_drain(&pool->zones);
	return try_charge(pool, account, zone, count);
}

/* Whatever the limit. */
void pvm_account_add(struct pvm_account *account, enum pvm_zone zone, s64 count)
{
	pvm_spin_lock(&account->lock);
	WRITE_ONCE(account->held[zone], account->held[zone] + count);
	pvm_spin_unlock(&account->lock);
}

/*
 * Whether the user may make one more gUID, or else one more region: 0, -ENOSPC or -EDQUOT.
 * A limit in bytes says nothing of these, so the share applies unless there is none at all.
 */
int pvm_account_admit(struct pvm_pool *pool, const struct pvm_account *account, bool guid)
{
	u64 left = guid ? pool->max_procs : pool->max_regions, own = 0;
	const struct pvm_proc *proc;

	for (proc = pool->procs; proc < pool->procs + pool->max_procs; proc++) {
		u64 count = guid ? proc->state != 0 : proc->regions;

		left -= count;
		own += proc->account == account ? count : 0;
	}
	if (!left)
		return -ENOSPC;
	if (!account->uid || pvm_limit_of(pool, account) == PVMEM_UNLIMITED)
		return 0;
	return own + 1 <= STORAGE_SHARE * (left - 1) ? 0 : -EDQUOT;
}
