/* Edits of objects. */
#include "objects.h"
#include "store.h"

static pvmem_ref *objects;

/* Two arguments of a call: the reference and the offset. */
#define OBJECT(index) objects[is_ranges ? 0 : (index)], (is_ranges ? (index)*shape.size : 0)

static const void *object_to_read(uint64_t index) {
    static uint64_t copy[4096 / 8];
    begin(PVMEM_READ_ONLY);
    memcpy(copy, load(OBJECT(index), shape.size), shape.size);
    commit(0);
    return copy;
}

void set_up(void) {
    plan();
    objects = calloc(shape.count, sizeof *objects);
    objects[0] = create_store(is_ranges ? shape.count * shape.size : shape.size);
    for (uint64_t i = 1; !is_ranges && i < shape.count; commit(0)) {
        begin(0);
        do
            must(pvmem_alloc(tx, shape.size, &objects[i], NULL));
        while (++i < shape.count && i % 1000);
    }
}

static void begin_and_prefetch(uint64_t op) {
    begin(0);
    for (uint64_t i = 0; i < shape.batch && shape.batch > 1; i++)
        must(pvmem_prefetch(tx, OBJECT(chosen(op, i)), shape.size));
}

static uint64_t edit_and_commit(uint64_t op) {
    uint64_t sum = 0;
    for (uint64_t i = 0; i < shape.batch; i++)
        sum += bump(edit(OBJECT(chosen(op, i)), shape.size), op);
    return commit(sum);
}

static uint64_t plain(uint64_t op) {
    begin(0);
    return edit_and_commit(op);
}

static uint64_t undo(uint64_t op) {
    begin(PVMEM_UNDO);
    return edit_and_commit(op);
}

static uint64_t prefetch(uint64_t op) {
    begin_and_prefetch(op);
    return edit_and_commit(op);
}

static uint64_t overwrite(uint64_t op) {
    begin_and_prefetch(op);
    for (uint64_t i = 0; i < shape.batch; i++)
        must(pvmem_overwrite(tx, OBJECT(chosen(op, i)), new_bytes(op), shape.size));
    return commit(0);
}

const struct verb verbs[] = {{"edit", plain},
                             {"undo", undo},
                             {"prefetch", prefetch},
                             {"overwrite", overwrite},
                             {"settle", settle},
                             {"digest", digest},
                             {0}};
