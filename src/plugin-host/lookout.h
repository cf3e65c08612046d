/*
 * A host that loads no plugin, and finds out which processes have devices open.
 *
 * The request is "look", with "state_dir", "instance" (its cgroup) and "devices". Each of those has its
 * "paths", the "nodes" that are its own, and the "users" that its driver names. The reply has "cpu_usec", and
 * in "devices" a list of processes for each: see lineage.h. They also say how often they have its own nodes
 * "open", whether the driver "named" them, and whether that is "doubtful".
 *
 * Between requests, the news "stirred" gives the position of a device that has been opened or closed. It is
 * sent at most once for each path and look.
 */
#pragma once

#include "protocol/json.h"

struct node_watches {
    int inotify_fd;        /* -1 until the first look */
    struct buffer watches; /* of lookout.c's own */
};

int lookout_look(struct node_watches *lookout, const json_t *request, json_t *reply);
/* Sends the news until there is something to read on `request_fd`. */
void lookout_await_request(struct node_watches *lookout, int request_fd);
