/* A chained hash map with values in its entries. It has a bucket for each key from the start, so
 * it never pays to grow. */
#include "map.h"
#include "pool.h"

struct entry {
    uint64_t key;
    PMEMoid next;
    struct value value;
};

static struct {
    PMEMrwlock lock;
    PMEMoid buckets[];
} * root;
static uint64_t entries;

void set_up(void) {
    root = create_pool(room_for(shape.count, 256), sizeof *root + shape.count * sizeof(PMEMoid));
    entries = exact_class(sizeof(struct entry));
}

/* The link that holds the entry for `key`, or else the null link that ends its chain. */
static PMEMoid *find(uint64_t key) {
    PMEMoid *link = &root->buckets[pick(key, shape.count)];
    for (struct entry *entry; (entry = pmemobj_direct(*link)) && entry->key != key;)
        link = &entry->next;
    return link;
}

static void map_insert(uint64_t key, uint64_t op) {
    TX_BEGIN_PARAM(pool, TX_PARAM_RWLOCK, &root->lock) {
        PMEMoid *link = find(key);
        struct entry *entry = pmemobj_direct(*link);
        if (entry) {
            TX_ADD_FIELD_DIRECT(entry, value);
        } else {
            TX_ADD_DIRECT(link);
            entry = pmemobj_direct(*link = pmemobj_tx_xalloc(sizeof *entry, 0, entries));
            entry->key = key;
            entry->next = OID_NULL;
        }
        stamp(&entry->value, op);
    }
    TX_COMMITTED
}

static void map_remove(uint64_t key) {
    TX_BEGIN_PARAM(pool, TX_PARAM_RWLOCK, &root->lock) {
        PMEMoid *link = find(key), old = *link;
        const struct entry *entry = pmemobj_direct(old);
        if (entry) {
            TX_ADD_DIRECT(link);
            *link = entry->next;
            pmemobj_tx_free(old);
        }
    }
    TX_COMMITTED
}

static uint64_t map_lookup(uint64_t key) {
    must(!pmemobj_rwlock_rdlock(pool, &root->lock));
    const struct entry *entry = pmemobj_direct(*find(key));
    uint64_t sum = entry ? sum_of(&entry->value, sizeof entry->value) : 0;
    must(!pmemobj_rwlock_unlock(pool, &root->lock));
    return sum;
}

const struct verb verbs[] = {MAP_VERBS, {0}};
