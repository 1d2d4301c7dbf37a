/* The workloads' arithmetic. src/workload.rs has the same; the digests hold them together. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <stddef.h>
#include <stdint.h>

enum { SLOT_WORDS = 8, VALUE_WORDS = 16, MAX_RANGES = 16 };

struct slot {
    uint64_t words[SLOT_WORDS];
};

struct value {
    uint64_t words[VALUE_WORDS];
};

/* Transactions first, first + step, ... below end. Transaction `op` stays in part `op % parts`. */
struct plan {
    uint64_t first, end, step;
    uint64_t ranges, parts, slots_per_part;
};

static inline uint64_t mix(uint64_t x) {
    x = (x + 1) * 0x9e3779b97f4a7c15u;
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93u;
    return x ^ (x >> 32);
}

static inline uint64_t pick(uint64_t draw, uint64_t count) {
    return ((mix(draw) >> 32) * count) >> 32;
}

static inline uint64_t plan_slot(const struct plan *plan, uint64_t op, uint64_t range) {
    uint64_t part = op & (plan->parts - 1);
    return part * plan->slots_per_part + pick(op * MAX_RANGES + range, plan->slots_per_part);
}

static inline void stamp(uint64_t *words, size_t count, uint64_t op) {
    for (size_t i = 0; i < count; i++)
        words[i] = op + i;
}

static inline uint64_t value_sum(const struct value *value) {
    uint64_t sum = 0;
    for (size_t i = 0; i < VALUE_WORDS; i++)
        sum += value->words[i];
    return sum;
}

#endif
