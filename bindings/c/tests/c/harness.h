/* Each TEST runs once with WAL and once with UNDO, on a new store that must be sound afterwards. */

#ifndef HARNESS_H
#define HARNESS_H

#include <pvmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct test {
    const char *name;
    void (*run)(void);
    struct test *next;
};

extern struct test *tests;
extern pvmem *store;
extern char path[4096];       /* of the store */
extern char other_path[4096]; /* where there is no file yet */

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        static struct test test = {#name, name, NULL};                                             \
        test.next = tests;                                                                         \
        tests = &test;                                                                             \
    }                                                                                              \
    static void name(void)

#define CHECK(holds) ((holds) ? (void)0 : fail(__FILE__, __LINE__, #holds))
#define OK(call)     CHECK((call) == 0)
/* The call fails with this code, and with a message that contains these words. */
#define FAILS(call, code, words)      CHECK((call) == (code) && last_error_is(code, words))
#define GIVES_NULL(call, code, words) CHECK(!(call) && last_error_is(code, words))

__attribute__((noreturn)) void fail(const char *file, int line, const char *what);
int last_error_is(int code, const char *words);

pvmem_tx *begin(void);
void reopen(void);
pvmem_stats stats(void);
int on_direct(void);

/* Each of these is a transaction of its own. */
void put(const char *name, const char *text);
int holds(const char *name, const void *bytes, size_t len);
int holds_text(const char *name, const char *text);
int absent(const char *name);
pvmem_ref new_object(size_t len);
uint64_t word_at(pvmem_ref, size_t off);

void *edit(pvmem_tx *, pvmem_ref, size_t off, size_t len);
const void *load(pvmem_tx *, pvmem_ref, size_t off, size_t len);

/* Bytes that do not repeat within any page. The caller frees them. */
unsigned char *pattern(size_t len);

/* Runs a function in a forked child, or on another thread, and waits for it. */
void in_child(void (*)(void *), void *context);
void in_thread(void *(*)(void *), void *context);

#endif
