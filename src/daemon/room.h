/* Room on the state's disk: the store keeps some for itself, and no user may have all that is left. */
#pragma once

#include "daemon/daemon.h"

/* Refuses a job that there is no room for, or whose owner has had their share. */
int room_admit(struct daemon *daemon, const struct job *job, const struct job_command *command,
               struct allot_error *err);
/* As a new job is written. */
void room_charge(const struct live_job *live);
/* Between commits. */
void room_replenish(struct daemon *daemon);
