/*
 * Which devices a request can take, where a count of the free ones does not tell. Besides its own conditions,
 * a job's devices of one resource are all of one vendor, and are whole ones if the machine has enough of
 * those.
 */
#include "base/alloc.h"
#include "sched/state.h"

#define CACHED_MAX 1024

/* The devices that pass one set of conditions, in any state: whole ones first, and those of a vendor
 * together. */
struct selection {
    struct buffer key;
    struct buffer devices; /* of struct device * */
    struct buffer groups;  /* of struct narrowing */
    size_t n_whole;
    UT_hash_handle hh;
};

void selections_clear(struct scheduler *scheduler)
{
    for (struct selection *selection; (selection = scheduler->selections);) {
        HASH_DEL(scheduler->selections, selection); // NOLINT(clang-analyzer-core.NullDereference)
        buffer_clear(&selection->key);
        buffer_clear(&selection->devices);
        buffer_clear(&selection->groups);
        free(selection);
    }
}

void selections_refresh(struct scheduler *scheduler)
{
    const struct device *first[RESOURCES_MAX];

    if (scheduler->generation == scheduler->machine->generation &&
        HASH_COUNT(scheduler->selections) < CACHED_MAX)
        return;
    selections_clear(scheduler);
    scheduler->generation = scheduler->machine->generation;
    scheduler->is_mixed = false;
    memset(first, 0, sizeof first);
    MACHINE_FOREACH_DEVICE(device, scheduler->machine) {
        first[device->resource] = first[device->resource] ?: device;
        scheduler->is_mixed |= !devices_are_alike(first[device->resource], device);
    }
}

static void add_groups(struct selection *selection, const struct buffer *accepted, bool of_partitions)
{
    VECTOR_FOREACH(const struct device *, leader, accepted) {
        bool is_new = device_is_partition(*leader) == of_partitions;

        VECTOR_FOREACH(const struct narrowing, group, &selection->groups)
            is_new = is_new && !devices_are_alike(*leader, group->devices[0]);
        if (!is_new)
            continue;

        struct narrowing group = {(const void *)(selection->devices.data + selection->devices.size)};
        VECTOR_FOREACH(const struct device *, device, accepted)
            if (devices_are_alike(*leader, *device)) {
                buffer_append(&selection->devices, device, sizeof(struct device *));
                group.count++;
            }
        buffer_append(&selection->groups, &group, sizeof group);
        selection->n_whole += of_partitions ? 0 : group.count;
    }
}

static const struct selection *find_selection(struct scheduler *scheduler, const struct request *request,
                                              size_t resource)
{
    auto_buffer struct buffer key = {0}, accepted = {0};
    struct selection *selection;

    buffer_append(&key, &resource, sizeof resource);
    buffer_append(&key, request->conditions.data, request->conditions.size);
    HASH_FIND(hh, scheduler->selections, key.data, key.size, selection);
    if (selection)
        return selection;

    MACHINE_FOREACH_DEVICE(device, scheduler->machine)
        if (device->resource == resource && request_accepts(scheduler->machine, request, device))
            buffer_append(&accepted, &device, sizeof(struct device *));

    selection = must_calloc(1, sizeof *selection);
    buffer_append(&selection->key, key.data, key.size);
    HASH_ADD_KEYPTR(hh, scheduler->selections, selection->key.data, selection->key.size, selection);
    /* At its full size from the start, because the groups point into it. */
    buffer_append(&selection->devices, accepted.data, accepted.size);
    selection->devices.size = 0;
    add_groups(selection, &accepted, false);
    add_groups(selection, &accepted, true);
    return selection;
}

enum availability selection_availability(const struct scheduler *scheduler, const struct job *job,
                                         const struct device *device)
{
    if (!device || !device_in_service(device))
        return DEVICE_UNAVAILABLE;
    if (job->starts_usec && job->state == ALLOT_WAITING)
        return bookings_availability(scheduler, job, device);
    if (bookings_in_the_way(scheduler, job, device))
        return DEVICE_UNAVAILABLE;
    if (device_room(device) < request_share(&job->request, scheduler->machine, device->resource))
        return DEVICE_HELD;
    return pools_device_kept_for(scheduler, device) ? DEVICE_KEPT : DEVICE_AVAILABLE;
}

/* Only the devices that it has not pinned. */
static struct narrowing counted(const struct scheduler *scheduler, const struct job *job,
                                const struct request *request, struct narrowing narrowing, uint64_t wanted)
{
    narrowing.wanted = wanted;
    NARROWING_FOREACH(device, &narrowing)
        if (!strings_contain(&request->pins, (*device)->id)) {
            enum availability availability = selection_availability(scheduler, job, *device);

            narrowing.total++;
            narrowing.in_service += availability <= DEVICE_HELD;
            narrowing.free += availability <= DEVICE_KEPT;
            narrowing.available += availability == DEVICE_AVAILABLE;
        }
    return narrowing;
}

/* The first that will do now; or else the one that is nearest to it, so that what is kept for the job adds
 * up. Nearness ignores what others keep, or a claim would be planned on one vendor's devices in its lane and
 * dropped on another's at the head of the next pass, without end. */
static bool is_better(const struct narrowing *a, const struct narrowing *b)
{
    if ((a->in_service >= a->wanted) != (b->in_service >= b->wanted))
        return a->in_service >= a->wanted;
    if (a->in_service < a->wanted)
        return a->total > b->total;
    return b->available < b->wanted && (a->available >= a->wanted || a->free > b->free);
}

/* One that the job has pinned or holds, which its others must be like. */
static const struct device *find_example(const struct machine *machine, const struct buffer *ids,
                                         size_t resource)
{
    STRINGS_FOREACH(id, ids) {
        const struct device *device = machine_device(machine, id);

        if (device && device->resource == resource)
            return device;
    }
    return NULL;
}

bool selection_narrow(struct scheduler *scheduler, const struct job *job, const struct request *request,
                      struct demand need, struct narrowing *ret_narrowing)
{
    const struct machine *machine = scheduler->machine;
    if (need.resource == JOB_SLOT || !machine->resources[need.resource].of_devices)
        return false;

    bool is_uneven = scheduler->supply[need.resource].is_uneven || job->starts_usec ||
                     need.amount < machine->resources[need.resource].unit;
    if (request->conditions.size == 0 && !scheduler->is_mixed && !is_uneven)
        return false;

    uint64_t wanted = request_unpinned(request, machine, need);
    const struct selection *selection = find_selection(scheduler, request, need.resource);
    const struct device *example = find_example(machine, &job->held, need.resource)
                                       ?: find_example(machine, &request->pins, need.resource);
    struct narrowing best = {.wanted = wanted};
    bool has_enough_whole = false;

    if (!example && wanted == 1) {
        size_t count = selection->n_whole ?: selection->devices.size / sizeof(struct device *);
        best = counted(scheduler, job, request,
                       (struct narrowing){(const void *)selection->devices.data, count}, wanted);
    } else {
        VECTOR_FOREACH(const struct narrowing, group, &selection->groups) {
            if (example ? !devices_are_alike(example, group->devices[0])
                        : has_enough_whole && device_is_partition(group->devices[0]))
                continue;

            struct narrowing other = counted(scheduler, job, request, *group, wanted);
            has_enough_whole |= other.total >= wanted && !device_is_partition(group->devices[0]);
            if (!best.devices || is_better(&other, &best))
                best = other;
        }
    }
    *ret_narrowing = best;
    return wanted > 0 && (is_uneven || best.count != scheduler->supply[need.resource].n_devices);
}

bool narrowing_contains(const struct narrowing *narrowing, const struct device *device)
{
    NARROWING_FOREACH(member, narrowing)
        if (*member == device)
            return true;
    return false;
}

bool selection_singles_out(struct scheduler *scheduler, const struct job *job, const struct device *device)
{
    struct demand need = {device->resource, request_amount(&job->request, device->resource)};
    struct narrowing narrowing;

    return job->request.conditions.size > 0 &&
           selection_narrow(scheduler, job, &job->request, need, &narrowing) &&
           narrowing.count != scheduler->supply[need.resource].n_devices &&
           narrowing_contains(&narrowing, device);
}

bool job_seeks_device(struct scheduler *scheduler, const struct job *job, const struct device *device)
{
    return strings_contain(&job->request.pins, device->id) || selection_singles_out(scheduler, job, device);
}
