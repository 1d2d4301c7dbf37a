/* A red-black tree, with pvmem_run() and the typed helpers. */
#include "map.h"
#include "store.h"

struct node {
    pvmem_ref child[2], parent;
    uint64_t key, value, red;
};

/* It holds the reference to the top node. */
static pvmem_ref header;

void set_up(void) {
    header = create_store(sizeof(pvmem_ref));
}

/* Either pointer lasts until the node's next edit. */
#define seen(ref)   PVMEM_LOAD(tx, struct node, ref)
#define edited(ref) PVMEM_EDIT(tx, struct node, ref)

static bool is_red(pvmem_tx *tx, pvmem_ref node) {
    return node && seen(node)->red;
}

static int side_of(pvmem_tx *tx, pvmem_ref parent, pvmem_ref node) {
    return parent && seen(parent)->child[1] == node;
}

static void attach(pvmem_tx *tx, pvmem_ref parent, int side, pvmem_ref node) {
    if (parent)
        edited(parent)->child[side] = node;
    else
        *PVMEM_EDIT(tx, pvmem_ref, header) = node;
    if (node)
        edited(node)->parent = parent;
}

/* Moves `node` down to `side` of its child, and returns that child. */
static pvmem_ref rotate(pvmem_tx *tx, pvmem_ref node, int side) {
    struct node old = *seen(node);
    pvmem_ref raised = old.child[!side];
    attach(tx, old.parent, side_of(tx, old.parent, node), raised);
    attach(tx, node, !side, seen(raised)->child[side]);
    attach(tx, raised, side, node);
    return raised;
}

/* The node with `key`, or 0 and the one under which it belongs. */
static pvmem_ref find(pvmem_tx *tx, uint64_t key, pvmem_ref *parent) {
    pvmem_ref node = *PVMEM_LOAD(tx, pvmem_ref, header);
    *parent = 0;
    for (const struct node *it; node && (it = seen(node))->key != key;) {
        *parent = node;
        node = it->child[key > it->key];
    }
    return node;
}

static int tx_insert(pvmem_tx *tx, void *pair) {
    uint64_t key = ((uint64_t *)pair)[0], value = ((uint64_t *)pair)[1];
    pvmem_ref parent, node = find(tx, key, &parent);
    if (node)
        return PVMEM_SET(tx, struct node, node, value, value);
    *PVMEM_NEW(tx, struct node, &node) = (struct node){.key = key, .value = value, .red = true};
    attach(tx, parent, parent && key > seen(parent)->key, node);
    for (; is_red(tx, parent); parent = seen(node)->parent) {
        pvmem_ref above = seen(parent)->parent;
        struct node *grandparent = edited(above);
        int side = grandparent->child[1] == parent;
        pvmem_ref uncle = grandparent->child[!side];
        grandparent->red = true;
        if (!is_red(tx, uncle)) {
            if (side_of(tx, parent, node) != side)
                rotate(tx, parent, side);
            edited(rotate(tx, above, !side))->red = false;
            return 0;
        }
        edited(parent)->red = false;
        edited(uncle)->red = false;
        node = above;
    }
    return parent ? 0 : PVMEM_SET(tx, struct node, node, red, false);
}

/* The paths through `node`, on `side` of `parent`, lack a black node. */
static void refill(pvmem_tx *tx, pvmem_ref parent, int side, pvmem_ref node) {
    while (parent && !is_red(tx, node)) {
        pvmem_ref sibling = seen(parent)->child[!side];
        if (is_red(tx, sibling)) {
            edited(parent)->red = true;
            edited(rotate(tx, parent, side))->red = false;
            sibling = seen(parent)->child[!side];
        }
        struct node old = *seen(sibling);
        bool is_far_red = is_red(tx, old.child[!side]);
        if (is_far_red || is_red(tx, old.child[side])) {
            bool was_red = is_red(tx, parent);
            pvmem_ref far = is_far_red ? old.child[!side] : sibling;
            if (!is_far_red)
                rotate(tx, sibling, !side);
            edited(rotate(tx, parent, side))->red = was_red;
            edited(parent)->red = false;
            edited(far)->red = false;
            return;
        }
        edited(sibling)->red = true;
        node = parent;
        parent = seen(node)->parent;
        side = side_of(tx, parent, node);
    }
    if (is_red(tx, node))
        edited(node)->red = false;
}

static int tx_remove(pvmem_tx *tx, void *key) {
    pvmem_ref parent, node = find(tx, *(uint64_t *)key, &parent);
    if (!node)
        return 0;
    struct node gone = *seen(node);
    if (gone.child[0] && gone.child[1]) {
        struct node *kept = edited(node);
        for (node = gone.child[1]; (gone = *seen(node)).child[0];)
            node = gone.child[0];
        kept->key = gone.key;
        kept->value = gone.value;
    }
    pvmem_ref child = gone.child[!gone.child[0]];
    int side = side_of(tx, gone.parent, node);
    attach(tx, gone.parent, side, child);
    if (!gone.red)
        refill(tx, gone.parent, side, child);
    return pvmem_free(tx, node);
}

static void map_insert(uint64_t key, uint64_t op) {
    must(pvmem_run(store, 0, tx_insert, (uint64_t[]){key, op + 1}));
}

static void map_remove(uint64_t key) {
    must(pvmem_run(store, 0, tx_remove, &key));
}

static int tx_lookup(pvmem_tx *tx, void *key_then_value) {
    pvmem_ref parent, node = find(tx, *(uint64_t *)key_then_value, &parent);
    *(uint64_t *)key_then_value = node ? seen(node)->value : 0;
    return 0;
}

static uint64_t map_lookup(uint64_t word) {
    must(pvmem_run(store, PVMEM_READ_ONLY, tx_lookup, &word));
    return word;
}

/* Checks the tree's rules, and returns the black nodes on each path down from `node`. */
static int black_height(pvmem_tx *tx, pvmem_ref node) {
    if (!node)
        return 0;
    struct node it = *seen(node);
    int height = black_height(tx, it.child[0]);
    if (height != black_height(tx, it.child[1]) || (it.red && is_red(tx, it.parent)))
        errx(1, "the tree is out of balance");
    return height + !it.red;
}

/* A sum of where each key and colour is, which the other side's tree must match. */
static uint64_t outline(pvmem_tx *tx, pvmem_ref node) {
    const struct node *it = node ? seen(node) : NULL;
    return it ? mix(it->key + it->red + outline(tx, it->child[0])) ^ outline(tx, it->child[1]) : 0;
}

static uint64_t audit(uint64_t op) {
    begin(PVMEM_READ_ONLY);
    pvmem_ref top = *PVMEM_LOAD(tx, pvmem_ref, header);
    black_height(tx, top);
    return commit(op + outline(tx, top));
}

const struct verb verbs[] = {MAP_VERBS, {"audit", audit}, {"settle", settle}, {0}};
