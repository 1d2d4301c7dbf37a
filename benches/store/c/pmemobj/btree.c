/* A B+ tree that splits and merges on the way down, and snapshots only what moves.
 * Values are objects of their own, so that a shift moves 24 bytes an item. */
#include "map.h"
#include "pool.h"

/* MIN is well under half, so that a merge is not followed at once by a split. */
enum { MAX = 32, MIN = 8 };

/* In a leaf, a key and its value. Above, a child and a lower bound of its keys; the first item of
 * a level's first node bounds nothing. */
struct item {
    uint64_t key;
    PMEMoid oid;
};

struct node {
    uint32_t len;
    uint32_t height;
    struct item items[MAX];
};

static struct {
    PMEMrwlock lock;
    PMEMoid top;
} * root;
static uint64_t values;

void set_up(void) {
    root = create_pool(room_for(shape.count, 256), sizeof *root);
    values = exact_class(sizeof(struct value));
}

/* The index of the first item above `key`, at or after `low`. */
static uint32_t above(const struct node *node, uint32_t low, uint64_t key) {
    for (uint32_t high = node->len; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (node->items[middle].key <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint32_t route(const struct node *node, uint64_t key) {
    return above(node, 1, key) - 1;
}

static struct node *child(const struct node *node, uint32_t index) {
    return pmemobj_direct(node->items[index].oid);
}

static PMEMoid new_node(uint32_t height, const struct item *items, uint32_t len) {
    PMEMoid oid = pmemobj_tx_alloc(sizeof(struct node), 0);
    struct node *node = pmemobj_direct(oid);
    node->len = len;
    node->height = height;
    memcpy(node->items, items, len * sizeof *items);
    return oid;
}

static void put_items(struct node *node, uint32_t at, const struct item *items, uint32_t count) {
    size_t after = (node->len - at) * sizeof *items;
    pmemobj_tx_add_range_direct(&node->items[at], after + count * sizeof *items);
    memmove(&node->items[at + count], &node->items[at], after);
    memcpy(&node->items[at], items, count * sizeof *items);
    TX_SET_DIRECT(node, len, node->len + count);
}

static void cut_items(struct node *node, uint32_t at, uint32_t count) {
    size_t after = (node->len - at - count) * sizeof(struct item);
    if (after) {
        pmemobj_tx_add_range_direct(&node->items[at], after);
        memmove(&node->items[at], &node->items[at + count], after);
    }
    TX_SET_DIRECT(node, len, node->len - count);
}

static void split(struct node *parent, uint32_t index) {
    struct node *left = child(parent, index);
    const struct item *half = &left->items[MAX / 2];
    struct item right = {half->key, new_node(left->height, half, MAX / 2)};
    cut_items(left, MAX / 2, MAX / 2);
    put_items(parent, index + 1, &right, 1);
}

/* Merges the children at `index` and `index + 1`, or evens them out. */
static void rebalance(struct node *parent, uint32_t index) {
    struct node *left = child(parent, index), *right = child(parent, index + 1);
    if (left->len + right->len <= MAX - MIN) {
        put_items(left, left->len, right->items, right->len);
        pmemobj_tx_free(parent->items[index + 1].oid);
        cut_items(parent, index + 1, 1);
        return;
    }
    if (left->len < right->len) {
        uint32_t count = (right->len - left->len) / 2;
        put_items(left, left->len, right->items, count);
        cut_items(right, 0, count);
    } else {
        uint32_t count = (left->len - right->len) / 2;
        put_items(right, 0, &left->items[left->len - count], count);
        cut_items(left, left->len - count, count);
    }
    TX_SET_DIRECT(&parent->items[index + 1], key, right->items[0].key);
}

static void tx_insert(uint64_t key, uint64_t op) {
    struct item item = {key, new_value(values, op)};
    struct node *node = pmemobj_direct(root->top);
    if (!node) {
        TX_SET_DIRECT(root, top, new_node(0, &item, 1));
        return;
    }
    if (node->len == MAX) {
        struct item only = {0, root->top};
        TX_SET_DIRECT(root, top, new_node(node->height + 1, &only, 1));
        node = pmemobj_direct(root->top);
    }
    while (node->height) {
        uint32_t index = route(node, key);
        if (child(node, index)->len == MAX) {
            split(node, index);
            index = route(node, key);
        }
        node = child(node, index);
    }
    uint32_t at = above(node, 0, key);
    if (at && node->items[at - 1].key == key) {
        pmemobj_tx_free(node->items[at - 1].oid);
        TX_SET_DIRECT(&node->items[at - 1], oid, item.oid);
    } else {
        put_items(node, at, &item, 1);
    }
}

static void tx_remove(uint64_t key) {
    struct node *top = pmemobj_direct(root->top), *node = top;
    if (!top)
        return;
    while (node->height) {
        uint32_t index = route(node, key);
        if (child(node, index)->len <= MIN) {
            rebalance(node, index ? index - 1 : 0);
            index = route(node, key);
        }
        node = child(node, index);
    }
    uint32_t at = above(node, 0, key);
    if (at && node->items[at - 1].key == key) {
        pmemobj_tx_free(node->items[at - 1].oid);
        cut_items(node, at - 1, 1);
    }
    if (top->height && top->len == 1) {
        pmemobj_tx_free(root->top);
        TX_SET_DIRECT(root, top, top->items[0].oid);
    }
}

static void map_insert(uint64_t key, uint64_t op) {
    TX_BEGIN_PARAM(pool, TX_PARAM_RWLOCK, &root->lock) {
        tx_insert(key, op);
    }
    TX_COMMITTED
}

static void map_remove(uint64_t key) {
    TX_BEGIN_PARAM(pool, TX_PARAM_RWLOCK, &root->lock) {
        tx_remove(key);
    }
    TX_COMMITTED
}

static uint64_t map_lookup(uint64_t key) {
    must(!pmemobj_rwlock_rdlock(pool, &root->lock));
    const struct node *node = pmemobj_direct(root->top);
    while (node && node->height)
        node = child(node, route(node, key));
    uint64_t at = node ? above(node, 0, key) : 0, sum = 0;
    if (at && node->items[at - 1].key == key)
        sum = sum_of(pmemobj_direct(node->items[at - 1].oid), sizeof(struct value));
    must(!pmemobj_rwlock_unlock(pool, &root->lock));
    return sum;
}

const struct verb verbs[] = {MAP_VERBS, {0}};
