/* The methods that take a filter. */
#include "base/cleanup.h"
#include "daemon/callers.h"
#include "daemon/job_filter.h"
#include "daemon/lifecycle.h"
#include "daemon/methods.h"
#include "daemon/pools.h"
#include "daemon/views.h"
#include "model/tasks.h"
#include "sched/admission.h"

#include <inttypes.h>
#include <sys/param.h>

#define JOBS_PER_PAGE 500
/* A filter that matches little must not hold the daemon up while it goes through a long history. */
#define ROWS_PER_PAGE 4000
/* Nor must one that meets very long commands. */
#define BYTES_PER_PAGE ((size_t)16 << 20)

struct page {
    struct job_listing listing;
    struct job_filter filter;
    uint64_t limit, n_rows, n_bytes, total;
    uint64_t next;
};

static int add_to_page(struct job *job, const struct buffer *argv, void *userdata, struct allot_error *err)
{
    struct page *page = userdata;
    json_t *jobs = page->listing.jobs;

    if ((page->listing.with_ended || !job_state_is_final(job->state)) &&
        job_filter_matches(&page->filter, job))
        json_array_append_new(jobs, view_job(&page->listing, job, argv));
    page->n_bytes += argv->size;
    if (++page->n_rows == ROWS_PER_PAGE || page->n_bytes >= BYTES_PER_PAGE ||
        json_array_size(jobs) >= page->limit)
        page->next = job->id;
    return page->next != 0;
}

static struct job_query plan_query(const struct page *page, uint64_t after, bool newest_first)
{
    const struct job_filter *filter = &page->filter;
    struct job_query query = {SELECT_ACTIVE, MAX(filter->first_id, 1) - 1,
                              MAX(MIN(filter->last_id, INT64_MAX), 1)};

    if (newest_first) {
        query.selection = SELECT_NEWEST_FIRST;
        query.last_id = after ? MIN(query.last_id, after - 1) : query.last_id;
        query.after_id = after == 1 ? INT64_MAX : query.after_id;
        return query;
    }
    if (page->listing.with_ended)
        query.selection = filter->array_id != UNSET && filter->array_id > 0 ? SELECT_TASKS : SELECT_ALL;
    query.array_id = query.selection == SELECT_TASKS ? filter->array_id : 0;
    query.after_id = MAX(query.after_id, after);
    return query;
}

static int check_task(struct daemon *daemon, const struct job_filter *filter, struct allot_error *err)
{
    auto_command struct job_command command = {0};

    int r = store_load_tasks(daemon->store, filter->array_id, &command, err);
    if (r == -ENOENT)
        return error_say(err, ENOENT, "job %" PRIu64 " is not an array", filter->array_id);
    if (r == 0 && !tasks_contain(&command.task_ranges, filter->task_id))
        return error_say(err, ENOENT, "array %" PRIu64 " has no task %" PRIu64, filter->array_id,
                         filter->task_id);
    return r;
}

static int keep_task_id(struct job *job, const struct buffer *argv, void *userdata, struct allot_error *err)
{
    *(uint64_t *)userdata = job->task_id;
    return 1;
}

/* Tasks' ids ascend with their jobs', so one among millions is found by halving. */
static int narrow_to_task(struct daemon *daemon, struct job_filter *filter, struct allot_error *err)
{
    uint64_t before = 0, at_most = daemon->last_job_id + 1;
    int r = check_task(daemon, filter, err);

    while (r >= 0 && before + 1 < at_most) {
        uint64_t middle = before + (at_most - before) / 2, next_task = UNSET;

        r = store_visit_jobs(daemon->store, &daemon->machine,
                             (struct job_query){SELECT_TASKS, middle, .array_id = filter->array_id},
                             keep_task_id, &next_task, err);
        *(next_task <= filter->task_id ? &before : &at_most) = middle;
    }
    filter->first_id = MAX(filter->first_id, at_most);
    filter->last_id = MIN(filter->last_id, at_most);
    return MIN(r, 0);
}

/* Whether only jobs that have not ended can match, so that the history need not be read. */
static bool wants_only_active(const struct job_filter *filter)
{
    STRINGS_FOREACH(state, &filter->states)
        if (job_state_is_final((enum allot_state)job_state_from_name(state)))
            return false;
    return filter->states.size > 0;
}

/* For a screen that scrolls. The jobs are counted in memory, and only those that it shows are read. */
static int list_from_place(struct daemon *daemon, struct page *page, uint64_t skip, struct allot_error *err)
{
    int r = 0;

    DAEMON_FOREACH_JOB(live, daemon) {
        uint64_t id = live->job.id;

        if (job_state_is_final(live->job.state) || !job_filter_matches(&page->filter, &live->job))
            continue;
        if (page->total++ >= skip && r == 0)
            r = store_visit_jobs(daemon->store, &daemon->machine, (struct job_query){SELECT_ALL, id - 1, id},
                                 add_to_page, page, err);
    }
    page->next = 0;
    return r;
}

int method_list_jobs(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    auto_json json_t *jobs = json_array();
    struct page page = {{daemon, jobs}, .limit = JOBS_PER_PAGE};
    json_t *filter = NULL;
    bool newest_first = false;
    uint64_t after = 0, skip = UNSET;

    int r = parameters_read(parameters,
                            (struct parameter[]){{"all", PARAMETER_BOOLEAN, &page.listing.with_ended},
                                                 {"after", PARAMETER_NUMBER, &after},
                                                 {"filter", PARAMETER_OBJECT, &filter},
                                                 {"limit", PARAMETER_NUMBER, &page.limit},
                                                 {"newest_first", PARAMETER_BOOLEAN, &newest_first},
                                                 {"skip", PARAMETER_NUMBER, &skip},
                                                 {0}},
                            err);
    page.limit = MAX(MIN(page.limit, JOBS_PER_PAGE), 1);
    if (r == 0)
        r = job_filter_read(filter, &page.filter, err);
    if (r == 0 && page.filter.array_id != UNSET && page.filter.task_id != UNSET)
        r = narrow_to_task(daemon, &page.filter, err);
    page.listing.with_ended &= !wants_only_active(&page.filter);
    if (r == 0 && skip != UNSET && (after || newest_first || page.listing.with_ended))
        r = error_say(err, EINVAL, "'skip' cannot go with 'all', 'after' or 'newest_first'");
    if (r == 0 && skip != UNSET)
        r = list_from_place(daemon, &page, skip, err);
    else if (r == 0)
        r = store_visit_jobs(daemon->store, &daemon->machine, plan_query(&page, after, newest_first),
                             add_to_page, &page, err);
    job_filter_done(&page.filter);
    if (r < 0)
        return r;

    connection_reply(connection, json_pack("{s:O, s:o*, s:o*}", "jobs", jobs, "next",
                                           page.next ? json_integer((json_int_t)page.next) : NULL, "total",
                                           skip != UNSET ? json_integer((json_int_t)page.total) : NULL));
    return 0;
}

int method_cancel_all(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    auto_filter struct job_filter filter = {0};
    uint64_t grace_usec = DEFAULT_GRACE_USEC, n_refused = 0;
    json_t *written = NULL;

    int r = parameters_read(parameters,
                            (struct parameter[]){{"filter", PARAMETER_OBJECT, &written, true},
                                                 {"grace_usec", PARAMETER_DURATION, &grace_usec},
                                                 {0}},
                            err);
    if (r == 0)
        r = job_filter_read(written, &filter, err);
    if (r < 0)
        return r;

    json_t *ids = json_array();
    DAEMON_FOREACH_JOB(live, daemon) {
        if (job_state_is_final(live->job.state) || !job_filter_matches(&filter, &live->job))
            continue;
        if (!admission_may_manage(&daemon->config->policy, &connection->peer.identity, &live->job) ||
            pools_check_cancel(live, err) < 0) {
            n_refused++;
            continue;
        }

        auto_free char *reason = methods_cancel_reason(connection, &live->job);
        json_array_append_new(ids, json_integer((json_int_t)live->job.id));
        lifecycle_cancel(live, grace_usec, reason);
    }
    callers_reply_when_saved(connection,
                             json_pack("{s:o, s:I}", "ids", ids, "refused", (json_int_t)n_refused), 0);
    return 0;
}
