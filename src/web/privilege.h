/*
 * Giving up root, and reaching the daemon afterwards.
 *
 * A socket that only root can reach, such as that of root's private daemon, needs a porter: a child that
 * keeps root's access to files, reads nothing from the network, and does nothing but connect to that one
 * path. The daemon sees those connections as the unprivileged user's. Other sockets need no porter.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct route {
    const char *socket_path;
    int porter_fd; /* or -1 */
    pid_t porter;
};

/* Becomes `user`, a name or a number. With NULL, root becomes nobody and others stay as they are. Call it
 * before there are threads. */
int privilege_drop(const char *user, const char *socket_path, struct route *ret_route,
                   struct allot_error *err);

/* A non-blocking connection to the daemon, or a bare errno. */
int route_connect(const struct route *route);
void route_close(struct route *route);
