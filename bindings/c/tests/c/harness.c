/* Usage: PROGRAM DIRECTORY [PART-OF-A-NAME] */

#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

struct test *tests;
pvmem *store;
char path[4096];
char other_path[4096];
static unsigned logging;

void fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: failed: %s\nlast error: %s: %s\n", file, line, what,
            pvmem_errname(pvmem_errcode()), pvmem_errmsg());
    _exit(EXIT_FAILURE);
}

int last_error_is(int code, const char *words) {
    return pvmem_errcode() == code && pvmem_errmsg()[0] && strstr(pvmem_errmsg(), words);
}

pvmem_tx *begin(void) {
    pvmem_tx *tx;
    OK(pvmem_begin(store, 0, &tx));
    return tx;
}

static void open_store(void) {
    pvmem_options options = PVMEM_OPTIONS_INIT;
    options.flags = logging;
    /* Valgrind takes time in proportion to a mapping's size. */
    options.address_space = 1 << 28;
    OK(pvmem_open(path, &options, &store));
}

void reopen(void) {
    if (store)
        OK(pvmem_close(store));
    open_store();
}

pvmem_stats stats(void) {
    pvmem_stats now = PVMEM_STATS_INIT;
    OK(pvmem_stat(store, &now));
    return now;
}

int on_direct(void) {
    return getenv("PVMEM_FORCE_PMEM") != NULL;
}

void put(const char *name, const char *text) {
    pvmem_tx *tx = begin();
    OK(pvmem_put(tx, name, text, strlen(text)));
    OK(pvmem_commit(tx));
}

int holds(const char *name, const void *bytes, size_t len) {
    pvmem_tx *tx = begin();
    const void *data;
    size_t got;
    int same = pvmem_get(tx, name, &data, &got) == 0 && got == len && !memcmp(data, bytes, len);
    OK(pvmem_commit(tx));
    return same;
}

int holds_text(const char *name, const char *text) {
    return holds(name, text, strlen(text));
}

int absent(const char *name) {
    pvmem_tx *tx = begin();
    pvmem_metadata metadata = PVMEM_METADATA_INIT;
    int result = pvmem_get_metadata(tx, name, &metadata);
    OK(pvmem_commit(tx));
    return result == PVMEM_ENOTFOUND;
}

pvmem_ref new_object(size_t len) {
    pvmem_tx *tx = begin();
    pvmem_ref object;
    OK(pvmem_alloc(tx, len, &object, NULL));
    OK(pvmem_commit(tx));
    return object;
}

uint64_t word_at(pvmem_ref object, size_t off) {
    pvmem_tx *tx = begin();
    uint64_t word = *(const uint64_t *)load(tx, object, off, sizeof word);
    OK(pvmem_commit(tx));
    return word;
}

void *edit(pvmem_tx *tx, pvmem_ref object, size_t off, size_t len) {
    void *data;
    OK(pvmem_edit(tx, object, off, len, &data));
    return data;
}

const void *load(pvmem_tx *tx, pvmem_ref object, size_t off, size_t len) {
    const void *data;
    OK(pvmem_load(tx, object, off, len, &data));
    return data;
}

unsigned char *pattern(size_t len) {
    unsigned char *bytes = malloc(len);
    CHECK(bytes);
    for (size_t i = 0; i < len; i++)
        bytes[i] = (unsigned char)(i % 251 + i / 251);
    return bytes;
}

void in_child(void (*run)(void *), void *context) {
    int status;
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(120);
        run(context);
        /* The child holds its parent's memory, which Valgrind would search at _exit. */
        execlp("true", "true", (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS);
}

void in_thread(void *(*run)(void *), void *context) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, run, context));
    OK(pthread_join(thread, NULL));
}

int main(int argc, char **argv) {
    int count = 0;
    CHECK(argc >= 2);
    snprintf(path, sizeof path, "%s/store.pvm", argv[1]);
    snprintf(other_path, sizeof other_path, "%s/other.pvm", argv[1]);
    for (struct test *test = tests; test; test = test->next) {
        for (int undo = 0; undo < 2 && (argc == 2 || strstr(test->name, argv[2])); undo++) {
            printf("%s (%s)\n", test->name, undo ? "UNDO" : "WAL");
            fflush(stdout);
            alarm(120); /* a hang fails the test */
            logging = undo ? PVMEM_UNDO : PVMEM_WAL;
            open_store();
            CHECK(stats().medium == (on_direct() ? PVMEM_MEDIUM_DIRECT : PVMEM_MEDIUM_FILE));
            test->run();
            if (store) {
                OK(pvmem_check(store, NULL, NULL));
                OK(pvmem_close(store));
            }
            OK(unlink(path));
            unlink(other_path);
            count++;
        }
    }
    CHECK(count > 0);
    return EXIT_SUCCESS;
}
