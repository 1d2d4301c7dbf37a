/* Nested transactions. */

#include "harness.h"

static int add_one(pvmem_tx *tx, void *counter) {
    *PVMEM_EDIT(tx, uint64_t, *(pvmem_ref *)counter) += 1;
    return 0;
}

static int add_and_fail(pvmem_tx *tx, void *counter) {
    pvmem_ref made;
    OK(pvmem_atomic(tx, add_one, counter));
    PVMEM_NEW(tx, uint64_t, &made);
    OK(pvmem_put(tx, "inner", "x", 1));
    OK(pvmem_free(tx, *(pvmem_ref *)counter));
    add_one(tx, counter);
    fail(__FILE__, __LINE__, "the helper returned");
}

static int go_on(pvmem_tx *tx, void *counter) {
    pvmem_tx *snapshot;
    add_one(tx, counter);
    OK(pvmem_begin(store, PVMEM_READ_ONLY, &snapshot));
    FAILS(pvmem_atomic(tx, add_and_fail, counter), PVMEM_EBADREF, "freed");
    /* The jump has passed no function that owns it. */
    OK(pvmem_commit(snapshot));
    return pvmem_atomic(tx, add_one, counter);
}

static int fail_after_it(pvmem_tx *tx, void *counter) {
    OK(pvmem_atomic_begin(tx, NULL));
    CHECK(!PVMEM_LOAD(tx, uint64_t, 0));
    OK(pvmem_atomic_end(tx, 1));
    OK(pvmem_atomic(tx, add_one, counter));
    PVMEM_LOAD(tx, uint64_t, 0);
    fail(__FILE__, __LINE__, "the helper returned");
}

TEST(a_nested_function_that_fails_is_undone_and_the_outer_one_goes_on) {
    pvmem_ref counter = new_object(8);
    OK(pvmem_run(store, 0, go_on, &counter));
    FAILS(pvmem_run(store, 0, fail_after_it, &counter), PVMEM_EBADREF, "null");
    CHECK(word_at(counter, 0) == 2 && absent("inner") && stats().unnamed_objects == 1);
}

TEST(a_commit_keeps_the_open_ones_and_an_end_needs_a_begin) {
    pvmem_ref large;
    void *data;
    pvmem_tx *tx = begin();
    FAILS(pvmem_atomic_end(tx, 0), PVMEM_EINVAL, "no nested transaction");
    OK(pvmem_alloc(tx, 100000, &large, &data));
    OK(pvmem_atomic_begin(tx, NULL));
    OK(pvmem_free(tx, large));
    OK(pvmem_atomic_begin(tx, NULL));
    OK(pvmem_put(tx, "kept", "x", 1));
    OK(pvmem_commit(tx));
    tx = begin();
    OK(pvmem_atomic_begin(tx, NULL));
    OK(pvmem_put(tx, "kept", "y", 1));
    pvmem_abort(tx);
    tx = begin();
    FAILS(pvmem_atomic_end(tx, 1), PVMEM_EINVAL, "no nested transaction");
    OK(pvmem_commit(tx));
    CHECK(holds_text("kept", "x") && stats().unnamed_objects == 0);
}

TEST(cursors_and_working_copies_follow_an_undo) {
    pvmem_cursor *cursor;
    pvmem_pair pair;
    pvmem_tx *tx;
    char *copy;
    put("a", "old");
    CHECK((copy = nvread(store, "a", NULL)));
    tx = begin();
    OK(pvmem_table_put(tx, "t", "1", 1, "", 0));
    OK(pvmem_table_put(tx, "t", "3", 1, "", 0));
    OK(pvmem_cursor_open(tx, "t", &cursor));

    OK(pvmem_atomic_begin(tx, NULL));
    OK(pvmem_table_put(tx, "t", "2", 1, "", 0));
    OK(pvmem_table_rename(tx, "t", "u"));
    OK(pvmem_cursor_first(cursor, &pair));
    memcpy(copy, "new", 3);
    OK(nvcommit(store, copy));
    OK(pvmem_atomic_end(tx, 1));

    OK(pvmem_cursor_next(cursor, &pair));
    CHECK(pair.key_len == 1 && *(const char *)pair.key == '3');
    OK(pvmem_commit(tx));
    CHECK(holds_text("a", "old"));
    OK(nvcommit(store, copy));
    CHECK(holds_text("a", "new"));
}
