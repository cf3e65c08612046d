#include "daemon/jobs.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/linger.h"
#include "daemon/arrays.h"
#include "daemon/bitstreams.h"
#include "daemon/loads.h"
#include "loop/events.h"

struct live_job *jobs_add(struct daemon *daemon, struct job *job)
{
    struct live_job *live = must_calloc(1, sizeof *live);

    *live = (struct live_job){*job, daemon, {&live->job}, .lifeline_fd = -1};
    *job = (struct job){0};
    HASH_ADD(hh, daemon->jobs, job.id, sizeof live->job.id, live);
    bitstreams_hold(daemon, &live->job.request.bitstream);
    loads_add_job(live);
    return live;
}

struct live_job *jobs_find(const struct daemon *daemon, uint64_t id)
{
    struct live_job *live;

    HASH_FIND(hh, daemon->jobs, &id, sizeof id, live);
    return live;
}

void jobs_touch(struct live_job *live)
{
    if (live->unsaved)
        return;
    live->unsaved = true;
    live->next_unsaved = live->daemon->unsaved;
    live->daemon->unsaved = live;
}

void jobs_drop_command(struct live_job *live)
{
    if (live->command)
        job_command_done(live->command);
    free(take_pointer(&live->command));
}

void jobs_forget(struct live_job *live)
{
    HASH_DEL(live->daemon->jobs, live);
    scheduler_remove(live->daemon->scheduler, &live->ticket, date_usec());
    source_clear(&live->timer);
    source_clear(&live->process);
    source_clear(&live->emptying);
    linger_close_fd(&live->lifeline_fd);
    loads_remove_job(live);
    jobs_drop_command(live);
    bitstreams_let_go(live->daemon, &live->job.request.bitstream);
    buffer_clear(&live->refusals);
    buffer_clear(&live->dependants);
    arrays_forget(live);
    job_done(&live->job);
    free(live);
}

const char *jobs_awaited_pin(const struct live_job *live)
{
    STRINGS_FOREACH(id, &live->job.request.pins) {
        const struct device *device = machine_device(&live->daemon->machine, id);

        if (!device || !device_is_free(device))
            return id;
    }
    return NULL;
}
