/* A libpmemobj pool, tuned as pmemobj_ctl_get(3) describes. */
#include <libpmemobj.h>
#include <stdio.h>

#include "worker.h"

static PMEMobjpool *pool;

static inline void must(bool succeeded) {
    if (!succeeded)
        errx(1, "libpmemobj: %s", pmemobj_errormsg());
}

/* Ends a transaction that must commit. */
#define TX_COMMITTED                                                                               \
    TX_ONABORT {                                                                                   \
        must(false);                                                                               \
    }                                                                                              \
    TX_END

/* Makes a prefaulted pool of this size, and returns its root object. */
static inline void *create_pool(size_t bytes, size_t root_bytes) {
    int prefault = 1;
    must(!pmemobj_ctl_set(NULL, "prefault.at_create", &prefault));
    must((pool = pmemobj_create(shape.path, "bench", bytes, 0600)));
    return pmemobj_direct(pmemobj_root(pool, root_bytes));
}

/* A size for a pool that holds `count` objects of `size` bytes. */
static inline size_t room_for(size_t count, size_t size) {
    return count * size / 4 * 5 + (32 << 20);
}

/* The flags that allocate exactly `size` bytes, with no header, and aligned if they are lines. */
static inline uint64_t exact_class(size_t size) {
    struct pobj_alloc_class_desc class = {
        .unit_size = size,
        .alignment = size % 64 ? 0 : 64,
        .units_per_block = (size < 512 ? 4000 : 1000),
        .header_type = POBJ_HEADER_NONE,
    };
    must(!pmemobj_ctl_set(pool, "heap.alloc_class.new.desc", &class));
    return POBJ_CLASS_ID(class.class_id);
}

/* Allocates a stamped value, inside a transaction. */
static inline PMEMoid new_value(uint64_t class, uint64_t op) {
    PMEMoid oid = pmemobj_tx_xalloc(sizeof(struct value), 0, class);
    stamp(pmemobj_direct(oid), op);
    return oid;
}
