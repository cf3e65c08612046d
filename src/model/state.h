/* The names of job states and kinds, which the protocol and the store share. */
#pragma once

#include <allot/allot.h>

enum job_kind {
    JOB_BATCH,
    JOB_ATTACHED,
    JOB_LEASE,
    JOB_ARRAY, /* it never runs itself, and is stored as waiting until its last task has ended */
    JOB_HOLD,
};

#define DEFAULT_QUEUE "default"
#define DEFAULT_GRACE_USEC UINT64_C(10000000)

const char *job_state_name(enum allot_state state);
const char *job_kind_name(enum job_kind kind);
/* -EINVAL for an unknown name. */
int job_state_from_name(const char *name);
int job_kind_from_name(const char *name);

static inline bool job_state_is_final(enum allot_state state)
{
    return state != ALLOT_WAITING && state != ALLOT_RUNNING;
}

/* Such a job ends with the process that asked for it. */
static inline bool job_kind_has_client(enum job_kind kind)
{
    return kind == JOB_ATTACHED || kind == JOB_LEASE;
}
