/* Checks on the queues that hold on any machine. Each resource is judged by itself, in integers. */
#include "base/cleanup.h"
#include "config/queues.h"

/* Stands for every resource that no queue names. */
#define ANY_OTHER ""

struct check {
    const char *path;
    const struct policy *policy;
    const char *resource;
    struct allot_error *err;
};

#define reject(check, spec, at_line, ...)                                                                    \
    (error_format((check)->err, 0, __VA_ARGS__),                                                             \
     error_wrap((check)->err, EINVAL, "%s:%zu: queue %s", (check)->path, (at_line) ?: (spec)->line,          \
                queue_spec_label(spec)))

static size_t line_of(const struct check *check, const struct shares *shares)
{
    VECTOR_FOREACH(const struct named_share, item, &shares->named)
        if (strcmp(item->name, check->resource) == 0)
            return item->line;
    return shares->line;
}

static struct short_text describe(const struct check *check, struct share share)
{
    struct short_text text;

    if (share.kind == SHARE_ABSOLUTE)
        snprintf(text.text, sizeof text.text, "%.24s %.63s", format_amount(check->resource, share.value).text,
                 check->resource);
    else
        snprintf(text.text, sizeof text.text, "%g%%%s%.63s", (double)share.value / (double)SHARE_SCALE,
                 *check->resource ? " of " : "", check->resource);
    return text;
}

/* Only then are the percentages in its capacity and its maximum of the same thing. */
static bool shares_whole_machine(const struct check *check, const struct queue_spec *spec)
{
    POLICY_FOREACH_QUEUE(other, check->policy)
        if ((*other)->parent == spec->parent &&
            shares_of(&(*other)->capacity, check->resource).kind == SHARE_ABSOLUTE)
            return false;
    return !spec->parent->parent;
}

static int check_limits(const struct check *check, const struct queue_spec *spec)
{
    struct share capacity = shares_of(&spec->capacity, check->resource),
                 maximum = shares_of(&spec->maximum, check->resource);

    if (maximum.kind == SHARE_WEIGHT || shares_of(&spec->user_limit, check->resource).kind == SHARE_WEIGHT)
        return reject(check, spec,
                      maximum.kind == SHARE_WEIGHT ? line_of(check, &spec->maximum)
                                                   : line_of(check, &spec->user_limit),
                      "a limit is an amount or a percentage, not a weight");
    if (maximum.kind == SHARE_PERCENT && maximum.value > WHOLE_PERCENT)
        return reject(check, spec, line_of(check, &spec->maximum),
                      "its maximum, %s, is more than its parent has", describe(check, maximum).text);

    if (capacity.kind == maximum.kind && capacity.value > maximum.value &&
        (capacity.kind == SHARE_ABSOLUTE || shares_whole_machine(check, spec)))
        return reject(check, spec, line_of(check, &spec->capacity),
                      "its guarantee, %s, is above its maximum, %s", describe(check, capacity).text,
                      describe(check, maximum).text);
    return 0;
}

/* The least amount that caps what the queue's children can be guaranteed, whatever the machine. */
static uint64_t fixed_ceiling(const struct check *check, const struct queue_spec *spec)
{
    struct share capacity = shares_of(&spec->capacity, check->resource),
                 maximum = shares_of(&spec->maximum, check->resource);
    uint64_t above = spec->parent ? fixed_ceiling(check, spec->parent) : NO_LIMIT;

    if (capacity.kind == SHARE_UNSET || capacity.kind == SHARE_ABSOLUTE)
        return capacity.value;
    return maximum.kind == SHARE_ABSOLUTE && maximum.value < above ? maximum.value : above;
}

static int check_children(const struct check *check, const struct queue_spec *parent)
{
    uint64_t sums[SHARE_WEIGHT + 1] = {0}, ceiling = fixed_ceiling(check, parent);

    POLICY_FOREACH_QUEUE(child, check->policy) {
        if ((*child)->parent != parent)
            continue;

        struct share share = shares_of(&(*child)->capacity, check->resource);
        struct share sum = {share.kind, sums[share.kind] += share.value};
        if (sum.kind == SHARE_ABSOLUTE && sum.value > ceiling)
            return reject(check, *child, line_of(check, &(*child)->capacity),
                          "with it, the children of %s are guaranteed %s, but %s has only %s",
                          queue_spec_label(parent), describe(check, sum).text, parent->name,
                          describe(check, (struct share){SHARE_ABSOLUTE, ceiling}).text);
        if (sum.kind == SHARE_PERCENT && sum.value > WHOLE_PERCENT + PERCENT_TOLERANCE)
            return reject(check, *child, line_of(check, &(*child)->capacity),
                          "with it, the children of %s are guaranteed %s", queue_spec_label(parent),
                          describe(check, sum).text);
    }
    return 0;
}

static int check_queue(const struct check *check, const struct queue_spec *spec)
{
    const struct queue_rules *rules = &spec->rules;

    if (rules->max_time_usec && rules->default_time_usec > rules->max_time_usec)
        return reject(check, spec, 0, "its default-time, %s, is above its max-time, %s",
                      format_duration(rules->default_time_usec).text,
                      format_duration(rules->max_time_usec).text);
    if (rules->half_life_usec == 0)
        return reject(check, spec, 0, "half-life must be more than 0");

    int r = spec->parent ? check_limits(check, spec) : 0;
    return r == 0 && spec->has_children ? check_children(check, spec) : r;
}

static int list_named_resources(const struct check *check, const struct buffer *known, bool is_final,
                                struct buffer *names)
{
    POLICY_FOREACH_QUEUE(spec, check->policy) {
        const struct shares *lists[] = {&(*spec)->capacity, &(*spec)->maximum, &(*spec)->user_limit};

        for (size_t i = 0; i < ELEMENTS(lists); i++)
            VECTOR_FOREACH(const struct named_share, item, &lists[i]->named) {
                bool is_known = strings_contain(known, item->name);

                if (!is_known && is_final)
                    return reject(check, *spec, item->line,
                                  "unknown resource '%s'; if it is not a mistake, add it under 'resources'",
                                  item->name);
                if (is_known && !strings_contain(names, item->name))
                    strings_add(names, item->name);
            }
    }
    return 0;
}

int validate_queues(const char *path, const struct policy *policy, const struct buffer *known, bool is_final,
                    struct allot_error *err)
{
    struct check check = {path, policy, .err = err};
    auto_buffer struct buffer names = {0};

    strings_add(&names, ANY_OTHER);
    int r = list_named_resources(&check, known, is_final, &names);
    STRINGS_FOREACH(name, &names) {
        check.resource = name;
        POLICY_FOREACH_QUEUE(spec, policy)
            if (r == 0)
                r = check_queue(&check, *spec);
    }
    return r;
}
