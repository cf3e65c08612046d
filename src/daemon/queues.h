/* Keeps the scheduler in step with the config and the store. */
#pragma once

#include "daemon/daemon.h"

/* Gives the daemon a scheduler for its present config, with every job that the last one had. */
void queues_rebuild(struct daemon *daemon);
/* Counts a job that holds things, as after a restart. */
void queues_count_running(struct live_job *live);
void queues_load_usage(struct daemon *daemon);
/* Writes the user's recent use of the job's queue, if that is fair. */
void queues_save_usage(const struct live_job *live);

/* When the job is expected to start if every job runs to its time limit, or 0 if that does not tell. */
uint64_t queues_estimate_start(const struct live_job *target);
