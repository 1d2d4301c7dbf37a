/* A program that knows nothing of pVM, for `pvmemctl run --policy nvmbind`. */

#include "support.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pwd.h>
#include <stdatomic.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

static void *every_call(void *unused) {
    void *aligned = NULL;
    CHECK(posix_memalign(&aligned, 3, 1) == EINVAL && posix_memalign(&aligned, 256, 1) == 0);
    char *blocks[] = {malloc(1),       calloc(1, 1), realloc(malloc(1), MIB), strdup("a"), aligned,
                      memalign(64, 1), valloc(1),    aligned_alloc(64, 64),   pvalloc(1)};
    CHECK((uintptr_t)aligned % 256 == 0 && malloc_usable_size(blocks[8]) >= 4096);
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        CHECK(blocks[i] && in_nvm(memset(blocks[i], 1, 1)));
        free(blocks[i]);
    }
    return unused;
}

static void every_call_of_every_thread_is_placed(void) {
    every_call(NULL);
    for (int thread = 0; thread < 40; thread++)
        on_a_thread(every_call, NULL);
}

static void descriptors_belong_to_the_program(void) {
    int own = fileno(tmpfile());
    for (int descriptor = 3; descriptor < 64; descriptor++)
        dup2(own, descriptor);
    struct stat status;
    CHECK(mib_in_nvm(malloc(8 * MIB), 8) == 8 && fstat(own, &status) == 0 && status.st_size == 0);
}

static pthread_barrier_t step;
static pthread_key_t keys[40];

static void *hold_across_fork(void *file) {
    flockfile(file);
    pthread_setspecific(keys[39], file);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return pthread_getspecific(keys[39]);
}

static void a_child_leaves_the_state_of_its_parents_threads_alone(void) {
    CHECK(!in_nvm(getpwuid(0)->pw_name));
    FILE *file = fopen("/dev/null", "w");
    pthread_t thread;
    void *kept;
    for (int i = 0; i < 40; i++)
        pthread_key_create(&keys[i], NULL);
    pthread_barrier_init(&step, NULL, 2);
    pthread_create(&thread, NULL, hold_across_fork, file);
    pthread_barrier_wait(&step);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(status_of(child) == 0 && ftrylockfile(file) != 0);
    pthread_barrier_wait(&step);
    CHECK(pthread_join(thread, &kept) == 0 && kept == file);
}

static char *volatile marked;

static void mark_before(void) {
    marked[0] = 'b';
}

static void mark_child(void) {
    marked[1] = 'c';
}

static void the_programs_handlers_see_the_right_heap(void) {
    marked = strdup("--");
    pthread_atfork(mark_before, NULL, mark_child);
    pid_t child = fork();
    if (child == 0)
        _exit(strcmp(marked, "bc") != 0);
    CHECK(status_of(child) == 0 && strcmp(marked, "b-") == 0);
}

static atomic_int stop;

static void *churn(void *unused) {
    for (unsigned n = 0; !stop; n++) {
        char *volatile block = malloc(n % 64 ? n % 5000 + 1 : 9 * MIB);
        CHECK(block);
        free(block);
    }
    return unused;
}

static void forks_go_through_while_threads_allocate(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (child == 0)
            _exit(mib_in_nvm(malloc(9 * MIB), 9) != 9);
        CHECK(status_of(child) == 0);
    }
    stop = 1;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

enum { SPAN = 3 * MIB / sizeof(long) };
static volatile long counted;

/* At any one moment its three counters fall, by at most one in all. It takes no signal. */
static void *count_up(void *heap) {
    volatile long *counters = heap;
    sigset_t all;
    CHECK(sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
    for (long n = 1; !stop; n++) {
        counters[0] = n;
        counters[SPAN] = n;
        counted = n;
    }
    return NULL;
}

/* It holds a lock that `fork` takes after its handlers, and makes threads that soon end. */
static void *keep_glibc_busy(void *unused) {
    while (!stop) {
        fflush(NULL);
        on_a_thread(every_call, NULL);
    }
    return unused;
}

static void *sleep_on(void *unused) {
    sleep(1000);
    CHECK(!"the sleep is cut short");
    return unused;
}

static void a_child_has_the_heap_of_one_moment(void) {
    long *counters = calloc(SPAN + 1, sizeof *counters);
    void *(*const works[])(void *) = {count_up, keep_glibc_busy, sleep_on};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, works[i], counters) == 0);
    for (int round = 0; round < 8; round++) {
        for (long before = counted; counted == before;)
            sched_yield();
        pid_t child = fork();
        if (child == 0)
            _exit(!(counters[0] >= counters[SPAN] && counters[SPAN] >= counted &&
                    counters[0] - counted <= 1));
        CHECK(status_of(child) == 0);
    }
    CHECK(waitpid(-1, NULL, __WALL | WNOHANG) == -1 && errno == ECHILD);
    stop = 1;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void write_in_raw_children(char *block) {
    for (int bare = 0; bare < 2; bare++) {
        pid_t child = bare ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : _Fork();
        if (child == 0) {
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            _exit(!strcpy(block, "child"));
        }
        status_of(child);
        CHECK(strcmp(block, "parent") == 0);
    }
}

static void a_child_that_ran_no_handler_cannot_change_its_parents_heap(void) {
    char *inherited = strdup("parent"), *fresh = malloc(5 * MIB);
    write_in_raw_children(inherited);
    write_in_raw_children(strcpy(fresh + 4 * MIB, "parent"));
    pid_t child = fork();
    write_in_raw_children(inherited);
    CHECK(child == 0 || status_of(child) == 0);
}

static void a_child_whose_parent_cannot_be_paused_ends_and_changes_nothing(void) {
    pid_t traced = fork();
    if (traced == 0) {
        char *block = strdup("parent");
        pthread_t thread;
        CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
        sigset_t all;
        CHECK(sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
        CHECK(pthread_create(&thread, NULL, churn, NULL) == 0 && freopen("/dev/null", "w", stderr));
        pid_t child = fork();
        if (child == 0)
            _exit(!strcpy(block, "child"));
        _exit(status_of(child) != 125 || strcmp(block, "parent") != 0);
    }
    CHECK(status_of(traced) == 0);
}

/* How many of the pages that these blocks lay in have memory behind them. */
static size_t pages_held(char **blocks, size_t count) {
    size_t held = 0;
    int map = open("/proc/self/pagemap", O_RDONLY);
    for (size_t n = 0; n < count; n++) {
        uint64_t entry;
        CHECK(pread(map, &entry, 8, (uintptr_t)blocks[n] / getpagesize() * 8) == 8);
        held += entry >> 63;
    }
    close(map);
    return held;
}

static void a_freed_heap_is_returned_while_the_program_is_idle(void) {
    enum { COUNT = 6000, SIZE = 4096, STRIDE = 397 };
    static char *blocks[COUNT];
    for (size_t n = 0; n < COUNT; n++)
        blocks[n] = memset(malloc(SIZE), 1, SIZE);
    CHECK(pages_held(blocks, COUNT) == COUNT);
    /* Out of order, and some stay in every part of the heap. */
    for (size_t n = 0; n < COUNT; n++)
        if (n * STRIDE % COUNT % 100)
            free(blocks[n * STRIDE % COUNT]);
    for (int tries = 0; pages_held(blocks, COUNT) > COUNT / 10; usleep(100000))
        CHECK(++tries < 300);
    for (size_t n = 0; n < COUNT; n++)
        CHECK(n % 100 ? all_are(blocks[n] = calloc(1, SIZE), SIZE, 0) && in_nvm(blocks[n])
                      : all_are(blocks[n], SIZE, 1));
    /* The thread that returned it does not keep the process alive. */
    pthread_exit(NULL);
}

static void a_small_heap_leaves_a_program_its_one_thread(void) {
    struct stat tasks;
    every_call(NULL);
    CHECK(stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3);
}

static void a_deeply_bound_plug_in_shares_the_heap(void) {
    void *plug_in = dlopen(getenv("PLUG_IN"), RTLD_LAZY | RTLD_DEEPBIND);
    CHECK(plug_in);
    char *(*swap)(char *);
    *(void **)&swap = dlsym(plug_in, "swap");
    char *block = swap(strdup("ours"));
    CHECK(in_nvm(block) && strcmp(block, "theirs") == 0);
    free(block);
}

int main(int argc, char **argv) {
    static const struct test tests[] = {
        TEST("any", every_call_of_every_thread_is_placed),
        TEST("any", descriptors_belong_to_the_program),
        TEST("any", a_child_leaves_the_state_of_its_parents_threads_alone),
        TEST("any", the_programs_handlers_see_the_right_heap),
        TEST("any", a_child_that_ran_no_handler_cannot_change_its_parents_heap),
        TEST("any", a_small_heap_leaves_a_program_its_one_thread),
        TEST("idle", a_freed_heap_is_returned_while_the_program_is_idle),
        TEST("plug-in", a_deeply_bound_plug_in_shares_the_heap),
        TEST("moment", a_child_has_the_heap_of_one_moment),
        TEST("race", a_child_whose_parent_cannot_be_paused_ends_and_changes_nothing),
        TEST("race", forks_go_through_while_threads_allocate),
    };
    return argc < 2 || run_tests(tests, sizeof tests / sizeof *tests, argv);
}
