// SPDX-License-Identifier: GPL-2.0
/* Keeping a lent block removable, and getting the kernel out of it in bounded time. */
#include <linux/kthread.h>
#include <linux/memory.h>
#include <linux/memory_hotplug.h>
#include <linux/sched/task.h>

#include "pvmem.h"

/* Keeps an online block's struct pages from being freed. */
static DEFINE_MUTEX(memmap_lock);

struct removal {
	unsigned long pfn;
	unsigned long count;
	struct completion done;
};

int pvmem_memory_event(struct notifier_block *notifier, unsigned long action, void *data)
{
	struct pvmem *pvmem = container_of(notifier, struct pvmem, memory_notifier);
	const struct memory_notify *change = data;

	if (change->start_pfn - pvmem->first_pfn >= pvmem->pages)
		return NOTIFY_DONE;
	/* In any other zone the kernel would put its own structures there, and never leave. */
	if (action == MEM_GOING_ONLINE &&
	    page_zonenum(pfn_to_page(change->start_pfn)) != ZONE_MOVABLE)
		return notifier_from_errno(-EINVAL);
	if (action == MEM_GOING_ONLINE &&
	    pvm_any_bad(&pvmem->pool.zones, change->start_pfn - pvmem->first_pfn, change->nr_pages))
		return notifier_from_errno(-EHWPOISON);
	if (action == MEM_OFFLINE)
		pvmem_retire_poisoned(pvmem, change->start_pfn, change->nr_pages);
	/* Wait for a count that began while the block was online. */
	if (action == MEM_OFFLINE) {
		mutex_lock(&memmap_lock);
		mutex_unlock(&memmap_lock);
	}
	return NOTIFY_DONE;
}

static unsigned long count_busy_pages(const struct removal *removal)
{
	unsigned long busy = 0, i;

	mutex_lock(&memmap_lock);
	if (pfn_to_online_page(removal->pfn))
		for (i = 0; i < removal->count; i++)
			busy += page_count(pfn_to_page(removal->pfn + i)) > 0;
	mutex_unlock(&memmap_lock);
	return busy;
}

static int removal_thread(void *data)
{
	struct removal *removal = data;
	int err = offline_and_remove_memory(PFN_PHYS(removal->pfn), PFN_PHYS(removal->count));

	complete(&removal->done);
	return err;
}

/*
 * Gives up after @timeout_ms or, if @patient, after that long with no page moved.
 *
 * The kernel retries a pinned page for ever, and stops only for a signal. So a thread
 * does the work, and kthread_stop() is the signal.
 */
int pvmem_remove_memory(struct pvmem *pvmem, unsigned long pfn, unsigned long count, u32 timeout_ms,
			bool patient)
{
	struct removal removal = { .pfn = pfn, .count = count };
	unsigned long busy = count_busy_pages(&removal), before;
	struct task_struct *thread;
	int err;

	if (busy && !pvmem_can_do_without(pvmem, count))
		return -EBUSY;
	init_completion(&removal.done);
	thread = kthread_create(removal_thread, &removal, "pvmem-take-back");
	if (IS_ERR(thread))
		return PTR_ERR(thread);
	get_task_struct(thread);
	wake_up_process(thread);
	do {
		if (wait_for_completion_killable_timeout(&removal.done,
							 msecs_to_jiffies(timeout_ms)))
			break;
		before = busy;
		busy = count_busy_pages(&removal);
	} while (patient && busy < before);
	err = kthread_stop(thread);
	put_task_struct(thread);
	return err ? -EBUSY : 0;
}
