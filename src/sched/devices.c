/* Which devices a job that fits is given. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "placement/placement.h"
#include "sched/state.h"

#include <math.h>

/* Devices that waiting jobs ask for by attribute are spared, going by this many lanes. */
#define SPARING_LANES_MAX 32

struct entry {
    const struct device *device;
    double reluctance; /* of a candidate: one with more is taken only if there is no other */
};

/* The free devices of one resource, and those that the job has or has pinned. */
struct field {
    size_t count;
    struct entry *entries;
    uint8_t *roles;
    bool *chosen;
    uint16_t *scores; /* NULL if no link is known */
    size_t wanted;
    bool spread;
};

static void field_done(struct field *field)
{
    free(field->entries);
    free(field->roles);
    free(field->chosen);
    free(field->scores);
}

static double reluctance(struct scheduler *scheduler, const struct job *job, const struct device *device)
{
    /* Bookings gather on the same devices, since each closes its own to long jobs. */
    if (job->starts_usec)
        return device->bookings.size == 0;
    if (seniors_want_device(scheduler, device))
        return INFINITY;
    /* Jobs that share are packed, the fullest device first, to leave whole ones free. */
    return device->holder ? -1.0 - (double)device->held_share : images_cost(scheduler, &job->request, device);
}

static void gather(struct scheduler *scheduler, const struct job *job, const struct request *request,
                   struct demand need, struct field *field)
{
    size_t most = scheduler->supply[need.resource].n_devices;
    struct narrowing narrowing;
    bool is_narrow = selection_narrow(scheduler, job, request, need, &narrowing);

    field->entries = must_calloc(most, sizeof *field->entries);
    field->roles = must_calloc(most, sizeof *field->roles);
    field->chosen = must_calloc(most, sizeof *field->chosen);
    MACHINE_FOREACH_DEVICE(device, scheduler->machine) {
        if (device->resource != need.resource)
            continue;

        bool is_required =
            device_share_of(device, job->id) > 0 || strings_contain(&request->pins, device->id);
        if (!is_required && selection_availability(scheduler, job, device) != DEVICE_AVAILABLE)
            continue;
        field->roles[field->count] = is_required ? PLACEMENT_REQUIRED
                                     : is_narrow && !narrowing_contains(&narrowing, device)
                                         ? PLACEMENT_BYSTANDER
                                         : PLACEMENT_CANDIDATE;
        field->entries[field->count++] = (struct entry){device, reluctance(scheduler, job, device)};
    }
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Leaves as candidates only those that reluctance cannot decide between. */
static void settle_by_reluctance(struct field *field)
{
    auto_free double *sorted = must_calloc(field->count, sizeof *sorted);
    size_t n_candidates = 0;
    bool differ = false;

    for (size_t i = 0; i < field->count; i++)
        if (field->roles[i] == PLACEMENT_CANDIDATE) {
            sorted[n_candidates++] = field->entries[i].reluctance;
            differ |= field->entries[i].reluctance != sorted[0];
        }
    if (!differ)
        return;

    qsort(sorted, n_candidates, sizeof *sorted, compare_doubles);
    double most = sorted[field->wanted - 1];
    for (size_t i = 0; i < field->count; i++)
        if (field->roles[i] == PLACEMENT_CANDIDATE && field->entries[i].reluctance != most) {
            field->roles[i] = field->entries[i].reluctance < most ? PLACEMENT_REQUIRED : PLACEMENT_BYSTANDER;
            field->wanted -= field->roles[i] == PLACEMENT_REQUIRED;
        }
}

static void read_scores(struct field *field)
{
    size_t n = field->count, linked = 0;

    while (linked < n && field->entries[linked].device->links.size == 0)
        linked++;
    if (linked == n)
        return;

    field->scores = must_calloc(n * n, sizeof *field->scores);
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < i; j++)
            field->scores[i * n + j] = field->scores[j * n + i] =
                (uint16_t)device_link(field->entries[i].device, field->entries[j].device);
}

/* Returns the set's score. */
static uint64_t choose(const struct field *field, const uint8_t *roles, bool *ret_chosen)
{
    size_t left = field->wanted;
    uint64_t score = 0;

    if (field->scores)
        placement_choose(&(struct placement){field->count, field->scores, roles, left, field->spread},
                         ret_chosen);
    for (size_t i = 0; i < field->count; i++) {
        if (!field->scores)
            left -= ret_chosen[i] = left > 0 && roles[i] == PLACEMENT_CANDIDATE;
        ret_chosen[i] |= roles[i] == PLACEMENT_REQUIRED;
        for (size_t j = 0; field->scores && ret_chosen[i] && j < i; j++)
            score += ret_chosen[j] ? field->scores[i * field->count + j] : 0;
    }
    return score;
}

static bool is_sought(struct scheduler *scheduler, const struct job *job, const struct device *device)
{
    const struct lane *lane = scheduler->lanes;

    for (size_t i = 0; lane && i < SPARING_LANES_MAX; i++, lane = lane->hh.next)
        if (!buffer_equal(&job->request.conditions, lane->tickets->job->request.conditions.data,
                          lane->tickets->job->request.conditions.size) &&
            selection_singles_out(scheduler, lane->tickets->job, device))
            return true;
    return false;
}

/* Takes a set that scores the same without the devices that waiting jobs can't do without, if there is one.
 */
static void spare_sought(struct scheduler *scheduler, const struct job *job, struct field *field,
                         uint64_t score)
{
    auto_free uint8_t *roles = must_calloc(field->count, sizeof *roles);
    auto_free bool *chosen = must_calloc(field->count, sizeof *chosen);
    size_t n_candidates = 0;
    bool takes_sought = false;

    for (size_t i = 0; i < field->count; i++) {
        bool is_spared =
            field->roles[i] == PLACEMENT_CANDIDATE && is_sought(scheduler, job, field->entries[i].device);

        roles[i] = is_spared ? PLACEMENT_BYSTANDER : field->roles[i];
        n_candidates += roles[i] == PLACEMENT_CANDIDATE;
        takes_sought |= is_spared && field->chosen[i];
    }
    if (takes_sought && n_candidates >= field->wanted && choose(field, roles, chosen) == score)
        memcpy(field->chosen, chosen, field->count * sizeof *chosen);
}

static void place(struct scheduler *scheduler, const struct job *job, const struct request *request,
                  struct demand need, struct buffer *devices)
{
    __attribute__((cleanup(field_done))) struct field field = {
        .wanted = request_unpinned(request, scheduler->machine, need),
        .spread = job->request.spread,
    };

    gather(scheduler, job, request, need, &field);
    if (field.wanted > 0) {
        settle_by_reluctance(&field);
        read_scores(&field);
    }

    uint64_t score = choose(&field, field.roles, field.chosen);
    if (field.wanted > 0 && scheduler->n_conditional > 0)
        spare_sought(scheduler, job, &field, score);
    for (size_t i = 0; i < field.count; i++)
        if (field.chosen[i] && device_share_of(field.entries[i].device, job->id) == 0)
            strings_add(devices, field.entries[i].device->id);
}

void devices_choose(struct scheduler *scheduler, const struct job *job, const struct request *request,
                    struct buffer *devices)
{
    VECTOR_FOREACH(const struct demand, need, &request->demands)
        if (scheduler->machine->resources[need->resource].of_devices)
            place(scheduler, job, request, *need, devices);
}

bool scheduler_may_substitute(struct scheduler *scheduler, const struct job *job, const struct device *device,
                              const struct device *chosen)
{
    capacity_refresh(scheduler);
    if (device->resource != chosen->resource || !request_accepts(scheduler->machine, &job->request, device) ||
        !devices_are_alike(device, chosen) || bookings_in_the_way(scheduler, job, device))
        return false;

    /* Any of these may have it kept. */
    for (const struct lane *lane = scheduler->lanes; lane; lane = lane->hh.next)
        if (job_seeks_device(scheduler, lane->tickets->job, device))
            return false;
    for (const struct ticket *ticket = scheduler->claimants; ticket; ticket = ticket->next)
        if (job_seeks_device(scheduler, ticket->job, device))
            return false;
    return true;
}
