/*
 * A host that loads no plugin, and finds out which processes have devices open.
 *
 * The request is "look", with "state_dir", "cgroup" and "devices". Each of those has its "paths", the "nodes"
 * that are its own, its "shared_nodes", and the "users" that its driver names. The reply has "cpu_usec", and in
 * "devices" a list of processes for each: see lineage.h. They also say whether they have its own node "open",
 * whether the driver "named" them, and whether that is "doubtful".
 *
 * Between requests, the news "stirred" gives the position of a device that has been opened or closed. It is
 * sent at most once for each path and look.
 */
#pragma once

#include "protocol/json.h"

struct lookout {
    int inotify_fd;        /* -1 until the first look */
    struct buffer watches; /* of lookout.c's own */
};

int lookout_look(struct lookout *lookout, const json_t *request, json_t *reply);
/* Sends the news until there is something to read on `request_fd`. */
void lookout_await_request(struct lookout *lookout, int request_fd);
