/* libpmemobj: a chained hash map with values in its entries. The root's table is its buckets,
 * sized in advance, so it never pays to grow. */
#include "pool.h"

/* The link that holds the entry for `key`, or else the null link that ends its chain. */
static PMEMoid *find(const struct root *root, uint64_t key) {
    PMEMoid *link = (PMEMoid *)pmemobj_direct(root->table) + pick(key, root->table_len);
    for (struct entry *entry; (entry = pmemobj_direct(*link)) && entry->key != key;)
        link = &entry->next;
    return link;
}

int obj_hash_insert(const struct pool *pool, uint64_t key, uint64_t op) {
    TX_BEGIN_PARAM(pool->pop, TX_PARAM_RWLOCK, &pool->root->lock) {
        PMEMoid *link = find(pool->root, key);
        struct entry *entry = pmemobj_direct(*link);
        if (entry) {
            TX_ADD_FIELD_DIRECT(entry, value);
        } else {
            TX_ADD_DIRECT(link);
            *link = pmemobj_tx_xalloc(sizeof *entry, 0, POBJ_CLASS_ID(CLASS_ENTRY));
            entry = pmemobj_direct(*link);
            entry->key = key;
            entry->next = OID_NULL;
        }
        stamp(entry->value.words, VALUE_WORDS, op);
    }
    TX_END
    return pmemobj_tx_errno();
}

int obj_hash_remove(const struct pool *pool, uint64_t key) {
    TX_BEGIN_PARAM(pool->pop, TX_PARAM_RWLOCK, &pool->root->lock) {
        PMEMoid *link = find(pool->root, key);
        PMEMoid old = *link;
        const struct entry *entry = pmemobj_direct(old);
        if (entry) {
            TX_ADD_DIRECT(link);
            *link = entry->next;
            pmemobj_tx_free(old);
        }
    }
    TX_END
    return pmemobj_tx_errno();
}

/* Gives the sum of the value's words, or 0 if there is none. */
int obj_hash_lookup(const struct pool *pool, uint64_t key, uint64_t *sum) {
    int error = pmemobj_rwlock_rdlock(pool->pop, &pool->root->lock);
    if (error)
        return error;
    const struct entry *entry = pmemobj_direct(*find(pool->root, key));
    *sum = entry ? value_sum(&entry->value) : 0;
    return pmemobj_rwlock_unlock(pool->pop, &pool->root->lock);
}
