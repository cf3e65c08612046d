/* Answers the calls that had to wait for a job or for the disk. */
#pragma once

#include "daemon/server.h"

/* Replies once everything changed so far is saved. Takes `parameters`; with a `job_id`, adds that job to
 * them. */
void callers_reply_when_saved(struct connection *connection, json_t *parameters, uint64_t job_id);
/* Sends those replies; or, given the cause of a failure to save, errors. */
void callers_confirm_changes(struct daemon *daemon, const struct allot_error *failure);

/* Answers as soon as the job, live or not, is where the role wants it. */
void callers_follow(struct connection *connection, enum caller_role role, uint64_t job_id);
void callers_wait_for_all(struct connection *connection, uint64_t except_id);

/* Sends a notice to the client of a foreground job. */
void callers_notify(const struct live_job *live, const char *notice);
void callers_on_saved(struct live_job *live);
void callers_refuse(struct live_job *live, const struct allot_error *err);
void callers_on_hangup(struct daemon *daemon, enum caller_role role, uint64_t job_id);
