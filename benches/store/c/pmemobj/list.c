/* A linked list that grows at its tail and shrinks at its head. It takes no lock. */
#include "pool.h"

TOID_DECLARE(struct node, 1);

struct node {
    TOID(struct node) next;
    uint64_t value;
};

static struct list { TOID(struct node) head, tail; } * list;
static uint64_t nodes;

void set_up(void) {
    list = create_pool(room_for(shape.count, 64), sizeof *list);
    nodes = exact_class(sizeof(struct node));
}

static uint64_t push(uint64_t op) {
    TX_BEGIN(pool) {
        TOID(struct node) node = TX_XALLOC(struct node, sizeof(struct node), nodes);
        *D_RW(node) = (struct node){.value = mix(op)};
        if (TOID_IS_NULL(list->head))
            TX_SET_DIRECT(list, head, node);
        else
            TX_SET(list->tail, next, node);
        TX_SET_DIRECT(list, tail, node);
    }
    TX_COMMITTED
    return 0;
}

static uint64_t pop(uint64_t op) {
    TOID(struct node) first = list->head;
    uint64_t value = D_RO(first)->value;
    TX_BEGIN(pool) {
        TX_SET_DIRECT(list, head, D_RO(first)->next);
        TX_FREE(first);
    }
    TX_COMMITTED
    return value ^ op;
}

static uint64_t walk(uint64_t sum) {
    for (TOID(struct node) node = list->head; !TOID_IS_NULL(node); node = D_RO(node)->next)
        sum = 3 * sum + D_RO(node)->value;
    return sum;
}

const struct verb verbs[] = {{"push", push}, {"pop", pop}, {"walk", walk}, {"digest", walk}, {0}};
