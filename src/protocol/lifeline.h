/*
 * The socket pair between a foreground client and its job's shim. It works while the daemon is down, keeps
 * the client's descriptors out of the daemon, and by closing tells the shim that the client has died. `allot
 * exec` has one too, and so has `allot attach`, which carries the terminal's bytes over it.
 */
#pragma once

#include "base/socket.h"

#include <errno.h>
#include <stdint.h>

enum lifeline_kind {
    LIFELINE_WANT_STDIO = 1, /* from the shim: the job's turn has come */
    LIFELINE_STDIO,     /* with three descriptors; `value` is 1 if the first is the job's own new terminal */
    LIFELINE_SIGNAL,    /* `value` is for the job's process group */
    LIFELINE_SUSPENDED, /* from the shim: job control has stopped the job */
    LIFELINE_ENDED,     /* from the shim, for Run only if it has no daemon: `value` is the exit status, with
                           `state` */
    LIFELINE_WITHDRAWN, /* from a shim that lost the daemon in time: the job waits again */
    LIFELINE_STARTED,   /* from the shim: `value` is the job's pid, and its process group */
    LIFELINE_REFUSED,   /* from the shim, for Exec and Attach: `reason` is the whole message */

    /* These are for Attach. */
    LIFELINE_ATTACHED, /* to the client, first */
    LIFELINE_REPLACED, /* to the client: another has taken its place */
    LIFELINE_OUTPUT,   /* this and the next two are struct lifeline_bytes */
    LIFELINE_INPUT,
    LIFELINE_WINDOW, /* the bytes are a struct winsize */
};

struct lifeline_message {
    uint32_t kind;
    int32_t value;
    uint32_t state;
    uint32_t asker;   /* STDIO repeats it from WANT_STDIO, since an answer to a shim that withdrew may be left
                         over */
    uint64_t job_id;  /* from the shim */
    char reason[256]; /* ENDED and REFUSED */
};

#define LIFELINE_BYTES_MAX 16384
#define LIFELINE_BYTES_HEADER offsetof(struct lifeline_bytes, bytes)

/* The packet ends where the bytes do. */
struct lifeline_bytes {
    uint32_t kind;
    char bytes[LIFELINE_BYTES_MAX];
};

/* Never waits for the other end. With no descriptor it does nothing. */
static inline void lifeline_tell(int fd, struct lifeline_message message)
{
    if (fd >= 0)
        socket_send(fd, &message, sizeof message, NULL, 0, MSG_DONTWAIT);
}

/* A peer that closes with packets unread is reported as a reset, ahead of the last that it sent. */
static inline ssize_t lifeline_receive(int fd, void *packet, size_t size)
{
    ssize_t received = socket_receive(fd, packet, size, NULL, 0, MSG_DONTWAIT);

    return received == -ECONNRESET ? socket_receive(fd, packet, size, NULL, 0, MSG_DONTWAIT) : received;
}
