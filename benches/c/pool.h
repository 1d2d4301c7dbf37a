/* A libpmemobj pool, tuned as pmemobj_ctl_get(3) describes.
 * Every `int` in the obj_* files is 0 or an errno. */
#ifndef BENCH_POOL_H
#define BENCH_POOL_H

#include <errno.h>
#include <libpmemobj.h>

#include "workload.h"

/* Allocation classes that fit their objects exactly, with no header. */
enum { CLASS_SLOT = 128, CLASS_VALUE, CLASS_ENTRY };

struct entry {
    uint64_t key;
    PMEMoid next;
    struct value value;
};

/* The pool's root object. Each workload uses the fields that it needs. */
struct root {
    PMEMrwlock lock;
    PMEMoid table;
    uint64_t table_len;
};

struct pool {
    PMEMobjpool *pop;
    struct root *root;
};

int obj_create(const char *path, size_t bytes, struct pool *pool);
void obj_close(const struct pool *pool);
int obj_make_table(const struct pool *pool, uint64_t len);

/* Allocates a stamped value inside a transaction. */
static inline PMEMoid tx_new_value(uint64_t op) {
    PMEMoid oid = pmemobj_tx_xalloc(sizeof(struct value), 0, POBJ_CLASS_ID(CLASS_VALUE));
    struct value *value = pmemobj_direct(oid);
    stamp(value->words, VALUE_WORDS, op);
    return oid;
}

#endif
