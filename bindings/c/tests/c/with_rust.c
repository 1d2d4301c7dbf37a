/* Usage: PROGRAM STORE. Adds 1 to each of Rust's "scores", and copies the old pairs to "copy". */

#include <pvmem.h>
#include <stdio.h>
#include <string.h>

static int raise_scores(pvmem_tx *tx) {
    pvmem_cursor *cursor;
    pvmem_pair pair;
    uint64_t score;
    int rc;
    if ((rc = pvmem_table_use_types(tx, "scores", "(u16, str)", "u64")) != 0 ||
        (rc = pvmem_cursor_open(tx, "scores", &cursor)) != 0)
        return rc;
    while ((rc = pvmem_cursor_next(cursor, &pair)) == 0) {
        memcpy(&score, pair.value, sizeof score);
        score++;
        if ((rc = pvmem_table_put(tx, "copy", pair.key, pair.key_len, pair.value, 8)) != 0 ||
            (rc = pvmem_cursor_set(cursor, &score, sizeof score)) != 0)
            return rc;
    }
    return rc == PVMEM_ENOTFOUND ? 0 : rc;
}

int main(int argc, char **argv) {
    pvmem *store;
    pvmem_tx *tx;
    if (argc != 2 || pvmem_open(argv[1], NULL, &store) || pvmem_begin(store, 0, &tx) ||
        raise_scores(tx) || pvmem_commit(tx) || pvmem_close(store)) {
        fprintf(stderr, "%s\n", pvmem_errmsg());
        return 1;
    }
}
