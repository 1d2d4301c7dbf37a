/* SPDX-License-Identifier: GPL-2.0 */
/*
 * pvmem-read-pool recovers a pool in memory with the module's own core, and says what it holds.
 * `pvmemctl rescue` runs it, with the pool as standard input, open only for reading.
 *
 * Standard output is a struct summary. If the pool is ready there follow each gUID's
 * pvmem_guid_info with its regions' pvmem_region_infos, then the regions' spans, and
 * last a span of no length.
 */
#ifndef READER_H
#define READER_H

#include "pool.h"

/* The only argument. It changes whenever the output does. */
#define PROTOCOL "1"

#define SUMMARY_RUNNING 1 /* the last binding has not ended, or ended in a crash */
#define SUMMARY_REUSED 2 /* something else has written to the second page */

struct summary {
	u32 state; /* PVMEM_STATE_*; WRONG_SIZE if the image ends within the metadata */
	u32 flags;
	u64 size; /* of the pool */
	u64 present; /* how much of that the image has */
	u64 unreadable; /* bytes of the metadata, which were taken as zeros */
	u64 guids;
};

#define SPAN_LOST (~0ULL)

/* Bytes of a region that are no hole. */
struct span {
	u64 region; /* its pvmem_region_info.cursor */
	u64 offset;
	u64 length;
	u64 place; /* in the image, or SPAN_LOST if that is bad or cut off */
};

/* image.c. It fills in all of @summary but @guids. */
void load_image(struct pvm_pool *pool, struct summary *summary);

/* report.c */
void report(struct pvm_pool *pool, struct summary *summary);

#endif
