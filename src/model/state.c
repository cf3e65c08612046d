#include "model/state.h"

#include "base/cleanup.h"

#include <string.h>

static const char *const state_names[] = {
    [ALLOT_WAITING] = "waiting", [ALLOT_RUNNING] = "running",     [ALLOT_DONE] = "done",
    [ALLOT_FAILED] = "failed",   [ALLOT_CANCELLED] = "cancelled", [ALLOT_TIMEOUT] = "timeout",
    [ALLOT_LOST] = "lost",
};

static const char *const kind_names[] = {[JOB_BATCH] = "batch",
                                         [JOB_ATTACHED] = "attached",
                                         [JOB_LEASE] = "lease",
                                         [JOB_ARRAY] = "array",
                                         [JOB_HOLD] = "hold"};

static int find_name(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++)
        if (strcmp(names[i], name) == 0)
            return (int)i;
    return -EINVAL;
}

const char *job_state_name(enum allot_state state)
{
    return state_names[state];
}

const char *job_kind_name(enum job_kind kind)
{
    return kind_names[kind];
}

int job_state_from_name(const char *name)
{
    return find_name(state_names, ELEMENTS(state_names), name);
}

int job_kind_from_name(const char *name)
{
    return find_name(kind_names, ELEMENTS(kind_names), name);
}
