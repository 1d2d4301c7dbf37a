// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the OOM killer waiting while a block could still be lent.
 *
 * The daemon lends ahead of demand, but a program can fill memory faster than that.
 */
#include <linux/delay.h>
#include <linux/memory.h>
#include <linux/module.h>
#include <linux/oom.h>

#include "pvmem.h"

#define MAX_WAIT_MS 60000
#define RETRY_MS 10

static unsigned int oom_wait_ms;
module_param(oom_wait_ms, uint, 0644);
MODULE_PARM_DESC(oom_wait_ms, "Out of memory, wait this long for a loan before a task is killed");

static bool could_lend(struct pvmem *pvmem)
{
	bool could;

	/* A block is on its way, in or out. */
	if (!mutex_trylock(&pvmem->lend_lock))
		return true;
	could = !pvmem->error &&
		!pvm_zone_room(&pvmem->pool.zones, PVM_LENT, PHYS_PFN(memory_block_size_bytes()));
	mutex_unlock(&pvmem->lend_lock);
	return could;
}

/* Under the kernel's oom_lock. Pages that are said to be freed make it try the allocation again. */
static int wait_for_a_loan(struct notifier_block *notifier, unsigned long unused, void *freed)
{
	struct pvmem *pvmem = container_of(notifier, struct pvmem, patience.notifier);
	unsigned long wait = msecs_to_jiffies(min_t(u32, READ_ONCE(oom_wait_ms), MAX_WAIT_MS));
	struct pvmem_patience *patience = &pvmem->patience;
	u64 lends = READ_ONCE(pvmem->lends), now = get_jiffies_64();

	if (!wait || !could_lend(pvmem))
		return NOTIFY_DONE;
	/* Each loan earns a new wait, and so does a new shortage. */
	if (lends != patience->lends || now > patience->last_short + wait) {
		patience->lends = lends;
		patience->until = now + wait;
		dev_info(pvmem->dev, "out of memory, waiting for a block to be lent\n");
	}
	patience->last_short = now;
	if (now >= patience->until)
		return NOTIFY_DONE;
	msleep(RETRY_MS);
	++*(unsigned long *)freed;
	return NOTIFY_OK;
}

void pvmem_patience_init(struct pvmem *pvmem)
{
	pvmem->patience.notifier.notifier_call = wait_for_a_loan;
	register_oom_notifier(&pvmem->patience.notifier);
}

void pvmem_patience_exit(struct pvmem *pvmem)
{
	unregister_oom_notifier(&pvmem->patience.notifier);
}
