/* Unnamed objects, the lives of pointers, and roots. */

#include "harness.h"

TEST(a_new_object_is_zeroed_aligned_and_found_again_through_a_root) {
    for (size_t len = 8; len <= 800000; len *= 10) {
        pvmem_ref object, found;
        void *data;
        size_t size;
        pvmem_tx *tx = begin();
        OK(pvmem_alloc(tx, len, &object, &data));
        unsigned char *bytes = data;
        CHECK(object && (uintptr_t)data % 16 == 0);
        CHECK(bytes[0] == 0 && memcmp(bytes, bytes + 1, len - 1) == 0);
        memset(data, 0x11, len);
        OK(pvmem_set_root(tx, "root", 7, object));
        OK(pvmem_commit(tx));

        reopen();
        CHECK(word_at(object, len - 8) == 0x1111111111111111);
        tx = begin();
        OK(pvmem_get_root(tx, "root", 7, &found));
        OK(pvmem_size_of(tx, found, &size));
        CHECK(found == object && size == len);
        OK(pvmem_free(tx, found));
        OK(pvmem_delete_root(tx, "root"));
        OK(pvmem_commit(tx));
    }
}

TEST(an_abort_undoes_edits_allocations_and_frees) {
    pvmem_ref edited = new_object(64), freed = new_object(64), fresh;
    pvmem_tx *tx = begin();
    *(uint64_t *)edit(tx, edited, 8, 8) = 5;
    OK(pvmem_free(tx, freed));
    OK(pvmem_alloc(tx, 64, &fresh, NULL));
    pvmem_abort(tx);
    CHECK(word_at(edited, 8) == 0 && word_at(freed, 0) == 0 && stats().unnamed_objects == 2);
}

TEST(an_overwrite_replaces_its_range_alone_even_from_the_same_object) {
    for (size_t len = 64; len <= 64000; len *= 1000) {
        const uint64_t words[2] = {5, 6};
        pvmem_ref object = new_object(len);
        pvmem_tx *tx = begin();
        OK(pvmem_prefetch(tx, object, 0, len));
        OK(pvmem_prefetch(tx, ~object, len, 8));
        OK(pvmem_overwrite(tx, object, 8, words, sizeof words));
        OK(pvmem_overwrite(tx, object, 16, edit(tx, object, 8, 16), 16));
        CHECK(pvmem_overwrite(tx, object, len - 8, words, sizeof words) == PVMEM_ERANGE);
        OK(pvmem_commit(tx));
        CHECK(word_at(object, 0) == 0 && word_at(object, 8) == 5 && word_at(object, 16) == 5);
        CHECK(word_at(object, 24) == 6 && word_at(object, 32) == 0);
    }
}

TEST(an_edit_stays_writable_across_loads_and_other_edits) {
    for (size_t len = 64; len <= 640000; len *= 10) {
        pvmem_ref object = new_object(len);
        pvmem_tx *tx = begin();
        uint64_t *first = edit(tx, object, 0, 8), *last = edit(tx, object, len - 8, 8);
        *first = 1;
        CHECK(*(const uint64_t *)load(tx, object, 0, len) == 1);
        *(uint64_t *)edit(tx, object, 8, 8) = 2;
        *first = 3;
        *last = 4;
        CHECK(*(const uint64_t *)load(tx, object, 0, 16) == 3);
        OK(pvmem_commit(tx));
        CHECK(word_at(object, 0) == 3 && word_at(object, 8) == 2 && word_at(object, len - 8) == 4);
    }
}

TEST(pointers_stay_put_while_a_transaction_grows) {
    enum { COUNT = 600 };
    pvmem_ref objects[COUNT];
    uint64_t *words[COUNT];
    for (int round = 0; round < 2; round++) {
        pvmem_tx *tx = begin();
        for (int i = 0; i < COUNT; i++) {
            void *data;
            OK(round ? pvmem_edit(tx, objects[i], 0, 500, &data)
                     : pvmem_alloc(tx, 500, &objects[i], &data));
            words[i] = data;
        }
        for (int i = 0; i < COUNT; i++)
            *words[i] += (uint64_t)i;
        OK(pvmem_commit(tx));
    }
    for (int i = 0; i < COUNT; i++)
        CHECK(word_at(objects[i], 0) == 2 * (uint64_t)i);
}

TEST(random_edits_and_loads_match_a_model) {
    unsigned seed = 1;
    for (size_t size = 200; size <= 20000; size *= 10) {
        unsigned char *model = calloc(2, size), *committed = model + size;
        pvmem_ref object = new_object(size);
        for (int round = 0; round < 12; round++) {
            pvmem_tx *tx = begin();
            for (int step = 0; step < 12; step++) {
                size_t off = (size_t)rand_r(&seed) % (size + 1);
                size_t len = (size_t)rand_r(&seed) % (size - off + 1) >> (step % 3 * 3);
                if (rand_r(&seed) % 3 == 0) {
                    CHECK(memcmp(load(tx, object, off, len), model + off, len) == 0);
                    continue;
                }
                void *data = edit(tx, object, off, len);
                CHECK(memcmp(data, model + off, len) == 0);
                memcpy(data, memset(model + off, rand_r(&seed), len), len);
            }
            if (round % 3 == 1) {
                pvmem_abort(tx);
                memcpy(model, committed, size);
            } else {
                OK(pvmem_commit(tx));
                memcpy(committed, model, size);
            }
        }
        reopen();
        pvmem_tx *tx = begin();
        CHECK(memcmp(load(tx, object, 0, size), model, size) == 0);
        pvmem_abort(tx);
        free(model);
    }
}

TEST(roots_are_typed_listed_and_apart_from_names) {
    pvmem_ref object = new_object(16), found = 0;
    char name[16];
    pvmem_tx *tx = begin();
    OK(pvmem_set_root(tx, "a", 1, object));
    OK(pvmem_set_root(tx, "b1", 1, object));
    OK(pvmem_set_root(tx, "b2", 1, object));
    FAILS(pvmem_get_root(tx, "a", 2, &found), PVMEM_ETYPE, "0x1, not 0x2");
    FAILS(pvmem_get_root(tx, "c", 1, &found), PVMEM_ENOTFOUND, "\"c\"");
    FAILS(pvmem_delete_root(tx, "c"), PVMEM_ENOTFOUND, "\"c\"");
    FAILS(pvmem_list(tx, "", "", name, sizeof name), PVMEM_ENOTFOUND, "");
    CHECK(pvmem_list_roots(tx, "b", "", name, sizeof name) == 0 && strcmp(name, "b1") == 0);
    CHECK(pvmem_list_roots(tx, "b", name, name, sizeof name) == 0 && strcmp(name, "b2") == 0);
    FAILS(pvmem_list_roots(tx, "b", name, name, sizeof name), PVMEM_ENOTFOUND, "");
    OK(pvmem_commit(tx));
    CHECK(found == 0);
}

TEST(stores_to_an_unlogged_object_need_no_transaction) {
    pvmem_ref object;
    void *data;
    pvmem_tx *tx = begin();
    if (!on_direct()) {
        FAILS(pvmem_alloc_unlogged(tx, 100, &object, &data), PVMEM_EUNSUPPORTED, "file medium");
        FAILS(pvmem_persist(store, &object, 8), PVMEM_EUNSUPPORTED, "file medium");
        pvmem_abort(tx);
        return;
    }
    OK(pvmem_alloc_unlogged(tx, 100, &object, &data));
    OK(pvmem_commit(tx));
    tx = begin();
    OK(pvmem_free(tx, object));
    OK(pvmem_commit(tx));
    FAILS(pvmem_persist(store, data, 8), PVMEM_EINVAL, "unlogged");
    for (size_t len = 8; len < 1 << 20; len *= 100) {
        object = new_object(len);
        tx = begin();
        FAILS(pvmem_persist(store, load(tx, object, 0, 8), 8), PVMEM_EINVAL, "unlogged");
        pvmem_abort(tx);
    }

    tx = begin();
    OK(pvmem_alloc_unlogged(tx, 100, &object, &data));
    FAILS(pvmem_persist(store, data, 8), PVMEM_EINVAL, "committed");
    OK(pvmem_commit(tx));
    ((uint64_t *)data)[1] = 77;
    OK(pvmem_persist(store, data, 16));
    FAILS(pvmem_persist(store, &object, 8), PVMEM_EINVAL, "unlogged");
    FAILS(pvmem_persist(store, data, SIZE_MAX), PVMEM_ERANGE, "past the end");
    reopen();
    CHECK(word_at(object, 0) == 0 && word_at(object, 8) == 77);
}
