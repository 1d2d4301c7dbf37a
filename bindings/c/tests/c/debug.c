/* Stray stores. These run only with PVMEM_DEBUG=1, and the driver reads standard error too. */

#include "harness.h"

#include <inttypes.h>

static const char *stray(pvmem_ref object, int offset, const char *fault) {
    static char text[200];
    snprintf(text, sizeof text, "offset %d of object %#" PRIx64 ": %s", offset, object, fault);
    return text;
}

TEST(a_store_outside_an_edit_fails_the_commit) {
    /* Beside the range, in another field, and off either end of the object. */
    const int offsets[] = {999, 1008, 0, 2999, -1, 3000};
    pvmem_ref object = new_object(3000);
    for (int i = 0; i < 6; i++) {
        pvmem_tx *tx = begin();
        char *data = edit(tx, object, 1000, 8);
        data[0] = 1;
        data[offsets[i] - 1000] = 0;
        FAILS(pvmem_commit(tx), PVMEM_ESTRAY,
              stray(object, offsets[i], "outside the edited range 1000..1008"));
        CHECK(word_at(object, 1000) == 0);
    }
}

TEST(a_store_through_an_edit_from_before_a_nested_transaction_fails_the_commit) {
    pvmem_ref object = new_object(8);
    pvmem_tx *tx = begin();
    char *data = edit(tx, object, 0, 8);
    OK(pvmem_atomic_begin(tx));
    data[0] = 1;
    FAILS(pvmem_commit(tx), PVMEM_ESTRAY, "a nested transaction began");
}

TEST(a_value_reads_as_garbage_once_any_table_has_changed) {
    const void *value;
    pvmem_tx *tx = begin();
    OK(pvmem_table_put(tx, "t", "k", 1, "v", 1) || pvmem_table_get(tx, "t", "k", 1, &value, NULL));
    OK(pvmem_table_put(tx, "other", "k", 1, value, 1));
    CHECK(*(const unsigned char *)value == 0xDD);
    OK(pvmem_table_get(tx, "other", "k", 1, &value, NULL));
    CHECK(*(const char *)value == 'v');
    OK(pvmem_commit(tx));
    CHECK(*(const unsigned char *)value == 0xDD);
}

TEST(a_store_past_a_new_object_is_reported_even_at_abort) {
    pvmem_ref object;
    void *data;
    pvmem_tx *tx = begin();
    OK(pvmem_alloc(tx, 10, &object, &data));
    memset(data, 1, 11);
    pvmem_abort(tx);
    CHECK(last_error_is(PVMEM_ESTRAY, stray(object, 10, "outside the edited range 0..10")));
}

TEST(a_store_through_load_get_or_pin_is_reported_and_harms_nothing) {
    pvmem_ref object = new_object(64);
    pvmem_pinned *pinned;
    const void *data;
    size_t len;
    put("photo", "12345");
    pvmem_tx *tx = begin();
    ((char *)load(tx, object, 16, 16))[3] = 1;
    FAILS(pvmem_commit(tx), PVMEM_ESTRAY, stray(object, 19, "through a read-only pointer"));

    tx = begin();
    OK(pvmem_get(tx, "photo", &data, &len));
    ((char *)data)[4] = 0;
    OK(pvmem_pin(tx, "photo", &pinned, &data, &len));
    FAILS(pvmem_commit(tx), PVMEM_ESTRAY, "offset 4 of object \"photo\"");
    ((char *)data)[2] = 0;
    FAILS(pvmem_unpin(pinned), PVMEM_ESTRAY, "offset 2 of object \"photo\"");
    CHECK(word_at(object, 16) == 0 && holds_text("photo", "12345"));
}

TEST(a_store_to_a_key_or_a_value_is_reported_and_harms_nothing) {
    pvmem_cursor *cursor;
    pvmem_pair pair;
    pvmem_tx *tx = begin();
    OK(pvmem_table_put(tx, "t", "key", 3, "value", 5));
    OK(pvmem_table_get(tx, "t", "key", 3, &pair.value, &pair.value_len));
    ((char *)pair.value)[4] = 0;
    OK(pvmem_cursor_open(tx, "t", &cursor));
    CHECK(pvmem_cursor_first(cursor, &pair) == 0 && !memcmp(pair.value, "value", 5));
    ((char *)pair.key)[0] = 0;
    FAILS(pvmem_commit(tx), PVMEM_ESTRAY, "offset 4 of a key or value in the table \"t\"");
}

TEST(a_store_after_an_overlapping_edit_or_a_free_is_reported) {
    pvmem_ref object = new_object(64);
    for (int freeing = 0; freeing < 2; freeing++) {
        pvmem_tx *tx = begin();
        char *data = edit(tx, object, 0, 16);
        CHECK(freeing ? pvmem_free(tx, object) == 0 : edit(tx, object, 15, 8) != NULL);
        data[2] = 1;
        FAILS(pvmem_commit(tx), PVMEM_ESTRAY,
              stray(object, 2, "through a pointer to 0..16, after a later edit or free"));
    }
}

static char *last_pointer;

static void store_late(void) {
    last_pointer[3] = 1;
}

TEST(a_store_after_the_transaction_fails_the_next_begin_or_the_close) {
    pvmem_ref object = new_object(64);
    pvmem_tx *tx = begin();
    char *data = edit(tx, object, 8, 8);
    data[0] = 1;
    OK(pvmem_commit(tx));
    data[1] = 1;
    FAILS(pvmem_begin(store, 0, &tx), PVMEM_ESTRAY,
          stray(object, 9, "through a pointer to 8..16, after its transaction ended"));
    for (int i = 0; i < 10; i++)
        CHECK(word_at(object, 8) == 1);
    data[2] = 1;
    FAILS(pvmem_close(store), PVMEM_ESTRAY, stray(object, 10, ""));
    store = NULL;
    /* This runs just before the library's own check at exit, which alone can find it. */
    if (!last_pointer)
        OK(atexit(store_late));
    last_pointer = data;
}
