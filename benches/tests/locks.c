/* locks STORE: who may open a store beside whom, where the kernel has only flock. */

#include <assert.h>
#include <pvmem.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_as(const char *path, unsigned flags, pvmem **store) {
    pvmem_options options = PVMEM_OPTIONS_INIT;
    options.flags = flags;
    return pvmem_open(path, &options, store);
}

int main(int argc, char **argv) {
    pvmem *writer, *reader, *other;
    char holder[32];
    int status;
    assert(argc == 2 && open_as(argv[1], 0, &writer) == 0);
    snprintf(holder, sizeof holder, "process %d", getpid());
    if (fork() == 0)
        _exit(open_as(argv[1], 0, &other) != PVMEM_EINUSE || !strstr(pvmem_errmsg(), holder));
    assert(wait(&status) > 0 && status == 0);
    /* The first refusal closes a descriptor, which must not release the lock. */
    assert(open_as(argv[1], 0, &other) == PVMEM_EINUSE);
    assert(open_as(argv[1], PVMEM_READ_ONLY, &other) == PVMEM_EINUSE);
    assert(pvmem_checkpoint(writer) == 0 && pvmem_close(writer) == 0);

    assert(open_as(argv[1], PVMEM_READ_ONLY, &reader) == 0);
    assert(open_as(argv[1], PVMEM_READ_ONLY, &other) == 0 && pvmem_close(other) == 0);
    assert(open_as(argv[1], 0, &writer) == PVMEM_EINUSE);
    assert(pvmem_close(reader) == 0 && open_as(argv[1], 0, &writer) == 0);
    return pvmem_close(writer);
}
