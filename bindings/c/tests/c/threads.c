/* Threads, conflicts and retries. */

#include "harness.h"

#include <pthread.h>

enum { THREADS = 4, ACCOUNTS = 3, TRANSFERS = 40 };

struct account {
    int64_t balance;
    uint64_t transfers;
};

static pvmem_ref accounts[ACCOUNTS];

static void run_threads(void *(*run)(void *)) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], NULL, run, (void *)i));
    for (size_t i = 0; i < THREADS; i++)
        OK(pthread_join(threads[i], NULL));
}

/* Returns how many times it had to run the work again. */
static int transact(unsigned flags, int (*work)(pvmem_tx *, size_t), size_t argument) {
    for (int retries = 0;; retries++) {
        pvmem_tx *tx;
        OK(pvmem_begin(store, flags, &tx));
        int result = work(tx, argument);
        if (result == 0)
            result = pvmem_commit(tx);
        else
            pvmem_abort(tx);
        if (result == 0)
            return retries;
        CHECK(result == PVMEM_ECONFLICT);
    }
}

static int add(pvmem_tx *tx, size_t index, int64_t amount) {
    void *data;
    int result = pvmem_edit(tx, accounts[index % ACCOUNTS], 0, sizeof(struct account), &data);
    if (result == 0) {
        ((struct account *)data)->balance += amount;
        ((struct account *)data)->transfers += amount > 0;
    }
    return result;
}

static int transfer(pvmem_tx *tx, size_t from) {
    int result = add(tx, from, -7);
    return result ? result : add(tx, from + 1, 7);
}

static int audit(pvmem_tx *tx, size_t unused) {
    int64_t sum = 0;
    (void)unused;
    for (int i = 0; i < ACCOUNTS; i++) {
        const void *data;
        int result = pvmem_load(tx, accounts[i], 0, sizeof(struct account), &data);
        if (result)
            return result;
        sum += ((const struct account *)data)->balance;
    }
    CHECK(sum == 0);
    return 0;
}

static void *bank(void *number) {
    const unsigned flags[THREADS] = {0, PVMEM_UNDO, PVMEM_BUFFERED, PVMEM_EXCLUSIVE};
    for (size_t i = 0, me = (size_t)number; i < TRANSFERS; i++) {
        int retries = transact(flags[me], transfer, me + i);
        CHECK(retries == 0 || flags[me] != PVMEM_EXCLUSIVE);
        transact(PVMEM_READ_ONLY, audit, 0);
    }
    return NULL;
}

static uint64_t transfers_made(void) {
    uint64_t count = 0;
    for (int i = 0; i < ACCOUNTS; i++)
        count += word_at(accounts[i], offsetof(struct account, transfers));
    return count;
}

static void open_accounts(void) {
    for (int i = 0; i < ACCOUNTS; i++)
        accounts[i] = new_object(sizeof(struct account));
}

TEST(threads_move_money_and_the_sum_never_changes) {
    open_accounts();
    run_threads(bank);
    reopen();
    transact(0, audit, 0);
    CHECK(transfers_made() == THREADS * TRANSFERS);
}

static pthread_barrier_t both_hold_one;
static __thread int attempts;

static int cross(pvmem_tx *tx, size_t mine) {
    int result = add(tx, mine, -1);
    if (attempts++ == 0)
        pthread_barrier_wait(&both_hold_one);
    return result ? result : add(tx, 1 - mine, 1);
}

static void *cross_from_the_second(void *retries) {
    *(int *)retries = transact(0, cross, 1);
    return NULL;
}

TEST(a_deadlock_is_a_conflict_and_the_retry_succeeds) {
    pthread_t thread;
    int theirs;
    open_accounts();
    attempts = 0;
    OK(pthread_barrier_init(&both_hold_one, NULL, 2));
    OK(pthread_create(&thread, NULL, cross_from_the_second, &theirs));
    int mine = transact(0, cross, 0);
    OK(pthread_join(thread, NULL));
    OK(pthread_barrier_destroy(&both_hold_one));
    CHECK(mine + theirs > 0 && transfers_made() == 2);
}

static void *exit_in_a_transaction(void *unused) {
    OK(add(begin(), 0, 100));
    return unused;
}

TEST(a_thread_that_exits_aborts_its_transaction) {
    open_accounts();
    for (int i = 0; i < 3; i++)
        in_thread(exit_in_a_transaction, NULL);
    CHECK(transact(0, transfer, 0) == 0 && transfers_made() == 1);
}

static ptrdiff_t read_nothing(void *context, void *buffer, size_t len) {
    (void)context, (void)buffer, (void)len;
    pthread_testcancel();
    return 0;
}

/* Its cancellation is pending throughout, so the first cancellation point would end it. */
/* The sanitizer does not clean the frame of a cancelled thread, and trips over it later. */
__attribute__((no_sanitize_address)) static void *work_while_cancelled(void *finished) {
    const unsigned flags[] = {0, PVMEM_BUFFERED, PVMEM_RELAXED, PVMEM_UNDO};
    unsigned char *large = pattern(1 << 20);
    pvmem *second;
    pvmem_tx *tx;
    OK(pthread_cancel(pthread_self()));
    for (int i = 0; i < 4; i++) {
        OK(pvmem_begin(store, flags[i], &tx));
        OK(add(tx, 0, 1) || pvmem_put(tx, "large", large, 1 << 20));
        OK(pvmem_put_stream(tx, "stream", read_nothing, NULL, 0) || pvmem_commit(tx));
    }
    FAILS(pvmem_open(path, NULL, &second), PVMEM_EINUSE, "this process");
    OK(nvcommit(store, nvread(store, "large", NULL)));
    OK(pvmem_sync(store) || pvmem_checkpoint(store) || pvmem_compact(store));
    OK(pvmem_check(store, NULL, NULL) || pvmem_backup(store, other_path));
    reopen();
    free(large);
    *(int *)finished = 1;
    pthread_testcancel();
    return NULL;
}

TEST(no_call_is_a_cancellation_point) {
    pthread_t thread;
    void *result;
    int finished = 0;
    open_accounts();
    OK(pthread_create(&thread, NULL, work_while_cancelled, &finished));
    OK(pthread_join(thread, &result));
    CHECK(result == PTHREAD_CANCELED && finished && transfers_made() == 4);
}

static void *count_in_a_working_copy(void *number) {
    char name[] = {(char)('a' + (size_t)number), 0};
    char *count = nvmalloc(store, name, 1);
    CHECK(count);
    while (*count < 20) {
        ++*count;
        OK(nvcommit(store, count));
    }
    return NULL;
}

TEST(working_copies_commit_from_many_threads_and_never_report_a_conflict) {
    run_threads(count_in_a_working_copy);
    for (char name[] = "a"; name[0] < 'a' + THREADS; name[0]++)
        CHECK(holds(name, "\x14", 1));
}

static void *begin_until_closed(void *unused) {
    pvmem_tx *tx;
    int result;
    for (int i = 0; (result = pvmem_begin(store, PVMEM_READ_ONLY, &tx)) == 0; i++) {
        OK(pvmem_commit(tx));
        if (i == 0)
            pthread_barrier_wait(&both_hold_one);
        if (i % 64 == 0)
            sched_yield();
    }
    FAILS(result, PVMEM_EHANDLE, "closed");
    return unused;
}

TEST(closing_while_another_thread_begins_is_refused_or_wins_cleanly) {
    pthread_t thread;
    int result;
    OK(pthread_barrier_init(&both_hold_one, NULL, 2));
    OK(pthread_create(&thread, NULL, begin_until_closed, NULL));
    pthread_barrier_wait(&both_hold_one);
    while ((result = pvmem_close(store)) == PVMEM_EBUSY)
        sched_yield();
    OK(result);
    OK(pthread_join(thread, NULL));
    OK(pthread_barrier_destroy(&both_hold_one));
    store = NULL;
}
