/* Which jobs a listing or a cancel is about. */
#pragma once

#include "model/job.h"
#include "protocol/json.h"

struct job_filter {
    uint64_t first_id, last_id;
    uint64_t uid, array_id, task_id; /* UNSET for any */
    char *queue, *name;
    struct buffer states; /* strings */
    bool leaves_out_tasks;
};

#define auto_filter __attribute__((cleanup(job_filter_done)))

/* `json` may be NULL. */
int job_filter_read(json_t *json, struct job_filter *filter, struct allot_error *err);
void job_filter_done(struct job_filter *filter);
bool job_filter_matches(const struct job_filter *filter, const struct job *job);
