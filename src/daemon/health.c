#include "daemon/health.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/callers.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"

/* A device that keeps coming and going must not make a job's record grow for ever. */
#define WARNING_MAX_BYTES 2048

#define SEPARATOR "; "

static void tell(struct live_job *live, const char *news)
{
    logs_append_line(&live->daemon->logs, live->job.id, news);
    callers_notify(live, news);
}

void health_insist(struct live_job *live, const char *news)
{
    auto_free char *earlier = live->job.warning;

    live->job.warning = must_format("%s%s%s", earlier ?: "", earlier ? SEPARATOR : "", news);
    jobs_touch(live);
    tell(live, news);
}

void health_warn(struct live_job *live, const char *news)
{
    const char *earlier = live->job.warning ?: "";

    if (live->job.state == ALLOT_RUNNING && !strstr(earlier, news) && strlen(earlier) <= WARNING_MAX_BYTES)
        health_insist(live, news);
}

void health_withdraw(struct live_job *live, const char *start, const char *news)
{
    char *all = live->job.warning, *found = all ? strstr(all, start) : NULL;
    if (!found)
        return;

    const char *rest = strstr(found, SEPARATOR);
    if (rest)
        memmove(found, rest + strlen(SEPARATOR), strlen(rest) - strlen(SEPARATOR) + 1);
    else if (found == all)
        text_assign(&live->job.warning, NULL);
    else
        *(found - strlen(SEPARATOR)) = '\0';
    jobs_touch(live);
    if (news)
        tell(live, news);
}

/* They are left running: they may have other devices, and work to save. */
static void tell_holders(struct daemon *daemon, const struct device *device, const char *event,
                         const char *cause)
{
    auto_free char *news = must_format("device %s %s: %s", device->name, event, cause);

    VECTOR_FOREACH(const struct holding, holding, &device->holdings)
        health_warn(jobs_find(daemon, holding->job_id), news);
}

void health_set(struct daemon *daemon, struct device *device, enum device_health health, const char *fault)
{
    device->health = health;
    if (!text_assign(&device->fault, fault) || health != HEALTH_FAULTY)
        return;

    log_line("device %s is offline: %s", device->name, fault);
    /* It may have been reset. */
    inventory_forget_bitstream(daemon, device);
    if (!device->is_fenced)
        tell_holders(daemon, device, "is offline", fault);
}

void health_set_drain(struct daemon *daemon, struct device *device, const char *reason)
{
    daemon->devices_unsaved |= text_assign(&device->drain_reason, reason) || device->is_fenced;
    daemon->should_schedule = true;
    device->is_fenced = false;
    device->failed_loads = 0;
}

void health_fence(struct daemon *daemon, struct device *device, const char *failure)
{
    if (device->is_fenced)
        return;

    health_set_drain(daemon, device, failure);
    device->is_fenced = daemon->devices_unsaved = true;
    log_line("device %s is fenced: %s", device->name, failure);
    inventory_forget_bitstream(daemon, device);
    tell_holders(daemon, device, "has failed", failure);
}
