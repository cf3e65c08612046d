#include "daemon/recovery.h"

#include "daemon/chores.h"
#include "daemon/dates.h"
#include "daemon/dependencies.h"
#include "daemon/hooks.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/lease.h"
#include "daemon/lifecycle.h"
#include "daemon/queues.h"
#include "daemon/shims.h"
#include "daemon/supervise.h"
#include "isolate/job_cgroup.h"
#include "ledger/ledger.h"

#include <inttypes.h>

static int take_up(struct job *job, const struct buffer *argv, void *userdata, struct allot_error *err)
{
    struct daemon *daemon = userdata;
    int r = shims_check_version(job, err);
    if (r < 0)
        return r;
    r = ledger_readopt(&daemon->machine, job, err);
    if (r < 0)
        return error_wrap(err, r, "the store contradicts itself");

    struct live_job *live = jobs_add(daemon, job);
    live->phase = PHASE_RUNNING;
    dependencies_watch(live);
    live->announced = job_state_is_final(live->job.state);
    live->charged = live->job.state != ALLOT_WAITING && !live->job.pool && live->job.kind != JOB_ARRAY;
    if (live->charged) {
        ledger_charge(&daemon->machine, &live->job.request);
        queues_count_running(live);
    }
    return 0;
}

static int match_cgroups(struct daemon *daemon, struct allot_error *err)
{
    auto_buffer struct buffer ids = {0};

    tree_list_jobs(&daemon->tree, &ids);
    VECTOR_FOREACH(const uint64_t, id, &ids) {
        struct live_job *live = jobs_find(daemon, *id);

        if (live && live->job.state != ALLOT_WAITING)
            live->has_cgroup = true;
        else if (!job_cgroup_remove_unstarted(&daemon->tree, *id))
            return error_say(err, EBUSY,
                             "job %" PRIu64
                             " has processes, but the store does not have it as running; if the "
                             "store was restored from a copy, let the job end or use --teardown --force",
                             *id);
    }
    return 0;
}

/* An update that the crash cut short leaves devices that the job holds but was never given. */
static void release_ungiven(struct live_job *live)
{
    auto_buffer struct buffer ungiven = {0};

    STRINGS_FOREACH(id, &live->job.held)
        if (!strings_contain(&live->job.devices, id))
            strings_add(&ungiven, id);
    hooks_release(live, &ungiven);
}

int recovery_run(struct daemon *daemon, struct allot_error *err)
{
    int r = store_last_job_id(daemon->store, &daemon->last_job_id, err);
    if (r == 0)
        r = store_visit_jobs(daemon->store, &daemon->machine, (struct job_query){SELECT_ACTIVE}, take_up,
                             daemon, err);
    if (r == 0)
        r = match_cgroups(daemon, err);
    if (r < 0)
        return r;

    /* The ledger is whole before any job is touched. */
    queues_load_usage(daemon);
    dates_start(daemon);
    shims_sweep(daemon);
    chores_sweep(daemon);
    DAEMON_FOREACH_JOB(live, daemon) {
        if (live->job.state == ALLOT_RUNNING)
            release_ungiven(live);
        else
            lifecycle_settle(live);
        if (live->job.kind == JOB_LEASE && !job_state_is_final(live->job.state))
            lease_readopt(live);
        else if (live->job.state == ALLOT_RUNNING && (r = supervise_readopt(live, err)) < 0)
            return r;
    }
    inventory_settle(daemon);
    return 0;
}
