/* A job whose one process is the client itself. It ends when released, or when that process does. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/peer.h"

/* Returns a pidfd for the caller, and sets the job's witness to what will identify it after a restart. */
int lease_identify(struct peer *peer, struct job *job, struct allot_error *err);
/* Takes the pidfd. */
void lease_watch(struct live_job *live, int pidfd);
/* Finds the process again by boot, pid and start time; if it is gone, so is the lease. */
void lease_readopt(struct live_job *live);

void lease_apply_time_limit(struct live_job *live);
/* TERM, and KILL after the job's grace. The devices stay held until the process releases them or ends. */
void lease_stop(struct live_job *live);
void lease_end(struct live_job *live, const char *reason);
