/* Jobs as the daemon lists them. */
#pragma once

#include "protocol/json.h"
#include "simulate/workload.h"

/* A job that is still running counts for as long as it has run by `now_usec`. */
int history_add_jobs(struct workload *workload, const json_t *jobs, uint64_t now_usec,
                     struct allot_error *err);
