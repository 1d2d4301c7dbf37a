/* Registers a fork handler, and only then opens the library that its argument names. */

#include "support.h"

#include <dlfcn.h>

static char *block;

static void in_child(void) {
    strcpy(block, "child");
}

int main(int argc, char **argv) {
    void *(*allocate)(size_t);
    CHECK(argc == 2 && pthread_atfork(NULL, NULL, in_child) == 0);
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    *(void **)&allocate = dlsym(dlopen(argv[1], RTLD_NOW), "npmalloc");
    CHECK(allocate && in_nvm(block = strcpy(allocate(10), "parent")));
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    status_of(child);
    return strcmp(block, "parent") != 0;
}
