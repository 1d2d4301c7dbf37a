/* The work of sides/objects.rs. A side that includes this defines the one function below. */
#include "worker.h"

static const void *object_to_read(uint64_t index);

static bool is_ranges;
static uint64_t groups;
static const char *source;

static void plan(void) {
    is_ranges = !strcmp(shape.style, "ranges");
    groups = shape.count / shape.batch;
    source = noise(512 + shape.size);
}

/* The index of a transaction's object number `i`. */
static inline uint64_t chosen(uint64_t op, uint64_t i) {
    return pick(16 * op + i, groups) * shape.batch + i;
}

/* What `overwrite` stores. */
static inline const void *new_bytes(uint64_t op) {
    return source + 8 * (op % 64);
}

/* Adds `op` to each word, and returns the sum of the old ones. */
static inline uint64_t bump(uint64_t *words, uint64_t op) {
    uint64_t sum = 0;
    for (size_t i = 0, count = shape.size / 8; i < count; i++) {
        sum += words[i];
        words[i] += op;
    }
    return sum;
}

static uint64_t digest(uint64_t op) {
    uint64_t sum = 0;
    for (op = 0; op < shape.count; op++)
        sum += mix(mix(op) ^ sum_of(object_to_read(op), shape.size));
    return sum;
}
