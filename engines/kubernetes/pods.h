/* The containers that the kubelet has given allot's resources to, from its PodResources API. That leaves out
 * init containers, unless they are sidecars. */
#pragma once

#include "node.h"

struct container {
    char *name;            /* NAMESPACE/POD/CONTAINER, cut to what a job's name can be */
    struct buffer ids;     /* strings: its devices, of every resource */
    struct buffer tickets; /* pairs: a bitstream's resource, and the ticket */
};

/* Takes `containers`, of struct container, which is empty if there is a problem. */
typedef void pods_handler(struct node *node, struct buffer containers, const char *problem);

void pods_list(struct node *node, pods_handler *handle);
void pods_clear(struct buffer *containers);
