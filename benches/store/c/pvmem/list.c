/* A linked list that grows at its tail and shrinks at its head. */
#include "store.h"

struct node {
    pvmem_ref next;
    uint64_t value;
};

struct list {
    pvmem_ref head, tail;
};

static pvmem_ref header;

void set_up(void) {
    header = create_store(sizeof(struct list));
}

static uint64_t push(uint64_t op) {
    pvmem_ref node;
    void *fresh;
    begin(0);
    struct list *list = edit(header, 0, sizeof *list);
    must(pvmem_alloc(tx, sizeof(struct node), &node, &fresh));
    ((struct node *)fresh)->value = mix(op);
    if (list->head)
        ((struct node *)edit(list->tail, 0, sizeof(struct node)))->next = node;
    else
        list->head = node;
    list->tail = node;
    return commit(0);
}

static uint64_t pop(uint64_t op) {
    begin(0);
    struct list *list = edit(header, 0, sizeof *list);
    struct node first = *(const struct node *)load(list->head, 0, sizeof first);
    must(pvmem_free(tx, list->head));
    list->head = first.next;
    return commit(first.value ^ op);
}

static uint64_t walk(uint64_t sum) {
    begin(PVMEM_READ_ONLY);
    const struct list *list = load(header, 0, sizeof *list);
    for (pvmem_ref next = list->head; next;) {
        const struct node *node = load(next, 0, sizeof *node);
        sum = 3 * sum + node->value;
        next = node->next;
    }
    return commit(sum);
}

const struct verb verbs[] = {{"push", push},     {"pop", pop},     {"walk", walk},
                             {"settle", settle}, {"digest", walk}, {0}};
