#include "daemon/dependencies.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/jobs.h"
#include "daemon/lifecycle.h"

#include <inttypes.h>

#define NAMED_MAX 4

/* That a job which another waits for has ended. */
struct ending {
    uint64_t dependant_id, job_id;
    enum allot_state state;
};

static const char *const awaited[] = {
    [AFTER_SUCCESS] = "succeed", [AFTER_FAILURE] = "fail", [AFTER_ANY_END] = "end"};

/* Being cancelled is not a failure, or to cancel a job would start the one that handles its failures. */
static int judge(struct dependency dependency, enum allot_state state, struct allot_error *err)
{
    bool is_met = dependency.kind == AFTER_SUCCESS   ? state == ALLOT_DONE
                  : dependency.kind == AFTER_FAILURE ? state != ALLOT_DONE && state != ALLOT_CANCELLED
                                                     : true;

    return is_met ? 0
                  : error_say(err, EINVAL, "it needs job %" PRIu64 " to %s, but that has ended as %s",
                              dependency.job_id, awaited[dependency.kind], job_state_name(state));
}

int dependencies_admit(struct daemon *daemon, struct job *job, struct allot_error *err)
{
    auto_buffer struct buffer unmet = {0};

    VECTOR_FOREACH(const struct dependency, dependency, &job->dependencies) {
        const struct live_job *live = jobs_find(daemon, dependency->job_id);
        auto_job struct job stored = {0};

        int r = live ? 0 : store_load_job(daemon->store, &daemon->machine, dependency->job_id, &stored, err);
        if (r < 0)
            return error_wrap(err, r, "the job cannot come after job %" PRIu64, dependency->job_id);

        enum allot_state state = live ? live->job.state : stored.state;
        if (!job_state_is_final(state))
            buffer_append(&unmet, dependency, sizeof *dependency);
        else if (judge(*dependency, state, err) < 0)
            text_assign(&job->reason, err->message);
    }
    buffer_assign(&job->dependencies, unmet.data, unmet.size);
    return 0;
}

void dependencies_watch(struct live_job *live)
{
    VECTOR_FOREACH(const struct dependency, dependency, &live->job.dependencies) {
        struct live_job *other = jobs_find(live->daemon, dependency->job_id);

        if (other)
            buffer_append(&other->dependants, &live->job.id, sizeof live->job.id);
    }
}

void dependencies_on_end(struct live_job *live)
{
    VECTOR_FOREACH(const uint64_t, id, &live->dependants)
        buffer_append(&live->daemon->endings, &(struct ending){*id, live->job.id, live->job.state},
                      sizeof(struct ending));
    buffer_clear(&live->dependants);
}

static void tell_dependant(struct live_job *live, struct ending ending)
{
    auto_buffer struct buffer unmet = {0};
    struct allot_error err;

    VECTOR_FOREACH(const struct dependency, dependency, &live->job.dependencies)
        if (dependency->job_id != ending.job_id) {
            buffer_append(&unmet, dependency, sizeof *dependency);
        } else if (judge(*dependency, ending.state, &err) < 0) {
            lifecycle_cancel(live, 0, err.message);
            return;
        }
    if (!buffer_assign(&live->job.dependencies, unmet.data, unmet.size))
        return;
    jobs_touch(live);
    if (unmet.size == 0) {
        live->job.ready_usec = date_usec();
        lifecycle_enqueue(live);
    }
}

void dependencies_settle(struct daemon *daemon)
{
    /* By position, since ending a dependant adds to the list. */
    for (size_t i = 0; i < daemon->endings.size / sizeof(struct ending); i++) {
        struct ending ending = ((const struct ending *)(void *)daemon->endings.data)[i];
        struct live_job *live = jobs_find(daemon, ending.dependant_id);

        if (live && live->job.state == ALLOT_WAITING)
            tell_dependant(live, ending);
    }
    buffer_clear(&daemon->endings);
}

void dependencies_explain(const struct job *job, struct buffer *text)
{
    size_t count = 0;

    VECTOR_FOREACH(const struct dependency, dependency, &job->dependencies)
        if (count++ < NAMED_MAX)
            buffer_printf(text, "%s job %" PRIu64 " to %s", count > 1 ? "," : "needs", dependency->job_id,
                          awaited[dependency->kind]);
    if (count > NAMED_MAX)
        buffer_printf(text, ", and %zu more", count - NAMED_MAX);
}
