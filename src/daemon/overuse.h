/* Warns a job, once, that it uses more of a shared GPU's memory than its part. Nothing can enforce that part.
 */
#pragma once

#include "daemon/daemon.h"

/* Of one process. */
struct memory_use {
    uint64_t job_id;
    uint64_t mib;
};

void overuse_check(const struct daemon *daemon, const struct device *device, const struct buffer *uses);
