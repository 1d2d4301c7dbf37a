/* A store, through the shared libpvmem. With one thread, no transaction has to run again. */
#include <pvmem.h>

#include "worker.h"

static pvmem *store;
static pvmem_tx *tx;

static inline void must(int code) {
    if (code != 0)
        errx(1, "libpvmem: %s", pvmem_errmsg());
}

static inline void begin(unsigned flags) {
    must(pvmem_begin(store, flags, &tx));
}

/* Returns its argument, for the caller to return. */
static inline uint64_t commit(uint64_t sum) {
    must(pvmem_commit(tx));
    return sum;
}

static inline const void *load(pvmem_ref object, size_t offset, size_t len) {
    const void *bytes;
    must(pvmem_load(tx, object, offset, len, &bytes));
    return bytes;
}

static inline void *edit(pvmem_ref object, size_t offset, size_t len) {
    void *bytes;
    must(pvmem_edit(tx, object, offset, len, &bytes));
    return bytes;
}

/* Makes the store, and returns a first object of this size. */
static inline pvmem_ref create_store(size_t bytes) {
    pvmem_stats stats = PVMEM_STATS_INIT;
    pvmem_ref first;
    must(pvmem_open(shape.path, NULL, &store));
    must(pvmem_stat(store, &stats));
    if ((stats.medium != PVMEM_MEDIUM_FILE) != shape.direct)
        errx(1, "%s got another medium than its peers", shape.path);
    begin(0);
    must(pvmem_alloc(tx, bytes, &first, NULL));
    return commit(first);
}

static uint64_t settle(uint64_t op) {
    must(pvmem_checkpoint(store));
    return op;
}
