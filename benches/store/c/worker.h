/* What a side in C is told, and what it defines. worker.c serves its verbs. Any failure ends it. */
#ifndef BENCH_WORKER_H
#define BENCH_WORKER_H

#include <err.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

extern struct shape {
    const char *path, *style;
    bool direct;
    uint64_t count, size, batch;
} shape;

/* Makes the store. */
void set_up(void);

/* Each does the operation with this number, and returns a sum of what it read. A null name ends. */
extern const struct verb {
    const char *name;
    uint64_t (*run)(uint64_t op);
} verbs[];

/* The rest is the same as workload/data.rs. */

static inline uint64_t mix(uint64_t x) {
    x = (x + 1) * 0x9e3779b97f4a7c15u;
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93u;
    return x ^ (x >> 32);
}

static inline uint64_t pick(uint64_t draw, uint64_t count) {
    return ((mix(draw) >> 32) * count) >> 32;
}

static inline uint64_t sum_of(const void *words, size_t bytes) {
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes / 8; i++)
        sum += ((const uint64_t *)words)[i];
    return sum;
}

struct value {
    uint64_t words[16];
};

static inline void stamp(struct value *value, uint64_t op) {
    for (size_t i = 0; i < 16; i++)
        value->words[i] = op + i;
}

static inline const char *noise(size_t bytes) {
    uint64_t *words = malloc(bytes);
    for (size_t i = 0; i < bytes / 8; i++)
        words[i] = mix(mix(0) + i);
    return (const char *)words;
}

#endif
