/* A queue's state, order, time limits and limits on jobs and users. allot's config has no root, and inherits
 * by other rules, so each value is worked out as YARN would and written where it takes effect. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "import/import.h"

#include <inttypes.h>

#define UNSET (-1)
#define JAVA_INT_MAX INT32_MAX

struct limit {
    const struct property *source;
    int64_t value; /* negative if there is none */
};

/* What YARN sets for the whole scheduler. */
struct defaults {
    struct limit running, user_running, total_jobs, leaf_jobs, root_running;
    const struct property *user_limit_factor;
    bool has_priorities;
    bool leaves_out_user_limit;
};

/* What YARN passes from a parent to its children. */
struct inherited {
    bool is_stopped;
    int64_t max_seconds, default_seconds;
    const struct property *default_source;
};

static int read_limit(struct import *import, const struct property *source, struct limit *ret_limit)
{
    *ret_limit = (struct limit){source, UNSET};
    return settings_integer(import->settings, source, &ret_limit->value);
}

static bool is_limit(struct limit limit)
{
    return limit.value >= 0 && limit.value < JAVA_INT_MAX;
}

static struct limit lower(struct limit one, struct limit other)
{
    return is_limit(one) && (!is_limit(other) || one.value <= other.value) ? one : other;
}

static void write_limit(struct import *import, const struct yarn_queue *queue, const char *key,
                        struct limit limit)
{
    if (is_limit(limit))
        output_value(import->output, queue->node, key, "%" PRId64, limit.value);
}

static bool is_top_level(const struct yarn_queue *queue)
{
    return queue->parent && !queue->parent->parent;
}

static int convert_state(struct import *import, const struct yarn_queue *queue, struct inherited *inherited)
{
    const struct property *state = queue_setting(import, queue, "state");
    bool stops = state && strcasecmp(state->trimmed, "stopped") == 0;

    if (state && !stops && strcasecmp(state->trimmed, "running") != 0)
        return settings_refuse(import->settings, state, "'%s' is not RUNNING or STOPPED", state->trimmed);
    if (state && !stops && inherited->is_stopped)
        return settings_refuse(import->settings, state, "cannot be RUNNING while its parent is STOPPED");

    inherited->is_stopped |= stops;
    if (is_top_level(queue) ? inherited->is_stopped : stops && queue->parent)
        output_value(import->output, queue->node, "state", "stopped");
    return 0;
}

static void convert_order(struct import *import, const struct yarn_queue *queue,
                          const struct defaults *defaults)
{
    const struct property *property = queue_setting(import, queue, "ordering-policy");
    bool is_leaf = is_yarn_leaf(queue);
    const char *standard = is_leaf ? "fifo" : "utilization",
               *policy = property ? property->trimmed : standard;

    if (is_leaf && (strcmp(policy, "fair") == 0 || strcmp(last_part(policy), "FairOrderingPolicy") == 0)) {
        output_value(import->output, queue->node, "order", "fair");
        return;
    }
    if (!queue->first_child && defaults->has_priorities)
        output_value(import->output, queue->node, "order", "priority");
    if (strcmp(policy, standard) != 0)
        settings_note(import->settings, property,
                      "no equivalent: '%s' is taken as %s, the default for a queue %s", policy, standard,
                      is_leaf ? "of jobs" : "of queues");
}

static void write_seconds(struct import *import, const struct yarn_queue *queue, const char *key,
                          int64_t seconds)
{
    if (seconds <= 0 || (uint64_t)seconds > DURATION_MAX_USEC / USEC_PER_SEC)
        return;
    if (seconds % 3600 == 0)
        output_value(import->output, queue->node, key, "%" PRId64 "h", seconds / 3600);
    else if (seconds % 60 == 0)
        output_value(import->output, queue->node, key, "%" PRId64 "m", seconds / 60);
    else
        output_value(import->output, queue->node, key, "%" PRId64 "s", seconds);
}

static int convert_lifetimes(struct import *import, const struct yarn_queue *queue,
                             struct inherited *inherited)
{
    struct limit most = {0}, usual = {0};
    int r = read_limit(import, queue_setting(import, queue, "maximum-application-lifetime"), &most);
    if (r == 0)
        r = read_limit(import, queue_setting(import, queue, "default-application-lifetime"), &usual);
    if (r < 0)
        return r;

    int64_t max_seconds = most.value >= 0 ? most.value : inherited->max_seconds,
            default_seconds = usual.value;
    if (usual.value >= 0) {
        inherited->default_source = usual.source;
    } else if (inherited->default_source) {
        default_seconds = inherited->default_seconds < max_seconds ? inherited->default_seconds : max_seconds;
        if (inherited->default_seconds > 0 && max_seconds <= 0)
            settings_note(import->settings, inherited->default_source,
                          "does not reach %s, as in YARN, since that has no maximum lifetime",
                          queue->yarn_path);
    }
    if (queue->parent && max_seconds > 0 && usual.value > max_seconds)
        return settings_refuse(import->settings, usual.source,
                               "is longer than the maximum lifetime of %" PRId64, max_seconds);

    inherited->max_seconds = max_seconds;
    inherited->default_seconds = default_seconds <= 0 && queue->parent ? max_seconds : default_seconds;
    if (!queue->first_child) {
        write_seconds(import, queue, "max-time", max_seconds);
        if (default_seconds != max_seconds)
            write_seconds(import, queue, "default-time", default_seconds);
    }
    return 0;
}

static int convert_job_counts(struct import *import, const struct yarn_queue *queue,
                              const struct defaults *defaults)
{
    struct limit running, jobs = {NULL, UNSET};
    int r = read_limit(import, queue_setting(import, queue, "max-parallel-apps"), &running);
    if (r == 0 && !queue->first_child)
        r = read_limit(import, queue_setting(import, queue, "maximum-applications"), &jobs);
    if (r < 0)
        return r;

    if (!running.source)
        running = defaults->running;
    if (jobs.value < 0 && !queue->first_child && defaults->leaf_jobs.value > 0)
        jobs = lower(defaults->leaf_jobs, defaults->total_jobs);
    if (is_top_level(queue)) {
        running = lower(running, defaults->root_running);
        jobs = lower(jobs, defaults->total_jobs);
        write_limit(import, queue, "user-max-running", defaults->user_running);
    }
    write_limit(import, queue, "max-running", running);
    write_limit(import, queue, "max-waiting", jobs);
    return 0;
}

static int convert_user_limit(struct import *import, const struct yarn_queue *queue,
                              struct defaults *defaults)
{
    const struct property *source =
        queue_setting(import, queue, "user-limit-factor") ?: defaults->user_limit_factor;
    double factor = UNSET;
    int r = settings_decimal(import->settings, source, &factor);

    defaults->leaves_out_user_limit |= !source;
    if (r < 0 || factor < 0)
        return r;

    /* A multiple of no guarantee would let nobody run anything, where YARN still allows one container. */
    struct yarn_capacity limit = {.is_vector = queue->capacity.is_vector};
    bool has_guarantee = false;
    for (size_t i = 0; i < import->n_resources; i++)
        if (queue->capacity.shares[i].value > 0) {
            limit.shares[i] = (struct yarn_share){YARN_PERCENT, factor * 100};
            has_guarantee = true;
        }
    if (has_guarantee)
        import_write_capacity(import, queue->node, "user-limit", &limit);
    else
        settings_note(import->settings, source, "not carried over to %s, which has no guarantee to multiply",
                      queue->yarn_path);
    return 0;
}

static int convert_queue(struct import *import, const struct yarn_queue *queue, struct defaults *defaults,
                         struct inherited inherited)
{
    int r = convert_state(import, queue, &inherited);

    convert_order(import, queue, defaults);
    if (r == 0)
        r = convert_lifetimes(import, queue, &inherited);
    if (r == 0 && queue->parent)
        r = convert_job_counts(import, queue, defaults);
    if (r == 0 && !queue->first_child)
        r = convert_user_limit(import, queue, defaults);
    YARN_CHILDREN_FOREACH(child, queue)
        if (r == 0)
            r = convert_queue(import, child, defaults, inherited);
    return r;
}

static int read_defaults(struct import *import, struct defaults *defaults)
{
    struct settings *settings = import->settings;
    struct limit max_priority;
    const struct {
        const char *key;
        struct limit *limit;
    } keys[] = {
        {SCHEDULER_PREFIX "max-parallel-apps", &defaults->running},
        {SCHEDULER_PREFIX "root.max-parallel-apps", &defaults->root_running},
        {SCHEDULER_PREFIX "user.max-parallel-apps", &defaults->user_running},
        {SCHEDULER_PREFIX "maximum-applications", &defaults->total_jobs},
        {SCHEDULER_PREFIX "global-queue-max-application", &defaults->leaf_jobs},
        {"yarn.cluster.max-application-priority", &max_priority},
    };

    for (size_t i = 0; i < ELEMENTS(keys); i++) {
        int r = read_limit(import, settings_take(settings, "%s", keys[i].key), keys[i].limit);
        if (r < 0)
            return r;
    }
    if (!defaults->root_running.source)
        defaults->root_running = defaults->running;
    defaults->has_priorities = max_priority.value > 0;
    defaults->user_limit_factor = settings_take(settings, SCHEDULER_PREFIX "user-limit-factor");
    return 0;
}

static void note_spread_limits(struct import *import, const struct defaults *defaults)
{
    const struct limit totals[] = {defaults->root_running, defaults->total_jobs};

    for (size_t i = 0; i < ELEMENTS(totals); i++)
        if (is_limit(totals[i]) && import->root->first_child->next_sibling)
            settings_note(import->settings, totals[i].source,
                          "now limits each top-level queue, not their sum");
    if (is_limit(defaults->user_running))
        settings_note(import->settings, defaults->user_running.source,
                      "now limits a user in each queue, not in all of them together");
}

int import_limits(struct import *import)
{
    struct defaults defaults = {0};
    int r = read_defaults(import, &defaults);
    if (r == 0)
        r = convert_queue(import, import->root, &defaults, (struct inherited){false, UNSET, UNSET});
    if (r < 0)
        return r;

    note_spread_limits(import, &defaults);
    if (defaults.leaves_out_user_limit)
        strings_add(import->settings->notes,
                    "YARN's default user-limit-factor of 1 is not carried over, so one user may borrow; "
                    "'user-limit: 100%' restores it");
    return 0;
}
