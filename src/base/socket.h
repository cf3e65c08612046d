/* Unix sockets: paths of any length, and messages that carry descriptors. Results are bare
 * negative errnos. */
#pragma once

#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>

#define SOCKET_FDS_MAX 6

/* These return the descriptor. `type` may include SOCK_NONBLOCK. Listening replaces whatever has
 * that name. */
int socket_listen(const char *path, int type);
int socket_connect(const char *path, int type);

/* Never raises SIGPIPE. */
ssize_t socket_send(int socket_fd, const void *data, size_t size, const int *fds, size_t n_fds, int flags);
/* Fills all of `ret_fds`, with -1 where no descriptor came; any beyond them are dropped. */
ssize_t socket_receive(int socket_fd, void *data, size_t size, int *ret_fds, size_t n_fds, int flags);

void close_fds(int *fds, size_t n_fds);
