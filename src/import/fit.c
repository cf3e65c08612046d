/* YARN loads capacities that cannot hold, and cuts or ignores them when it divides the cluster. allotd
 * refuses them, so they are cut here, each with a note. */
#include "import/import.h"

#include <math.h>

/* Sums of decimal fractions are not exact. */
#define PERCENT_NOISE 1e-9

static void cut(struct import *import, struct yarn_capacity *capacity, size_t resource, double value,
                const char *reason)
{
    struct yarn_share *share = &capacity->shares[resource];
    const char *unit = share->kind == YARN_PERCENT ? "%" : "";
    bool stands_for_all = !capacity->is_vector && resource == 0;

    if (capacity->is_vector || stands_for_all || value != capacity->shares[0].value)
        settings_note(import->settings, capacity->source, "%s is cut from %.12g%s to %.12g%s, to fit %s",
                      stands_for_all ? "the share" : import->resources[resource].name, share->value, unit,
                      value, unit, reason);
    share->value = value;
}

static bool has_any(const struct import *import, const struct yarn_capacity *capacity, bool only_zero)
{
    for (size_t i = 0; i < import->n_resources; i++)
        if (capacity->shares[i].kind != YARN_UNSET && (!only_zero || capacity->shares[i].value == 0))
            return true;
    return false;
}

static void review_maximum(struct import *import, struct yarn_queue *queue)
{
    struct yarn_capacity *maximum = &queue->maximum;

    if (import->is_legacy && maximum->mode != YARN_UNSET && has_any(import, maximum, false) &&
        (maximum->mode == YARN_ABSOLUTE) != (queue->capacity.mode == YARN_ABSOLUTE)) {
        settings_note(import->settings, maximum->source,
                      "ignored, as in YARN, since only one of the capacity and the maximum is in amounts");
        *maximum = (struct yarn_capacity){0};
    }
    if (!import->is_legacy && has_any(import, maximum, true))
        settings_note(import->settings, maximum->source,
                      "0 means none in allot, where YARN took it for the parent's maximum");
}

static double sum_of(const struct yarn_queue *parent, size_t resource, enum yarn_share_kind kind)
{
    double sum = 0;

    YARN_CHILDREN_FOREACH(child, parent)
        if (child->capacity.shares[resource].kind == kind)
            sum += child->capacity.shares[resource].value;
    return sum;
}

/* The most that a queue can have for its children on any machine. */
static double ceiling_of(const struct yarn_queue *queue, size_t resource)
{
    struct yarn_share share = queue->capacity.shares[resource], maximum = queue->maximum.shares[resource];

    if (share.kind == YARN_UNSET || share.kind == YARN_ABSOLUTE)
        return share.value;
    return fmin(queue->parent ? ceiling_of(queue->parent, resource) : INFINITY,
                maximum.kind == YARN_ABSOLUTE ? maximum.value : INFINITY);
}

static void fit_children(struct import *import, struct yarn_queue *parent, size_t resource)
{
    double wanted = sum_of(parent, resource, YARN_ABSOLUTE), ceiling = ceiling_of(parent, resource);
    double percent_left = 100 + (import->is_legacy ? YARN_PERCENT_TOLERANCE : 0);

    YARN_CHILDREN_FOREACH(child, parent) {
        const struct yarn_share *share = &child->capacity.shares[resource];
        const struct yarn_share *maximum = &child->maximum.shares[resource];

        if (share->kind == YARN_ABSOLUTE && share->value > 0 && wanted > ceiling)
            cut(import, &child->capacity, resource, floor(share->value * ceiling / wanted), "the parent");

        /* Deeper down, or beside absolute amounts, the two percentages are of different things. */
        bool is_comparable = share->kind == maximum->kind &&
                             (share->kind == YARN_ABSOLUTE || (!parent->parent && wanted == 0));
        if (is_comparable && share->value > maximum->value)
            cut(import, &child->capacity, resource, maximum->value, "the maximum");

        /* One share for all would also cover resources that nobody names, where it would not fit. */
        if (share->kind == maximum->kind && share->value > maximum->value && !parent->parent)
            child->capacity.is_spelled_out = true;

        if (share->kind != YARN_PERCENT)
            continue;
        if (share->value > percent_left + PERCENT_NOISE)
            cut(import, &child->capacity, resource, percent_left, "what the queues before it leave");
        percent_left = fmax(0, round((percent_left - share->value) * 1e9) / 1e9);
    }
}

void import_fit_capacities(struct import *import)
{
    YARN_QUEUES_FOREACH(queue, import)
        review_maximum(import, queue);
    YARN_QUEUES_FOREACH(queue, import)
        for (size_t i = 0; i < import->n_resources; i++)
            fit_children(import, queue, i);
}
