/* pvmem_run() and the typed helpers. */

#include "harness.h"

#include <pthread.h>

struct point {
    int32_t x, y;
};

struct shape {
    char tag;
    uint16_t sides;
    struct point corner;
    uint64_t counts[3];
    pvmem_ref next;
};

enum { SHAPE_V1 = 1 };

static int build(pvmem_tx *tx, void *unused) {
    pvmem_ref root = PVMEM_ROOT(tx, struct shape, "shape", SHAPE_V1), next;
    int index = 2;
    PVMEM_NEW(tx, struct shape, &next)->sides = 5;
    PVMEM_EDIT(tx, struct shape, root)->tag = 'r';
    PVMEM_SET(tx, struct shape, root, next, next);
    PVMEM_SET(tx, struct shape, root, corner, (struct point){3, -4});
    PVMEM_SET(tx, struct shape, root, counts[index], ++PVMEM_EDIT(tx, struct shape, root)->sides);
    *PVMEM_EDIT_FIELD(tx, struct shape, root, corner.y) -= 1;
    (*PVMEM_EDIT_FIELD(tx, struct shape, next, counts))[1] = 9;
    return unused != NULL;
}

static int inspect(pvmem_tx *tx, void *unused) {
    struct shape it =
        *PVMEM_LOAD(tx, struct shape, PVMEM_ROOT(tx, struct shape, "shape", SHAPE_V1));
    CHECK(it.tag == 'r' && it.sides == 1 && it.corner.x == 3 && it.corner.y == -5);
    CHECK(it.counts[0] == 0 && it.counts[1] == 0 && it.counts[2] == 1);
    CHECK(*PVMEM_LOAD_FIELD(tx, struct shape, it.next, sides) == 5);
    CHECK((*PVMEM_LOAD_FIELD(tx, struct shape, it.next, counts))[1] == 9);
    return unused != NULL;
}

TEST(helpers_allocate_read_and_edit_structs_and_their_fields) {
    FAILS(pvmem_run(store, PVMEM_READ_ONLY, inspect, NULL), PVMEM_ENOTFOUND, "no root");
    CHECK(pvmem_run(store, 0, build, "abort") == 1 && stats().unnamed_objects == 0);
    OK(pvmem_run(store, 0, build, NULL));
    reopen();
    OK(pvmem_run(store, PVMEM_READ_ONLY, inspect, NULL));
    FAILS(pvmem_run(store, PVMEM_READ_ONLY, build, NULL), PVMEM_EREADONLY, "");
    FAILS(pvmem_run(store, PVMEM_NO_CREATE, build, NULL), PVMEM_EINVAL, "flags");
}

static int put_and_load(pvmem_tx *tx, void *object) {
    pvmem_try(tx, pvmem_put(tx, "half", "done", 4));
    (void)PVMEM_LOAD(tx, struct shape, *(pvmem_ref *)object);
    CHECK(!"the helper returned");
    return 0;
}

TEST(a_helper_that_fails_leaves_the_function_and_commits_nothing) {
    pvmem_ref null = 0, small = new_object(8);
    FAILS(pvmem_run(store, 0, put_and_load, &null), PVMEM_EBADREF, "");
    FAILS(pvmem_run(store, 0, put_and_load, &small), PVMEM_ERANGE, "");
    CHECK(absent("half"));

    /* It takes the place that the last run had, and must not jump there. */
    pvmem_tx *tx = begin();
    GIVES_NULL(PVMEM_LOAD(tx, struct shape, small), PVMEM_ERANGE, "");
    GIVES_NULL(PVMEM_ROOT(tx, struct shape, "", SHAPE_V1), PVMEM_EINVAL, "");
    FAILS(PVMEM_SET(tx, struct shape, null, sides, 1), PVMEM_EBADREF, "");
    OK(pvmem_commit(tx));
    CHECK(stats().unnamed_objects == 1);
}

static int fail_the_outer(pvmem_tx *inner, void *outer) {
    CHECK(inner != outer);
    return pvmem_try(outer, 7);
}

static int run_a_snapshot(pvmem_tx *tx, void *unused) {
    pvmem_run(store, PVMEM_READ_ONLY, fail_the_outer, tx);
    return unused != NULL;
}

static ptrdiff_t use_a_helper(void *tx, void *buffer, size_t len) {
    pvmem_ref null = 0;
    GIVES_NULL(PVMEM_LOAD(tx, struct shape, null), PVMEM_EBUSY, "callback");
    FAILS(pvmem_run(store, PVMEM_READ_ONLY, put_and_load, &null), PVMEM_EREADONLY, "");
    memset(buffer, 'x', len);
    return (ptrdiff_t)len;
}

static int put_from_a_callback(pvmem_tx *tx, void *name) {
    return pvmem_put_with(tx, name, use_a_helper, tx, 2);
}

TEST(a_jump_ends_the_transactions_that_it_skips_and_never_leaves_a_callback) {
    pvmem_tx *older;
    OK(pvmem_begin(store, PVMEM_READ_ONLY, &older));
    CHECK(pvmem_run(store, 0, run_a_snapshot, NULL) == 7);
    OK(pvmem_commit(older));
    OK(pvmem_run(store, 0, put_from_a_callback, "filled"));
    reopen();
    CHECK(holds_text("filled", "xx"));
}

struct crossing {
    pvmem_ref from, to;
    int attempts, result;
};

static pthread_barrier_t both_hold_one;

static int cross(pvmem_tx *tx, void *context) {
    struct crossing *it = context;
    PVMEM_EDIT(tx, struct point, it->from)->x++;
    if (it->attempts++ == 0)
        pthread_barrier_wait(&both_hold_one);
    PVMEM_EDIT(tx, struct point, it->to)->y++;
    return 0;
}

static void *run_cross(void *it) {
    ((struct crossing *)it)->result = pvmem_run(store, 0, cross, it);
    return NULL;
}

static int pass_on_a_conflict(pvmem_tx *tx, void *attempts) {
    CHECK(tx && ++*(int *)attempts == 1);
    return PVMEM_ECONFLICT;
}

TEST(a_function_runs_again_after_its_own_conflict_and_no_other) {
    pvmem_ref one = new_object(4096), other = new_object(4096);
    struct crossing mine = {one, other, 0, -1}, theirs = {other, one, 0, -1};
    pthread_t thread;
    int attempts = 0;
    OK(pthread_barrier_init(&both_hold_one, NULL, 2));
    OK(pthread_create(&thread, NULL, run_cross, &theirs));
    run_cross(&mine);
    OK(pthread_join(thread, NULL));
    OK(pthread_barrier_destroy(&both_hold_one));
    CHECK(mine.result == 0 && theirs.result == 0 && mine.attempts + theirs.attempts > 2);
    CHECK(word_at(one, 0) == 0x100000001 && word_at(other, 0) == 0x100000001);
    CHECK(pvmem_run(store, 0, pass_on_a_conflict, &attempts) == PVMEM_ECONFLICT);
}
