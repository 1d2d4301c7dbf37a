// SPDX-License-Identifier: GPL-2.0
/* Statistics, for PVMEM_IOC_STATUS and for sysfs. */
#include <linux/device.h>
#include <linux/memory.h>

#include "pvmem.h"

static void count_journal(struct pvmem_status *status, const struct pvm_journal *journal)
{
	status->journal_entries += READ_ONCE(journal->entries);
	status->transactions += READ_ONCE(journal->commits);
}

static void describe_pool(struct pvm_pool *pool, struct pvmem_status *status)
{
	struct pvm_proc *proc;
	u64 held[PVM_ZONES];
	u32 i;

	status->free = PFN_PHYS(pvm_zones_count(&pool->zones, held));
	status->metadata = PFN_PHYS(pool->first_data_page);
	status->persistent = PFN_PHYS(held[PVM_PERSISTENT]);
	status->capacity = PFN_PHYS(held[PVM_CAPACITY]);
	status->swap = PFN_PHYS(held[PVM_SWAP]);
	status->lent = PFN_PHYS(held[PVM_LENT]);
	status->draining = PFN_PHYS(held[PVM_DRAINING]);
	status->retired = PFN_PHYS(held[PVM_RETIRED]);
	status->lost = PFN_PHYS(pool->zones.bad.count - held[PVM_RETIRED]);
	status->unwiped = PFN_PHYS(READ_ONCE(pool->zones.stale.count));
	status->unsafe_shutdowns = pool->unsafe_shutdowns;
	for (i = 0; i < pool->max_regions; i++)
		if (pool->regions[i] && pvm_region_is_named(pool->regions[i]))
			status->suspect_regions += pool->regions[i]->suspect;
	memcpy(status->uuid, pvm_super_of(pool)->uuid, sizeof(status->uuid));
	status->zones = pool->zones.limits;
	status->max_guids = pool->max_procs;
	status->max_regions = pool->max_regions;
	status->stray_records = pool->strays;
	status->rollbacks = pool->rollbacks;

	count_journal(status, &pool->master);
	for (proc = pool->procs; proc < pool->procs + pool->max_procs; proc++) {
		count_journal(status, &proc->journal);
		status->guids += proc->state == PVM_LIVE;
		status->quarantined += proc->quarantined;
		status->regions += proc->regions;
	}
}

static int status_locked(struct pvmem *pvmem, struct pvmem_status *status)
{
	*status = (struct pvmem_status){
		.abi_version = PVMEM_ABI_VERSION,
		.node = pvmem->node,
		.blocks = pvmem->block_count,
		.block_size = memory_block_size_bytes(),
		.size = PFN_PHYS(pvmem->pages),
	};
	switch (pvmem->error) {
	case 0:
		break;
	case -ENOMEDIUM:
		status->state = PVMEM_STATE_BLANK;
		return 0;
	case -EUCLEAN:
		status->state = PVMEM_STATE_DAMAGED;
		return 0;
	case -EPROTONOSUPPORT:
		status->state = PVMEM_STATE_TOO_NEW;
		return 0;
	case -EMEDIUMTYPE:
		status->state = PVMEM_STATE_WRONG_SIZE;
		return 0;
	case -EHWPOISON:
		status->state = PVMEM_STATE_BAD_MEDIA;
		return 0;
	default:
		return pvmem->error;
	}
	describe_pool(&pvmem->pool, status);
	status->small_faults = percpu_counter_sum(&pvmem->small_faults);
	status->huge_faults = percpu_counter_sum(&pvmem->huge_faults);
	status->lends = READ_ONCE(pvmem->lends);
	status->take_backs = READ_ONCE(pvmem->take_backs);
	status->failed_take_backs = READ_ONCE(pvmem->failed_take_backs);
	return 0;
}

int pvmem_status(struct pvmem *pvmem, struct pvmem_status *status)
{
	int err;

	if (mutex_lock_killable(&pvmem->lock))
		return -EINTR;
	err = status_locked(pvmem, status);
	mutex_unlock(&pvmem->lock);
	return err;
}

/* A file that shows one member of struct pvmem_status. */
struct field {
	struct device_attribute attr;
	size_t offset;
	size_t size;
};

static ssize_t show_field(struct device *dev, struct device_attribute *attr, char *text)
{
	static const char *const states[] = { "ready",	 "blank",      "damaged",
					      "too-new", "wrong-size", "bad-media" };
	struct pvmem *pvmem = container_of(dev_get_drvdata(dev), struct pvmem, misc);
	const struct field *field = container_of(attr, struct field, attr);
	struct pvmem_status status;
	const void *value = (u8 *)&status + field->offset;
	int err = pvmem_status(pvmem, &status);

	if (err)
		return err;
	if (value == &status.state)
		return sysfs_emit(text, "%s\n", states[status.state]);
	if (value == status.uuid)
		return sysfs_emit(text, "%pUb\n", status.uuid);
	if (field->size == sizeof(s32))
		return sysfs_emit(text, "%d\n", *(const s32 *)value);
	return sysfs_emit(text, "%llu\n", *(const u64 *)value);
}

#define NAMED_FIELD(name, member)                                        \
	(&(&(struct field){ __ATTR(name, 0444, show_field, NULL),        \
			    offsetof(struct pvmem_status, member),       \
			    sizeof_field(struct pvmem_status, member) }) \
		  ->attr.attr)
#define FIELD(member) NAMED_FIELD(member, member)

static struct attribute *pool_attrs[] = {
	FIELD(abi_version),
	FIELD(state),
	FIELD(node),
	FIELD(blocks),
	FIELD(block_size),
	FIELD(size),
	FIELD(metadata),
	FIELD(persistent),
	FIELD(capacity),
	FIELD(swap),
	FIELD(lent),
	FIELD(draining),
	FIELD(retired),
	FIELD(free),
	FIELD(lost),
	FIELD(unwiped),
	FIELD(unsafe_shutdowns),
	FIELD(suspect_regions),
	FIELD(uuid),
	NAMED_FIELD(persistent_limit, zones.persistent_limit),
	NAMED_FIELD(capacity_limit, zones.capacity_limit),
	NAMED_FIELD(storage_floor, zones.storage_floor),
	FIELD(guids),
	FIELD(max_guids),
	FIELD(regions),
	FIELD(max_regions),
	FIELD(quarantined),
	FIELD(stray_records),
	FIELD(journal_entries),
	FIELD(transactions),
	FIELD(rollbacks),
	FIELD(small_faults),
	FIELD(huge_faults),
	FIELD(lends),
	FIELD(take_backs),
	FIELD(failed_take_backs),
	NULL,
};

static const struct attribute_group pool_group = { .name = "pool", .attrs = pool_attrs };

const struct attribute_group *pvmem_groups[] = { &pool_group, NULL };
