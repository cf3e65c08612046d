/* Jobs and devices as the API shows them. Jobs are shown as they were last saved. */
#pragma once

#include "daemon/daemon.h"
#include "protocol/json.h"

#define REASON_CLIENT_GONE "its client went away"

struct job_listing {
    struct daemon *daemon;
    json_t *jobs;
    bool with_ended;
    bool whole;        /* or else a long command is cut short */
    bool is_explained; /* the reasons for waiting have been worked out */
};

json_t *view_job(struct job_listing *listing, const struct job *job, const struct buffer *argv);
/* Sets "job" in `parameters`. */
int view_add_job(struct daemon *daemon, uint64_t id, bool whole, json_t *parameters, struct allot_error *err);

json_t *view_device(const struct daemon *daemon, const struct device *device);

/* A whole number where it is one. */
json_t *view_amount(const struct machine *machine, size_t resource, uint64_t amount);

/* After explain_prepare. */
void view_wait_reason(const struct live_job *live, struct buffer *text);
/* The caller's to free. */
char *view_time_limit_reason(const struct job *job);
