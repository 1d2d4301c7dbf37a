// SPDX-License-Identifier: GPL-2.0
/*
 * Stands in for the firmware, since QEMU's NVDIMM has no bad blocks and no unsafe shutdowns.
 * It registers a bus, an NVDIMM and a region with libnvdimm, as nfit.ko does, over memory
 * that nfit.ko has let go of. Loading it again is a new boot.
 */
#include <linux/device.h>
#include <linux/libnvdimm.h>
#include <linux/module.h>
#include <linux/nd.h>
#include <linux/ndctl.h>

#define CLEARING_UNIT 256

static unsigned long start, size;
module_param(start, ulong, 0444);
module_param(size, ulong, 0444);

static int shutdowns;
module_param(shutdowns, int, 0644);
MODULE_PARM_DESC(shutdowns, "How many unsafe shutdowns the NVDIMM has counted");

static bool save_failed;
module_param(save_failed, bool, 0644);

static bool clears = true;
module_param(clears, bool, 0644);
MODULE_PARM_DESC(clears, "Whether a bad block can be repaired");

static struct nvdimm_bus *bus;
static struct nd_region *region;

static int report_bad(const char *text, const struct kernel_param *parameter)
{
	u64 offset, length;
	int err;

	if (!region || sscanf(text, "%llu %llu", &offset, &length) != 2)
		return -EINVAL;
	err = nvdimm_bus_add_badrange(bus, start + offset, length);
	nvdimm_region_notify(region, NVDIMM_REVALIDATE_POISON);
	return err;
}

static const struct kernel_param_ops bad_ops = { .set = report_bad };
module_param_cb(bad, &bad_ops, NULL, 0200);
MODULE_PARM_DESC(bad, "Write an offset and a length, in bytes, to report them as bad");

static ssize_t dirty_shutdown_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%d\n", shutdowns);
}
static DEVICE_ATTR_RO(dirty_shutdown);

static ssize_t flags_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%s\n", save_failed ? "save_fail " : "");
}
static DEVICE_ATTR_RO(flags);

static struct attribute *dimm_attrs[] = { &dev_attr_dirty_shutdown.attr, &dev_attr_flags.attr,
					  NULL };
static const struct attribute_group dimm_group = { .name = "nfit", .attrs = dimm_attrs };
static const struct attribute_group *dimm_groups[] = { &dimm_group, NULL };

static int command(struct nvdimm_bus_descriptor *descriptor, struct nvdimm *dimm, unsigned int code,
		   void *buffer, unsigned int length, int *outcome)
{
	struct nd_cmd_clear_error *clear = buffer;
	struct nd_cmd_ars_cap *ability = buffer;

	if (dimm || !clears)
		return -ENOTTY;
	if (code == ND_CMD_ARS_CAP)
		ability->clear_err_unit = CLEARING_UNIT;
	else if (code == ND_CMD_CLEAR_ERROR)
		clear->cleared = clear->length;
	else
		return -ENOTTY;
	*outcome = 0;
	return 0;
}

static int __init mock_init(void)
{
	/* It names no module, which libnvdimm would pin for as long as the bus has devices. */
	static struct nvdimm_bus_descriptor descriptor = { .provider_name = KBUILD_MODNAME,
							   .ndctl = command };
	struct resource range = DEFINE_RES_MEM(start, size);
	struct nd_mapping_desc mapping = { .size = size };
	struct nd_region_desc description = {
		.res = &range, .mapping = &mapping, .num_mappings = 1, .target_node = NUMA_NO_NODE
	};

	bus = nvdimm_bus_register(NULL, &descriptor);
	if (!bus)
		return -ENXIO;
	mapping.nvdimm = nvdimm_create(bus, NULL, dimm_groups, 0, 0, 0, NULL);
	if (mapping.nvdimm && !nvdimm_bus_check_dimm_count(bus, 1))
		region = nvdimm_pmem_region_create(bus, &description);
	if (region)
		return 0;
	nvdimm_bus_unregister(bus);
	return -ENXIO;
}
module_init(mock_init);

static void __exit mock_exit(void)
{
	nvdimm_bus_unregister(bus);
}
module_exit(mock_exit);

MODULE_DESCRIPTION("An NVDIMM that reports bad blocks and unsafe shutdowns on request");
MODULE_LICENSE("GPL");
