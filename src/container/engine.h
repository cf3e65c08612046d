/* How podman and Docker are asked for a job's container. */
#pragma once

#include "base/error.h"
#include "protocol/json.h"

#include <sys/types.h>

struct container {
    const char *engine; /* the path of its program */
    const char *image;
    struct buffer options; /* strings: the user's own, for the engine */
    char **command;
    uint64_t job_id;
    char *socket_path; /* where its gate finds us */
};

/* Takes the time of a call to the engine. */
bool engine_knows_cdi(const char *engine);

/* Starts the engine's client, in a session of its own and with its output on our standard error. `spec` is a
 * RuntimeSpec. */
int engine_start(const struct container *container, const json_t *spec, pid_t *ret_pid,
                 struct allot_error *err);
