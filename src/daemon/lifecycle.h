/*
 * A job's way from the queue and back to nothing. Every path off it, whether a failed start, a cancel or a
 * normal end, goes through lifecycle_settle, which is safe to repeat; so recovery runs this same code.
 */
#pragma once

#include "daemon/daemon.h"

void lifecycle_enqueue(struct live_job *live);
/* Starts what can start, up to a bound that leaves `should_schedule` set. */
void lifecycle_schedule(struct daemon *daemon);

/* Pauses all starts for a moment. */
void lifecycle_stall(struct daemon *daemon, const char *shortage);

/* Does what had to wait until the job's record was on disk. */
void lifecycle_on_saved(struct live_job *live);

/* `reason` may be NULL, which keeps the one that a cancel gave. */
void lifecycle_end(struct live_job *live, enum allot_state state, int exit_code, const char *reason);
void lifecycle_cancel(struct live_job *live, uint64_t grace_usec, const char *reason);
/* For a job that is known not to have run. With a `problem`, it fails if this has happened too often. */
void lifecycle_roll_back(struct live_job *live, const char *problem);

/* Takes the next step towards giving everything back, unless the job is running. */
void lifecycle_settle(struct live_job *live);
void lifecycle_settle_later(struct live_job *live);
