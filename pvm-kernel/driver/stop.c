// SPDX-License-Identifier: GPL-2.0
/*
 * A clean stop, at unbinding and at shutdown: programs' memory leaves the medium.
 *
 * What the kernel is still using cannot be wiped under it. At power-off that is done at
 * the last moment, when nothing else runs. Otherwise the next binding does it.
 */
#include <linux/delay.h>
#include <linux/libnvdimm.h>
#include <linux/module.h>
#include <linux/nmi.h>
#include <linux/reboot.h>
#include <linux/suspend.h>

#include "pvmem.h"

/* Ahead of ACPI and EFI, which cut the power. */
#define POWER_OFF_PRIORITY (SYS_OFF_PRIO_FIRMWARE + 16)

/* The pools that were stopped for power-off. Reboot notifiers run one at a time. */
static LIST_HEAD(going_down);

static bool wait_until_idle(struct pvmem *pvmem, unsigned int wait_ms)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(wait_ms);

	while (!pvmem_is_idle(pvmem)) {
		if (time_after(jiffies, deadline))
			return false;
		msleep(100);
	}
	return true;
}

static void wipe_and_close(struct pvmem *pvmem)
{
	struct nd_region *region = to_nd_region(pvmem->dev->parent);

	pvmem_drain_stop(pvmem);
	pvmem_wiper_stop(pvmem);
	if (!pvmem_is_loaded(pvmem))
		return;
	pvmem_wipe(pvmem, false);
	/* With the memory controller's queues empty, a failure of ADR has nothing to lose. */
	mutex_lock(&pvmem->lock);
	if (!pvmem->unreadable && !nvdimm_flush(region, NULL)) {
		pvm_stop(&pvmem->pool);
		nvdimm_flush(region, NULL);
	}
	mutex_unlock(&pvmem->lock);
}

/*
 * Whoever has a region open loses it, and stored bytes are unharmed. It returns whether
 * all the pages that the driver has are idle, and leaves a swap device that is in use.
 */
bool pvmem_stop(struct pvmem *pvmem, unsigned int wait_ms)
{
	bool idle;

	pvmem_lock_all(pvmem);
	pvmem->error = -ENODEV;
	pvmem_revoke_inodes(pvmem);
	mutex_unlock(&pvmem->lock);
	pvmem_lending_exit(pvmem);
	mutex_unlock(&pvmem->lend_lock);
	mutex_unlock(&pvmem->swap_lock);

	/* Every ioctl now fails, so nobody else looks at the swap device. */
	idle = !(pvmem->swap && pvmem_swap_destroy(pvmem, wait_ms)) &&
	       wait_until_idle(pvmem, wait_ms);
	wipe_and_close(pvmem);
	return idle;
}

static void doom(struct pvmem *pvmem, u64 page, u64 count)
{
	pvm_bits_assign(&pvmem->doomed, page, page + count, true);
}

/* Another CPU may have been stopped with any lock held, so this takes none. */
static int wipe_at_power_off(struct sys_off_data *data)
{
	struct pvmem *pvmem;
	u64 page;

	if (num_online_cpus() > 1)
		return NOTIFY_DONE;
	list_for_each_entry(pvmem, &going_down, down_link) {
		for (page = 0; page < pvmem->pages; page++) {
			if (pvm_bits_any(&pvmem->doomed, page, 1) &&
			    !pvm_any_bad(&pvmem->pool.zones, page, 1))
				pvm_nv_zero(pvm_page_address(&pvmem->pool, page), PAGE_SIZE);
			touch_nmi_watchdog();
		}
	}
	pmem_wmb();
	return NOTIFY_DONE;
}

static int prepare_power_off(struct pvmem *pvmem)
{
	int err = pvm_bits_init(&pvmem->doomed, pvmem->pages);
	struct sys_off_handler *handler = NULL;
	u32 i;

	if (err)
		return err;
	if (list_empty(&going_down))
		handler = register_sys_off_handler(SYS_OFF_MODE_POWER_OFF, POWER_OFF_PRIORITY,
						   wipe_at_power_off, NULL);
	if (IS_ERR(handler))
		return PTR_ERR(handler);
	for (i = 0; i < pvmem->block_count; i++)
		if (pvmem->blocks[i].added)
			doom(pvmem, pvmem->blocks[i].page, pvmem->blocks[i].count);
	if (pvmem->swap)
		pvmem_visit_buffer(pvmem, doom);
	pvmem_visit_draining(pvmem, doom);
	/* The buffer may have been shrinking. */
	pvmem_wipe(pvmem, false);
	list_add(&pvmem->down_link, &going_down);
	return 0;
}

/* This comes before any device is shut down, so pages can still move to swap. */
static int on_reboot(struct notifier_block *notifier, unsigned long event, void *command)
{
	struct pvmem *pvmem = container_of(notifier, struct pvmem, reboot_notifier);

	__module_get(THIS_MODULE);
	pvmem->shut_down = true;
	pvmem_stop(pvmem, 0);
	if (event == SYS_POWER_OFF && pvmem_is_loaded(pvmem) && prepare_power_off(pvmem))
		dev_err(pvmem->dev, "what is still in use is wiped only by the next binding\n");
	return NOTIFY_DONE;
}

/* The image would hold the pool's tables and not its pages, which any binding may wipe. */
static int on_sleep(struct notifier_block *notifier, unsigned long event, void *unused)
{
	struct pvmem *pvmem = container_of(notifier, struct pvmem, sleep_notifier);

	if (event != PM_HIBERNATION_PREPARE)
		return NOTIFY_DONE;
	dev_err(pvmem->dev, "refusing to hibernate while this namespace is bound\n");
	return notifier_from_errno(-EBUSY);
}

void pvmem_watch_power(struct pvmem *pvmem)
{
	pvmem->reboot_notifier.notifier_call = on_reboot;
	register_reboot_notifier(&pvmem->reboot_notifier);
	pvmem->sleep_notifier.notifier_call = on_sleep;
	register_pm_notifier(&pvmem->sleep_notifier);
}

/* It waits for a shutdown that has begun to stop the pool. */
void pvmem_unwatch_power(struct pvmem *pvmem)
{
	unregister_pm_notifier(&pvmem->sleep_notifier);
	unregister_reboot_notifier(&pvmem->reboot_notifier);
}
