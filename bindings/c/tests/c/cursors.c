/* Cursors on tables. */

#include "harness.h"

enum { KEYS = 512, NOWHERE = -1, LONGEST = 1500 };

/* Key number n is n in two bytes, high one first. Its value is the start of `bytes`. */
struct model {
    int len[KEYS]; /* or NOWHERE */
};

struct walker {
    pvmem_cursor *cursor;
    int from, to, at;
    int was_found; /* or else at is nowhere, or where a seek found nothing */
};

static unsigned char *bytes;
static unsigned seed;

static int below(int limit) {
    return rand_r(&seed) % limit;
}

static const unsigned char *key_of(int n) {
    static unsigned char keys[KEYS + 1][2];
    keys[n][0] = (unsigned char)(n >> 8);
    keys[n][1] = (unsigned char)n;
    return keys[n];
}

static void open_three(pvmem_tx *tx, struct walker *walkers) {
    int from = below(KEYS / 2), to = from + below(KEYS / 2);
    walkers[0] = (struct walker){NULL, 0, KEYS, NOWHERE, 0};
    walkers[1] = (struct walker){NULL, from, to, NOWHERE, 0};
    walkers[2] = (struct walker){NULL, 256, 512, NOWHERE, 0};
    OK(pvmem_cursor_open(tx, "t", &walkers[0].cursor));
    OK(pvmem_cursor_open_range(tx, "t", key_of(from), 2, key_of(to), 2, &walkers[1].cursor));
    OK(pvmem_cursor_open_prefix(tx, "t", "\1", 1, &walkers[2].cursor));
}

/* The move that gave result and pair should have found the first key from n on, in that direction.
 */
static void arrives(struct walker *walker, const struct model *model, int n, int direction,
                    int result, const pvmem_pair *pair) {
    if (direction > 0 && n < walker->from)
        n = walker->from;
    if (direction < 0 && n >= walker->to)
        n = walker->to - 1;
    while (n >= walker->from && n < walker->to && model->len[n] == NOWHERE)
        n += direction;
    if (n < walker->from || n >= walker->to) {
        FAILS(result, PVMEM_ENOTFOUND, "no such pair");
        return;
    }
    CHECK(result == 0 && pair->key_len == 2 && !memcmp(pair->key, key_of(n), 2));
    CHECK(pair->value_len == (size_t)model->len[n] && !memcmp(pair->value, bytes, pair->value_len));
    walker->at = n;
    walker->was_found = 1;
}

static void move(struct walker *walker, const struct model *model) {
    pvmem_cursor *cursor = walker->cursor;
    pvmem_pair pair;
    int kind = below(9), n = below(KEYS);
    if (kind == 0)
        arrives(walker, model, walker->from, 1, pvmem_cursor_first(cursor, &pair), &pair);
    if (kind == 1)
        arrives(walker, model, walker->to - 1, -1, pvmem_cursor_last(cursor, &pair), &pair);
    if (kind == 2) {
        walker->at = n;
        walker->was_found = 0;
        arrives(walker, model, n, 1, pvmem_cursor_seek(cursor, key_of(n), 2, &pair), &pair);
    }
    for (int steps = kind > 2 ? 1 + below(6) : 0; steps > 0; steps--) {
        int at = walker->at;
        if (kind % 2)
            arrives(walker, model, at == NOWHERE ? walker->from : at + 1, 1,
                    pvmem_cursor_next(cursor, &pair), &pair);
        else
            arrives(walker, model, (at == NOWHERE ? walker->to : at) - 1, -1,
                    pvmem_cursor_prev(cursor, &pair), &pair);
    }
}

/* Changes the table at a cursor or just beside it. */
static void change(pvmem_tx *tx, const struct walker *walker, struct model *model) {
    int len = below(3) ? below(below(8) ? 200 : LONGEST) : NOWHERE, n = walker->at, result;
    if (walker->was_found && below(2)) {
        result = len == NOWHERE ? pvmem_cursor_remove(walker->cursor)
                                : pvmem_cursor_set(walker->cursor, bytes, len);
    } else {
        n = (n + KEYS + below(7) - 3) % KEYS;
        result = len == NOWHERE ? pvmem_table_remove(tx, "t", key_of(n), 2)
                                : pvmem_table_put(tx, "t", key_of(n), 2, bytes, len);
    }
    CHECK(result == (len == NOWHERE && model->len[n] == NOWHERE ? PVMEM_ENOTFOUND : 0));
    model->len[n] = len;
}

TEST(cursors_agree_with_a_model_through_changes_and_in_a_snapshot) {
    struct model now, then;
    struct walker writing[3], reading[3];
    pvmem_tx *snapshot, *tx = begin();
    seed = 1;
    bytes = pattern(LONGEST);
    for (int n = 0; n < KEYS; n++)
        if ((now.len[n] = below(2) ? below(200) : NOWHERE) != NOWHERE)
            OK(pvmem_table_put(tx, "t", key_of(n), 2, bytes, now.len[n]));
    OK(pvmem_commit(tx));
    then = now;
    OK(pvmem_begin(store, PVMEM_READ_ONLY, &snapshot));
    open_three(snapshot, reading);
    for (int round = 0; round < 4; round++) {
        tx = begin();
        open_three(tx, writing);
        for (int i = 0; i < 200; i++) {
            move(&writing[below(3)], &now);
            move(&reading[below(3)], &then);
            if (below(2))
                change(tx, &writing[below(3)], &now);
        }
        OK(pvmem_commit(tx));
    }
    pvmem_pair pair;
    OK(pvmem_cursor_first(reading[0].cursor, &pair));
    FAILS(pvmem_cursor_remove(reading[0].cursor), PVMEM_EREADONLY, "read-only");
    OK(pvmem_commit(snapshot));
    free(bytes);
}

/* A cursor at "a", in a table that also has "b". */
static pvmem_cursor *at_a(pvmem_tx *tx) {
    pvmem_cursor *cursor;
    pvmem_pair pair;
    OK(pvmem_table_put(tx, "t", "a", 1, "first", 5));
    OK(pvmem_table_put(tx, "t", "b", 1, "second", 6));
    OK(pvmem_cursor_open(tx, "t", &cursor));
    OK(pvmem_cursor_first(cursor, &pair));
    return cursor;
}

TEST(a_cursor_takes_its_own_bytes_and_outlives_its_table) {
    pvmem_pair pair;
    pvmem_tx *tx = begin();
    pvmem_cursor *cursor = at_a(tx);
    OK(pvmem_cursor_first(cursor, &pair));
    OK(pvmem_cursor_set(cursor, (const char *)pair.value + 1, 4));
    OK(pvmem_cursor_first(cursor, &pair));
    CHECK(pair.value_len == 4 && !memcmp(pair.value, "irst", 4));
    OK(pvmem_table_drop(tx, "t"));
    FAILS(pvmem_cursor_next(cursor, &pair), PVMEM_ENOTFOUND, "");
    FAILS(pvmem_cursor_remove(cursor), PVMEM_ENOTFOUND, "already removed");
    OK(pvmem_table_put(tx, "t", "c", 1, "", 0));
    CHECK(pvmem_cursor_next(cursor, &pair) == 0 && !memcmp(pair.key, "c", 1));
    OK(pvmem_commit(tx));
}

static void every_call_fails(pvmem_cursor *bad, int code, const char *words) {
    pvmem_pair pair;
    FAILS(pvmem_cursor_first(bad, &pair), code, words);
    FAILS(pvmem_cursor_last(bad, &pair), code, words);
    FAILS(pvmem_cursor_next(bad, &pair), code, words);
    FAILS(pvmem_cursor_prev(bad, &pair), code, words);
    FAILS(pvmem_cursor_seek(bad, "a", 1, &pair), code, words);
    FAILS(pvmem_cursor_set(bad, "x", 1), code, words);
    FAILS(pvmem_cursor_remove(bad), code, words);
    CHECK(pvmem_cursor_close(bad) == (bad ? code : 0));
}

static void *from_another_thread(void *cursor) {
    every_call_fails(cursor, PVMEM_ETHREAD, "did not open the cursor");
    return NULL;
}

static void from_a_child(void *cursor) {
    every_call_fails(cursor, PVMEM_EFORKED, "fork");
}

static ptrdiff_t from_a_callback(void *cursor, void *buffer, size_t len) {
    (void)buffer, (void)len;
    every_call_fails(cursor, PVMEM_EBUSY, "callback");
    return 0;
}

static void *exit_with_a_cursor(void *out) {
    *(pvmem_cursor **)out = at_a(begin());
    return NULL;
}

TEST(a_cursor_that_is_stale_or_foreign_is_refused) {
    pvmem_pair pair;
    pvmem_tx *tx = begin();
    pvmem_cursor *closed = at_a(tx), *cursor = at_a(tx);
    OK(pvmem_cursor_close(closed));
    every_call_fails(closed, PVMEM_EHANDLE, "closed");
    every_call_fails(NULL, PVMEM_EINVAL, "`cursor`");
    every_call_fails((pvmem_cursor *)tx, PVMEM_EHANDLE, "");
    FAILS(pvmem_commit((pvmem_tx *)cursor), PVMEM_EHANDLE, "");
    in_thread(from_another_thread, cursor);
    in_child(from_a_child, cursor);
    OK(pvmem_put_stream(tx, "a", from_a_callback, cursor, 0));
    CHECK(pvmem_cursor_next(cursor, &pair) == 0 && !memcmp(pair.value, "second", 6));
    OK(pvmem_commit(tx));

    tx = begin();
    pvmem_cursor *aborted = at_a(tx);
    every_call_fails(cursor, PVMEM_EHANDLE, "ended");
    pvmem_abort(tx);
    in_thread(exit_with_a_cursor, &cursor);
    reopen();
    every_call_fails(aborted, PVMEM_EHANDLE, "ended");
    every_call_fails(cursor, PVMEM_ETHREAD, "");
}

TEST(a_bad_argument_to_a_cursor_is_named_and_moves_nothing) {
    pvmem_pair pair;
    pvmem_tx *tx = begin();
    pvmem_cursor *other, *cursor = at_a(tx);
    FAILS(pvmem_cursor_open(tx, NULL, &other), PVMEM_EINVAL, "`table`");
    FAILS(pvmem_cursor_open(tx, "", &other), PVMEM_EINVAL, "empty");
    FAILS(pvmem_cursor_open(tx, "t", NULL), PVMEM_EINVAL, "`out`");
    FAILS(pvmem_cursor_next(cursor, NULL), PVMEM_EINVAL, "`out`");
    FAILS(pvmem_cursor_seek(cursor, NULL, 1, &pair), PVMEM_EINVAL, "`key`");
    FAILS(pvmem_cursor_set(cursor, NULL, 1), PVMEM_EINVAL, "`value`");
    CHECK(pvmem_cursor_next(cursor, &pair) == 0 && !memcmp(pair.key, "b", 1));
    OK(pvmem_cursor_open(tx, "t", &other));
    FAILS(pvmem_cursor_set(other, "", 0), PVMEM_EINVAL, "not moved");
    FAILS(pvmem_cursor_remove(other), PVMEM_EINVAL, "not moved");
    OK(pvmem_cursor_open_prefix(tx, "t", "a", 1, &other));
    OK(pvmem_cursor_first(other, &pair));
    FAILS(pvmem_cursor_seek(other, "b", 1, &pair), PVMEM_ENOTFOUND, "");
    FAILS(pvmem_cursor_remove(other), PVMEM_EINVAL, "not moved");
    OK(pvmem_commit(tx));
}
