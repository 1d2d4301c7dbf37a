// SPDX-License-Identifier: GPL-2.0
/* Wiping freed pages in the background, and all at once. */
#include <linux/sched/signal.h>

#include "pvmem.h"

/* A page that is taken again within this time is zeroed only once. */
#define WIPE_DELAY (2 * HZ)

/* Between two looks at whether to go on. */
#define SLICE_PAGES (16 * PVM_CHUNK_PAGES)

void pvm_wake_wiper(struct pvm_zones *zones)
{
	struct pvmem *pvmem = container_of(zones, struct pvmem, pool.zones);

	if (READ_ONCE(pvmem->wiping) && !delayed_work_pending(&pvmem->wipe_work))
		queue_delayed_work(system_dfl_wq, &pvmem->wipe_work, WIPE_DELAY);
}

/* Returns whether it got to the end. */
static bool wipe_until(struct pvmem *pvmem, bool (*interrupted)(struct pvmem *pvmem))
{
	struct pvm_pool *pool = &pvmem->pool;
	u64 page;

	/* A CPU's list takes pages whether they were wiped or not. */
	pvm_zones_drain(&pool->zones);
	for (page = 0; page < pool->pages; page += SLICE_PAGES) {
		if (interrupted && interrupted(pvmem))
			return false;
		pvm_wipe(pool, page, min(page + SLICE_PAGES, pool->pages));
		cond_resched();
	}
	return true;
}

static bool is_called_off(struct pvmem *pvmem)
{
	return !READ_ONCE(pvmem->wiping);
}

static bool is_killed(struct pvmem *pvmem)
{
	return fatal_signal_pending(current);
}

static void wipe_work(struct work_struct *work)
{
	struct pvmem *pvmem = container_of(to_delayed_work(work), struct pvmem, wipe_work);

	if (!is_called_off(pvmem))
		wipe_until(pvmem, is_called_off);
}

/* Zeroes every free page that may need it. The pool stays loaded meanwhile. */
int pvmem_wipe(struct pvmem *pvmem, bool killable)
{
	return wipe_until(pvmem, killable ? is_killed : NULL) ? 0 : -EINTR;
}

void pvmem_wiper_init(struct pvmem *pvmem)
{
	INIT_DELAYED_WORK(&pvmem->wipe_work, wipe_work);
}

/* Only once the bad frames are known. */
void pvmem_wiper_start(struct pvmem *pvmem)
{
	WRITE_ONCE(pvmem->wiping, true);
	mod_delayed_work(system_dfl_wq, &pvmem->wipe_work, 0);
}

void pvmem_wiper_stop(struct pvmem *pvmem)
{
	WRITE_ONCE(pvmem->wiping, false);
	cancel_delayed_work_sync(&pvmem->wipe_work);
}
