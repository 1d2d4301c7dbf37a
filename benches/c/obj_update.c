/* libpmemobj: updates of 64-byte slots. It takes no lock, so it gives no isolation here. */
#include "pool.h"

/* Either an object for each slot, or null and one object that holds them all. */
struct slots {
    PMEMoid *objects;
    struct slot *array;
};

static inline struct slot *slot_at(const struct slots *slots, uint64_t index) {
    return slots->objects ? pmemobj_direct(slots->objects[index]) : &slots->array[index];
}

static int make_objects(const struct pool *pool, PMEMoid *objects, uint64_t count) {
    TX_BEGIN(pool->pop) {
        for (uint64_t i = 0; i < count; i++)
            objects[i] = pmemobj_tx_xalloc(sizeof(struct slot), 0,
                                           POBJ_XALLOC_ZERO | POBJ_CLASS_ID(CLASS_SLOT));
    }
    TX_END
    return pmemobj_tx_errno();
}

int obj_slots_make(const struct pool *pool, struct slots *slots, uint64_t count) {
    enum { BATCH = 1024 };
    if (slots->objects) {
        int error = 0;
        for (uint64_t i = 0; i < count && !error; i += BATCH)
            error = make_objects(pool, slots->objects + i, count - i < BATCH ? count - i : BATCH);
        return error;
    }
    if (pmemobj_zalloc(pool->pop, &pool->root->table, (count + 1) * sizeof(struct slot), 0))
        return errno;
    /* A slot that straddled two lines would double the flushes. */
    uintptr_t start = (uintptr_t)pmemobj_direct(pool->root->table);
    slots->array = (struct slot *)((start + 63) & ~(uintptr_t)63);
    return 0;
}

static int update(PMEMobjpool *pop, const struct slots *slots, const struct plan *plan,
                  uint64_t op) {
    for (uint64_t range = 0; range < plan->ranges; range++)
        __builtin_prefetch(slot_at(slots, plan_slot(plan, op, range)), 1);
    TX_BEGIN(pop) {
        for (uint64_t range = 0; range < plan->ranges; range++) {
            struct slot *slot = slot_at(slots, plan_slot(plan, op, range));
            TX_ADD_DIRECT(slot);
            stamp(slot->words, SLOT_WORDS, op);
        }
    }
    TX_END
    return pmemobj_tx_errno();
}

int obj_slots_update(const struct pool *pool, const struct slots *slots, const struct plan *plan) {
    int error = 0;
    for (uint64_t op = plan->first; op < plan->end && !error; op += plan->step)
        error = update(pool->pop, slots, plan, op);
    return error;
}

void obj_slots_read(const struct slots *slots, uint64_t index, struct slot *out) {
    *out = *slot_at(slots, index);
}
