/* Letting go of a socket can block: a TCP one lingers for as long as its maker chose, and a Unix one may hold
 * such sockets among its unread messages. A signal ends that wait, so a timer ticks while we do it. */
#pragma once

#include <stddef.h>

/* Takes SIGALRM, and unblocks it. It must come before the others. */
void linger_init(void);

/* Around any call that may drop a client's descriptors, as reading a socket does with those it has no place
 * for. Other calls in between could be interrupted too. */
void linger_forbid(void);
void linger_allow(void);

void linger_close_fds(int *fds, size_t n_fds);

#define auto_close_clients [[gnu::cleanup(linger_close_fd)]]

static inline void linger_close_fd(int *fd)
{
    linger_close_fds(fd, 1);
}
