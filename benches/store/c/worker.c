/* The end of worker.rs's protocol for a side in C, which has one thread. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "worker.h"

struct shape shape;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* Times the operations, `step` of them together. */
static void answer(const struct verb *verb, uint64_t op, uint64_t count, uint64_t step) {
    uint64_t sum = 0, *times = malloc(count / step * sizeof *times);
    for (uint64_t i = 0; i < count / step; i++) {
        uint64_t start = now();
        for (uint64_t end = op + step; op < end; op++)
            sum += verb->run(op);
        times[i] = now() - start;
    }
    printf("%" PRIu64, sum);
    for (uint64_t i = 0; i < count / step; i++)
        printf(" %" PRIu64, times[i]);
    free(times);
}

int main(int argc, char **argv) {
    if (argc != 7)
        errx(2, "usage: %s PATH MEDIUM COUNT SIZE BATCH STYLE", argv[0]);
    shape = (struct shape){argv[1],       argv[6],       !strcmp(argv[2], "direct"),
                           atol(argv[3]), atol(argv[4]), atol(argv[5])};
    uint64_t first = now(), end;
    set_up();
    printf("%" PRIu64, now() - first);
    for (const struct verb *verb = verbs; verb->name; verb++)
        printf(" %s", verb->name);

    char line[128], name[32], timing[8];
    while (puts(""), fflush(stdout), fgets(line, sizeof line, stdin)) {
        if (sscanf(line, "%31s %" SCNu64 " %" SCNu64 " 1 %7s", name, &first, &end, timing) != 4)
            errx(1, "cannot read the request %s", line);
        const struct verb *verb = verbs;
        while (strcmp(verb->name, name))
            if (!(++verb)->name)
                errx(1, "there is no verb %s", name);
        answer(verb, first, end - first, strcmp(timing, "each") ? end - first : 1);
    }
}
