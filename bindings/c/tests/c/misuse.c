/* Each mistake is an error, and the store goes on. */

#include "harness.h"

#include <unistd.h>

#define NULL_IS(argument, call) FAILS(call, PVMEM_EINVAL, "`" argument "` is NULL")

static ptrdiff_t read_nothing(void *context, void *buffer, size_t len) {
    (void)context, (void)buffer, (void)len;
    return 0;
}

static void every_call_on_a_store_fails(pvmem *bad, int code, const char *words) {
    pvmem_stats counts = PVMEM_STATS_INIT;
    pvmem_tx *tx;
    FAILS(pvmem_begin(bad, 0, &tx), code, words);
    FAILS(pvmem_set_defaults(bad, 0), code, words);
    FAILS(pvmem_sync(bad), code, words);
    FAILS(pvmem_checkpoint(bad), code, words);
    FAILS(pvmem_stat(bad, &counts), code, words);
    FAILS(pvmem_check(bad, NULL, NULL), code, words);
    GIVES_NULL(nvmalloc(bad, "a", 1), code, words);
    GIVES_NULL(nvmalloc(bad, NULL, 1), code, words);
    GIVES_NULL(nvread(bad, "a", NULL), code, words);
    GIVES_NULL(nvfollow(bad, 1, NULL), code, words);
    GIVES_NULL(nvlink(bad, &counts), code, words);
    FAILS(nvcommit(bad, &counts), code, words);
    FAILS(nvcommit_range(bad, &counts, 0, 1), code, words);
    FAILS(nvrevert(bad, &counts), code, words);
    FAILS(nvrename(bad, &counts, "a"), code, words);
    FAILS(nvdelete(bad, &counts), code, words);
    FAILS(nvrelease(bad, &counts), code, words);
    FAILS(pvmem_close(bad), code, words);
}

static void every_call_on_a_transaction_fails(pvmem_tx *bad, int code, const char *words) {
    pvmem_metadata metadata = PVMEM_METADATA_INIT;
    pvmem_pinned *pinned;
    pvmem_ref object = 1;
    const void *in;
    void *out;
    size_t len;
    char name[8];
    FAILS(pvmem_put(bad, "a", "x", 1), code, words);
    FAILS(pvmem_put_stream(bad, "a", read_nothing, NULL, 0), code, words);
    FAILS(pvmem_append(bad, "a", "x", 1), code, words);
    FAILS(pvmem_write_at(bad, "a", 0, "x", 1), code, words);
    FAILS(pvmem_get(bad, "a", &in, &len), code, words);
    FAILS(pvmem_delete(bad, "a"), code, words);
    FAILS(pvmem_rename(bad, "a", "b"), code, words);
    FAILS(pvmem_rename_new(bad, "a", "b"), code, words);
    FAILS(pvmem_list(bad, "", "", name, sizeof name), code, words);
    FAILS(pvmem_get_metadata(bad, "a", &metadata), code, words);
    FAILS(pvmem_pin(bad, "a", &pinned, &in, &len), code, words);
    FAILS(pvmem_alloc(bad, 8, &object, &out), code, words);
    FAILS(pvmem_load(bad, object, 0, 1, &in), code, words);
    FAILS(pvmem_edit(bad, object, 0, 1, &out), code, words);
    FAILS(pvmem_free(bad, object), code, words);
    FAILS(pvmem_size_of(bad, object, &len), code, words);
    FAILS(pvmem_set_root(bad, "a", 0, object), code, words);
    FAILS(pvmem_get_root(bad, "a", 0, &object), code, words);
    FAILS(pvmem_delete_root(bad, "a"), code, words);
    FAILS(pvmem_list_roots(bad, "", "", name, sizeof name), code, words);
    FAILS(pvmem_commit(bad), code, words);
    NULL_IS("pinned", pvmem_unpin(NULL));
    pvmem_abort(bad);
    CHECK(bad ? last_error_is(code, words) : last_error_is(PVMEM_EINVAL, "pinned"));
}

TEST(a_null_argument_is_named_and_changes_nothing) {
    pvmem_metadata metadata = PVMEM_METADATA_INIT;
    pvmem_ref object = new_object(8);
    pvmem_pinned *pinned;
    pvmem *other;
    const void *in;
    void *out;
    size_t len;
    char name[8];
    put("a", "kept");
    every_call_on_a_store_fails(NULL, PVMEM_EINVAL, "`store` is NULL");
    every_call_on_a_transaction_fails(NULL, PVMEM_EINVAL, "`tx` is NULL");
    NULL_IS("path", pvmem_open(NULL, NULL, &other));
    NULL_IS("out", pvmem_open(other_path, NULL, NULL));
    NULL_IS("out", pvmem_begin(store, 0, NULL));
    NULL_IS("out", pvmem_stat(store, NULL));
    NULL_IS("object", nvcommit(store, NULL));
    NULL_IS("object", nvrelease(store, NULL));
    NULL_IS("name", nvrename(store, nvread(store, "a", NULL), NULL));
    GIVES_NULL(nvread(store, NULL, NULL), PVMEM_EINVAL, "`name` is NULL");

    pvmem_tx *tx = begin();
    NULL_IS("name", pvmem_put(tx, NULL, "x", 1));
    NULL_IS("data", pvmem_put(tx, "a", NULL, 1));
    NULL_IS("name", pvmem_put_stream(tx, NULL, read_nothing, NULL, 0));
    NULL_IS("reader", pvmem_put_stream(tx, "a", NULL, NULL, 0));
    NULL_IS("data", pvmem_append(tx, "a", NULL, 1));
    NULL_IS("data", pvmem_write_at(tx, "a", 0, NULL, 1));
    NULL_IS("name", pvmem_get(tx, NULL, &in, &len));
    NULL_IS("data", pvmem_get(tx, "a", NULL, &len));
    NULL_IS("len", pvmem_get(tx, "a", &in, NULL));
    NULL_IS("name", pvmem_delete(tx, NULL));
    NULL_IS("from", pvmem_rename(tx, NULL, "a"));
    NULL_IS("to", pvmem_rename_new(tx, "a", NULL));
    NULL_IS("prefix", pvmem_list(tx, NULL, "", name, sizeof name));
    NULL_IS("after", pvmem_list(tx, "", NULL, name, sizeof name));
    NULL_IS("name", pvmem_list_roots(tx, "", "", NULL, 8));
    NULL_IS("name", pvmem_get_metadata(tx, NULL, &metadata));
    NULL_IS("out", pvmem_get_metadata(tx, "a", NULL));
    NULL_IS("out", pvmem_pin(tx, "a", NULL, &in, &len));
    NULL_IS("data", pvmem_pin(tx, "a", &pinned, NULL, &len));
    NULL_IS("out", pvmem_alloc(tx, 8, NULL, &out));
    NULL_IS("data", pvmem_load(tx, object, 0, 8, NULL));
    NULL_IS("data", pvmem_edit(tx, object, 0, 8, NULL));
    NULL_IS("len", pvmem_size_of(tx, object, NULL));
    NULL_IS("name", pvmem_set_root(tx, NULL, 0, object));
    NULL_IS("out", pvmem_get_root(tx, "a", 0, NULL));
    OK(pvmem_commit(tx));
    CHECK(holds_text("a", "kept") && stats().unnamed_objects == 1 && access(other_path, F_OK) != 0);
}

TEST(a_null_stale_or_foreign_reference_is_refused) {
    pvmem_ref live = new_object(64), stale = new_object(64), foreign, just_freed = new_object(64);
    pvmem *other;
    pvmem_tx *tx, *elsewhere;
    const void *in;
    void *out;
    size_t len;
    OK(pvmem_open(other_path, NULL, &other));
    OK(pvmem_begin(other, 0, &elsewhere));
    /* Its size differs from all here, so its generation alone is not what gives it away. */
    for (int i = 0; i < 8; i++)
        OK(pvmem_alloc(elsewhere, 1000, &foreign, NULL));
    tx = begin();
    OK(pvmem_free(tx, stale));
    OK(pvmem_commit(tx));
    OK(pvmem_commit(elsewhere));
    OK(pvmem_close(other));
    OK(pvmem_checkpoint(store));
    new_object(64);

    tx = begin();
    OK(pvmem_free(tx, just_freed));
    pvmem_ref bad[] = {0, stale, foreign, just_freed, live + 1, UINT64_MAX};
    for (int i = 0; i < 6; i++) {
        FAILS(pvmem_load(tx, bad[i], 0, 8, &in), PVMEM_EBADREF, "reference");
        FAILS(pvmem_edit(tx, bad[i], 0, 8, &out), PVMEM_EBADREF, "reference");
        FAILS(pvmem_size_of(tx, bad[i], &len), PVMEM_EBADREF, "reference");
        FAILS(pvmem_set_root(tx, "a", 0, bad[i]), PVMEM_EBADREF, "reference");
        FAILS(pvmem_free(tx, bad[i]), PVMEM_EBADREF, "reference");
        GIVES_NULL(nvfollow(store, bad[i], NULL), PVMEM_EBADREF, "reference");
    }
    OK(pvmem_commit(tx));
    CHECK(stats().unnamed_objects == 2);
}

TEST(a_range_past_the_end_or_a_huge_size_is_refused) {
    const size_t ranges[][2] = {{0, 61}, {60, 1}, {61, 0}, {8, SIZE_MAX}, {SIZE_MAX, 8}};
    pvmem_ref object = new_object(60), huge;
    const void *in;
    void *out;
    pvmem_tx *tx = begin();
    for (int i = 0; i < 5; i++) {
        FAILS(pvmem_load(tx, object, ranges[i][0], ranges[i][1], &in), PVMEM_ERANGE, "");
        FAILS(pvmem_edit(tx, object, ranges[i][0], ranges[i][1], &out), PVMEM_ERANGE, "");
    }
    OK(pvmem_edit(tx, object, 60, 0, &out));
    FAILS(pvmem_alloc(tx, SIZE_MAX, &huge, &out), PVMEM_ETOOLARGE, "");
    FAILS(pvmem_put(tx, "a", "x", SIZE_MAX), PVMEM_ETOOLARGE, "too large");
    GIVES_NULL(nvmalloc(store, "a", SIZE_MAX), PVMEM_ETOOLARGE, "too large");
    OK(pvmem_commit(tx));
}

TEST(a_nested_transaction_is_refused_and_the_outer_goes_on) {
    pvmem_stats counts = PVMEM_STATS_INIT;
    pvmem_tx *tx = begin();
    OK(pvmem_put(tx, "a", "outer", 5));
    FAILS(pvmem_begin(store, 0, &tx), PVMEM_ENESTED, "transaction");
    OK(pvmem_checkpoint(store));
    OK(pvmem_stat(store, &counts));
    CHECK(counts.named_objects == 0);
    OK(pvmem_check(store, NULL, NULL));
    OK(pvmem_commit(tx));
    CHECK(holds_text("a", "outer"));
}

TEST(a_thread_has_snapshots_beside_its_write_and_working_copies_join_the_write) {
    pvmem_tx *first, *second;
    const void *data;
    size_t len;
    put("a", "old");
    OK(pvmem_begin(store, PVMEM_READ_ONLY, &first));
    pvmem_tx *tx = begin();
    memcpy(nvread(store, "a", NULL), "new", 3);
    OK(nvcommit(store, nvread(store, "a", NULL)));
    OK(pvmem_begin(store, PVMEM_READ_ONLY, &second));
    OK(pvmem_commit(tx));
    OK(nvrevert(store, nvread(store, "a", NULL)));
    CHECK(holds_text("a", "new") && memcmp(nvread(store, "a", NULL), "new", 3) == 0);
    OK(pvmem_get(first, "a", &data, &len) || memcmp(data, "old", 3) || pvmem_commit(first));
    OK(pvmem_get(second, "a", &data, &len) || memcmp(data, "old", 3) || pvmem_commit(second));
}

TEST(an_ended_transaction_is_refused_even_once_another_has_begun) {
    pvmem_tx *committed = begin();
    OK(pvmem_commit(committed));
    pvmem_tx *aborted = begin();
    pvmem_abort(aborted);
    every_call_on_a_transaction_fails(aborted, PVMEM_EHANDLE, "already ended");
    pvmem_tx *tx = begin();
    OK(pvmem_put(tx, "a", "kept", 4));
    every_call_on_a_transaction_fails(committed, PVMEM_EHANDLE, "already ended");
    OK(pvmem_commit(tx));
    CHECK(holds_text("a", "kept"));
}

TEST(a_closed_store_is_refused_even_once_another_is_open) {
    pvmem *closed = store;
    reopen();
    every_call_on_a_store_fails(closed, PVMEM_EHANDLE, "closed");
    every_call_on_a_store_fails((pvmem *)path, PVMEM_EHANDLE, "not a store");
}

static void *use_from_another_thread(void *tx) {
    CHECK(pvmem_errcode() == 0 && strcmp(pvmem_errmsg(), "") == 0);
    every_call_on_a_transaction_fails(tx, PVMEM_ETHREAD, "thread");
    FAILS(pvmem_close(store), PVMEM_EBUSY, "transaction");
    return NULL;
}

TEST(an_open_transaction_stays_on_its_thread_and_keeps_its_store_open) {
    pvmem_tx *tx = begin();
    OK(pvmem_put(tx, "a", "kept", 4));
    FAILS(pvmem_close(store), PVMEM_EBUSY, "transaction");
    FAILS(pvmem_delete(tx, "mine"), PVMEM_ENOTFOUND, "mine");
    in_thread(use_from_another_thread, tx);
    CHECK(last_error_is(PVMEM_ENOTFOUND, "mine"));
    OK(pvmem_commit(tx));
    CHECK(holds_text("a", "kept"));
}

static ptrdiff_t reenter(void *tx, void *buffer, size_t len) {
    every_call_on_a_transaction_fails(tx, PVMEM_EBUSY, "callback");
    GIVES_NULL(nvread(store, "a", NULL), PVMEM_EBUSY, "callback");
    FAILS(pvmem_close(store), PVMEM_EBUSY, "in progress");
    return read_nothing(NULL, buffer, len);
}

TEST(a_callback_cannot_use_the_transaction_that_called_it) {
    pvmem_tx *tx = begin();
    OK(pvmem_put_stream(tx, "a", reenter, tx, 0));
    OK(pvmem_commit(tx));
    CHECK(holds_text("a", ""));
}

static pvmem_pinned *parents_pin;

static void use_after_fork(void *tx) {
    every_call_on_a_store_fails(store, PVMEM_EFORKED, "fork");
    if (tx)
        every_call_on_a_transaction_fails(tx, PVMEM_EFORKED, "fork");
    FAILS(pvmem_unpin(parents_pin), PVMEM_EFORKED, "fork");
    FAILS(pvmem_open(path, NULL, &store), PVMEM_EINUSE, "");
    OK(pvmem_open(other_path, NULL, &store));
    put("child", "its own");
    OK(pvmem_close(store));
}

TEST(a_forked_child_cannot_use_its_parents_handles_but_can_open_its_own) {
    const void *data;
    size_t len;
    put("a", "before");
    pvmem_tx *tx = begin();
    OK(pvmem_pin(tx, "a", &parents_pin, &data, &len));
    OK(pvmem_put(tx, "a", "after", 5));
    in_child(use_after_fork, tx);
    OK(pvmem_commit(tx));
    in_child(use_after_fork, NULL);
    OK(pvmem_unpin(parents_pin));
    reopen();
    CHECK(holds_text("a", "after") && absent("child"));
}
