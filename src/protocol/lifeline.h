/*
 * The socket pair between a foreground client and its job's shim. It works while the daemon is down, keeps
 * the client's descriptors out of the daemon, and by closing tells the shim that the client has died.
 */
#pragma once

#include <stdint.h>

enum lifeline_kind {
    LIFELINE_WANT_STDIO = 1, /* from the shim: the job's turn has come */
    LIFELINE_STDIO,     /* with three descriptors; `value` is 1 if the first is the job's own new terminal */
    LIFELINE_SIGNAL,    /* `value` is for the job's process group */
    LIFELINE_SUSPENDED, /* from the shim: job control has stopped the job */
    LIFELINE_ENDED,     /* from a shim with no daemon: `value` is the exit status, with `state` */
    LIFELINE_WITHDRAWN, /* from a shim that lost the daemon in time: the job waits again */
    LIFELINE_STARTED,   /* from the shim: `value` is the job's pid, and its process group */
};

struct lifeline_message {
    uint32_t kind;
    int32_t value;
    uint32_t state;
    uint32_t asker;   /* STDIO repeats it from WANT_STDIO, since an answer to a shim that withdrew may be left
                         over */
    uint64_t job_id;  /* from the shim */
    char reason[256]; /* ENDED */
};
