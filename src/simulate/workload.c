#include "simulate/workload.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "sched/admission.h"

#include <grp.h>
#include <pwd.h>

#define MISSING_QUEUES_LISTED 5
/* Even run one after another, the jobs end before the clock overflows. */
#define TOTAL_DURATION_MAX_USEC (10000 * DURATION_MAX_USEC)
/* Users with no account here are numbered down from this, far above any real uid. */
#define FIRST_STRANGER_UID (UINT32_MAX - 2)

struct submitter {
    char *name;
    struct identity identity;
    UT_hash_handle hh;
};

void workload_init(struct workload *workload, const struct config *config)
{
    *workload = (struct workload){config};
    machine_init(&workload->machine, 0, 0);
}

void workload_done(struct workload *workload)
{
    struct route *route = workload->routes;
    struct submitter *submitter = workload->submitters;

    HASH_CLEAR(hh, workload->routes);
    for (struct route *next; route; route = next) {
        next = route->hh.next;
        buffer_clear(&route->key);
        free(route->refusal);
        free(route);
    }
    HASH_CLEAR(hh, workload->submitters);
    for (struct submitter *next; submitter; submitter = next) {
        next = submitter->hh.next;
        buffer_clear(&submitter->identity.groups);
        free(submitter->name);
        free(submitter);
    }
    VECTOR_FOREACH(struct arrival, arrival, &workload->arrivals)
        request_done(&arrival->request);
    buffer_clear(&workload->arrivals);
    buffer_clear(&workload->missing_queues);
    buffer_clear(&workload->ignored_columns);
}

static struct identity identity_of_account(const struct passwd *account)
{
    struct identity identity = {account->pw_uid, account->pw_gid};
    auto_free gid_t *groups = must_calloc(NGROUPS_MAX, sizeof *groups);
    int n_groups = NGROUPS_MAX;

    if (getgrouplist(account->pw_name, account->pw_gid, groups, &n_groups) >= 0)
        buffer_append(&identity.groups, groups, (size_t)n_groups * sizeof *groups);
    return identity;
}

static struct identity look_up(const struct workload *workload, const char *name)
{
    uint64_t uid = 0;
    bool is_uid = parse_count(name, &uid, &(struct allot_error){0}) == 0 && uid < UINT32_MAX;
    const struct passwd *account = is_uid ? getpwuid((uid_t)uid) : *name ? getpwnam(name) : NULL;

    if (!is_uid)
        uid = FIRST_STRANGER_UID - HASH_COUNT(workload->submitters);

    struct identity identity =
        account ? identity_of_account(account) : (struct identity){(uid_t)uid, (gid_t)-1};
    /* With no user to judge, no ACL should turn a job away. */
    identity.is_admin = !*name || identity.uid == 0 || acl_allows(&workload->config->admins, &identity);
    return identity;
}

static const struct identity *identify(struct workload *workload, const char *name)
{
    struct submitter *submitter;

    HASH_FIND_STR(workload->submitters, name, submitter);
    if (!submitter) {
        submitter = must_calloc(1, sizeof *submitter);
        *submitter = (struct submitter){must(strdup(name)), look_up(workload, name)};
        HASH_ADD_KEYPTR(hh, workload->submitters, submitter->name, strlen(name), submitter);
    }
    return &submitter->identity;
}

static struct route *plan_route(struct workload *workload, const char *user, const char *queue)
{
    const struct policy *policy = &workload->config->policy;
    const struct identity *identity = identify(workload, user);
    struct route *route = must_calloc(1, sizeof *route);
    const struct queue_spec *named;
    auto_job struct job job = {0};
    struct allot_error missing, err;

    route->uid = identity->uid;
    route->is_diverted = *queue && policy_find_leaf(policy, queue, &named, &missing) < 0;
    if (admission_choose_queue(policy, identity, *queue && !route->is_diverted ? queue : NULL, &job, &err) <
            0 ||
        policy_find_leaf(policy, job.queue, &route->queue, &err) < 0)
        text_assign(&route->refusal, route->is_diverted ? missing.message : err.message);

    if (route->is_diverted && strings_count(&workload->missing_queues) < MISSING_QUEUES_LISTED &&
        !strings_contain(&workload->missing_queues, queue))
        strings_add(&workload->missing_queues, queue);
    return route;
}

static const struct route *find_route(struct workload *workload, const char *user, const char *queue)
{
    auto_buffer struct buffer key = {0};
    struct route *route;

    strings_add(&key, user);
    strings_add(&key, queue);
    HASH_FIND(hh, workload->routes, key.data, key.size, route);
    if (!route) {
        route = plan_route(workload, user, queue);
        buffer_append(&route->key, key.data, key.size);
        HASH_ADD_KEYPTR(hh, workload->routes, route->key.data, route->key.size, route);
    }
    return route;
}

int workload_add(struct workload *workload, struct arrival *arrival, const char *user, const char *queue,
                 struct allot_error *err)
{
    if (workload->n_arrivals == WORKLOAD_JOBS_MAX)
        return error_say(err, EFBIG, "more jobs than the limit of %d", WORKLOAD_JOBS_MAX);
    if ((workload->total_duration_usec += arrival->duration_usec) > TOTAL_DURATION_MAX_USEC)
        return error_say(err, EFBIG, "the durations add up to more than the limit of 100,000 years");

    VECTOR_FOREACH(const struct demand, demand, &arrival->request.demands)
        workload->is_wanted[demand->resource] = true;
    arrival->route = find_route(workload, user, queue);
    arrival->position = workload->n_arrivals++;
    workload->n_diverted += arrival->route->is_diverted;
    buffer_append(&workload->arrivals, arrival, sizeof *arrival);
    arrival->request = (struct request){0};
    return 0;
}
