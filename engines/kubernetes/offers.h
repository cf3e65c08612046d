/* The resources that the kubelet is offered, each on a socket of its own, and kept registered with whichever
 * kubelet is running. One that has lost all its devices stays, with none, unless it is a bitstream. */
#pragma once

#include "api/deviceplugin.pb-c.h"
#include "node.h"

#include <sys/types.h>

struct offer {
    struct node *node;
    char *name;     /* in Kubernetes */
    char *resource; /* allot's; NULL for a bitstream */
    char *socket_path;
    ino_t socket_inode; /* 0 until it listens */
    struct grpc_server *server;
    bool is_registering;
    uint64_t register_at_usec; /* steady: not before this */
    uint64_t pause_usec;       /* after the last failure */
    char *problem, *warning;   /* the last that were logged */
    struct buffer watchers;    /* of struct grpc_call *: those in ListAndWatch */
    struct buffer told;        /* the list that they have, packed */
    struct offer *next;
};

extern const V1beta1__Options offer_options;

/* Brings the kubelet up to date now, and keeps it so. */
void offers_refresh(struct node *node);
void offers_withdraw(const struct node *node);
/* NULL if that resource is not allot's. */
struct offer *offers_find(const struct node *node, const char *name);
/* Whether the running kubelet knows of this device's offer, and so will ask before it starts a container. */
bool offers_are_heard_for(const struct node *node, const char *id);

void offer_add_watcher(struct offer *offer, struct grpc_call *call);
/* Fails the call, and returns false, unless each id is one of the offer's and none is there twice. */
bool offer_check_ids(const struct offer *offer, struct grpc_call *call, char *const *ids, size_t n_ids);
