/* Protection, history, backup, salvage and compaction. */

#include "harness.h"

#include <sys/stat.h>
#include <unistd.h>

enum { MAPPED = 256 << 10 };

static void put_bytes(const char *name, const void *bytes, size_t len) {
    pvmem_tx *tx = begin();
    OK(pvmem_put(tx, name, bytes, len));
    OK(pvmem_commit(tx));
}

static void protect(const char *name, int on) {
    pvmem_tx *tx = begin();
    OK(pvmem_set_protected(tx, name, on));
    OK(pvmem_commit(tx));
}

static void keep(const char *name, uint32_t count) {
    pvmem_tx *tx = begin();
    OK(pvmem_keep_versions(tx, name, count));
    OK(pvmem_commit(tx));
}

/* The numbers of an object's versions, as the digits of one number. */
static uint64_t versions(const char *name) {
    pvmem_metadata each = PVMEM_METADATA_INIT;
    uint64_t digits = 0;
    int rc;
    pvmem_tx *tx = begin();
    while ((rc = pvmem_list_versions(tx, name, each.version, &each)) == 0)
        digits = digits * 10 + each.version;
    FAILS(rc, PVMEM_ENOTFOUND, "no more versions");
    OK(pvmem_commit(tx));
    return digits;
}

static int version_holds(const char *name, uint64_t version, const void *bytes, size_t len) {
    const void *data;
    size_t got;
    pvmem_tx *tx = begin();
    OK(pvmem_get_version(tx, name, version, &data, &got));
    int same = got == len && !memcmp(data, bytes, len);
    OK(pvmem_commit(tx));
    return same;
}

static void close_store(void) {
    OK(pvmem_close(store));
    store = NULL;
}

/* Opens the store at other_path in place of the closed one. */
static void switch_to_the_copy(void) {
    OK(rename(other_path, path));
    reopen();
}

TEST(a_protected_object_refuses_every_change) {
    pvmem_metadata metadata = PVMEM_METADATA_INIT;
    put("a", "kept");
    put("b", "other");
    keep("a", 3);
    protect("a", 2);
    reopen();
    pvmem_tx *tx = begin();
    OK(pvmem_get_metadata(tx, "a", &metadata));
    CHECK(metadata.is_protected == 1 && metadata.keep_versions == 3);
    FAILS(pvmem_put(tx, "a", "x", 1), PVMEM_EPROTECTED, "\"a\"");
    FAILS(pvmem_append(tx, "a", "x", 1), PVMEM_EPROTECTED, "\"a\"");
    FAILS(pvmem_write_at(tx, "a", 0, "x", 1), PVMEM_EPROTECTED, "\"a\"");
    FAILS(pvmem_rename(tx, "b", "a"), PVMEM_EPROTECTED, "\"a\"");
    FAILS(pvmem_delete(tx, "a"), PVMEM_EPROTECTED, "\"a\"");
    FAILS(pvmem_restore(tx, "a", 1), PVMEM_EPROTECTED, "\"a\"");
    FAILS(pvmem_keep_versions(tx, "a", 2), PVMEM_EPROTECTED, "\"a\"");
    FAILS(pvmem_set_protected(tx, "absent", 1), PVMEM_ENOTFOUND, "\"absent\"");
    OK(pvmem_commit(tx));
    CHECK(holds_text("a", "kept"));
    protect("a", 0);
    put("a", "changed");
    CHECK(holds_text("a", "changed"));
}

TEST(a_working_copy_cannot_change_a_protected_object) {
    const size_t sizes[] = {1000, 20000, MAPPED};
    for (int i = 0; i < 3; i++) {
        unsigned char *bytes = pattern(sizes[i]);
        put_bytes("a", bytes, sizes[i]);
        unsigned char *copy = nvread(store, "a", NULL);
        protect("a", 1);
        copy[0]++;
        FAILS(nvcommit(store, copy), PVMEM_EPROTECTED, "\"a\"");
        FAILS(nvcommit_range(store, copy, 0, 1), PVMEM_EPROTECTED, "\"a\"");
        memset(copy, 7, sizes[i]);
        FAILS(nvcommit(store, copy), PVMEM_EPROTECTED, "\"a\"");
        FAILS(nvrename(store, copy, "b"), PVMEM_EPROTECTED, "\"a\"");
        FAILS(nvdelete(store, copy), PVMEM_EPROTECTED, "\"a\"");
        OK(pvmem_checkpoint(store));
        CHECK(holds("a", bytes, sizes[i]) && absent("b") && nvread(store, "a", NULL) == copy);
        protect("a", 0);
        OK(nvdelete(store, copy));
        free(bytes);
    }
}

TEST(earlier_versions_are_listed_read_and_restored) {
    pvmem_metadata metadata = PVMEM_METADATA_INIT;
    const void *data;
    size_t len;
    put("a", "one");
    put("ab", "a longer name");
    keep("a", 2);
    keep("ab", 2);
    put("ab", "has versions too");
    CHECK(versions("a") == 1);
    put("a", "two");
    put("a", "three");
    put("a", "four");
    reopen();
    CHECK(versions("a") == 234 && version_holds("a", 3, "three", 5));

    pvmem_tx *tx = begin();
    OK(pvmem_list_versions(tx, "a", 2, &metadata));
    CHECK(metadata.version == 3 && metadata.size == 5);
    FAILS(pvmem_list_versions(tx, "a", UINT64_MAX, &metadata), PVMEM_ENOTFOUND, "no more");
    FAILS(pvmem_list_versions(tx, "absent", 0, &metadata), PVMEM_ENOTFOUND, "\"absent\"");
    FAILS(pvmem_get_version(tx, "a", 1, &data, &len), PVMEM_ENOTFOUND, "no version 1");
    FAILS(pvmem_restore(tx, "a", 1), PVMEM_ENOTFOUND, "no version 1");
    OK(pvmem_restore(tx, "a", 2));
    /* This put deletes the version that it copies from. */
    OK(pvmem_get_version(tx, "a", 3, &data, &len));
    OK(pvmem_put(tx, "a", data, len));
    OK(pvmem_commit(tx));
    CHECK(versions("a") == 456 && version_holds("a", 5, "two", 3) && holds_text("a", "three"));
    keep("a", 0);
    CHECK(versions("a") == 6);
}

TEST(each_commit_of_a_working_copy_is_one_version_and_changes_no_other) {
    const size_t sizes[] = {4000, 20000, MAPPED};
    for (int i = 0; i < 3; i++) {
        size_t size = sizes[i];
        unsigned char *first = pattern(size), *second = pattern(size);
        put_bytes("a", first, size);
        keep("a", 2);
        unsigned char *copy = nvread(store, "a", NULL);
        OK(nvcommit(store, copy));
        CHECK(versions("a") == 1);

        copy[1] = ++second[1];
        OK(nvcommit_range(store, copy, 1, 1));
        copy[0]++;
        copy[size / 2]++;
        copy[size - 1]++;
        OK(nvcommit(store, copy));
        OK(pvmem_checkpoint(store));
        CHECK(versions("a") == 123 && holds("a", copy, size));
        CHECK(version_holds("a", 1, first, size) && version_holds("a", 2, second, size));
        OK(nvdelete(store, copy));
        free(first);
        free(second);
    }
}

TEST(a_backup_holds_one_moment_and_replaces_nothing) {
    pvmem_ref object = new_object(8);
    pvmem_tx *tx = begin();
    *(uint64_t *)edit(tx, object, 0, 8) = 42;
    FAILS(pvmem_compact(store), PVMEM_ENESTED, "transaction");
    OK(pvmem_commit(tx));
    put("a", "before");
    OK(pvmem_backup(store, other_path));
    put("a", "after");
    FAILS(pvmem_backup(store, other_path), PVMEM_EEXIST, other_path);
    close_store();
    switch_to_the_copy();
    CHECK(holds_text("a", "before") && word_at(object, 0) == 42);
}

static void count_victim(void *count, const char *name, const char *message) {
    if (name) {
        CHECK(strcmp(name, "victim") == 0 && strstr(message, "victim"));
        ++*(int *)count;
    }
}

TEST(a_salvage_keeps_what_is_whole_and_names_the_rest) {
    unsigned char *bytes = pattern(MAPPED), block[4096];
    int count = 0;
    put_bytes("victim", bytes, MAPPED);
    put("whole", "yes");
    close_store();
    FILE *file = fopen(path, "r+");
    CHECK(file);
    do
        CHECK(fread(block, sizeof block, 1, file) == 1);
    while (memcmp(block, bytes, sizeof block) != 0);
    OK(fseek(file, -1, SEEK_CUR));
    CHECK(fputc(block[4095] ^ 1, file) != EOF && fclose(file) == 0);

    OK(pvmem_salvage(path, other_path, NULL, NULL));
    FAILS(pvmem_salvage(path, other_path, count_victim, &count), PVMEM_EEXIST, other_path);
    OK(unlink(other_path));
    OK(pvmem_salvage(path, other_path, count_victim, &count));
    switch_to_the_copy();
    CHECK(count == 1 && holds_text("whole", "yes") && absent("victim"));
    free(bytes);
}

TEST(compaction_shortens_the_file_and_leaves_a_mapped_working_copy_alone) {
    const size_t len = 1 << 20; /* too large for any place below the gap */
    unsigned char *bytes = pattern(4 << 20);
    struct stat before, after;
    put_bytes("gap", bytes, 4 << 20);
    put_bytes("mapped", bytes + 1, len);
    put_bytes("free to move", bytes + 2, len);
    unsigned char *copy = nvread(store, "mapped", NULL);
    pvmem_tx *tx = begin();
    OK(pvmem_delete(tx, "gap"));
    OK(pvmem_commit(tx));
    copy[5000] = ++bytes[5001];
    OK(pvmem_compact(store));
    bytes[5001]--;
    CHECK(holds("mapped", bytes + 1, len) && holds("free to move", bytes + 2, len));
    bytes[5001]++;
    CHECK(memcmp(copy, bytes + 1, len) == 0);
    OK(nvcommit(store, copy));
    OK(nvrelease(store, copy));

    reopen();
    OK(stat(path, &before));
    OK(pvmem_compact(store));
    reopen();
    OK(stat(path, &after));
    CHECK(holds("mapped", bytes + 1, len) && after.st_size < before.st_size - (2 << 20));
    free(bytes);
}

TEST(each_of_these_calls_names_a_null_argument) {
    pvmem_metadata metadata = PVMEM_METADATA_INIT;
    const void *data;
    size_t len;
    FAILS(pvmem_backup(NULL, other_path), PVMEM_EINVAL, "`store`");
    FAILS(pvmem_backup(store, NULL), PVMEM_EINVAL, "`to`");
    FAILS(pvmem_salvage(NULL, other_path, NULL, NULL), PVMEM_EINVAL, "`from`");
    FAILS(pvmem_salvage(path, NULL, NULL, NULL), PVMEM_EINVAL, "`to`");
    FAILS(pvmem_compact(NULL), PVMEM_EINVAL, "`store`");
    pvmem_tx *tx = begin();
    FAILS(pvmem_set_protected(tx, NULL, 1), PVMEM_EINVAL, "`name`");
    FAILS(pvmem_keep_versions(tx, NULL, 1), PVMEM_EINVAL, "`name`");
    FAILS(pvmem_list_versions(tx, NULL, 0, &metadata), PVMEM_EINVAL, "`name`");
    FAILS(pvmem_list_versions(tx, "a", 0, NULL), PVMEM_EINVAL, "`out`");
    FAILS(pvmem_get_version(tx, "a", 1, NULL, &len), PVMEM_EINVAL, "`data`");
    FAILS(pvmem_get_version(tx, "a", 1, &data, NULL), PVMEM_EINVAL, "`len`");
    FAILS(pvmem_restore(tx, NULL, 1), PVMEM_EINVAL, "`name`");
    OK(pvmem_commit(tx));
}
