/* Working copies. */

#include "harness.h"

enum { LARGE = 1 << 20 };

static uint64_t version_of(const char *name) {
    pvmem_metadata metadata = PVMEM_METADATA_INIT;
    pvmem_tx *tx = begin();
    OK(pvmem_get_metadata(tx, name, &metadata));
    OK(pvmem_commit(tx));
    return metadata.version;
}

static unsigned char *put_pattern(const char *name, size_t len) {
    unsigned char *bytes = pattern(len);
    pvmem_tx *tx = begin();
    OK(pvmem_put(tx, name, bytes, len));
    OK(pvmem_commit(tx));
    return bytes;
}

TEST(a_later_run_reads_what_was_committed_and_nothing_else) {
    const size_t sizes[] = {2, 5000, LARGE + 1};
    for (int i = 0; i < 3; i++) {
        size_t size = sizes[i], len;
        unsigned char *bytes = pattern(size), *copy = nvmalloc(store, "a", size);
        CHECK(copy && (uintptr_t)copy % 16 == 0 && absent("a"));
        CHECK(copy[0] == 0 && memcmp(copy, copy + 1, size - 1) == 0);
        memcpy(copy, bytes, size);
        OK(nvcommit(store, copy));
        copy[size - 1] = ++bytes[size - 1];
        OK(nvcommit(store, copy));
        copy[0]++;
        CHECK(nvread(store, "a", NULL) == copy && nvmalloc(store, "never committed", size));

        reopen();
        copy = nvread(store, "a", &len);
        CHECK(copy && (uintptr_t)copy % 16 == 0 && len == size && !memcmp(copy, bytes, size));
        GIVES_NULL(nvread(store, "never committed", NULL), PVMEM_ENOTFOUND, "never committed");
        OK(nvdelete(store, copy));
        free(bytes);
    }
}

TEST(an_empty_object_has_a_working_copy_of_its_own) {
    size_t len = 1;
    void *a = nvmalloc(store, "a", 0), *b = nvmalloc(store, "b", 0);
    CHECK(a && b && a != b);
    OK(nvcommit(store, a));
    reopen();
    CHECK(nvread(store, "a", &len) && len == 0);
}

TEST(a_range_commits_only_itself) {
    char *copy = nvmalloc(store, "a", 6);
    memcpy(copy, "abcdef", 6);
    OK(nvcommit_range(store, copy, 1, 2));
    CHECK(holds("a", "\0bc\0\0\0", 6));
    OK(nvcommit_range(store, copy, 5, 1));
    FAILS(nvcommit_range(store, copy, 5, 2), PVMEM_ERANGE, "6-byte");
    FAILS(nvcommit_range(store, copy, 1, SIZE_MAX), PVMEM_ERANGE, "past the end");
    CHECK(holds("a", "\0bc\0\0f", 6));
    OK(nvrevert(store, copy));
    CHECK(memcmp(copy, "\0bc\0\0f", 6) == 0);
}

TEST(committing_a_large_object_writes_only_what_changed) {
    unsigned char *bytes = put_pattern("a", LARGE), *copy = nvread(store, "a", NULL);
    uint64_t version = version_of("a"), used = stats().used_bytes;
    OK(nvcommit(store, copy));
    CHECK(version_of("a") == version);

    copy[0] = ++bytes[0];
    copy[LARGE / 2] = ++bytes[LARGE / 2];
    OK(nvcommit(store, copy));
    copy[LARGE - 1] = ++bytes[LARGE - 1];
    OK(nvcommit_range(store, copy, LARGE - 1, 1));
    /* A second home would show here, since the working copy keeps the first. */
    CHECK(stats().used_bytes < used + LARGE / 2);
    OK(pvmem_checkpoint(store));
    CHECK(holds("a", bytes, LARGE) && memcmp(copy, bytes, LARGE) == 0);
    free(bytes);
}

/* How many bytes of the mapping that holds address are private copies. */
static long copied_bytes(const void *address) {
    unsigned long start, end;
    long kib = -1;
    char line[512];
    int inside = 0;
    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
            inside = start <= (uintptr_t)address && (uintptr_t)address < end;
        else if (inside)
            sscanf(line, "Anonymous: %ld", &kib);
    }
    CHECK(fclose(maps) == 0 && kib >= 0);
    return kib * 1024;
}

TEST(a_large_working_copy_copies_only_the_pages_that_are_stored_to) {
    unsigned char *bytes = put_pattern("a", LARGE), *copy = nvread(store, "a", NULL);
    CHECK(memcmp(copy, bytes, LARGE) == 0 && copied_bytes(copy) == 0);
    copy[LARGE / 2]++;
    CHECK(holds("a", bytes, LARGE));
    OK(nvrevert(store, copy));
    CHECK(memcmp(copy, bytes, LARGE) == 0);
    CHECK(copied_bytes(copy) > 0 && copied_bytes(copy) <= 65536);
    free(bytes);
}

TEST(a_large_working_copy_shows_earlier_commits_and_no_later_ones) {
    unsigned char *bytes = put_pattern("a", LARGE);
    pvmem_tx *tx = begin();
    OK(pvmem_write_at(tx, "a", 5000, "not yet checkpointed", 20));
    OK(pvmem_commit(tx));
    memcpy(bytes + 5000, "not yet checkpointed", 20);
    unsigned char *copy = nvread(store, "a", NULL);
    copy[70000] = ++bytes[70000];
    OK(nvcommit(store, copy));

    tx = begin();
    OK(pvmem_write_at(tx, "a", 90000, "later", 5));
    OK(pvmem_commit(tx));
    OK(pvmem_checkpoint(store));
    CHECK(memcmp(copy, bytes, LARGE) == 0);
    OK(nvcommit(store, copy));
    unsigned char *both = pattern(LARGE);
    memcpy(both, bytes, LARGE);
    memcpy(both + 90000, "later", 5);
    CHECK(holds("a", both, LARGE));
    free(both);

    put("a", "shorter");
    OK(pvmem_checkpoint(store));
    free(put_pattern("reuses the space", LARGE - 1));
    CHECK(memcmp(copy, bytes, LARGE) == 0);
    FAILS(nvcommit(store, copy), PVMEM_ERANGE, "7 bytes");
    FAILS(nvcommit_range(store, copy, 0, 1), PVMEM_ERANGE, "7 bytes");
    FAILS(nvrevert(store, copy), PVMEM_ERANGE, "7 bytes");
    free(bytes);
}

static void write_at(const char *name, size_t off, unsigned char byte) {
    pvmem_tx *tx = begin();
    OK(pvmem_write_at(tx, name, off, &byte, 1));
    OK(pvmem_commit(tx));
}

TEST(a_commit_keeps_what_another_writer_changed) {
    const size_t sizes[] = {8192, LARGE};
    for (int i = 0; i < 8; i++) {
        const size_t size = sizes[i % 2];
        unsigned char *bytes = put_pattern("a", size), *copy = nvread(store, "a", NULL);
        pvmem_tx *tx = begin();
        OK(pvmem_keep_versions(tx, "a", i & 2));
        OK(pvmem_commit(tx));
        write_at("a", 0, ++bytes[0]);
        /* A neighbour in the same block, and then enough to replace the whole object. */
        copy[8] = ++bytes[8];
        for (size_t at = 8000; at >= 1000 && at < size; at += i & 4 ? 1 : size)
            copy[at] = ++bytes[at];
        OK(i == 1 ? nvcommit_range(store, copy, 0, size - 1) : nvcommit(store, copy));
        CHECK(holds("a", bytes, size));
        OK(nvdelete(store, copy));
        free(bytes);
    }

    pvmem_ref link = new_object(64);
    uint64_t *words = nvfollow(store, link, NULL);
    pvmem_tx *tx = begin();
    *(uint64_t *)edit(tx, link, 0, 8) = 1;
    OK(pvmem_commit(tx));
    words[1] = 2;
    OK(nvcommit(store, words));
    CHECK(word_at(link, 0) == 1 && word_at(link, 8) == 2);
}

TEST(a_word_that_both_changed_is_refused_until_the_copy_is_reverted) {
    put("a", "00000000");
    char *copy = nvread(store, "a", NULL);
    for (char round = '1'; round < '3'; round++) {
        write_at("a", 0, (unsigned char)round);
        copy[1] = round;
        FAILS(nvcommit(store, copy), PVMEM_ECONFLICT, "0..8");
        FAILS(nvcommit(store, copy), PVMEM_ESTALE, "nvrevert");
        OK(nvrevert(store, copy));
        copy[1] = round;
        OK(nvcommit(store, copy));
    }
    CHECK(holds_text("a", "22000000"));
    /* A range says which bytes of the word are the program's. */
    write_at("a", 0, '3');
    copy[1] = '4';
    OK(nvcommit_range(store, copy, 1, 1));
    CHECK(holds_text("a", "34000000"));
}

TEST(a_change_whose_commit_was_aborted_is_committed_the_next_time) {
    unsigned char *bytes = put_pattern("a", LARGE), *copy = nvread(store, "a", NULL);
    for (size_t len = 1; len <= LARGE; len *= LARGE) {
        for (size_t at = 0; at < len; at++)
            copy[at] = ++bytes[at];
        pvmem_tx *tx = begin();
        OK(nvcommit(store, copy));
        pvmem_abort(tx);
        OK(nvcommit(store, copy));
        CHECK(holds("a", bytes, LARGE));
    }
    free(bytes);
}

TEST(committing_a_working_copy_leaves_another_pin_unchanged) {
    unsigned char *bytes = put_pattern("a", LARGE), *copy = nvread(store, "a", NULL);
    pvmem_pinned *pinned;
    const void *data;
    size_t len;
    pvmem_tx *tx = begin();
    OK(pvmem_pin(tx, "a", &pinned, &data, &len));
    OK(pvmem_commit(tx));
    copy[9]++;
    OK(nvcommit(store, copy));
    CHECK(memcmp(data, bytes, LARGE) == 0 && holds("a", copy, LARGE));
    OK(pvmem_unpin(pinned));
    free(bytes);
}

TEST(a_large_working_copy_read_in_a_transaction_outlasts_its_abort) {
    unsigned char *bytes = put_pattern("old", LARGE);
    pvmem_tx *tx = begin();
    OK(pvmem_put(tx, "new", bytes, LARGE));
    unsigned char *fresh = nvread(store, "new", NULL);
    OK(pvmem_write_at(tx, "old", 0, "edited", 6));
    unsigned char *edited = nvread(store, "old", NULL);
    pvmem_abort(tx);
    OK(pvmem_checkpoint(store));
    CHECK(fresh && memcmp(fresh, bytes, LARGE) == 0 && holds("old", bytes, LARGE));
    CHECK(edited && !memcmp(edited, "edited", 6) && !memcmp(edited + 6, bytes + 6, LARGE - 6));
    FAILS(nvcommit(store, fresh), PVMEM_ENOTFOUND, "\"new\"");
    FAILS(nvcommit(store, edited), PVMEM_ECONFLICT, "aborted");
    OK(nvrevert(store, edited) || nvcommit(store, edited));
    CHECK(memcmp(edited, bytes, LARGE) == 0);
    free(bytes);
}

TEST(a_transaction_commits_several_objects_and_their_links_or_none) {
    pvmem_ref *root = nvmalloc(store, "root", sizeof *root);
    char *count = nvmalloc(store, "count", 1);
    GIVES_NULL(nvmalloc(store, NULL, 8), PVMEM_EINVAL, "pvmem_begin");
    GIVES_NULL(nvlink(store, root), PVMEM_EINVAL, "named");
    for (int keep = 0; keep < 2; keep++) {
        pvmem_tx *tx = begin();
        char *child = nvmalloc(store, NULL, 6);
        strcpy(child, "child");
        *root = nvlink(store, child);
        *count = 1;
        CHECK(nvfollow(store, *root, NULL) == child);
        FAILS(nvrename(store, child, "name"), PVMEM_EINVAL, "unnamed");
        OK(nvcommit(store, child) || nvcommit(store, root) || nvcommit(store, count));
        if (keep) {
            OK(pvmem_commit(tx));
        } else {
            pvmem_abort(tx);
            CHECK(absent("root") && absent("count") && stats().unnamed_objects == 0);
            FAILS(nvcommit(store, child), PVMEM_EBADREF, "working copy");
        }
    }

    reopen();
    size_t len;
    root = nvread(store, "root", NULL);
    char *child = nvfollow(store, *root, &len);
    CHECK(child && len == 6 && strcmp(child, "child") == 0 && holds("count", "\1", 1));
    memcpy(child, "CH", 2);
    OK(nvcommit_range(store, child, 1, 1));
    OK(nvrevert(store, child));
    CHECK(strcmp(child, "cHild") == 0);
    OK(nvdelete(store, child));
    GIVES_NULL(nvfollow(store, *root, NULL), PVMEM_EBADREF, "reference");
}

TEST(rename_and_delete_follow_their_transaction) {
    put("a", "A");
    put("b", "B");
    char *a = nvread(store, "a", NULL), *b = nvread(store, "b", NULL);
    FAILS(nvrename(store, a, "b"), PVMEM_EEXIST, "\"b\"");
    OK(nvrename(store, a, "a"));
    for (int keep = 0; keep < 2; keep++) {
        pvmem_tx *tx = begin();
        OK(nvdelete(store, b));
        FAILS(nvdelete(store, b), PVMEM_EBADREF, "working copy");
        OK(nvrename(store, a, "b"));
        CHECK(nvread(store, "b", NULL) == a);
        char *replacement = nvmalloc(store, "a", 1);
        *replacement = 'N';
        *a = 'Z';
        OK(nvcommit(store, replacement) || nvcommit(store, a));
        if (keep) {
            OK(pvmem_commit(tx));
        } else {
            pvmem_abort(tx);
            CHECK(nvread(store, "a", NULL) == a && nvread(store, "b", NULL) == b && *b == 'B');
            CHECK(holds_text("a", "A") && holds_text("b", "B") && *a == 'Z');
        }
    }
    CHECK(holds_text("a", "N") && holds_text("b", "Z"));
}

TEST(a_new_working_copy_never_replaces_an_object) {
    put("a", "kept");
    GIVES_NULL(nvmalloc(store, "a", 1), PVMEM_EEXIST, "an object");
    void *copy = nvmalloc(store, "b", 1);
    GIVES_NULL(nvmalloc(store, "b", 1), PVMEM_EEXIST, "a working copy");
    GIVES_NULL(nvmalloc(store, "", 1), PVMEM_EINVAL, "name");
    put("b", "got there first");
    FAILS(nvcommit(store, copy), PVMEM_EEXIST, "\"b\"");
    OK(nvrename(store, copy, "c"));
    OK(nvcommit(store, copy));
    CHECK(holds_text("b", "got there first") && holds("c", "", 1));
}

TEST(a_released_working_copy_is_gone_even_after_an_abort) {
    put("a", "stored");
    char *copy = nvread(store, "a", NULL);
    FAILS(nvcommit(store, copy + 1), PVMEM_EBADREF, "not the start");
    pvmem_tx *tx = begin();
    copy[0] = 'S';
    OK(nvrename(store, copy, "b"));
    OK(nvrelease(store, copy));
    pvmem_abort(tx);
    FAILS(nvrelease(store, copy), PVMEM_EBADREF, "released");
    CHECK(memcmp(nvread(store, "a", NULL), "stored", 6) == 0);
}
