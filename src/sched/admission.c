#include "sched/admission.h"

#include "base/alloc.h"
#include "sched/state.h"

#include <inttypes.h>

#define LISTED_MAX 8

static bool administers(const struct queue_spec *spec, const struct identity *caller)
{
    while (spec && !acl_allows(&spec->admins, caller))
        spec = spec->parent;
    return spec || caller->is_admin;
}

static bool may_submit(const struct queue_spec *spec, const struct identity *caller)
{
    const struct queue_spec *source = spec;

    while (source && !source->submit.is_set)
        source = source->parent;
    return !source || acl_allows(&source->submit, caller) || administers(spec, caller);
}

bool admission_may_manage(const struct policy *policy, const struct identity *caller, const struct job *job)
{
    const struct queue_spec *queue = NULL;

    if (job->uid == caller->uid || caller->is_admin)
        return true;
    POLICY_FOREACH_QUEUE(spec, policy)
        if (strcmp(queue_spec_label(*spec), job->queue) == 0)
            queue = *spec;
    return administers(queue, caller);
}

static const struct queue_spec *mapped_queue(const struct policy *policy, const struct identity *caller,
                                             bool overriding_only)
{
    VECTOR_FOREACH(const struct mapping, rule, &policy->mappings)
        if ((rule->overrides || !overriding_only) && matcher_matches(rule->who, caller) &&
            matcher_matches(rule->placeholder, caller))
            return rule->queue;
    return NULL;
}

static int find_only_queue(const struct policy *policy, const struct identity *caller,
                           const struct queue_spec **ret_spec, struct allot_error *err)
{
    auto_buffer struct buffer names = {0};
    size_t count = 0;

    POLICY_FOREACH_QUEUE(spec, policy)
        if (!(*spec)->has_children && !(*spec)->rules.stopped && may_submit(*spec, caller)) {
            *ret_spec = *spec;
            if (count++ < LISTED_MAX)
                buffer_printf(&names, "%s%s", names.size ? ", " : "", queue_spec_label(*spec));
        }
    if (count == 0)
        return error_say(err, EPERM, "there is no running queue that you may submit to");
    if (count > 1)
        return error_say(err, EINVAL, "name a queue with --queue: %s%s", buffer_text(&names),
                         count > LISTED_MAX ? ", ..." : "");
    return 0;
}

int admission_choose_queue(const struct policy *policy, const struct identity *caller, const char *wanted,
                           struct job *job, struct allot_error *err)
{
    const struct queue_spec *spec = mapped_queue(policy, caller, true);
    int r = 0;

    if (!spec && wanted)
        r = policy_find_leaf(policy, wanted, &spec, err);
    else if (!spec && !(spec = mapped_queue(policy, caller, false)) &&
             policy_find_leaf(policy, DEFAULT_QUEUE, &spec, err) < 0)
        r = find_only_queue(policy, caller, &spec, err);
    if (r < 0 || !spec)
        return r;

    if (!may_submit(spec, caller))
        return error_say(err, EPERM, "you may not submit to queue %s", queue_spec_label(spec));
    text_assign(&job->queue, queue_spec_label(spec));
    return 0;
}

static int check_need(struct scheduler *scheduler, struct pool *pool, struct demand need,
                      struct allot_error *err)
{
    auto_buffer struct buffer limit = {0};
    uint64_t nominal = pool_slot(scheduler, pool, need.resource)->nominal;
    if (need.amount <= nominal)
        return 0;

    if (pool->kind == POOL_MACHINE)
        buffer_printf(&limit, "this machine has %s",
                      machine_format_amount(scheduler->machine, need.resource, nominal).text);
    else
        pool_describe_limit(scheduler, pool, need.resource, nominal, &limit);
    if (need.resource == JOB_SLOT)
        return error_say(err, ERANGE, "%s", buffer_text(&limit));
    return error_say(err, ERANGE, "the job asks for %s, but %s",
                     slot_amount(scheduler, need.resource, need.amount).text, buffer_text(&limit));
}

/* From the machine inwards, because a queue's maximum is often only the one above it. */
static int check_pools(struct scheduler *scheduler, struct pool *pool, const struct job *job,
                       struct allot_error *err)
{
    int r = pool->wider ? check_pools(scheduler, pool->wider, job, err) : 0;

    NEEDS_FOREACH(need, &job->request.demands)
        if (r == 0 && pool_limits_job(scheduler, pool, job, need.resource))
            r = check_need(scheduler, pool, need, err);
    return r;
}

static int check_matches(struct scheduler *scheduler, const struct job *job, struct allot_error *err)
{
    const struct machine *machine = scheduler->machine;
    auto_buffer struct buffer asked = {0}, offer = {0};
    struct narrowing narrowing;

    STRINGS_FOREACH(id, &job->request.pins) {
        const struct device *device = machine_device(machine, id);
        if (!device || request_accepts(machine, &job->request, device))
            continue;

        conditions_describe(machine, &job->request, device->resource, &asked);
        return error_say(err, ERANGE, "the job names %s, but asks for a device%s", device->name, asked.data);
    }
    VECTOR_FOREACH(const struct demand, need, &job->request.demands) {
        if (!selection_narrow(scheduler, job, &job->request, *need, &narrowing) ||
            narrowing.total >= narrowing.wanted)
            continue;

        narrowing_describe(scheduler, &job->request, *need, &narrowing, &asked);
        conditions_describe_offer(machine, &job->request, need->resource, &offer);
        return error_say(err, ERANGE, "the job asks for %s, but this machine has %zu%s", asked.data,
                         narrowing.count, buffer_text(&offer));
    }
    return 0;
}

int admission_check_job(struct scheduler *scheduler, struct job *job, struct allot_error *err)
{
    capacity_refresh(scheduler);

    struct account *account = tree_account(scheduler, job->queue, job->uid);
    const struct queue_rules *rules = &account->queue->spec->rules;
    if (job->time_limit_usec == 0)
        job->time_limit_usec = rules->default_time_usec ?: rules->max_time_usec;
    if (rules->max_time_usec && job->time_limit_usec > rules->max_time_usec)
        return error_say(err, ERANGE, "the job asks for %s, but queue %s allows at most %s",
                         format_duration(job->time_limit_usec).text, job->queue,
                         format_duration(rules->max_time_usec).text);

    int r = check_pools(scheduler, &account->pool, job, err);
    return r < 0 ? r : check_matches(scheduler, job, err);
}

int admission_check_queue(struct scheduler *scheduler, const struct job *job, struct allot_error *err)
{
    return check_pools(scheduler, tree_account(scheduler, job->queue, job->uid)->pool.wider, job, err);
}

int admission_check_programmer(struct scheduler *scheduler, const struct identity *caller,
                               const struct job *job, struct allot_error *err)
{
    const struct queue_spec *spec = tree_account(scheduler, job->queue, job->uid)->queue->spec,
                            *source = spec;

    while (source && !source->program.is_set)
        source = source->parent;
    if (!source || acl_allows(&source->program, caller) || administers(spec, caller))
        return 0;
    return error_say(err, EPERM, "you may not program cards in queue %s", job->queue);
}

int admission_check_room(struct scheduler *scheduler, const struct job *job, struct allot_error *err)
{
    const struct account *account = tree_account(scheduler, job->queue, job->uid);
    const struct queue_rules *rules = &account->queue->spec->rules;

    if (rules->stopped)
        return error_say(err, EBUSY, "queue %s is stopped, and takes no new jobs", job->queue);
    if (account->n_waiting >= rules->user_max_waiting)
        return error_say(err, EBUSY,
                         "queue %s allows each user %" PRIu64 " waiting jobs, and you have that many",
                         job->queue, rules->user_max_waiting);
    for (const struct queue *queue = account->queue; queue; queue = queue->parent)
        if (queue->n_waiting >= queue->spec->max_waiting)
            return error_say(err, EBUSY, "queue %s allows %" PRIu64 " waiting jobs, and has that many",
                             queue_spec_label(queue->spec), queue->spec->max_waiting);
    return 0;
}

const struct queue_rules *admission_rules(struct scheduler *scheduler, const struct job *job)
{
    return &tree_account(scheduler, job->queue, job->uid)->queue->spec->rules;
}
