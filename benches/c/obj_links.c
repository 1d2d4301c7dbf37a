/* libpmemobj: a table of references to objects that come and go. */
#include "pool.h"

static PMEMoid *link_at(const struct pool *pool, uint64_t index) {
    return (PMEMoid *)pmemobj_direct(pool->root->table) + index;
}

int obj_relink(const struct pool *pool, uint64_t index, uint64_t op) {
    TX_BEGIN(pool->pop) {
        PMEMoid *link = link_at(pool, index);
        PMEMoid old = *link;
        TX_ADD_DIRECT(link);
        *link = tx_new_value(op);
        pmemobj_tx_free(old);
    }
    TX_END
    return pmemobj_tx_errno();
}

int obj_link_blob(const struct pool *pool, uint64_t index, const void *bytes, size_t len) {
    TX_BEGIN(pool->pop) {
        PMEMoid *link = link_at(pool, index);
        TX_ADD_DIRECT(link);
        *link = pmemobj_tx_xalloc(len, 0, POBJ_XALLOC_NO_FLUSH);
        pmemobj_memcpy(pool->pop, pmemobj_direct(*link), bytes, len, PMEMOBJ_F_MEM_NODRAIN);
    }
    TX_END
    return pmemobj_tx_errno();
}

void obj_unlink(const struct pool *pool, uint64_t index) {
    pmemobj_free(link_at(pool, index));
}

const void *obj_linked(const struct pool *pool, uint64_t index) {
    return pmemobj_direct(*link_at(pool, index));
}
