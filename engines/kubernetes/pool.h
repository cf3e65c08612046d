/* The pool's devices, kept as allotd has them. While allotd restarts they stay as they were. */
#pragma once

#include "node.h"

struct pool_device {
    const char *id, *resource;
    const char *trouble; /* why a new pod cannot have it, or NULL */
    bool is_held, takes_bitstreams, needs_preparing;
    int numa_node;       /* -1 if it is not known */
    size_t position;     /* in each device's `links` */
    const json_t *links; /* its scores with the devices before it */
};

#define POOL_FOREACH(device, node) VECTOR_FOREACH(const struct pool_device, device, &(node)->devices)

void pool_follow(struct node *node);
/* NULL if the pool has none. It lasts until the next turn of the event loop. */
const struct pool_device *pool_find(const struct node *node, const char *id);
uint16_t pool_link(const struct pool_device *a, const struct pool_device *b);
