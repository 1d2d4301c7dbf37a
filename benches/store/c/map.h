/* The verbs of sides/maps.rs. A side that includes this defines the functions below, each
 * of which is a transaction. */
#include "worker.h"

static void map_insert(uint64_t key, uint64_t op);
static void map_remove(uint64_t key);
/* A sum of the value, or 0 if there is none. */
static uint64_t map_lookup(uint64_t key);

enum { STRIDE = 611953 };

static uint64_t insert(uint64_t op) {
    map_insert(mix(op), op);
    return 0;
}

static uint64_t lookup(uint64_t op) {
    return map_lookup(mix(pick(op, shape.count)));
}

static uint64_t remove_one(uint64_t op) {
    map_remove(mix(op * STRIDE % shape.count));
    return 0;
}

static uint64_t digest(uint64_t op) {
    uint64_t sum = 0;
    for (op = 0; op < shape.count; op++)
        sum += mix(mix(op) ^ map_lookup(mix(op)));
    return sum;
}

/* clang-format off */
#define MAP_VERBS {"insert", insert}, {"lookup", lookup}, {"remove", remove_one}, {"digest", digest}
/* clang-format on */
