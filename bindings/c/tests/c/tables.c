/* Tables, apart from their cursors. */

#include "harness.h"

#define PUT(tx, table, key, value)                                                                 \
    pvmem_table_put(tx, table, key, strlen(key), value, strlen(value))

static int has(pvmem_tx *tx, const char *table, const void *key, size_t key_len, const void *bytes,
               size_t len) {
    const void *value;
    size_t got;
    return pvmem_table_get(tx, table, key, key_len, &value, &got) == 0 && got == len &&
           !memcmp(value, bytes, len);
}

static uint64_t len_of(pvmem_tx *tx, const char *table) {
    uint64_t len;
    OK(pvmem_table_len(tx, table, &len));
    return len;
}

TEST(a_table_keeps_any_key_and_values_of_any_size) {
    const size_t sizes[] = {0, 1, 1024, 1025, PVMEM_KEY_MAX, 200000};
    unsigned char *bytes = pattern(200001);
    pvmem_tx *tx = begin();
    /* Each key starts with a NUL, or is empty. */
    for (int i = 0; i < 5; i++)
        OK(pvmem_table_put(tx, "t", i ? bytes : NULL, sizes[i], bytes + 1, sizes[5 - i]));
    OK(pvmem_table_put(tx, "t", "none", 4, NULL, 0));
    FAILS(pvmem_table_put(tx, "t", bytes, PVMEM_KEY_MAX + 1, "", 0), PVMEM_ETOOLARGE, "4097");
    OK(pvmem_commit(tx));
    tx = begin();
    OK(pvmem_table_remove(tx, "t", NULL, 0));
    pvmem_abort(tx);

    reopen();
    CHECK(stats().tables == 1 && stats().table_pairs == 6 && absent("t"));
    OK(pvmem_begin(store, PVMEM_READ_ONLY, &tx));
    for (int i = 0; i < 5; i++)
        CHECK(has(tx, "t", bytes, sizes[i], bytes + 1, sizes[5 - i]));
    CHECK(has(tx, "t", "none", 4, "", 0) && len_of(tx, "t") == 6);
    CHECK(!has(tx, "t", bytes, 2, "", 0) && last_error_is(PVMEM_ENOTFOUND, "table \"t\""));
    FAILS(PUT(tx, "t", "a", "b"), PVMEM_EREADONLY, "read-only");
    FAILS(pvmem_table_remove(tx, "t", "", 0), PVMEM_EREADONLY, "read-only");
    FAILS(pvmem_table_drop(tx, "t"), PVMEM_EREADONLY, "read-only");
    OK(pvmem_commit(tx));
    free(bytes);
}

TEST(a_table_can_be_given_its_own_bytes) {
    enum { LEN = 100000 };
    const size_t sizes[] = {20, 900, 3000, LEN};
    unsigned char *bytes = pattern(LEN);
    const void *value;
    size_t len;
    for (int i = 0; i < 8; i++) {
        pvmem_tx *tx = begin();
        OK(pvmem_table_put(tx, "t", "k", 1, bytes, sizes[i / 2]));
        if (i % 2) {
            OK(pvmem_commit(tx));
            tx = begin();
        }
        OK(pvmem_table_get(tx, "t", "k", 1, &value, &len));
        OK(pvmem_table_put(tx, "t", "k", 1, (const char *)value + 3, len - 3));
        OK(pvmem_table_get(tx, "t", "k", 1, &value, &len));
        OK(pvmem_table_put(tx, "t", value, 10, value, len));
        CHECK(has(tx, "t", "k", 1, bytes + 3, len) && has(tx, "t", bytes + 3, 10, bytes + 3, len));
        OK(pvmem_commit(tx));
    }
    free(bytes);
}

TEST(a_range_excludes_its_end_and_only_no_end_is_unbounded) {
    const char *keys[] = {"", "a", "ab", "b", "b\xff", "b\xff\xff", "c", "\xff", "\xff\x01"};
    uint64_t count;
    pvmem_tx *tx = begin();
    for (int i = 0; i < 9; i++)
        OK(PUT(tx, "t", keys[i], "v"));
    CHECK(pvmem_table_remove_range(tx, "t", NULL, 0, NULL, 0, &count) == 0 && count == 0);
    CHECK(pvmem_table_remove_range(tx, "t", "c", 1, "a", 1, &count) == 0 && count == 0);
    CHECK(pvmem_table_remove_range(tx, "t", "a", 1, "b", 1, &count) == 0 && count == 2);
    CHECK(pvmem_table_remove_prefix(tx, "t", "b\xff", 2, &count) == 0 && count == 2);
    CHECK(pvmem_table_remove_prefix(tx, "t", "\xff", 1, &count) == 0 && count == 2);
    OK(pvmem_table_remove_range(tx, "t", "bb", 2, NULL, PVMEM_NO_END, NULL));
    CHECK(len_of(tx, "t") == 2 && has(tx, "t", "", 0, "v", 1) && has(tx, "t", "b", 1, "v", 1));
    FAILS(pvmem_table_remove(tx, "t", "c", 1), PVMEM_ENOTFOUND, "no such key");
    CHECK(pvmem_table_remove_prefix(tx, "t", NULL, 0, &count) == 0 && count == 2);
    OK(pvmem_commit(tx));
    CHECK(stats().tables == 1 && stats().table_pairs == 0);
}

TEST(tables_are_created_listed_renamed_and_dropped) {
    pvmem_table_info first = PVMEM_TABLE_INFO_INIT, each = PVMEM_TABLE_INFO_INIT;
    pvmem_tx *tx = begin();
    CHECK(len_of(tx, "a") == 0);
    FAILS(pvmem_table_describe(tx, "a", &each), PVMEM_ENOTFOUND, "no table named \"a\"");
    FAILS(pvmem_table_rename(tx, "a", "b"), PVMEM_ENOTFOUND, "no table named \"a\"");
    FAILS(pvmem_table_drop(tx, "a"), PVMEM_ENOTFOUND, "no table named \"a\"");
    OK(pvmem_table_create(tx, "a"));
    OK(PUT(tx, "b", "k", "v"));
    OK(pvmem_table_create(tx, "b"));
    FAILS(pvmem_table_rename(tx, "b", "a"), PVMEM_EEXIST, "\"a\"");
    OK(pvmem_table_rename(tx, "b", "a\x01"));

    OK(pvmem_list_tables(tx, "", &first));
    OK(pvmem_list_tables(tx, first.name, &each));
    CHECK(!strcmp(each.name, "a\x01") && each.len == 1);
    FAILS(pvmem_list_tables(tx, each.name, &each), PVMEM_ENOTFOUND, "no more tables");
    OK(pvmem_table_drop(tx, first.name));
    CHECK(!strcmp(first.name, "a") && first.len == 0);
    CHECK(!strcmp(first.key_type, "bytes") && !strcmp(first.value_type, "bytes"));
    OK(pvmem_commit(tx));
    CHECK(stats().tables == 1 && stats().table_pairs == 1);
}

TEST(a_table_of_other_types_is_read_freely_and_changed_only_by_their_names) {
    const char *both = "holds <str, u8>, and was opened as <bytes, bytes>; pass its own types";
    pvmem_table_info info = PVMEM_TABLE_INFO_INIT;
    pvmem_cursor *cursor;
    pvmem_pair pair;
    pvmem_tx *tx = begin();
    OK(pvmem_table_use_types(tx, "t", "str", "u8"));
    OK(PUT(tx, "t", "k", "1"));
    OK(pvmem_commit(tx));

    tx = begin();
    OK(pvmem_cursor_open(tx, "t", &cursor));
    OK(pvmem_cursor_first(cursor, &pair));
    FAILS(pvmem_table_use_types(tx, "t", "str", "u16"), PVMEM_ETYPE, "<str, u16>");
    FAILS(PUT(tx, "t", "k", "22"), PVMEM_ETYPE, both);
    FAILS(pvmem_table_remove(tx, "t", "k", 1), PVMEM_ETYPE, both);
    FAILS(pvmem_table_remove_prefix(tx, "t", "", 0, NULL), PVMEM_ETYPE, both);
    FAILS(pvmem_table_create(tx, "t"), PVMEM_ETYPE, both);
    FAILS(pvmem_table_rename(tx, "t", "u"), PVMEM_ETYPE, both);
    FAILS(pvmem_table_drop(tx, "t"), PVMEM_ETYPE, both);
    FAILS(pvmem_cursor_set(cursor, "22", 2), PVMEM_ETYPE, both);
    FAILS(pvmem_cursor_remove(cursor), PVMEM_ETYPE, both);
    CHECK(has(tx, "t", "k", 1, "1", 1));

    OK(pvmem_table_describe(tx, "t", &info));
    OK(pvmem_table_use_types(tx, "t", info.key_type, info.value_type));
    OK(pvmem_table_rename(tx, "t", "u"));
    OK(pvmem_cursor_set(cursor, "2", 1));
    CHECK(has(tx, "u", "k", 1, "2", 1) && len_of(tx, "t") == 0);
    OK(pvmem_commit(tx));
}

TEST(a_pair_that_cannot_be_of_its_tables_types_is_refused) {
    pvmem_cursor *cursor;
    pvmem_pair pair;
    pvmem_tx *tx = begin();
    FAILS(pvmem_table_use_types(tx, "t", "uint64_t", "str"), PVMEM_EINVAL, "\"uint64_t\"; use");
    OK(pvmem_table_use_types(tx, "t", "(u16, str)", "u32"));
    FAILS(PUT(tx, "t", "1", "1234"), PVMEM_EINVAL, "key, of 1 bytes, is not a valid (u16, str)");
    FAILS(PUT(tx, "t", "12caf\xe9", "1234"), PVMEM_EINVAL, "is not a valid (u16, str)");
    FAILS(PUT(tx, "t", "12k", "123"), PVMEM_EINVAL, "value, of 3 bytes, is not a valid u32");
    OK(PUT(tx, "t", "12k", "1234") || pvmem_table_get(tx, "t", "12k", 3, NULL, NULL));
    OK(pvmem_cursor_open(tx, "t", &cursor) || pvmem_cursor_first(cursor, &pair));
    FAILS(pvmem_cursor_set(cursor, "12345", 5), PVMEM_EINVAL, "is not a valid u32");
    CHECK(len_of(tx, "t") == 1 && has(tx, "t", "12k", 3, "1234", 4));
    OK(pvmem_commit(tx));
}

TEST(a_bad_argument_to_a_table_is_named_and_changes_nothing) {
    pvmem_table_info info = PVMEM_TABLE_INFO_INIT;
    const void *value;
    size_t len;
    pvmem_tx *tx = begin();
    FAILS(PUT(tx, NULL, "k", "v"), PVMEM_EINVAL, "`table`");
    FAILS(PUT(tx, "", "k", "v"), PVMEM_EINVAL, "empty");
    FAILS(pvmem_table_put(tx, "t", NULL, 1, "v", 1), PVMEM_EINVAL, "`key`");
    FAILS(pvmem_table_put(tx, "t", "k", 1, NULL, 1), PVMEM_EINVAL, "`value`");
    FAILS(pvmem_table_put(tx, "t", "k", 1, "v", SIZE_MAX), PVMEM_ETOOLARGE, "too large");
    FAILS(pvmem_table_get(tx, "t", NULL, 1, &value, &len), PVMEM_EINVAL, "`key`");
    FAILS(pvmem_table_get(tx, "t", "k", 1, NULL, NULL), PVMEM_ENOTFOUND, "no table named \"t\"");
    FAILS(pvmem_table_remove_range(tx, "t", NULL, 1, "", 0, NULL), PVMEM_EINVAL, "`from`");
    FAILS(pvmem_table_remove_range(tx, "t", "", 0, NULL, 1, NULL), PVMEM_EINVAL, "`to`");
    FAILS(pvmem_table_remove_prefix(tx, "t", NULL, 1, NULL), PVMEM_EINVAL, "`prefix`");
    FAILS(pvmem_table_len(tx, "t", NULL), PVMEM_EINVAL, "`out`");
    FAILS(pvmem_table_use_types(tx, "t", "", "str"), PVMEM_EINVAL, "`key_type`");
    FAILS(pvmem_table_use_types(tx, "t", "str", "\xff"), PVMEM_EINVAL, "`value_type`");
    FAILS(pvmem_list_tables(tx, NULL, &info), PVMEM_EINVAL, "`after`");
    info.struct_size = 0;
    FAILS(pvmem_list_tables(tx, "", &info), PVMEM_EINVAL, "PVMEM_TABLE_INFO_INIT");
    OK(pvmem_commit(tx));
    FAILS(PUT(tx, "t", "k", "v"), PVMEM_EHANDLE, "ended");
    CHECK(stats().tables == 0);
}
