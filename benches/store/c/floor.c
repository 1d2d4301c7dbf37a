/* The least that a crash-safe, isolated edit can do: a lock for each object, one checksummed record
 * in streaming stores, one fence, and write-back when the log is full. It always prefetches, and
 * has no allocator and no recovery. */
#include <libpmem.h>
#include <stdatomic.h>

#include "objects.h"

#ifdef __x86_64__
#pragma GCC target("sse4.2")
#include <nmmintrin.h>
#define crc_word _mm_crc32_u64
#else
#pragma GCC target("+crc")
#include <arm_acle.h>
#define crc_word __crc32cd
#endif

enum { LINE = 64, LOCKS = 1 << 16, LOG_BYTES = 4 << 20, MOST_WORDS = 16 * (1 + 4096 / 8) };

/* The log's first line holds its generation, and the objects follow the log. */
static char *log_start;
static uint64_t used = LINE, generation, dirty_len;
static uint32_t dirty[LOG_BYTES / 16];
static atomic_uchar locks[LOCKS];

static inline void *object(uint64_t index) {
    return log_start + LOG_BYTES + index * shape.size;
}

static const void *object_to_read(uint64_t index) {
    return object(index);
}

void set_up(void) {
    size_t bytes = LOG_BYTES + shape.count * shape.size;
    if (!(log_start = pmem_map_file(shape.path, bytes, PMEM_FILE_CREATE, 0600, NULL, NULL)))
        err(1, "%s", shape.path);
    pmem_memset_persist(log_start, 0, bytes);
    plan();
}

static uint64_t checkpoint(uint64_t op) {
    for (op = 0; op < dirty_len; op++)
        pmem_flush(object(dirty[op]), shape.size);
    pmem_drain();
    generation++;
    pmem_memcpy_persist(log_start, &generation, sizeof generation);
    used = LINE;
    return dirty_len = 0;
}

static inline uint64_t commit(uint64_t op, bool reads) {
    _Alignas(LINE) uint64_t record[1 + MOST_WORDS + LINE / 8];
    size_t item_words = 1 + shape.size / 8, words = 1 + shape.batch * item_words;
    size_t bytes = (words * 8 + LINE - 1) / LINE * LINE;
    if (used + bytes > LOG_BYTES)
        checkpoint(0);

    uint64_t sum = 0, crc[3] = {generation};
    for (uint64_t i = 0; i < shape.batch; i++)
        __builtin_prefetch(object(record[1 + i * item_words] = chosen(op, i)), 1);
    for (uint64_t *item = record + 1; item < record + words; item += item_words) {
        /* One thread runs, so it pays for the lock but never has to wait. */
        atomic_exchange_explicit(&locks[item[0] % LOCKS], 1, memory_order_acquire);
        memcpy(item + 1, reads ? object(item[0]) : new_bytes(op), shape.size);
        sum += reads ? bump(item + 1, op) : 0;
    }
    /* Three sums at once hide the instruction's latency. */
    record[words] = record[words + 1] = 0;
    for (size_t i = 1; i < words; i += 3)
        for (int j = 0; j < 3; j++)
            crc[j] = crc_word(crc[j], record[i + j]);
    record[0] = (uint64_t)crc_word(crc[0], crc[1] << 32 | crc[2]) << 32 | shape.batch;
    pmem_memcpy(log_start + used, record, bytes, PMEM_F_MEM_NONTEMPORAL);
    used += bytes;

    for (const uint64_t *item = record + 1; item < record + words; item += item_words) {
        memcpy(object(item[0]), item + 1, shape.size);
        dirty[dirty_len++] = item[0];
        atomic_store_explicit(&locks[item[0] % LOCKS], 0, memory_order_release);
    }
    return sum;
}

static uint64_t edit(uint64_t op) {
    return commit(op, true);
}

static uint64_t overwrite(uint64_t op) {
    return commit(op, false);
}

const struct verb verbs[] = {{"edit", edit},
                             {"prefetch", edit},
                             {"undo", edit},
                             {"overwrite", overwrite},
                             {"settle", checkpoint},
                             {"digest", digest},
                             {0}};
