#include <stdio.h>

#include "pool.h"

static int add_class(PMEMobjpool *pop, unsigned id, size_t size, size_t alignment) {
    struct pobj_alloc_class_desc class = {
        .unit_size = size,
        .alignment = alignment,
        .units_per_block = 4000,
        .header_type = POBJ_HEADER_NONE,
    };
    char query[64];
    snprintf(query, sizeof query, "heap.alloc_class.%u.desc", id);
    return pmemobj_ctl_set(pop, query, &class);
}

int obj_create(const char *path, size_t bytes, struct pool *pool) {
    int prefault = 1;
    if (pmemobj_ctl_set(NULL, "prefault.at_create", &prefault))
        return errno;
    PMEMobjpool *pop = pmemobj_create(path, "bench", bytes, 0600);
    if (!pop)
        return errno;
    pool->pop = pop;
    pool->root = pmemobj_direct(pmemobj_root(pop, sizeof(struct root)));
    if (!pool->root || add_class(pop, CLASS_SLOT, sizeof(struct slot), 64) ||
        add_class(pop, CLASS_VALUE, sizeof(struct value), 64) ||
        add_class(pop, CLASS_ENTRY, sizeof(struct entry), 0)) {
        int error = errno;
        pmemobj_close(pop);
        return error;
    }
    return 0;
}

void obj_close(const struct pool *pool) {
    pmemobj_close(pool->pop);
}

/* Gives the root a table of `len` null references. */
int obj_make_table(const struct pool *pool, uint64_t len) {
    TX_BEGIN(pool->pop) {
        TX_SET_DIRECT(pool->root, table, pmemobj_tx_zalloc(len * sizeof(PMEMoid), 0));
        TX_SET_DIRECT(pool->root, table_len, len);
    }
    TX_END
    return pmemobj_tx_errno();
}
