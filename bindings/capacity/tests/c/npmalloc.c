/* The C calls. "any" suits every source; "file" a directory; "small" NVM of under 1 GiB. */

#include "support.h"

#include <pvmem-capacity.h>

static void *touched(void *block) {
    CHECK(block);
    return memset(block, 1, 1);
}

static void *allocate(void *unused) {
    (void)unused;
    return touched(npmalloc(100));
}

static void each_policy_places_an_allocation(void) {
    CHECK(mib_in_nvm(npmalloc(4 * MIB), 4) == 4);
    CHECK(mib_in_nvm(npmalloc_with(PVMEM_NVMREVERT, 4 * MIB), 4) == 0);
    CHECK(mib_in_nvm(npmalloc_with(PVMEM_NVMBIND, 4 * MIB), 4) == 4);
    CHECK(!in_nvm(touched(npmalloc_with(PVMEM_NVMREVERT, 100))));
    CHECK(in_nvm(touched(npmalloc_with(PVMEM_NVMBIND, 100))));
    CHECK(!in_nvm(touched(malloc(100))));
}

static void a_thread_overrides_its_process(void) {
    CHECK(in_nvm(allocate(NULL)));
    CHECK(npmalloc_set_policy(PVMEM_NVMREVERT) == 0);
    CHECK(!in_nvm(allocate(NULL)) && !in_nvm(on_a_thread(allocate, NULL)));
    CHECK(npmalloc_set_thread_policy(PVMEM_NVMBIND) == 0);
    CHECK(in_nvm(allocate(NULL)) && !in_nvm(on_a_thread(allocate, NULL)));
    CHECK(npmalloc_set_thread_policy(PVMEM_NVMINHERIT) == 0);
    CHECK(!in_nvm(allocate(NULL)));
}

static void a_block_never_changes_its_policy(void) {
    npfree(allocate(NULL));
    npfree(touched(npmalloc_with(PVMEM_NVMREVERT, 100)));
    CHECK(in_nvm(allocate(NULL)));
    CHECK(mib_in_nvm(nprealloc(npmalloc_with(PVMEM_NVMREVERT, 100), 3 * MIB), 3) == 0);
}

static void nvmrevert_keeps_to_its_budget_and_gets_it_back(void) {
    npmalloc_set_dram_budget(8 * MIB);
    CHECK(npmalloc_set_policy(PVMEM_NVMREVERT) == 0);
    char *block = npmalloc(16 * MIB);
    CHECK(mib_in_nvm(block, 16) == 8 && !in_nvm(block));
    npfree(block);
    CHECK(mib_in_nvm(npmalloc(6 * MIB), 6) == 0);
    npmalloc_set_dram_budget(PVMEM_NO_BUDGET);
    CHECK(mib_in_nvm(npmalloc(16 * MIB), 16) <= 2);
}

static void reused_memory_is_zeroed(void) {
    for (int round = 0; round < 3; round++) {
        char *block = npcalloc(9, MIB), *neighbour = npmalloc(20000);
        CHECK(block && neighbour && all_are(block, 9 * MIB, 0));
        npfree(memset(block, 7, 9 * MIB));
    }
}

static void a_forked_child_has_its_own_heap(void) {
    char *block = memset(npmalloc(3 * MIB), 'a', 3 * MIB), byte;
    int parent_wrote[2];
    CHECK(pipe(parent_wrote) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(parent_wrote[0], &byte, 1) == 1 && all_are(block, 3 * MIB, 'a'));
        CHECK(mib_in_nvm(memset(block, 'c', 3 * MIB), 3) == 3 && in_nvm(allocate(NULL)));
        _exit(0);
    }
    memset(block, 'p', 3 * MIB);
    CHECK(write(parent_wrote[1], "", 1) == 1);
    CHECK(status_of(child) == 0 && all_are(block, 3 * MIB, 'p'));
}

static void bad_arguments_are_refused(void) {
    CHECK(strstr(npmalloc_init("node:x"), "`x` is not a list of nodes"));
    CHECK(strstr(npmalloc_init("node:999"), "node 999 has no memory"));
    CHECK(strstr(npmalloc_init("/absent"), "/absent: No such file"));
    CHECK(strstr(npmalloc_init("/dev/null"), "/dev/null is not a pool"));
    CHECK(npmalloc_init(NULL) == NULL);
    CHECK(npmalloc_set_policy(PVMEM_NVMINHERIT) == -1 && errno == EINVAL);
    CHECK(npmalloc_set_thread_policy(-1) == -1 && errno == EINVAL);
    CHECK(!npmalloc_with(4, 1) && errno == EINVAL);
    CHECK(!npcalloc(SIZE_MAX / 2, 3) && errno == ENOMEM);
    CHECK(!npaligned_alloc(24, 24) && errno == EINVAL);
    CHECK(!npmalloc(SIZE_MAX) && errno == ENOMEM);
    CHECK(!npmalloc((size_t)1 << 42) && !npmalloc_with(PVMEM_NVMBIND, (size_t)1 << 42));
    npfree(NULL);
    CHECK(npmalloc(0) && !nprealloc(nprealloc(NULL, 5), 0));
    char *aligned = npaligned_alloc(4 * MIB, 10);
    CHECK(aligned && (uintptr_t)aligned % (4 * MIB) == 0 && npmalloc_usable_size(aligned) >= 10);
}

static void only_nvmpreferred_falls_back(void) {
    char *kept = strcpy(npmalloc_with(PVMEM_NVMBIND, 10), "kept");
    npmalloc_set_dram_budget(0);
    exhaust_files();
    for (int attempt = 0; attempt < 2000; attempt++)
        CHECK(!nprealloc(kept, 4 * MIB) && errno == ENOMEM);
    CHECK(!npmalloc_with(PVMEM_NVMREVERT, 1) && strcmp(kept, "kept") == 0);
    CHECK(mib_in_nvm(npmalloc(4 * MIB), 4) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0);
    CHECK(mib_in_nvm(npmalloc_with(PVMEM_NVMBIND, 4 * MIB), 4) == 4);
}

static void *fill_free_and_idle(void *freed) {
    char *blocks[256];
    for (int n = 0; n < 256; n++)
        blocks[n] = touched(npmalloc(MIB / 8));
    for (int n = 1; n < 256; n++)
        npfree(blocks[n]);
    CHECK(write(((int *)freed)[1], "", 1) == 1);
    pause();
    return NULL;
}

static void what_an_idle_thread_freed_serves_another(void) {
    npmalloc_set_dram_budget(40 * MIB);
    CHECK(npmalloc_set_policy(PVMEM_NVMREVERT) == 0);
    exhaust_files();
    int freed[2];
    pthread_t idle;
    CHECK(pipe(freed) == 0 && pthread_create(&idle, NULL, fill_free_and_idle, freed) == 0);
    CHECK(read(freed[0], &(char){0}, 1) == 1);
    for (int n = 0; n < 24; n++)
        touched(npmalloc(MIB));
}

static void a_child_with_no_room_for_its_copy_never_shares(void) {
    char *preferred = strcpy(npmalloc(10), "parent");
    for (int bound = 0; bound < 2; bound++) {
        CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0);
        CHECK(!bound || npmalloc_with(PVMEM_NVMBIND, 10));
        exhaust_files();
        pid_t child = fork();
        if (child == 0)
            _exit(strcmp(preferred, "parent") || in_nvm(strcpy(preferred, "child")));
        CHECK(status_of(child) == (bound ? 125 : 0) && strcmp(preferred, "parent") == 0);
    }
}

static void a_limit_on_address_space_is_no_obstacle(void) {
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){300 * MIB, 300 * MIB}) == 0);
    CHECK(mib_in_nvm(npmalloc(40 * MIB), 40) == 40 && !npmalloc(300 * MIB));
    a_forked_child_has_its_own_heap();
}

static void nvmbind_fails_when_nvm_is_full_and_nvmpreferred_spills(void) {
    size_t blocks = 0;
    char *last = NULL;
    for (char *next; (next = npmalloc_with(PVMEM_NVMBIND, 16 * MIB)); last = next)
        CHECK(++blocks < 64 && in_nvm(touched(next + 15 * MIB)));
    CHECK(errno == ENOMEM && blocks > 2);
    char *spilled = npmalloc(64 * MIB);
    CHECK(spilled && mib_in_nvm(memset(spilled, 1, 64 * MIB), 64) < 64);
    npfree(spilled);
    npfree(last);
    CHECK(mib_in_nvm(npmalloc_with(PVMEM_NVMBIND, 8 * MIB), 8) == 8);
}

static volatile int stop;

static void *churn(void *mark) {
    char *blocks[64] = {0};
    for (size_t n = 0; n < 20000 || !stop; n++) {
        size_t slot = n % 64, size = 1 + slot * 300;
        CHECK(!blocks[slot] || all_are(blocks[slot], size, *(char *)mark));
        npfree(blocks[slot]);
        blocks[slot] = memset(npmalloc(size), *(char *)mark, size);
    }
    return NULL;
}

static void threads_come_and_go_and_allocate_beside_forks(void) {
    pthread_t threads[3];
    for (int n = 0; n < 3; n++)
        CHECK(pthread_create(&threads[n], NULL, churn, &"abc"[n]) == 0);
    for (int round = 0; round < 4; round++) {
        npfree(on_a_thread(allocate, NULL));
        a_forked_child_has_its_own_heap();
    }
    stop = 1;
    for (int n = 0; n < 3; n++)
        CHECK(pthread_join(threads[n], NULL) == 0);
}

int main(int argc, char **argv) {
    static const struct test tests[] = {
        TEST("any", each_policy_places_an_allocation),
        TEST("any", a_thread_overrides_its_process),
        TEST("any", a_block_never_changes_its_policy),
        TEST("any", nvmrevert_keeps_to_its_budget_and_gets_it_back),
        TEST("any", reused_memory_is_zeroed),
        TEST("any", a_forked_child_has_its_own_heap),
        TEST("any", bad_arguments_are_refused),
        TEST("fork", a_forked_child_has_its_own_heap),
        TEST("fork", threads_come_and_go_and_allocate_beside_forks),
        TEST("file", only_nvmpreferred_falls_back),
        TEST("file", what_an_idle_thread_freed_serves_another),
        TEST("file", a_child_with_no_room_for_its_copy_never_shares),
        TEST("file", a_limit_on_address_space_is_no_obstacle),
        TEST("small", nvmbind_fails_when_nvm_is_full_and_nvmpreferred_spills),
    };
    return argc < 2 || run_tests(tests, sizeof tests / sizeof *tests, argv);
}
