/* A red-black tree, with typed references and the TX_ macros. It takes no lock. */
#include "map.h"
#include "pool.h"

TOID_DECLARE(struct node, 1);
typedef TOID(struct node) node_id;

struct node {
    node_id child[2], parent;
    uint64_t key, value, red;
};

static node_id *top;
static uint64_t nodes;

void set_up(void) {
    top = create_pool(room_for(shape.count, sizeof(struct node)), sizeof *top);
    nodes = exact_class(sizeof(struct node));
}

/* One snapshot of a node costs fewer fences than one for each field. */
static struct node *added(node_id node) {
    TX_ADD(node);
    return D_RW(node);
}

static bool is_red(node_id node) {
    return !TOID_IS_NULL(node) && D_RO(node)->red;
}

static int side_of(node_id parent, node_id node) {
    return !TOID_IS_NULL(parent) && TOID_EQUALS(D_RO(parent)->child[1], node);
}

static void attach(node_id parent, int side, node_id node) {
    if (TOID_IS_NULL(parent)) {
        TX_ADD_DIRECT(top);
        *top = node;
    } else {
        added(parent)->child[side] = node;
    }
    if (!TOID_IS_NULL(node))
        added(node)->parent = parent;
}

/* Moves `node` down to `side` of its child, and returns that child. */
static node_id rotate(node_id node, int side) {
    node_id parent = D_RO(node)->parent, raised = D_RO(node)->child[!side];
    attach(parent, side_of(parent, node), raised);
    attach(node, !side, D_RO(raised)->child[side]);
    attach(raised, side, node);
    return raised;
}

/* The node with `key`, or null and the one under which it belongs. */
static node_id find(uint64_t key, node_id *parent) {
    node_id node = *top;
    *parent = TOID_NULL(struct node);
    for (const struct node *it; (it = D_RO(node)) && it->key != key;) {
        *parent = node;
        node = it->child[key > it->key];
    }
    return node;
}

/* This and tx_remove() keep their variables apart from the setjmp() of TX_BEGIN. */
__attribute__((noinline)) static void tx_insert(uint64_t key, uint64_t value) {
    node_id parent, node = find(key, &parent);
    if (!TOID_IS_NULL(node)) {
        TX_SET(node, value, value);
        return;
    }
    node = TX_XALLOC(struct node, sizeof(struct node), nodes);
    *D_RW(node) = (struct node){.key = key, .value = value, .red = true};
    attach(parent, !TOID_IS_NULL(parent) && key > D_RO(parent)->key, node);
    for (; is_red(parent); parent = D_RO(node)->parent) {
        node_id above = D_RO(parent)->parent;
        int side = side_of(above, parent);
        node_id uncle = D_RO(above)->child[!side];
        added(above)->red = true;
        if (!is_red(uncle)) {
            if (side_of(parent, node) != side)
                rotate(parent, side);
            added(rotate(above, !side))->red = false;
            return;
        }
        added(parent)->red = false;
        added(uncle)->red = false;
        node = above;
    }
    if (TOID_IS_NULL(parent))
        added(node)->red = false;
}

/* The paths through `node`, on `side` of `parent`, lack a black node. */
static void refill(node_id parent, int side, node_id node) {
    while (!TOID_IS_NULL(parent) && !is_red(node)) {
        node_id sibling = D_RO(parent)->child[!side];
        if (is_red(sibling)) {
            added(parent)->red = true;
            added(rotate(parent, side))->red = false;
            sibling = D_RO(parent)->child[!side];
        }
        bool is_far_red = is_red(D_RO(sibling)->child[!side]);
        if (is_far_red || is_red(D_RO(sibling)->child[side])) {
            sibling = is_far_red ? sibling : rotate(sibling, !side);
            added(rotate(parent, side))->red = is_red(parent);
            added(parent)->red = false;
            added(D_RO(sibling)->child[!side])->red = false;
            return;
        }
        added(sibling)->red = true;
        node = parent;
        parent = D_RO(node)->parent;
        side = side_of(parent, node);
    }
    if (is_red(node))
        added(node)->red = false;
}

__attribute__((noinline)) static void tx_remove(uint64_t key) {
    node_id parent, node = find(key, &parent);
    if (TOID_IS_NULL(node))
        return;
    if (!TOID_IS_NULL(D_RO(node)->child[0]) && !TOID_IS_NULL(D_RO(node)->child[1])) {
        struct node *kept = added(node);
        for (node = kept->child[1]; !TOID_IS_NULL(D_RO(node)->child[0]);)
            node = D_RO(node)->child[0];
        kept->key = D_RO(node)->key;
        kept->value = D_RO(node)->value;
    }
    struct node gone = *D_RO(node);
    node_id child = gone.child[TOID_IS_NULL(gone.child[0])];
    int side = side_of(gone.parent, node);
    attach(gone.parent, side, child);
    TX_FREE(node);
    if (!gone.red)
        refill(gone.parent, side, child);
}

static void map_insert(uint64_t key, uint64_t op) {
    TX_BEGIN(pool) {
        tx_insert(key, op + 1);
    }
    TX_COMMITTED
}

static void map_remove(uint64_t key) {
    TX_BEGIN(pool) {
        tx_remove(key);
    }
    TX_COMMITTED
}

static uint64_t map_lookup(uint64_t key) {
    node_id parent, node = find(key, &parent);
    return TOID_IS_NULL(node) ? 0 : D_RO(node)->value;
}

/* A sum of where each key and colour is, which the other side's tree must match. */
static uint64_t outline(node_id node) {
    const struct node *it = D_RO(node);
    return it ? mix(it->key + it->red + outline(it->child[0])) ^ outline(it->child[1]) : 0;
}

static uint64_t audit(uint64_t op) {
    return op + outline(*top);
}

const struct verb verbs[] = {MAP_VERBS, {"audit", audit}, {0}};
