/* The table of references of sides/links.rs. */
#include "pool.h"

static PMEMoid *links;
static uint64_t values;
static const char *source;

void set_up(void) {
    links = create_pool(shape.size, shape.count * sizeof *links);
    values = exact_class(sizeof(struct value));
    source = noise(8 << 20);
}

static uint64_t relink(uint64_t op) {
    TX_BEGIN(pool) {
        PMEMoid *link = &links[op < shape.count ? op : pick(op, shape.count)], old = *link;
        TX_ADD_DIRECT(link);
        *link = new_value(values, op);
        pmemobj_tx_free(old);
    }
    TX_COMMITTED
    return 0;
}

static uint64_t link_blob(uint64_t op) {
    TX_BEGIN(pool) {
        PMEMoid *link = &links[op >> 32];
        TX_ADD_DIRECT(link);
        *link = pmemobj_tx_xalloc((uint32_t)op, 0, POBJ_XALLOC_NO_FLUSH);
        pmemobj_memcpy(pool, pmemobj_direct(*link), source + (op >> 32), (uint32_t)op,
                       PMEMOBJ_F_MEM_NODRAIN);
    }
    TX_END
    must(!pmemobj_tx_errno() || pmemobj_tx_errno() == ENOMEM);
    return !pmemobj_tx_errno();
}

static uint64_t unlink_blob(uint64_t op) {
    pmemobj_free(&links[op >> 32]);
    return 0;
}

static uint64_t holds(uint64_t op) {
    return !memcmp(pmemobj_direct(links[op >> 32]), source + (op >> 32), (uint32_t)op);
}

static uint64_t digest(uint64_t op) {
    uint64_t sum = 0;
    for (op = 0; op < shape.count; op++)
        sum += mix(mix(op) ^ sum_of(pmemobj_direct(links[op]), sizeof(struct value)));
    return sum;
}

const struct verb verbs[] = {{"relink", relink}, {"link", link_blob}, {"unlink", unlink_blob},
                             {"holds", holds},   {"digest", digest},  {0}};
