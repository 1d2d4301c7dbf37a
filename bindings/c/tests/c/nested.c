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
    OK(pvmem_atomic_begin(tx));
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
    OK(pvmem_atomic_begin(tx));
    OK(pvmem_free(tx, large));
    OK(pvmem_atomic_begin(tx));
    OK(pvmem_put(tx, "kept", "x", 1));
    OK(pvmem_commit(tx));
    tx = begin();
    OK(pvmem_atomic_begin(tx));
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

    OK(pvmem_atomic_begin(tx));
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

static int put_and_leave_open(pvmem_tx *tx, void *result) {
    OK(pvmem_put(tx, "function", "x", 1));
    OK(pvmem_atomic_begin(tx));
    OK(pvmem_put(tx, "left open", "x", 1));
    return *(int *)result;
}

TEST(what_a_function_leaves_open_ends_with_its_own_level) {
    for (int result = 1; result >= 0; result--) {
        pvmem_tx *tx = begin();
        CHECK(pvmem_atomic(tx, put_and_leave_open, &result) == result);
        FAILS(pvmem_atomic_end(tx, 1), PVMEM_EINVAL, "no nested transaction");
        OK(pvmem_commit(tx));
        CHECK(absent("function") == result && absent("left open") == result);
    }
}

static int end_too_many(pvmem_tx *tx, void *unused) {
    (void)unused;
    OK(pvmem_put(tx, "function", "x", 1));
    FAILS(pvmem_atomic_end(tx, 0), PVMEM_EINVAL, "a function's");
    return 1;
}

TEST(a_function_cannot_end_its_own_level_or_one_around_it) {
    uint64_t level;
    pvmem_tx *tx = begin();
    OK(pvmem_atomic_begin(tx));
    OK(pvmem_put(tx, "outer", "x", 1));
    CHECK(pvmem_atomic(tx, end_too_many, NULL) == 1);
    OK(pvmem_atomic_enter(tx, NULL, &level));
    OK(pvmem_atomic_leave(tx, level, 0));
    FAILS(pvmem_atomic_leave(tx, level, 1), PVMEM_EINVAL, "already ended");
    OK(pvmem_atomic_end(tx, 0));
    OK(pvmem_commit(tx));
    CHECK(holds_text("outer", "x") && absent("function"));
}

static int put_and_fail_in_the_other(pvmem_tx *tx, void *other) {
    OK(pvmem_put(tx, "skipped", "x", 1));
    PVMEM_LOAD((pvmem_tx *)other, uint64_t, 0);
    fail(__FILE__, __LINE__, "the helper returned");
}

static int nest_in_the_other(pvmem_tx *tx, void *other) {
    pvmem_atomic(other, put_and_fail_in_the_other, tx);
    fail(__FILE__, __LINE__, "the jump went to the wrong function");
}

TEST(a_jump_undoes_the_level_of_another_transaction_that_it_skips) {
    pvmem_tx *tx = begin();
    OK(pvmem_atomic_begin(tx));
    OK(pvmem_put(tx, "before", "x", 1));
    FAILS(pvmem_run(store, PVMEM_READ_ONLY, nest_in_the_other, tx), PVMEM_EBADREF, "null");
    CHECK(!pvmem_run_escape(tx));
    OK(pvmem_atomic_end(tx, 0));
    FAILS(pvmem_atomic_end(tx, 0), PVMEM_EINVAL, "no nested transaction");
    OK(pvmem_commit(tx));
    CHECK(holds_text("before", "x") && absent("skipped"));
}

struct entered {
    pvmem_tx *tx;
    uint64_t level;
};

static void leave_in_child(void *context) {
    struct entered *entered = context;
    CHECK(pvmem_atomic_leave(entered->tx, entered->level, 0) == PVMEM_EFORKED);
    CHECK(!pvmem_run_escape(entered->tx));
}

TEST(no_jump_goes_to_a_function_that_has_returned_in_a_forked_child) {
    struct entered entered = {begin(), 0};
    OK(pvmem_atomic_enter(entered.tx, &entered, &entered.level));
    CHECK(pvmem_run_escape(entered.tx) == &entered);
    in_child(leave_in_child, &entered);
    OK(pvmem_commit(entered.tx));
}

static char first_key(pvmem_cursor *cursor) {
    pvmem_pair pair;
    return pvmem_cursor_first(cursor, &pair) == 0 ? *(const char *)pair.key : 0;
}

TEST(undoing_a_rename_moves_only_what_belongs_to_that_table) {
    pvmem_cursor *replaced, *renamed, *later;
    pvmem_tx *tx = begin();
    OK(pvmem_table_use_types(tx, "u", "str", "bytes"));
    OK(pvmem_table_put(tx, "t", "t", 1, "", 0));
    OK(pvmem_table_put(tx, "u", "u", 1, "", 0));
    OK(pvmem_cursor_open(tx, "t", &renamed));
    OK(pvmem_cursor_open(tx, "u", &replaced));

    OK(pvmem_atomic_begin(tx));
    OK(pvmem_table_drop(tx, "u"));
    OK(pvmem_atomic_begin(tx));
    OK(pvmem_table_rename(tx, "t", "u"));
    OK(pvmem_table_rename(tx, "u", "u"));
    OK(pvmem_atomic_end(tx, 0));
    OK(pvmem_cursor_open(tx, "u", &later));
    OK(pvmem_table_rename(tx, "u", "v"));
    OK(pvmem_atomic_end(tx, 1));

    CHECK(first_key(renamed) == 't' && first_key(later) == 't' && first_key(replaced) == 'u');
    OK(pvmem_table_put(tx, "u", "w", 1, "", 0));
    OK(pvmem_commit(tx));
}
