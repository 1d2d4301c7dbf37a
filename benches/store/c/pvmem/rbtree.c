/* A red-black tree, with pvmem_load() and pvmem_edit(). */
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

static pvmem_ref top(void) {
    return *(const pvmem_ref *)load(header, 0, sizeof(pvmem_ref));
}

/* Either pointer lasts until the node's next edit. */
static const struct node *seen(pvmem_ref node) {
    return load(node, 0, sizeof(struct node));
}

static struct node *edited(pvmem_ref node) {
    return edit(node, 0, sizeof(struct node));
}

static bool is_red(pvmem_ref node) {
    return node && seen(node)->red;
}

static int side_of(pvmem_ref parent, pvmem_ref node) {
    return parent && seen(parent)->child[1] == node;
}

static void attach(pvmem_ref parent, int side, pvmem_ref node) {
    if (parent)
        edited(parent)->child[side] = node;
    else
        *(pvmem_ref *)edit(header, 0, sizeof node) = node;
    if (node)
        edited(node)->parent = parent;
}

/* Moves `node` down to `side` of its child, and returns that child. */
static pvmem_ref rotate(pvmem_ref node, int side) {
    struct node old = *seen(node);
    pvmem_ref raised = old.child[!side];
    attach(old.parent, side_of(old.parent, node), raised);
    attach(node, !side, seen(raised)->child[side]);
    attach(raised, side, node);
    return raised;
}

/* The node with `key`, or 0 and the one under which it belongs. */
static pvmem_ref find(uint64_t key, pvmem_ref *parent) {
    pvmem_ref node = top();
    *parent = 0;
    for (const struct node *it; node && (it = seen(node))->key != key;) {
        *parent = node;
        node = it->child[key > it->key];
    }
    return node;
}

static void tx_insert(uint64_t key, uint64_t value) {
    pvmem_ref parent, node = find(key, &parent);
    void *fresh;
    if (node) {
        edited(node)->value = value;
        return;
    }
    must(pvmem_alloc(tx, sizeof(struct node), &node, &fresh));
    *(struct node *)fresh = (struct node){.key = key, .value = value, .red = true};
    attach(parent, parent && key > seen(parent)->key, node);
    for (; is_red(parent); parent = seen(node)->parent) {
        pvmem_ref above = seen(parent)->parent;
        struct node *grandparent = edited(above);
        int side = grandparent->child[1] == parent;
        pvmem_ref uncle = grandparent->child[!side];
        grandparent->red = true;
        if (!is_red(uncle)) {
            if (side_of(parent, node) != side)
                rotate(parent, side);
            edited(rotate(above, !side))->red = false;
            return;
        }
        edited(parent)->red = false;
        edited(uncle)->red = false;
        node = above;
    }
    if (!parent)
        edited(node)->red = false;
}

/* The paths through `node`, on `side` of `parent`, lack a black node. */
static void refill(pvmem_ref parent, int side, pvmem_ref node) {
    while (parent && !is_red(node)) {
        pvmem_ref sibling = seen(parent)->child[!side];
        if (is_red(sibling)) {
            edited(parent)->red = true;
            edited(rotate(parent, side))->red = false;
            sibling = seen(parent)->child[!side];
        }
        struct node old = *seen(sibling);
        bool is_far_red = is_red(old.child[!side]);
        if (is_far_red || is_red(old.child[side])) {
            bool was_red = is_red(parent);
            pvmem_ref far = is_far_red ? old.child[!side] : sibling;
            if (!is_far_red)
                rotate(sibling, !side);
            edited(rotate(parent, side))->red = was_red;
            edited(parent)->red = false;
            edited(far)->red = false;
            return;
        }
        edited(sibling)->red = true;
        node = parent;
        parent = seen(node)->parent;
        side = side_of(parent, node);
    }
    if (is_red(node))
        edited(node)->red = false;
}

static void tx_remove(uint64_t key) {
    pvmem_ref parent, node = find(key, &parent);
    if (!node)
        return;
    struct node gone = *seen(node);
    if (gone.child[0] && gone.child[1]) {
        struct node *kept = edited(node);
        for (node = gone.child[1]; (gone = *seen(node)).child[0];)
            node = gone.child[0];
        kept->key = gone.key;
        kept->value = gone.value;
    }
    pvmem_ref child = gone.child[!gone.child[0]];
    int side = side_of(gone.parent, node);
    attach(gone.parent, side, child);
    must(pvmem_free(tx, node));
    if (!gone.red)
        refill(gone.parent, side, child);
}

static void map_insert(uint64_t key, uint64_t op) {
    begin(0);
    tx_insert(key, op + 1);
    commit(0);
}

static void map_remove(uint64_t key) {
    begin(0);
    tx_remove(key);
    commit(0);
}

static uint64_t map_lookup(uint64_t key) {
    begin(PVMEM_READ_ONLY);
    pvmem_ref parent, node = find(key, &parent);
    return commit(node ? seen(node)->value : 0);
}

/* Checks the tree's rules, and returns the black nodes on each path down from `node`. */
static int black_height(pvmem_ref node) {
    if (!node)
        return 0;
    struct node it = *seen(node);
    int height = black_height(it.child[0]);
    if (height != black_height(it.child[1]) || (it.red && is_red(it.parent)))
        errx(1, "the tree is out of balance");
    return height + !it.red;
}

/* A sum of where each key and colour is, which the other side's tree must match. */
static uint64_t outline(pvmem_ref node) {
    const struct node *it = node ? seen(node) : NULL;
    return it ? mix(it->key + it->red + outline(it->child[0])) ^ outline(it->child[1]) : 0;
}

static uint64_t audit(uint64_t op) {
    begin(PVMEM_READ_ONLY);
    black_height(top());
    return commit(op + outline(top()));
}

const struct verb verbs[] = {MAP_VERBS, {"audit", audit}, {"settle", settle}, {0}};
