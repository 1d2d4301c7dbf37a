/* SPDX-License-Identifier: GPL-2.0 */
/* The core's tests in user space, on a medium that can lose power. */
#ifndef SIM_H
#define SIM_H

#include <stdio.h>

#include "pool.h"

/* Three chunks, of which the first starts with the metadata. */
#define PAGES (3 * PVM_CHUNK_PAGES)

/* The exit status of a broken promise, as opposed to a crash. */
#define VIOLATION 42

#define expect(condition) ((condition) ? (void)0 : violation(#condition, __FILE__, __LINE__))

/* port.c */
extern unsigned int allocations_until_failure; /* 0: never */
void violation(const char *text, const char *file, int line);
void seed(u64 value);
u64 below(u64 limit);

/* medium.c */
extern u8 *medium;
extern enum pvm_fence omitted_fence; /* PVM_FENCES: none */
extern u64 fences_passed[PVM_FENCES];
extern void (*before_fence)(void);
void medium_init(void);
/* An application's store, which is durable at once. */
void medium_store(void *to, u64 value);
/* No later fence covers what has been written so far. */
void medium_switch_thread(void);
/* Calls @inspect on about @images of the images that a power cut could now leave. */
void medium_cut(unsigned int images, void (*inspect)(void));
/* Calls @body, and then undoes all that it wrote. */
void medium_try(void (*body)(void));
/* How many words the innermost such call has changed. */
size_t medium_changes(void);

/* model.c */
#define GUIDS 3
#define REGIONS 2
#define REGION_PAGES (2 * PVM_CHUNK_PAGES + 8)

/* Of a page's bytes, the tests use the first word and the last. */
struct model_page {
	u64 allocated;
	u64 words[2];
};

struct model_region {
	u64 exists;
	u64 length;
	struct model_page pages[REGION_PAGES];
};

struct model_guid {
	u64 exists;
	u64 quota;
	u64 uid;
	struct model_region regions[REGIONS];
};

/* All that a user can see. It has no padding, so it can be compared as bytes. */
struct model {
	u64 storage_floor;
	struct model_guid guids[GUIDS];
};

extern const struct pvmem_zones no_limits;
const u8 *guid_of(unsigned int number);
u64 word_offset(u64 index, unsigned int word);
u64 *word_at(struct pvm_region *region, u64 index, unsigned int word);
/* Leaves quarantined gUIDs out, and returns the pages of the others. */
u64 observe(struct pvm_pool *pool, struct model *seen);
u64 pages_in_use(struct pvm_pool *pool);
unsigned int count_quarantined(const struct pvm_pool *pool);
/* Formats the medium, and fills it with gUIDs and regions that have extents of many sizes. */
void make_sample_pool(void);

/* workload.c: one random operation, with a power cut at each of its fences and at its end */
void workload_start(void);
void workload_step(void);
void workload_finish(void);
extern u64 images_checked;

/* swap.c and swap_audit.c */
struct pvm_swap;
void audit_swap(struct pvm_swap *swap);
void each_time_falls_between_its_buckets_edges(void);
void swap_keeps_every_page_and_leaks_nothing(void);

/* allocator.c, damage.c, fuzz.c, health.c */
void the_allocator_agrees_with_a_bitmap(void);
void one_damaged_record_costs_only_its_guid(void);
void neighbouring_heads_rarely_share_a_check(void);
void a_newer_or_resized_pool_is_refused(void);
void what_a_later_module_may_add_is_ignored(void);
void a_load_without_memory_fails_cleanly(void);
void full_tables_refuse_and_recover(void);
void a_power_cut_in_the_upgrade_from_version_1_loses_nothing(void);
void an_unsafe_shutdown_makes_each_region_suspect_until_it_is_trusted(void);
void a_bad_frame_is_never_touched_again_even_after_a_format(void);
void records_that_a_loaded_pool_loses_are_written_again(void);
int LLVMFuzzerTestOneInput(const u8 *input, size_t length);

#endif
