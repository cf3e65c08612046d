#include "daemon/supervise.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/confine.h"
#include "daemon/jobs.h"
#include "daemon/launch.h"
#include "daemon/lifecycle.h"
#include "daemon/numa.h"
#include "daemon/preempt.h"
#include "daemon/views.h"
#include "loop/events.h"

#include <inttypes.h>
#include <sys/param.h>

#define READOPT_PAUSE_USEC USEC_PER_SEC
#define UNWITNESSED "its shim was killed or the machine restarted, so how it ended is unknown"

bool supervise_go(const struct live_job *live)
{
    return shims_send(live, (struct shim_order){SHIM_GO, .binding = numa_binding(live->daemon, &live->job)});
}

void supervise_cancel(struct live_job *live)
{
    if (live->job.cancelling)
        shims_send(live, (struct shim_order){SHIM_CANCEL, .grace_usec = live->job.grace_usec});
}

void supervise_send_time_limit(const struct live_job *live)
{
    shims_send(live, (struct shim_order){SHIM_SET_TIME_LIMIT, .time_limit_usec = live->job.time_limit_usec,
                                         .grace_usec = job_time_limit_grace_usec(&live->job)});
}

static char *explain_own_end(const struct live_job *live, const struct shim_report *report)
{
    uint64_t limit_mib = request_amount(&live->job.request, MEMORY_INDEX);

    if (report->failure[0])
        return must(strdup(report->failure));
    if ((limit_mib || report->exit_code) && job_cgroup_ran_out_of_memory(&live->daemon->tree, live->job.id)) {
        const char *victim = report->signal == SIGKILL ? "it" : "one of its processes";
        return limit_mib ? must_format("%s was killed for exceeding the job's memory limit of %s", victim,
                                       format_memory(limit_mib).text)
                         : must_format("%s was killed because the machine ran out of memory", victim);
    }
    if (report->signal)
        return must_format("killed by signal %" PRIu32 " (%s)", report->signal,
                           strsignal((int)report->signal));
    return NULL;
}

static char *explain_end(const struct live_job *live, const struct shim_report *report)
{
    switch (report->ending) {
    case ENDING_BY_ITSELF:
        return explain_own_end(live, report);
    case ENDING_CANCELLED:
        return live->job.reason ? NULL : must(strdup("cancelled"));
    case ENDING_CLIENT_GONE:
        return must(strdup(REASON_CLIENT_GONE));
    case ENDING_TIME_LIMIT:
        return view_time_limit_reason(&live->job);
    default:
        return must(strdup(UNWITNESSED));
    }
}

static int on_adoption_due(sd_event_source *source, uint64_t usec, void *userdata);

/* A week's work is not killed because its witness was: a new shim takes over all but knowing the
 * exit status. */
static void adopt(struct live_job *live)
{
    const struct tree *tree = &live->daemon->tree;
    struct allot_error err;

    if (!job_cgroup_is_populated(tree, live->job.id)) {
        lifecycle_end(live, ALLOT_LOST, NO_EXIT_CODE, UNWITNESSED);
        return;
    }

    auto_close int cgroup_fd = job_cgroup_open(tree, live->job.id);
    int fds[SHIM_FDS] = {-1, cgroup_fd, -1, -1, live->lifeline_fd, -1};
    struct shim_order order = {SHIM_ADOPT, .elapsed_usec = usec_between(live->job.started_usec, date_usec())};
    if (cgroup_fd < 0 || shims_assign(live, order, fds, supervise_on_report, &err) < 0) {
        timer_set(live->daemon->event, &live->timer, READOPT_PAUSE_USEC, on_adoption_due, live);
        return;
    }
    log_line("job %" PRIu64 " has lost its shim; it runs on, and will end as lost", live->job.id);
    live->amended = true;
    supervise_cancel(live);
    jobs_touch(live);
}

static int on_adoption_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    adopt(userdata);
    return 0;
}

/* The clock may have been set since the shim read it. */
static uint64_t end_date_usec(const struct live_job *live, const struct shim_report *report)
{
    return MAX(MIN(report->ended_usec, date_usec()), live->job.started_usec);
}

void supervise_on_report(struct live_job *live, const struct shim_report *report)
{
    if (live->job.state != ALLOT_RUNNING) {
        launch_unstage(live);
    } else if (report ? report->ending == ENDING_NOT_STARTED : live->phase == PHASE_STARTING) {
        bool is_shortage = report && report->failure[0];

        if (is_shortage)
            lifecycle_stall(live->daemon, report->failure);
        if (!preempt_requeue(live, 0))
            lifecycle_roll_back(live, is_shortage ? NULL : "its process was killed before it could start");
    } else if (!report && live->shims_lost++ == 0) {
        adopt(live);
    } else if (!report) {
        timer_set(live->daemon->event, &live->timer, READOPT_PAUSE_USEC, on_adoption_due, live);
    } else if (report->ending != ENDING_CANCELLED || !preempt_requeue(live, end_date_usec(live, report))) {
        auto_free char *reason = explain_end(live, report);
        enum allot_state state = shim_report_state(report);

        live->job.ended_usec = end_date_usec(live, report);
        lifecycle_end(live, state, state == ALLOT_LOST ? NO_EXIT_CODE : shim_report_status(report), reason);
    }
}

int supervise_readopt(struct live_job *live, struct allot_error *err)
{
    int r = shims_reconnect(live, supervise_on_report, err);
    if (r < 0 || live->job.state != ALLOT_RUNNING)
        return r;

    supervise_send_time_limit(live);
    supervise_cancel(live);
    confine_refresh_filter(live);
    if (job_cgroup_set_limits(&live->daemon->tree, live->job.id, confine_limits(&live->job.request), err) < 0)
        log_line("%s", err->message);
    return 0;
}
