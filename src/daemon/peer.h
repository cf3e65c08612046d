/* Who is calling, as the kernel tells it. Nothing here is taken from the caller's word. */
#pragma once

#include "config/config.h"

#include <sys/types.h>

struct peer {
    pid_t pid;
    struct identity identity;
    /* From its first lease on. Finding these out costs more than the rest of a lease does. */
    char *witness;
    int pidfd; /* only if there is a witness */
};

int peer_identify(int socket_fd, const struct config *config, struct peer *peer);
/* Decides whether it is an admin. */
void peer_judge(struct peer *peer, const struct config *config);
void peer_done(struct peer *peer);

/* Appends the struct credentials that a job of this caller's gets. */
int peer_credentials(const struct peer *peer, struct buffer *credentials, struct allot_error *err);
