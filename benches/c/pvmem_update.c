/* pVM from C: updates of 64-byte slots. This is a shared object of its own, so that it calls
 * libpvmem as an application would. Every `int` is 0 or a PVMEM_E* code. */
#include <pvmem.h>
#include <string.h>

#include "workload.h"

/* An object for each slot, or, if `ranges`, one that holds them all. */
struct slots {
    pvmem *store;
    pvmem_ref *objects;
    uint64_t ranges;
};

static inline pvmem_ref object_of(const struct slots *slots, uint64_t index) {
    return slots->objects[slots->ranges ? 0 : index];
}

static inline size_t offset_of(const struct slots *slots, uint64_t index) {
    return slots->ranges ? index * sizeof(struct slot) : 0;
}

static int end(pvmem_tx *tx, int error) {
    if (!error)
        return pvmem_commit(tx);
    pvmem_abort(tx);
    return error;
}

int slots_make(const char *path, struct slots *slots, uint64_t count) {
    enum { BATCH = 10000 };
    uint64_t objects = slots->ranges ? 1 : count;
    size_t len = count / objects * sizeof(struct slot);
    int error = pvmem_open(path, NULL, &slots->store);
    for (uint64_t i = 0; i < objects && !error;) {
        pvmem_tx *tx;
        void *zeroed;
        if ((error = pvmem_begin(slots->store, 0, &tx)))
            break;
        do
            error = pvmem_alloc(tx, len, &slots->objects[i], &zeroed);
        while (!error && ++i < objects && i % BATCH);
        error = end(tx, error);
    }
    pvmem_stats stats = PVMEM_STATS_INIT;
    if (error || (error = pvmem_stat(slots->store, &stats)))
        return error;
    return stats.medium == PVMEM_MEDIUM_DIRECT ? 0 : PVMEM_EUNSUPPORTED;
}

static int update(const struct slots *slots, const struct plan *plan, uint64_t op) {
    pvmem_tx *tx;
    int error = pvmem_begin(slots->store, 0, &tx);
    if (error)
        return error;
    for (uint64_t range = 0; range < plan->ranges && plan->ranges > 1 && !error; range++) {
        uint64_t index = plan_slot(plan, op, range);
        error = pvmem_prefetch(tx, object_of(slots, index), offset_of(slots, index),
                               sizeof(struct slot));
    }
    struct slot slot;
    stamp(slot.words, SLOT_WORDS, op);
    for (uint64_t range = 0; range < plan->ranges && !error; range++) {
        uint64_t index = plan_slot(plan, op, range);
        error = pvmem_overwrite(tx, object_of(slots, index), offset_of(slots, index), &slot,
                                sizeof slot);
    }
    return end(tx, error);
}

int slots_update(const struct slots *slots, const struct plan *plan) {
    int error = 0;
    for (uint64_t op = plan->first; op < plan->end && !error; op += plan->step)
        error = update(slots, plan, op);
    return error;
}

int slots_read(const struct slots *slots, uint64_t index, struct slot *out) {
    pvmem_tx *tx;
    const void *slot;
    int error = pvmem_begin(slots->store, PVMEM_READ_ONLY, &tx);
    if (error)
        return error;
    error = pvmem_load(tx, object_of(slots, index), offset_of(slots, index), sizeof *out, &slot);
    if (!error)
        memcpy(out, slot, sizeof *out);
    return end(tx, error);
}
