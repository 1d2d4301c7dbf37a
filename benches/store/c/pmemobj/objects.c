/* Edits of objects. It takes no lock, so it gives no isolation. */
#include "objects.h"
#include "pool.h"

static PMEMoid *objects;
static char *ranges;

static inline void *object(uint64_t index) {
    return is_ranges ? ranges + index * shape.size : pmemobj_direct(objects[index]);
}

static const void *object_to_read(uint64_t index) {
    return object(index);
}

static void allocate_some(uint64_t first, uint64_t class) {
    TX_BEGIN(pool) {
        for (uint64_t i = first; i < first + 1000 && i < shape.count; i++)
            objects[i] = pmemobj_tx_xalloc(shape.size, 0, POBJ_XALLOC_ZERO | class);
    }
    TX_COMMITTED
}

void set_up(void) {
    plan();
    size_t bytes = shape.count * shape.size;
    char *root = create_pool(room_for(shape.count, shape.size), is_ranges ? bytes + 64 : 8);
    /* A range that straddled two lines would double the flushes. */
    ranges = root + -(uintptr_t)root % 64;
    objects = calloc(shape.count, sizeof *objects);
    for (uint64_t first = 0, class = exact_class(shape.size); !is_ranges && first < shape.count;
         first += 1000)
        allocate_some(first, class);
}

static uint64_t edit(uint64_t op) {
    volatile uint64_t sum = 0;
    TX_BEGIN(pool) {
        for (uint64_t i = 0; i < shape.batch; i++) {
            void *words = object(chosen(op, i));
            pmemobj_tx_add_range_direct(words, shape.size);
            sum += bump(words, op);
        }
    }
    TX_COMMITTED
    return sum;
}

static void prefetch(uint64_t op) {
    for (uint64_t i = 0; i < shape.batch; i++)
        __builtin_prefetch(object(chosen(op, i)), 1);
}

static uint64_t prefetch_and_edit(uint64_t op) {
    prefetch(op);
    return edit(op);
}

static uint64_t overwrite(uint64_t op) {
    prefetch(op);
    TX_BEGIN(pool) {
        for (uint64_t i = 0; i < shape.batch; i++)
            TX_MEMCPY(object(chosen(op, i)), new_bytes(op), shape.size);
    }
    TX_COMMITTED
    return 0;
}

const struct verb verbs[] = {
    {"edit", edit},           {"undo", edit},     {"prefetch", prefetch_and_edit},
    {"overwrite", overwrite}, {"digest", digest}, {0}};
