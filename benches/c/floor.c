/* The least that a crash-safe, isolated update can do: a lock for each range, one checksummed
 * record in streaming stores, one fence, and write-back when the log is full.
 * It has no allocator and no recovery. */
#include <errno.h>
#include <libpmem.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

#ifdef __x86_64__
#include <nmmintrin.h>
#define crc_word _mm_crc32_u64
#else
#include <arm_acle.h>
#define crc_word __crc32cd
#endif

enum { LINE = 64, LOCKS = 1 << 16, LOG_BYTES = 4 << 20 };

struct floor {
    struct slot *slots;
    size_t mapped;
    char *log; /* Its first line holds the lap. */
    uint64_t used, lap, dirty_len;
    uint32_t dirty[LOG_BYTES / sizeof(struct slot)];
    atomic_uchar locks[LOCKS];
};

int floor_create(const char *path, uint64_t count, struct floor **out) {
    struct floor *floor = calloc(1, sizeof *floor);
    if (!floor)
        return errno;
    size_t bytes = count * sizeof(struct slot) + LOG_BYTES;
    floor->slots = pmem_map_file(path, bytes, PMEM_FILE_CREATE, 0600, &floor->mapped, NULL);
    if (!floor->slots) {
        free(floor);
        return errno;
    }
    pmem_memset_persist(floor->slots, 0, bytes);
    floor->log = (char *)(floor->slots + count);
    floor->used = LINE;
    *out = floor;
    return 0;
}

void floor_close(struct floor *floor) {
    pmem_unmap(floor->slots, floor->mapped);
    free(floor);
}

static void checkpoint(struct floor *floor) {
    for (uint64_t i = 0; i < floor->dirty_len; i++)
        pmem_flush(&floor->slots[floor->dirty[i]], sizeof(struct slot));
    pmem_drain();
    floor->lap++;
    pmem_memcpy_persist(floor->log, &floor->lap, sizeof floor->lap);
    floor->used = LINE;
    floor->dirty_len = 0;
}

static void update(struct floor *floor, const struct plan *plan, uint64_t op) {
    enum { ITEM_WORDS = 1 + SLOT_WORDS };
    _Alignas(LINE) uint64_t record[1 + MAX_RANGES * ITEM_WORDS + LINE / 8];
    size_t words = 1 + plan->ranges * ITEM_WORDS;
    size_t bytes = (words * 8 + LINE - 1) / LINE * LINE;
    if (floor->used + bytes > LOG_BYTES)
        checkpoint(floor);

    uint64_t crc = floor->lap;
    for (uint64_t *item = record + 1, range = 0; range < plan->ranges; range++) {
        item[0] = plan_slot(plan, op, range);
        __builtin_prefetch(&floor->slots[item[0]], 1);
        /* One thread runs, so it pays for the lock but never has to wait. */
        atomic_exchange_explicit(&floor->locks[item[0] % LOCKS], 1, memory_order_acquire);
        stamp(item + 1, SLOT_WORDS, op);
        for (int i = 0; i < ITEM_WORDS; i++)
            crc = crc_word(crc, *item++);
    }
    record[0] = crc << 32 | plan->ranges;
    pmem_memcpy(floor->log + floor->used, record, bytes,
                PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN);
    pmem_drain();
    floor->used += bytes;

    for (const uint64_t *item = record + 1; item < record + words; item += ITEM_WORDS) {
        memcpy(&floor->slots[item[0]], item + 1, sizeof(struct slot));
        floor->dirty[floor->dirty_len++] = item[0];
        atomic_store_explicit(&floor->locks[item[0] % LOCKS], 0, memory_order_release);
    }
}

void floor_update(struct floor *floor, const struct plan *plan) {
    for (uint64_t op = plan->first; op < plan->end; op += plan->step)
        update(floor, plan, op);
}

void floor_read(const struct floor *floor, uint64_t index, struct slot *out) {
    *out = floor->slots[index];
}
