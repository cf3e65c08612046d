/* The checks that YARN makes of capacities when it starts, with its blind spots, so that nothing that it
 * loads is refused here. */
#include "import/import.h"

#include <math.h>

/* YARN sums in single precision, so a sum right at the tolerance may pass there. */
#define PERCENT_NOISE 1e-4
#define MIXING_ADVICE "to mix them, set " SCHEDULER_PREFIX "legacy-queue-mode.enabled to false"

struct validator {
    struct import *import;
    bool sees_all_resources; /* YARN's default calculator sees only memory */
};

struct vector {
    double amounts[AMOUNTS_MAX];
};

/* To YARN, amounts with no memory among them are not set. */
static bool is_set(const struct vector *vector)
{
    return vector->amounts[YARN_MEMORY] > 0;
}

static struct vector amounts_of(const struct import *import, const struct yarn_capacity *capacity)
{
    struct vector vector = {0};

    for (size_t i = 0; i < import->n_resources && capacity->mode == YARN_ABSOLUTE; i++)
        if (import->resources[i].is_declared && capacity->shares[i].kind == YARN_ABSOLUTE)
            vector.amounts[i] = capacity->shares[i].value;
    return is_set(&vector) ? vector : (struct vector){0};
}

/* With no node registered yet, more of one resource and less of another compare as equal. */
static const char *find_excess(const struct validator *validator, const struct vector *vector,
                               const struct vector *limit)
{
    const char *excess = NULL;

    for (size_t i = 0; i < (validator->sees_all_resources ? validator->import->n_resources : 1); i++) {
        if (vector->amounts[i] < limit->amounts[i])
            return NULL;
        if (vector->amounts[i] > limit->amounts[i] && !excess)
            excess = validator->import->resources[i].name;
    }
    return is_set(limit) ? excess : NULL;
}

static enum yarn_share_kind mode_of(const struct yarn_queue *queue)
{
    if (queue->capacity.mode == YARN_UNSET)
        return YARN_PERCENT;
    return queue->capacity.mode;
}

static double percent_of(const struct yarn_queue *queue)
{
    return queue->capacity.mode == YARN_PERCENT ? queue->capacity.shares[0].value : 0;
}

static int check_sibling_modes(struct import *import, const struct yarn_queue *parent,
                               enum yarn_share_kind *ret_mode)
{
    bool has_percent = false, has_weight = false, has_absolute = false;

    YARN_CHILDREN_FOREACH(child, parent) {
        has_weight |= mode_of(child) == YARN_WEIGHT;
        has_absolute |= mode_of(child) == YARN_ABSOLUTE;
        /* YARN forgets the percentages that are listed before an absolute queue. */
        has_percent = (has_percent || percent_of(child) > 0) && mode_of(child) != YARN_ABSOLUTE;
    }
    if (has_percent + has_weight + has_absolute > 1)
        return settings_refuse(
            import->settings, parent->children_source,
            "these queues must all use percentages, all weights or all amounts; " MIXING_ADVICE);
    *ret_mode = has_weight ? YARN_WEIGHT : has_absolute ? YARN_ABSOLUTE : YARN_PERCENT;
    return 0;
}

static int check_percentages(struct import *import, const struct yarn_queue *parent, bool allows_zero)
{
    const struct property *list = parent->children_source;
    bool is_strict = mode_of(parent) == YARN_PERCENT && !allows_zero;
    double sum = 0;

    YARN_CHILDREN_FOREACH(child, parent)
        sum += percent_of(child);

    bool is_whole = fabs(sum - 100) <= YARN_PERCENT_TOLERANCE + PERCENT_NOISE;
    bool may_be_zero = !is_strict || percent_of(parent) <= YARN_PERCENT_TOLERANCE;
    if (!is_whole && !(may_be_zero && sum <= YARN_PERCENT_TOLERANCE + PERCENT_NOISE))
        return settings_refuse(import->settings, list, "the capacities of these queues add up to %g, not 100",
                               sum);
    if (is_whole && is_strict && percent_of(parent) == 0)
        return settings_refuse(import->settings, list, "these queues have capacity, but %s has none",
                               parent->yarn_path);
    return 0;
}

static int check_legacy_children(const struct validator *validator, const struct yarn_queue *parent)
{
    struct import *import = validator->import;
    bool allows_zero =
        settings_flag(import->settings, queue_setting(import, parent, "allow-zero-capacity-sum"), false);
    enum yarn_share_kind mode = YARN_UNSET;
    int r = check_sibling_modes(import, parent, &mode);
    if (r < 0)
        return r;

    if (parent->parent && (mode == YARN_ABSOLUTE) != (mode_of(parent) == YARN_ABSOLUTE))
        return settings_refuse(import->settings, parent->children_source,
                               "either %s and these queues all use amounts, or none does; " MIXING_ADVICE,
                               parent->yarn_path);
    if (mode == YARN_PERCENT)
        return check_percentages(import, parent, allows_zero);

    struct vector sum = {0}, guarantee = amounts_of(import, &parent->capacity);
    YARN_CHILDREN_FOREACH(child, parent) {
        struct vector part = amounts_of(import, &child->capacity);
        for (size_t i = 0; i < import->n_resources; i++)
            sum.amounts[i] += part.amounts[i];
    }

    const char *excess = find_excess(validator, &sum, &guarantee);
    if (excess)
        return settings_refuse(import->settings, parent->children_source,
                               "together these queues are guaranteed more %s than %s", excess,
                               parent->yarn_path);
    return 0;
}

static int check_queue(const struct validator *validator, const struct yarn_queue *queue,
                       const struct vector *parent_maximum)
{
    struct import *import = validator->import;
    struct vector guarantee = amounts_of(import, &queue->capacity),
                  maximum = amounts_of(import, &queue->maximum);

    const char *excess = find_excess(validator, &maximum, parent_maximum);
    if (excess)
        return settings_refuse(import->settings, queue->maximum.source,
                               "has more %s than the parent's maximum", excess);
    if (!is_set(&maximum) && is_set(&guarantee))
        maximum = *parent_maximum;
    excess = find_excess(validator, &guarantee, &maximum);
    if (excess)
        return settings_refuse(import->settings, queue->capacity.source,
                               "has more %s than the queue's maximum", excess);

    YARN_CHILDREN_FOREACH(child, queue) {
        int r = check_queue(validator, child, &maximum);
        if (r < 0)
            return r;
    }
    return import->is_legacy && queue->children_source && queue->first_child
               ? check_legacy_children(validator, queue)
               : 0;
}

int import_validate_capacities(struct import *import)
{
    const struct property *calculator =
        settings_take(import->settings, SCHEDULER_PREFIX "resource-calculator");
    struct validator validator = {import,
                                  calculator && !strstr(calculator->value, "DefaultResourceCalculator")};

    if (calculator && !strstr(calculator->value, "DominantResourceCalculator"))
        settings_note(import->settings, calculator, "no equivalent: allot always counts every resource");
    return import->root ? check_queue(&validator, import->root, &(struct vector){0}) : 0;
}
