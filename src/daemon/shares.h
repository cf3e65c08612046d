/* Requests for part of a GPU. */
#pragma once

#include "model/job.h"

/* Cuts a request for one GPU down to `share` of it, or to the part that has `memory_mib`. Either may be 0. */
int shares_apply(const struct machine *machine, double share, uint64_t memory_mib, struct request *request,
                 struct allot_error *err);

/* The job's part of a GPU, in thousandths; or 0 if it does not share one. */
uint64_t shares_of_job(const struct machine *machine, const struct job *job);
/* Its part of that GPU's memory, or 0 if that is not known. */
uint64_t shares_memory_mib(const struct device *device, uint64_t share);
