/* Opening, options, counting and checking. */

#include "harness.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_with(const char *where, unsigned flags, pvmem **out) {
    pvmem_options options = PVMEM_OPTIONS_INIT;
    options.flags = flags;
    return pvmem_open(where, &options, out);
}

static void close_store(void) {
    OK(pvmem_close(store));
    store = NULL;
}

TEST(open_creates_a_store_unless_told_not_to) {
    pvmem *other;
    FAILS(open_with(other_path, PVMEM_NO_CREATE, &other), PVMEM_ENOTFOUND, "other.pvm");
    FAILS(open_with(other_path, PVMEM_READ_ONLY, &other), PVMEM_ENOTFOUND, "other.pvm");
    CHECK(access(other_path, F_OK) != 0);
    OK(pvmem_open(other_path, NULL, &other));
    OK(pvmem_close(other));
    FAILS(open_with(other_path, PVMEM_CREATE_NEW, &other), PVMEM_EEXIST, "other.pvm");
}

TEST(a_refused_open_names_the_cause) {
    pvmem *other;
    char process[32];
    snprintf(process, sizeof process, "%d", (int)getpid());
    FAILS(pvmem_open(path, NULL, &other), PVMEM_EINUSE, process);

    FILE *file = fopen(other_path, "w");
    CHECK(file && fprintf(file, "%20000s", "no store") > 0 && fclose(file) == 0);
    FAILS(pvmem_open(other_path, NULL, &other), PVMEM_ENOTSTORE, "other.pvm");

    put("a", "b");
    close_store();
    OK(truncate(path, 20000));
    FAILS(pvmem_open(path, NULL, &other), PVMEM_ETRUNCATED, "store.pvm");
}

TEST(flags_that_are_unknown_or_opposed_are_refused) {
    pvmem *other;
    pvmem_tx *tx;
    FAILS(open_with(other_path, PVMEM_EXCLUSIVE, &other), PVMEM_EINVAL, "0x20");
    FAILS(open_with(other_path, PVMEM_NO_CREATE | PVMEM_CREATE_NEW, &other), PVMEM_EINVAL, "NEW");
    FAILS(pvmem_begin(store, 1u << 31, &tx), PVMEM_EINVAL, "0x80000000");
    FAILS(pvmem_begin(store, PVMEM_WAL | PVMEM_UNDO, &tx), PVMEM_EINVAL, "PVMEM_UNDO");
    FAILS(pvmem_set_defaults(store, PVMEM_DURABLE | PVMEM_BUFFERED), PVMEM_EINVAL, "BUFFERED");
    FAILS(pvmem_set_defaults(store, PVMEM_READ_ONLY), PVMEM_EINVAL, "0x1");
}

TEST(a_read_only_store_or_transaction_refuses_writes) {
    pvmem_tx *tx;
    const void *data;
    size_t len;
    put("a", "kept");
    OK(pvmem_begin(store, PVMEM_READ_ONLY, &tx));
    FAILS(pvmem_put(tx, "a", "x", 1), PVMEM_EREADONLY, "read");
    OK(pvmem_commit(tx));

    close_store();
    OK(open_with(path, PVMEM_READ_ONLY, &store));
    OK(pvmem_begin(store, PVMEM_READ_ONLY, &tx));
    OK(pvmem_get(tx, "a", &data, &len));
    CHECK(len == 4 && memcmp(data, "kept", 4) == 0);
    FAILS(pvmem_delete(tx, "a"), PVMEM_EREADONLY, "read");
    OK(pvmem_commit(tx));
    char *copy = nvread(store, "a", NULL);
    CHECK(copy && copy[0] == 'k');
    copy[0] = 'w';
    FAILS(nvcommit(store, copy), PVMEM_EREADONLY, "read");
}

static const unsigned modes[] = {PVMEM_BUFFERED | PVMEM_WAL, PVMEM_BUFFERED | PVMEM_UNDO,
                                 PVMEM_DURABLE | PVMEM_WAL, PVMEM_DURABLE | PVMEM_UNDO};

static void commit_in_each_mode_and_die(void *unused) {
    pvmem_tx *tx;
    (void)unused;
    reopen();
    for (int i = 0; i < 4; i++) {
        OK(pvmem_begin(store, modes[i], &tx));
        OK(pvmem_append(tx, "log", "t", 1));
        OK(pvmem_commit(tx));
        OK(pvmem_set_defaults(store, modes[3 - i]));
        tx = begin();
        OK(pvmem_append(tx, "log", "d", 1));
        OK(pvmem_commit(tx));
        if (i == 0)
            OK(pvmem_sync(store));
    }
    OK(pvmem_append(begin(), "log", "never committed", 15));
}

TEST(commits_in_every_mode_survive_the_process) {
    close_store();
    in_child(commit_in_each_mode_and_die, NULL);
    reopen();
    CHECK(holds_text("log", "tdtdtdtd"));
}

TEST(only_an_undo_transaction_edits_in_place) {
    pvmem_ref object = new_object(64);
    pvmem_tx *tx;
    for (int i = 0; i < 4; i++) {
        int undo = i & 1, by_default = i & 2;
        OK(pvmem_set_defaults(store, undo == !!by_default ? PVMEM_UNDO : PVMEM_WAL));
        OK(pvmem_begin(store, by_default ? 0 : undo ? PVMEM_UNDO : PVMEM_WAL, &tx));
        const void *home = load(tx, object, 0, 64);
        /* The debug mode hands out a new copy each time. */
        CHECK((edit(tx, object, 0, 64) == home) == (undo && !getenv("PVMEM_DEBUG")));
        pvmem_abort(tx);
    }
}

TEST(a_full_store_still_deletes_and_remembers_its_limit) {
    enum { LEN = 300000 };
    unsigned char *bytes = pattern(LEN);
    pvmem_options options = PVMEM_OPTIONS_INIT;
    int result, count = 0;
    char name[16];
    CHECK(stats().max_size == PVMEM_NO_LIMIT);
    close_store();
    options.max_size = 2 << 20;
    OK(pvmem_open(path, &options, &store));
    do {
        pvmem_tx *tx = begin();
        snprintf(name, sizeof name, "%d", count++);
        result = pvmem_put(tx, name, bytes, LEN);
        OK(pvmem_commit(tx));
    } while (result == 0 && count < 10);
    FAILS(result, PVMEM_EFULL, "full");

    pvmem_tx *tx = begin();
    OK(pvmem_delete(tx, "0"));
    OK(pvmem_commit(tx));
    reopen();
    CHECK(stats().max_size == 2 << 20 && stats().named_objects == (uint64_t)count - 2);
    close_store();
    options.max_size = PVMEM_NO_LIMIT;
    OK(pvmem_open(path, &options, &store));
    CHECK(stats().max_size == PVMEM_NO_LIMIT);
    free(bytes);
}

TEST(stat_counts_objects_and_a_checkpoint_returns_freed_space) {
    put("a", "12345");
    put("b", "678");
    pvmem_ref large = new_object(1 << 20);
    pvmem_stats before = stats();
    CHECK(before.format_version >= 1 && before.named_objects == 2 && before.named_bytes == 8);
    CHECK(before.unnamed_objects == 1 && before.unnamed_bytes == 1 << 20);
    CHECK(before.used_bytes > 1 << 20 && before.file_bytes >= before.used_bytes);

    pvmem_tx *tx = begin();
    OK(pvmem_free(tx, large));
    OK(pvmem_commit(tx));
    OK(pvmem_checkpoint(store));
    CHECK(stats().unnamed_objects == 0 && stats().disk_bytes + (1 << 19) < before.disk_bytes);
}

TEST(stat_fills_was_suspect_only_for_a_header_that_has_it) {
    pvmem_stats result = PVMEM_STATS_INIT;
    result.was_suspect = 7;
    result.struct_size = offsetof(pvmem_stats, was_suspect);
    OK(pvmem_stat(store, &result));
    CHECK(result.max_size == PVMEM_NO_LIMIT && result.was_suspect == 7);
    result.struct_size = sizeof result;
    OK(pvmem_stat(store, &result));
    CHECK(result.was_suspect == 0);
}

TEST(structs_from_a_later_header_work_unless_they_ask_for_more) {
    struct {
        pvmem_options known;
        uint64_t later;
    } options = {PVMEM_OPTIONS_INIT, 1};
    struct {
        pvmem_stats known;
        uint64_t later, beyond;
    } result = {PVMEM_STATS_INIT, 7, 7};
    pvmem *other;

    options.known.struct_size = sizeof options;
    FAILS(pvmem_open(other_path, &options.known, &other), PVMEM_EUNSUPPORTED, "pvmem_options");
    options.later = 0;
    OK(pvmem_open(other_path, &options.known, &other));
    result.known.struct_size += sizeof result.later;
    OK(pvmem_stat(other, &result.known));
    CHECK(result.known.max_size == PVMEM_NO_LIMIT && result.later == 0 && result.beyond == 7);
    OK(pvmem_close(other));

    options.known.struct_size = 0;
    FAILS(pvmem_open(other_path, &options.known, &other), PVMEM_EINVAL, "PVMEM_OPTIONS_INIT");
    result.known.struct_size = offsetof(pvmem_stats, dropped_records) - 1;
    FAILS(pvmem_stat(store, &result.known), PVMEM_EINVAL, "PVMEM_STATS_INIT");
}

TEST(a_new_store_is_private_unless_it_is_given_a_mode) {
    pvmem_options options = PVMEM_OPTIONS_INIT;
    struct stat file;
    pvmem *other;
    CHECK(stat(path, &file) == 0 && (file.st_mode & 0777) == 0600);
    options.mode = 01660;
    FAILS(pvmem_open(other_path, &options, &other), PVMEM_EINVAL, "mode");
    options.mode = 0660;
    OK(pvmem_open(other_path, &options, &other) || pvmem_close(other));
    CHECK(stat(other_path, &file) == 0 && (file.st_mode & 0777) == 0660);
}

static void count_victim(void *count, const char *name, const char *message) {
    *(int *)count += name && strcmp(name, "victim") == 0 && message[0];
}

/* Closes the store, flips a bit wherever its file has these bytes, and opens it again. */
static void damage(const void *bytes, size_t len) {
    struct stat status;
    close_store();
    FILE *file = fopen(path, "r+b");
    CHECK(file && stat(path, &status) == 0);
    char *all = malloc(status.st_size);
    CHECK(fread(all, status.st_size, 1, file) == 1);
    for (char *at = all; (at = memmem(at, all + status.st_size - at, bytes, len)); at++)
        CHECK(fseek(file, at - all, SEEK_SET) == 0 && fputc(*at ^ 1, file) != EOF);
    OK(fclose(file));
    free(all);
    reopen();
}

TEST(a_damaged_unnamed_object_has_no_working_copy_and_can_be_replaced) {
    static const char text[] = "bytes that only this object has";
    const void *data;
    void *fresh;
    pvmem_ref object;
    pvmem_tx *tx = begin();
    OK(pvmem_alloc(tx, sizeof text, &object, &fresh) || pvmem_set_root(tx, "top", 1, object));
    memcpy(fresh, text, sizeof text);
    OK(pvmem_commit(tx));
    damage(text, sizeof text);

    GIVES_NULL(nvfollow(store, object, NULL), PVMEM_EDAMAGED, "the root \"top\"");
    tx = begin();
    FAILS(pvmem_load(tx, object, 0, 1, &data), PVMEM_EDAMAGED, "the root \"top\"");
    FAILS(pvmem_edit(tx, object, 0, 1, &fresh), PVMEM_EDAMAGED, "the root \"top\"");
    OK(pvmem_overwrite(tx, object, 0, text, sizeof text) || pvmem_commit(tx));
    OK(pvmem_check(store, NULL, NULL) || pvmem_upgrade(store));
    CHECK((fresh = nvfollow(store, object, NULL)) && strcmp(fresh, text) == 0);
}

TEST(check_names_a_damaged_object_and_its_other_blocks_can_be_read) {
    enum { LEN = 20000, AT = 9000 };
    unsigned char *bytes = pattern(LEN);
    const void *data;
    size_t len;
    int count = 0;
    pvmem_pinned *pin;
    pvmem_tx *tx = begin();
    memcpy(bytes + AT, "only here", 9);
    OK(pvmem_put(tx, "victim", bytes, LEN));
    OK(pvmem_commit(tx));
    damage(bytes + AT, 9);

    tx = begin();
    OK(pvmem_get_range(tx, "victim", 100, 8000, &data) || memcmp(data, bytes + 100, 8000));
    FAILS(pvmem_get_range(tx, "victim", AT, 1, &data), PVMEM_EDAMAGED, "8192..12288");
    OK(pvmem_pin_lazily(tx, "victim", &pin, &len) || len != LEN || pvmem_commit(tx));
    OK(pvmem_pinned_range(pin, 12288, 100, &data) || memcmp(data, bytes + 12288, 100));
    FAILS(pvmem_pinned_range(pin, 12287, 100, &data), PVMEM_EDAMAGED, "victim");
    FAILS(pvmem_pinned_range(pin, LEN, 1, &data), PVMEM_ERANGE, "outside");
    OK(pvmem_unpin(pin));
    FAILS(pvmem_check(store, count_victim, &count), PVMEM_EDAMAGED, "victim");
    CHECK(count == 1);
    tx = begin();
    FAILS(pvmem_get(tx, "victim", &data, &len), PVMEM_EDAMAGED, "victim");
    pvmem_abort(tx);
    GIVES_NULL(nvread(store, "victim", NULL), PVMEM_EDAMAGED, "victim");
    close_store();
    free(bytes);
}

static void *time_out(void *handle) {
    pvmem_tx *tx;
    FAILS(pvmem_begin(handle, 0, &tx), PVMEM_EINUSE, "turn to write has not come");
    return NULL;
}

TEST(shared_handles_write_in_turn_and_refuse_working_copies) {
    pthread_t thread;
    pvmem_options options = PVMEM_OPTIONS_INIT;
    pvmem *one, *other;
    pvmem_tx *tx, *second;
    uint64_t size = 0;
    options.flags = PVMEM_SHARED;
    FAILS(pvmem_open(path, &options, &one), PVMEM_EINUSE, "in use");
    OK(pvmem_open(other_path, &options, &one) || pvmem_open(other_path, &options, &other));
    OK(pvmem_set_write_timeout(other, 1) || pvmem_begin(one, 0, &tx));
    FAILS(pvmem_begin(other, 0, &second), PVMEM_ENESTED, "through another handle");
    CHECK(pthread_create(&thread, NULL, time_out, other) == 0 && pthread_join(thread, NULL) == 0);
    OK(pvmem_put(tx, "log", "a", 1) || pvmem_commit(tx));
    OK(pvmem_append_now(other, 0, "log", "bc", 2) || pvmem_begin(one, PVMEM_READ_ONLY, &tx));
    {
        pvmem_metadata metadata = PVMEM_METADATA_INIT;
        OK(pvmem_get_metadata(tx, "log", &metadata) || pvmem_commit(tx));
        size = metadata.size;
    }
    CHECK(size == 3);
    GIVES_NULL(nvread(one, "log", NULL), PVMEM_EUNSUPPORTED, "open as shared");
    OK(pvmem_claim(one, "mine") || pvmem_claim(other, "yours"));
    FAILS(pvmem_claim(other, "mine"), PVMEM_EINUSE, "claimed");
    OK(pvmem_unclaim(one, "mine") || pvmem_claim(other, "mine"));
    OK(pvmem_close(one) || pvmem_close(other));
}

TEST(the_library_names_its_version_and_its_codes) {
    char numbers[32];
    snprintf(numbers, sizeof numbers, "%d.%d.%d", PVMEM_VERSION_MAJOR, PVMEM_VERSION_MINOR,
             PVMEM_VERSION_PATCH);
    CHECK(strcmp(pvmem_version(), PVMEM_VERSION) == 0 && strcmp(numbers, PVMEM_VERSION) == 0);
#define NAMED(code) CHECK(strcmp(pvmem_errname(code), #code) == 0);
#include "codes.inc" /* the test driver lists every code in the header */
    CHECK(strcmp(pvmem_errname(0), "PVMEM_OK") == 0);
    CHECK(strcmp(pvmem_errname(1), "PVMEM_EUNKNOWN") == 0);
}
