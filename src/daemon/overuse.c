#include "daemon/overuse.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/health.h"
#include "daemon/jobs.h"
#include "daemon/shares.h"

/* The job's record shows that it has been told, even after a restart. */
#define MARK "more than its part"

void overuse_check(const struct daemon *daemon, const struct device *device, const struct buffer *uses)
{
    VECTOR_FOREACH(const struct holding, holding, &device->holdings) {
        struct live_job *live = jobs_find(daemon, holding->job_id);
        uint64_t part_mib = holding->share < WHOLE_DEVICE ? shares_memory_mib(device, holding->share) : 0;
        uint64_t used_mib = 0;

        VECTOR_FOREACH(const struct memory_use, use, uses)
            used_mib += use->job_id == holding->job_id ? use->mib : 0;
        if (part_mib == 0 || used_mib <= part_mib || strstr(live->job.warning ?: "", MARK))
            continue;

        auto_free char *news =
            must_format("it uses %s of %s's memory, " MARK " of %s, so the jobs that share it may run out",
                        format_memory(used_mib).text, device->name, format_memory(part_mib).text);
        health_warn(live, news);
    }
}
