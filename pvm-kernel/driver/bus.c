// SPDX-License-Identifier: GPL-2.0
/* The libnvdimm driver: taking a namespace, and letting go of it. */
#include <linux/libnvdimm.h>
#include <linux/module.h>
#include <linux/nd.h>
#include <linux/ndctl.h>

#include "pvmem.h"

static_assert(PAGE_SIZE == PVM_PAGE_SIZE && PMD_SIZE == PVM_CHUNK_PAGES * PAGE_SIZE);

static unsigned int unbind_ms = 30000;
module_param(unbind_ms, uint, 0644);
MODULE_PARM_DESC(unbind_ms, "How long unbinding waits for I/O to let go of the pool's pages");

/* The namespace that an administrator is handing over, whatever it holds. */
static struct device *claimed;
static DEFINE_MUTEX(claim_lock);

static void pvmem_release(struct kref *ref)
{
	struct pvmem *pvmem = container_of(ref, struct pvmem, ref);

	percpu_counter_destroy(&pvmem->small_faults);
	percpu_counter_destroy(&pvmem->huge_faults);
	xa_destroy(&pvmem->inodes);
	kfree(pvmem);
}

void pvmem_put(struct pvmem *pvmem)
{
	kref_put(&pvmem->ref, pvmem_release);
}

static struct pvmem *pvmem_new(struct device *dev, const struct resource *range)
{
	struct pvmem *pvmem = kzalloc(sizeof(*pvmem), GFP_KERNEL);
	unsigned int region, id, i;

	if (!pvmem)
		return NULL;
	kref_init(&pvmem->ref);
	mutex_init(&pvmem->lock);
	mutex_init(&pvmem->lend_lock);
	mutex_init(&pvmem->swap_lock);
	for (i = 0; i < PVMEM_FRAME_LOCKS; i++)
		mutex_init(&pvmem->frame_locks[i]);
	xa_init_flags(&pvmem->inodes, XA_FLAGS_ALLOC);
	pvmem_drain_init(pvmem);
	pvmem_wiper_init(pvmem);
	pvmem->dev = dev;
	pvmem->first_pfn = PHYS_PFN(range->start);
	pvmem->pages = round_down(PHYS_PFN(resource_size(range)), PVM_CHUNK_PAGES);

	/* Numbered as /dev/pmemN is, so that no path depends on the order of probes. */
	if (sscanf(dev_name(dev), "namespace%u.%u", &region, &id) != 2 ||
	    percpu_counter_init(&pvmem->small_faults, 0, GFP_KERNEL) ||
	    percpu_counter_init(&pvmem->huge_faults, 0, GFP_KERNEL)) {
		pvmem_put(pvmem);
		return NULL;
	}
	snprintf(pvmem->name, sizeof(pvmem->name), id ? "pvmem%u.%u" : "pvmem%u", region, id);
	pvmem->misc = (struct miscdevice){
		.minor = MISC_DYNAMIC_MINOR,
		.name = pvmem->name,
		.fops = &pvmem_control_fops,
		.parent = dev,
		.groups = pvmem_groups,
	};
	return pvmem;
}

static int load(struct pvmem *pvmem, bool is_new)
{
	u8 *base = __va(PFN_PHYS(pvmem->first_pfn));
	struct pvm_pool *pool = &pvmem->pool;
	struct pvm_shutdown shutdown;
	bool is_reused;
	int err;

	pvm_lay_out(pool, base, pvmem->pages);
	pvmem->unreadable = false;
	/* First, since a pool that is refused has another layout, and must not be written. */
	err = pvmem_peek(pvmem->dev, pvmem->pages, &is_reused);
	if (err)
		return err;
	err = pvmem_repair_metadata(pvmem) ?: pvm_load(pool, base, pvmem->pages);
	if (err)
		return err;
	err = pvmem_retire_listed(pvmem);
	if (err) {
		pvm_unload(pool);
		return err;
	}
	shutdown = pvmem_last_shutdown(pvmem->dev);
	if (is_new)
		shutdown = (struct pvm_shutdown){ .count = shutdown.count };
	if (pvm_start(pool, &shutdown))
		dev_err(pvmem->dev, "the last shutdown was unsafe: check each region before use\n");
	return 0;
}

/*
 * A pool that is refused is no failure: the device stays, to say why and to be formatted.
 * The caller starts the wiper.
 */
int pvmem_load(struct pvmem *pvmem, bool is_new)
{
	struct pvm_pool *pool = &pvmem->pool;
	u32 i;

	pvmem->error = load(pvmem, is_new);
	if (pvmem->error == -EUCLEAN)
		dev_err(pvmem->dev, "refusing the pool: its superblock is damaged\n");
	if (pvmem->error == -EPROTONOSUPPORT)
		dev_err(pvmem->dev, "refusing the pool: its format is newer than this module\n");
	if (pvmem->error == -EMEDIUMTYPE)
		dev_err(pvmem->dev, "refusing the pool: it is for %llu MiB, and this is %llu MiB\n",
			PFN_PHYS(le64_to_cpu(pvm_super_of(pool)->pages)) >> 20,
			PFN_PHYS(pvmem->pages) >> 20);
	for (i = 0; !pvmem->error && i < pool->max_procs; i++)
		if (pool->procs[i].quarantined)
			dev_err_ratelimited(pvmem->dev, "gUID %16phN is damaged, and quarantined\n",
					    pool->procs[i].guid);
	return pvmem->error == -ENOMEM ? -ENOMEM : 0;
}

static bool holds_pool(struct device *dev)
{
	bool is_reused;
	int verdict = pvmem_peek(dev, PVM_MIN_PAGES, &is_reused);

	/* One that is damaged, too new or of another size is bound, to say so. */
	if (verdict == -ENOMEDIUM || verdict == -ENOMEM)
		return false;
	if (is_reused)
		dev_warn(dev, "leaving it alone: something else has written over its pool\n");
	return !is_reused;
}

static int check_namespace(struct device *dev, const struct resource *range)
{
	u64 pages = PHYS_PFN(resource_size(range));

	if (dev != READ_ONCE(claimed) && !holds_pool(dev))
		return -ENODEV;
	if (pvmem_is_read_only(dev)) {
		dev_err(dev, "the region is read-only, so writes might not last\n");
		return -EROFS;
	}
	if (!is_nvdimm_sync(to_nd_region(dev->parent))) {
		dev_err(dev, "a flush of the CPU's caches does not make this memory durable\n");
		return -EINVAL;
	}
	if (!IS_ALIGNED(range->start, PMD_SIZE) || pages < PVM_MIN_PAGES || pages > PVM_MAX_PAGES) {
		dev_err(dev, "%pR must be aligned to 2 MiB, and hold 4 MiB to 8 TiB\n", range);
		return -EINVAL;
	}
	return 0;
}

static void unload(struct pvmem *pvmem)
{
	pvmem_wiper_stop(pvmem);
	mutex_lock(&pvmem->lock);
	pvmem_drain_forget(pvmem);
	pvm_unload(&pvmem->pool);
	mutex_unlock(&pvmem->lock);
}

static int pvmem_probe(struct device *dev)
{
	struct nd_namespace_common *namespace = nvdimm_namespace_common_probe(dev);
	const struct resource *range;
	struct pvmem *pvmem;
	int err;

	if (IS_ERR(namespace))
		return PTR_ERR(namespace);
	range = &to_nd_namespace_io(dev)->res;
	err = check_namespace(dev, range);
	if (err)
		return err;
	pvmem = pvmem_new(dev, range);
	if (!pvmem)
		return -ENOMEM;

	err = pvmem_map_blocks(pvmem);
	if (err)
		goto unmap;
	mutex_lock(&pvmem->lock);
	err = pvmem_load(pvmem, false);
	if (!pvmem->error)
		pvmem_wiper_start(pvmem);
	mutex_unlock(&pvmem->lock);
	if (err)
		goto unload;
	pvmem_lending_init(pvmem);
	err = misc_register(&pvmem->misc);
	if (err)
		goto stop_lending;
	dev_set_drvdata(dev, pvmem);
	pvmem_watch_power(pvmem);
	return 0;

stop_lending:
	pvmem_lending_exit(pvmem);
unload:
	unload(pvmem);
unmap:
	pvmem_unmap_blocks(pvmem);
	pvmem_put(pvmem);
	return err;
}

/* It cannot refuse. */
static void pvmem_remove(struct device *dev)
{
	struct pvmem *pvmem = dev_get_drvdata(dev);
	bool idle;

	misc_deregister(&pvmem->misc);
	pvmem_unwatch_power(pvmem);
	if (pvmem->shut_down) {
		get_device(dev);
		return;
	}
	idle = pvmem_stop(pvmem, READ_ONCE(unbind_ms));
	if (pvmem->swap) {
		/* Processes would lose their memory, so it keeps the pool, and this reference. */
		dev_err(dev, "swap is on, and stays on: unusable until the next boot\n");
		get_device(dev);
		return;
	}

	unload(pvmem);
	if (idle) {
		pvmem_unmap_blocks(pvmem);
	} else {
		dev_err(dev, "a pipe or I/O holds a page: unusable until the next boot\n");
		pvmem_abandon_blocks(pvmem);
	}
	pvmem_put(pvmem);
}

static ssize_t claim_store(struct device_driver *driver, const char *name, size_t length)
{
	struct device *dev = bus_find_device_by_name(driver->bus, NULL, name);
	int err = -ENODEV;

	if (!dev)
		return err;
	/* Attaching does not ask the bus whether the driver suits the device. */
	if (driver->bus->match(dev, driver)) {
		mutex_lock(&claim_lock);
		WRITE_ONCE(claimed, dev);
		err = device_driver_attach(driver, dev);
		WRITE_ONCE(claimed, NULL);
		mutex_unlock(&claim_lock);
	}
	put_device(dev);
	return err ?: length;
}
static DRIVER_ATTR_WO(claim);

static struct attribute *pvmem_driver_attrs[] = { &driver_attr_claim.attr, NULL };
ATTRIBUTE_GROUPS(pvmem_driver);

static struct nd_device_driver pvmem_driver = {
	.drv = { .name = KBUILD_MODNAME, .groups = pvmem_driver_groups },
	.type = ND_DRIVER_NAMESPACE_IO | ND_DRIVER_NAMESPACE_PMEM,
	.probe = pvmem_probe,
	.remove = pvmem_remove,
	.notify = pvmem_notify,
};
module_nd_driver(pvmem_driver);

MODULE_DESCRIPTION("Persistent memory managed as memory: nvmmap, zones and lending");
MODULE_LICENSE("GPL");
