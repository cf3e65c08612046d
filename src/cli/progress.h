/* The bar that `allot wait` draws. */
#pragma once

#include "cli/status.h"

struct progress {
    uint64_t own_id; /* the job that is waiting, if it is one */
    struct buffer jobs;
    uint64_t first_look_usec, ended_at_first;
};

#define auto_progress __attribute__((cleanup(progress_done)))

/* With none added, it is of all the jobs that the caller has at the first look. */
void progress_add(struct progress *progress, uint64_t id);
/* A status_tick. */
int progress_draw(struct cli *side, void *userdata);
void progress_done(struct progress *progress);
