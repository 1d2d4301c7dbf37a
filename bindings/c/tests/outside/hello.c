/* Prints how many times it has run. */

#include <pvmem.h>
#include <stdio.h>

int main(void) {
    pvmem *store;
    pvmem_tx *tx;
    const void *runs;
    size_t count;
    if (pvmem_open("hello.pvm", NULL, &store) || pvmem_begin(store, 0, &tx) ||
        pvmem_append(tx, "runs", "+", 1) || pvmem_get(tx, "runs", &runs, &count) ||
        pvmem_commit(tx) || pvmem_close(store)) {
        fprintf(stderr, "%s\n", pvmem_errmsg());
        return 1;
    }
    printf("%zu\n", count);
    return 0;
}
