/* Jobs that wait for others to end. A job can name only earlier ones, so there is never a ring. */
#pragma once

#include "daemon/daemon.h"

/* For a new job. Refuses an unknown job, and drops those that have ended. If one of them ended the wrong way,
 * that becomes the job's reason: a script sees the same whether it submits just before that end or just
 * after. */
int dependencies_admit(struct daemon *daemon, struct job *job, struct allot_error *err);
/* For a job that has joined the daemon's, new or recovered. */
void dependencies_watch(struct live_job *live);

/* For any job, as it ends. Its dependants hear of it in dependencies_settle, so a long chain does not nest.
 */
void dependencies_on_end(struct live_job *live);
void dependencies_settle(struct daemon *daemon);

void dependencies_explain(const struct job *job, struct buffer *text);
