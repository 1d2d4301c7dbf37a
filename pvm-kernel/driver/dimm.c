// SPDX-License-Identifier: GPL-2.0
/* What libnvdimm knows of the NVDIMMs under a namespace. */
#include <linux/badblocks.h>
#include <linux/libnvdimm.h>
#include <linux/nd.h>

#include "pvmem.h"

static bool show_in(struct device *dev, const struct attribute_group *const *group,
		    const char *name, char *text)
{
	int i;

	for (; group && *group; group++) {
		for (i = 0; (*group)->attrs && (*group)->attrs[i]; i++) {
			struct attribute *attr = (*group)->attrs[i];
			struct device_attribute *file = container_of(attr, typeof(*file), attr);

			if (strcmp(attr->name, name) ||
			    ((*group)->is_visible && !(*group)->is_visible(&dev->kobj, attr, i)))
				continue;
			memset(text, 0, PAGE_SIZE);
			return file->show(dev, file, text) > 0;
		}
	}
	return false;
}

/*
 * libnvdimm tells these only to its own drivers and to sysfs, so ask as sysfs would. The
 * firmware's driver comes first, since libnvdimm has other "flags". @text is a whole page.
 */
static bool show(struct device *dev, const char *name, char *text)
{
	return show_in(dev, dev->groups, name, text) || show_in(dev, dev->type->groups, name, text);
}

bool pvmem_is_read_only(struct device *dev)
{
	char *text = (char *)__get_free_page(GFP_KERNEL | __GFP_NOFAIL);
	bool read_only = show(dev->parent, "read_only", text) && text[0] == '1';

	free_page((unsigned long)text);
	return read_only;
}

static void add_shutdowns(struct device *dimm, char *text, struct pvm_shutdown *shutdown)
{
	s64 count;

	if (show(dimm, "dirty_shutdown", text) && !kstrtos64(text, 10, &count))
		shutdown->count += count;
	if (show(dimm, "flags", text)) {
		shutdown->flush_failed |= !!strstr(text, "flush_fail");
		shutdown->save_failed |= strstr(text, "save_fail") || strstr(text, "restore_fail");
	}
}

/* Over all the NVDIMMs that the namespace's region is interleaved on. */
struct pvm_shutdown pvmem_last_shutdown(struct device *dev)
{
	char *text = (char *)__get_free_page(GFP_KERNEL | __GFP_NOFAIL), name[16];
	struct pvm_shutdown shutdown = {};
	int i;

	for (i = 0; i < ND_MAX_MAPPINGS; i++) {
		struct device *dimm;

		snprintf(name, sizeof(name), "mapping%d", i);
		if (!show(dev->parent, name, text))
			break;
		*strchrnul(text, ',') = '\0';
		dimm = bus_find_device_by_name(dev->bus, NULL, text);
		if (dimm)
			add_shutdowns(dimm, text, &shutdown);
		put_device(dimm);
	}
	free_page((unsigned long)text);
	return shutdown;
}

/*
 * Calls @visit on each run of known bad sectors within the namespace's bytes [@from, @to),
 * until it fails. A list that is full drops entries, so then it asks for less at a time.
 */
int pvmem_visit_bad_runs(struct device *dev, u64 from, u64 to,
			 int (*visit)(void *context, u64 from, u64 to), void *context)
{
	u64 start = to_nd_namespace_io(dev)->res.start, span = to - from;
	int err = 0, i;

	while (!err && from < to) {
		u64 end = min(from + span, to);
		struct range range = { start + from, start + end - 1 };
		struct badblocks list = {};

		if (badblocks_init(&list, true))
			return -ENOMEM;
		nvdimm_badblocks_populate(to_nd_region(dev->parent), &list, &range);
		if (list.count >= MAX_BADBLOCKS / 2) {
			span = round_up(span / 2, SECTOR_SIZE);
			end = from;
			list.count = 0;
		}
		for (i = 0; !err && i < list.count; i++) {
			u64 bad = from + (BB_OFFSET(list.page[i]) << SECTOR_SHIFT);

			err = visit(context, bad,
				    min(bad + ((u64)BB_LEN(list.page[i]) << SECTOR_SHIFT), end));
		}
		badblocks_exit(&list);
		from = end;
		cond_resched();
	}
	return err;
}
